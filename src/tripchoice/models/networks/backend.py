"""PyTorch, or a message that says which extra brings it."""

from typing import TYPE_CHECKING

from tripchoice.errors import import_extra

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn
else:
    torch = import_extra("torch", "networks")
    Tensor, nn = torch.Tensor, torch.nn

__all__ = ["Tensor", "nn", "torch"]
