"""Stage: raw searches and bookings to typed Parquet."""

from tripchoice.params import Params
from tripchoice.stages.common import EXTRACTED, SOURCE, run_stage, skip


def extract(params: Params) -> None:
    if params.source.kind == "sessions":
        return skip(EXTRACTED, "The sessions are already matched.")
    from tripchoice.flights.logs.extract import extract_logs

    if params.source.kind == "logs":
        extract_logs(params.source.searches, params.source.bookings, EXTRACTED, params.extract)
    else:
        extract_logs(
            SOURCE / "searches.parquet", SOURCE / "bookings.csv", EXTRACTED, params.extract
        )
    return None


if __name__ == "__main__":
    run_stage(extract)
