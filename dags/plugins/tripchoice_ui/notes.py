"""The pieces that the page's statements are made of."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from tripchoice_ui import links, records
from tripchoice_ui.dag_runs import Failure

Tone = Literal["good", "busy", "warning", "bad", "plain"]

_SILENT = "It left no message, so it was stopped by hand, was killed, or lost its disk. Its log may say more."
_CURES = {
    "start": "Trigger a new run with the form corrected or, if only a file had to change, clear this one.",
    "push": "The model is in the registry all the same. Clearing the task pushes again.",
    "approval": "Clear the task to try again.",
    "promote": "Clear the task to try again.",
    "retrain": "Clear the task to try again.",
    "check": "Correct that, then clear the run or trigger a new one.",
    "ingest": "Once that is corrected, the next run catches up.",
}
_STAGE_CURE = "Correct that, then trigger a new run, or clear this one from start so that it reads its files again."


class Link(NamedTuple):
    text: str
    address: str


class Note(NamedTuple):
    """A sentence or two, and where to act on them."""

    text: str
    tone: Tone = "plain"
    link: Link | None = None
    cure: str = ""


class State(NamedTuple):
    label: str
    tone: Tone
    notes: list[Note]


def when(time: str | datetime) -> str:
    moment = records.time_of(time) if isinstance(time, str) else time
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M}"


def by_whom(change: records.Record) -> str:
    return f" by {change['by']}" if change.get("by") else ""


def failure_note(dag_id: str, run_id: str, failure: Failure) -> Note:
    """A task's failure, with its cause and its cure."""
    link = Link(f"Open the task {failure.task}", links.task(dag_id, run_id, failure.task))
    cause = failure.cause or f"The task {failure.task} failed. {_SILENT}"
    if not cause.endswith((".", "?", "!")):
        cause += "."
    if not failure.final:
        return Note(cause, "warning", link, "Airflow will try again by itself.")
    cure = (
        _CURES.get(failure.task, _STAGE_CURE) if failure.cause else "Clear the task to try again."
    )
    return Note(cause, "bad", link, cure)
