"""Stage: score every model on the test sessions, and write the metrics, the plots and the report."""

from functools import partial

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import as_text
from tripchoice.analysis.comparison import Comparison
from tripchoice.analysis.report import Report
from tripchoice.choice.files import read_sessions
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.decisions.opportunities import add_decisions
from tripchoice.models.base import ChoiceModel
from tripchoice.params import Params
from tripchoice.stages.common import FEATURES, MATCHED, SOURCE, log, run_stage
from tripchoice.stages.evaluation import read_json, trained_models, write_evaluation
from tripchoice.tables import read_table

_KEYS = ["search_id", "offer_id"]


def evaluate(params: Params) -> None:
    files, left_out = trained_models(params)
    layout = Layout.from_yaml(FEATURES / "layout.json")
    frame = read_sessions(FEATURES / "test.parquet", layout, also=_KEYS)
    sets = layout.sets(frame)
    log.info("Evaluating %d models on %s sessions", len(files), f"{len(sets):,}")
    models = {name: ChoiceModel.load(file) for name, file in files.items()}
    comparison = Comparison(
        models, sets, _truth(frame, sets, params), params.evaluate.bootstrap_draws
    )

    data = read_json(FEATURES / "data.json")
    funnel = None if params.source.kind == "sessions" else read_json(MATCHED / "funnel.json")
    fates = MATCHED / "conversion.json"
    searches = read_json(fates) if funnel and fates.exists() else None
    asked = params.evaluate
    decisions = partial(add_decisions, pricing=asked.pricing, shortlist=asked.shortlist)
    report = Report(
        comparison,
        data,
        funnel=funnel,
        searches=searches,
        left_out=left_out,
        add_decisions=decisions,
    )
    label = "SIMULATED data" if data["simulated"] else data["description"]
    title = (
        f"{len(comparison.sets):,} test sessions, {label}. In brackets: the paired 95% interval."
    )
    paragraphs = [title, as_text(comparison.table(intervals=False)), *left_out]
    write_evaluation(report, comparison.metrics(), paragraphs, _tables(comparison))


def _tables(comparison: Comparison) -> dict[str, pd.DataFrame]:
    tables = {
        "overall": comparison.overall.reset_index(),
        "top_n": comparison.top_n()
        .reset_index()
        .melt("n", var_name="model", value_name="accuracy"),
        "calibration": comparison.calibration(),
        "shares": comparison.shares().reset_index(),
    }
    return tables if comparison.sets.market is None else tables | {"markets": comparison.by_market}


def _truth(frame: pd.DataFrame, sets: ChoiceSets, params: Params) -> np.ndarray | None:
    """The simulator's probabilities, where they are of the same outcomes as the models'."""
    walks_away, keeps_unbooked = params.simulator.walk_away, sets.layout.no_purchase
    if params.source.kind != "simulator" or (keeps_unbooked and not walks_away):
        return None
    truth = _true_probabilities(frame, params)[sets.rows]
    if walks_away and not keeps_unbooked:
        return truth / sets.groups.spread(sets.groups.sum(truth))
    return truth


def _true_probabilities(offers: pd.DataFrame, params: Params) -> np.ndarray:
    """As the simulator recorded them, or else computed: a booking can be matched to a search that was not booked."""
    from tripchoice.flights.simulator.truth import true_probabilities

    recorded = read_table(
        SOURCE / "probabilities.parquet", [*_KEYS, "true_probability"], text=_KEYS
    )
    truth = (
        offers[_KEYS]
        .astype(str)
        .merge(recorded, how="left", on=_KEYS)
        .true_probability.to_numpy(copy=True)
    )
    unknown = np.isnan(truth)
    if unknown.any():
        truth[unknown] = true_probabilities(offers[unknown], params.simulator)
    return truth


if __name__ == "__main__":
    run_stage(evaluate)
