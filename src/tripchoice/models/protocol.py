"""What every model offers, whether it ranks flights or hotels. The pipeline, drift and the registry need no more."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from tripchoice.choice.layout import Layout
from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.settings import Between
from tripchoice.models.storage import Stored


class Model(Stored):
    """Gives each offer of a session a utility, whose softmax is the probability of being chosen."""

    search_space: ClassVar[Mapping[str, Between | Sequence[Any]]] = {}
    """For each setting that tuning may change, a range or a list of values."""
    calibrated_by_fit: ClassVar[bool] = False
    """Whether its confidence comes from the likelihood of all its training data, and not from a held-out part."""

    layout_: Layout
    profile_: dict[str, Any]
    """A summary of the training data. A part of another model has none."""

    @property
    def needs_context(self) -> bool:
        """Whether its utilities depend on the context columns."""
        return True

    def sets_from(self, table: Any) -> ChoiceSets:
        """A table's sessions, ready for this model."""
        raise NotImplementedError

    def utilities(self, sets: ChoiceSets, *, as_displayed: bool = False) -> np.ndarray:
        """A utility per offer, in the order of `sets`."""
        raise NotImplementedError
