"""Stage: score every hotel model on the test bookings, and write the metrics, the plots and the report."""

import pandas as pd

from tripchoice.analysis.cells import as_text
from tripchoice.hotels.files import read_events
from tripchoice.hotels.models.base import HotelModel
from tripchoice.hotels.params import HotelParams
from tripchoice.hotels.scoring import booking_scores, summarise
from tripchoice.stages.common import FEATURES, log, run_stage
from tripchoice.stages.evaluation import read_json, trained_models, write_evaluation
from tripchoice.stages.hotels.common import STUDY
from tripchoice.stages.hotels.report import HotelComparison, Outcome, Report
from tripchoice.tables import read_table


def evaluate(params: HotelParams) -> None:
    files, left_out = trained_models(params)
    bookings = read_events(FEATURES / "test.parquet")
    outcomes = {}
    for name, file in files.items():  # one at a time, since a model may hold every training row
        log.info("Evaluating %s on %s bookings", name, f"{len(bookings):,}")
        model = HotelModel.load(file)
        scores = booking_scores(model, bookings)
        sweep = model.learnt_state().get("sweep_", [])
        outcomes[name] = Outcome(
            summarise(scores, bookings), scores.map_5, model.study_result, sweep
        )
    comparison = HotelComparison(outcomes, bookings.people(), params.evaluate.bootstrap_draws)
    study = {path.stem: read_table(path) for path in STUDY.glob("*.csv")}
    report = Report(comparison, read_json(FEATURES / "data.json"), study, params.study.components)
    report.cautions += left_out
    metrics = comparison.metrics()
    map_5 = pd.DataFrame(metrics).loc["map_5"].rename_axis("model").reset_index()
    paragraphs = [report.subtitle, as_text(comparison.table(), ".3f"), *left_out]
    write_evaluation(report, metrics, paragraphs, {"map_5": map_5})


if __name__ == "__main__":
    run_stage(evaluate, HotelParams.for_stage)
