"""Learn how travellers choose, and rank what to show them."""

from tripchoice.lazy import loader
from tripchoice.openmp import limit_threads

limit_threads()

_HOMES = {
    "AttentionNetwork": "models.families.attention",
    "BoostedTrees": "models.families.boosted",
    "Cheapest": "models.families.rules",
    "ChoiceSets": "choice.sets",
    "ChoiceModel": "models.base",
    "ModelSettings": "models.settings",
    "Between": "models.settings",
    "Term": "choice.terms",
    "LinearDesign": "models.linear_design",
    "TableDesign": "models.table_design",
    "register": "models.catalogue",
    "Ensemble": "models.families.ensemble",
    "InputError": "errors",
    "LatentClassLogit": "models.families.latent_class",
    "Layout": "choice.layout",
    "MultinomialLogit": "models.families.multinomial",
    "NestedLogit": "models.families.nested",
    "PointerNetwork": "models.families.pointer",
    "RandomForest": "models.families.forest",
    "Segmented": "models.families.segmented",
    "Shortest": "models.families.rules",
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
    "make_model": "models.base",
    "rank_table": "models.scoring",
    "read_sets": "choice.files",
    "tune_settings": "models.tuning",
    "wide_to_long": "choice.wide",
}
__all__ = sorted(_HOMES)
__getattr__ = loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
