"""Training as the command and the pipeline do it: tune if asked, then fit, pooled or by market."""

import logging
from typing import Any

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.models.base import ChoiceModel, make_model
from tripchoice.models.families.multinomial import MultinomialLogit
from tripchoice.models.families.segmented import Segmented
from tripchoice.models.logit.on_spark import placed_on
from tripchoice.models.params import TuneSettings
from tripchoice.models.tuning import tune_settings
from tripchoice.spark.settings import SparkSettings, open_spark

log = logging.getLogger(__name__)


def train_model(
    sets: ChoiceSets,
    name: str,
    settings: dict[str, Any],
    *,
    by_market: dict[str, Any] | None = None,
    tune: TuneSettings | None = None,
    spark: SparkSettings | None = None,
) -> tuple[ChoiceModel, dict[str, Any]]:
    """The fitted model, and a record of how it was made. `by_market` holds the settings of `Segmented`."""
    record: dict[str, Any] = dict(sets.census())
    if tune:
        record["tuning"] = tune_settings(sets, name, settings, tune)
        settings = settings | record["tuning"]["best"]
    model = make_model(name, **settings)
    record["settings"] = model.settings.model_dump(mode="json")
    if by_market is not None and model.learns_tastes:
        model = Segmented(model=name, settings=settings, **by_market)
    log.info("Training %s on %s sessions", name, f"{len(sets):,}")
    if spark:
        fit_on_spark(model, sets, spark)
    else:
        model.fit(sets)
    return model, record | ({"sample": model.sample_} if model.sample_ else {})


def fit_on_spark(
    model: ChoiceModel, sets: ChoiceSets, spark: SparkSettings | None = None
) -> ChoiceModel:
    """As `model.fit(sets)`, with the same result, but Spark's executors hold the design and do the passes over it.

    Args:
        model: a `MultinomialLogit`.
        sets: the sessions to learn from.
        spark: by default the active session, or else Spark on this machine.

    Returns:
        The model itself.

    Raises:
        InputError: the model is of another family, or as `fit` does.
        TripchoiceError: Spark does not start, or its job fails.
    """
    require_spark_family(model)
    with open_spark(spark or SparkSettings()) as session, placed_on(session, model):
        return model.fit(sets)


def require_spark_family(model: ChoiceModel) -> None:
    if not isinstance(model, MultinomialLogit):
        raise InputError(
            f"Only a pooled `mnl` is fitted on Spark. Train `{model.name}` without it; Spark can rank with any model."
        )
