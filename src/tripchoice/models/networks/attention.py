"""A network in which the offers of a session attend to one another."""

import warnings

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import FitWarning
from tripchoice.models.base import ChoiceModel, with_validation
from tripchoice.models.catalogue import make_model
from tripchoice.models.networks.backend import Tensor, nn, torch
from tripchoice.models.networks.batches import Batch
from tripchoice.models.networks.embedding import Embedding
from tripchoice.models.networks.inputs import Encoder
from tripchoice.models.networks.network import Network
from tripchoice.models.networks.settings import AttentionSettings


class AttentionNetwork(Network):
    """Corrects a regularised logit's utilities v, for each of several kinds of traveller, in light of the whole set.

    P(k) = sum over classes q of P(q | context) * softmax(a_q v + f_q(offers, context))_k. No step reads the order.
    """

    settings_type = AttentionSettings

    def _build(self, settings: AttentionSettings) -> nn.Module:
        return Attention(self._encoder, settings)

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        training, held_out = with_validation(sets, validation)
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


class Attention(nn.Module):
    def __init__(self, inputs: Encoder, settings: AttentionSettings) -> None:
        super().__init__()
        width, dropout, classes = settings.width, settings.dropout or 0, settings.classes
        self.offer = Embedding(inputs.shape(context=False), width, dropout)
        self.context = Embedding(inputs.shape(context=True), width, dropout)
        self.blocks = nn.ModuleList(Block(width, settings.heads) for _ in range(settings.layers))
        self.gate = _silent(nn.Linear(width, width))
        self.membership = nn.Linear(width, classes)
        self.tastes = nn.Parameter(0.02 * torch.randn(classes, width))
        self.trust = nn.Parameter(torch.ones(classes))
        self.position = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        context = self.context(batch.context_numbers, batch.context_codes)
        offers = self.offer(batch.numbers, batch.codes)
        for block in self.blocks:
            offers = block(offers, batch.copies.log()[:, None, None])
        tastes = self.tastes * (1 + self.gate(context.tanh()))[:, None]
        start, position = batch.priors[:, None].unbind(-1)
        utilities = tastes @ offers.mT + self.trust[:, None] * start + self.position * position
        return (self.membership(context).log_softmax(-1)[..., None] + batch.log_softmax(utilities)).logsumexp(1)


class Block(nn.Module):
    """Self-attention and a feed-forward layer, side by side. An offer is attended to once for each of its copies."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)
        self.expand = nn.Linear(width, 2 * width)
        self.gather = nn.Linear(width, 2 * width, bias=False)
        self.contract = nn.Linear(2 * width, width)

    def forward(self, offers: Tensor, log_copies: Tensor) -> Tensor:
        query, key, value = self.project(offers).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        rivals = nn.functional.scaled_dot_product_attention(query, key, value, log_copies).transpose(1, 2).flatten(2)
        return offers + self.contract(nn.functional.silu(self.expand(offers) + self.gather(rivals)))


def _silent(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
