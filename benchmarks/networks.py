"""Training and scoring times of the networks, on simulated sessions.

python benchmarks/networks.py [--sessions 27000] [--epochs 3] [--only epoch fit]

`epoch` times an epoch of the pointer network against the same network on random batches padded to 50 offers: once
with the padding packed away for the LSTM, as PyTorch's documentation advises, and once run through it.
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import torch

from tripchoice import ChoiceSets, PointerNetwork, find_layout, make_model
from tripchoice.choice.splits import split
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.models.networks.batches import Batch, Batches
from tripchoice.models.networks.pointer import Pointer

PADDED_LENGTH = 50


class PaddedBatches:
    """As many batches as `bucketed` has, but of random sessions, all padded to one length."""

    def __init__(self, bucketed: Batches) -> None:
        self.sequences, self.count, self.rng = (
            bucketed.sequences,
            len(bucketed),
            np.random.default_rng(0),
        )

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        for sessions in np.array_split(
            self.rng.permutation(len(self.sequences.groups)), self.count
        ):
            yield Batch.of(self.sequences, sessions, PADDED_LENGTH)


class PackingPointer(Pointer):
    def encode(self, offers: torch.Tensor, batch: Batch) -> torch.Tensor:
        rnn, lengths = torch.nn.utils.rnn, (batch.copies > 0).sum(1).cpu()
        states = self.encoder(
            rnn.pack_padded_sequence(offers, lengths, batch_first=True, enforce_sorted=False)
        )[0]
        return rnn.pad_packed_sequence(states, batch_first=True, total_length=offers.shape[1])[0]


def time_epochs(sets: ChoiceSets, epochs: int) -> None:
    train, validation = split(sets, 0.01)
    print(
        "| pointer's batches | seconds an epoch | against ours | validation NLL |\n| --- | --- | --- | --- |"
    )
    ours = None
    for name in ("warm-up", "by length (ours)", "padded to 50", "padded to 50 and packed"):
        model = PointerNetwork(max_epochs=1 if name == "warm-up" else epochs, patience=epochs)
        training = model.prepare_training(validation if name == "warm-up" else train, validation)
        if "padded" in name:
            training.batches = PaddedBatches(training.batches)
        if "packed" in name:
            training.network.__class__ = PackingPointer
        start = time.perf_counter()
        training.run()
        seconds = (time.perf_counter() - start) / epochs
        if name != "warm-up":
            ours = ours or seconds
            print(
                f"| {name} | {seconds:.2f} | {seconds / ours:.2f} | {training.history[-1]:.3f} |",
                flush=True,
            )


def time_fits(sets: ChoiceSets, request: dict[str, np.ndarray]) -> None:
    print(
        "| model | sessions | epochs | seconds to fit | ms for 50 offers |\n| --- | --- | --- | --- | --- |"
    )
    make_model("pointer", max_epochs=1).fit(sets.span(0, 50))  # imports are not counted
    for name in ("pointer", "attention"):
        for size in sorted({min(500, len(sets)), len(sets)}):
            start = time.perf_counter()
            model = make_model(name).fit(sets.span(0, size))
            seconds, marks = time.perf_counter() - start, []
            for _ in range(100):
                model.predict_proba(request)
                marks.append(time.perf_counter())
            scoring = 1000 * np.median(np.diff(marks))
            print(
                f"| `{name}` | {size:,} | {len(model.history_) - 1} | {seconds:.1f} | {scoring:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sessions", type=int, default=27_000)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=["epoch", "fit"], default=["epoch", "fit"])
    arguments = parser.parse_args()
    frame = simulate_sessions(SimulatorSettings(sessions=arguments.sessions))
    simulated = find_layout("flights").sets(frame)
    if "epoch" in arguments.only:
        time_epochs(simulated, arguments.epochs)
    if "fit" in arguments.only:
        largest = frame[frame.session_id == frame.session_id.mode()[0]].drop(
            columns=["chosen", "searched_at"]
        )
        time_fits(simulated, {name: column.to_numpy() for name, column in largest.items()})
