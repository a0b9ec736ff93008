"""How good a ranking is. Tied scores share their credit, so the order of rows changes nothing."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from tripchoice import scratch
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups

HEADLINE_TOPS = (1, 5, 15)
_BOOKING_GAIN = 5.0  # beside 1 for a click, as Expedia grades its searches
_PICKS_AT_ONCE = 200_000
_NORMAL_ABOVE = 100_000  # people


def tie_keys(log_probabilities: np.ndarray) -> np.ndarray:
    """Scores for ordering, on which offers that differ by rounding error alone are tied."""
    return log_probabilities.round(6)


def nll(sets: ChoiceSets, utilities: np.ndarray) -> float:
    """The mean negative log-likelihood of a choice."""
    return float(
        -(sets.weighted_choices @ sets.groups.log_softmax(utilities)) / sets.choice_weight.sum()
    )


def session_scores(
    sets: ChoiceSets, utilities: np.ndarray, tops: Sequence[int] = HEADLINE_TOPS
) -> pd.DataFrame:
    """A row per session with its `weight`, `ndcg`, and `nll`, `mrr` and `top_N` as means over its choices.

    A chosen offer with `a` offers above it, tied with `t` including itself, is equally likely to take any place
    from a + 1 to a + t. So it earns clip((N - a) / t, 0, 1) for top-N, and the mean of 1 / place for MRR.
    """
    if sets.groups.is_large:
        return _scores_on_disk(sets, utilities, tops)
    log_probabilities = sets.groups.log_softmax(utilities)
    picked = np.flatnonzero(sets.choices)
    above, tied = sets.groups.lower_and_tied(-tie_keys(log_probabilities))
    ndcg = _ndcg(sets, above, tied)
    above, tied = above[picked], tied[picked]
    harmonic = np.concatenate([[0], np.cumsum(1 / np.arange(1, sets.groups.sizes.max() + 1))])
    credit = {
        "nll": -log_probabilities[picked],
        "mrr": (harmonic[above + tied] - harmonic[above]) / tied,
    }
    credit |= {f"top_{top}": np.clip((top - above) / tied, 0, 1) for top in tops}
    session = sets.groups.index[picked]
    share = sets.choices[picked] / sets.groups.sum(sets.choices)[session]
    scores = {
        name: np.bincount(session, share * value, len(sets)) for name, value in credit.items()
    }
    return pd.DataFrame({"weight": sets.choice_weight} | scores | {"ndcg": ndcg})


def _ndcg(sets: ChoiceSets, above: np.ndarray, tied: np.ndarray) -> np.ndarray:
    """The sum of gain / log2(1 + place) over all of a session's offers, as a share of that in the best order."""
    gain = _BOOKING_GAIN * sets.choices
    if sets.clicks is not None:
        gain = np.maximum(gain, sets.clicks)
    relevant = np.flatnonzero(gain)
    gain, above, tied = gain[relevant], above[relevant], tied[relevant]
    discounts = 1 / np.log2(np.arange(sets.groups.sizes.max()) + 2)
    running = np.concatenate([[0], np.cumsum(discounts)])
    session = sets.groups.index[relevant]
    earned = gain * (running[above + tied] - running[above]) / tied
    best = gain * discounts[Groups.from_runs(session).places(gain) - 1]
    earned, best = (np.bincount(session, values, len(sets)) for values in (earned, best))
    return np.divide(earned, best, out=np.zeros(len(sets)), where=best > 0)


def _scores_on_disk(sets: ChoiceSets, utilities: np.ndarray, tops: Sequence[int]) -> pd.DataFrame:
    parts = (
        session_scores(sets.span(*piece), utilities[sets.groups.span(*piece)[0]], tops)
        for piece in sets.groups.pieces()
    )
    first = next(parts)
    values = scratch.joined_on_disk(part.to_numpy() for part in chain([first], parts))
    return pd.DataFrame(values, columns=first.columns, copy=False)


def mean_scores(scores: pd.DataFrame) -> pd.Series:
    weight = scores.weight.to_numpy()
    return pd.Series(weight @ scores.to_numpy() / weight.sum(), scores.columns).drop("weight")


def means_and_intervals(
    scores: pd.DataFrame, metrics: list[str], people: np.ndarray
) -> dict[str, Any]:
    """The mean of each of these `session_scores`, and under `intervals` the ends of its 95% interval over people."""
    draws = bootstrap_means(scores[metrics].to_numpy(), scores.weight.to_numpy(), people)
    intervals = dict(zip(metrics, interval(draws).T.tolist(), strict=True))
    return mean_scores(scores[["weight", *metrics]]).to_dict() | {"intervals": intervals}


def bootstrap_means(
    values: np.ndarray, weight: np.ndarray, people: np.ndarray, draws: int = 1000, seed: int = 0
) -> np.ndarray:
    """(draws, columns) weighted means of the (sessions, columns) `values`, resampling whole people.

    All columns see the same draws, so the difference between two columns is a paired comparison.
    """
    weighted = np.column_stack([values * weight[:, None], weight])
    totals = pd.DataFrame(weighted).groupby(people).sum().to_numpy()
    random = np.random.default_rng(seed)
    size = len(totals)
    if size > _NORMAL_ABOVE:  # sums over so many people are normal, and far quicker to draw as such
        covariance = size * np.cov(totals, rowvar=False)
        sums = random.multivariate_normal(
            totals.sum(axis=0), covariance, draws, check_valid="ignore"
        )
        return sums[:, :-1] / sums[:, -1:]
    at_once = max(1, _PICKS_AT_ONCE // size)
    blocks = []
    for first in range(0, draws, at_once):
        count = min(at_once, draws - first)
        picks = random.integers(size, size=(count, size)) + size * np.arange(count)[:, None]
        times_drawn = np.bincount(picks.ravel(), minlength=count * size).reshape(count, size)
        blocks.append(times_drawn @ totals)
    sums = np.concatenate(blocks)
    return sums[:, :-1] / sums[:, -1:]


def interval(draws: np.ndarray) -> np.ndarray:
    """The lower and upper ends of the central 95% of bootstrap draws."""
    return np.quantile(draws, [0.025, 0.975], axis=0)
