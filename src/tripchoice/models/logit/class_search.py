"""The search for the best mixture with a given number of classes."""

from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.mixture import Mixture
from tripchoice.models.logit.newton import Optimum, approach, invert, maximise, with_eigenvalues
from tripchoice.models.logit.problem import Problem
from tripchoice.models.logit.shrinkage import evidence_ridge

_SESSIONS_FOR_STARTS = 4_000
_QUICK_STARTS = 2
_FEWEST_STARTS = 3
_STARTS_PER_CLASS = 10
_CELLS_FOR_STARTS = 15_000_000  # offers times tastes, summed over the starts that are made in any case
_SAME_OPTIMUM = 0.5  # of log-likelihood
_CLASS_VARIANCE = 0.5  # of a class's taste around the common one, as a share of the common one's own variance
_MEMBERSHIP_RIDGE = {"constant": 0.1, "number": 2.0, "level": 4.0}
_FIRST_GUESS_COUNTS_AS = 4  # parameters, when the evidence revises the penalty


class Candidate(NamedTuple):
    parameters: np.ndarray
    penalty: np.ndarray


def diagonal_blocks(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    return np.block([[upper, np.zeros((len(upper), lower.shape[1]))], [np.zeros((len(lower), upper.shape[1])), lower]])


class ClassSearch:
    """Where sessions are many, the starts compete on a sample of them, which also supplies the curvature."""

    def __init__(
        self, problem: Problem, *, starts: int | None, seed: int = 0, max_iterations: int = 100, curves: bool = False
    ) -> None:
        self.problem, self.n_starts, self.seed, self.max_iterations = problem, starts, seed, max_iterations
        self.pooled = problem.fit_multinomial(max_iterations, rough=True).parameters
        self.context = LinearDesign.for_context(problem.sets, shrunk=bool(problem.ridge), curves=curves)
        self.whole = self.mixture_of(problem.sets)
        self.idle = self._idle_context()
        self._train_on(problem.sets)

    def on(self, train: ChoiceSets) -> "ClassSearch":
        """A search that explores on some of the sessions. It still finishes on all."""
        search = copy(self)
        search._train_on(train)
        return search

    def _train_on(self, train: ChoiceSets) -> None:
        self._train_sets = train
        self.train = self.whole if train is self.problem.sets else self.mixture_of(train)
        self._starts: dict[int, tuple[np.random.Generator, list[tuple[np.ndarray, float]]]] = {}
        vars(self).pop("sample", None)

    @cached_property
    def sample(self) -> Mixture:
        sample = thin(self._train_sets, _SESSIONS_FOR_STARTS)
        return self.train if sample is self._train_sets else self.mixture_of(sample)

    def mixture_of(self, sets: ChoiceSets) -> Mixture:
        return Mixture(sets, self.problem.blocks_of(sets), self.context)

    def _idle_context(self) -> list[int]:
        """Membership columns that others determine. A penalty holds them at 0 and costs the likelihood nothing."""
        found = {} if self.problem.ridge else diagnosis.dependencies(self.whole.context @ self.whole.context.T)
        if found:
            names = diagnosis.quoted(["constant", *self.context.names], [*found])
            diagnosis.warn(f"The context {names} is constant or collinear, so it is left out of class membership.")
        return [*found]

    def _first_penalty(self, classes: int) -> np.ndarray:
        """Under a ridge, each class's tastes are pulled toward common ones, and those toward 0."""
        kinds = ["constant", *("level" if p.is_indicator else "number" for p in self.context.parameters)]
        joining = np.array([_MEMBERSHIP_RIDGE[kind] if self.problem.ridge else 0.0 for kind in kinds])
        joining[self.idle] = 1e6
        tastes = np.kron(invert(1 + _CLASS_VARIANCE * np.eye(classes)), self.problem.penalty)
        # The contrasts with the first class, where every class has coefficients of its own: no class is special.
        return diagonal_blocks(tastes, np.kron(2 * (np.eye(classes - 1) - 1 / classes), np.diag(joining)))

    def _revised_penalty(self, candidate: Candidate, information: np.ndarray) -> np.ndarray:
        """The evidence sets, for each group of features, how far common tastes, classes and membership may stray."""
        classes = len(self.whole.unpack(candidate.parameters)[0])
        turn = np.linalg.eigh(np.ones((classes, classes)))[1]  # the differences between classes, then their mean
        contrasts = np.linalg.cholesky(np.eye(classes - 1) + 1)
        basis = diagonal_blocks(
            np.kron(turn, np.eye(len(self.pooled))), np.kron(contrasts, np.eye(len(self.whole.context)))
        )
        tastes = [parameter.group for parameter in self.problem.parameters]
        joining = ["constant", *(parameter.group for parameter in self.context.parameters)]
        groups = [f"difference in {group}" for group in tastes] * (classes - 1) + tastes
        groups += [f"membership by {group}" for group in joining] * (classes - 1)
        pull = basis.T @ (information + candidate.penalty) @ candidate.parameters
        units = np.sqrt((basis.T @ candidate.penalty @ basis).diagonal())
        precision = evidence_ridge(basis.T @ information @ basis, pull, units, groups, 1, _FIRST_GUESS_COUNTS_AS)
        back = np.linalg.inv(basis)
        return back.T * precision @ back

    def _reach(self, parameters: np.ndarray) -> np.ndarray:
        tastes = np.tile(2 / self.problem.units, len(self.whole.unpack(parameters)[0]))
        return np.append(tastes, np.full(len(parameters) - len(tastes), 2.0))

    def _curvature(self, parameters: np.ndarray, mixture: Mixture, *, exact: bool = True) -> np.ndarray:
        return self.sample.point(parameters, exact=exact).information * mixture.weight.sum() / self.sample.weight.sum()

    def _approach(
        self, mixture: Mixture, near: Candidate, information: np.ndarray, gain: float
    ) -> tuple[np.ndarray, float]:
        inverse, tolerance = invert(information + near.penalty), gain * self.problem.unit_of_likelihood
        return approach(mixture.glance, near.parameters, inverse, near.penalty, tolerance, self._reach(near.parameters))

    def _from_random_start(
        self, classes: int, penalty: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """The first step is an EM step, which is safe far from the top; later ones learn the true curvature."""
        noise = random.normal(size=(classes, len(self.pooled)))
        size = np.sqrt(np.mean((self.pooled * self.problem.units) ** 2)) + 0.05
        tastes = self.pooled + (noise - noise.mean(axis=0)) * 0.5 * np.hypot(self.pooled, size / self.problem.units / 2)
        start = np.append(tastes, np.zeros((classes - 1) * len(self.whole.context)))
        return self._approach(
            self.sample, Candidate(start, penalty), self._curvature(start, self.sample, exact=False), 1e-3
        )

    def _best_start(self, classes: int, penalty: np.ndarray, thorough: bool) -> np.ndarray:
        """Starts go on until two reach the best optimum. Those already made for this many classes count."""
        random, starts = self._starts.setdefault(classes, (np.random.default_rng(self.seed), []))
        fewest, most = self._start_limits(classes, thorough)
        while len(starts) < fewest or (len(starts) < most and not self._best_repeats(starts)):
            starts.append(self._from_random_start(classes, penalty, random))
        return max(starts, key=lambda start: start[1])[0]

    def _start_limits(self, classes: int, thorough: bool) -> tuple[int, int]:
        """A lesser optimum may be the easier one to reach, and repeat first. So where starts are cheap, make many."""
        if classes == 1:
            return 1, 1
        if self.n_starts is not None:
            return self.n_starts, self.n_starts
        if not thorough:
            return _QUICK_STARTS, _QUICK_STARTS
        cells = classes * sum(block.x.size for block in self.sample.blocks)
        fewest = int(np.clip(_CELLS_FOR_STARTS / cells, _FEWEST_STARTS, _STARTS_PER_CLASS * (classes - 1)))
        return fewest, 3 * fewest

    def _best_repeats(self, starts: list[tuple[np.ndarray, float]]) -> bool:
        second, best = sorted(objective for _, objective in starts)[-2:]
        return best - second < _SAME_OPTIMUM * self.problem.unit_of_likelihood

    def explore(self, classes: int, *, thorough: bool = True) -> Candidate:
        """The best of several starts, fitted roughly on the training sessions."""
        penalty = self._first_penalty(classes)
        best = Candidate(self._best_start(classes, penalty, thorough), penalty)
        if self.sample is not self.train:
            best = Candidate(
                self._approach(self.train, best, self._curvature(best.parameters, self.train), 0.3)[0], penalty
            )
        if self.problem.ridge == "auto" and classes > 1:
            information = with_eigenvalues(self._curvature(best.parameters, self.train), lambda values: values.clip(0))
            best = Candidate(best.parameters, self._revised_penalty(best, information))
            best = Candidate(self._approach(self.train, best, information, 0.1)[0], best.penalty)
        return best

    def with_signs(self, candidate: Candidate, signs: np.ndarray) -> np.ndarray:
        """Refit with tastes of the wrong sign held at 0, until none is left. A sign of 0 allows either."""
        parameters, penalty = candidate
        signs = np.tile(signs, len(self.whole.unpack(parameters)[0]))
        signs = np.pad(signs, (0, len(parameters) - len(signs)))
        held = np.zeros(len(signs), dtype=bool)
        information = self._curvature(parameters, self.train) if signs.any() else np.zeros_like(penalty)
        while (wrong := parameters * signs < 0).any():
            held |= wrong
            stiff = Candidate(parameters * ~held, penalty + np.diag(held * np.abs(information.diagonal()) * 1e6))
            parameters = self._approach(self.train, stiff, information, 0.5)[0] * ~held
        return parameters

    def finish(self, candidate: Candidate) -> Optimum:
        """The exact optimum on all sessions, with the largest class first."""
        parameters, penalty = candidate
        if self.train is not self.whole:
            parameters = self._approach(self.whole, candidate, self._curvature(parameters, self.whole), 0.01)[0]
        limits = self.max_iterations, self.problem.tolerance, self._reach(parameters), self.whole.glance
        climb = partial(maximise, self.whole.point)
        best = climb(self._largest_first(parameters), penalty, *limits)
        ordered = self._largest_first(best.parameters)
        return best if np.array_equal(ordered, best.parameters) else climb(ordered, penalty, *limits)

    def _largest_first(self, parameters: np.ndarray) -> np.ndarray:
        tastes, membership = self.whole.unpack(parameters)
        order = np.argsort(-self.whole.class_shares(parameters), kind="stable")
        return np.append(tastes[order], membership[order[1:]] - membership[order[0]])
