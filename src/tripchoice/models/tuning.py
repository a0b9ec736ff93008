"""A search for a family's settings on validation data, by Optuna."""

import logging
from collections.abc import Sequence
from typing import Any

from tripchoice.choice.clicks import split_with_clicks
from tripchoice.choice.metrics import nll
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, import_extra
from tripchoice.models.base import make_model
from tripchoice.models.catalogue import family, family_names
from tripchoice.models.params import TuneSettings
from tripchoice.models.settings import Between

log = logging.getLogger(__name__)


def _suggest(trial: Any, name: str, values: Between | Sequence[Any]) -> None:
    if not isinstance(values, Between):
        trial.suggest_categorical(name, list(values))
    elif isinstance(values.low, int) and isinstance(values.high, int):
        trial.suggest_int(name, values.low, values.high, log=values.log)
    else:
        trial.suggest_float(name, values.low, values.high, log=values.log)


def tune_settings(
    sets: ChoiceSets, name: str, settings: dict[str, Any], budget: TuneSettings
) -> dict[str, Any]:
    """Search a family's `search_space` on a validation split. The first trial changes nothing, and wins unless beaten.

    Args:
        sets: the training data.
        name: of the family.
        settings: to start from. With a formula, the terms stay as written.
        budget: when to stop.

    Returns:
        The `best` changes to `settings`, their `validation_nll`, and all `trials`.

    Raises:
        InputError: the family has nothing to tune.
        MissingExtraError: Optuna is not installed.
    """
    space = dict(family(name).search_space)
    if settings.get("formula"):
        space.pop("features", None)
    if not space:
        tunable = [other for other in family_names() if family(other).search_space]
        raise InputError(f"'{name}' has nothing to tune. These do: {', '.join(tunable)}.")
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    train, held = split_with_clicks(sets)
    validation = held.with_choices()

    def validation_nll(trial: Any) -> float:
        for setting, values in space.items() if trial.number else ():
            _suggest(trial, setting, values)
        model = make_model(name, **settings | trial.params).fit(train)
        loss = nll(validation, model.utilities(validation, as_displayed=True))
        log.info("Tuning %s, trial %d: validation NLL %.4f", name, trial.number, loss)
        return loss

    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=budget.seed, n_startup_trials=6)
    )
    study.optimize(validation_nll, n_trials=budget.trials, timeout=budget.seconds)
    trials = {
        str(trial.number): {"validation_nll": trial.value, **trial.params} for trial in study.trials
    }
    return {"best": study.best_params, "validation_nll": study.best_value, "trials": trials}
