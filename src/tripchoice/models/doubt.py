"""Bookings that fit several offers: which one was it?

Splitting the choice evenly would teach a model that travellers do not mind which, and so weaken every taste in which
those offers differ. The likelihood of such a session is the sum over its candidates of evidence times probability. EM
maximises that for a shrunk logit, and every family then learns from the candidates' posterior chances.
"""

from dataclasses import replace

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.blocks import cut_blocks, logit_point
from tripchoice.models.logit.newton import invert, maximise
from tripchoice.models.logit.shrinkage import unit_sizes
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.planning import plan_terms

_NEGLIGIBLE_SHARE = 0.01  # of the sessions: so few move no taste by more than about as much
_MOST_SESSIONS = 4_000
_MOST_ROUNDS = 50
_SETTLED = 1e-3  # the mean change in a session's chances
_RIDGE = 4.0


def resolve_doubt(sets: ChoiceSets, formula: str | None) -> ChoiceSets:
    """The sessions with each split choice shared out by their tastes for the recipe's terms and the formula's."""
    if sets.layout.fractions != "doubt":
        return sets
    doubtful = sets.doubtful()
    if doubtful.mean() < _NEGLIGIBLE_SHARE:
        return sets
    sample = thin(sets, _MOST_SESSIONS)
    terms = plan_terms(sets if formula else sample, "relative" if sets.layout.engineered else "given", formula)
    design = LinearDesign.for_offers(sample, terms, shrunk=True)
    with single_threaded_blas():
        coefficients = _fit_marginal_likelihood(sample, design)
    return replace(sets, chosen=_posterior(sets, doubtful, design.utilities_in_chunks(sets, coefficients)))


def _fit_marginal_likelihood(sets: ChoiceSets, design: LinearDesign) -> np.ndarray:
    matrix = design.matrix(sets)
    doubtful = sets.doubtful()
    centred = matrix - sets.groups.spread(sets.groups.mean(matrix))
    penalty = np.diag(_RIDGE * unit_sizes(design.parameters, centred.std(axis=1)) ** 2)
    blocks = cut_blocks(sets, matrix)
    first = maximise(lambda at: logit_point(blocks, sets.weight, at), np.zeros(len(matrix)), penalty, tolerance=0.1)
    # The curvature hardly moves with the labels, so one inverse serves every round.
    inverse = invert(first.point.information + penalty)
    coefficients, chances = first.parameters, sets.choices
    offer_weight = sets.groups.spread(sets.weight)
    offer_total = sets.groups.spread(sets.groups.sum(sets.choices))
    for _ in range(_MOST_ROUNDS):
        utilities = coefficients @ centred
        earlier, chances = chances, _posterior(sets, doubtful, utilities)
        if np.abs(chances - earlier).sum() <= _SETTLED * doubtful.sum():
            break
        surprise = chances - offer_total * sets.groups.softmax(utilities)
        coefficients = coefficients + inverse @ (centred @ (offer_weight * surprise) - penalty @ coefficients)
    return coefficients


def _posterior(sets: ChoiceSets, doubtful: np.ndarray, utilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        chances = sets.groups.softmax(utilities + np.log(sets.choices))
    return np.where(sets.groups.spread(doubtful), chances, sets.choices)
