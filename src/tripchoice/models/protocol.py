"""What every model offers, whether it ranks flights or hotels. The pipeline, drift and the registry need no more."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tripchoice.choice.files import read_sets
from tripchoice.choice.possible import Rule
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.errors import InputError
from tripchoice.models.settings import Between
from tripchoice.models.storage import Stored


class Model(Stored, ABC):
    """Gives each offer of a session a utility, whose softmax is the probability of being chosen."""

    domain: ClassVar[str] = ""
    """What it ranks: "" for any table of offers, or "hotels". Each domain has its own names for families."""
    search_space: ClassVar[Mapping[str, Between | Sequence[Any]]] = {}
    """For each setting that tuning may change, a range or a list of values."""
    calibrated_by_fit: ClassVar[bool] = False
    """Whether its confidence comes from the likelihood of all its training data, and not from a held-out part."""

    layout_: Layout
    profile_: dict[str, Any]
    """A summary of the training data. A part of another model has none."""

    @classmethod
    def check_definition(cls) -> None:
        """Check that this class can be a family.

        Raises:
            InputError: it lacks a method, has an `__init__` of its own, or has settings of the wrong class.
        """
        if inspect.isabstract(cls):
            raise InputError(
                f"{cls.__name__} needs the method {min(cls.__abstractmethods__)}. Write it, or check its spelling."
            )
        if inspect.getfullargspec(cls.__init__).varkw is None:
            raise InputError(
                f"{cls.__name__} has an __init__ of its own. Remove it, put its arguments in a class "
                f"{cls.__name__}Settings(ModelSettings), and write `settings: {cls.__name__}Settings` in the family."
            )
        for ancestor in cls.__mro__:
            inherited = getattr(ancestor, "settings_type", object)
            if not issubclass(cls.settings_type, inherited):
                raise InputError(
                    f"The settings of {cls.__name__} must derive from {inherited.__name__}."
                )

    def check_settings(self) -> None:
        """Raise an InputError for whatever can be seen to be wrong before any data is read."""

    @property
    def family(self) -> str:
        """The name that the command line and params.yaml have for its class."""
        return self.name.removeprefix(f"{self.domain}.")

    @property
    def pooled(self) -> "Model":
        """The model that serves all markets: itself, unless it has one for each."""
        return self

    @property
    def optimism(self) -> float:
        """How much surer of itself it is known to be than new sessions will bear out, in nats; below 0 if modest."""
        return 0.0

    def calibrated_on(self, people: int) -> float:
        """How many people set its confidence. Small tables are cross-validated.

        Args:
            people: how many it learnt from.

        Returns:
            Their number, which need not be whole.
        """
        if self.calibrated_by_fit:
            return people
        return max(people / 10, min(people, 5_000) / 3)

    @property
    def needs_context(self) -> bool:
        """Whether its utilities depend on the context columns."""
        return True

    @contextmanager
    def _learning(self) -> Iterator[None]:
        """Around a fit, which starts afresh and leaves nothing behind if it fails."""
        self._forget()
        try:
            yield
        except BaseException:
            self._forget()
            raise

    @property
    def offer_rules(self) -> list[Rule]:
        """What an offer must be like for the model to score it."""
        return []

    def read_sets(
        self,
        path: str | Path,
        rates: Mapping[str, float] | None = None,
        encoding: str | None = None,
    ) -> ChoiceSets:
        """Read a table as the model's training data was read.

        Args:
            path: a file, a folder or a glob.
            rates: what one unit of each other currency is worth in the model's.
            encoding: that of text files that are not in Unicode.

        Returns:
            Its sessions.

        Raises:
            InputError: the table cannot be read, or lacks a column.
        """
        layout = self.layout_.with_rates(rates or {})
        return read_sets(path, layout.model_copy(update={"encoding": encoding}))

    def checked_sets(self, table: Any) -> ChoiceSets:
        """A table's sessions, unless they are so unlike the training data that a server would refuse them.

        Args:
            table: ChoiceSets, or a table of the kind that the model learnt from.

        Returns:
            The sessions.
        """
        return self.sets_from(table)

    @abstractmethod
    def predict_proba(self, table: Any, /) -> np.ndarray:
        """The probability that each offer is chosen."""

    @abstractmethod
    def sets_from(self, table: Any) -> ChoiceSets:
        """A table's sessions, ready for this model."""

    @abstractmethod
    def utilities(self, sets: ChoiceSets, *, as_displayed: bool = False) -> np.ndarray:
        """A utility per offer, in the order of `sets`."""


def load_model(path: str | Path) -> Model:
    """Open a saved model of any family and of any earlier format. A class's own `load` gives that class's type.

    Args:
        path: a file that `save` wrote.

    Returns:
        The fitted model.

    Raises:
        InputError: the file is missing, damaged or of a newer format, or its family is not registered.
    """
    return Model.load(path)
