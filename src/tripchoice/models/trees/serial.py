"""Trees that score a few offers at a time.

On one search, two thirds of the time of XGBoost's `inplace_predict` goes on preparing the call. So this prepares it
once, and calls XGBoost's C interface itself.
"""

import ctypes
import json
import math
import threading

import numpy as np

from tripchoice.models.trees.library import xgboost

_MARGINS = {"type": 1, "training": False, "missing": math.nan, "strict_shape": False, "cache_id": 0}
_OF_ALL_TREES = json.dumps(_MARGINS | {"iteration_begin": 0, "iteration_end": 0}).encode()
_ARRAY = b'{"data":[%d,true],"shape":[%d,%d],"typestr":"<f4","version":3}'

_of_thread = threading.local()


class SerialTrees:
    """Saved trees on one thread, since starting more would cost more than they save."""

    def __init__(self, trees: np.ndarray) -> None:
        self._booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(trees))

    def margins(self, features: np.ndarray) -> np.ndarray:
        """The sum of the trees for each row of (offers, features)."""
        core = xgboost.core
        if not hasattr(_of_thread, "proxy"):
            _of_thread.proxy = core._ProxyDMatrix()
        rows = np.ascontiguousarray(features, "<f4")
        shape, dimensions, result = ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_void_p()
        status = core._LIB.XGBoosterPredictFromDense(
            self._booster.handle,
            _ARRAY % (rows.ctypes.data, *rows.shape),
            _OF_ALL_TREES,
            _of_thread.proxy.handle,
            *map(ctypes.byref, (shape, dimensions, result)),
        )
        core._check_call(status)
        return np.frombuffer(ctypes.string_at(result, 4 * len(rows)), np.float32).astype(np.float64)
