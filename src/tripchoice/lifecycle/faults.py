"""Data faults: changes that a broken feed explains better than travellers do, and that no model should learn."""

from typing import Any

import numpy as np

from tripchoice.choice.columns import Category, Column
from tripchoice.choice.recipe import role_column
from tripchoice.choice.sets import ChoiceSets

_LEAST_SESSIONS = 30
_Z = 4.0


def session_shares(sets: ChoiceSets, flags: np.ndarray) -> np.ndarray:
    """The share of each session that is flagged, from flags per offer or per session."""
    return flags * 1.0 if len(flags) == len(sets) else sets.groups.sum(flags * 1.0) / sets.groups.sizes


def blanks(column: Column) -> np.ndarray:
    return (np.array(column.levels) == "")[column.codes] if isinstance(column, Category) else np.isnan(column)


def profiled_columns(profile: dict[str, Any], sets: ChoiceSets) -> list[tuple[str, dict[str, Any], Column]]:
    """The name, the summary in training and the values now, of each column that both have."""
    return [
        (name, summary, columns[name])
        for kind, columns in {"features": sets.features, "context": sets.context}.items()
        for name, summary in profile[kind].items()
        if name in columns
    ]


def find_faults(profile: dict[str, Any], sets: ChoiceSets) -> list[dict[str, str]]:
    """Columns that went blank or to zero, or turned from numbers into text.

    One bad day counts even where the good days around it would hide it.
    """
    periods = {"": np.arange(len(sets))}
    if sets.time is not None:
        days = sets.time.astype("datetime64[D]")
        periods |= {f" on {day}": np.flatnonzero(days == day) for day in np.unique(days)}
    periods = {when: sessions for when, sessions in periods.items() if len(sessions) >= _LEAST_SESSIONS}
    faults = []
    for name, before, column in profiled_columns(profile, sets):
        symptoms = [("is blank in", session_shares(sets, blanks(column)), before["missing"])]
        if name in sets.features and not isinstance(column, Category) and len(before.get("edges", ())) > 10:
            zeros = before["below"][1] - before["below"][0]
            symptoms.append(("is 0 in", session_shares(sets, column == 0), zeros[before["edges"] == 0].sum()))
        problems = [
            f"{symptom} {shares[sessions].mean():.0%} of the data{when}, against {usual:.0%} in training"
            for when, sessions in periods.items()
            for symptom, shares, usual in symptoms
            if _jumped(usual, shares[sessions], profile["sampled"])
        ]
        if isinstance(column, Category) and "edges" in before:
            problems.append("holds text, but held numbers in training")
        if name == role_column(sets, "price") and blanks(column).mean() > 0.5:
            problems.append(f"is blank in {blanks(column).mean():.0%} of the data")
        if problems:
            faults.append({"column": name, "message": f"Data fault: '{name}' {problems[0]}."})
    return faults


def _jumped(usual: float, shares: np.ndarray, sampled: int) -> bool:
    """Beyond doubt, a tenth is lost of a column that was always filled, or half of one that was sometimes blank."""
    limit = 0.1 if usual < 0.01 else (1 + usual) / 2
    error = np.sqrt(limit * (1 - limit) * (1 / len(shares) + 1 / sampled))
    return bool(shares.mean() > limit + _Z * error)
