"""Which column of a table means what."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import field_validator, model_validator

from tripchoice.config import Settings

if TYPE_CHECKING:
    import pandas as pd

    from tripchoice.choice.sets import ChoiceSets

NUMERIC_ROLES = ("price", "duration", "stops", "stay", "departure", "arrival", "return_departure", "instrument")
_UNITS_PER_DAY = {"hours": 24, "minutes": 1_440, "seconds": 86_400}


class Layout(Settings):
    """The columns of a long choice table, with a row per offer."""

    session: str
    choice: str | None = None
    features: tuple[str, ...] = ()
    """Columns that describe the offer. A column that has a role below is a feature without being listed."""
    context: tuple[str, ...] = ()
    """Columns that describe the traveller or the search."""
    categorical: tuple[str, ...] = ()
    """Columns that are categories even where they look like numbers."""
    weight: str | None = None
    panel: str | None = None
    time: str | None = None
    market: tuple[str, ...] = ()
    position: str | None = None
    """Where the offer was displayed: a control in training, held equal when ranking."""
    currency: str | None = None

    price: str | None = None
    instrument: str | None = None
    """A number that moves the price and not the offer's appeal. Models then correct for fares that follow demand."""
    duration: str | None = None
    """In minutes, as is `stay`."""
    stops: str | None = None
    stay: str | None = None
    carrier: str | None = None
    carrier_separator: str | None = None
    """Where the carrier column lists one carrier per flight, the first one counts."""
    departure: str | None = None
    arrival: str | None = None
    return_departure: str | None = None
    clock_unit: Literal["hours", "minutes", "seconds"] = "minutes"
    """The unit of the three times of day, counted from midnight."""

    optional: tuple[str, ...] = ()
    """Columns that a table may lack."""
    engineered: bool = True
    """Whether logits derive features from the roles and shrink their estimates, unless told otherwise."""

    @field_validator("features", "context", "categorical", "market", "optional", mode="before")
    @classmethod
    def _allow_one_name(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not self.offer_columns:
            raise ValueError("name at least one feature")
        if self.choice in (*self.offer_columns, *self.context):
            raise ValueError(f"'{self.choice}' is the choice, so it cannot also be a feature or context")
        others = [*self.features, *self.context, self.price]
        if self.instrument and self.instrument in others:
            raise ValueError(f"'{self.instrument}' is the instrument, so it cannot also be a feature or context")
        return self

    @property
    def numeric_roles(self) -> list[str]:
        return [column for role in NUMERIC_ROLES if (column := getattr(self, role))]

    @property
    def offer_columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.features, *self.numeric_roles, self.carrier])))

    @property
    def text_columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.categorical, *self.market, self.carrier, self.currency])))

    @property
    def required_columns(self) -> list[str]:
        """What a table needs in order to be scored."""
        named = dict.fromkeys([self.session, *self.offer_columns, *self.context, *self.market])
        return [column for column in named if column not in (*self.optional, self.instrument)]

    @property
    def columns(self) -> list[str]:
        others = [self.choice, self.weight, self.panel, self.time, self.position, self.currency]
        named = [self.session, *self.offer_columns, *self.context, *self.market, *others]
        return list(dict.fromkeys(filter(None, named)))

    @property
    def day_length(self) -> int:
        return _UNITS_PER_DAY[self.clock_unit]

    def sets(self, table: "pd.DataFrame | Mapping[str, Any]") -> "ChoiceSets":
        """Choice sets from a DataFrame, or from a mapping of column names to arrays or lists."""
        from tripchoice.choice.building import build_sets

        return build_sets(table, self)
