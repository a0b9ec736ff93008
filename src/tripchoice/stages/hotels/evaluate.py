"""Stage: score every hotel model on the test bookings, and write the metrics, the plots and the report."""

import json
import logging

import pandas as pd

from tripchoice.analysis.cells import as_text
from tripchoice.atomic import atomic_path, write_json, write_text
from tripchoice.choice.metrics import interval
from tripchoice.hotels.files import read_events
from tripchoice.hotels.models.base import load_hotel_model
from tripchoice.hotels.params import HotelParams
from tripchoice.hotels.scoring import booking_scores, draw_means, summarise
from tripchoice.stages.common import EVALUATION, FEATURES, MODELS
from tripchoice.stages.hotels.common import STUDY, run_stage
from tripchoice.stages.hotels.report import Report
from tripchoice.tables import read_table, write_table

log = logging.getLogger("tripchoice.stages")


def evaluate(params: HotelParams) -> None:
    bookings, data = read_events(FEATURES / "test.parquet"), json.loads((FEATURES / "data.json").read_bytes())
    metrics, precisions, sweeps = {}, [], {}
    for name in params.models:  # one at a time, since a model may hold every training row
        log.info("Evaluating %s on %s bookings", name, f"{len(bookings):,}")
        model = load_hotel_model(MODELS / f"{name}.model")
        scores = booking_scores(model, bookings)
        metrics[name] = summarise(scores, bookings)
        precisions.append(scores.map_5)
        if sweep := getattr(model, "sweep_", None):
            sweeps[name] = sweep
    draws = dict(zip(metrics, draw_means(precisions, bookings, params.evaluate.bootstrap_draws).T, strict=True))
    for name, row in metrics.items():
        row["map_5_low"], row["map_5_high"] = interval(draws[name]).tolist()
        if "popularity" in draws:
            row["gain_low"], row["gain_high"] = interval(draws[name] - draws["popularity"]).tolist()
    study = {path.stem: read_table(path) for path in STUDY.glob("*.csv")}
    report = Report(metrics, data, study, params.study.components, sweeps)
    with atomic_path(EVALUATION) as folder:
        write_json(folder / "metrics.json", metrics)
        write_text(folder / "comparison.txt", f"{report.subtitle}\n\n{as_text(report.table, '.3f')}\n")
        report.page.save(folder / "report.html")
        for name, svg in report.plots.items():
            write_text(folder / "figures" / f"{name}.svg", svg)
        map_5 = pd.DataFrame({"model": list(metrics), "map_5": [row["map_5"] for row in metrics.values()]})
        write_table(map_5.round(6), folder / "tables" / "map_5.csv")


if __name__ == "__main__":
    run_stage(evaluate)
