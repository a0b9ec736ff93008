"""The layers of the pointer network."""

from tripchoice.models.networks.backend import Tensor, nn, torch
from tripchoice.models.networks.batches import Batch, Scorer
from tripchoice.models.networks.embedding import Embedding, squares
from tripchoice.models.networks.inputs import Encoder


class Pointer(Scorer):
    def __init__(self, inputs: Encoder, width: int, dropout: float) -> None:
        super().__init__()
        self.offer = Embedding(inputs.shape(context=False), width, dropout)
        self.context = Embedding(inputs.shape(context=True), width, dropout)
        self.encoder = nn.LSTM(width, width, batch_first=True)
        self.w1, self.w2 = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        self.position = nn.Parameter(torch.zeros(()))
        with torch.no_grad():
            self.w2.bias.normal_()  # the decoder points somewhere before it has learnt to read e_J
            # A state is at first about its own offer.
            self.encoder.get_parameter("bias_ih_l0")[width : 2 * width] -= 2

    def forward(self, batch: Batch) -> Tensor:
        context = self.context(batch.context_numbers, batch.context_codes)
        states = self.encode(self.offer(batch.numbers, batch.codes) + context[:, None], batch)
        last = states[torch.arange(len(states)), (batch.copies > 0).sum(1) - 1]
        pointer = self.w2(last).tanh() @ self.w1.weight  # d' W1, once for the session
        utilities = (states * pointer[:, None]).sum(-1) + self.position * batch.priors[..., 1]
        return batch.log_softmax(utilities[:, None])[:, 0]

    def penalty(self, shrinkage: float) -> Tensor:
        return (
            self.offer.penalty(2 * shrinkage)
            + self.context.penalty(2 * shrinkage)
            + squares(self.w2.weight)
        )

    def encode(self, offers: Tensor, batch: Batch) -> Tensor:
        """Padding comes last, so it cannot reach the states of real offers, and needs no packing."""
        return self.encoder(offers)[0]
