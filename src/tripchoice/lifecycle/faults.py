"""Data faults: changes that a broken feed explains better than travellers do, and that no model should learn."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tripchoice.choice.columns import Category, Column
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import UnlikeTableError
from tripchoice.lifecycle.sessions import LEAST_SESSIONS
from tripchoice.models.protocol import Model

_MOST_LOST = 0.1
_Z = 4.0


def session_shares(sets: ChoiceSets, flags: np.ndarray) -> np.ndarray:
    """The share of each session that is flagged, from flags per offer or per session."""
    return (
        flags * 1.0 if len(flags) == len(sets) else sets.groups.sum(flags * 1.0) / sets.groups.sizes
    )


def blanks(column: Column) -> np.ndarray:
    return (
        (np.array(column.levels) == "")[column.codes]
        if isinstance(column, Category)
        else np.isnan(column)
    )


def profiled_columns(
    profile: dict[str, Any], sets: ChoiceSets
) -> list[tuple[str, dict[str, Any], Column]]:
    """The name, the summary in training and the values now, of each column that both have."""
    return [
        (name, summary, columns[name])
        for kind, columns in {"features": sets.features, "context": sets.context}.items()
        for name, summary in profile[kind].items()
        if name in columns
    ]


def find_faults(profile: dict[str, Any], sets: ChoiceSets) -> list[dict[str, Any]]:
    """Columns that went blank or to zero, or turned from numbers into text.

    One bad day counts even where the good days around it would hide it.

    Args:
        profile: A model's summary of its training data.
        sets: The new sessions.

    Returns:
        The `column` and the `message` of each fault, and the `days` on which it shows.
    """
    periods = _periods(sets)
    faults = []
    for name, before, column in profiled_columns(profile, sets):
        problems = []
        days = set()
        for symptom, shares, usual in _symptoms(name, before, column, sets):
            for day, sessions in periods.items():
                if _jumped(usual, shares[sessions], profile["sampled"]):
                    extent = f"{shares[sessions].mean():.0%} of the data" + (
                        f" on {day}" if day else ""
                    )
                    problems.append(f"{symptom} {extent}, against {usual:.0%} in training")
                    days.add(day)
        if isinstance(column, Category) and "edges" in before:
            problems.append("holds text, but held numbers in training")
        if name == role_column(sets, "price") and blanks(column).mean() > 0.5:
            problems.append(f"is blank in {blanks(column).mean():.0%} of the data")
        if problems:
            message = f"Data fault: '{name}' {problems[0]}."
            faults.append({"column": name, "message": message, "days": sorted(filter(None, days))})
    return faults


def misreadings(model: Model, sets: ChoiceSets) -> list[dict[str, Any]]:
    """Like `find_faults`, for what scoring refuses: another currency, unit or code, and impossible offers."""
    try:
        model.checked_sets(sets)
    except UnlikeTableError as error:
        return [fault_of(error)]
    faults = []
    for rule in model.offer_rules:
        share = session_shares(sets, rule.broken_by(sets.features)).mean()
        if share > _MOST_LOST:
            message = f"Data fault: '{rule.column}' {rule.fault} in {share:.0%} of the data."
            faults.append({"column": rule.column, "message": message})
    return faults


def fault_of(error: Exception) -> dict[str, Any]:
    """The fault of a table that the model cannot take as a whole."""
    return {"column": None, "message": f"Data fault: {error}"}


def _periods(sets: ChoiceSets) -> dict[str, np.ndarray]:
    """The sessions of each day, and under a blank all of them, wherever there are enough to judge."""
    periods = {"": np.arange(len(sets))}
    if sets.time is not None:
        days = sets.time.astype("datetime64[D]")
        periods |= {str(day): np.flatnonzero(days == day) for day in np.unique(days)}
    return {day: sessions for day, sessions in periods.items() if len(sessions) >= LEAST_SESSIONS}


def _symptoms(
    name: str, before: dict[str, Any], column: Column, sets: ChoiceSets
) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each way in which the column could be lost: its words, its share of each session, and its share in training."""
    yield "is blank in", session_shares(sets, blanks(column)), before["missing"]
    has_many_values = not isinstance(column, Category) and len(before.get("edges", ())) > 10
    if name in sets.features and has_many_values:
        on_edges = before["below"][1] - before["below"][0]
        yield (
            "is 0 in",
            session_shares(sets, np.asarray(column) == 0),
            on_edges[before["edges"] == 0].sum(),
        )


def _jumped(usual: float, shares: np.ndarray, sampled: int) -> bool:
    """Beyond doubt, a tenth is lost of a column that was always filled, or half of one that was sometimes blank."""
    limit = _MOST_LOST if usual < 0.01 else (1 + usual) / 2
    error = np.sqrt(limit * (1 - limit) * (1 / len(shares) + 1 / sampled))
    return bool(shares.mean() > limit + _Z * error)
