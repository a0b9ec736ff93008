"""Where a model's terms come from: a formula, a list, or the recipe. This is all that models know of flights."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tripchoice.choice.alternatives import has_named_alternatives
from tripchoice.choice.columns import Category, raw
from tripchoice.choice.formulas.formula import Formula
from tripchoice.choice.history.terms import history_terms
from tripchoice.choice.operations import Trait
from tripchoice.choice.roles import EFFECT, RESIDUAL, effect_column, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term
from tripchoice.flights.recipe import Recipe
from tripchoice.models.settings import Depth

_MOST_RIVAL_TERMS = 80


def plan_terms(
    sets: ChoiceSets, features: Depth | list[Term] | None, formula: str | None = None
) -> list[Term]:
    """The terms for some training data.

    Args:
        sets: the training data, which settles levels, knots and what the recipe can derive.
        features: the depth of the recipe, a list of terms, or None for neither.
        formula: more terms, in Wilkinson's notation.

    Returns:
        Those terms, then those of history and the controls for display position and unobserved appeal, where the
        sets have them.

    Raises:
        InputError: the formula is malformed, or names what the sets lack.
    """
    terms = _recipe(sets).terms(features) if isinstance(features, str) else list(features or ())
    if formula:
        written = Formula(formula).terms(sets)
        replaced = {term.name for term in written}
        terms = [term for term in terms if term.name not in replaced] + written
    habits = history_terms(sets, terms, of_recipe=isinstance(features, str))
    terms = _with_effects(sets, terms)
    controls = []
    if RESIDUAL in sets.features:
        controls.append(
            Term(name=RESIDUAL, call=("number", RESIDUAL), sources=(RESIDUAL,), main=True)
        )
    if sets.position is not None:
        controls.append(
            Term(
                name="display_position",
                call=("log_position",),
                sources=(str(sets.layout.position),),
            )
        )
    names = {term.name for term in terms}
    return terms + [added for added in (*habits, *controls) if added.name not in names]


def _recipe(sets: ChoiceSets) -> Recipe:
    """It derives nothing from the columns of effects."""
    features, context = (
        {name: column for name, column in columns.items() if not name.endswith(EFFECT)}
        for columns in (sets.features, sets.context)
    )
    has_effects = len(features) + len(context) < len(sets.features) + len(sets.context)
    return Recipe(replace(sets, features=features, context=context) if has_effects else sets)


def _with_effects(sets: ChoiceSets, terms: list[Term]) -> list[Term]:
    """With each id replaced by its columns of effects. Beside the id itself, those would give choices away."""
    categories = [term for term in terms if term.has(Trait.CATEGORICAL)]

    def in_place_of(term: Term) -> list[Term]:
        columns = {effect_column(term.name): [term]}
        columns |= {effect_column(other.name, term.name): [other, term] for other in categories}
        found = {
            name: ids
            for name, ids in columns.items()
            if name in sets.features or name in sets.context
        }
        if not found:
            return [term]
        values = sets.features | sets.context
        return [_effect_term(name, ids) for name, ids in found.items() if raw(values[name]).any()]

    replaced = {term.name: in_place_of(term) for term in categories}
    return [new for term in terms for new in replaced.get(term.name, [term])]


def _effect_term(column: str, ids: list[Term]) -> Term:
    is_context = all(term.context for term in ids)
    return Term(
        name=column,
        call=("context_number" if is_context else "number", column),
        sources=tuple(source for term in ids for source in term.sources),
        linear=not is_context,
        context=is_context,
        group="effects",
    )


def rival_terms(sets: ChoiceSets, terms: list[Term], label: str) -> list[Term]:
    """Where the column `label` names the alternatives: each one's numbers as its rivals see them, for trees.

    Those of the price and the duration come first. They may only help the rivals, so a dearer offer still never gains.
    """
    names = sets.features[label]
    assert isinstance(names, Category)
    numbers = [term for term in terms if term.call == ("number", *term.sources)]
    added = []
    for own in sorted(numbers, key=lambda term: not term.trend):
        distinct = pd.Series(raw(own.values(sets))).groupby(names.codes).nunique()
        for code in distinct.index[distinct > 1]:
            arguments = (own.sources[0], label, names.levels[code])
            trends = {"of": -own.trend} | ({"above": own.trend} if own.trend else {})
            added += [
                Term(
                    name=f"{own.name} {relation} {label}={names.levels[code]}",
                    call=(f"{relation}_rival", *arguments),
                    sources=(*own.sources, label),
                    trend=trend,
                    linear=False,
                )
                for relation, trend in trends.items()
            ]
    return added[:_MOST_RIVAL_TERMS]


def usual_depth(sets: ChoiceSets) -> Depth:
    """The depth for a logit under an engineered layout.

    Among a few named alternatives, such as modes, being the cheapest or the fastest says little more than the name
    does. Relative terms then stand in for the names, and spoil the trade-off between price and duration.
    """
    has_trade_off = role_column(sets, "price") and role_column(sets, "duration")
    return (
        "given"
        if has_trade_off and not sets.layout.departure and has_named_alternatives(sets)
        else "relative"
    )


def absolute_terms(sets: ChoiceSets) -> list[Term]:
    """The terms of a logit whose utilities say how good an offer is, whatever else its session holds."""
    return _with_effects(sets, _recipe(sets).absolute())


def context_terms(sets: ChoiceSets, *, curves: bool = False) -> list[Term]:
    """A term for each context column. With `curves`, also the logs of those that are amounts."""
    recipe = _recipe(sets)
    terms = [*recipe.context(), *(recipe.context_curves() if curves else ())]
    return [term for term in _with_effects(sets, terms) if term.context]


def describe_terms(sets: ChoiceSets) -> pd.DataFrame:
    """A row for each term of the recipe at the depth `rivals`, with its sources and its spread."""
    rows = []
    for term in plan_terms(sets, "rivals"):
        values = term.values(sets)
        if isinstance(values, Category):
            spread = {
                "missing": (values.labels() == "").mean(),
                "levels": np.count_nonzero(values.counts()),
            }
        else:
            spread = {
                "missing": np.isnan(values).mean(),
                **pd.Series(values).agg(["mean", "std", "min", "max"]),
            }
        rows.append({"feature": term.name, "made_from": " ".join(term.sources), **spread})
    return pd.DataFrame(rows)
