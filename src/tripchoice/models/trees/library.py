"""XGBoost, imported on first use, unless it is a release that would give wrong probabilities in silence."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tripchoice.errors import TripchoiceError

# Since 3.1 the base score is saved as a list. Earlier releases cannot read that, and take 0.5 without a word.
_OLDEST = (3, 1)


@cache
def _checked() -> ModuleType:
    module = import_module("xgboost")
    if tuple(int(part) for part in module.__version__.split(".")[:2]) < _OLDEST:
        raise TripchoiceError(
            f"XGBoost {module.__version__} misreads saved trees. Upgrade it to 3.1 or later."
        )
    return module


class _OnFirstUse:
    def __getattr__(self, name: str) -> Any:
        return getattr(_checked(), name)


if TYPE_CHECKING:
    import xgboost
else:
    xgboost = _OnFirstUse()

__all__ = ["xgboost"]
