"""All that a model says about price, with its checks. The commands and the report both take their figures here."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from tripchoice.analysis.attributes import CONNECTION, HOUR, LIKES_DURATION
from tripchoice.analysis.elasticities import DEARER_WINS, elasticities_of
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import ALL, price_caveat
from tripchoice.analysis.segments import segments_by
from tripchoice.analysis.study import NEEDS_CHOICES, Study
from tripchoice.analysis.willingness import LIKES_PRICE, UNBOUNDED, ignores, values_of
from tripchoice.models.base import ChoiceModel, Table

_BORROWED_INTERVALS = "This family's intervals are those of a logit on the same sessions, widened by their difference."


@dataclass(frozen=True)
class PriceAnswers:
    """A model's answers on some sessions."""

    willingness: pd.DataFrame
    """As `willingness_to_pay` gives it."""
    elasticities: pd.DataFrame
    """As `elasticity_table` gives it."""
    grouped_by: str
    """The column whose values the elasticities are of."""
    hour: Estimate | None
    """What an hour saved is worth to all travellers. None where offers do not differ in duration."""
    connection: Estimate | None
    """Likewise for a connection avoided."""
    sensitivity: Estimate
    """The % change in the bookings of `sensitivity_of` when all its prices, and no others, rise by 1%."""
    sensitivity_of: str
    """The most booked carrier that has prices."""
    currency: str
    has_own_intervals: bool
    """Whether the intervals come from the model's own estimates, as a logit's do."""
    problems: list[str]
    """Why the model should not be quoted on price."""
    notes: list[str]
    """What to beware of in any case."""

    @property
    def passes(self) -> bool:
        """Whether the model is fit to be quoted on price."""
        return not self.problems


def price_answers(
    model: ChoiceModel,
    table: Table,
    *,
    by: str | None = None,
    markets: int = 10,
    levels: int = 8,
    currency: str | None = None,
    headline: bool = False,
) -> PriceAnswers:
    """Willingness to pay and elasticities, with intervals, and with reasons where there is no figure.

    Args:
        model: of any family.
        table: sessions like those that it learnt from. Trees and networks need their choices.
        by: a column that splits the travellers, or else one that groups the offers in place of the carrier.
        markets: how many of the largest markets to value.
        levels: how many of the commonest levels of each category to value.
        currency: the one to answer in, where sessions have several.
        headline: for speed, give only an hour, a connection and the largest carrier's prices. Figures stay the same.

    Returns:
        The answers, and whether the model passes their checks.

    Raises:
        InputError: the model has no price, the table has no sessions, or there is no column `by`.
    """
    study = Study(model, table, currency)
    layout = study.sets.layout
    segment = by if segments_by(study.sets, by, table) is not None else None
    if headline:
        values = values_of(study, markets=0, levels=0, features=[layout.duration, layout.stops])
    else:
        values = values_of(study, by=segment, markets=markets, levels=levels)
    pairs = elasticities_of(study, by=by, first=1 if headline else None)
    overall = _of_all_travellers(values).set_index("attribute")
    hour, connection = (
        _estimate(overall.loc[name]) if name in overall.index else None
        for name in (HOUR, CONNECTION)
    )
    own = _of_all_travellers(pairs).query("prices_of == bookings_of")
    priced = own[own.reason != own.prices_of + " has no price."]
    sensitivity = (
        _estimate(priced.iloc[0]) if len(priced) else Estimate.withheld("No offer has a price.")
    )
    problems = [sensitivity.reason]
    problems += [
        reason for reason in overall.reason if reason in (LIKES_PRICE, LIKES_DURATION, UNBOUNDED)
    ]
    problems += [
        row.reason for row in own.itertuples() if row.reason == DEARER_WINS.format(row.prices_of)
    ]
    return PriceAnswers(
        willingness=values,
        elasticities=pairs,
        grouped_by=pairs.attrs["grouped_by"],
        hour=hour,
        connection=connection,
        sensitivity=sensitivity,
        sensitivity_of=priced.prices_of.iloc[0] if len(priced) else "",
        currency=study.currency,
        has_own_intervals=study.uncertainty is not None,
        problems=list(dict.fromkeys(filter(None, map(str, problems)))),
        notes=list(_notes(study, segment)),
    )


def _of_all_travellers(rows: pd.DataFrame) -> pd.DataFrame:
    splits = rows.columns.intersection(["class", "market", "group"])
    return rows[(rows[splits] == ALL).all(axis=1)]


def _estimate(row: pd.Series | pd.DataFrame) -> Estimate:
    return Estimate(*row[list(Estimate._fields)])


def _notes(study: Study, segment: str | None) -> Iterator[str]:
    yield price_caveat(study.model)
    if study.model.conversion_ is None:
        yield "Elasticities are among travellers who book."
    else:
        yield "Elasticities include the travellers who would book nothing."
    if study.uncertainty is None:
        yield NEEDS_CHOICES if study.benchmark is None else _BORROWED_INTERVALS
    if segment is not None and ignores(study.model, segment):
        yield f"The model's tastes do not depend on '{segment}' itself, so its groups may differ more than this."
