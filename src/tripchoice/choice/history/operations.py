"""The operations that compare an offer with what its chooser took before. Saved models name them.

Each gives a stranger the value of an ordinary traveller, and moves from it as that chooser's choices add up.
"""

from typing import Any

import numpy as np

from tripchoice.choice.columns import as_category
from tripchoice.choice.history.record import level_digests
from tripchoice.choice.history.timeline import Timeline, signal_name
from tripchoice.choice.operations import Call, Trait, derive, operation
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError

_RAMP_WIDTH = 4  # standard deviations


def earlier(sets: ChoiceSets, chooser: str) -> tuple[Timeline, np.ndarray, np.ndarray]:
    """The timeline, and where each session's earlier choices start and stop in it."""
    past = sets.past
    if past is None or past.memory is None:
        raise InputError("Terms of `history` need the sets that a model's `sets_from` gives.")
    timeline = past.memory.timeline(past.record, chooser)
    return timeline, timeline.start[past.at], timeline.stop[past.at]


@operation(Trait.HISTORY)
def history_length(sets: ChoiceSets, chooser: str) -> np.ndarray:
    """log(1 + the number of earlier choices)."""
    _, start, stop = earlier(sets, chooser)
    return sets.groups.spread(np.log1p(stop - start, dtype=np.float32))


@operation()
def digests_of(sets: ChoiceSets, column: str) -> np.ndarray:
    return level_digests(sets.features[column])


@operation(Trait.HISTORY)
def history_count(sets: ChoiceSets, chooser: str, column: str, latest: int) -> np.ndarray:
    """How many of the latest choices were of this offer's level."""
    timeline, start, stop = earlier(sets, chooser)
    ends = sets.groups.spread(np.array([np.maximum(start, stop - latest), stop]))
    counts = timeline.times_chosen(column, derive(sets, "digests_of", column), *ends)
    return counts.astype(np.float32)


@operation(Trait.HISTORY)
def history_lift(
    sets: ChoiceSets, chooser: str, column: str, latest: int, other: float, *priors: Any
) -> np.ndarray:
    """log(1 + that count / a prior count): how much a Dirichlet prior's chance of the level has been raised.

    `priors` are levels and their counts in turn, and `other` is the count of any other level.
    """
    category = as_category(sets.features[column])
    prior = np.array([*priors[1::2], other], np.float32)[category.recode(priors[::2])]
    return np.log1p(derive(sets, "history_count", chooser, column, latest) / prior)


@operation(Trait.HISTORY)
def history_lean(
    sets: ChoiceSets, chooser: str, column: str, usual: float, prior: float
) -> np.ndarray:
    """How much higher in their sessions the chooser's values have been than is `usual`, shrunk by `prior` choices."""
    timeline, start, stop = earlier(sets, chooser)
    total, count = timeline.sum_and_count(signal_name("lean", column), start, stop)
    return sets.groups.spread(((total - count * usual) / (count + prior)).astype(np.float32))


@operation(Trait.HISTORY | Trait.ROUNDS_BY_ORDER | Trait.READS_RIVALS)
def history_taste(sets: ChoiceSets, chooser: str, column: str, *lean: float) -> np.ndarray:
    """The offer's value above its session's mean, times that lean."""
    return derive(sets, "above_mean", column) * derive(sets, "history_lean", chooser, column, *lean)


@operation(Trait.HISTORY)
def history_dislike(
    sets: ChoiceSets, chooser: str, column: str, amount: Call, deviation: float, *lean: float
) -> np.ndarray:
    """An amount, times 0 to 1 for how much the chooser has avoided the column. So it is monotone as the amount is."""
    leans = derive(sets, "history_lean", chooser, column, *lean)
    return derive(sets, *amount) * np.clip(0.5 - leans / np.float32(_RAMP_WIDTH * deviation), 0, 1)


@operation(Trait.HISTORY)
def history_clock(
    sets: ChoiceSets, chooser: str, column: str, day: int, cos: float, sin: float, prior: float
) -> np.ndarray:
    """The shrunk mean cosine between this time of day and those chosen before, beyond the usual `cos` and `sin`."""
    timeline, start, stop = earlier(sets, chooser)
    nearness = np.zeros(sets.n_offers, np.float32)
    for wave, usual in (("cos", cos), ("sin", sin)):
        total, count = timeline.sum_and_count(signal_name(f"{wave} {day}", column), start, stop)
        pull = sets.groups.spread((total - count * usual) / (count + prior))
        nearness += pull * derive(sets, "harmonic", wave, 1, column, day)
    return nearness
