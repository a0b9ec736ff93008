"""Which model predicts best, by how much, and whether its probabilities can be taken at their word."""

from typing import Any

import numpy as np
import pandas as pd

from tripchoice.analysis import figures
from tripchoice.analysis.comparison import TRUTH, Comparison
from tripchoice.analysis.intervals import Estimate
from tripchoice.analysis.page import Conclusion, Page
from tripchoice.analysis.words import INTERVALS, counted, in_words, likely, listed

_FEW_SESSIONS = 300
_CARRIERS_SHOWN = 10
_FEWEST_BOOKINGS = 5
_SHARE_ERRORS = 3  # standard errors, since many shares are looked at
_SMALLEST_MISS = 0.02
_LINES_DRAWN = 4
_LARGEST_GAP = 5.0  # nats: 150 times the probability


def add_models(page: Page, comparison: Comparison) -> None:
    best, sessions = comparison.best, len(comparison.sets)
    page.conclusions.append(Conclusion("The model that predicts best", best, _verdict(comparison)))
    if sessions < _FEW_SESSIONS:
        page.cautions.append(
            f"The test has only {counted(sessions, 'session')}, so it can miss small differences."
        )
    if comparison.impossible_offers:
        count = counted(comparison.impossible_offers, "offer")
        page.cautions.append(
            f"The test leaves out {count} with impossible values, such as a negative price."
        )

    page.section("Which model to use")
    page.text(
        "Models are ranked by the probability that they gave to the offers that travellers then chose, in sessions "
        f"that they had not seen. {INTERVALS} A model whose interval reaches 0% may be as good as {best}."
        + (
            " No model can expect to beat the simulator's true probabilities."
            if TRUTH in comparison.scores
            else ""
        )
    )
    names = list(dict.fromkeys([*comparison.ranking, *comparison.scores]))
    labels = {name: _label(comparison, name) for name in names}
    if len(names) > 1:
        behind = {
            labels[name]: as_ratio(comparison.estimate(name, "nll_gap"), -1) for name in names
        }
        page.bars(
            behind, f"Probability given to the choice, against {best}", "+.1%", [labels[best]]
        )
    first = {labels[name]: comparison.estimate(name, "top_1") for name in names}
    page.bars(first, "How often its first offer was chosen", ".0%", [labels[best]])
    with page.fold("Every metric"):
        page.text(
            "Top-N is the share of choices among a model's first N offers, MRR the mean of 1 / rank, NDCG that of "
            "1 / log2(1 + rank), with any clicks at a fifth of a booking, and NLL the mean of -log(probability of the "
            "choice), where lower is better. The last column compares models on the same "
            "bootstrap draws. Tied offers share their credit."
            + (
                " Models rank without the display position."
                if comparison.sets.position is not None
                else ""
            )
        )
        page.table(comparison.table())
        curves = figures.top_n(comparison.top_n(), figures.colours_of(names))
        page.plot("top_n", curves, "Share of choices among the first N offers")


def add_trust(page: Page, comparison: Comparison) -> None:
    best = comparison.best
    page.section("Do the predictions hold?")
    shares = _shares_with_bookings(comparison)
    misses = [*_missed_shares(comparison, shares), *_misjudged_confidence(comparison)]
    page.cautions += misses
    if misses:
        page.points(misses)
    else:
        page.text(
            f"The test finds no clear bias in the shares that {best} predicts, or in how sure it is."
        )
    if len(shares) > 1:
        page.plot(
            "shares", figures.shares(shares, best), f"Shares of the choices, by {shares.index.name}"
        )
    bands = figures.calibration(comparison.calibration(), leading_colours(comparison))
    page.plot("calibration", bands, "On the dotted line, a probability is what it says")
    if len(shares) > 1:
        with page.fold("The shares that each model predicts"):
            page.table(shares[["observed", *comparison.ranking]], formats=".1%")


def leading_colours(comparison: Comparison) -> dict[str, str]:
    """Of as many of the best models as a small figure can hold."""
    return figures.colours_of(comparison.ranking[:_LINES_DRAWN])


def _label(comparison: Comparison, name: str) -> str:
    """As in "rf: random forest"."""
    kind = in_words(type(comparison.models[name].pooled)) if name in comparison.models else name
    return kind if name == kind.split()[0] or name == kind else f"{name}: {kind}"


def as_ratio(gap: Estimate, sign: int) -> Estimate:
    """A difference in NLL as a relative difference in the geometric mean probability of the choices."""
    value, *ends = np.expm1(np.minimum(sign * np.array(gap[:3]), _LARGEST_GAP)) + 0.0
    return Estimate(value, *sorted(ends))


def _verdict(comparison: Comparison) -> str:
    top_1 = comparison.estimate(comparison.best, "top_1").value
    weight = comparison.sets.choice_weight
    chance = weight @ (1 / comparison.sets.groups.sizes) / weight.sum()
    sentences = [
        f"Its first offer was chosen in {top_1:.0%} of the test sessions, against {chance:.0%} by chance."
    ]
    level, behind = comparison.rivals("nll")
    if level:
        sentences.append(f"This test cannot tell it from {listed(level)}.")
    if behind:
        lead = as_ratio(comparison.estimate(behind[0], "nll_gap"), 1)
        spec = ".1%" if lead.low < 0.01 else ",.0%"
        more = f"{lead.value:{spec}} more probability{likely(lead, spec)}"
        more = "over twice the probability that" if lead.value > 1 else f"{more} than"
        sentences.append(
            f"It gives the chosen offer {more} {behind[0]} does{'' if level else ', the next best'}."
        )
    return " ".join(sentences)


def _allowed_miss(comparison: Comparison, variance: Any) -> Any:
    """How far a share may be off without a caution, given the variance of one choice."""
    weight = np.bincount(comparison.sets.people, comparison.sets.choice_weight)
    sessions = weight.sum() ** 2 / (weight @ weight)  # Kish's effective number, of whole people
    return np.maximum(_SHARE_ERRORS * np.sqrt(np.maximum(variance, 0) / sessions), _SMALLEST_MISS)


def _shares_with_bookings(comparison: Comparison) -> pd.DataFrame:
    """The largest carriers, and those that were hardly booked as one."""
    shares = comparison.shares()
    shown = (
        shares[shares.observed * len(comparison.sets) >= _FEWEST_BOOKINGS - 1e-9]
        .head(_CARRIERS_SHOWN)
        .copy()
    )
    others = shares.iloc[len(shown) :]
    if len(others):
        shown.loc[others.index[0] if len(others) == 1 else f"{len(others):,} others"] = others.sum()
    return shown


def _missed_shares(comparison: Comparison, shares: pd.DataFrame) -> list[str]:
    observed, predicted = shares.observed, shares[comparison.best]
    variance = np.maximum(predicted * (1 - predicted), observed * (1 - observed))
    missed = shares.index[(predicted - observed).abs() > _allowed_miss(comparison, variance)]
    return [
        f"{comparison.best} misjudges the share of {name}: {predicted[name]:.0%}, where it was {observed[name]:.0%}."
        for name in missed[:2]
    ]


def _misjudged_confidence(comparison: Comparison) -> list[str]:
    sets, best = comparison.sets, comparison.best
    surest = sets.groups.max(sets.groups.softmax(comparison.utilities[best]))
    expected = np.average(surest, weights=sets.choice_weight)
    found = comparison.estimate(best, "top_1").value
    if abs(expected - found) <= _allowed_miss(comparison, expected * (1 - expected)):
        return []
    fault = "too sure of itself" if expected > found else "too unsure of itself"
    return [
        f"{best} is {fault}: it expects its first offer to win {expected:.0%} of the time, and it won {found:.0%}."
    ]
