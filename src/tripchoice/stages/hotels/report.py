"""The hotel pipeline's report."""

from typing import Any

import pandas as pd

from tripchoice.analysis.cells import with_interval
from tripchoice.analysis.page import Page
from tripchoice.hotels.cleaning import RULES
from tripchoice.hotels.scoring import LABELS
from tripchoice.stages.hotels import figures

STUDY_RESULTS = {
    "naive-bayes": (0.0596, 0.0568),
    "softmax": (0.05489, 0.05154),
    "svm-linear": (0.0348, 0.0321),
    "svm-poly": (0.06197, 0.05945),
    "svm-rbf": (0.0734, 0.0698),
    "cosine": (0.1557, 0.1499),
    "jaccard": (0.1685, 0.1656),
}
"""Precision and recall in Chandak, Srivastava and Jain, The Automated Travel Agent."""
_COUNTS = {
    "rows": "rows read",
    **RULES,
    "undated_rows": "rows that a split by time cannot place (left out)",
    "test_clicks": "clicks in the test part (not scored)",
    "train_rows": "events trained on",
    "test_bookings": "bookings tested on",
}


class Report:
    def __init__(
        self,
        metrics: dict[str, dict[str, float]],
        data: dict[str, Any],
        study: dict[str, pd.DataFrame],
        components: int,
        sweeps: dict[str, list[dict[str, float]]],
    ) -> None:
        label = "SIMULATED data" if data["simulated"] else data["description"]
        self.subtitle = f"{data['test_bookings']:,} test bookings, split by {data['split']}, {label}."
        self.page, self.plots = Page("Hotel cluster recommendations", self.subtitle), dict[str, str]()
        self.table = _comparison(metrics)
        if data["simulated"]:
            self.page.notice("The data is SIMULATED. These figures say nothing about real travellers.")
        self._models()
        self._preparation(study, min(components, len(study["energy"])))
        if sweeps:
            self._sweeps({name: pd.DataFrame(trials) for name, trials in sweeps.items()})
        self.page.section("Data")
        counts = pd.DataFrame({"Count": {text: data[key] for key, text in _COUNTS.items()}})
        self.page.table(counts.rename(str.capitalize), formats=",.0f")

    def _models(self) -> None:
        self.page.section("Models")
        self.page.text(
            "In brackets: 95% intervals from resampling users; the gain over popularity is paired. Precision and "
            "recall are the first recommendation's, averaged over clusters. The study (Chandak, Srivastava and Jain, "
            "The Automated Travel Agent) drew on all 37 million Expedia rows."
        )
        self.page.table(self.table, formats=".3f")

    def _preparation(self, study: dict[str, pd.DataFrame], components: int) -> None:
        self.page.section("Preparation")
        self._figure("priors", figures.priors(study["priors"]), "Downsampling keeps each cluster's prior.")
        held = f"{components} components hold {study['energy'].energy[components - 1]:.0%} of the variance."
        self._figure("energy", figures.energy(study["energy"], components), f"PCA's energy curve. {held}")
        for dimensions in (2, 3):
            caption = f"A sample of events on the first {dimensions} principal components."
            self._figure(f"projection_{dimensions}d", figures.projection(study["projections"], dimensions), caption)

    def _sweeps(self, trials: dict[str, pd.DataFrame]) -> None:
        self.page.section("SVM sweeps")
        self._figure("sweeps", figures.sweeps(trials), "K-fold validation on training users. The best setting is kept.")
        for name, table in trials.items():
            numbered = table.rename(columns=LABELS, index=lambda place: place + 1)
            self.page.table(numbered, f"Every setting of {name}", {"MAP@5": ".3f", "Top-1": ".3f"}, folded=True)

    def _figure(self, name: str, svg: str, caption: str) -> None:
        self.plots[name] = svg
        self.page.figure(svg, caption)


def _comparison(metrics: dict[str, dict[str, float]]) -> pd.DataFrame:
    best, rows = max(row["map_5"] for row in metrics.values()), {}
    for name, row in metrics.items():
        cells: dict[str, Any] = {label: row[key] for key, label in LABELS.items()}
        cells["MAP@5"] = with_interval(
            row["map_5"], row["map_5_low"], row["map_5_high"], ".3f", strong=row["map_5"] == best
        )
        cells["Study's precision"], cells["Study's recall"] = STUDY_RESULTS.get(name, ("", ""))
        if "popularity" in metrics:
            gain = with_interval(
                row["map_5"] - metrics["popularity"]["map_5"], row["gain_low"], row["gain_high"], "+.3f"
            )
            cells = {"MAP@5": None, "Gain": "" if name == "popularity" else gain} | cells
        rows[name] = cells
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Model")
