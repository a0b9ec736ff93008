"""Stage: simulate events, unless the user brings data."""

from tripchoice.hotels.params import HotelParams
from tripchoice.hotels.simulator import write_simulation
from tripchoice.stages.common import SOURCE, run_stage, skip


def source(params: HotelParams) -> None:
    if params.source.kind == "simulator":
        write_simulation(SOURCE, params.simulator, "parquet")
    else:
        skip(SOURCE, "The data is the user's own, and is read where it lies.")


if __name__ == "__main__":
    run_stage(source, HotelParams.for_stage)
