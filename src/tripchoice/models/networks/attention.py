"""The layers of the attention network."""

from tripchoice.models.networks.backend import Tensor, nn, torch
from tripchoice.models.networks.batches import Batch, Scorer
from tripchoice.models.networks.embedding import Embedding, squares
from tripchoice.models.networks.inputs import Encoder

_TRAITS = 8  # the ways in which context, such as the market, can shift tastes


class Attention(Scorer):
    def __init__(self, inputs: Encoder, width: int, dropout: float, classes: int) -> None:
        super().__init__()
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
        rivals = nn.functional.scaled_dot_product_attention(
            query, key, value, batch.copies.log()[:, None, None]
        )
        offers = offers + self.update(
            nn.functional.silu(self.own(offers) + self.rivals(rivals[:, 0]))
        )

        context = batch.context_numbers, batch.context_codes
        tastes = self.tastes + (self.traits(*context) @ self.taste_shifts).unflatten(
            1, self.tastes.shape
        )
        start, position = batch.priors[:, None].unbind(-1)
        utilities = tastes @ offers.mT + self.trust * start + self.position * position
        return (
            self.membership(*context).log_softmax(-1)[..., None] + batch.log_softmax(utilities)
        ).logsumexp(1)

    def penalty(self, shrinkage: float) -> Tensor:
        # The path through attention is a product of many weights: a full penalty would shut it before it could learn.
        layers = squares(self.own.weight, self.update.weight) + 0.05 * squares(
            self.project.weight, self.rivals.weight
        )
        embeddings = self.offer.penalty(2 * shrinkage) + self.membership.penalty(shrinkage)
        shifts = 2 * self.traits.penalty(0.7 * shrinkage) + 3 * squares(self.taste_shifts)
        return embeddings + layers + shifts + squares(self.tastes)
