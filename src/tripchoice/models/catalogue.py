"""The names of models, and of every class that a saved model may hold. Each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tripchoice.errors import InputError, suggest

if TYPE_CHECKING:
    from tripchoice.models.base import ChoiceModel

CHOICE_MODELS = {
    "cheapest": "models.rules:Cheapest",
    "shortest": "models.rules:Shortest",
    "mnl": "models.logit.multinomial:MultinomialLogit",
    "nested": "models.logit.nested:NestedLogit",
    "lcm": "models.logit.latent_class:LatentClassLogit",
    "rf": "models.trees.forest:RandomForest",
    "boosted": "models.trees.boosted:BoostedTrees",
    "pointer": "models.networks.pointer:PointerNetwork",
    "attention": "models.networks.attention:AttentionNetwork",
    "ensemble": "models.ensemble:Ensemble",
}
_STORED = CHOICE_MODELS | {
    "blended_logit": "models.trees.start:BlendedLogit",
    "segmented": "models.segmented:Segmented",
    "layout": "choice.layout:Layout",
    "absence": "choice.absences:Absence",
    "first_stage": "models.control:FirstStage",
    "linear_design": "models.linear_design:LinearDesign",
    "table_design": "models.table_design:TableDesign",
    "hotels.popularity": "hotels.models.popularity:Popularity",
    "hotels.naive-bayes": "hotels.models.classifiers:NaiveBayes",
    "hotels.softmax": "hotels.models.classifiers:Softmax",
    "hotels.svm-linear": "hotels.models.svm:LinearSvm",
    "hotels.svm-poly": "hotels.models.svm:PolynomialSvm",
    "hotels.svm-rbf": "hotels.models.svm:RbfSvm",
    "hotels.cosine": "hotels.models.similarity:Cosine",
    "hotels.jaccard": "hotels.models.similarity:Jaccard",
    "hotels.boosted": "hotels.models.boosted:Boosted",
    "hotel_destinations": "hotels.destinations:Destinations",
    "hotel_history": "hotels.history:History",
    "hotel_network": "hotels.network:Network",
    "hotel_preparation": "hotels.preparation:Preparation",
    "hotel_rates": "hotels.rates:Rates",
}
_NAMES = {f"tripchoice.{home}": name for name, home in _STORED.items()}


def stored_class(name: str) -> Any:
    module, attribute = _STORED[name].split(":")
    return getattr(import_module(f"tripchoice.{module}"), attribute)


def name_of(kind: type) -> str:
    return _NAMES[f"{kind.__module__}:{kind.__name__}"]


def make_model(name: str, /, **settings: Any) -> "ChoiceModel":
    """An unfitted choice model, by the name that the command line uses."""
    if name not in CHOICE_MODELS:
        raise InputError(f"There is no model '{name}'. {suggest(name, CHOICE_MODELS)}")
    return stored_class(name)(**settings)
