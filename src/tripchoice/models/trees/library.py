"""XGBoost, unless it is a release that would give wrong probabilities in silence."""

import xgboost

from tripchoice.errors import TripchoiceError

# Since 3.1 the base score is saved as a list. Earlier releases cannot read that, and take 0.5 without a word.
_OLDEST = (3, 1)

if tuple(int(part) for part in xgboost.__version__.split(".")[:2]) < _OLDEST:
    raise TripchoiceError(f"XGBoost {xgboost.__version__} misreads saved trees. Upgrade it to 3.1 or later.")

__all__ = ["xgboost"]
