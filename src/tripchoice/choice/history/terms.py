"""The terms of a chooser's history: habits for the levels of a category, for amounts and for times of day."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from tripchoice.choice.columns import Category
from tripchoice.choice.history import operations
from tripchoice.choice.history.timeline import WINDOW, signal_name
from tripchoice.choice.operations import Trait, derive
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term

_RECENT = 5  # choices
_LEVEL_PRIOR = 0.5  # what the rates of all travellers count for, in choices
_LEAN_PRIOR = 3.0
_MOST_RATES = 60
_FEWEST_SESSIONS = 30  # a rarer level's rate would tell too much of a session's own choice


def signals_of(sets: ChoiceSets, column: str) -> list[str]:
    """What the habits of a column need to know of each choice."""
    layout = sets.layout
    if isinstance(sets.features[column], Category):
        return [signal_name("level", column)]
    if column in (layout.departure, layout.arrival, layout.return_departure):
        return [signal_name(f"{wave} {layout.day_length}", column) for wave in ("cos", "sin")]
    return [signal_name("lean", column)]


def habit_terms(sets: ChoiceSets, column: str, chooser: str) -> Iterator[Term]:
    """The terms of one column, with the priors that these sessions, each with a choice, give them."""

    def term(name: str, operation: str, *arguments: Any) -> Term:
        return Term(
            name=f"{column}_{name}_{chooser}",
            call=(operation, chooser, column, *arguments),
            sources=(column, chooser),
            group=f"history of {column}",
        )

    values = sets.features[column]
    if isinstance(values, Category):
        priors = _level_priors(sets, values)
        yield term("last_by", "history_count", 1)
        # Where histories are short, longer counts only repeat shorter ones.
        _, start, stop = operations.earlier(sets, chooser)
        if np.count_nonzero(stop - start > _RECENT) >= _FEWEST_SESSIONS:
            yield term("lately_by", "history_lift", _RECENT, *priors)
        if np.count_nonzero(stop - start > 1) >= _FEWEST_SESSIONS:
            yield term("often_by", "history_lift", WINDOW, *priors)
            yield term("times_by", "history_lift", WINDOW, 1.0)
        return
    assert sets.past is not None
    record, at = sets.past.record, sets.past.at
    signals = [record.signal(*name.split(":", 1))[at] for name in signals_of(sets, column)]
    if np.isnan(signals).all():
        return
    usual = [float(np.nanmean(signal, dtype=np.float64)) for signal in signals]
    if len(usual) == 1:
        yield term("taste_of", "history_taste", *usual, _LEAN_PRIOR)
    else:
        yield term("habit_of", "history_clock", sets.layout.day_length, *usual, _LEAN_PRIOR)


def _level_priors(sets: ChoiceSets, column: Category) -> list[Any]:
    """The prior count of a rare level, then each frequent one and its own: by how often it is chosen when on offer."""
    size = len(column.levels)
    offered = np.bincount(column.codes[sets.groups.distinct(column.codes)], minlength=size)
    shares = sets.choices / sets.groups.spread(sets.groups.sum(sets.choices))
    chosen = np.bincount(column.codes, shares, size)
    frequent = np.argsort(-offered, kind="stable")[:_MOST_RATES]
    frequent = frequent[offered[frequent] >= _FEWEST_SESSIONS]
    overall = chosen.sum() / offered.sum()
    priors: list[Any] = [float(_LEVEL_PRIOR * overall)]
    for code in frequent:
        rate = (chosen[code] + 1) / (offered[code] + 1 / overall)
        priors += [column.levels[code], float(_LEVEL_PRIOR * rate)]
    return priors


def history_terms(sets: ChoiceSets, planned: Collection[Term], *, of_recipe: bool) -> list[Term]:
    """The habits that a model has found, for the columns that its other terms use.

    Args:
        sets: the training data, as the model has prepared it.
        planned: the other terms.
        of_recipe: whether they are the recipe's. A price or a duration that a user has written stays as written.
    """
    if sets.past is None or sets.past.memory is None:
        return []
    used = {column for term in planned for column in term.sources}
    disliked = (role_column(sets, "price"), sets.layout.duration)
    mains = {term.sources[0]: term for term in planned if term.trend and term.main and term.linear}
    terms = []
    for habit in sets.past.memory.habits_:
        column = habit.sources[0]
        if column in used and column not in disliked:
            terms.append(habit)
        elif column in mains and of_recipe:
            terms.append(_monotone(sets, habit, mains[column]))
    choosers = dict.fromkeys(term.sources[1] for term in terms)
    return terms + [
        Term(
            name=f"choices_by_{chooser}",
            call=("history_length", chooser),
            sources=(chooser,),
            linear=False,
            context=True,
        )
        for chooser in choosers
    ]


def _monotone(sets: ChoiceSets, taste: Term, main: Term) -> Term:
    """A taste for the price or the duration, in a form that a sign can keep from making more of either a gain."""
    _, chooser, column, *lean = taste.call
    deviation = float(derive(sets, "history_lean", chooser, column, *lean).std()) or 1.0
    amount = main.call if main.has(Trait.RELATIVE) else ("above_min", column)
    call = ("history_dislike", chooser, column, amount, deviation, *lean)
    return taste.model_copy(update={"call": call, "trend": -1})
