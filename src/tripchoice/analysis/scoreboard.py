"""Models' scores on the same test sessions, with paired bootstrap intervals, whatever it is that they rank."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import pandas as pd

from tripchoice.analysis.intervals import Estimate
from tripchoice.choice.metrics import bootstrap_means, interval


class Scoreboard:
    """Every figure is a weighted mean over sessions, and all are drawn from the same resamples of the people.

    Args:
        scores: for each model, a row per session with its `weight` and a column per metric.
        metrics: those that get intervals.
        ranking: the names of the models, best first.
        people: who made each session's choice.
        draws: how many times to resample them.
    """

    def __init__(
        self,
        scores: dict[str, pd.DataFrame],
        metrics: Collection[str],
        ranking: list[str],
        people: np.ndarray,
        draws: int,
    ) -> None:
        self.scores, self.ranking, self.best = scores, ranking, ranking[0]
        self._metrics, self._people, self.draws = metrics, people, draws

    def _estimates(
        self, values: np.ndarray, sessions: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """(mean, low, high) for each column of (sessions, columns). One person is too few for an interval."""
        values = values[sessions]
        weight = self.scores[self.best].weight.to_numpy()[sessions]
        people = self._people[sessions]
        ends = np.full((2, values.shape[1]), np.nan)
        if people.min() < people.max():
            ends = interval(bootstrap_means(values, weight, people, self.draws))
        return np.column_stack([weight @ values / weight.sum(), *ends])

    def _estimate_table(self, columns: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            self._estimates(columns.to_numpy()), columns.columns, ["value", "low", "high"]
        )

    @cached_property
    def _headline(self) -> pd.DataFrame:
        """A row per session and a column per (model, metric). `gap` is the difference from the best model."""
        best = self.scores[self.best]
        columns: dict[tuple[str, str], pd.Series] = {}
        for name, scores in self.scores.items():
            columns |= {(name, metric): scores[metric] for metric in self._metrics}
            columns |= {
                (name, f"{metric}_gap"): scores[metric] - best[metric] for metric in self._metrics
            }
        return pd.DataFrame(columns).rename_axis(columns=["model", "metric"])

    @cached_property
    def overall(self) -> pd.DataFrame:
        """`value`, `low` and `high` by model and metric."""
        return self._estimate_table(self._headline)

    def estimate(self, model: str, metric: str) -> Estimate:
        """One row of `overall`.

        Args:
            model: its name.
            metric: such as `top_1`, or `nll_gap` for the paired difference from the best model.

        Returns:
            The value and its interval.
        """
        return Estimate(*self.overall.loc[model, metric])

    def rivals(self, metric: str) -> tuple[list[str], list[str]]:
        """The other models, by whether the test can tell them from the best.

        Args:
            metric: the one that they are ranked by.

        Returns:
            Those that may be level with it, and those that are clearly behind.
        """
        gaps = {name: self.estimate(name, f"{metric}_gap") for name in self.ranking[1:]}
        behind = [name for name, gap in gaps.items() if gap.low > 0 or gap.high < 0]
        return [name for name in gaps if name not in behind], behind
