"""Learn how travellers choose, and rank what to show them."""

from tripchoice.lazy import loader
from tripchoice.openmp import limit_threads

limit_threads()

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
__getattr__ = loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
