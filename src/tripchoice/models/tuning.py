"""A search for a family's settings on validation data, by Optuna."""

import logging
from collections.abc import Callable
from typing import Any

from tripchoice.choice.metrics import nll
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.splits import split
from tripchoice.errors import InputError, import_extra
from tripchoice.models.catalogue import make_model
from tripchoice.models.settings import TuneSettings

log = logging.getLogger(__name__)


def _logit(trial: Any) -> None:
    trial.suggest_float("ridge", 0.1, 300, log=True)
    trial.suggest_categorical("features", ["given", "relative", "rivals"])


def _latent_classes(trial: Any) -> None:
    trial.suggest_int("n_classes", 1, 6)
    trial.suggest_categorical("features", ["given", "relative", "rivals"])


def _forest(trial: Any) -> None:
    trial.suggest_int("max_depth", 6, 18)
    trial.suggest_int("min_leaf", 3, 100, log=True)
    trial.suggest_float("feature_share", 0.1, 0.7)


def _boosted(trial: Any) -> None:
    trial.suggest_int("max_depth", 2, 8)
    trial.suggest_float("learning_rate", 0.03, 0.3, log=True)
    trial.suggest_float("min_child_weight", 0.3, 30, log=True)
    trial.suggest_float("l2", 1, 300, log=True)
    trial.suggest_float("feature_share", 0.1, 1)


def _network(trial: Any) -> None:
    trial.suggest_categorical("width", [16, 32, 64])
    trial.suggest_float("learning_rate", 5e-4, 2e-2, log=True)


SEARCH_SPACES: dict[str, Callable[[Any], None]] = {
    "mnl": _logit,
    "nested": _logit,
    "lcm": _latent_classes,
    "rf": _forest,
    "boosted": _boosted,
    "pointer": _network,
    "attention": _network,
}


def tune_settings(sets: ChoiceSets, name: str, settings: dict[str, Any], budget: TuneSettings) -> dict[str, Any]:
    """The best changes to `settings`, and every trial. The first trial changes nothing, and wins unless beaten."""
    if name not in SEARCH_SPACES:
        raise InputError(f"'{name}' has nothing to tune. These do: {', '.join(SEARCH_SPACES)}.")
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    train, validation = split(sets.with_choices())

    def validation_nll(trial: Any) -> float:
        if trial.number:
            SEARCH_SPACES[name](trial)
        model = make_model(name, **settings | trial.params).fit(train)
        loss = nll(validation, model.utilities(validation, as_displayed=True))
        log.info("Tuning %s, trial %d: validation NLL %.4f", name, trial.number, loss)
        return loss

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=budget.seed, n_startup_trials=6))
    study.optimize(validation_nll, n_trials=budget.trials, timeout=budget.seconds)
    trials = {str(trial.number): {"validation_nll": trial.value, **trial.params} for trial in study.trials}
    return {"best": study.best_params, "validation_nll": study.best_value, "trials": trials}
