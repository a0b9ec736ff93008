"""The first layer of both networks."""

from tripchoice.models.networks.backend import Tensor, nn, torch
from tripchoice.models.networks.inputs import Shape


class Embedding(nn.Module):
    """A linear map of the numbers plus a vector for each level. An unknown level adds nothing.

    Each input column has a relevance that multiplies it. Under a squared penalty, useless columns fade out whole.
    """

    def __init__(self, shape: Shape, width: int, dropout: float, spread: float = 1.0) -> None:
        super().__init__()
        self.dropout = dropout
        self.weight = nn.Parameter(
            spread * torch.randn(width, shape.numbers) / (1 + 2 * shape.numbers) ** 0.5
        )
        self.bias = nn.Parameter(torch.zeros(width))
        self.levels = nn.Parameter(torch.zeros(1 + sum(shape.levels), width))
        self.number_relevance = nn.Parameter(torch.ones(shape.numbers))
        self.category_relevance = nn.Parameter(torch.ones(len(shape.levels), width))
        categories = [category for category, count in enumerate(shape.levels) for _ in range(count)]
        self.register_buffer("category_of_level", torch.tensor([0, *categories]), persistent=False)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        if self.training and self.dropout:
            # An input is hidden from a whole session, so that its offers stay comparable.
            numbers = numbers * (self._kept(numbers) / (1 - self.dropout))
            codes = codes * self._kept(codes)
        vectors = nn.functional.linear(numbers, self.weight * self.number_relevance, self.bias)
        if codes.shape[-1]:
            levels = self.levels * nn.functional.embedding(
                self.get_buffer("category_of_level"), self.category_relevance
            )
            found = nn.functional.embedding(codes, levels, padding_idx=0)
            vectors = vectors + (found.sum(-2) if codes.shape[-1] > 1 else found[..., 0, :])
        return vectors

    def penalty(self, shrinkage: float) -> Tensor:
        """Levels are many and each is seldom seen, so they alone take `shrinkage`."""
        return shrinkage * squares(self.levels, self.category_relevance) + squares(
            self.weight, self.number_relevance
        )

    def _kept(self, inputs: Tensor) -> Tensor:
        shape = len(inputs), *[1] * (inputs.ndim - 2), inputs.shape[-1]
        return torch.rand(shape, device=inputs.device) >= self.dropout


def squares(*weights: Tensor) -> Tensor:
    flat = torch.cat([weight.flatten() for weight in weights])
    return flat @ flat
