"""Which features are the price and the duration."""

from collections.abc import Mapping

from tripchoice.choice.columns import Category, Column
from tripchoice.choice.layout import Layout
from tripchoice.choice.sets import ChoiceSets

RESIDUAL = "unobserved_appeal"
"""The feature that a control function adds."""
_USUAL_NAMES = {
    "price": ("price", "fare", "cost", "total_price", "totalprice"),
    "duration": ("duration", "trip_minutes", "elapsed_time", "travel_time", "time", "minutes"),
}


def role_column(sets: ChoiceSets, role: str) -> str | None:
    """The layout's `price` or `duration`, or else a numeric feature with one of the usual names for it."""
    return find_role(sets.layout, sets.features, role)


def find_role(layout: Layout, features: Mapping[str, Column], role: str) -> str | None:
    """As `role_column`, for features that are not yet in sets."""
    if getattr(layout, role):
        return getattr(layout, role)
    numeric = [name for name, column in features.items() if not isinstance(column, Category)]
    named = {name.lower(): name for name in numeric if name != layout.instrument}
    return next((named[name] for name in _USUAL_NAMES[role] if name in named), None)
