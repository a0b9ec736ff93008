"""What a scenario does to shares and revenue."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import as_text, number, with_interval
from tripchoice.analysis.editing import Edit, apply_change
from tripchoice.analysis.elasticities import dearer_wins_reason
from tripchoice.analysis.offers import ALL, grouping, markets_of, price_caveat
from tripchoice.analysis.sales import Sales
from tripchoice.analysis.scenario import Scenario
from tripchoice.analysis.segments import segments_by
from tripchoice.analysis.study import NEEDS_CHOICES, Study
from tripchoice.analysis.support import extrapolation_reason
from tripchoice.analysis.willingness import price_effect_reason
from tripchoice.choice.columns import raw
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import DataWarning, InputError
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.conversion.learning import doubt_about

_MOST_CHANGES_CHECKED = 10  # each costs a scoring of the table
_ROUNDING = 1e-6
_GUESS = "The scenario lies outside the data, so its figures are a guess."


@dataclass(frozen=True)
class Outcome:
    """Each table has `share`, `bookings` and `revenue`, as `_before`, `_after` and `_change`.

    A change has a 95% interval, from `_change_low` to `_change_high`. Where travellers can book nothing, the change in
    bookings is also split into `from_rivals` and `newly_made`, each with its `_low` and `_high`, and `total` has the
    columns of `demand` too.
    """

    by_carrier: pd.DataFrame
    by_market: pd.DataFrame
    """By market and carrier, with shares of the market. Where the layout has no market, there is one: `(all)`."""
    total: pd.Series
    currency: str
    notes: list[str]
    name: str = ""
    by_group: pd.DataFrame | None = None
    """Where `by` splits the travellers: by segment and carrier, with shares of the segment."""
    reason: str = ""
    """Why the data cannot support the scenario. All figures but those of before are then NaN."""
    demand: pd.DataFrame | None = None
    """Where travellers can book nothing: each market's `conversion`, and the change in its consumer `surplus`."""

    def text(self, rows: int = 20) -> str:
        """The outcome for reading.

        Args:
            rows: how many of the largest carriers to show, and of the markets' carriers whose bookings move most.

        Returns:
            Tables and notes, or else the reason why there are no figures.
        """
        if self.reason:
            return "\n\n".join(filter(None, [self.name, f"No figures. {self.reason}"]))
        carriers = self.by_carrier
        shown = (
            carriers[["share_before", "share_after"]]
            .max(axis=1)
            .rank(method="first", ascending=False)
            <= rows
        )
        others = carriers[~shown].sum().mask(carriers.columns.str.endswith(("_low", "_high")))
        sums = ({} if shown.all() else {"(others)": others}) | {ALL: self.total[carriers.columns]}
        overall = pd.concat([carriers[shown], pd.DataFrame(sums).T]).rename_axis(
            carriers.index.name
        )
        unit = self.currency or "the unit of the price"
        title = f"All markets: {self.total.bookings_before:,.0f} bookings, with revenue in {unit} and 95% intervals"
        parts = [self.name, f"{title}\n{_as_text(overall)}"]
        if self.demand is not None:
            parts += [f"Bookings\n{_sources_as_text(overall)}", _demand_as_text(self.total)]
        if self.by_group is not None:
            largest = self.by_group.groupby(level=0, sort=False).head(rows // 2)
            parts.append(f"Within each {self.by_group.index.names[0]}\n{_as_text(largest)}")
        moved = self.by_market.bookings_change.abs()
        largest = self.by_market[
            (moved.rank(method="first", ascending=False) <= rows) & (moved > _ROUNDING)
        ]
        if len(largest) and len(self.by_market) > len(self.by_carrier):
            parts.append(
                f"The largest moves by market, of {len(self.by_market):,} rows\n{_as_text(largest)}"
            )
        return "\n\n".join(filter(None, [*parts, "\n".join(self.notes)]))


def _with_intervals(sales: pd.DataFrame, column: str, spec: str, scale: float = 1) -> list[str]:
    figures = scale * sales[[column, f"{column}_low", f"{column}_high"]].to_numpy(np.float64)
    return [str(with_interval(value, low, high, spec)) for value, low, high in figures.round(6)]


def _labelled(columns: dict[str, list[Any]], sales: pd.DataFrame) -> str:
    labels = sales.index if sales.index.nlevels == 1 else map(" ".join, sales.index)
    name = " and ".join(map(str, sales.index.names))
    return as_text(pd.DataFrame(columns, pd.Index(labels, name=name)))


def _as_text(sales: pd.DataFrame) -> str:
    columns: dict[str, list[Any]] = {
        "share before": [number(share, ".1%") for share in sales.share_before],
        "share after": [number(share, ".1%") for share in sales.share_after],
        "points": _with_intervals(sales, "share_change", "+z.2f", scale=100),
        "revenue before": [number(revenue, ",.0f") for revenue in sales.revenue_before],
        "revenue after": [number(revenue, ",.0f") for revenue in sales.revenue_after],
        "change": _with_intervals(sales, "revenue_change", "+z,.0f"),
    }
    return _labelled(columns, sales)


def _sources_as_text(sales: pd.DataFrame) -> str:
    columns: dict[str, list[Any]] = {
        "before": [number(bookings, ",.1f") for bookings in sales.bookings_before],
        "change": _with_intervals(sales, "bookings_change", "+z,.1f"),
        "won from rivals": _with_intervals(sales, "from_rivals", "+z,.1f"),
        "newly made": _with_intervals(sales, "newly_made", "+z,.1f"),
    }
    return _labelled(columns, sales)


def _demand_as_text(total: pd.Series) -> str:
    row = total.to_frame().T
    (points,) = _with_intervals(row, "conversion_change", "+z.2f", scale=100)
    (surplus,) = _with_intervals(row, "surplus_change", "+z,.0f")
    return (
        f"Conversion: {total.conversion_before:.2%} before and {total.conversion_after:.2%} after, "
        f"a change in points of {points}\nConsumer surplus: {surplus}"
    )


def what_if(
    model: ChoiceModel,
    table: Table,
    scenario: Scenario | Mapping[str, Any] | str | Path,
    *,
    by: str | None = None,
    currency: str | None = None,
    extrapolate: bool = False,
) -> Outcome:
    """The model's expected shares and revenue before and after a scenario.

    Args:
        model: of any family.
        table: the sessions to change. Where it has choices, only the sessions that were booked count, unless the
            model's travellers can book nothing.
        scenario: the changes, or the path of a YAML file that has them.
        by: a column to group by, in place of the carrier. One with a single value for each session, such as the
            trip's purpose, also gives `by_group`.
        currency: the one to answer in, where sessions have several.
        extrapolate: give figures even for prices and durations unlike those in the table.

    Returns:
        The outcome. Where the data cannot support it, it has a `reason` in place of figures, which is also given as a
        DataWarning.

    Raises:
        InputError: the scenario is malformed, a change meets no offer, or the model has no price.
    """
    source = scenario if isinstance(scenario, str | Path) else "The scenario"
    scenario = (
        Scenario.from_yaml(scenario)
        if isinstance(scenario, str | Path)
        else Scenario.parse(scenario, source)
    )
    study = Study(model, table, currency)
    # An order set by content decides between equally cheap offers to copy.
    run = _Run(
        study, study.sets.canonical(), check_each=len(scenario.changes) <= _MOST_CHANGES_CHECKED
    )
    for position, change in enumerate(scenario.changes, 1):
        try:
            run.add(apply_change(run.after, change, table, model.absences_), position)
        except InputError as error:
            raise InputError(f"{source}, change {position}: {error}") from None
    before, after = run.before, run.after
    outside = extrapolation_reason(
        before, after, run.shares_before * before.groups.spread(before.weight)
    )
    reason = run.reason() or ("" if extrapolate else outside)
    notes = [*run.notes(), _GUESS] if outside else [*run.notes()]

    name, labels = _labels(study, before, after, by)
    sales = Sales(
        study, [before, after], [run.shares_before, run.shares(after)], labels, run.touched
    )
    tables = [
        sales.table(["label"]).rename_axis(name),
        sales.table(["market", "label"]).rename_axis(
            ["market", "group" if name == "market" else name]
        ),
        sales.table(["all"]),
    ]
    if "carrier" in labels[0]:
        tables.append(sales.table(["label", "carrier"]).rename_axis([name, grouping(before)[0]]))
    demand = None
    if sales.demand is not None:
        demand = sales.demand.table(markets_of(before).labels()).rename_axis("market")
        tables[2] = tables[2].join(sales.demand.table(np.full(len(before), ALL)))
    if reason:
        if reason != vars(study).get("obstacle"):  # which has been given already
            warnings.warn(reason, DataWarning, stacklevel=2)
        notes = [reason, *notes]
        for figures in tables if demand is None else [*tables, demand]:
            figures.loc[:, ~figures.columns.str.endswith("_before")] = np.nan
    by_carrier, by_market, total, *by_group = tables
    return Outcome(
        by_carrier=by_carrier,
        by_market=by_market,
        total=total.iloc[0],
        currency=study.currency,
        notes=notes,
        name=scenario.name,
        by_group=next(iter(by_group), None),
        reason=reason,
        demand=demand,
    )


class _Run:
    """A scenario's changes, applied one after another, and what is wrong with the model's response to them."""

    def __init__(self, study: Study, before: ChoiceSets, check_each: bool) -> None:
        self.study, self.before, self.after, self.check_each = study, before, before, check_each
        self.shares = lru_cache(maxsize=1)(study.model.probabilities)
        self.shares_before = self.shares(before)
        self.touched = before.ids[:0]
        self._repriced: set[str] = set()
        """The carriers whose prices change."""
        self._notes: list[str] = []
        self._reasons: list[str] = []

    def add(self, edit: Edit, position: int) -> None:
        if not len(edit.sets):
            raise InputError("no offer would be left. Say which to remove, with `where`.")
        previous, self.after = self.after, edit.sets
        self._notes.append(f"Change {position} {edit.summary}.")
        self.touched = pd.unique(
            np.append(self.touched, previous.ids[previous.groups.max(edit.found)])
        )
        name, carriers = grouping(previous)
        aimed_at = [carriers.levels[code] for code in np.unique(carriers.codes[edit.found])]
        if self.study.price in edit.columns:
            self._repriced.update(aimed_at)
        # A change may be aimed at carriers alone that hardly anyone booked.
        scarce = self.study.scarce_levels(name)
        if len(aimed_at) < np.count_nonzero(carriers.counts()) and set(aimed_at) <= set(scarce):
            self._reasons.append(scarce[aimed_at[0]])
        worse = _direction(previous, edit, [self.study.price, previous.layout.duration])
        if self.check_each and worse:
            old, new = self.shares(previous), self.shares(edit.sets)
            gain = (new - old) * previous.groups.spread(previous.weight)
            if worse * gain[edit.found].sum() > _ROUNDING * previous.weight.sum():
                effect = (
                    "win bookings by being worse" if worse > 0 else "lose bookings by being better"
                )
                self._reasons.append(
                    f"The model has the offers of change {position} {effect}, which makes no sense."
                )

    def reason(self) -> str:
        return self._price_reason() or next(iter(self._reasons), "")

    def _price_reason(self) -> str:
        study = self.study
        if not self._repriced:
            return ""
        if study.obstacle or not study.model.learns_tastes:
            return study.obstacle
        reason = price_effect_reason(study)
        # Among several carriers, one that gains by being dearer would not show in their total.
        if not reason and len(self._repriced) > 1 and study.uncertainty is not None:
            return dearer_wins_reason(study, self._repriced)
        return reason

    def notes(self) -> Iterator[str]:
        study, conversion = self.study, self.study.model.conversion_
        lost = len(self.before) - len(self.after)
        unpriced = np.isnan(raw(self.before.features[study.price])).sum()
        yield from self._notes
        if study.unbooked:
            yield f"{study.unbooked:,} sessions had no booking, and are left out."
        if not study.has_choices:
            unit = "booking" if conversion is None else "search"
            yield f"The table has no choices, so every session counts as one {unit}."
        if study.stands_for_searches:
            yield "The table has only bookings, which stand for the searches that would bring them."
        if lost:
            yield f"{lost:,} of {len(self.before):,} sessions are left with no offer, and book nothing."
        if unpriced:
            yield f"{unpriced:,} offers have no price, and add nothing to revenue."
        if study.uncertainty is None and study.benchmark is None:
            yield NEEDS_CHOICES
        if conversion is None:
            yield "Shares are among travellers who book: the model does not know who would stay home."
        else:
            yield from filter(
                None, ["Shares are of the bookings that are made.", doubt_about(conversion)]
            )
        yield price_caveat(study.model)


def _direction(before: ChoiceSets, edit: Edit, columns: list[str | None]) -> int:
    """1 if a change only makes offers dearer or longer, -1 if only cheaper or shorter, and else 0."""
    if (
        edit.sets.n_offers != before.n_offers
        or not edit.columns
        or not set(edit.columns) <= set(columns)
    ):
        return 0
    moves = np.nan_to_num(
        [raw(edit.sets.features[name]) - raw(before.features[name]) for name in edit.columns]
    )
    return int((moves > 0).any()) - int((moves < 0).any())


def _labels(
    study: Study, before: ChoiceSets, after: ChoiceSets, by: str | None
) -> tuple[str, list[pd.DataFrame]]:
    """What the offers are grouped by, and for each side their market, their group and, in a segment, their carrier."""
    source = pd.Index(before.rows).get_indexer(after.rows)
    segments = segments_by(before, by, study.table)
    name, groups = grouping(before, by if segments is None else None, study.table)
    markets = before.groups.spread(markets_of(before).labels())
    old = pd.DataFrame({"label": groups.labels(), "market": markets, "all": ALL})
    new = old.iloc[source]
    if name in after.features:  # which the scenario may have changed
        new = new.assign(label=grouping(after, name)[1].labels())
    if segments is None:
        return name, [old, new]
    segment = before.groups.spread(segments.labels())
    return str(by), [
        old.assign(carrier=old.label, label=segment),
        new.assign(carrier=new.label, label=segment[source]),
    ]
