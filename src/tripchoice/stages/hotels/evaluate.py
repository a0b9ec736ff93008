"""Stage: score every hotel model on the test bookings, and write the metrics, the plots and the report."""

import json
import logging

import pandas as pd

from tripchoice.analysis.cells import as_text
from tripchoice.choice.metrics import interval
from tripchoice.hotels.files import read_events
from tripchoice.hotels.models.base import load_hotel_model
from tripchoice.hotels.params import HotelParams
from tripchoice.hotels.scoring import booking_scores, draw_means, summarise
from tripchoice.stages.common import FEATURES, MODELS
from tripchoice.stages.evaluation import write_evaluation
from tripchoice.stages.hotels.common import STUDY, run_stage
from tripchoice.stages.hotels.report import BASELINE, Outcome, Report
from tripchoice.tables import read_table

log = logging.getLogger("tripchoice.stages")


def evaluate(params: HotelParams) -> None:
    bookings = read_events(FEATURES / "test.parquet")
    outcomes = {}
    for name in params.models:  # one at a time, since a model may hold every training row
        log.info("Evaluating %s on %s bookings", name, f"{len(bookings):,}")
        model = load_hotel_model(MODELS / f"{name}.model")
        scores = booking_scores(model, bookings)
        sweep = model.learnt_state().get("sweep_", [])
        outcomes[name] = Outcome(
            summarise(scores, bookings), scores.map_5, model.study_result, sweep
        )
    metrics = {name: outcome.metrics for name, outcome in outcomes.items()}
    precisions = [outcome.precisions for outcome in outcomes.values()]
    draws = dict(
        zip(
            metrics,
            draw_means(precisions, bookings, params.evaluate.bootstrap_draws).T,
            strict=True,
        )
    )
    for name, row in metrics.items():
        row["map_5_low"], row["map_5_high"] = interval(draws[name]).tolist()
        if BASELINE in draws:
            row["gain_low"], row["gain_high"] = interval(draws[name] - draws[BASELINE]).tolist()

    data = json.loads((FEATURES / "data.json").read_bytes())
    study = {path.stem: read_table(path) for path in STUDY.glob("*.csv")}
    report = Report(outcomes, draws, data, study, params.study.components)
    map_5 = pd.DataFrame(
        {"model": list(metrics), "map_5": [row["map_5"] for row in metrics.values()]}
    )
    write_evaluation(
        report, metrics, [report.subtitle, as_text(report.comparison, ".3f")], {"map_5": map_5}
    )


if __name__ == "__main__":
    run_stage(evaluate)
