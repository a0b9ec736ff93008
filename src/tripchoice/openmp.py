"""On macOS, XGBoost and PyTorch each load their own OpenMP runtime, and a process that has both can crash.

The crash is in the runtimes' worker threads, in either order of import (dmlc/xgboost issues 7518 and 11500).
"""

import os
import sys
from importlib.util import find_spec

_THREADS = "OMP_NUM_THREADS"
_SET_BY_US = "TRIPCHOICE_LIMITED_OPENMP"


def limit_threads() -> None:
    """Start no OpenMP workers where the runtimes could meet, unless the user chose a number. Call before they load."""
    if sys.platform == "darwin" and _THREADS not in os.environ and find_spec("torch"):
        os.environ[_THREADS] = "1"
        os.environ[_SET_BY_US] = "1"


def allow_threads() -> None:
    """Undo `limit_threads`, in a process that will load only one of the two."""
    if os.environ.pop(_SET_BY_US, None):
        os.environ.pop(_THREADS, None)
