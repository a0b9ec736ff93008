"""Which features are the price and the duration."""

from tripchoice.choice.sets import ChoiceSets

RESIDUAL = "unobserved_appeal"
"""The feature that a control function adds."""


def role_column(sets: ChoiceSets, role: str) -> str | None:
    """The layout's `price` or `duration`, or else a numeric feature with one of the usual names for it."""
    return sets.layout.find_role(role, sets.features)
