"""What an hour and a connection are worth, how bookings respond to price, and whether the models agree."""

import math
from collections.abc import Iterator

import pandas as pd

from tripchoice.analysis.attributes import CONNECTION, HOUR
from tripchoice.analysis.cells import number
from tripchoice.analysis.comparison import Comparison
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import ALL, price_caveat
from tripchoice.analysis.page import Conclusion, Page
from tripchoice.analysis.price_answers import PriceAnswers
from tripchoice.analysis.reporting.opinions import Opinions, ask_about_prices
from tripchoice.analysis.spread import PERCENTILES
from tripchoice.analysis.views import elasticity_tables, willingness_tables
from tripchoice.analysis.words import column_in_words, likely, listed
from tripchoice.choice.columns import raw
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import Layout
from tripchoice.models.base import Table

_WORTH = {"hour": HOUR, "connection": CONNECTION}
_SENSITIVITY = "How price-sensitive travellers are"


def add_prices(page: Page, comparison: Comparison, table: Table) -> str | None:
    """Add the sections on price, and name the model that they quote, if any passes the checks."""
    if not role_column(comparison.sets, "price"):
        page.cautions.append(
            "The table names no price, so there is nothing here on what travellers would pay."
        )
        return None
    opinions = ask_about_prices(comparison, table)
    if not opinions.answers:
        page.cautions.append(
            "No model here learns what travellers like. Train a logit for answers on price."
        )
        return None
    if opinions.quoted is None:
        why = "No model passes the checks on price. " + " ".join(
            next(iter(opinions.answers.values())).problems[:1]
        )
        page.conclusions.append(Conclusion(_SENSITIVITY, "No figure", why))
    else:
        answers = opinions.answers[opinions.quoted]
        page.conclusions += _worth(answers, _typical_price(comparison, answers.currency))
        page.conclusions.append(_sensitivity(answers))
        page.basis = _basis(comparison, opinions.quoted, answers)
        page.cautions.insert(0, price_caveat(comparison.models[opinions.quoted]))
        _add_willingness(page, opinions.quoted, answers, comparison.sets.layout)
        _add_elasticities(page, opinions.quoted, answers)
    page.cautions += opinions.warnings
    _add_agreement(page, comparison, opinions)
    return opinions.quoted


def _basis(comparison: Comparison, quoted: str, answers: PriceAnswers) -> str:
    kind = "logit" if answers.has_own_intervals else "model"
    which = "which" if quoted == comparison.best else f"the most accurate {kind} that"
    return f"The figures on price come from {quoted}, {which} passes the checks on price."


def _typical_price(comparison: Comparison, currency: str) -> float:
    """The mean price paid, or NaN where the sessions have several currencies."""
    sets = comparison.sets
    if sets.currency is not None and set(sets.currency.labels()) - {currency, ""}:
        return math.nan
    prices = pd.Series(raw(sets.features[str(role_column(sets, "price"))]))
    weight = sets.weighted_choices * prices.notna()
    return (prices * weight).sum() / weight.sum() if weight.any() else math.nan


def _worth(answers: PriceAnswers, typical_price: float) -> Iterator[Conclusion]:
    for key, change in _WORTH.items():
        estimate: Estimate | None = getattr(answers, key)
        question = f"What {change} is worth"
        if estimate is None:
            continue
        if estimate.reason:
            yield Conclusion(question, "No figure", estimate.reason)
            continue
        text = "Travellers would pay this much more"
        text += (
            " at the same travel time"
            if key == "connection" and answers.hour is not None
            else " for it"
        )
        text += "." if answers.currency else ", in the table's unit of price."
        if estimate.low < estimate.high:
            text += f" The data allows {number(estimate.low)} to {number(estimate.high)}."
        if typical_price > 0:
            text += f" The average price paid was {number(typical_price)}."
        yield Conclusion(question, f"{number(estimate.value)} {answers.currency}".strip(), text)


def _sensitivity(answers: PriceAnswers) -> Conclusion:
    own, carrier = answers.sensitivity, answers.sensitivity_of
    loss = own.per(-100)
    text = (
        f"If {carrier}, the most booked, raises its prices by 1% and its rivals do not, it loses "
    )
    text += f"{loss.value:.2%} of its bookings{likely(loss, '.2%')}. "
    if own.high < -1:
        text += "Its revenue would fall."
    elif own.low > -1:
        text += "Its revenue would seem to rise. Try that on a small scale first: some may not travel at all."
    else:
        text += "The data cannot say whether its revenue would rise or fall."
    return Conclusion(_SENSITIVITY, f"1% dearer, {loss.value:.1%} fewer bookings", text)


def _estimates(rows: pd.DataFrame, label: str) -> dict[str, Estimate]:
    """Those that have a figure."""
    given = rows[rows.reason == ""].to_dict("records")
    return {row[label]: Estimate(row["value"], row["low"], row["high"]) for row in given}


def _add_withheld(page: Page, rows: pd.DataFrame, label: str) -> None:
    withheld = rows[rows.reason != ""].groupby("reason", sort=False)[label]
    with page.fold("What the data cannot say"):
        page.points(
            f"No figure for {'; '.join(labels.unique())}. {reason}" for reason, labels in withheld
        )


def _add_willingness(page: Page, model: str, answers: PriceAnswers, layout: Layout) -> None:
    values = answers.willingness
    if values.empty:
        return
    page.section("What travellers would pay")
    unit = answers.currency or "the table's unit of price"
    page.text(
        f"The rise in an offer's price that would cancel each change, in {unit}, by {model}. A negative value is a "
        "discount that travellers would want. Where an interval crosses 0, the data shows no clear liking either way."
    )
    of_all = values[values["class"] == ALL]
    overall = of_all[of_all.market == ALL]
    is_main = overall.attribute.isin(_WORTH.values())
    has_levels = overall.feature.duplicated(keep=False)
    page.bars(_estimates(overall[is_main], "attribute"), "A quicker trip")
    of_hour = values[(values.attribute == HOUR) & values["class"].isin(PERCENTILES)]
    page.bars(_estimates(of_hour, "class"), "An hour saved, across travellers")
    unclear = []
    for feature, rows in overall[has_levels & (overall.reason == "")].groupby(
        "feature", sort=False
    ):
        name = column_in_words(str(feature), layout)
        if ((rows.low < 0) & (rows.high > 0)).all():
            unclear.append(name)
        else:
            page.bars(_estimates(rows, "attribute"), f"By {name}")
    page.bars(_estimates(overall[~is_main & ~has_levels], "attribute"), "Other changes")
    hours = of_all[(of_all.market != ALL) & (of_all.attribute == HOUR)]
    if hours.value.nunique() > 1:
        page.bars(_estimates(hours, "market"), "An hour saved, in the largest markets")
    if unclear:
        page.text(f"The data shows no clear liking by {listed(unclear)}.")
    _add_withheld(page, overall, "attribute")
    with page.fold("These values as tables"):
        for title, grid in willingness_tables(values[values.reason == ""]):
            page.table(grid, title)
        if (values.reason != "").any() or len(hours):
            page.text(
                "A blank means that there is no such offer, or that the data cannot support a figure."
            )


def _add_elasticities(page: Page, model: str, answers: PriceAnswers) -> None:
    pairs = answers.elasticities
    own = pairs[pairs.prices_of == pairs.bookings_of]
    page.section("How bookings respond to price")
    page.text(
        f"An elasticity is the % change in bookings when one seller's prices rise by 1% and the others stay. Below -1, "
        f"a rise loses more in bookings than it gains in price. These are by {model}."
    )
    page.bars(_estimates(own, "prices_of"), f"Own price elasticity, by {answers.grouped_by}", ".2f")
    rivals = pairs[
        (pairs.prices_of == answers.sensitivity_of) & (pairs.bookings_of != answers.sensitivity_of)
    ]
    page.bars(
        _estimates(rivals, "bookings_of"),
        f"Who gains when {answers.sensitivity_of} is dearer",
        "+.2f",
    )
    _add_withheld(page, own, "prices_of")
    with page.fold("These elasticities as tables"):
        for title, grid in elasticity_tables(pairs[pairs.reason == ""], answers.grouped_by):
            page.table(grid, title)


def _add_agreement(page: Page, comparison: Comparison, opinions: Opinions) -> None:
    passing = {name: answers for name, answers in opinions.answers.items() if answers.passes}
    failing = {
        name: answers.problems[0]
        for name, answers in opinions.answers.items()
        if not answers.passes
    }
    if len(passing) < 2 and not failing:
        return
    page.section("Do the models agree on price?")
    if opinions.quoted is not None:
        better = comparison.ranking[: comparison.ranking.index(opinions.quoted)]
        for name in [name for name in better if name in failing]:
            caution = f"{name} ranks above {opinions.quoted}, but do not price with it."
            page.cautions.append(f"{caution} {failing[name]}")
    if len(passing) > 1:
        _add_spread(page, passing, str(opinions.quoted))
    elif passing:
        page.text(
            f"Of the models asked, only {opinions.quoted} passes the checks on price, so none confirms it."
        )
    for problem in dict.fromkeys(failing.values()):
        names = listed(name for name in failing if failing[name] == problem)
        page.text(f"Not fit to quote on price: {names}. {problem}")


def _add_spread(page: Page, passing: dict[str, PriceAnswers], quoted: str) -> None:
    carrier = passing[quoted].sensitivity_of
    charts = {
        f"the worth of {change}": ({name: getattr(each, key) for name, each in passing.items()}, "")
        for key, change in _WORTH.items()
        if all(getattr(each, key) is not None for each in passing.values())
    }
    elasticities = {
        name: each.sensitivity for name, each in passing.items() if each.sensitivity_of == carrier
    }
    charts[f"the price elasticity of {carrier}"] = (elasticities, ".2f")
    disputes = [
        _dispute(topic, estimates, quoted, spec) for topic, (estimates, spec) in charts.items()
    ]
    disputes = list(filter(None, disputes))
    others = listed(name for name in passing if name != quoted)
    if disputes:
        page.cautions.append(f"The models disagree on {'; and on '.join(disputes)}.")
        page.text(
            f"Not on everything. Where others lie outside the interval of {quoted}, allow for the whole range."
        )
    else:
        page.text(
            f"Those that pass the checks do: no figure from {others} lies outside the interval of {quoted}."
        )
    for topic, (estimates, spec) in charts.items():
        page.bars(estimates, topic[0].upper() + topic[1:], spec, [quoted])


def _dispute(topic: str, estimates: dict[str, Estimate], quoted: str, spec: str) -> str:
    """The range of the figures, if any lies outside the interval of the quoted model."""
    ours = estimates[quoted]
    values = pd.Series({name: estimate.value for name, estimate in estimates.items()}).dropna()
    if not ((values < ours.low) | (values > ours.high)).any():
        return ""
    least, most = (
        f"{number(values[name], spec)} ({name})" for name in (values.idxmin(), values.idxmax())
    )
    return f"{topic}, from {least} to {most}"
