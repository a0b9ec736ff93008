"""Stage: train the model that the command line names, or say why it does not apply to this data."""

from typing import Any

from tripchoice.models.catalogue import family
from tripchoice.models.protocol import Model
from tripchoice.models.training import train_model
from tripchoice.models.variants import Variant
from tripchoice.openmp import allow_threads
from tripchoice.params import Params
from tripchoice.stages.common import MARKETS, read_split, run_stage
from tripchoice.stages.training import train_and_save
from tripchoice.tables import read_table


def train(params: Params, name: str) -> None:
    def fit(variant: Variant) -> tuple[Model, dict[str, Any]]:
        if not family(variant.family).may_mix_runtimes:
            allow_threads()
        fitting = params.fitting(name)
        any_market = read_table(MARKETS).own_model.any() and "spark" not in fitting
        by_market = params.segment.model_dump(exclude={"enabled"}) if any_market else None
        sets = read_split("train")
        return train_model(sets, *variant, by_market=by_market, **fitting)

    train_and_save(params, name, fit)


if __name__ == "__main__":
    run_stage(train)
