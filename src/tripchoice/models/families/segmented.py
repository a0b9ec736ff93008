"""A model for each market, shrunk toward a pooled model of any family."""

from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.choice.within import Groups
from tripchoice.models.base import ChoiceModel, make_model
from tripchoice.models.calibration import fit_weights
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.base import Logit
from tripchoice.models.logit.blocks import Block, make_blocks
from tripchoice.models.logit.shrinkage import evidence_ridge, unit_sizes
from tripchoice.models.parallel import in_threads, single_threaded_blas
from tripchoice.models.planning import plan_terms
from tripchoice.models.settings import ModelSettings
from tripchoice.saveable import saveable

_MARKETS_FOR_EVIDENCE = 100
_TYPICAL_DEVIATION = 0.03


class SegmentedSettings(ModelSettings):
    model: str = "mnl"
    settings: dict[str, Any] = Field(default_factory=dict)
    """The settings of the pooled model."""
    min_sessions: PositiveInt = 20
    """Markets with fewer sessions are served by the pooled model."""
    shrinkage: PositiveFloat | Literal["auto"] = "auto"
    """The precision of the prior that pulls a market's standardised coefficients to the pooled ones."""


@saveable("segmented")
class Segmented(ChoiceModel):
    """Utility = the pooled model's + d_m'x in market m, where the deviations d_m have a normal prior around 0.

    Over a multinomial logit that is a logit per market, shrunk toward the pooled one. Thin and unseen markets have
    no deviation. Settings: see `SegmentedSettings`.
    """

    settings: SegmentedSettings
    order_sensitive = False

    @property
    def pooled(self) -> ChoiceModel:
        return self.pooled_

    @property
    def needs_context(self) -> bool:
        return self.pooled_.needs_context

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        sizes = sets.market_sizes()
        self.pooled_ = self._new_pooled().fit(sets, validation)
        self.markets_: list[str] = sizes.index[sizes >= self.settings.min_sessions].tolist()
        self.design_ = self._plan(sets)
        self.deviations_ = np.zeros((len(self.markets_), len(self.design_.parameters)))
        if self.deviations_.size:
            number = sets.markets.recode(self.markets_)
            order = np.argsort(number, kind="stable")[(number < 0).sum() :]
            grouped = sets if np.array_equal(order, np.arange(len(sets))) else sets.take(order)
            with single_threaded_blas():
                self.deviations_ = self._fit_deviations(_Markets(grouped, number[order], self))

    def _new_pooled(self) -> ChoiceModel:
        terms = {"formula": self.settings.formula, "features": self.settings.features}
        return make_model(self.settings.model, **terms | self.settings.settings)

    @property
    def formula(self) -> str | None:
        return self._new_pooled().formula

    def _plan(self, sets: ChoiceSets) -> LinearDesign:
        if isinstance(self.pooled_, Logit):
            return LinearDesign(parts=self.pooled_.design_.parts)
        monotone = getattr(self.pooled_.settings, "monotone_price", False)  # a deviation could undo that promise
        sample = thin(sets, 20_000)
        terms = plan_terms(sets, None, self.formula) if self.formula else plan_terms(sample, "relative")
        return LinearDesign.for_offers(sample, [term for term in terms if not (monotone and term.trend)], shrunk=True)

    def _start(self, sets: ChoiceSets) -> np.ndarray:
        """The pooled utilities, less any misfit that all markets share: flexible models have some on their own data."""
        pooled = self.pooled_.utilities(sets, as_displayed=True)
        if isinstance(self.pooled_, Logit):
            return pooled
        sample = thin(sets, 8_000)
        scores = np.vstack([self.pooled_.utilities(sample, as_displayed=True), self.design_.matrix(sample)])
        # The pooled scale stays: sharpening it to fit sessions that the model has seen would magnify noise.
        penalty = np.diag(np.append(1e12, scores[1:].var(axis=1) + 1e-9))
        weights = fit_weights([(sample, scores)], np.eye(len(scores))[0], penalty).parameters
        return pooled + self.design_.utilities_in_chunks(sets, weights[1:])

    def _fit_deviations(self, markets: "_Markets") -> np.ndarray:
        """Newton steps for all markets at once. A market whose step loses ground halves it."""
        deviations, parameters = self.deviations_, self.design_.parameters
        value, gradient, information = markets.derivatives(deviations)
        units = unit_sizes(parameters, np.sqrt(information.sum(axis=0).diagonal().clip(0) / markets.sets.mass.sum()))
        if self.settings.shrinkage == "auto":
            largest = slice(_MARKETS_FOR_EVIDENCE)
            # Many markets show which single tastes vary, so only the levels of a category share a variance.
            groups = [parameter.term.name for parameter in parameters]
            penalty = evidence_ridge(information[largest], gradient[largest], units, groups, _TYPICAL_DEVIATION)
        else:
            penalty = self.settings.shrinkage * units**2
        self.prior_precision_, self.market_mass_ = penalty, np.bincount(markets.number, markets.sets.mass)
        length = np.ones((len(deviations), 1))
        for _ in range(30):
            slope = gradient - penalty * deviations
            step = np.linalg.solve(information + np.diag(penalty), slope[..., None])[..., 0]
            if (slope * step).sum(axis=1).max() < 0.05:  # within a quarter of a standard error, and this step is last
                return deviations + step
            trial = deviations + length * step
            at_trial = markets.derivatives(trial)
            gained = at_trial[0] - trial**2 @ penalty / 2 >= value - deviations**2 @ penalty / 2 - 1e-9
            for kept, new in zip((deviations, value, gradient, information), (trial, *at_trial), strict=True):
                kept[gained] = new[gained]
            length = np.where(gained[:, None], 1, length / 2)
        return deviations

    def market_deviations(self) -> pd.DataFrame:
        """A row per market with its own model: what it adds to each of the pooled model's coefficients."""
        self.require_fitted()
        return pd.DataFrame(self.deviations_, index=pd.Index(self.markets_, name="market"), columns=self.design_.names)

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        utilities, number = self.pooled_._utilities(sets), sets.markets.recode(self.markets_)
        if (number < 0).all():
            return utilities
        deviations = sets.groups.spread(self.deviations_[number].T * (number >= 0))
        return utilities + np.einsum("kn,kn->n", deviations, self.design_.matrix(sets))


class _Markets:
    """The logit likelihood of each market, on sessions in the order of their market's number."""

    def __init__(self, sets: ChoiceSets, number: np.ndarray, model: Segmented) -> None:
        self.sets, self.number = sets, number
        self.blocks, self.start = make_blocks(sets, model.design_), model._start(sets)

    def derivatives(self, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, size = deviations.shape
        totals = np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size))
        for numbers, *parts in in_threads(lambda block: self._of_block(block, deviations), self.blocks):
            for total, part in zip(totals, parts, strict=True):
                total[numbers] += part
        return totals

    def _of_block(self, block: Block, deviations: np.ndarray) -> tuple[np.ndarray, ...]:
        markets = Groups.from_runs(self.number[block.sessions])
        numbers = self.number[block.sessions][markets.starts]
        sessions = [slice(*ends) for ends in pairwise(markets.offsets.tolist())]
        rows = [slice(*ends) for ends in pairwise(block.groups.offsets[markets.offsets].tolist())]
        utilities = np.concatenate([deviations[m] @ block.x[:, part] for m, part in zip(numbers, rows, strict=True)])
        utilities += self.start[self.sets.offsets[block.sessions.start] :][: len(utilities)]
        shares, log_sum = block.groups.normalise(utilities)
        weight, mass = self.sets.weight[block.sessions], self.sets.mass[block.sessions]
        value = weight * block.groups.sum(block.chosen * utilities) - mass * log_sum
        weighted = block.x * (shares * block.groups.spread(mass))
        expected = block.groups.sum(weighted)
        mean = expected / mass
        information = [
            weighted[:, offers] @ block.x[:, offers].T - expected[:, part] @ mean[:, part].T
            for offers, part in zip(rows, sessions, strict=True)
        ]
        return numbers, markets.sum(value), markets.sum(weight * block.chosen_x - expected).T, np.array(information)
