"""Whether new sessions are still like those that a model was trained on."""

from typing import Any

import pandas as pd

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import examples
from tripchoice.lifecycle.faults import find_faults
from tripchoice.lifecycle.input_drift import input_drift
from tripchoice.lifecycle.performance_drift import LEAST_SESSIONS, performance_drift
from tripchoice.lifecycle.sessions import profile_of

SESSIONS_FOR_STABLE = 200
_DRIFTED_MARKETS_SHARE = 0.05


def check_drift(model: Any, table: Any) -> dict[str, Any]:
    """The `verdict` (stable, retrain or too_little_data), its `reasons`, any `data_faults`, and the measurements.

    `table` is ChoiceSets or a frame. Without choices, only the inputs are judged.
    """
    sets = table if isinstance(table, ChoiceSets) else model.sets_from(table)
    profile = profile_of(model)
    faults, inputs = find_faults(profile, sets), input_drift(profile, sets)
    chosen = None
    if sets.chosen is not None and sets.mass.any():
        chosen = sets if sets.mass.all() else sets.take(sets.mass > 0)
    performance = performance_drift(model, chosen) if chosen and not faults else None
    reasons = [*_performance_reasons(performance), *_input_reasons(model, inputs)]
    evidence = len(chosen or sets)
    if faults:
        verdict = "too_little_data"
        reasons = [fault["message"] for fault in faults] + ["Mend the data. Retraining on it would spoil the model."]
    elif reasons and len(sets) >= LEAST_SESSIONS:
        verdict = "retrain"
    elif evidence < SESSIONS_FOR_STABLE:
        verdict = "too_little_data"
        reasons = [f"{evidence} sessions are too few to judge by. Give at least {SESSIONS_FOR_STABLE}."]
    else:
        verdict = "stable"
        reasons = [] if chosen else ["The sessions have no choices, so only the inputs were checked."]
    return {
        "verdict": verdict,
        "reasons": reasons,
        "data_faults": faults,
        "sessions": len(sets),
        "sessions_with_a_choice": len(chosen) if chosen else 0,
        "performance": performance,
        "inputs": inputs,
    }


def _performance_reasons(performance: dict[str, Any] | None) -> list[str]:
    if performance is None:
        return []
    if performance["drifted"]:
        return [f"The NLL is {performance['nll']:.3f}, where the model expects {performance['expected_nll']:.3f}."]
    drifted = {name: row["sessions"] for name, row in performance["markets"].items() if row["drifted"]}
    if sum(drifted.values()) >= _DRIFTED_MARKETS_SHARE * performance["sessions"]:
        return [f"The NLL is well above what the model expects in {examples(drifted)}."]
    return []


def _input_reasons(model: Any, inputs: dict[str, dict[str, Any]]) -> list[str]:
    """A column that the model does not read is reported, but is no reason to retrain."""
    layout = model.layout_
    unused = (
        set() if getattr(model, "needs_context", True) else {*layout.context} - {*layout.offer_columns, *layout.market}
    )
    return [
        f"'{name}' has drifted: {row['effect']:.0%} of its values have moved."
        for name, row in inputs.items()
        if row["drifted"] and name not in unused
    ]


def as_text(report: dict[str, Any]) -> str:
    """The report for a terminal."""
    lines = [f"Verdict: {report['verdict']}, on {report['sessions']:,} sessions", *report["reasons"]]
    if performance := report["performance"]:
        markets = list(performance["markets"].items())
        shown = {"all": performance} | {name: row for at, (name, row) in enumerate(markets) if at < 5 or row["drifted"]}
        lines += ["", _table(shown, ["sessions", "nll", "expected_nll", "gap", "limit"], "market")]
    inputs = dict(sorted(report["inputs"].items(), key=lambda item: -item[1]["effect"]))
    return "\n".join([*lines, "", _table(inputs, ["effect", "shift", "missing_before", "missing", "unseen"], "input")])


def _table(rows: dict[str, dict[str, Any]], columns: list[str], label: str) -> str:
    frame = pd.DataFrame(rows.values(), index=list(rows), columns=columns).apply(pd.to_numeric)
    frame[""] = ["drifted" if row["drifted"] else "" for row in rows.values()]
    return frame.rename_axis(columns=label).to_string(na_rep="", float_format="{:.3f}".format)
