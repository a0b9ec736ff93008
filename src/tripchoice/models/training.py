"""Training as the command and the pipeline do it: tune if asked, then fit, pooled or by market."""

import logging
from typing import Any

from tripchoice.choice.sets import ChoiceSets
from tripchoice.models.base import ChoiceModel, make_model
from tripchoice.models.families.segmented import Segmented
from tripchoice.models.params import TuneSettings
from tripchoice.models.tuning import tune_settings

log = logging.getLogger(__name__)


def train_model(
    sets: ChoiceSets,
    name: str,
    settings: dict[str, Any],
    *,
    by_market: dict[str, Any] | None = None,
    tune: TuneSettings | None = None,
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
    model.fit(sets)
    return model, record | ({"sample": model.sample_} if model.sample_ else {})
