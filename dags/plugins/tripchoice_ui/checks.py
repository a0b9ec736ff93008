"""The drift history in words: each check that left a record, and each that failed before it could."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.orm import Session

from tripchoice_ui import dag_runs, links, records
from tripchoice_ui.dag_runs import AirflowRun
from tripchoice_ui.notes import Link, Note, State, Tone, failure_note
from tripchoice_ui.records import Record

MONITOR = "flights_monitor"
MOST_CHECKS = 90
_VERDICTS: dict[str, tuple[str, Tone]] = {
    "stable": ("Stable", "good"),
    "retrain": ("Drift", "warning"),
    "data_fault": ("Data fault", "bad"),
    "too_little_data": ("Too little data", "plain"),
}
_STABLE = "The model predicts as well as it should, and its inputs are like those in training."


@dataclass
class Check:
    id: str
    checked_at: datetime
    state: State
    record: Record
    """Empty if the check failed."""

    @property
    def verdict(self) -> str | None:
        return verdict_of(self.record) if self.record else None


def verdict_of(record: Record) -> str:
    """The first release recorded a data fault as too little data."""
    return "data_fault" if record["data_faults"] else record["verdict"]


def latest_checks(session: Session) -> list[Check]:
    """Newest first."""
    runs = dag_runs.latest_runs(session, MONITOR, MOST_CHECKS)
    checks = {
        record["run"]: _recorded(record, runs.get(record["run"]))
        for record in records.latest_checks(MOST_CHECKS)
    }
    for run in runs.values():
        if run.id not in checks and (run.failures or run.state == "failed"):
            checks[run.id] = _failed(run)
    oldest_first = sorted(checks.values(), key=lambda check: check.checked_at)
    return oldest_first[::-1][:MOST_CHECKS]


def _recorded(record: Record, run: AirflowRun | None) -> Check:
    verdict = verdict_of(record)
    label, tone = _VERDICTS.get(verdict, (verdict, "plain"))
    notes = [Note(" ".join(record["reasons"]) or _STABLE)]
    failed_triggers = (
        [failure for failure in run.failures if failure.task == "retrain"] if run else []
    )
    if failed_triggers:
        notes += [failure_note(MONITOR, record["run"], failure) for failure in failed_triggers]
    elif record["retraining"]:
        link = Link("Open that run", links.report_tab("flights_train", f"drift__{record['run']}"))
        notes.append(Note("It triggered a retraining.", link=link))
    elif record["action"]:
        notes.append(Note(record["action"]))
    return Check(
        record["run"], records.time_of(record["checked_at"]), State(label, tone, notes), record
    )


def _failed(run: AirflowRun) -> Check:
    notes = [failure_note(MONITOR, run.id, failure) for failure in run.failures]
    if run.unfinished and not any(failure.final for failure in run.failures):
        state = State("Retrying", "warning", notes)
    else:
        state = State(
            "Check failed", "bad", notes or [Note("It was marked as failed in Airflow.", "bad")]
        )
    return Check(run.id, run.started_at, state, {})
