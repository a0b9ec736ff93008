"""Terms: the features that a model sees, as data that is saved with it."""

from collections.abc import Iterator
from typing import Any

from pydantic import field_validator

from tripchoice.choice import expressions, rivals  # noqa: F401  # they register operations
from tripchoice.choice.columns import Column
from tripchoice.choice.operations import OPERATIONS, TRAITS, Call, Trait, derive
from tripchoice.choice.sets import ChoiceSets
from tripchoice.config import Settings
from tripchoice.saveable import saveable


@saveable("term")
class Term(Settings):
    """One feature: an operation and its arguments."""

    name: str
    call: Call
    """The operation's name, then its arguments. One that is a tuple is a call itself."""
    sources: tuple[str, ...] = ()
    """The user's columns that it is made from, the main one first."""
    trend: int = 0
    """-1 if utility may only fall with this term for a dearer or longer trip never to gain, 1 if it may only rise."""
    linear: bool = True
    """Whether a logit uses it. Trees and networks use every term."""
    context: bool = False
    """Whether it is the same for all offers of a session."""
    main: bool = False
    """Whether it is the one term that stands for its column, as in interactions with the context."""
    group: str = "numbers"
    """The terms of a group share the strength of an automatic penalty."""

    @field_validator("call", mode="before")
    @classmethod
    def _check_call(cls, call: Any) -> Any:
        if not isinstance(call, list | tuple) or not call or call[0] not in OPERATIONS:
            raise ValueError("a call is a list that starts with the name of an operation")
        for argument in call:
            if not isinstance(argument, str | int | float | list | tuple):
                raise ValueError("the arguments of a call are text, numbers and calls")
        return tuple(
            cls._check_call(part) if isinstance(part, list | tuple) else part for part in call
        )

    def has(self, traits: Trait) -> bool:
        """Test its operation's traits.

        Args:
            traits: one, or several joined by `|`.

        Returns:
            Whether it has any of them.
        """
        return bool(TRAITS[self.call[0]] & traits)

    @property
    def is_absolute(self) -> bool:
        """Whether an offer's value stays the same whatever the other offers of its session are."""
        return not any(Trait.READS_RIVALS in TRAITS[call[0]] for call in _calls(self.call))

    def values(self, sets: ChoiceSets) -> Column:
        """Work the term out.

        Args:
            sets: they keep the result, for other models that ask for it.

        Returns:
            A number or a level for each offer.

        Raises:
            InputError: a column holds text where numbers are needed, or the term is undefined for some offer.
        """
        known = sets.memo.get(self.call)
        return derive(sets, *self.call) if known is None else known

    def named_levels(self) -> Iterator[tuple[str, list[str]]]:
        """The columns whose levels it singles out, each with those levels."""
        for call in _calls(self.call):
            if Trait.NAMES_LEVELS in TRAITS[call[0]] and isinstance(call[1], str):
                yield call[1], list(call[2:])


def _calls(call: Call) -> Iterator[Call]:
    yield call
    for argument in call:
        if isinstance(argument, tuple):
            yield from _calls(argument)
