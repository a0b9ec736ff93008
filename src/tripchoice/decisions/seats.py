"""Limits on the seats that flights have left, which tie the fares of many searches together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tripchoice.analysis.offers import column_of
from tripchoice.choice.columns import raw
from tripchoice.decisions.amounts import numbers_of
from tripchoice.decisions.fares import Fares
from tripchoice.decisions.fixed_point import FixedPoint, Settled
from tripchoice.decisions.structure import TINY
from tripchoice.errors import InputError
from tripchoice.models.base import Table

_MOST_SOLUTIONS = 200
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Seats:
    """The last flight stands for the offers that have no limit."""

    flights: np.ndarray
    """The number of each offer's flight."""
    limits: np.ndarray
    """For each flight."""
    searches: np.ndarray
    """For each offer, how many its session stands for."""

    @classmethod
    def read(
        cls, fares: Fares, table: Table, seats: str | float, flight: str | Sequence[str] | None
    ) -> Self:
        """From a column of seats left, and the columns that tell flights apart. Without those, each row is one."""
        sets = fares.sets
        left = numbers_of(sets, table, seats, "seats")
        is_limited = fares.moves & ~np.isnan(left)
        if (left[is_limited] < 0).any():
            raise InputError(
                f"seats: '{seats}' is below 0 for some offers. Give 0 for a full flight."
            )
        names = [flight] if isinstance(flight, str) else list(flight or ())
        keys = [raw(column_of(sets, name, table)) for name in names] or [np.arange(sets.n_offers)]
        limited = pd.Series(left[is_limited]).groupby(
            [key[is_limited] for key in keys], dropna=False
        )
        flights = np.full(sets.n_offers, limited.ngroups)
        flights[is_limited] = limited.ngroup()
        # Searches made at different times see different numbers of seats, and all of them together share the most.
        return cls(flights, np.append(limited.max(), np.inf), sets.groups.spread(sets.weight))

    def demand(self, probabilities: np.ndarray) -> np.ndarray:
        """The expected requests for each flight."""
        return np.bincount(self.flights, self.searches * probabilities, len(self.limits))

    def served(self, probabilities: np.ndarray) -> np.ndarray:
        """For each offer, the share of its requests that find a seat."""
        demand = self.demand(probabilities)
        return (np.minimum(demand, self.limits) / (demand + TINY))[self.flights]

    def best_fares(self, solver: FixedPoint) -> Settled:
        """The best fare for each offer, when a seat also costs what it could earn from another traveller.

        Those bid prices minimise the Lagrangian dual, which is convex, and whose gradient is the seats left over.
        """
        from scipy.optimize import minimize

        fares, limits = solver.fares, self.limits[:-1]
        latest = solver.solve(surcharges=np.zeros(len(self.flights)))
        if (self.demand(latest.probabilities) <= self.limits).all():
            return latest
        profit = self.searches @ np.abs(latest.probabilities * fares.margins(latest.multiples))
        # In these units the dual has about the same curvature for every flight.
        curvature = self.demand(latest.sensitivity / np.where(fares.moves, fares.today, 1))[:-1]
        unit = np.sqrt(profit / (curvature + _TOLERANCE * curvature.max()))
        # At a higher bid price the fares are on their bound already, and the rest is turned away.
        ceiling = pd.Series(fares.margins(fares.highest)).groupby(self.flights).max().clip(lower=0)

        def dual(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal latest
            bids = scaled * unit
            latest = solver.solve(latest.multiples, np.append(bids, 0)[self.flights])
            spare = limits - self.demand(latest.probabilities)[:-1]
            earned = self.searches @ (latest.probabilities * fares.margins(latest.multiples))
            return (earned + bids @ spare) / profit, spare * unit / profit

        bounds = np.column_stack([np.zeros(len(unit)), ceiling.to_numpy()[: len(unit)] / unit])
        options = {"maxfun": _MOST_SOLUTIONS, "gtol": _TOLERANCE, "ftol": 1e-14}
        best = minimize(
            dual, np.zeros(len(unit)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        dual(best.x)
        return latest
