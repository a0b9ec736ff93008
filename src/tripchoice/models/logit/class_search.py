"""The search for the best mixture with a given number of classes."""

from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.class_parameters import ClassParameters
from tripchoice.models.logit.estimator import Estimator, Guide, Iterate, Optimum
from tripchoice.models.logit.likelihood import Bounds
from tripchoice.models.logit.mixture import Mixture
from tripchoice.models.logit.newton import with_eigenvalues
from tripchoice.models.logit.problem import Problem

_SESSIONS_FOR_STARTS = 4_000
_QUICK_STARTS = 2
_FEWEST_STARTS = 3
_STARTS_PER_CLASS = 10
# Offers times tastes, summed over the starts that are made in any case.
_CELLS_FOR_STARTS = 15_000_000
_MOST_TASTES = 800
_SAME_OPTIMUM = 0.5  # of log-likelihood


def most_classes(design: LinearDesign) -> int:
    """How many classes to try at most, unasked. The work grows with the cube of all their tastes."""
    return max(1, _MOST_TASTES // max(1, len(design.parameters)))


class Candidate(NamedTuple):
    """A mixture that is near an optimum."""

    parameters: np.ndarray
    penalty: np.ndarray
    bounds: Bounds
    max_step: np.ndarray


class ClassSearch:
    """Where sessions are many, the starts compete on a sample of them, which also supplies the information.

    Args:
        problem: the logit within each class.
        starts: how many random starts to make. None: until the best optimum repeats.
        seed: of the starts.
        max_iterations: of the final maximisation.
        curves: whether membership may bend with the context.
    """

    def __init__(
        self,
        problem: Problem,
        *,
        starts: int | None,
        seed: int = 0,
        max_iterations: int = 100,
        curves: bool = False,
    ) -> None:
        self.problem, self.max_iterations = problem, max_iterations
        self.n_starts, self.seed = starts, seed
        self.pooled = problem.rough_multinomial()
        self.context = LinearDesign.for_context(
            problem.sets, shrunk=bool(problem.ridge), curves=curves
        )
        self.whole = self.mixture_of(problem.sets)
        self.parameters = ClassParameters(problem, self.context, self._idle_context())
        self._train_on(problem.sets)

    def on(self, train: ChoiceSets) -> "ClassSearch":
        """A search that explores on some of the sessions. It still finishes on all."""
        search = copy(self)
        search._train_on(train)
        return search

    def _train_on(self, train: ChoiceSets) -> None:
        self._train_sets = train
        self.train = self.whole if train is self.problem.sets else self.mixture_of(train)
        self._starts: dict[int, tuple[np.random.Generator, list[Iterate]]] = {}
        vars(self).pop("sample", None)

    @cached_property
    def sample(self) -> Mixture:
        """The likelihood on which the starts compete."""
        sample = thin(self._train_sets, _SESSIONS_FOR_STARTS)
        return self.train if sample is self._train_sets else self.mixture_of(sample)

    def mixture_of(self, sets: ChoiceSets) -> Mixture:
        """The likelihood of other sessions."""
        return Mixture(sets, self.problem.blocks_of(sets), self.context)

    def _idle_context(self) -> list[int]:
        """The columns of membership that others determine."""
        context = self.whole.context
        idle = [] if self.problem.ridge else [*diagnosis.dependencies(context @ context.T)]
        if idle:
            names = diagnosis.quoted(["constant", *self.context.names], idle)
            diagnosis.warn(
                f"The context {names} is constant or collinear, so it is left out of class membership."
            )
        return idle

    def _information(
        self, parameters: np.ndarray, mixture: Mixture, *, exact: bool = True
    ) -> np.ndarray:
        """The sample's, scaled to the size of `mixture`."""
        return (
            self.sample.point(parameters, exact=exact).information
            * mixture.weight.sum()
            / self.sample.weight.sum()
        )

    def _estimator(self, mixture: Mixture, candidate: Candidate, gain: float) -> Estimator:
        """One that stops when a step would gain less than this, where the mean session counts for 1."""
        likelihood = mixture.within(candidate.bounds, candidate.max_step)
        return Estimator(
            likelihood,
            candidate.penalty,
            gain * self.problem.unit_of_likelihood,
            self.max_iterations,
            guide=self._guide(candidate.parameters),
        )

    def _guide(self, parameters: np.ndarray) -> Guide | None:
        """Clicks speak of the classes' mean tastes."""
        if self.problem.clicks is None:
            return None
        classes, size = self.whole.unpack(parameters)[0].shape
        mean = np.tile(np.eye(size), classes) / classes
        return self.problem.guide(np.pad(mean, ((0, 0), (0, len(parameters) - classes * size))))

    def _improve(
        self,
        mixture: Mixture,
        candidate: Candidate,
        gain: float,
        information: np.ndarray | None = None,
    ) -> Candidate:
        if information is None:
            information = self._information(candidate.parameters, mixture)
        better = self._estimator(mixture, candidate, gain).approach(
            candidate.parameters, information
        )
        return candidate._replace(parameters=better.parameters)

    def _from_random_start(
        self, classes: int, blank: Candidate, random: np.random.Generator
    ) -> Iterate:
        """The first step is an EM step, which is safe far from the top; later ones learn the true curvature."""
        noise = random.normal(size=(classes, len(self.pooled)))
        typical_size = np.sqrt(np.mean((self.pooled * self.problem.units) ** 2)) + 0.05
        deviation = 0.5 * np.hypot(self.pooled, typical_size / self.problem.units / 2)
        tastes = self.pooled + (noise - noise.mean(axis=0)) * deviation
        start = blank.bounds.clip(np.append(tastes, blank.parameters[tastes.size :]))
        information = self._information(start, self.sample, exact=False)
        return self._estimator(self.sample, blank, 1e-3).approach(start, information)

    def _best_start(self, classes: int, thorough: bool) -> Candidate:
        """Starts go on until two reach the best optimum. Those already made for this many classes count."""
        penalty = self.parameters.first_penalty(classes)
        blank = Candidate(
            np.zeros(len(penalty)),
            penalty,
            self.parameters.bounds(classes),
            self.parameters.max_step(classes),
        )
        random, starts = self._starts.setdefault(classes, (np.random.default_rng(self.seed), []))
        fewest, most = self._start_limits(classes, thorough)
        while len(starts) < fewest or (len(starts) < most and not self._best_repeats(starts)):
            starts.append(self._from_random_start(classes, blank, random))
        return blank._replace(parameters=max(starts, key=lambda start: start.objective).parameters)

    def _start_limits(self, classes: int, thorough: bool) -> tuple[int, int]:
        """A lesser optimum may be the easier one to reach, and repeat first. So where starts are cheap, make many."""
        if classes == 1 or self.n_starts or not thorough:
            exactly = 1 if classes == 1 else self.n_starts or _QUICK_STARTS
            return exactly, exactly
        cells = classes * sum(block.x.size for block in self.sample.blocks)
        fewest = int(
            np.clip(_CELLS_FOR_STARTS / cells, _FEWEST_STARTS, _STARTS_PER_CLASS * (classes - 1))
        )
        return fewest, 3 * fewest

    def _best_repeats(self, starts: list[Iterate]) -> bool:
        second, best = sorted(start.objective for start in starts)[-2:]
        return best - second < _SAME_OPTIMUM * self.problem.unit_of_likelihood

    def explore(self, classes: int, *, thorough: bool = True) -> Candidate:
        """The best of several starts, fitted roughly on the training sessions."""
        best = self._best_start(classes, thorough)
        if self.sample is not self.train:
            best = self._improve(self.train, best, 0.3)
        if self.problem.ridge == "auto" and classes > 1:
            information = self._information(best.parameters, self.train)
            information = with_eigenvalues(information, lambda values: values.clip(0))
            penalty = self.parameters.revised_penalty(
                classes, best.parameters, best.penalty, information
            )
            best = self._improve(self.train, best._replace(penalty=penalty), 0.1, information)
        return best

    def with_signs(self, candidate: Candidate, signs: np.ndarray) -> np.ndarray:
        """The parameters, refitted so that no class has a taste of the wrong sign. A sign of 0 allows either."""
        tastes, membership = self.whole.unpack(candidate.parameters)
        signs = np.pad(np.tile(signs, len(tastes)), (0, membership[1:].size))
        if (candidate.parameters * signs >= 0).all():
            return candidate.parameters
        bounds = Bounds(
            np.where(signs > 0, 0, candidate.bounds.lower),
            np.where(signs < 0, 0, candidate.bounds.upper),
        )
        return self._improve(self.train, candidate._replace(bounds=bounds), 0.5).parameters

    def finish(self, candidate: Candidate) -> Optimum:
        """The exact optimum on all sessions, with the largest class first."""
        if self.train is not self.whole:
            candidate = self._improve(self.whole, candidate, 0.01)
        estimator = self._estimator(self.whole, candidate, 1e-6)
        best = estimator.maximise(self._largest_first(candidate.parameters))
        ordered = self._largest_first(best.parameters)
        return best if np.array_equal(ordered, best.parameters) else estimator.maximise(ordered)

    def _largest_first(self, parameters: np.ndarray) -> np.ndarray:
        """Classes that have limits of their own keep their numbers."""
        tastes, membership = self.whole.unpack(parameters)
        if self.problem.limits.keys() & self.parameters.names(len(tastes)):
            return parameters
        order = np.argsort(-self.whole.class_shares(parameters), kind="stable")
        return np.append(tastes[order], membership[order[1:]] - membership[order[0]])
