"""Finds a mixed logit's optimum: from the multinomial logit, on a few draws first, and then on enough."""

import logging
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tripchoice.models.logit.estimator import Estimator, Guide, Optimum
from tripchoice.models.logit.likelihood import Bounds
from tripchoice.models.logit.newton import with_eigenvalues
from tripchoice.models.logit.problem import Problem
from tripchoice.models.mixed.draws import Draws, DrawType, FocusedDraws, quasi_random
from tripchoice.models.mixed.likelihood import MixedLikelihood
from tripchoice.models.mixed.tastes import Tastes
from tripchoice.models.mixed.tracking import tracking_if_pinned

log = logging.getLogger(__name__)

FIRST_DRAWS = 128
_MOST_DRAWS = 8_192
_MOST_CELLS = 1_000_000_000  # rivals times draws: the draws are not raised beyond it
_PILOT_DRAWS = 32
_PILOT_SHARE = 8  # the pilot takes one in so many of the draws
_PILOT_FLOOR = 0.1  # of a standard deviation's first guess
_MOST_ROUNDS = 12
_MOST_FINISHES = 2
_NEAR = 1.0  # squared standard errors for each parameter
_TOLERANCE = 0.005  # single precision can show this gain, which is a tenth of a standard error away
_ROUGH_TOLERANCE = 0.1
_SMALL_ERROR = 0.5
_SMALL_ERROR_PER_ROOT_PERSON = 0.02  # of the noise that sampling puts in the log-likelihood
_LEAST_EFFECT = 0.1  # of a lognormal taste at the start
_FIRST_SPREAD = 0.5
_MAX_STEP = {"plain": 2.0, "log": 0.7}
_PRIOR_SIZES = {"log centre": 1.5, "spread": 1.0, "shift": 0.4}


class FirstGuess(NamedTuple):
    """Where the search starts, how far it steps, and its penalty, which pulls toward `prior`."""

    parameters: np.ndarray
    max_step: np.ndarray
    penalty: np.ndarray
    prior: np.ndarray
    guide: Guide | None = None


def first_guess(tastes: Tastes, problem: Problem, coefficients: np.ndarray) -> FirstGuess:
    """From the multinomial logit's coefficients, one for each column of the design."""
    centres = coefficients.copy()
    spread = problem.widen(problem.spread)
    units = np.where(spread > 0, spread, 1.0)
    penalty = problem.widen(problem.penalty.diagonal())
    if tastes.price is not None:
        of_money = max(-centres[tastes.price], _LEAST_EFFECT / units[tastes.price])
        in_money = np.arange(len(centres)) != tastes.price
        centres[in_money] /= of_money
        units[in_money] *= of_money
        penalty[in_money] *= of_money**2

    random = tastes.varying[: len(tastes.random)]
    deviations = _FIRST_SPREAD * np.maximum(np.abs(centres), 1 / units)[random]
    steps = _MAX_STEP["plain"] / units
    prior = np.zeros(len(tastes.places))
    is_penalised = bool(problem.ridge)
    for k, sign in tastes.lognormal.items():
        column = random[k]
        size = max(sign * centres[column], _LEAST_EFFECT / units[column])
        centres[column] = prior[column] = math.log(size)
        deviations[k], units[column], steps[column] = _FIRST_SPREAD, 1, _MAX_STEP["log"]
        penalty[column] = is_penalised / _PRIOR_SIZES["log centre"] ** 2

    parameters = np.zeros(len(prior))
    parameters[: len(centres) + len(random)] = np.append(centres, deviations)
    of_spreads, of_shifts = random[tastes.spreads[0]], random[tastes.shifts[0]]
    penalties = [
        penalty,
        is_penalised * (units[of_spreads] / _PRIOR_SIZES["spread"]) ** 2,
        is_penalised * (units[of_shifts] / _PRIOR_SIZES["shift"]) ** 2,
    ]
    max_step = np.concatenate([steps, steps[of_spreads], steps[of_shifts]])
    # Clicks guide the tastes whose parameter is their mean.
    means = np.eye(len(centres), len(prior)) * (1 if tastes.price is None else of_money)
    means[[random[k] for k in tastes.lognormal]] = 0
    if tastes.price is not None:
        means[tastes.price] = 0
    guide = problem.guide(means[problem.free])
    return FirstGuess(parameters, max_step, np.diag(np.concatenate(penalties)), prior, guide)


@dataclass
class MixedSearch:
    """Holds the likelihood, whose draws it improves as it nears the top."""

    likelihood: MixedLikelihood
    guess: FirstGuess
    draw_type: DrawType
    seed: int
    max_iterations: int

    def __post_init__(self) -> None:
        people = self.likelihood.people
        self._unit = float(people.weight.mean())
        self._focuses = self.draw_type == "sobol" and people.choose_repeatedly
        self.small_error = self._unit * max(
            _SMALL_ERROR, _SMALL_ERROR_PER_ROOT_PERSON * math.sqrt(len(people))
        )
        """A simulation error up to this changes no conclusion."""

    def _estimator(self, likelihood: MixedLikelihood, tolerance: float) -> Estimator:
        penalty, prior = self.guess.penalty, self.guess.prior
        return Estimator(
            likelihood,
            penalty,
            tolerance * self._unit,
            self.max_iterations,
            prior,
            self.guess.guide,
        )

    def maximise(self, add_draws: bool) -> tuple[Optimum, float]:
        """The optimum and its simulation error. With `add_draws`, they are raised until that error is small."""
        draws = self.likelihood.draws
        few = min(draws.count, max(_PILOT_DRAWS, draws.count // _PILOT_SHARE))
        pilot = self.likelihood.with_draws(draws, range(few))
        pilot = pilot.within(self._off_zero(), pilot.max_step)
        rough = self._estimator(pilot, _ROUGH_TOLERANCE).maximise(self.guess.parameters)
        parameters, information = rough.parameters, rough.point.information
        # Focused draws serve only near the parameters that they were focused at, so the two take turns.
        for _ in range(_MOST_ROUNDS):
            self._improve_draws(parameters, add_draws)
            if self._focuses:  # too few draws make a panel's likelihood look far sharper than it is
                information = with_eigenvalues(
                    self.likelihood.point(parameters).information, np.abs
                )
            estimator = self._estimator(self.likelihood, _TOLERANCE / 5)
            step = estimator.approach(parameters, information).parameters - parameters
            parameters = parameters + step
            is_near = step @ information @ step < _NEAR * len(step) * self._unit
            if not self._focuses or (is_near and self.likelihood.serves(parameters)):
                break
        optimum, error = self._finish(parameters)
        # The last steps may have gone where the draws no longer serve.
        for _ in range(_MOST_FINISHES):
            before = self.likelihood
            is_settled = optimum.converged and before.serves(optimum.parameters)
            if error > self.small_error or not is_settled:
                self._improve_draws(optimum.parameters, add_draws)
            if self.likelihood is before:
                break
            optimum, error = self._finish(optimum.parameters)
        return optimum, error

    def _finish(self, parameters: np.ndarray) -> tuple[Optimum, float]:
        optimum = self._estimator(self.likelihood, _TOLERANCE).maximise(parameters)
        return optimum, self.likelihood.simulation_error(optimum.parameters)

    def _off_zero(self) -> Bounds:
        """The likelihood is flat in a standard deviation of 0, so a rough step that landed there would stay."""
        deviations = self.likelihood.tastes.of_deviations
        lower, upper = self.likelihood.bounds
        floor = np.full(len(lower), -np.inf)
        floor[deviations] = _PILOT_FLOOR * self.guess.parameters[deviations]
        return Bounds(floor.clip(lower, upper), upper)

    def _improve_draws(self, parameters: np.ndarray, add_draws: bool) -> None:
        while True:
            if self._focuses:
                self.likelihood = tracking_if_pinned(
                    self.likelihood.focused(parameters), parameters
                )
            error = self.likelihood.simulation_error(parameters) if add_draws else 0
            if error <= self.small_error or not self._raise_draws(error):
                return

    def _raise_draws(self, error: float) -> bool:
        """Whether more could be afforded."""
        old, people = self.likelihood.draws, self.likelihood.people
        affordable = min(_MOST_DRAWS, _MOST_CELLS // people.n_rivals)
        count = old.count * (2 if error < 2 * self.small_error else 4)
        count = count if count <= affordable else 2 * old.count
        if count > affordable:
            return False
        log.info("The simulation error is %.2g, so the draws rise to %s", error, f"{count:,}")
        tastes = len(self.likelihood.tastes.random)
        uniform = quasi_random(self.draw_type, people.n_persons, tastes, count, self.seed)
        draws = Draws(uniform, old.precision)
        self.likelihood = self.likelihood.with_draws(
            draws if old.focus is None else FocusedDraws(draws, old.focus)
        )
        return True
