"""A question about fares, read from the user's arguments and checked against what the model can answer."""

from collections.abc import Iterator
from functools import cached_property
from numbers import Real

import numpy as np

from tripchoice.analysis.offers import grouping, price_caveat
from tripchoice.analysis.study import NEEDS_CHOICES, Study
from tripchoice.analysis.willingness import price_effect_reason
from tripchoice.analysis.words import counted
from tripchoice.choice.columns import as_numbers, raw
from tripchoice.choice.fare_range import fare_range
from tripchoice.choice.frames import as_pandas
from tripchoice.choice.sets import ChoiceSets
from tripchoice.decisions.amounts import Where, meeting, money_of
from tripchoice.decisions.fares import HELD, Fares
from tripchoice.decisions.shortlist import outside_rows
from tripchoice.errors import InputError, UnanswerableError, examples
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.conversion.learning import doubt_about

Bounds = tuple[float, float]

NEEDS_NO_PURCHASE = (
    "This model's travellers must book something, so raising all the fares of a search loses none of them, and there "
    "is no best fare. Price one seller among its rivals, train on unbooked searches too, or state a conversion rate."
)
_WIDEST = 2.0  # a factor, for bounds that the user did not give
_LEAST_MULTIPLE = 1e-3  # a fare of 0 has no log
_ON_BOUND = 1e-6
_MOST_NEGATIVE = 0.01  # of the fares


class Question:
    """Whose fares may move, in the sessions that a model can be asked about.

    Args:
        model: a fitted one.
        table: today's offers.
        where: which offers may change their fares. None means all.
        bounds: the least and greatest multiple of a fare. None means those that the data supports.
        currency: the one to answer in, where sessions have several.

    Raises:
        UnanswerableError: the model's response to price cannot be trusted, or there is none.
    """

    def __init__(
        self,
        model: ChoiceModel,
        table: Table,
        where: Where | None,
        bounds: Bounds | None,
        currency: str | None,
    ) -> None:
        self.model, self.table = model, as_pandas(table)
        self.bounds = None if bounds is None else _checked(bounds)
        if not model.learns_tastes:
            raise UnanswerableError(
                f"'{model.name}' is a rule of thumb, and knows nothing of what travellers would pay. Train a logit."
            )
        self.study = Study(model, self.table, currency)
        self.sets = self.study.sets
        reason = self.study.obstacle or price_effect_reason(self.study)
        if reason:
            raise UnanswerableError(f"The model cannot say which fares are best. {reason}")
        self.today = np.nan_to_num(raw(self.sets.features[self.study.price]))
        if np.mean(self.today < 0) > _MOST_NEGATIVE:
            raise UnanswerableError(
                f"'{self.study.price}' is often below 0, as a standardised column is, so a percentage of it means "
                "nothing. Train on the fares themselves."
            )
        self.asked = self.today > 0
        """A mask of the offers that `where` means, without those that have no fare."""
        if where:
            self.asked &= meeting(self.sets, self.table, where, "where")
        if not self.asked.any():
            raise InputError("None of the offers has a fare above 0, so there is none to change.")
        self.captive = np.zeros(len(self.sets), dtype=bool)
        """A mask of the sessions whose travellers have nowhere else to go."""

    def fares(self, owners: np.ndarray, cost: str | float | None) -> Fares:
        """The fares to solve for, given a number for each offer's owner."""
        groups = self.sets.groups
        owners = np.where(self.asked, owners, HELD)
        doubt = (
            NEEDS_NO_PURCHASE
            if self.model.conversion_ is None
            else doubt_about(self.model.conversion_)
        )
        if doubt:
            self.captive = (groups.min(owners) == groups.max(owners)) & (groups.max(owners) != HELD)
            owners[groups.spread(self.captive)] = HELD
        if (owners == HELD).all():
            raise UnanswerableError(doubt)
        return Fares(self.sets, owners, self._costs(cost), *self.bounds_for(self.today))

    def _costs(self, cost: str | float | None) -> np.ndarray:
        costs = money_of(self.sets, self.table, 0 if cost is None else cost, "cost")
        blank = np.isnan(costs) & self.asked
        if blank.any():
            sessions = examples(self.sets.ids[self.sets.groups.max(blank)])
            raise InputError(
                f"cost: '{cost}' is blank for {counted(int(blank.sum()), 'offer')} to be priced, in session "
                f"{sessions}. Fill it in, or leave those offers out with `where`."
            )
        return np.nan_to_num(costs)

    def bounds_for(self, fares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest multiple of each of some fares: the user's, or else those that the data supports."""
        if self.bounds is not None:
            return np.full(len(fares), self.bounds[0]), np.full(len(fares), self.bounds[1])
        if self._seen["factor"] == 1:
            raise UnanswerableError(
                "Fares hardly vary in the data, so it supports no others. Give bounds, such as 0.8 and 1.2."
            )
        return self._supported(fares)

    @cached_property
    def _seen(self) -> dict[str, float]:
        """In training or, for a model that was saved without that, in the table."""
        seen = getattr(self.model, "profile_", {}).get("fares") or fare_range(self.sets)
        assert seen is not None
        return seen

    def _supported(self, fares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factor = min(self._seen["factor"], _WIDEST)
        fares = np.where(fares > 0, fares, 1)
        lowest = np.clip(self._seen["lowest"] / fares, 1 / factor, 1)
        highest = np.clip(self._seen["highest"] / fares, 1, factor)
        return lowest, highest

    def quoted_prices(self) -> np.ndarray:
        """The fare on each row of the table, in the row's own currency."""
        table = self.table
        if isinstance(table, ChoiceSets):
            return table.in_table_order(raw(table.features[self.study.price]))
        return as_numbers(table[self.study.price], self.study.price)

    def notes(self, fares: Fares, multiples: np.ndarray) -> Iterator[str]:
        """What to beware of in an answer."""
        yield from self._on_range(fares, multiples)
        yield from self._on_data()
        if self.model.conversion_ is None and not outside_rows(self.model, self.sets).any():
            yield (
                "The model does not know who would stay home, so a rise loses bookings only to the other offers. "
                "The best fares are likely to be lower than these."
            )
        if self.study.uncertainty is None and self.study.benchmark is None:
            yield NEEDS_CHOICES
        yield price_caveat(self.model)

    def _on_range(self, fares: Fares, multiples: np.ndarray) -> Iterator[str]:
        for name, end in {"lower": fares.lowest, "upper": fares.highest}.items():
            share = np.isclose(multiples, end, rtol=_ON_BOUND)[fares.moves].mean()
            if share >= 0.005:
                yield f"{share:.0%} of the fares stop at the {name} bound: the model would go further."
        lowest, highest = self._supported(fares.today)
        beyond = (multiples < lowest - _ON_BOUND) | (multiples > highest + _ON_BOUND)
        share = beyond[fares.moves].mean()
        if self.bounds is not None and share >= 0.005:
            yield f"{share:.0%} of the fares lie beyond what the data supports, so their gain is a guess."

    def _on_data(self) -> Iterator[str]:
        if self.captive.any():
            yield (
                f"In {counted(int(self.captive.sum()), 'session')} one seller has every offer. The model cannot say "
                "what a fare does there, so they count as unchanged."
            )
        if self.study.unbooked:
            yield f"{counted(self.study.unbooked, 'session')} had no booking, and keep their fares."
        if self.study.stands_for_searches:
            yield "Every session of the table was booked, so each stands for all the searches that bring a booking."
        name, carriers = grouping(self.sets)
        scarce = self.study.scarce_levels(name)
        priced = [carriers.levels[code] for code in np.unique(carriers.codes[self.asked])]
        unsure = [level or "(missing)" for level in priced if level in scarce]
        if unsure:
            yield f"The model saw too few bookings to know the appeal of {name} {examples(unsure)}."


def _checked(bounds: Bounds) -> Bounds:
    ends = list(bounds) if isinstance(bounds, tuple | list | np.ndarray) else []
    are_numbers = len(ends) == 2 and all(isinstance(end, Real) for end in ends)
    if not (are_numbers and 0 <= ends[0] <= ends[1] and _LEAST_MULTIPLE <= ends[1] < np.inf):
        raise InputError(
            f"bounds is {bounds!r}, but it is the least and the greatest multiple of today's fare, such as 0.8 and 1.2."
        )
    return max(float(ends[0]), _LEAST_MULTIPLE), float(ends[1])
