"""The report: one HTML file on how good the models are, and on what they say of travellers."""

import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

from tripchoice.analysis import figures
from tripchoice.analysis.cells import interval_grid
from tripchoice.analysis.comparison import TRUTH, Comparison
from tripchoice.analysis.contributions import importance
from tripchoice.analysis.elasticities import elasticities
from tripchoice.analysis.offers import ALL, draw_sessions, family, price_caveat
from tripchoice.analysis.page import Page
from tripchoice.analysis.views import ELASTICITIES, class_profiles, coefficient_table, willingness_tables
from tripchoice.analysis.willingness import willingness_to_pay
from tripchoice.choice.recipe import role_column
from tripchoice.errors import DataWarning
from tripchoice.models.base import Table
from tripchoice.models.logit.base import Logit

_MARKETS_SHOWN = 15
_CARRIERS_SHOWN = 20
_ROWS_UNFOLDED = 25
_SESSIONS_FOR_TASTES = 600
_SESSIONS_FOR_IMPORTANCE = 100


class Report(Page):
    """`data` says what the sessions are: its `description`, whether `simulated`, and any counts.

    `funnel` counts the bookings, those lost for each reason, and those matched.
    `table` is the one that the comparison's sessions came from, which tells their currency.
    """

    def __init__(
        self,
        comparison: Comparison,
        data: Mapping[str, Any],
        *,
        funnel: Mapping[str, int] | None = None,
        table: Table | None = None,
    ) -> None:
        period = (
            f", searched {data['first_search'][:10]} to {data['last_search'][:10]}" if "first_search" in data else ""
        )
        super().__init__("How travellers choose", f"Data: {data['description']}{period}. {_tested_on(comparison)}")
        self.comparison = comparison
        self.families = {family(model).name: family(model) for model in comparison.models.values()}
        if data.get("simulated"):
            self.notice("Simulated data. No real traveller, fare or schedule is behind any figure on this page.")
        else:
            self.text("The data was supplied by the user, and is not labelled as simulated.")
        self._compare()
        self._top_n()
        self._calibration()
        self._shares()
        if comparison.sets.market is not None:
            self._markets()
        self._willingness(comparison.sets if table is None else table)
        self._classes()
        self._importance()
        self._coefficients()
        self._data(data, funnel)

    def _compare(self) -> None:
        comparison = self.comparison
        top_1 = comparison.overall.value[comparison.best, "top_1"]
        self.section("Comparison")
        self.text(
            f"The best model by NLL is {comparison.best}: it ranks the chosen offer first in {top_1:.1%} of the test "
            "sessions. Top-N is the share of choices among a model's first N offers, MRR the mean of 1 / rank, and NLL "
            "the mean of -log(probability of the choice), where lower is better."
        )
        self.table(comparison.table())
        self.text(
            "In brackets are 95% bootstrap intervals. The last column compares models on the same draws: where its "
            "interval holds 0, this test cannot tell the two apart. Tied offers share their credit."
            + (" No model can expect to beat the simulator's true probabilities." if TRUTH in comparison.scores else "")
            + (" Models rank without the display position." if comparison.sets.position is not None else "")
        )

    def _top_n(self) -> None:
        comparison, market, of_market = self.comparison, None, None
        caption = "Top-N accuracy on all test sessions."
        if comparison.sets.market is not None:
            market, sessions = next(iter(comparison.sets.market_sizes().items()))
            of_market = comparison.top_n(market)
            caption += f" Dashed: the largest market alone, {market}, with {sessions:,} sessions."
        self.section("Top-N accuracy")
        self.plot("top_n", figures.top_n(comparison.top_n(), market, of_market), caption)

    def _calibration(self) -> None:
        self.section("Calibration")
        caption = (
            "Offers in bands of predicted probability. On the dotted line, a probability can be taken at its word."
        )
        self.plot("calibration", figures.calibration(self.comparison.calibration()), caption)

    def _shares(self) -> None:
        shares = self.comparison.shares()
        if len(shares) < 2:
            return
        self.section("Predicted and observed shares")
        caption = f"Shares of the test sessions' choices by {shares.index.name}, largest first."
        self.plot("shares", figures.shares(shares.head(_CARRIERS_SHOWN), self.comparison.best), caption)
        self.table(shares.head(5 * _CARRIERS_SHOWN), "The shares that each model predicts", ".1%", folded=True)

    def _markets(self) -> None:
        sizes = self.comparison.sets.market_sizes()
        shown = sizes.head(_MARKETS_SHOWN)
        scores = self.comparison.by_market[lambda rows: rows.market.isin(shown.index)]
        self.section("Markets")
        for metric, label, spec in (("top_1", "Top-1 accuracy", ".0%"), ("nll", "NLL", ".2f")):
            table = interval_grid(scores[scores.metric == metric], "market", "model", spec)
            table.insert(0, "sessions", shown)
            if metric == "top_1":
                kept = [name for name in table if name in ("sessions", self.comparison.best, "mnl", "cheapest", TRUTH)]
                self.table(table[kept], f"{label} in the {len(shown)} largest of {len(sizes):,} markets")
            self.table(table, f"{label} of every model, by market", folded=True)
        if len(gain := self.comparison.market_gain()):
            specs = {"pooled_nll": ".3f", "nll_change": "+.4f", "pooled_top_1": ".1%", "top_1_change": "+.1%"}
            table = interval_grid(gain.reset_index(), "model", "metric", specs)
            table.columns = ["pooled NLL", "change by market", "pooled top-1", "change by market"]
            self.text("Markets with enough sessions have their own model, shrunk toward one that pools all markets.")
            self.table(table, "What the markets' own models gain over the pooled one, with paired intervals")

    def _willingness(self, table: Table) -> None:
        """From the best logit where there is one, since its intervals are the surest."""
        models, nll = self.comparison.models, self.comparison.overall.value.xs("nll", level="metric")
        name = min(models, key=lambda name: (not isinstance(family(models[name]), Logit), nll[name]))
        model, sets = models[name], self.comparison.sets
        if not family(model).learns_tastes or not role_column(sets, "price") or sets.groups.sizes.max() < 2:
            return
        self.section("Willingness to pay")
        self.text(
            f"The rise in an offer's price that would cancel each change, by the model {name}. A negative value is a "
            "discount that travellers would want. A blank means that the model finds no dislike of price."
        )
        self.notice(price_caveat(model))
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
            values = willingness_to_pay(model, table, markets=8, sessions=_SESSIONS_FOR_TASTES)
        for warning in caught:
            self.text(str(warning.message))
        for title, grid in willingness_tables(values):
            self.table(grid, title)
        if len(by_market := values[(values.market != ALL) & (values["class"] == ALL)]):
            self.table(interval_grid(by_market, "attribute", "market"), "Every change, by market", folded=True)
        matrix = elasticities(model, sets.take(draw_sessions(sets, 3 * _SESSIONS_FOR_TASTES)))
        self.table(matrix, ELASTICITIES, "+z.2f")

    def _coefficients(self) -> None:
        logits = {name: model for name, model in self.families.items() if isinstance(model, Logit)}
        if tables := {name: coefficient_table(model) for name, model in logits.items()}:
            self.section("Coefficients")
            self.text(
                "Utility per unit of each term, pooled over markets, with 95% intervals. Where several terms come "
                "from one column they only make sense together, as in the willingness to pay above."
            )
        for name, table in tables.items():
            self.table(table, f"The coefficients of {name}", folded=len(table) > _ROWS_UNFOLDED)

    def _classes(self) -> None:
        model: Any = self.families.get("lcm")
        if model is None:
            return
        self.section("Classes of travellers")
        self.text(
            "The latent class logit sorts travellers by what their search shows, and gives each class its tastes."
        )
        self.table(class_profiles(model, self.comparison.sets), "Profiles of the classes, on the test sessions")
        if model.selection_:
            top_1 = self.comparison.overall.value.xs("top_1", level="metric")
            others = {name: top_1[name] for name in ("lcm", "rf", "pointer") if name in top_1}
            selection = pd.DataFrame(model.selection_).set_index("classes")
            caption = (
                "The latent class logit by number of classes. The ring marks the number chosen, by validation NLL."
            )
            self.plot("classes", figures.classes(selection, model.n_classes_, others), caption)

    def _importance(self) -> None:
        self.section("Importance")
        best, sets = self.comparison.best, self.comparison.sets
        sizes = importance(self.comparison.models[best], sets.take(draw_sessions(sets, _SESSIONS_FOR_IMPORTANCE)))
        caption = f"How far each column moves an offer from the average of its session, by the model {best}."
        self.plot("contributions", figures.bars(sizes.head(12), "Mean size of its contribution", ".2f"), caption)
        forest: Any = self.families.get("rf")
        if forest is not None:
            svg = figures.bars(forest.feature_importance().head(8), "Share of the gain of all splits", ".1%")
            self.plot("importance", svg, "The features that the random forest leans on most, derived ones included.")

    def _data(self, data: Mapping[str, Any], funnel: Mapping[str, int] | None) -> None:
        self.section("Match funnel and data" if funnel else "Data")
        if funnel:
            lost = {step: f"unmatched: {step.replace('_', ' ')}" for step in [*funnel][1:-1]}
            steps = pd.Series(funnel).rename(lost)
            self.plot("funnel", figures.bars(steps, "Bookings", ","), "From the booking log to matched sessions.")
        counts = {key.replace("_", " "): value for key, value in data.items() if type(value) is int}
        self.table(pd.DataFrame({"count": counts or self.comparison.sets.census()}))


def _tested_on(comparison: Comparison) -> str:
    return f"Tested on {len(comparison.sets):,} held-out sessions with {comparison.sets.n_offers:,} offers."
