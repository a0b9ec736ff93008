"""The report's section on what the largest carriers could gain from other fares."""

import numpy as np
import pandas as pd

from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.offers import grouping
from tripchoice.analysis.page import Conclusion, Page
from tripchoice.analysis.study import Study
from tripchoice.analysis.words import likely
from tripchoice.decisions.pricing import optimise_prices
from tripchoice.decisions.result import Pricing
from tripchoice.errors import UnanswerableError
from tripchoice.models.base import ChoiceModel, Table

_CARRIERS = 3  # each costs about fifty passes over its sessions
_MARKETS = 10


def add_opportunities(page: Page, name: str, model: ChoiceModel, table: Table) -> None:
    """Add the section for a model that knows who would book nothing. `name` is what the report calls it."""
    column, carriers = _largest_carriers(model, table)
    has_markets = bool(model.layout_.market)
    answers: dict[str, Pricing] = {}
    reasons = []
    for label, where in carriers.items():
        try:
            answers[label] = optimise_prices(
                model, table, where=where, per="market" if has_markets else "all"
            )
        except UnanswerableError as error:
            reasons.append(f"No figure for {label}. {error}")
    page.section("Pricing opportunities")
    page.text(
        f"The fares that would earn most revenue by {name}, as one percentage{' for each market' * has_markets}, "
        f"within the range that the data supports. Each {column} moves alone, and its rivals keep their fares. No cost "
        "and no limit on seats is counted, and either would raise the best fares. "
        "The command tripchoice price takes both."
    )
    page.points(reasons)
    if not answers:
        return
    gains = {label: _as_share(answer) for label, answer in answers.items()}
    page.bars(gains, "Gain in revenue", "+.1%")
    label, largest = next(iter(answers.items()))
    page.plot("revenue_against_price", largest.picture(), f"Revenue of {label} against its fares")
    if len(largest.by_market) > 1:
        page.table(largest.largest_gains(_MARKETS), f"Where {label} would gain most")
    page.points(largest.notes)
    page.conclusions.append(_conclusion(label, largest, gains[label]))


def _largest_carriers(model: ChoiceModel, table: Table) -> tuple[str, dict[str, dict[str, str]]]:
    """What to call them, and the `where` of each. A table without carriers has one seller."""
    study = Study(model, table)
    if not model.layout_.carrier:
        return "seller", {"the seller of all offers": {}}
    column, carriers = grouping(study.sets)
    booked = pd.Series(study.observed(carriers), carriers.levels).drop("", errors="ignore")
    return "carrier", {
        level: {column: level} for level in booked[booked > 0].nlargest(_CARRIERS).index
    }


def _as_share(answer: Pricing) -> Estimate:
    return Estimate(*np.array(answer.gain[:3]) / answer.summary.before["profit"])


def _conclusion(label: str, answer: Pricing, gain: Estimate) -> Conclusion:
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
        f"{gain.value:.1%} more{likely(gain, '.1%')}. That is before costs and seats, and if its rivals do not "
        "respond. Try it on a small scale first."
    )
    return Conclusion(question, f"{gain.value:.1%} more revenue", text)
