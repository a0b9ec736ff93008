"""Training in Lightning: Adam with a falling rate, a running average of the weights, and early stopping."""

import copy
import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from tripchoice.errors import FitError, InputError, import_extra
from tripchoice.models.networks.backend import Tensor, torch
from tripchoice.models.networks.batches import Batch, Batches, Scorer

if TYPE_CHECKING:
    import pytorch_lightning as pl
else:
    pl = import_extra("pytorch_lightning", "networks")

log = logging.getLogger(__name__)


class Training(pl.LightningModule):
    """Minimises penalty - sum(choices * log P), and validates the running average of the weights."""

    def __init__(
        self, network: Scorer, settings: Any, batches: Batches, validation: Batches
    ) -> None:
        super().__init__()
        self.network, self.average = network, copy.deepcopy(network).requires_grad_(False)
        self.settings, self.batches, self.validation = settings, batches, validation
        self.choices = float(batches.sequences.offers["choices"].sum())
        self.history: list[float] = []
        self.kept: dict[str, np.ndarray] = {}
        self.kept_epoch = 0

    def configure_optimizers(self) -> Any:
        settings, steps = self.settings, len(self.batches) * self.settings.max_epochs
        self.pairs = list(self.average.parameters()), list(self.network.parameters())
        self.blend = torch.optim.swa_utils.get_ema_multi_avg_fn(max(0, 1 - 12 / steps))
        optimizer = torch.optim.Adam(
            self.pairs[1], settings.learning_rate, betas=(0.9, 0.99), fused=True
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / (1 + 0.03 * steps), 1.05 - step / steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, batch: Batch, _: int) -> Tensor:
        return (
            len(self.batches) * _losses(self.network, batch).sum()
            + self.network.penalty(self.settings.shrinkage)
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
        self.trainer.should_stop = len(self.history) - 1 - self.kept_epoch >= self.settings.patience

    @torch.no_grad()
    def _validate(self) -> None:
        """Keeps the latest weights that are within a standard error of the best.

        On few sessions the best epoch is largely luck, while the penalty makes later epochs safe.
        """
        self.average.eval()
        batches = (
            self.transfer_batch_to_device(batch, self.device, 0) for batch in self.validation
        )
        losses = (
            torch.cat([_losses(self.average, batch) for batch in batches])
            .cpu()
            .numpy()
            .astype(np.float64)
        )
        if not np.isfinite(losses).all():
            raise FitError("The network's loss is no longer a number. Lower learning_rate.")
        self.history.append(losses.sum() / float(self.validation.sequences.offers["choices"].sum()))
        if self.history[-1] == min(self.history):
            self.lowest_losses = losses
        excess = losses - self.lowest_losses
        if excess.mean() <= excess.std() / len(excess) ** 0.5:
            self.kept_epoch = len(self.history) - 1
            self.kept = {
                name: weight.cpu().numpy().copy()
                for name, weight in self.average.state_dict().items()
            }

    def run(self) -> None:
        from pytorch_lightning.plugins.environments import LightningEnvironment

        if self.settings.device == "gpu" and not (
            torch.cuda.is_available() or torch.backends.mps.is_available()
        ):
            raise InputError(
                "device is 'gpu', but PyTorch finds none. Set device to 'auto' or 'cpu'."
            )
        with _quiet():
            trainer = pl.Trainer(
                accelerator=self.settings.device,
                devices=1,
                plugins=[LightningEnvironment()],  # one process, also under SLURM or MPI
                max_epochs=self.settings.max_epochs,
                barebones=True,
            )
            with _own_signals(trainer):
                trainer.fit(self, self.batches)


def _losses(network: Scorer, batch: Batch) -> Tensor:
    return -(batch.choices * network(batch)).sum(1)


@contextmanager
def _own_signals(trainer: "pl.Trainer") -> Iterator[None]:
    """Let the program stop as it would without Lightning.

    Lightning turns SIGTERM into an exit with status 0. It turns Ctrl-C into an exit too, and ignores the next one.
    """
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            signal.signal(signal.SIGINT, on_interrupt)
            raise stop.__context__ from None
        if not trainer.received_sigterm:
            raise
    if trainer.received_sigterm:
        raise SystemExit(128 + signal.SIGTERM)


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Lightning's remarks on hardware and data loaders."""
    with ExitStack() as restoring, warnings.catch_warnings():
        for logger in map(logging.getLogger, ["pytorch_lightning", "lightning_fabric"]):
            restoring.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        yield
