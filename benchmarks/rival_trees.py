"""XGBoost's own rankers and scikit-learn's forest, on the features and splits that our tree models use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xgboost
from sklearn.ensemble import RandomForestClassifier

from tripchoice import ChoiceSets
from tripchoice.choice.splits import split, thin
from tripchoice.models.calibration import fit_weights
from tripchoice.models.planning import plan_terms
from tripchoice.models.table_design import TableDesign


def calibration(validation: ChoiceSets, scores: np.ndarray) -> float:
    """The one weight on some scores that fits the validation sessions best."""
    return float(fit_weights([(validation, scores.astype(float)[None])], np.ones(1)).parameters[0])


@dataclass
class Calibrated:
    """A score times its `calibration`."""

    score: Callable[[ChoiceSets], np.ndarray]
    validation: ChoiceSets

    def __post_init__(self) -> None:
        self.weight = calibration(self.validation, self.score(self.validation))

    def utilities(self, sets: ChoiceSets) -> np.ndarray:
        return self.weight * self.score(sets)


def calibrated_ranker(sets: ChoiceSets, objective: str) -> Calibrated:
    """Up to 300 trees of depth 6 at a rate of 0.1, stopped early on the validation NDCG."""
    sample = thin(sets, 12_000)
    design = TableDesign.fit(sample, plan_terms(sample, "rivals"))
    kinds = ["c" if name in design.levels else "q" for name in design.names]
    train, validation = split(sets, 0.1)

    def matrix(part: ChoiceSets, reference: xgboost.DMatrix | None = None) -> xgboost.DMatrix:
        info = {"feature_types": kinds, "enable_categorical": True, "ref": reference, "max_bin": 64}
        return xgboost.QuantileDMatrix(
            design.matrix(part).T, part.choices, qid=part.groups.index, **info
        )

    data = matrix(train)
    settings = {
        "objective": objective,
        "eval_metric": "ndcg",
        "learning_rate": 0.1,
        "max_bin": 64,
        "max_cat_to_onehot": 1000,
    }
    watch = [(matrix(validation, data), "validation")]
    booster = xgboost.train(
        settings, data, 300, evals=watch, early_stopping_rounds=30, verbose_eval=False
    )
    best = booster[: booster.best_iteration + 1]
    return Calibrated(lambda part: best.inplace_predict(design.matrix(part).T), validation)


def calibrated_forest(sets: ChoiceSets, depth: str, trees: int = 100) -> Calibrated:
    """The defaults of scikit-learn, but for the leaf size of `rf`."""
    sample = thin(sets, 20_000)
    design = TableDesign.fit(sample, plan_terms(sample, depth))
    train, validation = split(sets, 0.1)
    forest = RandomForestClassifier(
        trees, min_samples_leaf=20, max_features="sqrt", n_jobs=-1, random_state=0
    )
    forest.fit(design.matrix(train).T, train.choices)
    floor = 0.03 * len(sets) / sets.n_offers
    return Calibrated(
        lambda part: np.log(forest.predict_proba(design.matrix(part).T)[:, 1] + floor), validation
    )
