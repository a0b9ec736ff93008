"""XGBoost and LightGBM, as rankers and as multi-class models, tuned on validation data within a CPU time."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import optuna
import xgboost
from rival_trees import calibration

from tripchoice import ChoiceSets
from tripchoice.choice.alternatives import naming_column
from tripchoice.choice.columns import Category, raw
from tripchoice.choice.metrics import nll
from tripchoice.choice.splits import fold_numbers, thin
from tripchoice.models.planning import plan_terms
from tripchoice.models.table_design import TableDesign

PEERS = ["xgboost ranking", "lightgbm ranking", "xgboost multi-class", "lightgbm multi-class"]
_TREES_PER_STEP = 20
_MOST_STEPS = 50
_PATIENCE = 2  # steps
_FIRST_TRIAL = {"rate": 0.1, "depth": 4, "leaf": 3.0, "l2": 3.0, "columns": 0.7, "rows": 0.8}


@dataclass
class Rows:
    """Some sessions as a library takes them."""

    x: np.ndarray
    is_category: list[bool]
    label: np.ndarray
    per_offer: Callable[[np.ndarray], np.ndarray]
    """From the library's output."""
    sizes: np.ndarray | None = None
    """Of the sessions, for a ranker."""
    classes: int = 0


def ranking_rows(train: ChoiceSets, other: ChoiceSets) -> list[Rows]:
    """A row for each offer, with the recipe's comparisons within the session. Gains follow passenger counts."""
    design = TableDesign.fit(train, plan_terms(thin(train, 12_000), "rivals"))
    is_category = [name in design.levels for name in design.names]
    return [
        Rows(
            np.ascontiguousarray(design.matrix(part).T),
            is_category,
            np.log2(1 + part.choices).round(),
            np.asarray,
            sizes=part.groups.sizes,
        )
        for part in (train, other)
    ]


def multiclass_rows(train: ChoiceSets, other: ChoiceSets) -> list[Rows]:
    """A row for each session: its context, and every alternative's columns, blank where it is not on offer."""
    label = naming_column(train)
    names = [name for name in train.features if name != label]
    classes = len(train.features[label].levels)

    def wide(part: ChoiceSets) -> np.ndarray:
        cells = np.full((len(part), classes, len(names)), np.nan)
        columns = np.column_stack([raw(part.features[name]) for name in names])
        cells[part.groups.index, raw(part.features[label])] = columns
        return np.column_stack([cells.reshape(len(part), -1), *map(raw, part.context.values())])

    columns = [*[train.features[name] for name in names] * classes, *train.context.values()]
    varies = np.ptp(np.nan_to_num(wide(train), nan=-1), axis=0) > 0
    is_category = np.array([isinstance(column, Category) for column in columns])[varies].tolist()

    def rows(part: ChoiceSets) -> Rows:
        codes = raw(part.features[label])
        return Rows(
            wide(part)[:, varies],
            is_category,
            codes[part.choices > 0],
            lambda margins: margins[part.groups.index, codes],
            classes=classes,
        )

    return [rows(train), rows(other)]


def grow_xgboost(train: Rows, other: Rows, settings: dict) -> Iterator[np.ndarray]:
    """What each further step of trees adds to the scores of `other`."""
    kinds = ["c" if is_category else "q" for is_category in train.is_category]
    data = xgboost.QuantileDMatrix(
        train.x, train.label, feature_types=kinds, enable_categorical=True, nthread=1
    )
    parameters = {
        "learning_rate": settings["rate"],
        "max_depth": settings["depth"],
        "min_child_weight": settings["leaf"],
        "reg_lambda": settings["l2"],
        "colsample_bynode": settings["columns"],
        "subsample": settings["rows"],
        "max_cat_to_onehot": 1_000 if settings["one_hot"] else 4,
        "nthread": 1,
    }
    if train.classes:
        parameters |= {"objective": "multi:softprob", "num_class": train.classes}
    else:
        data.set_group(train.sizes)
        parameters["objective"] = "rank:ndcg" if settings["lambdarank"] else "rank:pairwise"
    booster = xgboost.Booster(parameters | {"base_score": 0}, [data])
    for first in range(0, _MOST_STEPS * _TREES_PER_STEP, _TREES_PER_STEP):
        trees = (first, first + _TREES_PER_STEP)
        for tree in range(*trees):
            booster.update(data, tree)
        yield booster.inplace_predict(other.x, iteration_range=trees, predict_type="margin")


def grow_lightgbm(train: Rows, other: Rows, settings: dict) -> Iterator[np.ndarray]:
    """As `grow_xgboost`."""
    import lightgbm

    parameters = {
        "learning_rate": settings["rate"],
        "num_leaves": 2 ** settings["depth"],
        "min_sum_hessian_in_leaf": settings["leaf"],
        "lambda_l2": settings["l2"],
        "feature_fraction_bynode": settings["columns"],
        "bagging_fraction": settings["rows"],
        "bagging_freq": 1,
        "max_cat_to_onehot": 1_000 if settings["one_hot"] else 4,
        "num_threads": 1,
        "force_col_wise": True,
        "verbose": -1,
    }
    if train.classes:
        parameters |= {"objective": "multiclass", "num_class": train.classes}
    else:
        parameters["objective"] = "lambdarank" if settings["lambdarank"] else "rank_xendcg"
    categories = np.flatnonzero(train.is_category).tolist()
    data = lightgbm.Dataset(train.x, train.label, group=train.sizes, categorical_feature=categories)
    booster = lightgbm.Booster(parameters, data)
    for _ in range(_MOST_STEPS):
        first = booster.current_iteration()
        for _ in range(_TREES_PER_STEP):
            booster.update()
        if booster.current_iteration() == first > 0:  # no split is left to make
            return
        yield booster.predict(other.x, start_iteration=first, raw_score=True, num_threads=1)


def _suggest(trial: optuna.Trial) -> dict:
    return {
        "rate": trial.suggest_float("rate", 0.03, 0.3, log=True),
        "depth": trial.suggest_int("depth", 2, 7),
        "leaf": trial.suggest_float("leaf", 0.1, 50, log=True),
        "l2": trial.suggest_float("l2", 0.1, 100, log=True),
        "columns": trial.suggest_float("columns", 0.15, 1),
        "rows": trial.suggest_float("rows", 0.5, 1),
        "one_hot": trial.suggest_categorical("one_hot", [True, False]),
        "lambdarank": trial.suggest_categorical("lambdarank", [True, False]),
    }


def tuned_utilities(
    peer: str, sets: ChoiceSets, test: ChoiceSets, seconds: float
) -> tuple[np.ndarray, int]:
    """Tune and calibrate a peer on a quarter of the people in `sets`, refit it on all, and score `test`.

    Returns:
        The utilities of `test`, and the number of trials that the CPU time allowed.
    """
    library, form = peer.split()
    grow = grow_xgboost if library == "xgboost" else grow_lightgbm
    as_rows = ranking_rows if form == "ranking" else multiclass_rows
    is_held = fold_numbers(sets, 4) == 0
    held = sets.take(is_held)
    train_rows, held_rows = as_rows(sets.take(~is_held), held)

    def held_out_nll(trial: optuna.Trial) -> float:
        scores, losses, weights = np.zeros(held.n_offers), [], []
        for margins in grow(train_rows, held_rows, _suggest(trial)):
            scores += held_rows.per_offer(margins)
            weights.append(calibration(held, scores))
            losses.append(nll(held, weights[-1] * scores))
            if len(losses) - np.argmin(losses) > _PATIENCE:
                break
        best = int(np.argmin(losses))
        trial.set_user_attr("stop", (best + 1, weights[best]))
        return losses[best]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=0))
    study.enqueue_trial(_FIRST_TRIAL | {"one_hot": True, "lambdarank": False})
    deadline = time.process_time() + seconds
    while not study.trials[0].state.is_finished() or time.process_time() < deadline:
        study.optimize(held_out_nll, n_trials=1)
    steps, weight = study.best_trial.user_attrs["stop"]
    all_rows, test_rows = as_rows(sets, test)
    margins = sum(islice(grow(all_rows, test_rows, study.best_params), steps))
    return weight * test_rows.per_offer(margins).astype(float), len(study.trials)
