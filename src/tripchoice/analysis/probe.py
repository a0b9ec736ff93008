"""Reads a model's tastes by changing one offer in each session, with every derived feature computed anew."""

from dataclasses import dataclass

import numpy as np

from tripchoice.analysis.attributes import Attribute
from tripchoice.analysis.offers import chunks, family, like, session_deviations, with_features
from tripchoice.choice.columns import Column, raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel
from tripchoice.models.calibration import fit_weights
from tripchoice.models.families.latent_class import LatentClassLogit
from tripchoice.models.families.segmented import Segmented
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.base import Logit
from tripchoice.models.logit.mixture import membership_matrix
from tripchoice.models.logit.newton import invert
from tripchoice.models.parallel import single_threaded_blas
from tripchoice.models.planning import plan_terms


@dataclass(frozen=True)
class Effect:
    """What a change does to each session's probed offer, less what it does to the rivals."""

    direct: np.ndarray
    """(sessions): the utility that no coefficient accounts for. That is all of it for trees and networks."""
    terms: np.ndarray
    """(parameters, sessions): the change in each column of the design."""
    applies: np.ndarray


class Probe:
    """One offer of each session, drawn as the model's travellers would choose it."""

    def __init__(self, model: ChoiceModel, sets: ChoiceSets) -> None:
        self.model, self.sets, groups = model, sets, sets.groups
        self.logit = base if isinstance(base := family(model), Logit) else None
        if self.logit:
            self.design = self.logit.design_
        else:
            self.design = LinearDesign.for_offers(sets, plan_terms(sets, "relative"), shrunk=True)
        self.utilities = model.utilities(sets)
        self.rows = groups.argsort(-self.utilities - np.random.default_rng(0).gumbel(size=sets.n_offers))[groups.starts]
        self.probed = np.isin(np.arange(sets.n_offers), self.rows)
        # To first order, this weighted sum of the changes in utility is the change in the probed offer's log-odds.
        self.contrast = self.probed - groups.softmax(np.where(self.probed, -np.inf, self.utilities))
        self._readings: dict[int, tuple[object, np.ndarray]] = {}

    def _read(self, values: dict[str, Column]) -> np.ndarray:
        if id(values) not in self._readings:  # levels share one reference; keeping `values` keeps its id unique
            own = self.sets.features
            changed = {
                key: like(own[key], np.where(self.probed, raw(new), raw(own[key]))) for key, new in values.items()
            }
            sets = with_features(self.sets, changed)
            direct = np.zeros(sets.n_offers) if self.logit else self.model.utilities(sets)
            parts = [
                chunk.groups.sum(np.vstack([direct[rows], *self.design.columns(chunk)]) * self.contrast[rows])
                for chunk, rows in chunks(sets)
            ]
            self._readings[id(values)] = values, np.concatenate(parts, axis=1)
        return self._readings[id(values)][1]

    def effect(self, attribute: Attribute) -> Effect:
        scale = attribute.scale[self.rows]
        change = (self._read(attribute.after) - self._read(attribute.before)) * np.nan_to_num(scale)
        direct, terms = change[0], change[1:]
        if self.logit and isinstance(self.model, Segmented):
            deviations = session_deviations(self.model, self.sets)
            direct = np.einsum("sk,ks->s", deviations, terms[: deviations.shape[1]])
        return Effect(direct, terms, ~np.isnan(scale))


class LogitTastes:
    """The mean utility of an effect, and its gradient in the logit's estimates."""

    def __init__(self, logit: Logit, sets: ChoiceSets) -> None:
        self.tastes = np.atleast_2d(logit.coefficients_)
        self.covariance = logit.covariances_.get("clustered_std_error", logit.covariances_["std_error"])
        self.membership, self.context = np.ones((1, len(sets))), np.zeros((0, len(sets)))
        if isinstance(logit, LatentClassLogit):
            self.membership = logit.class_probabilities(sets).to_numpy().T
            self.context, row = membership_matrix(logit.context_design_, sets).astype(np.float64), 1
            for part in logit.context_design_.parts:  # the estimates are in the context's own units
                if part.levels is None:
                    self.context[row] = self.context[row] * part.scale + part.fill
                row += len(part.parameters)
        self.classes = [f"class{q + 1}" for q in range(len(self.tastes))] if len(self.tastes) > 1 else []

    def mean(self, effect: Effect, weight: np.ndarray, of_class: int | None) -> tuple[float, float, np.ndarray]:
        """The model's value, the centre of its interval, and the gradient."""
        shares = self.membership * weight
        if of_class is not None:
            shares[np.arange(len(shares)) != of_class] = 0
        shares /= shares.sum()
        by_class = self.tastes @ effect.terms + effect.direct
        joining = (shares * (by_class - (self.membership * by_class).sum(axis=0)))[1:] @ self.context.T
        gradient = np.append(shares @ effect.terms.T, joining * (of_class is None))
        value = float((shares * by_class).sum())
        return value, value, np.pad(gradient, (0, len(self.covariance) - len(gradient)))


class FlexibleTastes:
    """Trees and networks have no covariance. A logit fitted on top of their utilities lends one, and finds any bias."""

    def __init__(self, probe: Probe) -> None:
        size, sets = 1 + len(probe.design.parameters), probe.sets
        self.classes: list[str] = []
        self.weights, self.covariance = np.eye(size)[0], np.full((size, size), np.nan)
        if sets.chosen is not None and (chose := sets.mass > 0).any():
            sets = sets.take(chose)
            scores = np.vstack([probe.utilities[probe.sets.groups.spread(chose)], probe.design.matrix(sets)])
            penalty = np.diag((scores - sets.groups.spread(sets.groups.mean(scores))).var(axis=1) + 1e-9)
            with single_threaded_blas():
                fitted = fit_weights([(sets, scores)], self.weights, penalty)
            self.weights, self.covariance = fitted.parameters, invert(fitted.point.information + penalty)

    def mean(self, effect: Effect, weight: np.ndarray, of_class: int | None) -> tuple[float, float, np.ndarray]:
        gradient = np.append(effect.direct @ weight, effect.terms @ weight) / weight.sum()
        return gradient[0], gradient @ self.weights, gradient


def deviation_covariance(probe: Probe, market: str) -> np.ndarray | float:
    """How uncertain a market's own coefficients are, over the columns of the probe's design."""
    model = probe.model
    if not isinstance(model, Segmented) or not model.deviations_.size:
        return 0.0
    precision = np.diag(model.prior_precision_)
    if market in model.markets_:  # its training sessions were like these, and as many as the model remembers
        inside = probe.sets.markets.labels() == market
        sets = probe.sets.take(inside)
        shares, x = sets.groups.softmax(probe.utilities[probe.sets.groups.spread(inside)]), model.design_.matrix(sets)
        x -= sets.groups.spread(sets.groups.sum(x * shares))
        precision += (x * shares) @ x.T * model.market_mass_[model.markets_.index(market)] / len(sets)
    same = np.equal.outer(np.array(probe.design.names, object), np.array(model.design_.names, object))
    return same @ invert(precision) @ same.T
