"""Batches of sessions of about one length, so that next to nothing is spent on padding."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tripchoice.models.networks.backend import Tensor, nn, torch
from tripchoice.models.networks.inputs import Sequences


class Batch(NamedTuple):
    """Tensors lead with [session, offer], the context's with [session]. Padding has no copies and no choices."""

    numbers: Tensor
    codes: Tensor
    priors: Tensor
    copies: Tensor
    context_numbers: Tensor
    context_codes: Tensor
    choices: Tensor | None = None

    @classmethod
    def of(cls, sequences: Sequences, sessions: np.ndarray, length: int = 0) -> "Batch":
        sizes = sequences.groups.sizes[sessions, None]
        slots = np.arange(max(length, sizes.max()))
        rows = sequences.groups.starts[sessions, None] + np.minimum(slots, sizes - 1)
        arrays = {name: values.take(rows, axis=0) for name, values in sequences.offers.items()}
        for name in arrays.keys() & {"copies", "choices"}:
            arrays[name] *= slots < sizes
        arrays |= {name: values[sessions] for name, values in sequences.sessions.items()}
        return cls(**{name: torch.from_numpy(values) for name, values in arrays.items()})

    def log_softmax(self, utilities: Tensor) -> Tensor:
        """Over the offers of [session, class, offer]: the log-probability of one copy, with padding masked."""
        return utilities - (utilities + self.copies.log()[:, None]).logsumexp(-1, keepdim=True)


class Batches:
    """About `offers` offers to a batch, longest sessions first; with `rng`, drawn afresh for each pass."""

    def __init__(
        self, sequences: Sequences, offers: int, rng: np.random.Generator | None = None
    ) -> None:
        self.sequences, self.rng = sequences, rng
        falling = np.sort(sequences.groups.sizes)[::-1]
        self.cuts = [0]
        while self.cuts[-1] < len(falling):
            self.cuts.append(self.cuts[-1] + max(1, offers // int(falling[self.cuts[-1]])))

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def members(self) -> list[np.ndarray]:
        sizes = self.sequences.groups.sizes
        if self.rng is None:
            return np.split(np.argsort(-sizes, kind="stable"), self.cuts[1:-1])
        parts = np.split(np.argsort(self.rng.random(len(sizes)) - sizes), self.cuts[1:-1])
        return [parts[index] for index in self.rng.permutation(len(parts))]

    def __iter__(self) -> Iterator[Batch]:
        return (Batch.of(self.sequences, sessions) for sessions in self.members())


class Scorer(nn.Module, ABC):
    """Maps a Batch to each offer's log-probability."""

    @abstractmethod
    def penalty(self, shrinkage: float) -> Tensor:
        """The squared penalty on the weights."""
