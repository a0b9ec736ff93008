"""Bookings that fit several offers: which one was it?

Splitting the choice evenly would teach a model that travellers do not mind which, and so weaken every taste in which
those offers differ. The likelihood of such a session is the sum over its candidates of evidence times probability. A
shrunk logit maximises that, and every family then learns from the candidates' posterior chances.
"""

from dataclasses import replace

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.blocks import LogitLikelihood, cut_blocks
from tripchoice.models.logit.estimator import Estimator
from tripchoice.models.logit.likelihood import Likelihood
from tripchoice.models.logit.shrinkage import unit_sizes
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.planning import plan_terms

_NEGLIGIBLE_SHARE = 0.01  # of the sessions: so few move no taste by more than about as much
_MOST_SESSIONS = 4_000
_RIDGE = 4.0


def resolve_doubt(sets: ChoiceSets, formula: str | None) -> ChoiceSets:
    """The sessions with each split choice shared out by their tastes for the recipe's terms and the formula's."""
    if sets.layout.fractions != "doubt" or sets.doubtful().mean() < _NEGLIGIBLE_SHARE:
        return sets
    sample = thin(sets, _MOST_SESSIONS)
    terms = plan_terms(
        sets if formula else sample, "relative" if sets.layout.engineered else "given", formula
    )
    design = LinearDesign.for_offers(sample, terms, shrunk=True)
    with single_threaded_blas():
        coefficients = _fit_marginal_likelihood(sample, design)

    def chances(part: ChoiceSets) -> np.ndarray:
        utilities = design.utilities_in_chunks(part, coefficients)
        return _posterior(part, part.doubtful(), utilities)[0]

    return replace(sets, chosen=sets.by_pieces(chances))


def _fit_marginal_likelihood(sets: ChoiceSets, design: LinearDesign) -> np.ndarray:
    matrix = design.matrix(sets)
    centred = sets.groups.centred(matrix)
    penalty = np.diag(_RIDGE * unit_sizes(design.parameters, centred.std(axis=1)) ** 2)
    as_split = LogitLikelihood(cut_blocks(sets, matrix))
    first = Estimator(as_split, penalty, tolerance=0.1).maximise(np.zeros(len(matrix)))
    marginal = Estimator(_MarginalLikelihood(sets, centred), penalty, tolerance=0.01)
    return marginal.approach(first.parameters, first.point.information).parameters


class _MarginalLikelihood(Likelihood):
    """Only its gradient is needed, since the logit of the split choices has nearly the same information."""

    def __init__(self, sets: ChoiceSets, x: np.ndarray) -> None:
        self.sets, self.x, self.doubtful = sets, x, sets.doubtful()

    def value_and_gradient(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        sets, groups = self.sets, self.sets.groups
        utilities = parameters @ self.x
        shares, log_sum = groups.normalise(utilities)
        chances, chosen_utility = _posterior(sets, self.doubtful, utilities)
        surprise = chances * groups.spread(sets.weight) - shares * groups.spread(sets.choice_weight)
        return sets.weight @ chosen_utility - sets.choice_weight @ log_sum, self.x @ surprise


def _posterior(
    sets: ChoiceSets, doubtful: np.ndarray, utilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each offer's chance of having been the one chosen, and the utility of each session's choice."""
    with np.errstate(divide="ignore"):
        chances, log_sum = sets.groups.normalise(utilities + np.log(sets.choices))
    chosen_utility = np.where(doubtful, log_sum, sets.groups.sum(sets.choices * utilities))
    return np.where(sets.groups.spread(doubtful), chances, sets.choices), chosen_utility
