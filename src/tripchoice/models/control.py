"""The control function for price (Petrin and Train, 2010), which any family uses when its layout has an instrument."""

import logging
import warnings
from dataclasses import replace
from typing import Self

import numpy as np

from tripchoice.choice.columns import raw
from tripchoice.choice.roles import RESIDUAL, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.config import Settings
from tripchoice.errors import FitWarning, InputError
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.planning import plan_terms
from tripchoice.saveable import saveable

log = logging.getLogger(__name__)

_MOST_SESSIONS = 20_000
_WEAK_BELOW = 10


@saveable("first_stage")
class FirstStage(Settings):
    """price = slope * instrument + b'x + residual, with each taken from its session's mean.

    The residual holds whatever appeal the fare responds to and the table does not show. As a feature it absorbs
    that appeal, which leaves the price its own effect. An offer with no instrument gets the residual to be expected
    from its price and x, so new offers can be scored with the instrument or without.
    """

    price: str
    instrument: str
    design: LinearDesign
    weights: list[list[float]]
    """Of x, in the regressions of the price and of the instrument on x alone."""
    slope: float
    explained: float
    """The instrument's share of the variance in price that x leaves."""
    f_statistic: float

    @classmethod
    def fit(cls, sets: ChoiceSets) -> Self:
        sets = thin(sets, _MOST_SESSIONS)
        instrument = str(sets.layout.instrument)
        price = role_column(sets, "price")
        if price is None:
            raise InputError(
                f"The instrument '{instrument}' needs a price. Name it with --price, or in the layout."
            )
        terms = plan_terms(sets.undisplayed(), "relative" if sets.layout.engineered else "given")
        design = LinearDesign.for_offers(
            sets, [term for term in terms if price not in term.sources], shrunk=True
        )
        both = np.array([raw(sets.features[price]), raw(sets.features[instrument])])
        known = ~np.isnan(both).any(axis=0)
        y = sets.groups.centred(np.where(known, both, np.nan))[:, known]
        x = sets.groups.centred(np.where(known, design.matrix(sets), np.nan))[:, known]
        scale = np.sqrt((x**2).sum(axis=1, keepdims=True)).clip(1e-9)
        x /= scale
        weights = (np.linalg.lstsq(x @ x.T, x @ y.T, rcond=1e-10)[0]).T
        residuals = y - weights @ x
        # Sums of squares and of products.
        (of_price, shared), (_, of_instrument) = residuals @ residuals.T
        if not min(of_price, of_instrument) > 0 or of_instrument <= 1e-10 * np.sum(
            both[1, known] ** 2
        ):
            raise InputError(
                f"The instrument '{instrument}' is missing, or tells nothing about the offers of a session that their "
                "features do not. Give a column that shifts the fares of some offers against others, such as a cost."
            )
        explained = min(shared**2 / (of_price * of_instrument), 1 - 1e-12)
        f_statistic = max(known.sum() - len(sets) - len(x), 1) * explained / (1 - explained)
        log.info(
            "The instrument '%s' explains %.1f%% of the price (F = %.0f)",
            instrument,
            100 * explained,
            f_statistic,
        )
        if f_statistic < _WEAK_BELOW:
            message = f"The instrument '{instrument}' is weak (F = {f_statistic:.1f}), so price effects are unreliable."
            warnings.warn(
                f"{message} Find a stronger one, or train without it.", FitWarning, stacklevel=4
            )
        return cls(
            price=price,
            instrument=instrument,
            design=design,
            weights=(weights / scale.T).tolist(),
            slope=shared / of_instrument,
            explained=explained,
            f_statistic=f_statistic,
        )

    def apply(self, sets: ChoiceSets, afresh: bool = False) -> ChoiceSets:
        """With the residual as a feature. One that is there stays, so it is held while a scenario changes a fare."""
        if RESIDUAL in sets.features and not afresh:
            return sets
        given = [
            sets.features[self.price],
            sets.features.get(self.instrument, np.full(sets.n_offers, np.nan)),
        ]
        price, instrument = (
            sets.groups.centred(
                raw(column) - self.design.utilities_in_chunks(sets, np.array(weights))
            )
            for column, weights in zip(given, self.weights, strict=True)
        )
        expected = (1 - self.explained) * price
        residual = np.where(np.isnan(instrument), expected, price - self.slope * instrument)
        return replace(sets, features=sets.features | {RESIDUAL: np.nan_to_num(residual)})
