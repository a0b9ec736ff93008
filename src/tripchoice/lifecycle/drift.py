"""Whether new sessions are still like those that a model was trained on."""

import math
from typing import Any

import pandas as pd

from tripchoice.choice.possible import without_impossible
from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import UnlikeTableError, examples
from tripchoice.lifecycle.conversion_drift import conversion_drift, in_words
from tripchoice.lifecycle.faults import fault_of, find_faults, misreadings
from tripchoice.lifecycle.input_drift import input_drift
from tripchoice.lifecycle.performance_drift import performance_drift
from tripchoice.lifecycle.sessions import LEAST_SESSIONS, profile_of
from tripchoice.models.base import ChoiceModel
from tripchoice.models.protocol import Model

SESSIONS_FOR_STABLE = 200
_DRIFTED_MARKETS_SHARE = 0.05
_MEND = "Correct the data at its source and check again. Retraining on it would spoil the model."


def check_drift(model: Model, table: Any) -> dict[str, Any]:
    """Say whether new sessions call for retraining.

    Args:
        model: A fitted model of any kind.
        table: ChoiceSets or a frame. Without choices, only the inputs are judged.

    Returns:
        The `verdict` (stable, retrain, too_little_data or data_fault), its `reasons` in sentences, any `data_faults`,
        and the measurements of `performance` and `inputs`. Where the model and the table both know of unbooked
        searches, there is `conversion` too.

    Raises:
        InputError: The table lacks a column that the model reads.
    """
    profile = profile_of(model)
    try:
        sets = _sets_of(model, table)
    except UnlikeTableError as error:
        return faulty([fault_of(error)])
    chosen = _with_choices(sets)
    # The profile is of booked sessions, and those who book nothing search differently.
    comparable = chosen if chosen and sets.layout.no_purchase else sets
    measured: dict[str, Any] = {
        "sessions": len(sets),
        "sessions_with_a_choice": len(chosen) if chosen else 0,
        "performance": None,
        "inputs": input_drift(profile, comparable),
    }
    faults = find_faults(profile, sets) or misreadings(model, sets)
    if faults:
        return faulty(faults) | measured
    possible = without_impossible(model.checked_sets(sets), model.offer_rules)
    conversion = conversion_drift(model, possible) if isinstance(model, ChoiceModel) else None
    if conversion:
        measured["conversion"] = conversion
    chosen = _with_choices(possible)
    if chosen:
        measured["performance"] = performance_drift(model, chosen)
    return _verdict(model, measured) | measured


def unjudged(verdict: str, *reasons: str) -> dict[str, Any]:
    """A report like `check_drift`'s, with no measurements."""
    return {
        "verdict": verdict,
        "reasons": list(reasons),
        "data_faults": [],
        "sessions": 0,
        "sessions_with_a_choice": 0,
        "performance": None,
        "inputs": {},
    }


def faulty(faults: list[dict[str, Any]]) -> dict[str, Any]:
    """The report of data that has these faults, each a `column` and a `message`."""
    messages = [fault["message"] for fault in faults]
    return unjudged("data_fault", *messages, _MEND) | {"data_faults": faults}


def _sets_of(model: Model, table: Any) -> ChoiceSets:
    """Unchecked, so that a table with a fault can still be measured."""
    if isinstance(table, ChoiceSets):
        return table
    return model.layout_.sets(table) if isinstance(model, ChoiceModel) else model.sets_from(table)


def _with_choices(sets: ChoiceSets) -> ChoiceSets | None:
    if sets.chosen is None or not sets.choice_weight.any():
        return None
    return sets if sets.choice_weight.all() else sets.take(sets.choice_weight > 0)


def _verdict(model: Model, measured: dict[str, Any]) -> dict[str, Any]:
    performance = measured["performance"]
    changes = [*_performance_changes(performance), *_input_changes(model, measured["inputs"])]
    if measured.get("conversion", {}).get("drifted"):
        changes.append(in_words(measured["conversion"]))
    if changes and measured["sessions"] >= LEAST_SESSIONS:
        return unjudged("retrain", *changes)
    evidence = measured["sessions_with_a_choice"] or measured["sessions"]
    if evidence < SESSIONS_FOR_STABLE:
        counted = (
            f"{evidence} session{'s' * (evidence != 1)}{' with a choice' if performance else ''}"
        )
        shortfall = f"With {counted}, it is too early to tell. A check needs {SESSIONS_FOR_STABLE} to rule out drift."
        return unjudged("too_little_data", shortfall)
    if performance is None:
        return unjudged(
            "stable",
            "The inputs are like those in training. With no choices, accuracy was not checked.",
        )
    return unjudged(
        "stable",
        "The model predicts as well as it should, and its inputs are like those in training.",
    )


def _performance_changes(performance: dict[str, Any] | None) -> list[str]:
    if performance is None:
        return []
    if performance["drifted"]:
        return [_accuracy_sentence(performance), *_taste_sentences(performance["tastes"])]
    drifted = {
        name: row["sessions"] for name, row in performance["markets"].items() if row["drifted"]
    }
    if sum(drifted.values()) >= _DRIFTED_MARKETS_SHARE * performance["sessions"]:
        return [f"The model predicts much worse than it should in {examples(drifted)}."]
    return []


def _accuracy_sentence(performance: dict[str, Any]) -> str:
    """The NLL in everyday terms: exp(-NLL) is the geometric mean of the chosen offers' probabilities."""
    since = f" since {performance['since']}" if performance["since"] else ""
    if performance["gap"] > 0:
        opening = f"The model has predicted worse than it should{since}."
    else:
        opening = f"Choices have been more predictable than the model expects{since}, so a new one could do better."
    given = math.exp(-performance["nll"])
    expected = math.exp(-performance["expected_nll"])
    figures = f"it gave the chosen offers a typical chance of {given:.1%}, and expected to give {expected:.1%}"
    return f"{opening} Over all the sessions checked, {figures}."


def _taste_sentences(tastes: dict[str, dict[str, float]]) -> list[str]:
    return [
        f"Offers with a lower '{name}' than their session's average won {row['observed']:.0%} of the choices, "
        f"not {row['expected']:.0%}."
        for name, row in list(tastes.items())[:1]
    ]


def _input_changes(model: Model, inputs: dict[str, dict[str, Any]]) -> list[str]:
    """A column that the model does not read is reported, but is no reason to retrain."""
    layout = model.layout_
    unread = set()
    if not (model.needs_context or getattr(model, "conversion_", None)):
        unread = {*layout.context} - {*layout.offer_columns, *layout.market}
    return [
        f"'{name}' is no longer as in training: {row['effect']:.0%} of its values have moved."
        for name, row in inputs.items()
        if row["drifted"] and name not in unread
    ]


def as_text(report: dict[str, Any]) -> str:
    """The report of `check_drift`, for a terminal."""
    sessions = f", on {report['sessions']:,} sessions" if report["sessions"] else ""
    lines = [f"Verdict: {report['verdict']}{sessions}", *report["reasons"]]
    performance = report["performance"]
    if performance:
        markets = performance["markets"].items()
        shown = {
            name: row for place, (name, row) in enumerate(markets) if place < 5 or row["drifted"]
        }
        columns = ["sessions", "nll", "expected_nll", "gap", "limit"]
        lines += ["", _table({"all": performance} | shown, columns, "market")]
    if "conversion" in report and not report["conversion"]["drifted"]:
        lines += ["", in_words(report["conversion"])]
    if report["inputs"]:
        inputs = dict(sorted(report["inputs"].items(), key=lambda item: -item[1]["effect"]))
        lines += [
            "",
            _table(inputs, ["effect", "shift", "missing_before", "missing", "unseen"], "input"),
        ]
    return "\n".join(lines)


def _table(rows: dict[str, dict[str, Any]], columns: list[str], label: str) -> str:
    frame = pd.DataFrame(rows.values(), index=list(rows), columns=columns).apply(pd.to_numeric)
    frame[""] = ["drifted" if row["drifted"] else "" for row in rows.values()]
    return frame.rename_axis(columns=label).to_string(na_rep="", float_format="{:.3f}".format)
