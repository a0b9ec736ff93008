"""How good a session's offers are, for the families whose utilities have no level that could say so.

Terms that compare an offer with its session stay as they are when every fare doubles, and trees and networks may add
anything to all the utilities of a session. Such a family says which offer is booked, and a small logit beside it, in
absolute terms and with its signs held, says how good the offers are together.
"""

import warnings
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tripchoice.choice.columns import raw
from tripchoice.choice.operations import Trait
from tripchoice.choice.roles import RESIDUAL, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.terms import Term
from tripchoice.errors import FitWarning
from tripchoice.models.catalogue import family
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.nest_graph import Graph, Level, Tree
from tripchoice.models.planning import absolute_terms
from tripchoice.models.storage import Stored
from tripchoice.saveable import saveable

_MOST_SESSIONS = 10_000
_SESSIONS_CHECKED = 300
_ROUNDING = 1e-9
_NEST = " flight"  # no header keeps its padding, so no column of the user's has this name


@saveable("appeal")
class Appeal(Stored):
    """A logit in which an offer's utility depends on that offer alone, and never rises with its price.

    Offers of one carrier that leave together are nested, so that a near-duplicate adds little to a session.
    """

    design_: LinearDesign
    coefficients_: np.ndarray
    covariance_: np.ndarray
    dissimilarity_: float
    """Of its nests of near-duplicates."""

    def fit(self, booked: ChoiceSets, columns: Collection[str]) -> Self:
        """Learn from the choices of those who booked.

        Args:
            booked: their sessions.
            columns: the features that it may use.

        Returns:
            The logit itself.
        """
        sample = thin(booked, _MOST_SESSIONS)
        terms = [term for term in absolute_terms(sample) if term.sources[0] in columns]
        self.design_ = LinearDesign(parts=[])
        self.coefficients_ = np.zeros(0)
        self.covariance_ = np.zeros((0, 0))
        self.dissimilarity_ = 1.0
        if terms:
            self._keep(_fit_logit(sample, terms))
        return self

    def _keep(self, logit: Any) -> None:
        """All but the controls, which correct the tastes and say nothing of what an offer is worth."""
        parts = [part for part in logit.design_.parts if not _is_control(part.term)]
        self.design_ = LinearDesign(parts=parts)
        kept = np.flatnonzero([not _is_control(column.term) for column in logit.design_.parameters])
        self.coefficients_ = logit.coefficients_[kept]
        self.covariance_ = logit.covariance[np.ix_(kept, kept)]
        self.dissimilarity_ = getattr(logit, "dissimilarity_", 1.0)

    def utilities(self, sets: ChoiceSets) -> np.ndarray:
        """Each offer's own utility."""
        return self.design_.utilities(sets, self.coefficients_)

    def nests(self, sets: ChoiceSets) -> np.ndarray | None:
        """A key that the near-duplicates of a session share, or None where there are no nests."""
        return None if self.dissimilarity_ == 1 else flight_keys(sets)

    def inclusive_values(self, sets: ChoiceSets) -> np.ndarray:
        """The expected utility of each session's best offer."""
        return self._shares_and_values(sets)[1]

    def gradients(self, sets: ChoiceSets) -> np.ndarray:
        """The derivatives of the inclusive values, with a row per coefficient and a column per session."""
        shares, _ = self._shares_and_values(sets)
        return sets.groups.sum(self.design_.matrix(sets) * shares)

    def _shares_and_values(self, sets: ChoiceSets) -> tuple[np.ndarray, np.ndarray]:
        utilities = self.utilities(sets)
        nests = self.nests(sets)
        if nests is not None:
            tree = Tree(sets.groups, Graph([Level(nests, 0)]))
            utilities = tree.utilities(utilities, np.array([self.dissimilarity_]))
        return sets.groups.normalise(utilities)


def falls_with_fares(sets: ChoiceSets, read: Callable[[ChoiceSets], np.ndarray]) -> bool:
    """Whether some inclusive values fall when all fares rise, and never rise with the lowest or the highest fare."""
    sample = thin(sets, _SESSIONS_CHECKED)
    before = read(sample)
    price = role_column(sample, "price")
    if price is None:
        return bool(np.abs(before).max() > _ROUNDING)
    groups, fares = sample.groups, raw(sample.features[price])

    def change(repriced: np.ndarray | bool) -> np.ndarray:
        dearer = fares + 0.1 * np.abs(fares) * repriced
        return read(replace(sample, features=sample.features | {price: dearer})) - before

    ends = [fares == groups.spread(end(fares)) for end in (groups.min, groups.max)]
    of_all, *of_one = map(change, [True, *ends])
    return bool(of_all.mean() < -_ROUNDING and np.max([of_all, *of_one]) < _ROUNDING)


def _is_control(term: Term) -> bool:
    return term.name == RESIDUAL or term.has(Trait.POSITION)


def flight_keys(sets: ChoiceSets) -> np.ndarray | None:
    """A number for each carrier and time of departure. It is NaN, and so like no other, without a time."""
    layout = sets.layout
    if not (layout.carrier and layout.departure):
        return None
    carriers = raw(sets.features[layout.carrier])
    return carriers * 2.0 * layout.day_length + raw(sets.features[layout.departure])


def _fit_logit(sets: ChoiceSets, terms: list[Term]) -> Any:
    signs = {term.name: (None, 0.0) for term in terms if term.trend}
    settings = {"features": terms, "ridge": "auto", "bounds": signs}
    flights = flight_keys(sets)
    # A term on its bound, or a nest that adds nothing, is ordinary here.
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        if flights is None:
            return family("mnl")(**settings).fit(sets)
        nested = replace(sets, features=sets.features | {_NEST: flights})
        return family("nested")(nest=_NEST, **settings).fit(nested)
