"""Stage: raw searches and bookings to typed Parquet."""

from tripchoice.params import Params
from tripchoice.stages.common import EXTRACTED, SOURCE, run_stage, skip


def extract(params: Params) -> None:
    source = params.source
    if source.kind == "sessions":
        skip(EXTRACTED, "The sessions are already matched.")
    else:
        from tripchoice.flights.logs.extract import extract_logs

        simulated = (SOURCE / "searches.parquet", SOURCE / "bookings.csv")
        searches, bookings = (
            (source.searches, source.bookings) if source.kind == "logs" else simulated
        )
        extract_logs(searches, bookings, EXTRACTED, params.extract)


if __name__ == "__main__":
    run_stage(extract)
