"""What the `train` stage of either pipeline does around the fit."""

import sys
from collections.abc import Callable
from typing import Any

from tripchoice.atomic import write_json, write_text
from tripchoice.errors import NotApplicableError
from tripchoice.models.params import PipelineParams
from tripchoice.models.plugins import import_plugins
from tripchoice.models.protocol import Model
from tripchoice.models.variants import Variant
from tripchoice.stages.common import MODELS, TRAINING, log


def train_and_save(
    params: PipelineParams, name: str, fit: Callable[[Variant], tuple[Model, dict[str, Any]]]
) -> None:
    """Save the model and the record that `fit` gives, or else a sentence on why the model does not apply."""
    import_plugins(params.plugins or [])
    variant = params.variant(name)
    try:
        model, record = fit(variant)
    except NotApplicableError as error:
        sentence = f"The model {name} is left out. {error}"
        log.warning(sentence)
        write_text(MODELS / f"{name}.model", f"{sentence}\n")  # DVC wants every output
        record = {"left_out": sentence}
    else:
        model.save(MODELS / f"{name}.model")
        record |= {"version": model.version, "gpu": _used_a_gpu(variant.settings)}
    write_json(TRAINING / f"{name}.json", record)


def _used_a_gpu(settings: dict[str, Any]) -> bool:
    """Whether a network trained on one, and so cannot be reproduced digit for digit."""
    torch = sys.modules.get("torch")
    if torch is None or settings.get("device") == "cpu":
        return False
    return torch.cuda.is_available() or torch.backends.mps.is_available()
