"""Which model the report quotes on price, and what the others say."""

import warnings
from dataclasses import dataclass, field

from tripchoice.analysis.comparison import Comparison
from tripchoice.analysis.price_answers import PriceAnswers, price_answers
from tripchoice.errors import DataWarning
from tripchoice.models.base import ChoiceModel, Table
from tripchoice.models.logit.base import Logit

_FAMILIES_ASKED = 4  # each costs several more passes over the sessions


@dataclass
class Opinions:
    answers: dict[str, PriceAnswers] = field(default_factory=dict)
    """By model, most accurate first. Only the quoted model's are sure to be whole."""
    quoted: str | None = None
    """The most accurate logit that passes the checks, or else the most accurate other model that does."""
    warnings: list[str] = field(default_factory=list)


def ask_about_prices(comparison: Comparison, table: Table) -> Opinions:
    """Find the model to quote, then hear the most accurate model of each other family."""
    models = comparison.models
    able = [name for name in comparison.ranking if _learns_tastes(models[name])]
    answers: dict[str, PriceAnswers] = {}
    quoted = None
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        for name in sorted(able, key=lambda name: not isinstance(models[name].pooled, Logit)):
            # The first usually passes. After a failure, the quick checks go first.
            if answers:
                answers[name] = price_answers(models[name], table, headline=True)
            if name not in answers or answers[name].passes:
                answers[name] = price_answers(models[name], table)
            if answers[name].passes:
                quoted = name
                break
        for name in able:
            heard = {models[other].pooled.family for other in answers}
            is_new = models[name].pooled.family not in heard and len(heard) < _FAMILIES_ASKED
            if name not in answers and (is_new or name == comparison.best):
                answers[name] = price_answers(models[name], table, headline=True)
    told = [str(warning.message) for warning in caught if issubclass(warning.category, DataWarning)]
    return Opinions(
        {name: answers[name] for name in able if name in answers}, quoted, list(dict.fromkeys(told))
    )


def _learns_tastes(model: ChoiceModel) -> bool:
    return isinstance(model.pooled, ChoiceModel) and model.pooled.learns_tastes
