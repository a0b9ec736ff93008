"""The best percentage for each of some groups of fares, by scoring the model itself."""

from collections.abc import Callable

import numpy as np
from tqdm import tqdm

GRID = 9
_GOLDEN = (np.sqrt(5) - 1) / 2

Profits = Callable[[np.ndarray], np.ndarray]
"""From a multiple of today's fares for each group to each group's profit."""


def highest_peaks(profits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each column of profits along a grid has its two highest peaks. With one peak, both are that.

    Where travellers differ, profit can have a peak for the many and another for the few who pay more.
    """
    padded = np.pad(profits, [(1, 1), (0, 0)], constant_values=-np.inf)
    is_peak = (profits > padded[:-2]) & (profits >= padded[2:])
    first, second = np.argsort(np.where(is_peak, -profits, np.inf), axis=0, kind="stable")[:2]
    return first, np.where(is_peak.sum(axis=0) > 1, second, first)


def best_multiples(
    profits: Profits, lowest: np.ndarray, highest: np.ndarray, tolerance: float
) -> np.ndarray:
    """For each group, the best multiple between its bounds. All groups share each call of `profits`.

    A grid finds the peaks, and golden sections climb them until they are as narrow as `tolerance`.
    """
    grid = np.geomspace(lowest, highest, GRID)
    widest = 2 * np.log(highest / lowest).max() / (GRID - 1)
    sections = 1 + int(np.log(max(widest / tolerance, 1)) / -np.log(_GOLDEN))
    groups = np.arange(len(lowest))
    tried: list[np.ndarray] = []
    found: list[np.ndarray] = []

    def profit_at(multiples: np.ndarray) -> np.ndarray:
        tried.append(multiples)
        found.append(profits(multiples))
        progress.update()
        return found[-1]

    with tqdm(
        desc="Fares", total=GRID + sections + 2, delay=2, disable=None, leave=False
    ) as progress:
        profit_at(np.clip(1.0, lowest, highest))  # first, so that a tie changes nothing
        peaks = highest_peaks(np.array([profit_at(multiples) for multiples in grid]))
        for peak in np.unique(peaks, axis=0):
            below = grid[np.maximum(peak - 1, 0), groups]
            above = grid[np.minimum(peak + 1, GRID - 1), groups]
            _climb(profit_at, below, above, sections)
    return np.array(tried)[np.argmax(found, axis=0), groups]


def _climb(profit_at: Profits, near: np.ndarray, far: np.ndarray, sections: int) -> None:
    """`best` lies between `near` and `far`, nearer to the first, and each trial goes into the wider side."""
    best = far + _GOLDEN * (near - far)
    most = profit_at(best)
    for _ in range(sections):
        trial = near + _GOLDEN * (far - near)
        profit = profit_at(trial)
        is_better = profit > most
        near, far = np.where(is_better, best, trial), np.where(is_better, far, near)
        best = np.where(is_better, trial, best)
        most = np.maximum(profit, most)
