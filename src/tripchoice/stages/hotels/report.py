"""The hotel pipeline's report."""

from typing import Any, NamedTuple

import pandas as pd

from tripchoice.analysis.cells import with_interval
from tripchoice.analysis.page import Page
from tripchoice.hotels.cleaning import RULES
from tripchoice.hotels.scoring import LABELS
from tripchoice.stages.hotels import figures

BASELINE = "popularity"
"""The model in params.yaml that the others' gains are measured from, if it is there."""
_COUNTS = {
    "rows": "rows read",
    **RULES,
    "undated_rows": "rows that a split by time cannot place (left out)",
    "test_clicks": "clicks in the test part (not scored)",
    "train_rows": "events trained on",
    "test_bookings": "bookings tested on",
}


class Outcome(NamedTuple):
    """What the report needs of one model."""

    metrics: dict[str, float]
    precisions: pd.Series
    """The average precision at 5 of each test booking."""
    study_result: tuple[float, float] | None
    sweep: list[dict[str, float]]


class Report(Page):
    def __init__(
        self, outcomes: dict[str, Outcome], data: dict[str, Any], study: dict[str, pd.DataFrame], components: int
    ) -> None:
        label = "SIMULATED data" if data["simulated"] else data["description"]
        subtitle = f"{data['test_bookings']:,} test bookings, split by {data['split']}, {label}."
        super().__init__("Hotel cluster recommendations", subtitle)
        self.comparison = _comparison(outcomes)
        if data["simulated"]:
            self.notice("The data is SIMULATED. These figures say nothing about real travellers.")
        self._models()
        self._preparation(study, min(components, len(study["energy"])))
        sweeps = {name: pd.DataFrame(outcome.sweep) for name, outcome in outcomes.items() if outcome.sweep}
        if sweeps:
            self._sweeps(sweeps)
        self.section("Data")
        counts = pd.DataFrame({"Count": {text: data[key] for key, text in _COUNTS.items()}})
        self.table(counts.rename(str.capitalize), formats=",.0f")

    def _models(self) -> None:
        self.section("Models")
        self.text(
            "In brackets: 95% intervals from resampling users; the gain over popularity is paired. Precision and "
            "recall are the first recommendation's, averaged over clusters. The study (Chandak, Srivastava and Jain, "
            "The Automated Travel Agent) drew on all 37 million Expedia rows."
        )
        self.table(self.comparison, formats=".3f")

    def _preparation(self, study: dict[str, pd.DataFrame], components: int) -> None:
        self.section("Preparation")
        self.plot("priors", figures.priors(study["priors"]), "Downsampling keeps each cluster's prior.")
        held = f"{components} components hold {study['energy'].energy[components - 1]:.0%} of the variance."
        self.plot("energy", figures.energy(study["energy"], components), f"PCA's energy curve. {held}")
        for dimensions in (2, 3):
            caption = f"A sample of events on the first {dimensions} principal components."
            self.plot(f"projection_{dimensions}d", figures.projection(study["projections"], dimensions), caption)

    def _sweeps(self, trials: dict[str, pd.DataFrame]) -> None:
        self.section("SVM sweeps")
        self.plot("sweeps", figures.sweeps(trials), "K-fold validation on training users. The best setting is kept.")
        for name, table in trials.items():
            numbered = table.rename(columns=LABELS, index=lambda place: place + 1)
            self.table(numbered, f"Every setting of {name}", {"MAP@5": ".3f", "Top-1": ".3f"}, folded=True)


def _comparison(outcomes: dict[str, Outcome]) -> pd.DataFrame:
    best = max(outcome.metrics["map_5"] for outcome in outcomes.values())
    rows = {}
    for name, outcome in outcomes.items():
        row = outcome.metrics
        map_5 = with_interval(row["map_5"], row["map_5_low"], row["map_5_high"], ".3f", strong=row["map_5"] == best)
        cells: dict[str, Any] = {"MAP@5": map_5}
        if BASELINE in outcomes:
            gain = row["map_5"] - outcomes[BASELINE].metrics["map_5"]
            cells["Gain"] = "" if name == BASELINE else with_interval(gain, row["gain_low"], row["gain_high"], "+.3f")
        cells |= {label: row[key] for key, label in LABELS.items() if label not in cells}
        cells["Study's precision"], cells["Study's recall"] = outcome.study_result or ("", "")
        rows[name] = cells
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Model")
