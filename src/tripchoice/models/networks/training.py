"""Training in Lightning: Adam with a falling rate, a running average of the weights, and early stopping."""

import copy
import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from tripchoice.errors import FitError, InputError, import_extra
from tripchoice.models.networks.backend import Tensor, torch
from tripchoice.models.networks.batches import Batch, Batches
from tripchoice.models.networks.network import Scorer
from tripchoice.models.networks.settings import NetworkSettings

if TYPE_CHECKING:
    import pytorch_lightning as pl
else:
    pl = import_extra("pytorch_lightning", "networks")

log = logging.getLogger(__name__)


class Training(pl.LightningModule):
    """Minimises penalty - sum(choices * log P), and keeps the averaged weights that did best in validation."""

    def __init__(self, network: Scorer, settings: NetworkSettings, batches: Batches, validation: Batches) -> None:
        super().__init__()
        self.network, self.average = network, copy.deepcopy(network).requires_grad_(False)
        self.settings, self.batches, self.validation = settings, batches, validation
        self.choices = float(batches.sequences.offers["choices"].sum())
        self.history: list[float] = []
        self.best: dict[str, np.ndarray] = {}

    def configure_optimizers(self) -> Any:
        settings, steps = self.settings, len(self.batches) * (self.settings.max_epochs or 1)
        self.pairs = list(self.average.parameters()), list(self.network.parameters())
        self.blend = torch.optim.swa_utils.get_ema_multi_avg_fn(max(0, 1 - 12 / steps))
        optimizer = torch.optim.Adam(self.pairs[1], settings.learning_rate, betas=(0.9, 0.99), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (1 + 0.03 * steps), 1.05 - step / steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, batch: Batch, _: int) -> Tensor:
        return (
            len(self.batches) * _loss(self.network, batch) + self.network.penalty(self.settings.shrinkage or 0)
        ) / self.choices

    def on_train_batch_end(self, *_: Any) -> None:
        self.blend(*self.pairs, None)

    def on_train_start(self) -> None:
        self._validate()

    def on_train_epoch_end(self) -> None:
        self._validate()
        log.info(
            "Epoch %d of at most %d: validation NLL %.4f",
            len(self.history) - 1,
            self.settings.max_epochs,
            self.history[-1],
        )
        self.trainer.should_stop = len(self.history) - 1 - int(np.argmin(self.history)) >= self.settings.patience

    @torch.no_grad()
    def _validate(self) -> None:
        self.average.eval()
        total = sum(
            float(_loss(self.average, self.transfer_batch_to_device(batch, self.device, 0)))
            for batch in self.validation
        )
        if not math.isfinite(total):
            raise FitError("The network's loss is no longer a number. Lower learning_rate.")
        self.history.append(total / float(self.validation.sequences.offers["choices"].sum()))
        if self.history[-1] == min(self.history):
            self.best = {name: weight.cpu().numpy().copy() for name, weight in self.average.state_dict().items()}

    def run(self) -> None:
        from pytorch_lightning.plugins.environments import LightningEnvironment

        if self.settings.device == "gpu" and not (torch.cuda.is_available() or torch.backends.mps.is_available()):
            raise InputError("device is 'gpu', but PyTorch finds none. Set device to 'auto' or 'cpu'.")
        with _quiet():
            pl.Trainer(
                accelerator=self.settings.device,
                devices=1,
                plugins=[LightningEnvironment()],  # one process, also under SLURM or MPI
                max_epochs=self.settings.max_epochs,
                barebones=True,
            ).fit(self, self.batches)


def _loss(network: Scorer, batch: Batch) -> Tensor:
    return -(batch.choices * network(batch)).sum()


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Lightning's remarks on hardware and data loaders."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ["pytorch_lightning", "lightning_fabric"])}
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
