"""What a scenario does to shares and revenue."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import as_text
from tripchoice.analysis.editing import apply_change
from tripchoice.analysis.offers import ALL, bookings, grouping, price_caveat, price_column, priced_sets
from tripchoice.analysis.scenario import Scenario
from tripchoice.choice.columns import raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel, Table


@dataclass(frozen=True)
class Outcome:
    """Both tables have `share`, `bookings` and `revenue`, each as `_before` and `_after`."""

    by_carrier: pd.DataFrame
    by_market: pd.DataFrame
    """By market and carrier, with shares of the market. Where the layout has no market, there is one: `(all)`."""
    currency: str
    notes: list[str]
    name: str = ""

    def text(self, rows: int = 20) -> str:
        """The largest carriers, and the markets' carriers whose bookings move most."""
        moved = (self.by_market.bookings_after - self.by_market.bookings_before).abs()
        largest = self.by_market[(moved.rank(method="first", ascending=False) <= rows) & (moved > 1e-9)]
        carriers = self.by_carrier
        shown = carriers[["share_before", "share_after"]].max(axis=1).rank(method="first", ascending=False) <= rows
        sums = ({} if shown.all() else {"(others)": carriers[~shown].sum()}) | {ALL: carriers.sum()}
        overall = pd.concat([carriers[shown], pd.DataFrame(sums).T]).rename_axis(carriers.index.name)
        unit = self.currency or "the unit of the price"
        parts = [self.name, f"All markets, with revenue in {unit}\n{_as_text(overall)}"]
        if len(largest) and len(self.by_market) > len(self.by_carrier):
            largest = largest.set_axis(pd.Index(map(" ".join, largest.index), name=" and ".join(largest.index.names)))
            parts.append(f"The largest moves by market, of {len(self.by_market):,} rows\n{_as_text(largest)}")
        return "\n\n".join(filter(None, [*parts, "\n".join(self.notes)]))


def _as_text(sales: pd.DataFrame) -> str:
    columns = {
        "share before": (sales.share_before, ".1%"),
        "share after": (sales.share_after, ".1%"),
        "points": (100 * (sales.share_after - sales.share_before), "+z.2f"),
        "revenue before": (sales.revenue_before, ",.0f"),
        "revenue after": (sales.revenue_after, ",.0f"),
        "change": (sales.revenue_after - sales.revenue_before, "+z,.0f"),
    }
    return as_text(pd.DataFrame({name: values.apply(format, args=(spec,)) for name, (values, spec) in columns.items()}))


def what_if(
    model: ChoiceModel,
    table: Table,
    scenario: Scenario | Mapping[str, Any] | str | Path,
    *,
    by: str | None = None,
    currency: str | None = None,
) -> Outcome:
    """The model's expected shares and revenue before and after a scenario, by carrier or by the column `by`."""
    source = scenario if isinstance(scenario, str | Path) else "The scenario"
    scenario = Scenario.from_yaml(scenario) if isinstance(scenario, str | Path) else Scenario.parse(scenario, source)
    sets, currency = priced_sets(model, table, currency)
    # An order set by content decides between equally cheap offers to copy.
    before = after = replace(sets.canonical(), weight=bookings(sets.canonical()), chosen=None)
    notes = []
    for number, change in enumerate(scenario.changes, 1):
        try:
            after, reach = apply_change(after, change, table, model.absences_)
            if not len(after):
                raise InputError("no offer would be left. Say which to remove, with `where`.")
        except InputError as error:
            raise InputError(f"{source}, change {number}: {error}") from None
        notes.append(f"Change {number} {reach}.")
    if lost := len(before) - len(after):
        notes.append(f"{lost:,} of {len(before):,} sessions are left with no offer, and book nothing.")
    if unpriced := np.isnan(raw(before.features[price_column(before)])).sum():
        notes.append(f"{unpriced:,} offers have no price, and add nothing to revenue.")
    notes += ["Shares are among travellers who book: the model does not know who would stay home.", price_caveat(model)]

    name, group = grouping(before, by, table)
    labels = {"before": group.labels(), "after": pd.Series(group.labels(), before.rows)[after.rows].to_numpy()}
    if name in after.features:
        labels["after"] = grouping(after, name)[1].labels()
    sides = {when: _sales(model, part, labels[when]) for when, part in (("before", before), ("after", after))}
    sales = pd.concat(sides, axis=1).fillna(0).rename_axis(["market", "group" if name == "market" else name])
    return Outcome(_with_shares(sales.groupby(level=1).sum()), _with_shares(sales), currency, notes, scenario.name)


def _sales(model: ChoiceModel, sets: ChoiceSets, carriers: np.ndarray) -> pd.DataFrame:
    booked = sets.groups.softmax(model.utilities(sets)) * sets.groups.spread(sets.weight)
    markets = np.full(sets.n_offers, ALL) if sets.market is None else sets.groups.spread(sets.market.labels())
    sales = pd.DataFrame({"bookings": booked, "revenue": booked * raw(sets.features[price_column(sets)])})
    return sales.groupby([markets, carriers]).sum()


def _with_shares(sales: pd.DataFrame) -> pd.DataFrame:
    """Largest market first, and in it the largest carrier."""
    market = sales.index.get_level_values(0) if sales.index.nlevels > 1 else np.zeros(len(sales))
    totals = sales.groupby(market).transform("sum")
    for when in ("before", "after"):
        sales[when, "share"] = (sales[when, "bookings"] / totals[when, "bookings"]).fillna(0)
    order = np.lexsort([-sales["before", "bookings"], pd.factorize(market)[0], -totals["before", "bookings"].round(6)])
    pairs = [(when, what) for what in ("share", "bookings", "revenue") for when in ("before", "after")]
    return sales[pairs].set_axis([f"{what}_{when}" for when, what in pairs], axis=1).iloc[order]
