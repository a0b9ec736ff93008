"""A network in which the offers of a session attend to one another."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import PositiveInt

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import FitWarning
from tripchoice.models.base import ChoiceModel, make_model
from tripchoice.models.catalogue import register
from tripchoice.models.networks.network import Network, NetworkSettings, by_size

if TYPE_CHECKING:
    from tripchoice.models.networks.batches import Scorer


class AttentionSettings(NetworkSettings):
    classes: PositiveInt = 3
    """The output is a mixture of this many softmaxes, one for each kind of traveller."""
    start_from_logit: bool = True


@register("attention")
class AttentionNetwork(Network):
    """Corrects a regularised logit's utilities v, for each of several kinds of traveller, in light of the whole set.

    P(k) = sum over classes q of P(q | context) * softmax(a_q v + f_q(offers, context))_k. No step reads the order.
    """

    settings: AttentionSettings
    usual_depth = "curves"

    def _build(self, settings: AttentionSettings) -> "Scorer":
        from tripchoice.models.networks.attention import Attention

        return Attention(self._encoder, settings.width, settings.dropout or 0, settings.classes)

    def _defaults(self, sessions: int) -> dict[str, Any]:
        """On few sessions the logit is already close, and small steps leave it most safely."""
        return super()._defaults(sessions) | {
            "max_epochs": round(by_size(sessions, 20, 7, 4)),
            "shrinkage": by_size(sessions, 8, 2.2, 2.2),
            "learning_rate": by_size(sessions, 0.005, 0.02, 0.01),
        }

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        training, held_out = self._split(sets, validation)
        self.logit_ = self._fit_logit(training)
        self._train(training, held_out)
        # The held-out sessions have served to stop the network, and can now sharpen the logit.
        if validation is None:
            self.logit_ = self._fit_logit(sets)

    def _fit_logit(self, sets: ChoiceSets) -> ChoiceModel | None:
        if not self.settings.start_from_logit:
            return None
        # Nobody reads its coefficients.
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return make_model("mnl", ridge="auto", features=self.terms(sets, self.usual_depth)).fit(
                sets
            )

    def _start(self, sets: ChoiceSets) -> np.ndarray | float:
        if self.logit_ is None:
            return 0.0
        return sets.groups.log_softmax(self.logit_.utilities(sets, as_displayed=True)).clip(-1e4)
