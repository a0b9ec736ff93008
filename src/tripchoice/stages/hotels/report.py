"""The hotel pipeline's report."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import with_interval
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.page import Conclusion, Page
from tripchoice.analysis.scoreboard import Scoreboard
from tripchoice.analysis.words import INTERVALS, counted, likely, listed
from tripchoice.hotels.cleaning import RULES
from tripchoice.hotels.scoring import LABELS
from tripchoice.stages.hotels import figures

BASELINE = "popularity"
"""The model in params.yaml that the others' gains are measured from, if it is there."""
_BASELINE_IN_WORDS = "showing the clusters most booked at the destination"
_FEW_BOOKINGS = 1_000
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


class HotelComparison(Scoreboard):
    """The models by MAP@5. Where the BASELINE is among them, each also has its paired `gain` over that."""

    def __init__(self, outcomes: dict[str, Outcome], people: np.ndarray, draws: int) -> None:
        self.outcomes = outcomes
        ranking = sorted(outcomes, key=lambda name: -outcomes[name].metrics["map_5"])
        scores = {
            name: pd.DataFrame({"weight": 1.0, "map_5": outcome.precisions})
            for name, outcome in outcomes.items()
        }
        for columns in scores.values() if BASELINE in outcomes else ():
            columns["gain"] = columns.map_5 - outcomes[BASELINE].precisions
        super().__init__(
            scores, list(scores[ranking[0]].columns.drop("weight")), ranking, people, draws
        )

    def metrics(self) -> dict[str, dict[str, float]]:
        """As the pipeline saves them, with the ends of the intervals."""
        rows = {name: dict(outcome.metrics) for name, outcome in self.outcomes.items()}
        for name, metric in product(rows, self._metrics):
            value, low, high, _ = self.estimate(name, metric)
            # With one user there is no interval, and JSON has no NaN.
            rows[name] |= {
                f"{metric}_low": np.fmin(low, value),
                f"{metric}_high": np.fmax(high, value),
            }
        return rows

    def table(self) -> pd.DataFrame:
        """A row of cells for each model, best first."""
        rows = {}
        for name in self.ranking:
            outcome = self.outcomes[name]
            value, low, high, _ = self.estimate(name, "map_5")
            cells: dict[str, Any] = {
                "MAP@5": with_interval(value, low, high, ".3f", strong=name == self.best)
            }
            if BASELINE in self.outcomes:
                value, low, high, _ = self.estimate(name, "gain")
                cells["Gain"] = "" if name == BASELINE else with_interval(value, low, high, "+.3f")
            cells |= {
                label: outcome.metrics[key] for key, label in LABELS.items() if label not in cells
            }
            cells["Study's precision"], cells["Study's recall"] = outcome.study_result or ("", "")
            rows[name] = cells
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Model")


class Report(Page):
    """Opens with the best model and what it gains, and ends on the study's figures."""

    def __init__(
        self,
        comparison: HotelComparison,
        data: dict[str, Any],
        study: dict[str, pd.DataFrame],
        components: int,
    ) -> None:
        label = "SIMULATED data" if data["simulated"] else data["description"]
        subtitle = (
            f"{counted(data['test_bookings'], 'test booking')}, split by {data['split']}, {label}."
        )
        super().__init__("Hotel cluster recommendations", subtitle)
        self.comparison, self._table = comparison, comparison.table()
        self._outcomes = {name: comparison.outcomes[name] for name in comparison.ranking}
        if data["simulated"]:
            self.notice("The data is SIMULATED. These figures say nothing about real travellers.")
        self._conclude()
        self._caution(data)
        self._add_models()
        self._add_study(study, min(components, len(study["energy"])))
        self.section("Data")
        counts = pd.DataFrame(
            {"Count": {text: data[key] for key, text in _COUNTS.items() if data[key]}}
        )
        self.table(counts.rename(str.capitalize), formats=",.0f")

    def _conclude(self) -> None:
        best = self.comparison.best
        metrics = self._outcomes[best].metrics
        level, behind = self.comparison.rivals("map_5")
        text = f"Its MAP@5 is {metrics['map_5']:.3f}, where 1 would mean that the booked cluster is always first."
        if level:
            text += f" This test cannot tell it from {listed(level)}."
        if behind:
            gap = self.comparison.estimate(behind[0], "map_5_gap")
            lead = Estimate(-gap.value, -gap.high, -gap.low)
            text += f" It is ahead of {behind[0]} by {lead.value:.3f}{likely(lead, '.3f')}."
        self.conclusions.append(Conclusion("The model that recommends best", best, text))
        text = f"That many bookings were among the five clusters of {best}, and {metrics['top_1']:.0%} were its first."
        self.conclusions.append(
            Conclusion("How often it is right", f"{metrics['top_5']:.0%}", text)
        )
        if BASELINE in self._outcomes:
            self.conclusions.append(self._against_the_baseline(best))
            worse = [
                name for name in self._outcomes if self.comparison.estimate(name, "gain").high < 0
            ]
            if worse:
                self.cautions.append(f"Avoid {listed(worse)}: {_BASELINE_IN_WORDS} does better.")

    def _against_the_baseline(self, best: str) -> Conclusion:
        question = f"What it gains over {_BASELINE_IN_WORDS}"
        gain, usual = self.comparison.estimate(best, "gain"), self._outcomes[BASELINE].metrics
        if best == BASELINE:
            return Conclusion(
                question,
                "Nothing",
                f"That is what {BASELINE} does, and no other model beats it here.",
            )
        text = f"MAP@5 changes by {gain.value:+.3f}{likely(gain, '+.3f')}, from {usual['map_5']:.3f} with {BASELINE}."
        if gain.low > 0 and usual["map_5"] > 0:
            return Conclusion(question, f"{gain.value / usual['map_5']:+.0%} in MAP@5", text)
        return Conclusion(question, "No clear gain", f"{text} That simple model may serve as well.")

    def _caution(self, data: dict[str, Any]) -> None:
        if data["test_bookings"] < _FEW_BOOKINGS:
            count = counted(data["test_bookings"], "booking")
            self.cautions.append(f"The test has only {count}, so it can miss small differences.")
        if data["split"] == "user":
            self.cautions.append(
                "Every test user is new to the models, and the test does not show how they age."
            )
        self.cautions.append(
            "The test shows how well past bookings are foretold, not whether recommendations would win more of them."
        )

    def _add_models(self) -> None:
        self.section("Which model to use")
        self.text(
            "Each model recommends five clusters of hotels for a search. MAP@5 scores 1 if the booked one is first, "
            f"1/2 if it is second, and so on to 1/5, and otherwise 0. {INTERVALS}"
        )
        map_5 = {name: self.comparison.estimate(name, "map_5") for name in self._outcomes}
        self.bars(map_5, "MAP@5", ".3f", [self.comparison.best])
        top_5 = {
            name: Estimate(outcome.metrics["top_5"]) for name, outcome in self._outcomes.items()
        }
        self.bars(top_5, "Bookings among its five clusters", ".0%", [self.comparison.best])
        with self.fold("Every metric"):
            self.text(
                f"Intervals come from resampling users. A gain is paired, and is over {BASELINE}."
            )
            self.table(self._table.filter(["MAP@5", "Gain"]))
            self.table(
                self._table[[LABELS[key] for key in ("top_1", "top_5", "nll")]], formats=".3f"
            )

    def _add_study(self, study: dict[str, pd.DataFrame], components: int) -> None:
        self.section("Beside the study")
        self.text(
            "Chandak, Srivastava and Jain, in The Automated Travel Agent, drew on all 37 million Expedia rows. "
            "Their measures and figures are repeated here on this data."
        )
        with self.fold("Precision and recall"):
            self.text("Both are of the first recommendation, averaged over clusters.")
            for measure in ("precision", "recall"):
                self.table(self._table.filter(like=measure), formats=".3f")
        with self.fold("Preparation"):
            self.plot(
                "priors", figures.priors(study["priors"]), "Downsampling keeps each cluster's prior"
            )
            held = f"{components} components hold {study['energy'].energy[components - 1]:.0%} of the variance"
            self.plot("energy", figures.energy(study["energy"], components), held)
            for dimensions in (2, 3):
                caption = f"Events on the first {dimensions} principal components"
                self.plot(
                    f"projection_{dimensions}d",
                    figures.projection(study["projections"], dimensions),
                    caption,
                )
        trials = {
            name: pd.DataFrame(outcome.sweep)
            for name, outcome in self._outcomes.items()
            if outcome.sweep
        }
        if trials:
            self._add_sweeps(trials)

    def _add_sweeps(self, trials: dict[str, pd.DataFrame]) -> None:
        with self.fold("SVM sweeps"):
            self.plot(
                "sweeps",
                figures.sweeps(trials),
                "MAP@5 by k-fold validation. The best setting is kept.",
            )
            for name, table in trials.items():
                numbered = table.rename(columns=LABELS, index=lambda place: place + 1)
                self.table(numbered, f"Every setting of {name}", {"MAP@5": ".3f", "Top-1": ".3f"})
