"""The first layer of both networks."""

from tripchoice.models.networks.backend import Tensor, nn, torch
from tripchoice.models.networks.inputs import Shape


class Embedding(nn.Module):
    """A linear map of the numbers plus a vector for each level. An unknown level adds nothing."""

    def __init__(self, shape: Shape, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = nn.Parameter(torch.randn(width, shape.numbers) / (1 + 2 * shape.numbers) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(width))
        self.levels = nn.Parameter(torch.zeros(1 + shape.levels, width))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        if self.training and self.dropout:
            # An input is hidden from a whole session, so that its offers stay comparable.
            numbers = numbers * self._kept(numbers) / (1 - self.dropout)
            codes = codes * self._kept(codes)
        vectors = nn.functional.linear(numbers, self.weight, self.bias)
        for column in codes.unbind(-1):
            vectors = vectors + nn.functional.embedding(column, self.levels, padding_idx=0)
        return vectors

    def _kept(self, inputs: Tensor) -> Tensor:
        shape = len(inputs), *[1] * (inputs.ndim - 2), inputs.shape[-1]
        return torch.rand(shape, device=inputs.device) >= self.dropout
