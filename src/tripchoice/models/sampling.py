"""The sample that a family learns from where all the sessions would not fit in memory."""

import warnings

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import sample_draws
from tripchoice.errors import SampleWarning

FEWEST_RIVALS = 3


def sample_within(searches: ChoiceSets, most_offers: float) -> ChoiceSets:
    """Whole people whose booked sessions have about `most_offers` offers in all, or else the sets themselves."""
    if searches.n_offers <= most_offers:
        return searches
    share = most_offers / searches.groups.sizes[searches.choice_weight > 0].sum()
    kept = sample_draws(searches) < share
    return searches if kept.all() else searches.take(kept)


def sample_by_market(sets: ChoiceSets, most_offers: float) -> ChoiceSets:
    """As `sample_within`, taken from the largest markets alone, since the small ones need all that they have."""
    if sets.n_offers <= most_offers:
        return sets
    offers = np.bincount(sets.markets.codes, sets.groups.sizes)
    rising = np.sort(offers)
    # Where the smaller markets are kept whole, the others share equally what is left.
    quota = ((most_offers - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)).max()
    return sets.take(sample_draws(sets) < quota / offers[sets.markets.codes])


def sample_rivals(sets: ChoiceSets, most_offers: int) -> np.ndarray | None:
    """A mask of every chosen offer and of some others, or None if all of them number no more than `most_offers`.

    A session's rivals have equal chances, under which a logit stays consistent (McFadden, 1978). That takes one
    choice, so other sessions keep all their offers. The draws depend on the order of the rows.
    """
    if sets.n_offers <= most_offers:
        return None
    is_chosen = sets.choices > 0
    rivals = max(most_offers / len(sets) - 1, FEWEST_RIVALS)
    has_one_choice = np.add.reduceat(is_chosen, sets.groups.starts, dtype=np.int32) == 1
    chance = np.where(has_one_choice, rivals / (sets.groups.sizes - 1).clip(1), 1).astype(
        np.float32
    )
    draws = np.random.default_rng(0).random(sets.n_offers, dtype=np.float32)
    return is_chosen | (draws < sets.groups.spread(chance))


def report_sample(learner: str, sample: ChoiceSets, whole: ChoiceSets) -> dict[str, int]:
    """Warn that `learner` gets only a sample, and give the sizes for its model to keep."""
    warnings.warn(
        f"{learner} learns from a sample of {len(sample):,} of the {len(whole):,} sessions, to keep within bounds of "
        "memory and time.",
        SampleWarning,
        stacklevel=5,
    )
    return {"sessions": len(sample), "of": len(whole)}
