"""What the two networks share: reading choice sets, training, saved weights and scoring.

PyTorch takes seconds to import, so only the methods that need it do.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tripchoice.choice.clicks import with_clicks
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import with_validation
from tripchoice.models.early_stopping import EarlyStopped
from tripchoice.models.networks.inputs import Encoder, Sequences, fit_scaling
from tripchoice.models.settings import Between, Depth, ModelSettings
from tripchoice.models.table_design import TableDesign

if TYPE_CHECKING:
    from tripchoice.models.networks.batches import Scorer
    from tripchoice.models.networks.training import Training

_FEWEST_MARKET_SESSIONS = 5
_OFFERS_PER_SPAN = 60_000
_OFFERS_PER_SCORING_BATCH = 6_000
_OFFERS_FOR_THREADS = 1_500  # in a smaller batch, a second thread costs more than it saves


class NetworkSettings(ModelSettings):
    width: PositiveInt = 32
    """The size of embeddings and hidden states."""
    max_epochs: PositiveInt | None = None
    """Unset: set by the number of sessions, as are the next four."""
    batch_size: PositiveInt | None = None
    """Sessions of average size in a batch."""
    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The chance that training hides an input."""
    shrinkage: NonNegativeFloat | None = None
    """The squared penalty on the embeddings of categories."""
    learning_rate: PositiveFloat | None = None
    patience: PositiveInt = 4
    """Stop after this many epochs in a row that do clearly worse than the best on validation data."""
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """Where to train. Prediction runs on the CPU."""
    seed: NonNegativeInt = 0


class Network(EarlyStopped):
    """A family implements `_build`.

    `history_` holds the validation NLL before training and after each epoch; `epoch_` is the one that was kept.
    """

    settings: NetworkSettings
    search_space: ClassVar = {"width": [16, 32, 64], "learning_rate": Between(5e-4, 2e-2, log=True)}
    may_mix_runtimes = False
    most_offers = math.inf
    usual_depth: ClassVar[Depth] = "relative"

    @abstractmethod
    def _build(self, settings: Any) -> "Scorer":
        """The untrained layers."""

    def _shrinks_ids(self, sets: ChoiceSets) -> bool:
        return True

    def _start(self, sets: ChoiceSets) -> np.ndarray | float:
        """The utilities that the network sets out from."""
        return 0.0

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        booked, held_out = self._split(sets, validation)
        both = with_clicks(booked)
        share = 1 - booked.choice_weight.sum() / both.choice_weight.sum()
        self._train(both, held_out, 1 + share * (sets.clicked.scale - 1) if share else 1.0)

    def _split(
        self, sets: ChoiceSets, validation: ChoiceSets | None
    ) -> tuple[ChoiceSets, ChoiceSets]:
        return with_validation(sets, validation, share=by_size(len(sets), 0.15, 0.05, 0.02))

    def _train(self, sets: ChoiceSets, validation: ChoiceSets, scale: float = 1.0) -> None:
        """`scale` is how much stronger tastes are expected to be in `validation` than in `sets`."""
        from tripchoice.models.networks.backend import torch

        with torch.random.fork_rng():
            training = self.prepare_training(sets, validation)
            with _threads_for(sets.n_offers // len(training.batches)):
                training.run()
        self.weights_, self.epoch_ = training.kept, training.kept_epoch
        self.history_ = training.history
        self._calibrate([(validation, self._utilities(validation))], scale)

    def prepare_training(self, sets: ChoiceSets, validation: ChoiceSets) -> "Training":
        """Fit the inputs' scaling, and set up the training.

        Args:
            sets: the sessions to learn from.
            validation: those by which training stops early.

        Returns:
            The Lightning module with its batches, ready to run.
        """
        from tripchoice.models.networks.backend import torch
        from tripchoice.models.networks.batches import Batches
        from tripchoice.models.networks.training import Training

        defaults = self._defaults(len(sets))
        self.chosen_settings_ = {
            name: value for name, value in defaults.items() if getattr(self.settings, name) is None
        }
        settings = self.settings.model_copy(update=self.chosen_settings_)
        self.design_ = TableDesign.fit(sets, self.terms(sets, self.usual_depth))
        self.scaling_ = fit_scaling(self.design_, sets)
        sizes = {} if sets.market is None else sets.market_sizes()
        self.markets_ = [
            str(market) for market, sessions in sizes.items() if sessions >= _FEWEST_MARKET_SESSIONS
        ]
        offers = (self.settings.batch_size or defaults["batch_size"]) * sets.n_offers // len(sets)
        batches = Batches(self._sequences(sets), offers, np.random.default_rng(settings.seed))
        torch.manual_seed(settings.seed)
        return Training(
            self._build(settings),
            settings,
            batches,
            Batches(self._sequences(validation), _OFFERS_PER_SCORING_BATCH),
        )

    def _defaults(self, sessions: int) -> dict[str, Any]:
        """Few sessions want small batches, many epochs and strong priors."""
        return {
            "max_epochs": round(by_size(sessions, 14, 7, 4)),
            "batch_size": min(round(by_size(sessions, 32, 128, 256)), 1 + sessions // 8),
            "dropout": by_size(sessions, 0.35, 0, 0),
            "shrinkage": by_size(sessions, 10, 2.2, 2.2),
            "learning_rate": by_size(sessions, 0.01, 0.02, 0.01),
        }

    def _sequences(self, sets: ChoiceSets) -> Sequences:
        spans = (sets.span(*span) for span in sets.groups.spans(_OFFERS_PER_SPAN))
        unit = sets.choice_weight.mean()  # weights of any size fit single precision
        parts = (
            self._encoder.encode(span, self._start(span), span.weighted_choices / unit)[0]
            for span in spans
        )
        return Sequences.join(parts, on_disk=sets.groups.is_large)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.design_, self.scaling_, self.markets_)

    @cached_property
    def _module(self) -> "Scorer":
        from tripchoice.models.networks.backend import torch

        with torch.random.fork_rng(devices=[]):
            module = self._build(self.settings.model_copy(update=self.chosen_settings_))
        module.load_state_dict(
            {name: torch.tensor(weight) for name, weight in self.weights_.items()}
        )
        return module.eval()

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        from tripchoice.models.networks.backend import torch
        from tripchoice.models.networks.batches import Batch, Batches

        sequences, element = self._encoder.encode(sets, self._start(sets))
        utilities, module = np.empty(sequences.groups.n_rows), self._module
        with torch.inference_mode():
            for sessions in Batches(sequences, _OFFERS_PER_SCORING_BATCH).members():
                batch = Batch.of(sequences, sessions)
                rows, _ = sequences.groups.rows_of(sessions)
                utilities[rows] = module(batch).numpy()[batch.copies.numpy() > 0]
        return self._scaled(utilities[element])


def by_size(sessions: int, small: float, medium: float, large: float) -> float:
    """Interpolates between values for 500, 20,000 and 300,000 sessions."""
    return float(
        np.interp(np.log(sessions), np.log([500, 20_000, 300_000]), [small, medium, large])
    )


@contextmanager
def _threads_for(offers: int) -> Iterator[None]:
    from tripchoice.models.networks.backend import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(threads if offers >= _OFFERS_FOR_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
