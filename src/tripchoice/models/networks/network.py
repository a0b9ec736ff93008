"""What the two networks share: reading choice sets, training, saved weights and scoring."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel, with_validation
from tripchoice.models.networks.backend import nn, torch
from tripchoice.models.networks.batches import Batch, Batches
from tripchoice.models.networks.inputs import Encoder, Sequences, fit_scaling
from tripchoice.models.table_design import TableDesign

if TYPE_CHECKING:
    from tripchoice.models.networks.training import Training

_OFFERS_PER_SPAN = 60_000
_OFFERS_PER_SCORING_BATCH = 6_000
_OFFERS_FOR_THREADS = 1_500  # in a smaller batch, a second thread costs more than it saves


class Network(ChoiceModel):
    """A family implements `_build`: a module that maps a Batch to log-probabilities.

    `history_` holds the validation NLL before training and after each epoch.
    """

    def _build(self, settings: Any) -> nn.Module:
        raise NotImplementedError

    def _start(self, sets: ChoiceSets) -> np.ndarray | float:
        """The utilities that the network sets out from."""
        return 0.0

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        self._train(*with_validation(sets, validation))

    def _train(self, sets: ChoiceSets, validation: ChoiceSets) -> None:
        with torch.random.fork_rng():
            training = self.prepare_training(sets, validation)
            with _threads_for(sets.n_offers // len(training.batches)):
                training.run()
        self.weights_, self.history_ = training.best, training.history

    def prepare_training(self, sets: ChoiceSets, validation: ChoiceSets) -> "Training":
        """Fit the inputs' scaling, and return the Lightning module with its batches, ready to run."""
        from tripchoice.models.networks.training import Training

        settings = self.settings.model_copy(
            update=self._defaults(len(sets)) | self.settings.model_dump(exclude_none=True)
        )
        self.design_ = TableDesign.fit(sets, settings.features)
        self.scaling_ = fit_scaling(self.design_, sets)
        offers = settings.batch_size * sets.n_offers // len(sets)
        batches = Batches(self._sequences(sets), offers, np.random.default_rng(settings.seed))
        torch.manual_seed(settings.seed)
        return Training(
            self._build(settings), settings, batches, Batches(self._sequences(validation), _OFFERS_PER_SCORING_BATCH)
        )

    @staticmethod
    def _defaults(sessions: int) -> dict[str, Any]:
        """Few sessions want small batches and much dropout; many want few epochs."""
        size = np.log10(sessions)
        return {
            "max_epochs": round(np.interp(size, [2.7, 4.4, 5.5], [24, 12, 6])),
            "batch_size": round(2 ** np.interp(size, [1.5, 2.7, 4.4, 5.5], [3, 5, 7, 8])),
            "dropout": float(np.interp(size, [2.7, 4.4], [0.3, 0.05])),
        }

    def _sequences(self, sets: ChoiceSets) -> Sequences:
        spans = (sets.span(*span) for span in sets.groups.spans(_OFFERS_PER_SPAN))
        unit = sets.mass.mean()  # weights of any size fit single precision
        return Sequences.join(
            [self._encoder.encode(span, self._start(span), span.weighted_choices / unit)[0] for span in spans]
        )

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.design_, self.scaling_)

    @cached_property
    def _module(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            module = self._build(self.settings)
        module.load_state_dict({name: torch.tensor(weight) for name, weight in self.weights_.items()})
        return module.eval()

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        sequences, element = self._encoder.encode(sets, self._start(sets))
        utilities, module = np.empty(sequences.groups.n_rows), self._module
        with torch.inference_mode():
            for sessions in Batches(sequences, _OFFERS_PER_SCORING_BATCH).members():
                batch = Batch.of(sequences, sessions)
                utilities[sequences.groups.rows_of(sessions)[0]] = module(batch).numpy()[batch.copies.numpy() > 0]
        return utilities[element]


@contextmanager
def _threads_for(offers: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if offers >= _OFFERS_FOR_THREADS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
