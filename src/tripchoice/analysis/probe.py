"""Reads a model's tastes by changing one offer in each session, with every derived feature computed anew."""

from dataclasses import dataclass
from operator import methodcaller

import numpy as np
import pandas as pd

from tripchoice.analysis.attributes import Attribute
from tripchoice.analysis.offers import chunks, like, with_features
from tripchoice.analysis.spread import TasteSpread
from tripchoice.analysis.uncertainty import Parametric, Uncertainty
from tripchoice.choice.columns import Column, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel
from tripchoice.models.families.mixed import MixedLogit
from tripchoice.models.ids.effects import with_effects


@dataclass(frozen=True)
class Effect:
    """What a change does to the utility of each session's probed offer, less what it does to the rivals'."""

    utilities: np.ndarray
    """(classes, sessions)."""
    terms: np.ndarray
    """(design columns, sessions): the change in each. Trees and networks have none."""
    applies: np.ndarray


class Probe:
    """One offer of each session, drawn as the model's travellers would choose it. `sets` are in canonical order."""

    def __init__(
        self, model: ChoiceModel, sets: ChoiceSets, uncertainty: Uncertainty | None
    ) -> None:
        self.model, self.sets, self.uncertainty = model, sets, uncertainty
        utilities = model.utilities(sets)
        self.rows = _draw_offers(sets, sets.groups.softmax(utilities))
        self.probed = np.isin(np.arange(sets.n_offers), self.rows)
        # To first order, this weighted sum of the changes in utility is the change in the probed offer's log-odds.
        self.contrast = self.probed - sets.groups.softmax(np.where(self.probed, -np.inf, utilities))
        self._readings: dict[int, tuple[object, np.ndarray]] = {}
        self.class_shares = np.ones((1, len(sets)))
        self.spread: TasteSpread | None = None
        if uncertainty is not None:
            if isinstance(uncertainty.logit, MixedLogit):
                self.spread = TasteSpread(uncertainty, sets)
            self._tastes = _tastes(uncertainty.logit)
            self._taste_loadings = uncertainty.loadings(_tastes)
            if len(self._tastes) > 1:
                read = methodcaller("class_shares", sets.first_offers())
                self.class_shares = read(uncertainty.logit)
                self._share_loadings = uncertainty.loadings(read)

    @property
    def classes(self) -> list[str]:
        """Their names, where the model has several."""
        count = len(self.class_shares)
        return [f"class{number + 1}" for number in range(count)] if count > 1 else []

    def _read(self, values: dict[str, Column]) -> np.ndarray:
        """(design columns, sessions), or for a model without a design its utilities alone."""
        # Levels share one reference; keeping `values` keeps its id unique.
        if id(values) not in self._readings:
            own = self.sets.features
            changed = {
                key: like(own[key], np.where(self.probed, raw(new), raw(own[key])))
                for key, new in values.items()
            }
            parts = [
                chunk.groups.sum(self._columns(chunk) * self.contrast[rows])
                for chunk, rows in chunks(with_features(self.sets, changed))
            ]
            self._readings[id(values)] = values, np.concatenate(parts, axis=1)
        return self._readings[id(values)][1]

    def _columns(self, sets: ChoiceSets) -> np.ndarray:
        if self.uncertainty is None:
            return self.model.utilities(sets)[None]
        return self.uncertainty.logit.design_.matrix(with_effects(sets, self.model.id_effects_))

    def effect(self, attribute: Attribute) -> Effect:
        """Of one unit of an attribute."""
        scale = attribute.scale[self.rows]
        change = (self._read(attribute.after) - self._read(attribute.before)) * np.nan_to_num(scale)
        if self.uncertainty is None:
            return Effect(change, change[:0], ~np.isnan(scale))
        utilities = self._tastes @ change
        if self.spread is not None:
            utilities += (self.spread.of_sessions.values * change[self.spread.columns]).sum(axis=0)
        if self.uncertainty.by_market is not None:
            deviations = self.uncertainty.by_market.session_deviations(self.sets)
            utilities += np.einsum("sk,ks->s", deviations, change[: deviations.shape[1]])
        return Effect(utilities, change, ~np.isnan(scale))

    def mean(
        self, effect: Effect, weight: np.ndarray, of_class: int | None = None
    ) -> tuple[float, np.ndarray]:
        """The weighted mean utility of an effect, for one class or for all travellers, and its loadings."""
        used = np.flatnonzero(weight)
        shares = self.class_shares[:, used] * weight[used]
        if of_class is not None:
            shares[np.arange(len(shares)) != of_class] = 0
        shares /= shares.sum()
        utilities, terms = effect.utilities[:, used], effect.terms[:, used]
        value = float((shares * utilities).sum())
        if self.uncertainty is None:
            return value, np.full(1, np.nan)
        loadings = np.tensordot(self._taste_loadings, shares @ terms.T)
        if self.classes and of_class is None:
            loadings += np.tensordot(
                self._share_loadings[..., used], utilities * weight[used] / weight.sum()
            )
        if self.spread is not None:
            of_context = self.spread.of_sessions.loadings[..., used]
            loadings += np.tensordot(of_context, shares * terms[self.spread.columns])
        of_markets = self.uncertainty.market_loadings(terms, self.sets, used) @ shares.sum(axis=0)
        return value, np.append(loadings, of_markets)


def _draw_offers(sets: ChoiceSets, shares: np.ndarray) -> np.ndarray:
    """A session's draw depends on its id, and not on which other sessions are there."""
    keys = pd.util.hash_array(pd.util.hash_array(sets.ids) + np.uint64(1))
    targets = np.arange(len(sets)) + (keys % 10_000 + 0.5) / 10_000
    return np.searchsorted(shares.cumsum(), targets).clip(sets.offsets[:-1], sets.offsets[1:] - 1)


def _tastes(logit: Parametric) -> np.ndarray:
    return np.atleast_2d(logit.coefficients_)
