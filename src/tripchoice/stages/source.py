"""Stage: simulate searches and bookings, unless the user brings data."""

from tripchoice.params import Params
from tripchoice.stages.common import SOURCE, run_stage, skip


def source(params: Params) -> None:
    if params.source.kind == "simulator":
        from tripchoice.flights.simulator.logs import simulate_logs

        simulate_logs(SOURCE, params.simulator, format="parquet")
    else:
        skip(SOURCE, "The data is the user's own, and is read where it lies.")


if __name__ == "__main__":
    run_stage(source)
