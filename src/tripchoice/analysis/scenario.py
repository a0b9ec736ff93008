"""A scenario: changes to the offers, as a small YAML file states them."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from tripchoice.config import Settings, read_yaml

Value = Annotated[
    str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)
]


class Range(Settings):
    min: Value | None = None
    max: Value | None = None


def _as_condition(value: Any) -> Any:
    if isinstance(value, dict):
        return Range.parse(value, "range")
    return value if isinstance(value, list | tuple | Range) else [value]


def _without_percent_sign(value: Any) -> Any:
    return value.removesuffix("%").strip() if isinstance(value, str) else value


class Change(Settings):
    """Columns go by their own names or by their roles, such as `carrier`, `price`, `departure` and `market`."""

    where: dict[str, Annotated[list[Value] | Range, BeforeValidator(_as_condition)]] = Field(
        default_factory=dict
    )
    """Which offers: a value, a list of values or a range for each column. Empty means all."""
    price_percent: (
        Annotated[FiniteFloat, Field(ge=-100), BeforeValidator(_without_percent_sign)] | None
    ) = None
    price_amount: FiniteFloat | None = None
    retime_minutes: FiniteFloat | None = None
    set: dict[str, Value] | None = None
    remove: bool = False
    add: dict[str, Value] | None = None
    """Each session gains a copy of the cheapest offer that `where` finds in it, with these values."""

    @model_validator(mode="after")
    def _check_actions(self) -> Self:
        edits = [self.price_percent, self.price_amount, self.retime_minutes, self.set]
        if any(edit is not None for edit in edits) + self.remove + (self.add is not None) != 1:
            raise ValueError(
                "a change needs price_percent, price_amount, retime_minutes or set; or else remove or add on its own"
            )
        return self


class Scenario(Settings):
    """Changes to the offers, for `what_if`."""

    name: str = ""
    changes: list[Change] = Field(min_length=1, max_length=1_000)
    """Applied in order, so a change sees the result of those before it."""

    @classmethod
    def from_yaml(cls, path: str | Path) -> Self:
        """Values are read as text, so that the carrier NO is no boolean and 17:30 no number.

        Args:
            path: of a YAML file.

        Returns:
            The scenario.

        Raises:
            InputError: the file cannot be read, or is no scenario.
        """
        return cls.parse(read_yaml(path, as_text=True), path)

    @property
    def columns(self) -> list[str]:
        """Those that `where` names."""
        return [name for change in self.changes for name in change.where]
