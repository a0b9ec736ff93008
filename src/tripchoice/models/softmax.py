"""The softmax along one axis of an array. `Groups` has the one within sessions."""

import numpy as np


def log_softmax(logits: np.ndarray, axis: int = 0) -> np.ndarray:
    """The log of the softmax along an axis, without overflow. SciPy's would cost more to import than a small fit."""
    centred = logits - logits.max(axis=axis, keepdims=True)
    return centred - np.log(np.exp(centred).sum(axis=axis, keepdims=True))


def log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """The log of the sum of exponentials along the first axis, without overflow."""
    peak = logs.max(axis=0)
    return peak + np.log(np.exp(logs - peak).sum(axis=0))
