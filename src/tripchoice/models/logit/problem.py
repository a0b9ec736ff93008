"""A logit made ready to estimate, and its multinomial fit, from which the other logits start."""

from functools import partial
from typing import Literal

import numpy as np

from tripchoice.choice.operations import Trait
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import FitError
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit import diagnosis
from tripchoice.models.logit.blocks import WIDE, Block, logit_glance, logit_point, make_blocks
from tripchoice.models.logit.newton import Glance, Optimum, approach, invert, maximise
from tripchoice.models.logit.shrinkage import evidence_ridge, unit_sizes

_SAMPLE_EVERY = 8
_SESSIONS_PER_PARAMETER = 15
_TYPICAL_COEFFICIENT = 0.2


class Problem:
    """The blocks of a design, less the parameters that the data cannot identify."""

    def __init__(self, sets: ChoiceSets, design: LinearDesign, ridge: float | Literal["auto"]) -> None:
        self.sets, self.design, self.ridge = sets, design, ridge
        self.blocks = make_blocks(sets, design)
        self.unit_of_likelihood = min(1.0, float(sets.mass.mean()))
        self.tolerance = 1e-6 * self.unit_of_likelihood
        # A sample that has full rank proves it of the whole. A penalty's units need every session.
        surveyed = self.blocks if ridge else self._sample()
        baseline, found = self._survey(surveyed)
        if found and len(surveyed) < len(self.blocks):
            baseline, found = self._survey(surveyed := self.blocks)
        self.free = self._identify(found)
        self.parameters = [design.parameters[index] for index in self.free]
        self.names = [parameter.name for parameter in self.parameters]
        self.baseline = baseline[np.ix_(self.free, self.free)]
        """The information when all coefficients are 0."""
        self.spread = np.sqrt(self.baseline.diagonal() / self._mass(surveyed))
        self.units = unit_sizes(self.parameters, self.spread)
        self.penalty = np.diag(self.units**2 * (_TYPICAL_COEFFICIENT**-2 if ridge == "auto" else ridge))
        self.blocks = self._without_held(self.blocks)

    def _sample(self) -> list[Block]:
        """Some of the blocks, if those have enough sessions to show the curvature; or else all."""
        enough = len(self.sets) / _SAMPLE_EVERY >= _SESSIONS_PER_PARAMETER * len(self.design.parameters)
        return self.blocks[::_SAMPLE_EVERY] if enough and len(self.blocks) >= 2 * _SAMPLE_EVERY else self.blocks

    def _survey(self, blocks: list[Block]) -> tuple[np.ndarray, dict[int, list[int]]]:
        with np.errstate(all="ignore"):
            baseline = logit_point(blocks, self.sets.weight, np.zeros(len(self.design.parameters))).information
        if (extreme := ~np.isfinite(baseline.diagonal())).any():
            raise FitError(
                f"{diagnosis.quoted(self.design.names, extreme)} has extreme values. Rescale or remove them."
            )
        return baseline, diagnosis.dependencies(baseline)

    def _identify(self, found: dict[int, list[int]]) -> np.ndarray:
        parameters, outcome = self.design.parameters, "its coefficient is held at 0"
        held = [column for column, others in found.items() if not (self.ridge and others)]
        if self.ridge:  # levels and derived terms overlap by design, and the penalty settles it
            own = {index for index, p in enumerate(parameters) if p.name in self.sets.features or p.term.trend}
            own = {index for index in own if parameters[index].term.has(Trait.VERBATIM | Trait.SHIFTED)}
            found = {column: others for column, others in found.items() if own >= {column, *others}}
            outcome = "the penalty shares their effect between them"
        diagnosis.warn_of_dependencies(found, self.design.names, outcome)
        free = np.setdiff1d(np.arange(len(parameters)), held)
        if not len(free):
            raise FitError(
                f"Nothing can be learnt: {diagnosis.quoted(self.design.names or [*self.sets.features], slice(None))} "
                "is constant within every session. Add a feature that differs between offers."
            )
        return free

    def _without_held(self, blocks: list[Block]) -> list[Block]:
        if len(self.free) < len(self.design.parameters):
            for block in blocks:
                block.x, block.chosen_x = block.x[self.free], block.chosen_x[self.free]
        return blocks

    def blocks_of(self, sets: ChoiceSets) -> list[Block]:
        return self.blocks if sets is self.sets else self._without_held(make_blocks(sets, self.design))

    def widen(self, values: np.ndarray) -> np.ndarray:
        """Values for the free parameters, with zeros for the held ones."""
        wide = np.zeros((*values.shape[:-1], len(self.design.parameters)))
        wide[..., self.free] = values
        return wide

    def fit_multinomial(self, max_iterations: int, *, rough: bool = False) -> Optimum:
        """With `rough`, only the parameters count: they are near enough to start another model from."""
        glance = partial(logit_glance, self.blocks, self.sets.weight)
        start, sample = np.zeros(len(self.free)), self._sample()
        wide = len(self.free) > WIDE  # then a Hessian costs as much as many gradients
        if wide and sample is self.blocks:
            start = approach(
                glance, start, invert(self.baseline + self.penalty), self.penalty, self._loose, 2 / self.units
            )[0]
        if rough or self.ridge == "auto" or sample is not self.blocks:
            near = self._near_the_top(start, sample, glance, self._loose if rough else 20 * self.tolerance)
            if rough:
                return near
            start = near.parameters
        evaluate = partial(logit_point, self.blocks, self.sets.weight)
        optimum = maximise(
            evaluate, start, self.penalty, max_iterations, self.tolerance, glance=glance if wide else None
        )
        self._check(optimum)
        return optimum

    @property
    def _loose(self) -> float:
        return 0.05 * self.unit_of_likelihood

    def _near_the_top(self, start: np.ndarray, sample: list[Block], glance: Glance, tolerance: float) -> Optimum:
        """Newton on the sample, then cheap steps on all blocks. An automatic penalty is revised twice on the way."""
        scale = self.sets.mass.sum() / self._mass(sample)
        # A sample can be separated where the whole is not.
        steadying = np.diag(self.units**2) * self.sets.mass.mean() * (sample is not self.blocks)
        evaluate = partial(logit_point, sample, self.sets.weight)
        near = maximise(evaluate, start, self.penalty + steadying, tolerance=self._loose * scale)
        start, information = near.parameters, near.point.information * scale
        for revision, goal in enumerate([self._loose, self._loose, tolerance] if self.ridge == "auto" else [tolerance]):
            if revision:
                groups, pull = [p.group for p in self.parameters], (information + self.penalty) @ start
                self.penalty = np.diag(evidence_ridge(information, pull, self.units, groups, _TYPICAL_COEFFICIENT))
            inverse = invert(information + self.penalty + steadying * (not self.ridge))
            start = approach(glance, start, inverse, self.penalty, goal)[0]
        return near._replace(parameters=start)

    def _mass(self, blocks: list[Block]) -> float:
        return float(np.concatenate([self.sets.mass[block.sessions] for block in blocks]).sum())

    def _check(self, optimum: Optimum) -> None:
        if not self.ridge and diagnosis.warn_of_separation(optimum, self.baseline, self.names):
            return
        if self.ridge and optimum.point.value > -0.02 * (self.sets.mass @ np.log(self.sets.groups.sizes)):
            diagnosis.warn(diagnosis.separation_message(self.names, np.abs(optimum.parameters) * self.spread))
        diagnosis.warn_unless_converged(optimum, self.names)
