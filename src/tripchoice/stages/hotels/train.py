"""Stage: train the hotel model that the command line names."""

import sys

from tripchoice.atomic import write_json
from tripchoice.hotels.files import read_events
from tripchoice.hotels.models.base import make_hotel_model
from tripchoice.hotels.params import HotelParams
from tripchoice.stages.common import FEATURES, MODELS, TRAINING
from tripchoice.stages.hotels.common import prepared_destinations, run_stage

_RECORDED = ("scale_", "chosen_", "sweep_", "n_trees_")


def train(params: HotelParams, name: str) -> None:
    variant = params.variant(name)
    model = make_hotel_model(variant.family, **variant.settings)
    model.fit(read_events(FEATURES / "train.parquet"), prepared_destinations())
    model.save(MODELS / f"{name}.model")
    learnt = {
        key.removesuffix("_"): value
        for key, value in model.learnt_state().items()
        if key in _RECORDED
    }
    write_json(TRAINING / f"{name}.json", {"version": model.version} | learnt)


if __name__ == "__main__":
    run_stage(lambda params: train(params, sys.argv[1]))
