"""The sample that a family learns from where all the sessions would not fit in memory."""

import warnings

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import sample_draws
from tripchoice.errors import SampleWarning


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


def report_sample(learner: str, sample: ChoiceSets, whole: ChoiceSets) -> dict[str, int]:
    """Warn that `learner` gets only a sample, and give the sizes for its model to keep."""
    warnings.warn(
        f"{learner} learns from a sample of {len(sample):,} of the {len(whole):,} sessions, to keep within bounds of "
        "memory and time.",
        SampleWarning,
        stacklevel=5,
    )
    return {"sessions": len(sample), "of": len(whole)}
