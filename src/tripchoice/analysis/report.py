"""The report: one HTML file that says which model to use, and what the models say of travellers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from tripchoice.analysis.comparison import Comparison
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.page import Page
from tripchoice.analysis.reporting.accuracy import add_models, add_trust
from tripchoice.analysis.reporting.conversion import add_conversion
from tripchoice.analysis.reporting.drivers import add_drivers
from tripchoice.analysis.reporting.markets import add_markets
from tripchoice.analysis.reporting.prices import add_prices
from tripchoice.analysis.words import counted
from tripchoice.models.base import ChoiceModel, Table

_FEW_MATCHED = 0.7


class Report(Page):
    """Opens with its `conclusions` and `cautions`, which the sections below them bear out.

    Args:
        comparison: the models and their test sessions.
        data: what the sessions are: their `description`, whether `simulated`, and any counts.
        funnel: counts of the bookings, of those lost for each reason, and of those matched, in that order.
        searches: counts of the logged searches, and of what became of them, where unbooked ones were kept.
        table: the sessions to ask about prices, if not the comparison's.
        left_out: a sentence for each model that could not be trained on this data.
        add_decisions: adds sections from the model whose answers on price are quoted, and its name and sessions, if
            its travellers can book nothing.
    """

    def __init__(
        self,
        comparison: Comparison,
        data: Mapping[str, Any],
        *,
        funnel: Mapping[str, int] | None = None,
        searches: Mapping[str, int] | None = None,
        table: Table | None = None,
        left_out: Iterable[str] = (),
        add_decisions: Callable[[Page, str, ChoiceModel, Table], None] | None = None,
    ) -> None:
        super().__init__("How travellers choose", _subtitle(comparison, data))
        self.comparison = comparison
        if data.get("simulated"):
            self.notice(
                "Simulated data. No real traveller, fare or schedule is behind any figure on this page."
            )
        add_models(self, comparison)
        self.points(left_out)
        quoted = add_prices(self, comparison, comparison.sets if table is None else table)
        add_conversion(self, comparison)
        if add_decisions and quoted and comparison.models[quoted].conversion_ is not None:
            offers = comparison.searches if table is None else table
            add_decisions(self, quoted, comparison.models[quoted], offers)
        add_trust(self, comparison)
        if comparison.sets.market is not None:
            add_markets(self, comparison)
        add_drivers(self, comparison)
        self._add_data(data, funnel, searches)

    def _add_data(
        self,
        data: Mapping[str, Any],
        funnel: Mapping[str, int] | None,
        searches: Mapping[str, int] | None,
    ) -> None:
        self.section("Data")
        if not data.get("simulated"):
            self.text("The data was supplied by the user, and is not labelled as simulated.")
        if funnel:
            self._add_funnel(funnel)
        if searches:
            fates = {
                fate.replace("_", " "): Estimate(count) for fate, count in searches.items() if count
            }
            self.bars(
                fates, "What became of the logged searches", ",.0f", ["booked", "walked away"]
            )
        counts = {
            key: value for key, value in data.items() if type(value) is int
        } or self.comparison.sets.census()
        with self.fold("Counts"):
            self.table(pd.DataFrame({"count": counts}).rename(lambda key: key.replace("_", " ")))

    def _add_funnel(self, funnel: Mapping[str, int]) -> None:
        first, *lost, last = funnel
        labels = {step: f"unmatched: {step.replace('_', ' ')}" for step in lost if funnel[step]}
        steps = {labels.get(step, step): Estimate(funnel[step]) for step in [first, *labels, last]}
        self.bars(steps, "From the booking log to matched sessions", ",.0f", [last])
        if funnel[last] < _FEW_MATCHED * funnel[first]:
            share = funnel[last] / funnel[first]
            self.cautions.append(
                f"Only {share:.0%} of the bookings were matched to a search. The rest may differ."
            )


def _subtitle(comparison: Comparison, data: Mapping[str, Any]) -> str:
    source = data["description"]
    if "first_search" in data:
        source += f", searched {data['first_search'][:10]} to {data['last_search'][:10]}"
    sets = comparison.sets
    return f"Data: {source}. Tested on {counted(len(sets), 'held-out session')} with {counted(sets.n_offers, 'offer')}."
