"""Stage: each booking to the search and offer that it came from."""

from tripchoice.params import Params
from tripchoice.stages.common import EXTRACTED, MATCHED, run_stage, skip


def match(params: Params) -> None:
    if params.source.kind == "sessions":
        skip(MATCHED, "The sessions are already matched.")
    else:
        from tripchoice.flights.logs.match import match_logs

        match_logs(EXTRACTED, MATCHED, params.match)


if __name__ == "__main__":
    run_stage(match)
