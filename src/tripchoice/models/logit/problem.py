"""A logit made ready to estimate, and its multinomial fit, from which the other logits start."""

from typing import Any, Literal

import numpy as np

from tripchoice.choice.operations import Trait
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import FitError
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.blocks import Blocks, KeptBlocks, LogitLikelihood, make_blocks
from tripchoice.models.logit.click_guide import TYPICAL_COEFFICIENT, ClickGuide, click_guide
from tripchoice.models.logit.estimator import Estimator, Guide, Optimum
from tripchoice.models.logit.likelihood import Bounds, Limits, Point
from tripchoice.models.logit.shrinkage import evidence_ridge, penalty_groups, unit_sizes

_SAMPLE_EVERY = 8  # blocks
_SESSIONS_PER_PARAMETER = 15
_RIDGE_REVISIONS = 2
_PERFECT_FIT = 0.02  # a share of the null log-likelihood


class Problem:
    """The blocks of a design, less the parameters that the data cannot identify.

    Args:
        sets: the training sessions.
        design: their columns.
        ridge: the penalty on standardised coefficients, or `auto` to set it by the evidence.
        limits: of the coefficients. Other names are kept for the family to use.
        blocks: of the design, for a multinomial fit that does not keep them in memory.

    Raises:
        FitError: a column has extreme values, or none varies within a session.
    """

    def __init__(
        self,
        sets: ChoiceSets,
        design: LinearDesign,
        ridge: float | Literal["auto"],
        limits: Limits | None = None,
        blocks: Blocks | None = None,
    ) -> None:
        self.sets, self.design, self.ridge, self.limits = sets, design, ridge, limits or {}
        self.blocks: Any = make_blocks(sets, design) if blocks is None else blocks
        self.unit_of_likelihood = min(1.0, float(sets.choice_weight.mean()))
        self.tolerance = 1e-6 * self.unit_of_likelihood
        self._rough_tolerance = 0.05 * self.unit_of_likelihood

        # A sample that has full rank proves it of the whole. A penalty's units need every session.
        surveyed = self.blocks if ridge else self._sample()
        at_zero, dependent = self._survey(surveyed)
        if dependent and surveyed is not self.blocks:
            surveyed = self.blocks
            at_zero, dependent = self._survey(surveyed)
        self.free = self._identify(dependent)
        """Which of the design's parameters are kept. Everything below is of these alone."""
        self.parameters = [design.parameters[index] for index in self.free]
        self.names = [parameter.name for parameter in self.parameters]
        self.bounds = Bounds.named(self.names, self.limits)
        self.baseline = at_zero.information[np.ix_(self.free, self.free)]
        """The information when all coefficients are 0."""
        self.spread = np.sqrt(self.baseline.diagonal().clip(0) / surveyed.choice_weight)
        self.units = unit_sizes(self.parameters, self.spread)
        self.penalty = np.diag(
            self.units**2 * (TYPICAL_COEFFICIENT**-2 if ridge == "auto" else ridge)
        )
        self.blocks = self._without_held(self.blocks)
        self._at_zero = at_zero
        self._surveyed = surveyed
        self.clicks: ClickGuide | None = None
        if sets.clicked is not None:
            clicked = self.blocks_of(sets.clicked.sets)
            self.clicks = click_guide(self._sample(), clicked, self.parameters, self.units)

    def guide(self, coefficients: np.ndarray | None = None) -> Guide | None:
        """The clicks' prior, for an `Estimator`. `coefficients` maps a family's parameters to the kept ones."""
        if self.clicks is None:
            return None
        return self.clicks.guide if coefficients is None else self.clicks.of(coefficients)

    def _sample(self) -> Blocks:
        """Some of the blocks, if those have enough sessions to show the curvature; or else all."""
        enough = len(self.sets) / _SAMPLE_EVERY >= _SESSIONS_PER_PARAMETER * len(
            self.design.parameters
        )
        return (
            self.blocks.every(_SAMPLE_EVERY)
            if enough and len(self.blocks) >= 2 * _SAMPLE_EVERY
            else self.blocks
        )

    def _survey(self, blocks: Blocks) -> tuple[Point, dict[int, list[int]]]:
        """The point at 0, and the columns that others determine. A fixed coefficient needs no identifying."""
        names = self.design.names
        with np.errstate(all="ignore"):
            at_zero = LogitLikelihood(blocks).point(np.zeros(len(names)))
        extreme = ~np.isfinite(at_zero.information.diagonal())
        if extreme.any():
            raise FitError(
                f"{diagnosis.quoted(names, extreme)} has extreme values. Rescale or remove them."
            )
        fixed = np.equal(*Bounds.named(names, self.limits))
        return at_zero, diagnosis.dependencies(at_zero.information, ignored=fixed)

    def _identify(self, dependent: dict[int, list[int]]) -> np.ndarray:
        names = self.design.names
        held = [column for column, others in dependent.items() if not (self.ridge and others)]
        if self.ridge:  # levels and derived terms overlap by design, and the penalty settles it
            dependent = {
                key: others
                for key, others in dependent.items()
                if all(map(self._is_given, [key, *others]))
            }
        outcome = (
            "the penalty shares their effect between them"
            if self.ridge
            else "its coefficient is held at 0"
        )
        diagnosis.warn_of_dependencies(dependent, names, outcome)
        if len(held) == len(names):
            raise FitError(
                f"Nothing can be learnt: {diagnosis.quoted(names or [*self.sets.features], slice(None))} "
                "is constant within every session. Add a feature that differs between offers."
            )
        return np.delete(np.arange(len(names)), held)

    def _is_given(self, column: int) -> bool:
        """Whether a column of the design is one of the user's own."""
        name, term, *_ = self.design.parameters[column]
        is_whole_term = name == term.name and bool(term.trend)
        return (name in self.sets.features or is_whole_term) and term.has(
            Trait.VERBATIM | Trait.SHIFTED
        )

    def _without_held(self, blocks: Any) -> Any:
        is_whole = len(self.free) == len(self.design.parameters)
        return blocks if is_whole else blocks.narrowed(self.free)

    def blocks_of(self, sets: ChoiceSets) -> KeptBlocks:
        """The same columns on other sessions."""
        return (
            self.blocks if sets is self.sets else self._without_held(make_blocks(sets, self.design))
        )

    def widen(self, values: np.ndarray) -> np.ndarray:
        """Values for the kept parameters, along the last axis, with zeros for the others."""
        wide = np.zeros((*values.shape[:-1], len(self.design.parameters)))
        wide[..., self.free] = values
        return wide

    @property
    def jacobian(self) -> np.ndarray:
        """d the design's coefficients / d the kept ones."""
        return np.eye(len(self.design.parameters))[:, self.free]

    def fit_multinomial(self, max_iterations: int) -> Optimum:
        """The multinomial logit's optimum. A warning names any feature that separates the choices."""
        sample = self._sample()
        start = self._first_guess(sample)
        if self.ridge == "auto" or sample is not self.blocks:
            groups = penalty_groups(self.parameters)
            start = self._near_the_top(start, sample, 20 * self.tolerance, groups)
        estimator = Estimator(
            self._likelihood(self.blocks),
            self.penalty,
            self.tolerance,
            max_iterations,
            guide=self.guide(),
        )
        optimum = estimator.maximise(start, self._known_point(start, self.blocks))
        null_value = -self.sets.choice_weight @ np.log(self.sets.groups.sizes)
        if self.ridge and optimum.point.value > _PERFECT_FIT * null_value:
            diagnosis.warn_of_separation(self.names, np.abs(optimum.parameters) * self.spread)
        self.separated = not self.ridge and diagnosis.check_separation(
            optimum, self.baseline, self.names
        )
        return optimum

    def rough_multinomial(self) -> np.ndarray:
        """Coefficients that are near enough to the multinomial logit's to start another model from."""
        sample = self._sample()
        # `penalty_groups` serves intervals, and what starts from here predicts better without it.
        groups = [parameter.group for parameter in self.parameters]
        return self._near_the_top(self._first_guess(sample), sample, self._rough_tolerance, groups)

    def _likelihood(self, blocks: Blocks) -> LogitLikelihood:
        return LogitLikelihood(blocks).within(self.bounds)

    def _known_point(self, start: np.ndarray, blocks: Blocks) -> Point | None:
        if len(blocks) != len(self._surveyed) or start.any():
            return None
        return Point(self._at_zero.value, self._at_zero.scores[self.free], self.baseline)

    def _first_guess(self, sample: Blocks) -> np.ndarray:
        """Zeros or, where a Hessian costs many gradients and no sample can supply it, the end of some BFGS steps."""
        start = self.bounds.clip(np.zeros(len(self.free)))
        likelihood = LogitLikelihood(self.blocks).within(self.bounds, max_step=2 / self.units)
        if likelihood.hessian_is_costly and sample is self.blocks:
            return (
                Estimator(likelihood, self.penalty, self._rough_tolerance)
                .approach(start, self.baseline)
                .parameters
            )
        return start

    def _near_the_top(
        self, start: np.ndarray, sample: Blocks, tolerance: float, groups: list[str]
    ) -> np.ndarray:
        """Newton steps on the sample, then BFGS steps on all blocks. An automatic penalty is revised on the way."""
        scale = self.sets.choice_weight.sum() / sample.choice_weight
        # A sample can be separated where the whole is not.
        steadying = (
            np.diag(self.units**2) * self.sets.choice_weight.mean() * (sample is not self.blocks)
        )
        on_sample = Estimator(
            self._likelihood(sample), self.penalty + steadying, self._rough_tolerance * scale
        )
        near = on_sample.maximise(start, self._known_point(start, sample))
        coefficients = near.parameters
        information = near.point.information * scale + steadying * (not self.ridge)
        whole = self._likelihood(self.blocks)
        for _ in range(_RIDGE_REVISIONS if self.ridge == "auto" else 0):
            roughly = Estimator(whole, self.penalty, self._rough_tolerance)
            coefficients = roughly.approach(coefficients, information).parameters
            pull = (information + self.penalty) @ coefficients
            self.penalty = np.diag(
                evidence_ridge(information, pull, self.units, groups, TYPICAL_COEFFICIENT)
            )
        return (
            Estimator(whole, self.penalty, tolerance).approach(coefficients, information).parameters
        )
