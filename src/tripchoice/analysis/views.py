"""Tables for reading, which `explain` prints and the report shows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import interval_grid, number
from tripchoice.analysis.contributions import main_reasons
from tripchoice.analysis.intervals import Z
from tripchoice.analysis.offers import ALL, bookings
from tripchoice.choice.columns import Category, raw
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.families.latent_class import LatentClassLogit
from tripchoice.models.logit.base import Logit
from tripchoice.models.scoring import ranking_columns

ELASTICITIES = (
    "Price elasticities: the % change in a column's bookings when a row's prices rise by 1%"
)
_ATTRIBUTES_BY_MARKET = 4


def class_profiles(model: LatentClassLogit, table: Table) -> pd.DataFrame:
    """Who the travellers of each latent class are.

    Args:
        model: a fitted latent class logit.
        table: sessions like those that it learnt from.

    Returns:
        A column per class: its share of travellers, the means of their context, and those of the offers they choose.

    Raises:
        InputError: the table lacks a column, or is unlike the model's training data.
    """
    sets = model.sets_from(table).undisplayed()
    membership = model.class_probabilities(sets)
    people = membership.to_numpy().T * bookings(sets)
    picks = sets.groups.softmax(
        model.design_.utilities(sets, model.coefficients_)
    ) * sets.groups.spread(people)
    rows = {"share of travellers": people.sum(axis=1) / people.sum()}
    clocks = (sets.layout.departure, sets.layout.arrival, sets.layout.return_departure)
    offers = {name: sets.features[name] for name in sets.layout.offer_columns if name not in clocks}
    for label, columns, weight in (
        ("mean {}", sets.context, people),
        ("mean {} chosen", offers, picks),
    ):
        for name, values in columns.items():
            known = ~np.isnan(raw(values))
            if not isinstance(values, Category) and known.any():
                rows[label.format(name)] = (
                    weight[:, known] @ values[known] / weight[:, known].sum(axis=1)
                )
    return pd.DataFrame.from_dict(rows, orient="index", columns=membership.columns)


def coefficient_table(logit: Logit) -> pd.DataFrame:
    """A logit's estimates with their 95% intervals, a column per class."""
    summary = logit.summary()
    value, margin = summary.estimate, Z * summary[logit.error_kind_]
    names = [
        name.split(":", 1) if isinstance(logit, LatentClassLogit) else ("estimate", name)
        for name in value.index
    ]
    rows = pd.DataFrame(names, value.index, ["class", "parameter"]).rename_axis(None)
    return interval_grid(
        rows.assign(value=value, low=value - margin, high=value + margin), "parameter", "class"
    )


def _grid(rows: pd.DataFrame, index: str, columns: str, spec: str = "") -> pd.DataFrame:
    """Without the rows that have no figure at all. A cell whose figure is withheld says so."""
    given = rows[rows.groupby(index).value.transform("count") > 0]
    return interval_grid(given, index, columns, spec).map(
        lambda cell: cell if str(cell) else "no figure"
    )


def willingness_tables(values: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The result of `willingness_to_pay` by class, and an attribute of each main feature by market."""
    if values.empty:
        return
    title = f"Willingness to pay, in {values.currency.iloc[0] or 'the unit of the price'}, with 95% intervals"
    group = values.get("group", pd.Series(ALL, values.index))
    overall = values[(values.market == ALL) & (group == ALL)].replace(
        {"class": {ALL: "all travellers"}}
    )
    yield title, _grid(overall, "attribute", "class")
    by_group = values[(group != ALL) & (values["class"] == ALL)]
    if len(by_group):
        yield "By group of travellers", _grid(by_group, "attribute", "group")
    first = values.drop_duplicates("feature").attribute.head(_ATTRIBUTES_BY_MARKET)
    by_market = values[
        (values.market != ALL) & (values["class"] == ALL) & values.attribute.isin(first)
    ]
    if len(by_market):
        yield "In the largest markets", _grid(by_market, "market", "attribute")


def elasticity_tables(pairs: pd.DataFrame, grouped_by: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """The result of `elasticity_table`: own effects with their intervals, and then the whole matrix."""
    name = f"prices of {grouped_by}"
    pairs = pairs.assign(group=pairs.get("group", ALL)).replace({"group": {ALL: "all travellers"}})
    own = pairs[pairs.prices_of == pairs.bookings_of]
    title = "Own price elasticities: the % change in bookings when prices rise by 1%, with 95% intervals"
    yield title, _grid(own, "prices_of", "group", "+z.2f").rename_axis(name)
    overall = pairs[pairs.group == "all travellers"].assign(low=np.nan, high=np.nan)
    overall = overall[overall.groupby("bookings_of").value.transform("count") > 0]
    yield ELASTICITIES, _grid(overall, "prices_of", "bookings_of", "+z.2f").rename_axis(name)


def ranking_table(model: ChoiceModel, session: ChoiceSets) -> pd.DataFrame:
    """One session's offers, best first, each with its main reasons."""
    ranked = ranking_columns(model, session)
    layout, columns = session.layout, {}
    named = [layout.carrier, role_column(session, "price"), layout.duration, layout.stops]
    for name in filter(None, named if layout.carrier else layout.offer_columns[:5]):
        values = session.features[name]
        labels = (
            values.labels()
            if isinstance(values, Category)
            else [number(x, ",.10g") for x in raw(values)]
        )
        columns[name] = session.in_table_order(np.array(labels, dtype=object))
    reasons = [
        ", ".join(f"{reason['feature']} {reason['contribution']:+.2f}" for reason in offer)
        for offer in main_reasons(model, session)
    ]
    table = {
        "probability": [f"{value:.1%}" for value in ranked["probability"]],
        **columns,
        "main reasons": reasons,
    }
    return pd.DataFrame(table, pd.Index(ranked["rank"], name="rank")).sort_index()
