"""The test that a challenger must pass to replace the live model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tripchoice.choice.columns import Category
from tripchoice.choice.profile import level_keys
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError
from tripchoice.lifecycle.faults import find_faults
from tripchoice.lifecycle.registry import Registry
from tripchoice.lifecycle.sessions import clustered_means, profile_of, read_for, session_nll, unseen_by

LEAST_SESSIONS = 50
_Z = 1.96


def judge(
    registry: Registry,
    candidates: Mapping[str, Any],
    recent: str | Path,
    *,
    training: str | Path | None = None,
    trained_on: np.ndarray | None = None,
    simulated: bool = False,
    unseen: bool = False,
) -> dict[str, Any]:
    """Pick the `challenger` among the candidates, and say whether it `passed` against the live model, and why.

    It passes if its NLL is lower, with the paired 95% interval clear of 0, on those `recent` sessions that neither
    model learnt from. Where there is no live model, its rival gives each offer an equal chance. With several
    candidates, a third of the sessions picks one and the rest test it, so that the pick gains nothing from luck.
    `training` is the candidates' training data, which is known to exclude `recent`; failing that,
    `trained_on` has its fingerprints. `unseen` vouches that no model learnt from `recent`.
    """
    number = registry.live()
    live = None if number is None else registry.load(number)
    name, model = next(iter(candidates.items()))
    sets = read_for(model, recent)
    usable = sets.mass > 0
    if len(candidates) > 1 and (picking := usable & (sets.people % 3 == 0)).any():
        name = min(candidates, key=lambda name: _nll(candidates[name], sets.take(picking)) @ sets.mass[picking])
        model, usable = candidates[name], usable & ~picking
    result = {"challenger": name, "against": number, "passed": False, "data_fault": False}
    parts = [sets] if training is None else [read_for(model, training), sets]
    if faults := [fault for part in parts for fault in find_faults(profile_of(live or model), part)]:
        return result | {
            "data_fault": True,
            "reason": f"{faults[0]['message']} Mend the data, or leave those days out.",
        }
    if simulated and live and not registry.describe(number)["lineage"].get("simulated"):
        return result | {"reason": "A model of simulated data never replaces one that is not marked as simulated."}
    try:
        rival_sets = read_for(live, recent) if live else sets
        if not np.array_equal(rival_sets.ids, sets.ids):
            raise InputError("The two models read different sessions from the same file.")
        if not unseen and training is None:
            usable &= _unseen(model, sets, trained_on)
        if not unseen and live:
            usable &= _unseen(live, rival_sets, registry.trained_on(number))
    except InputError as error:
        return result | {"reason": f"No fair comparison is possible. {error}"}
    if usable.sum() < LEAST_SESSIONS:
        return result | {
            "reason": f"Only {usable.sum()} sessions are new to both models; the test needs {LEAST_SESSIONS}."
        }
    rival = _nll(live, rival_sets.take(usable)) if live else np.log(sets.groups.sizes[usable])
    return result | _paired_test(model, sets.take(usable), rival, f"version {number}" if live else "equal chances")


def fingerprints(sets: ChoiceSets) -> np.ndarray:
    """A hash of each session's offers and context, by which it is known again under another id or in another order."""

    def combine(columns: Mapping[str, Any], keys: np.ndarray) -> np.ndarray:
        for _, column in sorted(columns.items()):
            values = level_keys(column.levels)[column.codes] if isinstance(column, Category) else column
            keys = pd.util.hash_array(keys ^ pd.util.hash_array(values))
        return keys

    return combine(sets.context, sets.groups.sum(combine(sets.features, np.zeros(sets.n_offers, dtype=np.uint64))))


def _unseen(model: Any, sets: ChoiceSets, trained_on: np.ndarray | None) -> np.ndarray:
    if (later := unseen_by(model, sets)) is not None:
        return later
    if trained_on is None:
        raise InputError("Without times, nothing shows which sessions a model learnt from. If none, give --unseen.")
    return ~np.isin(fingerprints(sets), trained_on)


def _nll(model: Any, sets: ChoiceSets) -> np.ndarray:
    return session_nll(sets, sets.groups.log_softmax(model.utilities(sets, as_displayed=True)))


def _paired_test(model: Any, sets: ChoiceSets, rival: np.ndarray, rival_name: str) -> dict[str, Any]:
    gain, error, people = (value.item() for value in clustered_means(rival - _nll(model, sets), sets.mass, sets.people))
    rival_nll, low, high = float(np.average(rival, weights=sets.mass)), gain - _Z * error, gain + _Z * error
    return {
        "passed": low > 1e-9 and people >= LEAST_SESSIONS / 2,
        "reason": f"NLL {rival_nll - gain:.3f} against {rival_nll:.3f} for {rival_name} "
        f"on {len(sets):,} unseen sessions: a gain of {gain:.3f} (95% interval {low:.3f} to {high:.3f}).",
        "sessions": len(sets),
        "nll": rival_nll - gain,
        "rival_nll": rival_nll,
        "interval": [low, high],
    }
