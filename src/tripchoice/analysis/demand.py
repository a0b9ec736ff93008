"""What a scenario does to the number of travellers who book at all, and to what their trips are worth to them."""

import numpy as np
import pandas as pd

from tripchoice.analysis.booking_errors import BookingErrors
from tripchoice.analysis.intervals import Z
from tripchoice.analysis.offers import price_column, sums_by, with_features
from tripchoice.analysis.uncertainty import Uncertainty
from tripchoice.choice.columns import raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups
from tripchoice.models.base import ChoiceModel
from tripchoice.models.conversion.conversion import expit, log_expit

_STEP = 0.005  # of a session's mean price


class Demand:
    """Each of today's sessions, before and after a scenario. One that is left with no offer books nothing.

    Args:
        model: one that has `conversion_`.
        before: today's offers, from its `sets_from`.
        after: those of the scenario.
        uncertainty: of the model, if it has any.
        stands_for: how many sessions each one stands for in the sample that errors are taken on, or else 0.
    """

    def __init__(
        self,
        model: ChoiceModel,
        before: ChoiceSets,
        after: ChoiceSets,
        uncertainty: Uncertainty | None,
        stands_for: np.ndarray,
    ) -> None:
        assert model.conversion_ is not None
        self.model, self.before, self.after = model, before, after
        self.uncertainty, self.stands_for = uncertainty, stands_for
        self.places = pd.Index(before.ids).get_indexer(after.ids)
        """Of the sessions of `after` among those of `before`."""
        log_odds = np.full((2, len(before)), -np.inf)
        log_odds[0] = model.booking_log_odds(before)
        log_odds[1, self.places] = model.booking_log_odds(after)
        self.chances = expit(log_odds)
        self.new_bookings = before.weight * (self.chances[1] - self.chances[0])

        # The log-sum over booking and not, in money (Small and Rosen, 1981). Where the worth of money changes with
        # the fares, the mean of before and after is right to the second order.
        worth = self._worth_of_money(before)
        worth[self.places] = (worth[self.places] + self._worth_of_money(after)) / 2
        is_priced = ~np.isnan(before.groups.mean(raw(before.features[price_column(before)])))
        per_utility = before.weight / model.conversion_.dissimilarity
        self._money = np.where(is_priced, per_utility / np.where(worth > 0, worth, np.nan), 0)
        gain = log_expit(-log_odds[0]) - log_expit(-log_odds[1])
        self.surplus = np.where(gain == 0, 0, self._money * gain)

        self.sampled = np.flatnonzero(stands_for)
        errors = None if uncertainty is None else uncertainty.booking
        self._of_changes = None if errors is None else self._loadings(errors)

    def _worth_of_money(self, sets: ChoiceSets) -> np.ndarray:
        """What each session's inclusive value gains if all its fares fall by one unit."""
        cheaper, step = _a_little_cheaper(sets)
        return (self.model.inclusive_values(cheaper) - self.model.inclusive_values(sets)) / step

    def _loadings(self, errors: BookingErrors) -> np.ndarray:
        """(new bookings and the change in surplus, errors, sampled sessions), for all that those stand for."""
        before = self.before.take(self.sampled)
        remaining = np.isin(self.places, self.sampled)
        of_log_odds = np.zeros((2, errors.count, len(before)))
        of_log_odds[0] = errors.of_log_odds(before)
        if remaining.any():
            columns = np.searchsorted(self.sampled, self.places[remaining])
            of_log_odds[1][:, columns] = errors.of_log_odds(self.after.take(remaining))
        chances = self.chances[:, None, self.sampled]
        of_chances = of_log_odds * chances * (1 - chances)
        of_log_sums = of_log_odds * chances

        cheaper, step = _a_little_cheaper(before)
        of_worth = (errors.of_inclusive_values(cheaper) - errors.of_inclusive_values(before)) / step
        of_divisor = of_worth / self._worth_of_money(before).clip(1e-300)
        of_divisor += errors.of_dissimilarity[:, None] / errors.conversion.dissimilarity
        of_surplus = self._money[self.sampled] * (of_log_sums[1] - of_log_sums[0])
        of_surplus -= self.surplus[self.sampled] * of_divisor
        of_bookings = before.weight * (of_chances[1] - of_chances[0])
        return np.array([of_bookings, np.nan_to_num(of_surplus)]) * self.stands_for[self.sampled]

    def table(self, labels: np.ndarray) -> pd.DataFrame:
        """Conversion and consumer surplus for the sessions of each label, with the most searches first."""
        rows, index = pd.factorize(labels, sort=True)
        weight = self.before.weight
        searches = np.bincount(rows, weight)
        before, after = (np.bincount(rows, weight * chance) / searches for chance in self.chances)
        changes = {"conversion": after - before, "surplus": np.bincount(rows, self.surplus)}
        errors = np.full((len(changes), len(index)), np.nan)
        if self._of_changes is not None:
            loadings = sums_by(rows[self.sampled], self._of_changes, len(index))
            errors = np.linalg.norm(loadings, axis=1)
            errors[0] /= searches
        columns: dict[str, np.ndarray] = {
            "searches_before": searches,
            "conversion_before": before,
            "conversion_after": after,
        }
        for (measure, change), error in zip(changes.items(), errors, strict=True):
            columns[f"{measure}_change"] = change
            columns[f"{measure}_change_low"] = change - Z * error
            columns[f"{measure}_change_high"] = change + Z * error
        return pd.DataFrame(columns, index).iloc[np.argsort(-searches.round(6), kind="stable")]

    def newly_made(
        self, shares: list[np.ndarray], cells: list[np.ndarray], count: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The part of each cell's change in bookings that no rival loses or gains, and its (errors, cells) loadings.

        A session's new bookings go to the cells that gain there, in proportion to their gains. If it has fewer
        bookings, they are taken from those that lose.

        Args:
            shares: the probability of each offer, before and after.
            cells: the number of each offer's cell, before and after.
            count: of the cells.
        """
        sessions = np.append(self.before.groups.index, self.after.groups.spread(self.places))
        pairs, pair = np.unique(sessions * count + np.concatenate(cells), return_inverse=True)
        session, cell = np.divmod(pairs, count)
        gain = np.bincount(pair, np.append(-shares[0], shares[1])) * self.before.weight[session]
        goes_along = gain * self.new_bookings[session] > 0
        moved = np.bincount(session, gain * goes_along)[session]
        part = np.divide(gain, moved, out=np.zeros(len(gain)), where=goes_along)
        made = np.bincount(cell, part * self.new_bookings[session], count)
        if self.uncertainty is None:
            return made, None

        drawn = self.stands_for[session] > 0
        of_gain = self._gain_loadings(self.uncertainty, drawn, pair)
        by_session = Groups.from_runs(session[drawn])
        of_moved = by_session.spread(by_session.sum(of_gain * goes_along[drawn]))
        of_new = by_session.spread(by_session.sum(of_gain))
        new_share = np.divide(
            self.new_bookings[session], moved, out=np.zeros(len(gain)), where=goes_along
        )
        of_made = new_share[drawn] * (of_gain - part[drawn] * of_moved) + part[drawn] * of_new
        return made, sums_by(cell[drawn], of_made, count)

    def _gain_loadings(
        self, uncertainty: Uncertainty, drawn: np.ndarray, pair: np.ndarray
    ) -> np.ndarray:
        """Of the gain in bookings of each `drawn` pair of a session and a cell, given each offer's `pair`."""

        def of_side(side: ChoiceSets, stands_for: np.ndarray, cells: np.ndarray) -> np.ndarray:
            travellers = side.groups.spread(side.weight)[None]
            return uncertainty.of_totals_by_sample(
                side, stands_for, travellers, cells, drawn.sum()
            )[0]

        old, new = np.split((drawn.cumsum() - 1)[pair], [self.before.n_offers])
        after = of_side(self.after, self.stands_for[self.places], new)
        return after - of_side(self.before, self.stands_for, old)


def _a_little_cheaper(sets: ChoiceSets) -> tuple[ChoiceSets, np.ndarray]:
    """The offers with one small amount off every fare of a session, and those amounts."""
    price = price_column(sets)
    fares = raw(sets.features[price])
    step = _STEP * sets.groups.mean(np.abs(fares))
    step = np.where(step > 0, step, _STEP)
    return with_features(sets, {price: fares - sets.groups.spread(step)}), step
