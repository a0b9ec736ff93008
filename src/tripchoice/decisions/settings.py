"""The decisions that params.yaml asks the report about."""

from typing import Any, Literal

from pydantic import PositiveFloat, PositiveInt

from tripchoice.config import Settings


class PricingSettings(Settings):
    """The arguments of `optimise_prices`."""

    where: dict[str, Any] | None = None
    """Unset: each of the largest carriers in turn."""
    cost: float | str | None = None
    per: Literal["offer", "market", "all"] | None = None
    """Unset: by market, where the layout has markets."""
    bounds: tuple[PositiveFloat, PositiveFloat] | None = None


class ShortlistSettings(Settings):
    """The arguments of `best_assortment`."""

    size: PositiveInt = 15
    value: str | None = None
