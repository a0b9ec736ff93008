"""The linear algebra of one Newton step. Parameters lie along the last axis, so problems can be stacked."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from tripchoice.models.logit.likelihood import Bounds

# The share of a parameter's information that earlier parameters leave unexplained.
_SAFE_PIVOT = 1e-8
_PIVOTS_PER_PARAMETER = 10


def with_eigenvalues(
    matrix: np.ndarray, change: Callable[[np.ndarray], np.ndarray], power: int = 1
) -> np.ndarray:
    """A symmetric matrix, or with power -1 its inverse, with the eigenvalues of its correlation form changed."""
    scale = np.sqrt(np.abs(np.linalg.diagonal(matrix)))
    scale[scale == 0] = 1
    scales = scale[..., None] * scale[..., None, :]
    values, vectors = np.linalg.eigh(matrix / scales)
    return (
        (vectors * change(values)[..., None, :] ** power) @ vectors.swapaxes(-1, -2) * scales**power
    )


def invert(information: np.ndarray) -> np.ndarray:
    """The inverse, with eigenvalues made positive: a step goes uphill even where the likelihood is not concave."""
    with suppress(np.linalg.LinAlgError):
        pivots = np.linalg.diagonal(np.linalg.cholesky(information)) ** 2
        if (pivots > _SAFE_PIVOT * np.linalg.diagonal(information)).all():
            return np.linalg.inv(information)
    return with_eigenvalues(information, lambda values: np.maximum(np.abs(values), 1e-12), power=-1)


def invert_apart(information: np.ndarray, held: np.ndarray) -> np.ndarray:
    """As `invert`, with the held parameters cut off from the rest, whose block is then that of the rest alone."""
    if not held.any():
        return invert(information)
    coupled = ~held[..., None] & ~held[..., None, :]
    return invert(information * (coupled | np.eye(held.shape[-1], dtype=bool)))


def diagonal_blocks(*blocks: np.ndarray) -> np.ndarray:
    """A matrix with these blocks along its diagonal."""
    corners = np.cumsum([(0, 0), *(block.shape for block in blocks)], axis=0)
    matrix = np.zeros(corners[-1])
    for block, (top, left), (bottom, right) in zip(blocks, corners, corners[1:], strict=False):
        matrix[top:bottom, left:right] = block
    return matrix


def newton_target(
    parameters: np.ndarray, gradient: np.ndarray, inverse: np.ndarray, bounds: Bounds
) -> np.ndarray:
    """The top, within the bounds, of the quadratic that has this gradient and this inverse information."""
    target = parameters + (inverse @ gradient[..., None])[..., 0]
    outside = (target < bounds.lower) | (target > bounds.upper)
    if outside.any():
        lower, upper, _ = np.broadcast_arrays(*bounds, target)
        for problem in map(tuple, np.argwhere(outside.any(axis=-1))):
            target[problem] = _project(
                target[problem], inverse[problem], Bounds(lower[problem], upper[problem])
            )
    return target


def _project(top: np.ndarray, inverse: np.ndarray, bounds: Bounds) -> np.ndarray:
    """The best point within the bounds, exactly, by Murty's pivoting: hold or release one parameter at a time."""
    target = bounds.clip(top)
    held = (target != top) | (bounds.lower == bounds.upper)
    for _ in range(_PIVOTS_PER_PARAMETER * len(top)):
        multipliers = np.zeros(len(top))
        multipliers[held] = np.linalg.solve(inverse[np.ix_(held, held)], (target - top)[held])
        unclipped = np.where(held, target, top + inverse @ multipliers)
        target = bounds.clip(unclipped)
        would_leave_bound = np.where(multipliers < 0, target < bounds.upper, target > bounds.lower)
        wrong = (target != unclipped) | (would_leave_bound & (multipliers != 0))
        if not wrong.any():
            break
        held[wrong.argmax()] ^= True
    return target


def bfgs_update(inverse: np.ndarray, step: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """The inverse information, corrected by the `fall` of the gradient over a `step`."""
    curvature = step @ fall
    if not curvature > 0:
        return inverse
    expected = inverse @ fall
    half = np.outer(step / curvature, step * (1 + fall @ expected / curvature) / 2 - expected)
    return inverse + half + half.T
