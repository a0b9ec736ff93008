"""The softmax along one axis of an array. `Groups` has the one within sessions."""

import numpy as np


def log_softmax(logits: np.ndarray, axis: int = 0) -> np.ndarray:
    """The log of the softmax along an axis, without overflow. SciPy's would cost more to import than a small fit."""
    centred = logits - logits.max(axis=axis, keepdims=True)
    return centred - np.log(np.exp(centred).sum(axis=axis, keepdims=True))
