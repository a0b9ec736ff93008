"""Stage: train the model that the command line names, or say why it does not apply to this data."""

import logging
import sys
from typing import Any

from tripchoice.atomic import write_json, write_text
from tripchoice.errors import NotApplicableError
from tripchoice.models.catalogue import family
from tripchoice.models.training import train_model
from tripchoice.openmp import allow_threads
from tripchoice.params import Params
from tripchoice.stages.common import MARKETS, MODELS, TRAINING, read_split, run_stage
from tripchoice.tables import read_table

log = logging.getLogger("tripchoice.stages")


def train(params: Params, name: str) -> None:
    variant = params.variant(name)
    if not family(variant.family).may_mix_runtimes:
        allow_threads()
    by_market = (
        params.segment.model_dump(exclude={"enabled"})
        if read_table(MARKETS).own_model.any()
        else None
    )
    try:
        model, record = train_model(
            read_split("train"), *variant, by_market=by_market, tune=params.tuning(name)
        )
    except NotApplicableError as error:
        sentence = f"The model {name} is left out. {error}"
        log.warning(sentence)
        write_text(MODELS / f"{name}.model", f"{sentence}\n")  # DVC wants every output
        record = {"left_out": sentence}
    else:
        model.save(MODELS / f"{name}.model")
        record["gpu"] = _used_a_gpu(variant.settings)
    write_json(TRAINING / f"{name}.json", record)


def _used_a_gpu(settings: dict[str, Any]) -> bool:
    """Whether a network trained on one, and so cannot be reproduced digit for digit."""
    torch = sys.modules.get("torch")
    if torch is None or settings.get("device") == "cpu":
        return False
    return torch.cuda.is_available() or torch.backends.mps.is_available()


if __name__ == "__main__":
    run_stage(lambda params: train(params, sys.argv[1]))
