"""Hashes that stand for levels and ids. Saved models hold them in place of the text, so they must never change."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def level_keys(levels: Sequence[str] | np.ndarray) -> np.ndarray:
    """64 bits for each text, as it is spelt."""
    return pd.util.hash_array(np.asarray(levels, dtype=object), categorize=False)


def combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A key for each pair of keys."""
    return first * _MIXER + second
