"""A mixture of the model families, weighted on out-of-fold predictions."""

import logging
import warnings
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import thin
from tripchoice.errors import InputError, TwinClassesWarning
from tripchoice.models.base import ChoiceModel, make_model, validation_folds
from tripchoice.models.calibration import choice_unit
from tripchoice.models.catalogue import family, is_ours, register
from tripchoice.models.linear_design import LinearDesign
from tripchoice.models.logit.class_search import most_classes
from tripchoice.models.settings import ModelSettings
from tripchoice.models.softmax import log_softmax, log_sum_exp
from tripchoice.models.variants import Variant

log = logging.getLogger(__name__)

# The network keeps no signs, so the whole would gain nothing if the others kept theirs.
_FREE: dict[str, object] = {"monotone_price": False}
_CURVED_LOGIT = _FREE | {"ridge": "auto", "features": "curves"}
_CLASSES = 3
_SESSIONS_FOR_WIDTH = 2_000
_MAIN_MEMBERS: dict[str, dict[str, object]] = {"boosted": _FREE, "attention": {}}
# These steady a small table. On a large one they cost much and get no weight.
_SMALL_TABLE_MEMBERS: dict[str, dict[str, object]] = {
    "mnl": _CURVED_LOGIT | {"interactions": True},
    "rf": _FREE | {"features": "rivals"},
}
_SMALL_TABLE = 60_000  # offers
_MADE_UP_CHOICES = 1  # that each member explains, which steadies the weights where sessions are few
_LEAST_WEIGHT = 0.05  # of the largest
_EM_STEPS = 1_000


class EnsembleSettings(ModelSettings):
    members: dict[str, dict[str, Any]] | None = None
    """Models as params.yaml lists them. Unset: lcm, boosted and attention, and on small tables also mnl and rf."""
    folds: Annotated[int, Field(ge=2)] = 4
    seed: NonNegativeInt = 0


@register("ensemble")
class Ensemble(ChoiceModel):
    """P(k) = sum_m w_m P_m(k), with weights fitted on sessions that the members did not learn from.

    So one member that is sure and wrong does little harm. Settings: see `EnsembleSettings`.
    """

    settings: EnsembleSettings
    mixes_probabilities_: bool = False
    """If not, as in models of format 1, the weights are on the members' utilities."""

    def check_settings(self) -> None:
        super().check_settings()
        for name, entry in (self.settings.members or {}).items():
            Variant.parse(name, entry)

    @property
    def _reads_columns_by_name(self) -> bool:
        members = (self.settings.members or {}).items()
        return all(is_ours(family(Variant.parse(*member)[0])) for member in members)

    def _shrinks_ids(self, sets: ChoiceSets) -> bool:
        return True

    def _usual_members(self, sets: ChoiceSets) -> dict[str, dict[str, Any]]:
        """A wide table gets fewer latent classes."""
        sample = thin(sets, _SESSIONS_FOR_WIDTH)
        design = LinearDesign.for_offers(sample, self.terms(sets, "given", sample), shrunk=True)
        classes = min(_CLASSES, most_classes(design))
        members = {"lcm": _CURVED_LOGIT | {"n_classes": classes, "n_starts": 2}} | _MAIN_MEMBERS
        return members | (_SMALL_TABLE_MEMBERS if sets.n_offers < _SMALL_TABLE else {})

    def _named_members(self, sets: ChoiceSets) -> dict[str, dict[str, Any]]:
        if self.settings.members is None:
            return self._usual_members(sets)
        if not self.settings.members:
            raise InputError("An ensemble needs at least one member. List some under `members`.")
        return self.settings.members

    def _new_members(self, named: dict[str, dict[str, Any]]) -> list[ChoiceModel]:
        members = []
        for name, entry in named.items():
            kind, settings = Variant.parse(name, entry)
            takes_seed = "seed" in make_model(kind).get_params()
            shared: dict[str, Any] = {"seed": self.settings.seed} if takes_seed else {}
            terms = {"formula": self.settings.formula, "features": self.settings.features}
            if not any(terms.values()):
                members.append(make_model(kind, **shared | settings))
            elif self.settings.members is None:
                # The usual members' depths give way to the user's terms.
                members.append(make_model(kind, **shared | settings | terms))
            else:
                members.append(make_model(kind, **shared | terms | settings))
        return members

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        with warnings.catch_warnings(action="ignore", category=TwinClassesWarning):
            self._fit_members(sets, validation)

    def _fit_members(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        folds = validation_folds(sets, validation, self.settings.folds)
        named = self._named_members(sets)
        held_out = []
        for number, (train, held) in enumerate(folds, 1):
            members = self._new_members(named)
            for member in members:
                log.info("Ensemble, fold %d of %d: %s", number, len(folds), member.name)
                member.fit(train, held)
            utilities = np.array([member.utilities(held, as_displayed=True) for member in members])
            held_out.append((held, held.groups.log_softmax(utilities)))
        weights = _mixing_weights(held_out)
        kept = np.flatnonzero(weights)
        if len(folds) > 1:
            log.info("Ensemble: fitting the members on all sessions")
            members = [
                member.fit(sets) if weights[at] else member
                for at, member in enumerate(self._new_members(named))
            ]
        self.members_: list[ChoiceModel] = [members[at] for at in kept]
        self.weights_ = weights[kept]
        self.mixes_probabilities_ = True

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        utilities = np.array([member._utilities(sets) for member in self.members_], np.float64)
        if not self.mixes_probabilities_:
            return self.weights_ @ utilities
        return log_sum_exp(sets.groups.log_softmax(utilities) + np.log(self.weights_)[:, None])


def _mixing_weights(held_out: list[tuple[ChoiceSets, np.ndarray]]) -> np.ndarray:
    """By EM, from sessions and the members' log-probabilities there. A member that adds next to nothing gets 0."""
    chosen = np.concatenate([sets.weighted_choices for sets, _ in held_out])
    counts = chosen[chosen > 0] / choice_unit(sets for sets, _ in held_out)
    scores = np.hstack([scores for _, scores in held_out])[:, chosen > 0]
    likelihoods = np.exp(log_softmax(scores))
    weights = np.ones(len(scores))
    for _ in range(_EM_STEPS):
        explained = weights * (likelihoods @ (counts / (weights @ likelihoods)))
        weights = explained + _MADE_UP_CHOICES
    weights[weights < _LEAST_WEIGHT * weights.max()] = 0
    return weights / weights.sum()
