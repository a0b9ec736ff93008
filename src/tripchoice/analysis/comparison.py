"""Several models on the same test sessions, with paired bootstrap intervals."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.analysis.cells import with_interval
from tripchoice.analysis.offers import grouping
from tripchoice.analysis.scoreboard import Scoreboard
from tripchoice.choice.metrics import mean_scores, session_scores
from tripchoice.choice.possible import without_impossible
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel
from tripchoice.models.families.segmented import Segmented
from tripchoice.models.parallel import in_chunks
from tripchoice.models.scoring import evaluate_conversion

TRUTH = "true probabilities"
HEADLINE = {
    "top_1": "top-1",
    "top_5": "top-5",
    "top_15": "top-15",
    "mrr": "MRR",
    "ndcg": "NDCG",
    "nll": "NLL",
}
_LONGEST_CURVE = 250
_FEWEST_FOR_INTERVAL = 10
_CALIBRATION_EDGES = [0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8]


class Comparison(Scoreboard):
    """Scores each model once, on the sessions that have a choice and without impossible offers, as `evaluate` does.

    Args:
        models: fitted models by name.
        sets: sessions that none of them learnt from.
        truth: the true probability of each offer of `sets`, where it is known.
        draws: how many times to resample the people for intervals.

    Raises:
        InputError: there is no model, no session has a choice, or the sets lack a model's column.
    """

    def __init__(
        self,
        models: Mapping[str, ChoiceModel],
        sets: ChoiceSets,
        truth: np.ndarray | None = None,
        draws: int = 1000,
    ) -> None:
        if not models:
            raise InputError("There is nothing to compare. Give at least one model.")
        self.models = dict(models)
        rules = dict.fromkeys(rule for model in models.values() for rule in model.offer_rules)
        possible = without_impossible(
            sets, [rule for rule in rules if rule.column in sets.features]
        )
        self.searches = possible.observed()
        """`sets`, and under `no_purchase` the unbooked sessions too."""
        self.sets = self.searches.with_choices()
        self.impossible_offers = sets.n_offers - possible.n_offers
        """How many were left out."""
        self.utilities: dict[str, np.ndarray] = {}
        self._pooled: dict[str, np.ndarray] = {}
        for name, model in models.items():
            self.utilities[name] = model.utilities(self.sets)
            # The pooled model is the costly part, and need not score again.
            if isinstance(model, Segmented):
                added = in_chunks(model.market_utilities, model.sets_from(self.sets).undisplayed())
                self._pooled[name] = self.utilities[name] - np.concatenate(added)
        if truth is not None:
            kept = pd.Series(truth, sets.rows).loc[self.sets.rows].to_numpy()
            self.utilities[TRUTH] = np.log(kept.clip(1e-300))
        self.tops = range(1, int(np.clip(self.sets.groups.sizes.max(), 15, _LONGEST_CURVE)) + 1)
        scores = {
            name: session_scores(self.sets, values, self.tops)
            for name, values in self.utilities.items()
        }
        by_nll = sorted(self.models, key=lambda name: mean_scores(scores[name]).nll)
        super().__init__(scores, HEADLINE, by_nll, self.sets.people, draws)

    @cached_property
    def conversion(self) -> dict[str, dict[str, Any]]:
        """For each model that knows of booking nothing, best first, the `conversion` that `evaluate` gives."""
        scored = {
            name: evaluate_conversion(self.models[name], self.searches) for name in self.ranking
        }
        return {name: figures for name, figures in scored.items() if figures}

    @cached_property
    def by_market(self) -> pd.DataFrame:
        """A row per market, model and metric, largest market first. Those with 10 sessions have intervals."""
        sizes, weight = self.sets.market_sizes(), self.sets.choice_weight
        number = self.sets.markets.recode(sizes.index.tolist())
        values = self._headline.to_numpy()
        totals = pd.DataFrame(values * weight[:, None]).groupby(number).sum().to_numpy()
        estimates = np.full((*totals.shape, 3), np.nan)
        estimates[..., 0] = totals / np.bincount(number, weight)[:, None]
        for market in np.flatnonzero(sizes >= _FEWEST_FOR_INTERVAL):
            estimates[market] = self._estimates(values, number == market)
        table = sizes.reset_index().merge(self._headline.columns.to_frame(index=False), how="cross")
        table[["value", "low", "high"]] = estimates.reshape(-1, 3)
        return table

    def top_n(self, market: str | None = None) -> pd.DataFrame:
        """The share of choices among each model's first N offers.

        Args:
            market: the only one to count, if any.

        Returns:
            A row for every N, and a column per model.
        """
        inside = slice(None) if market is None else self.sets.markets.labels() == market
        columns = [f"top_{top}" for top in self.tops]
        curves = {
            name: mean_scores(scores[inside])[columns].to_numpy()
            for name, scores in self.scores.items()
        }
        return pd.DataFrame(curves, pd.Index(self.tops, name="n"))

    def market_gain(self) -> pd.DataFrame:
        """What the markets' own models change.

        Returns:
            For each model by market, the NLL and top-1 of its pooled model and the paired changes, with intervals.
        """
        columns = {}
        for name, utilities in self._pooled.items():
            pooled = session_scores(self.sets, utilities, [1])
            for metric in ("nll", "top_1"):
                columns[name, f"pooled_{metric}"] = pooled[metric]
                columns[name, f"{metric}_change"] = self.scores[name][metric] - pooled[metric]
        if not columns:
            return pd.DataFrame()
        return self._estimate_table(pd.DataFrame(columns).rename_axis(columns=["model", "metric"]))

    def _expected(self, name: str) -> np.ndarray:
        groups = self.sets.groups
        return groups.softmax(self.utilities[name]) * groups.spread(self.sets.choice_weight)

    def calibration(self) -> pd.DataFrame:
        """Whether probabilities can be taken at their word.

        Returns:
            For each model and band of probability: its offers, their mean probability and how often they were chosen.
        """
        weight = self.sets.groups.spread(self.sets.choice_weight)
        tables = []
        for name in self.models:
            expected = self._expected(name)
            band = np.digitize(expected / weight, _CALIBRATION_EDGES)
            offers = np.bincount(band)
            filled = offers > 0
            total = np.bincount(band, weight)[filled]
            predicted = np.bincount(band, expected)[filled] / total
            observed = np.bincount(band, self.sets.weighted_choices)[filled] / total
            columns = {
                "model": name,
                "offers": offers[filled],
                "predicted": predicted,
                "observed": observed,
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)

    def shares(self) -> pd.DataFrame:
        """The carriers' shares of the choices.

        Returns:
            A row per carrier, largest first, with its `observed` share and each model's prediction of it.
        """
        name, carriers = grouping(self.sets)
        counts = {"observed": self.sets.weighted_choices} | {
            model: self._expected(model) for model in self.models
        }
        totals = {
            key: np.bincount(carriers.codes, values, len(carriers.levels))
            for key, values in counts.items()
        }
        table = (
            pd.DataFrame(totals, pd.Index(carriers.levels, name=name))
            / self.sets.choice_weight.sum()
        )
        return table[carriers.counts() > 0].sort_values("observed", ascending=False, kind="stable")

    def metrics(self) -> dict[str, dict[str, float]]:
        """The headline metrics, as the pipeline saves them.

        Returns:
            Each model's `top_1`, `top_5`, `top_15`, `mrr`, `ndcg` and `nll` and, with unbooked searches, its
            `conversion_observed`, `conversion_predicted` and `conversion_nll`.
        """
        values = self.overall.value
        metrics = {
            name: {metric: round(values[name, metric], 6) for metric in HEADLINE}
            for name in self.scores
        }
        for name, figures in self.conversion.items():
            for figure in ("observed", "predicted", "nll"):
                metrics[name][f"conversion_{figure}"] = round(figures[figure], 6)
        return metrics

    def table(self, *, intervals: bool = True) -> pd.DataFrame:
        """The comparison for reading.

        Args:
            intervals: whether every figure has its interval. The paired gap in NLL always has.

        Returns:
            A row of cells for each model, best first.
        """
        rows = {}
        for name in dict.fromkeys([*self.ranking, *self.scores]):
            row: dict[str, object] = {}
            for metric, label in HEADLINE.items():
                value, low, high, _ = self.estimate(name, metric)
                values = [self.overall.value[model, metric] for model in self.models]
                is_best = name != TRUTH and value == (
                    min(values) if metric == "nll" else max(values)
                )
                spec = ".1%" if metric.startswith("top") else ".3f"
                row[label] = with_interval(
                    value, low if intervals else np.nan, high, spec, strong=is_best
                )
            value, low, high, _ = self.estimate(name, "nll_gap")
            row[f"NLL against {self.best}"] = (
                "" if name == self.best else with_interval(value, low, high, "+.3f")
            )
            rows[name] = row
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
