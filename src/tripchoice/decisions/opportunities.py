"""The report's sections on what other fares and shortlists could earn."""

from typing import Any

import pandas as pd

from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import grouping
from tripchoice.analysis.page import Conclusion, Page
from tripchoice.analysis.study import Study
from tripchoice.analysis.words import likely
from tripchoice.decisions.assortment import best_assortment
from tripchoice.decisions.pricing import optimise_prices
from tripchoice.decisions.result import Pricing
from tripchoice.decisions.settings import PricingSettings, ShortlistSettings
from tripchoice.errors import UnanswerableError
from tripchoice.models.base import ChoiceModel, Table

_CARRIERS = 3  # each costs about fifty passes over its sessions
_MARKETS = 10
_SHARING = {
    "offer": "for each offer",
    "market": "as one percentage for each market",
    "all": "as one percentage",
}


def add_decisions(
    page: Page,
    name: str,
    model: ChoiceModel,
    table: Table,
    pricing: PricingSettings,
    shortlist: ShortlistSettings | None = None,
) -> None:
    """Add the sections for a model that knows who would book nothing. `name` is what the report calls it."""
    _add_fares(page, name, model, table, pricing)
    if shortlist is not None:
        _add_shortlists(page, name, model, table, shortlist)


def _add_fares(
    page: Page, name: str, model: ChoiceModel, table: Table, settings: PricingSettings
) -> None:
    sellers = {"the seller": settings.where} if settings.where else _largest_carriers(model, table)
    per = settings.per or ("market" if model.layout_.market else "all")
    answers: dict[str, Pricing] = {}
    reasons = []
    for label, where in sellers.items():
        try:
            answers[label] = optimise_prices(
                model, table, where=where, cost=settings.cost, per=per, bounds=settings.bounds
            )
        except UnanswerableError as error:
            reasons.append(f"No figure for {label}. {error}")
    measure = "profit" if settings.cost else "revenue"
    limits = "the bounds that were set" if settings.bounds else "the range that the data supports"
    uncounted = "A limit on seats" if settings.cost else "A cost, or a limit on seats,"
    page.section("Pricing opportunities")
    page.text(
        f"The fares that would earn most {measure} by {name}, {_SHARING[per]}, within {limits}. Each seller moves "
        f"alone, and its rivals keep their fares. {uncounted} would raise the best fares, and is not counted. The "
        "command tripchoice price can count it."
    )
    page.points(reasons)
    if not answers:
        return
    gains = {
        label: answer.gain.per(abs(answer.summary.before["profit"]))
        for label, answer in answers.items()
    }
    page.bars(gains, f"Gain in {measure}", "+.1%")
    label, largest = next(iter(answers.items()))
    title = f"{measure.capitalize()} of {label} against its fares"
    page.plot(f"{measure}_against_price", largest.picture(), title)
    if len(largest.by_market) > 1:
        markets = largest.largest_gains(_MARKETS).drop(columns="bookings")
        page.table(markets, f"Where {label} would gain most")
    page.points(largest.notes)
    page.conclusions.append(_conclusion(label, largest, gains[label], measure))


def _add_shortlists(
    page: Page, name: str, model: ChoiceModel, table: Table, settings: ShortlistSettings
) -> None:
    answer = best_assortment(model, table, size=settings.size, value=settings.value)
    measure = settings.value or "bookings"
    gains = {
        f"against the {rule}": answer.gain_over(rule).per(before)
        for rule, before in answer.rules.before.items()
    }
    page.section("Shortlists")
    page.text(
        f"What {name} expects from showing the best {settings.size} offers of each search, in place of as many by a "
        "rule of thumb. The command tripchoice shortlist gives the lists."
    )
    page.bars(gains, f"Gain in {measure}", "+.1%")
    page.points(answer.notes)


def _largest_carriers(model: ChoiceModel, table: Table) -> dict[str, dict[str, Any]]:
    """The `where` of each. A table without carriers has one seller."""
    if not model.layout_.carrier:
        return {"the seller of all offers": {}}
    study = Study(model, table)
    column, carriers = grouping(study.sets)
    booked = pd.Series(study.observed(carriers), carriers.levels).drop("", errors="ignore")
    return {level: {column: level} for level in booked[booked > 0].nlargest(_CARRIERS).index}


def _conclusion(label: str, answer: Pricing, gain: Estimate, measure: str) -> Conclusion:
    question = "What other fares could earn"
    if not gain.low > 0:
        return Conclusion(
            question,
            "No clear gain",
            f"The data does not show that {label} would gain from other fares.",
        )
    change = answer.price_change
    text = (
        f"With fares {abs(change):.0%} {'higher' if change > 0 else 'lower'} on average, {label} would take "
        f"{gain.value:.1%} more {measure}{likely(gain, '.1%')}. That is {'before costs, ' * (measure == 'revenue')}if "
        "it has the seats and its rivals do not respond. Try it on a small scale first."
    )
    return Conclusion(question, f"{gain.value:.1%} more {measure}", text)
