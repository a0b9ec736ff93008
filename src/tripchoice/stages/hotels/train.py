"""Stage: train the hotel model that the command line names."""

from functools import partial
from typing import Any

from tripchoice.hotels.files import read_events
from tripchoice.hotels.models.base import HotelModel, make_hotel_model
from tripchoice.hotels.params import HotelParams
from tripchoice.models.variants import Variant
from tripchoice.stages.common import FEATURES, run_stage
from tripchoice.stages.hotels.common import prepared_destinations
from tripchoice.stages.training import train_and_save

_RECORDED = ("scale_", "chosen_", "sweep_", "n_trees_")


def fit(variant: Variant) -> tuple[HotelModel, dict[str, Any]]:
    model = make_hotel_model(variant.family, **variant.settings)
    model.fit(read_events(FEATURES / "train.parquet"), prepared_destinations())
    learnt = model.learnt_state()
    return model, {key.removesuffix("_"): learnt[key] for key in _RECORDED if key in learnt}


if __name__ == "__main__":
    run_stage(partial(train_and_save, fit=fit), HotelParams.for_stage)
