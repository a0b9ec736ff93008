"""Which column of a table means what. `Layout`, beside `ChoiceSets`, adds the reading of a table."""

from collections.abc import Container, Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from tripchoice.choice.columns import Category, Column
from tripchoice.config import Settings

NUMERIC_ROLES = (
    "price",
    "duration",
    "stops",
    "stay",
    "departure",
    "arrival",
    "return_departure",
    "instrument",
)
TimeUnit = Literal["hours", "minutes", "seconds"]
_UNITS_PER_DAY = {"hours": 24, "minutes": 1_440, "seconds": 86_400}
_USUAL_NAMES = {
    "price": ("price", "fare", "cost", "total_price", "totalprice"),
    "duration": ("duration", "trip_minutes", "elapsed_time", "travel_time", "time", "minutes"),
}


class Schema(Settings):
    """The columns of a long choice table, with a row per offer."""

    session: str
    choice: str | None = None
    fractions: Literal["shares", "doubt"] = "shares"
    """What a choice split between offers means: shares of many travellers, or doubt about which offer one booked."""
    features: tuple[str, ...] = ()
    """Columns that describe the offer. A column that has a role below is a feature without being listed."""
    context: tuple[str, ...] = ()
    """Columns that describe the traveller or the search."""
    labels: tuple[str, ...] = ()
    """Columns of the offer that get no coefficient, for nests, formulas and grouping."""
    categorical: tuple[str, ...] = ()
    """Columns that are categories even where they look like numbers."""
    known_before_choice: tuple[str, ...] = ()
    """Features that single out the chosen offer and yet are no leak."""
    weight: str | None = None
    """A sampling weight. Only the ratios between sessions count."""
    copies: str | None = None
    """How many identical sessions each one stands for."""
    no_purchase: bool = False
    """Whether a session with no chosen offer chose to book nothing. If not, such a session is left out."""
    search_weight: str | None = None
    """A column that only tables with unbooked searches have. There it is the `weight`, and sets `no_purchase`."""
    clicks: str | None = None
    """A weaker signal than the choice, marked as it is. Training learns from it, and scoring never reads it."""
    history: tuple[str, ...] = ()
    """Columns that say who is choosing, such as a traveller and a company, for features from their earlier sessions."""
    earlier_choice: str | None = None
    """For scoring, where `choice` is unset: the column from which `history` learns what was chosen before."""
    panel: str | None = None
    time: str | None = None
    travel_date: str | None = None
    """A column of dates, or a context column that counts the days from `time`. Conversion may differ by it."""
    market: tuple[str, ...] = ()
    position: str | None = None
    """Where the offer was displayed: a control in training, held equal when ranking."""
    currency: str | None = None
    """The column that names the currency of each price."""
    priced_in: str | None = None
    """The currency that prices must be in. Unset: the one that the training data has."""
    rates: dict[str, PositiveFloat] = Field(default_factory=dict)
    """What one unit of each other currency is worth in `priced_in`."""

    price: str | None = None
    instrument: str | None = None
    """A number that moves the price and not the offer's appeal. Models then correct for fares that follow demand."""
    duration: str | None = None
    duration_unit: TimeUnit = "minutes"
    stops: str | None = None
    stops_are_flights: bool = False
    """Whether the column of `stops` counts flights, so that a nonstop has 1, or 2 with its return."""
    stay: str | None = None
    """In minutes."""
    carrier: str | None = None
    carrier_separator: str | None = None
    """Where the carrier column lists one carrier per flight, the first one counts."""
    departure: str | None = None
    arrival: str | None = None
    return_departure: str | None = None
    clock_unit: TimeUnit = "minutes"
    """The unit of the three times of day, counted from midnight."""

    optional: tuple[str, ...] = ()
    """Columns that a table may lack."""
    encoding: str | None = None
    """Of text files that are not Unicode, such as cp1251."""
    engineered: bool = True
    """Whether logits derive features from the roles and shrink their estimates, unless told otherwise."""

    @field_validator(
        "features",
        "context",
        "labels",
        "categorical",
        "market",
        "history",
        "optional",
        "known_before_choice",
        mode="before",
    )
    @classmethod
    def _allow_one_name(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("priced_in")
    @classmethod
    def _upper_case_currency(cls, code: str | None) -> str | None:
        return code and code.strip().upper()

    @field_validator("rates")
    @classmethod
    def _upper_case_currencies(cls, rates: dict[str, float]) -> dict[str, float]:
        return {code.strip().upper(): rate for code, rate in rates.items()}

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not self.offer_columns:
            raise ValueError("name at least one feature")
        if self.choice in (*self.offer_columns, *self.context):
            raise ValueError(
                f"'{self.choice}' is the choice, so it cannot also be a feature or context"
            )
        if self.clicks and self.clicks in (self.choice, *self.offer_columns, *self.context):
            raise ValueError(
                f"'{self.clicks}' holds the clicks, so it cannot also be the choice, a feature or context"
            )
        if {self.session, self.choice} & set(self.history):
            raise ValueError("`history` names who is choosing, and not the session or the choice")
        others = [*self.features, *self.context, self.price]
        if self.instrument and self.instrument in others:
            raise ValueError(
                f"'{self.instrument}' is the instrument, so it cannot also be a feature or context"
            )
        if self.rates and not (self.currency and self.priced_in):
            raise ValueError(
                "rates need `currency`, the column that names it, and `priced_in`, the one to convert to"
            )
        return self

    def with_rates(self, rates: Mapping[str, float]) -> Self:
        """The layout with more rates.

        Args:
            rates: what one unit of each currency is worth in the layout's own.

        Returns:
            A copy, or the layout itself if there are no rates to add.

        Raises:
            InputError: a rate is not above 0, or the layout has no currency to convert from or to.
        """
        if not rates:
            return self
        return self.parse(self.model_dump() | {"rates": self.rates | dict(rates)}, "The rates")

    def for_columns(self, columns: Container[str]) -> Self:
        """The layout as it applies to a table, which keeps unbooked searches if it has the `search_weight`.

        Args:
            columns: the names of the table's columns.

        Returns:
            A copy, or the layout itself if nothing changes.
        """
        if self.search_weight is None or self.search_weight not in columns:
            return self
        changes = {"no_purchase": True, "weight": self.search_weight, "search_weight": None}
        return self.model_copy(update=changes)

    @property
    def date_column(self) -> str | None:
        """The `travel_date`, if it holds dates and not a count of days."""
        return None if self.travel_date in self.context else self.travel_date

    @cached_property
    def numeric_roles(self) -> list[str]:
        """The columns of the price, the duration and the other roles that are numbers."""
        return _named(*(getattr(self, role) for role in NUMERIC_ROLES))

    @cached_property
    def offer_columns(self) -> list[str]:
        """The columns that describe an offer."""
        return _named(*self.features, *self.numeric_roles, self.carrier, *self.labels)

    @property
    def label_columns(self) -> list[str]:
        """The labels that are not also features."""
        features = (*self.features, *self.numeric_roles, self.carrier)
        return [name for name in self.labels if name not in features]

    @property
    def choosers(self) -> list[str]:
        """The columns of `history` that are ids and nothing else."""
        others = (*self.context, *self.offer_columns, *self.market)
        return [name for name in self.history if name not in others]

    @cached_property
    def text_columns(self) -> list[str]:
        """The columns that are read as text, whatever they look like."""
        return _named(*self.categorical, *self.market, self.carrier, self.currency, *self.choosers)

    @property
    def search_columns(self) -> list[str]:
        """The columns that have one value for a search, and so tell two searches apart."""
        named = _named(*self.context, *self.market, self.time)
        return [column for column in named if column not in self.offer_columns]

    @cached_property
    def required_columns(self) -> list[str]:
        """What a table needs in order to be scored."""
        named = _named(
            self.session, *self.offer_columns, *self.context, *self.market, *self.history
        )
        return [column for column in named if column not in (*self.optional, self.instrument)]

    @property
    def columns(self) -> list[str]:
        """Every column that is named."""
        choice = [self.choice, self.weight, self.search_weight, self.copies]
        others = [self.panel, self.time, self.travel_date, self.position, self.currency]
        others += [self.clicks, self.earlier_choice, *self.history]
        return _named(
            self.session, *self.offer_columns, *self.context, *self.market, *choice, *others
        )

    @property
    def day_length(self) -> int:
        """A day, in the unit of the times of day."""
        return _UNITS_PER_DAY[self.clock_unit]

    @property
    def hour_length(self) -> float:
        """An hour, in the unit of the duration."""
        return _UNITS_PER_DAY[self.duration_unit] / 24

    def find_role(self, role: str, features: Mapping[str, Column]) -> str | None:
        """The column that has a role, or else a numeric feature with one of the usual names for it.

        Args:
            role: `price` or `duration`.
            features: the columns to choose from.

        Returns:
            The column's name, or None if there is none.
        """
        if getattr(self, role):
            return getattr(self, role)
        numeric = [name for name, column in features.items() if not isinstance(column, Category)]
        named = {name.lower(): name for name in numeric if name != self.instrument}
        return next((named[name] for name in _USUAL_NAMES[role] if name in named), None)


def _named(*columns: str | None) -> list[str]:
    """The columns that are set, each once."""
    return list(dict.fromkeys(filter(None, columns)))
