"""How far markets differ from the pooled model, judged from their scores and information at no deviation."""

import numpy as np

from tripchoice.models.logit.shrinkage import evidence_ridge

FOLDS = 4
_MARKETS_FOR_EVIDENCE = 100
_TYPICAL_DEVIATION = 0.03
# Where markets are alike the expected gain is below 0, which makes this stricter.
_STANDARD_ERRORS = 1.5


def prior_precision(
    information: np.ndarray, scores: np.ndarray, units: np.ndarray, groups: list[str]
) -> np.ndarray:
    """For each parameter's deviations. The markets lie along the first axis, largest first."""
    largest = slice(_MARKETS_FOR_EVIDENCE)
    return evidence_ridge(information[largest], scores[largest], units, groups, _TYPICAL_DEVIATION)


def markets_differ(
    information: np.ndarray, scores: np.ndarray, units: np.ndarray, groups: list[str]
) -> bool:
    """Whether deviations raise the likelihood of held-out sessions beyond noise, in its quadratic approximation.

    Args:
        information: (markets, folds, parameters, parameters).
        scores: (markets, folds, parameters, 1).
        units: the size of a standard unit of each parameter.
        groups: for each parameter, a name that it shares with those that vary alike.
    """
    information = information[:_MARKETS_FOR_EVIDENCE]
    scores = scores[:_MARKETS_FOR_EVIDENCE]
    # A misfit that all markets share, such as the pull against a bound, is no difference between them.
    shared = np.linalg.solve(
        information.sum(axis=(0, 1)) + np.diag(units**2), scores.sum(axis=(0, 1))
    )
    scores = scores - information @ shared
    gain = variance = 0.0
    for fold in range(FOLDS):
        learnt_information = information.sum(axis=1) - information[:, fold]
        learnt_scores = scores.sum(axis=1) - scores[:, fold]
        precision = prior_precision(learnt_information, learnt_scores, units, groups)
        deviations = np.linalg.solve(learnt_information + np.diag(precision), learnt_scores)
        curvature = np.vdot(deviations, information[:, fold] @ deviations)
        gain += np.vdot(deviations, scores[:, fold]) - curvature / 2
        variance += curvature
    return bool(gain > _STANDARD_ERRORS * np.sqrt(variance))
