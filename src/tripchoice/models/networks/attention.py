"""A network in which the offers of a session attend to one another."""

import warnings
from typing import Any

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import FitWarning
from tripchoice.models.base import ChoiceModel
from tripchoice.models.catalogue import make_model
from tripchoice.models.networks.backend import Tensor, nn, torch
from tripchoice.models.networks.batches import Batch
from tripchoice.models.networks.embedding import Embedding, squares
from tripchoice.models.networks.inputs import Encoder
from tripchoice.models.networks.network import Network, Scorer, by_size
from tripchoice.models.networks.settings import AttentionSettings

_TRAITS = 8  # the ways in which context, such as the market, can shift tastes


class AttentionNetwork(Network):
    """Corrects a regularised logit's utilities v, for each of several kinds of traveller, in light of the whole set.

    P(k) = sum over classes q of P(q | context) * softmax(a_q v + f_q(offers, context))_k. No step reads the order.
    """

    settings_type = AttentionSettings

    def _build(self, settings: AttentionSettings) -> Scorer:
        return Attention(self._encoder, settings)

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
        if validation is None:  # the held-out sessions have served to stop the network, and can now sharpen the logit
            self.logit_ = self._fit_logit(sets)

    def _fit_logit(self, sets: ChoiceSets) -> ChoiceModel | None:
        if not self.settings.start_from_logit:
            return None
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # nobody reads its coefficients
            return make_model("mnl", ridge="auto", features=self.settings.features).fit(sets)

    def _start(self, sets: ChoiceSets) -> np.ndarray | float:
        if self.logit_ is None:
            return 0.0
        return sets.groups.log_softmax(self.logit_.utilities(sets, as_displayed=True)).clip(-1e4)


class Attention(Scorer):
    def __init__(self, inputs: Encoder, settings: AttentionSettings) -> None:
        super().__init__()
        width, dropout, classes = settings.width, settings.dropout or 0, settings.classes
        head = (width + 1) // 2
        self.offer = Embedding(inputs.shape(context=False), width, dropout)
        self.project = nn.Linear(width, 3 * head)
        self.own, self.rivals = nn.Linear(width, width), nn.Linear(head, width, bias=False)
        self.update = nn.Linear(width, width, bias=False)

        self.membership = Embedding(inputs.shape(context=True), classes, dropout)
        self.traits = Embedding(inputs.shape(context=True), _TRAITS, dropout, spread=0.3)
        self.tastes = nn.Parameter(0.1 * torch.randn(classes, width))
        self.taste_shifts = nn.Parameter(0.03 * torch.randn(_TRAITS, classes * width))
        self.trust = nn.Parameter(torch.ones(classes, 1))
        self.position = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        offers = self.offer(batch.numbers, batch.codes)
        query, key, value = self.project(offers)[:, None].chunk(3, dim=-1)
        # An offer is attended to once for each of its copies, and padding never.
        rivals = nn.functional.scaled_dot_product_attention(query, key, value, batch.copies.log()[:, None, None])
        offers = offers + self.update(nn.functional.silu(self.own(offers) + self.rivals(rivals[:, 0])))

        context = batch.context_numbers, batch.context_codes
        tastes = self.tastes + (self.traits(*context) @ self.taste_shifts).unflatten(1, self.tastes.shape)
        start, position = batch.priors[:, None].unbind(-1)
        utilities = tastes @ offers.mT + self.trust * start + self.position * position
        return (self.membership(*context).log_softmax(-1)[..., None] + batch.log_softmax(utilities)).logsumexp(1)

    def penalty(self, shrinkage: float) -> Tensor:
        # The path through attention is a product of many weights: a full penalty would shut it before it could learn.
        layers = squares(self.own.weight, self.update.weight) + 0.05 * squares(self.project.weight, self.rivals.weight)
        embeddings = self.offer.penalty(2 * shrinkage) + self.membership.penalty(shrinkage)
        shifts = 2 * self.traits.penalty(0.7 * shrinkage) + 3 * squares(self.taste_shifts)
        return embeddings + layers + shifts + squares(self.tastes)
