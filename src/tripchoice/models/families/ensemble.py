"""The model families, stacked on out-of-fold predictions."""

import logging
import warnings
from typing import Annotated, Any

import numpy as np
from pydantic import Field, NonNegativeInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, TwinClassesWarning
from tripchoice.models.base import ChoiceModel, make_model, validation_folds
from tripchoice.models.calibration import choice_unit, fit_weights
from tripchoice.models.catalogue import family, is_ours, register
from tripchoice.models.settings import ModelSettings
from tripchoice.models.variants import Variant

log = logging.getLogger(__name__)

# The network keeps no signs, so the whole would gain nothing if the others kept theirs.
_FREE: dict[str, object] = {"monotone_price": False}
_CURVED_LOGIT = _FREE | {"ridge": "auto", "features": "curves"}
_MAIN_MEMBERS: dict[str, dict[str, object]] = {
    "lcm": _CURVED_LOGIT | {"n_classes": 3, "n_starts": 2},
    "boosted": _FREE,
    "attention": {},
}
# These steady a small table. On a large one they cost much and get no weight.
_SMALL_TABLE_MEMBERS: dict[str, dict[str, object]] = {
    "mnl": _CURVED_LOGIT | {"interactions": True},
    "rf": _FREE | {"features": "rivals"},
}
_SMALL_TABLE = 60_000  # offers
_EVENNESS = 25.0  # the precision of the prior that members weigh the same: it matters where sessions are few


class EnsembleSettings(ModelSettings):
    members: dict[str, dict[str, Any]] | None = None
    """Models as params.yaml lists them. Unset: lcm, boosted and attention, and on small tables also mnl and rf."""
    folds: Annotated[int, Field(ge=2)] = 4
    seed: NonNegativeInt = 0


@register("ensemble")
class Ensemble(ChoiceModel):
    """Utility = sum_m w_m log P_m, with w >= 0 fitted on sessions that the members did not learn from.

    The weights need not sum to 1, which calibrates the result. Settings: see `EnsembleSettings`.
    """

    settings: EnsembleSettings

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

    def _new_members(self, sets: ChoiceSets) -> list[ChoiceModel]:
        named = self.settings.members
        if named is None:
            named = _MAIN_MEMBERS | (_SMALL_TABLE_MEMBERS if sets.n_offers < _SMALL_TABLE else {})
        if not named:
            raise InputError("An ensemble needs at least one member. List some under `members`.")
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
        held_out = []
        for number, (train, held) in enumerate(folds, 1):
            members = self._new_members(sets)
            for member in members:
                log.info("Ensemble, fold %d of %d: %s", number, len(folds), member.name)
                member.fit(train, held)
            held_out.append(
                (held, np.array([member.utilities(held, as_displayed=True) for member in members]))
            )
        weights = _stack(held_out)
        kept = np.flatnonzero(weights)
        if len(folds) > 1:
            log.info("Ensemble: fitting the members on all sessions")
            members = [
                member.fit(sets) if weights[at] else member
                for at, member in enumerate(self._new_members(sets))
            ]
        self.members_: list[ChoiceModel] = [members[at] for at in kept]
        self.weights_ = weights[kept]

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self.weights_ @ np.array(
            [member._utilities(sets) for member in self.members_], dtype=np.float64
        )


def _stack(held_out: list[tuple[ChoiceSets, np.ndarray]]) -> np.ndarray:
    """Members whose weight comes out negative are dropped one at a time."""
    weights = np.zeros(len(held_out[0][1]))
    active = np.arange(len(weights))
    while True:
        size = len(active)
        penalty = (_EVENNESS * (np.eye(size) - 1 / size) + 1) * choice_unit(
            sets for sets, _ in held_out
        )
        folds = [(sets, scores[active]) for sets, scores in held_out]
        fitted = fit_weights(folds, np.full(size, 1 / size), penalty).parameters
        if fitted.min() > 0 or size == 1:
            weights[active] = fitted.clip(1e-3)
            return weights
        active = np.delete(active, fitted.argmin())
