"""How many latent classes the data supports."""

import logging
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tripchoice.choice.metrics import session_scores
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.logit.class_search import ClassSearch
from tripchoice.models.logit.mixture import Mixture
from tripchoice.models.logit.newton import invert

log = logging.getLogger(__name__)

_STANDARD_ERRORS = 2.0
_NEGLIGIBLE_NLL = 0.001
_TWIN_Z = 3.09  # p = 0.001: strict, since the search has already pulled the classes as far apart as noise allows


@dataclass(frozen=True)
class Trial:
    """How well some number of classes predicts the validation sessions."""

    classes: int
    log_likelihoods: np.ndarray
    """Of each member of a class, weighted."""
    copies: np.ndarray
    """How many independent members each stands for."""
    nll: float
    top_1: float

    def beats(self, other: "Trial") -> bool:
        """Whether it is better beyond noise, by a paired test."""
        gains = self.log_likelihoods - other.log_likelihoods
        deviations = gains - self.copies * gains.sum() / self.copies.sum()
        error = np.sqrt((deviations**2 / self.copies).sum())
        return gains.sum() > _STANDARD_ERRORS * error and other.nll - self.nll > _NEGLIGIBLE_NLL


def try_class_counts(folds: list[tuple[ClassSearch, ChoiceSets]], most: int) -> list[Trial]:
    """One class, then two and so on, up to `most` or until one more is no better.

    Args:
        folds: a search on some sessions, with the sessions that it holds out.
        most: the largest number of classes.
    """
    held_out = [search.mixture_of(held) for search, held in folds]
    trials: list[Trial] = []
    for classes in range(1, most + 1):
        trials.append(_try(classes, folds, held_out))
        log.info("Latent classes: %d give a validation NLL of %.4f", classes, trials[-1].nll)
        if classes > 2 and trials[-1].nll >= trials[-2].nll:
            break
    return trials


def _try(
    classes: int, folds: list[tuple[ClassSearch, ChoiceSets]], held_out: list[Mixture]
) -> Trial:
    log_likelihoods, copies, first_places = [], [], 0.0
    for (search, held), mixture in zip(folds, held_out, strict=True):
        expected = mixture.expect(search.explore(classes, thorough=False).parameters)
        log_likelihoods.append(expected.log_likelihoods * mixture.weight)
        copies.append(mixture.copies)
        first_places += (
            session_scores(held, mixture.log_probabilities(expected), [1]).top_1
            @ held.choice_weight
        )
    choices = sum(held.choice_weight.sum() for _, held in folds)
    weighted = np.concatenate(log_likelihoods)
    return Trial(
        classes,
        weighted,
        np.concatenate(copies),
        float(-weighted.sum() / choices),
        float(first_places / choices),
    )


def fewest_classes(trials: list[Trial]) -> int:
    """The smallest number that no other beats beyond noise."""
    return next(
        trial.classes for trial in trials if not any(other.beats(trial) for other in trials)
    )


def twin_classes(tastes: np.ndarray, covariance: np.ndarray) -> list[tuple[int, int]]:
    """The pairs of classes, numbered from 1, whose tastes a Wald test cannot tell apart.

    Args:
        tastes: a row for each class.
        covariance: of the tastes, class after class.
    """
    classes, size = tastes.shape
    twins = []
    for one, other in combinations(range(classes), 2):
        contrast = np.kron(np.eye(classes)[one] - np.eye(classes)[other], np.eye(size))
        difference = tastes[one] - tastes[other]
        wald = difference @ invert(contrast @ covariance @ contrast.T) @ difference
        if wald < _chi_square_limit(size):
            twins.append((one + 1, other + 1))
    return twins


def _chi_square_limit(degrees: int) -> float:
    """By Wilson and Hilferty's approximation, as SciPy takes longer to import than a small fit does."""
    variance = 2 / (9 * degrees)
    return degrees * (1 - variance + _TWIN_Z * np.sqrt(variance)) ** 3
