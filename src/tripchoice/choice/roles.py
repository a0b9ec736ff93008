"""Which features are the price and the duration, and which columns a model has added."""

from dataclasses import replace

from tripchoice.choice.sets import ChoiceSets

RESIDUAL = "unobserved_appeal"
"""The feature that a control function adds."""
EFFECT = " (shrunk effect)"
"""How the name of a column of effects ends."""


def effect_column(*ids: str) -> str:
    """The name of the column that holds the effects of a term's levels, or of the pairs of two terms' levels."""
    return " by ".join(ids) + EFFECT


def role_column(sets: ChoiceSets, role: str) -> str | None:
    """The layout's `price` or `duration`, or else a numeric feature with one of the usual names for it."""
    return sets.layout.find_role(role, sets.features)


def with_sorted_columns(sets: ChoiceSets) -> ChoiceSets:
    """The sets with the price first, then the duration, and the other columns by name."""
    first = (role_column(sets, "price"), sets.layout.duration)
    order = sorted(sets.features, key=lambda name: ([name != role for role in first], name))
    if order == [*sets.features] and sorted(sets.context) == [*sets.context]:
        return sets  # with the terms that have been derived from them
    features = {name: sets.features[name] for name in order}
    return replace(sets, features=features, context=dict(sorted(sets.context.items())))
