"""Which of a design's tastes are random, and which context moves their means."""

from collections.abc import Mapping, Sequence

import numpy as np

from tripchoice.choice.operations import Trait
from tripchoice.choice.roles import RESIDUAL, role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.terms import Term
from tripchoice.errors import InputError, suggest
from tripchoice.models.linear_design import LinearDesign, Parameter
from tripchoice.models.mixed.tastes import Distribution

_MOST_CHOSEN = 3
_MOST_CHOSEN_SHIFTS = 12  # columns of context


def with_plain_columns(terms: list[Term], sets: ChoiceSets, columns: Sequence[str]) -> list[Term]:
    """The recipe's terms, with those made from some numeric columns replaced by the columns themselves.

    A taste for a column has to be one coefficient.
    """
    for column in columns:
        derived = [term for term in terms if term.linear and term.sources[:1] == (column,)]
        if derived and isinstance(sets.features.get(column), np.ndarray):
            trend = -1 if any(term.trend for term in derived) else 0
            plain = Term(name=column, call=("number", column), sources=(column,), trend=trend)
            terms = [plain, *(term for term in terms if term not in derived)]
    return terms


def columns_named(design: LinearDesign, name: str, setting: str) -> list[int]:
    """The parameter of that name, or else every level of the category.

    Raises:
        InputError: there is none.
    """
    if name in design.names:
        return [design.names.index(name)]
    levels = [at for at, parameter in enumerate(design.parameters) if parameter.term.name == name]
    if not levels:
        raise InputError(
            f"`{setting}` names '{name}', which is no term of the model. {suggest(name, design.names)}"
        )
    return levels


def named_tastes(
    design: LinearDesign, random: Mapping[str, Distribution]
) -> dict[int, Distribution]:
    """The distribution of each column that the setting `random` names, in its order."""
    return {
        column: distribution
        for name, distribution in random.items()
        for column in columns_named(design, name, "random")
    }


def choose_tastes(
    sets: ChoiceSets, parameters: Sequence[Parameter], effects: np.ndarray
) -> dict[int, Distribution]:
    """The weightiest term of the price, the duration and the stops, and failing those of other columns.

    Args:
        sets: the training sessions.
        parameters: the design's.
        effects: of each on utility in a multinomial logit, for a typical difference between offers.

    Returns:
        A lognormal for a price or duration that puts travellers off, so that nobody likes it, and else a normal.
    """
    disliked = [role_column(sets, "price"), role_column(sets, "duration")]
    roles = [*disliked, sets.layout.stops]
    best: dict[str, int] = {}
    for column in np.argsort(-np.abs(effects), kind="stable").tolist():
        term = parameters[column].term
        is_control = term.name in (RESIDUAL, "display_position") or term.has(Trait.HISTORY)
        # Without a panel, the spread of a level's constant is hardly identified, and runs away.
        is_level = parameters[column].is_indicator and sets.panel is None
        if effects[column] and term.sources and term.trend <= 0 and not (is_control or is_level):
            best.setdefault(term.sources[0], column)
    sources = sorted(best, key=lambda name: roles.index(name) if name in roles else len(roles))
    return {
        best[name]: "-lognormal" if name in disliked and effects[best[name]] < 0 else "normal"
        for name in sources[:_MOST_CHOSEN]
    }


def personal_context(sets: ChoiceSets, names: Sequence[str] | None, shrunk: bool) -> LinearDesign:
    """The design of the context that may move a taste: the columns named, or else the narrowest that can.

    A person has one taste, so such a column must be the same in all their sessions.

    Raises:
        InputError: a column that is named is not of the context, or changes within a person.
    """
    for name in names or ():
        if name not in sets.context:
            raise InputError(
                f"`shifts` names '{name}', which is not in the context. List it as context. "
                f"{suggest(name, sets.context) if sets.context else ''}"
            )
    if names is not None and not names:
        return LinearDesign(parts=[])
    searches = sets.first_offers()
    first_of_person = np.unique(sets.people, return_index=True)[1][sets.people]
    parts, width = [], 0
    design = LinearDesign.for_context(sets, shrunk=shrunk)
    for part in sorted(design.parts, key=lambda part: len(part.parameters)):
        name = part.term.sources[0]
        if names is not None and name not in names:
            continue
        values = np.array(part.columns(searches), dtype=np.float64).reshape(-1, len(sets))
        is_personal = (values == values[:, first_of_person]).all()
        if names is not None and not is_personal:
            raise InputError(
                f"'{name}' changes between a person's sessions, so it cannot shift a taste that the person keeps. "
                f"Multiply the term by it in the formula, as in 'price:{name}'."
            )
        has_room = width + len(values) <= _MOST_CHOSEN_SHIFTS
        if names is not None or (is_personal and has_room and np.ptp(values, axis=1).any()):
            parts.append(part)
            width += len(values)
    return LinearDesign(parts=parts)
