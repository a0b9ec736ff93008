"""Stage: which markets have enough training sessions for a model of their own."""

import pandas as pd

from tripchoice.params import Params
from tripchoice.stages.common import MARKETS, log, read_split, run_stage
from tripchoice.tables import write_table


def segment(params: Params) -> None:
    sets = read_split("train").with_choices()
    markets = (
        pd.Series(name="sessions", dtype=int) if sets.market is None else sets.market_sizes()
    ).to_frame()
    markets["own_model"] = (
        markets.sessions >= params.segment.min_sessions
    ) & params.segment.enabled
    log.info("%d of %d markets get a model of their own", markets.own_model.sum(), len(markets))
    write_table(markets.reset_index(names="market"), MARKETS)


if __name__ == "__main__":
    run_stage(segment)
