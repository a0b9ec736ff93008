"""What the tree models share: XGBoost's view of a design, and the saved trees."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from tripchoice import scratch
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term
from tripchoice.models.base import ChoiceModel
from tripchoice.models.parallel import ROWS_PER_CHUNK, as_they_come
from tripchoice.models.planning import rival_terms
from tripchoice.models.table_design import TableDesign
from tripchoice.models.trees.library import xgboost
from tripchoice.models.trees.serial import SerialTrees

_ONE_THREAD_BELOW = 2_000


class TreeModel(ChoiceModel):
    may_mix_runtimes = False
    design_: TableDesign
    trees_: np.ndarray
    """The booster in XGBoost's own format, as bytes."""

    def _shrinks_ids(self, sets: ChoiceSets) -> bool:
        return True

    def _with_rivals(self, sets: ChoiceSets, terms: list[Term], label: str | None) -> list[Term]:
        """With the rivals' columns, where a `label` names the alternatives and the user has not ruled them out."""
        depth = self.settings.features or ("given" if self.formula else "rivals")
        compares = isinstance(depth, str) and depth != "given"
        return terms + (rival_terms(sets, terms, label) if label and compares else [])

    def _features(self, sets: ChoiceSets, kept: np.ndarray | None = None) -> np.ndarray:
        """(offers, terms), for all offers or those of a mask. Terms are always derived from whole sets."""

        def chunk(span: tuple[int, int]) -> np.ndarray:
            rows = (
                slice(None) if kept is None else kept[sets.offsets[span[0]] : sets.offsets[span[1]]]
            )
            return np.ascontiguousarray(self.design_.matrix(sets.span(*span)).T[rows])

        chunks = as_they_come(chunk, sets.groups.spans(ROWS_PER_CHUNK))
        return scratch.joined_on_disk(chunks) if sets.groups.is_large else np.concatenate([*chunks])

    def _training_matrix(self, features: np.ndarray, **info: object) -> xgboost.QuantileDMatrix:
        kinds = ["c" if name in self.design_.levels else "q" for name in self.design_.names]
        return xgboost.QuantileDMatrix(
            features, feature_types=kinds, enable_categorical=True, max_bin=64, **info
        )

    def _shared_parameters(self, seed: int) -> dict[str, object]:
        # Splitting off one level at a time overfits far less than XGBoost's search over groups of levels.
        return {"tree_method": "hist", "max_bin": 64, "max_cat_to_onehot": 1_000, "seed": seed}

    def _keep(self, booster: xgboost.Booster) -> None:
        self.trees_ = np.frombuffer(booster.save_raw("ubj"), dtype=np.uint8)

    @cached_property
    def booster(self) -> xgboost.Booster:
        """The fitted trees, as XGBoost has them."""
        return xgboost.Booster({"nthread": 0}, model_file=bytearray(self.trees_))

    @cached_property
    def _serial_trees(self) -> SerialTrees:
        return SerialTrees(self.trees_)

    def _tree_output(self, sets: ChoiceSets) -> np.ndarray:
        features = np.ascontiguousarray(self.design_.matrix(sets).T)
        if sets.n_offers < _ONE_THREAD_BELOW:
            return self._serial_trees.margins(features)
        margins = self.booster.inplace_predict(
            features, predict_type="margin", validate_features=False
        )
        return margins.astype(np.float64)

    def feature_importance(self) -> pd.Series:
        """Each term's share of the gain of splits, largest first. The set size ranks nothing, and is left out."""
        self.require_fitted()
        gains = self.booster.get_score(importance_type="total_gain")
        terms = enumerate(self.design_.terms)
        shares = pd.Series(
            {term.name: gains.get(f"f{index}", 0.0) for index, term in terms if term.sources}
        )
        return (
            (shares / (shares.sum() or 1))
            .sort_values(ascending=False, kind="stable")
            .rename("importance")
        )
