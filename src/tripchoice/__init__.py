"""Learn how travellers choose, and rank what to show them."""

from importlib import import_module
from typing import Any

# Names load on first use, which keeps the command line and DAG parsing quick.
_HOMES = {
    "AttentionNetwork": "models.networks.attention",
    "BoostedTrees": "models.trees.boosted",
    "Cheapest": "models.rules",
    "ChoiceSets": "choice.sets",
    "Ensemble": "models.ensemble",
    "InputError": "errors",
    "LatentClassLogit": "models.logit.latent_class",
    "Layout": "choice.layout",
    "MultinomialLogit": "models.logit.multinomial",
    "NestedLogit": "models.logit.nested",
    "PointerNetwork": "models.networks.pointer",
    "RandomForest": "models.trees.forest",
    "Segmented": "models.segmented",
    "Shortest": "models.rules",
    "Comparison": "analysis.comparison",
    "Report": "analysis.report",
    "Scenario": "analysis.scenario",
    "class_profiles": "analysis.views",
    "contributions": "analysis.contributions",
    "elasticities": "analysis.elasticities",
    "main_reasons": "analysis.contributions",
    "offer_elasticities": "analysis.elasticities",
    "what_if": "analysis.outcomes",
    "willingness_to_pay": "analysis.willingness",
    "evaluate": "models.scoring",
    "find_layout": "flights.layouts",
    "load_model": "models.storage",
    "make_model": "models.catalogue",
    "rank_table": "models.scoring",
    "read_sets": "choice.files",
    "tune_settings": "models.tuning",
    "wide_to_long": "choice.wide",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tripchoice' has no attribute '{name}'")
    return getattr(import_module(f"tripchoice.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
