"""The true state of a training run, from Airflow, the run's record and the registry together."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from sqlalchemy.orm import Session

from tripchoice_ui import dag_runs, links, records
from tripchoice_ui.dag_runs import AirflowRun
from tripchoice_ui.notes import Link, Note, State, by_whom, failure_note, when
from tripchoice_ui.records import Record, Registry

MOST_RUNS = 50
_LOSSES = {
    "not_better": "Not better",
    "incomparable": "Cannot be compared",
    "data_fault": "Data fault",
}
_WAY_TO_REPLACE = (
    "To put it in place of the live model, use Make live, or trigger again with "
    "“Replace a model that cannot be compared”."
)


@dataclass
class Run:
    """Airflow may have forgotten a run, and a run that was refused has no record."""

    pipeline: str
    id: str
    airflow: AirflowRun | None
    record: Record
    registry: Registry
    paused: bool

    @property
    def dag_id(self) -> str:
        return f"{self.pipeline}_train"

    @property
    def started_at(self) -> datetime:
        return (
            self.airflow.started_at if self.airflow else records.time_of(self.record["started_at"])
        )

    @property
    def test(self) -> Record:
        return self.record.get("test", {})

    @property
    def scores(self) -> Record:
        return self.record.get("metrics", {}).get(self.test.get("challenger"), {})

    @property
    def has_report(self) -> bool:
        return records.run_file(self.pipeline, self.id, "report.html") is not None

    @property
    def waiting(self) -> bool:
        return self.airflow is not None and self.airflow.waiting

    @property
    def can_go_live(self) -> bool:
        """Whether it made a version that nothing is known against, and that no task is about to decide on."""
        sound = self.test.get("passed") or self.test.get("outcome") == "incomparable"
        return bool(sound) and not self._undecided and self.test["version"] != self.registry.live

    @cached_property
    def state(self) -> State:
        label, tone, notes = (
            self._as_a_version() or self._as_airflow_has_it() or self._as_it_ended()
        )
        failures = self.airflow.failures if self.airflow else []
        troubles = [failure_note(self.dag_id, self.id, failure) for failure in failures]
        distinct = {note.text: note for note in troubles}  # the train tasks often fail alike
        left_out = [Note(why) for why in self.record.get("left_out", ())]
        return State(label, tone, [*notes, *distinct.values(), *left_out])

    @property
    def _undecided(self) -> bool:
        if self.airflow is None or not self.airflow.unfinished:
            return False
        return self.airflow.tasks.get("promote") not in ("success", "skipped")

    def _as_a_version(self) -> State | None:
        """If its model has ever been live."""
        version = self.test.get("version")
        change = self.registry.last_change_of(version) if version else None
        if change is None:
            return None
        stamp = f"on {when(change['at'])}{by_whom(change)}"
        if version == self.registry.live:
            how = "Live again since a rollback" if change["action"] == "rollback" else "Promoted"
            return State("Live", "good", [Note(f"{how} {stamp}. {self.test['reason']}")])
        if change["action"] == "rollback":
            return State(
                "Rolled back",
                "warning",
                [Note(f"Rolled back to version {change['version']} {stamp}.")],
            )
        return State(
            "Replaced",
            "plain",
            [Note(f"It was live until version {change['version']} replaced it {stamp}.")],
        )

    def _as_airflow_has_it(self) -> State | None:
        """If it has failed, or has not yet come to a decision."""
        run = self.airflow
        if run is None:
            return None
        failures = [failure for failure in run.failures if failure.task != "push"]
        if any(failure.final for failure in failures):
            return State("Failed", "bad", [])
        if run.waiting:
            return State("Waiting for approval", "warning", [self._question()])
        if run.state == "failed" and not run.failures:
            return State(
                "Failed",
                "bad",
                [Note("It was marked as failed in Airflow. Clear it to try again.", "bad")],
            )
        if not self._undecided:
            return None
        if self.paused:
            link = Link(self.dag_id, links.dag(self.dag_id))
            return State(
                "Paused", "warning", [Note("It goes on when its DAG is unpaused.", "warning", link)]
            )
        if failures:
            return State("Retrying", "warning", [])
        if run.state == "queued":
            return State("Queued", "busy", [Note("It starts when Airflow has room for it.")])
        return State("Running", "busy", [Note(_progress(run))])

    def _question(self) -> Note:
        link = Link("Approve or reject", links.question(self.dag_id, self.id))
        text = self.test.get("reason", "")
        if self.test.get("against", self.registry.live) != self.registry.live:
            text += f" Version {self.registry.live} has gone live since, so once approved it must beat that one too."
        return Note(text, link=link)

    def _as_it_ended(self) -> State:
        if not self.record:
            return State(
                "No record",
                "plain",
                [Note("Its folder under runs/ was deleted, or it was marked as done.")],
            )
        if not self.test:
            return State(
                "Stopped",
                "plain",
                [Note("It ended before its model was tested. Trigger a new run.")],
            )
        reason = self.test["reason"]
        if not self.test["passed"]:
            outcome = self.test.get("outcome")
            cure = _WAY_TO_REPLACE if outcome == "incomparable" else ""
            return State(_LOSSES.get(outcome, "Not promoted"), "plain", [Note(reason, cure=cure)])
        if self.airflow and self.airflow.rejected_by:
            return State(
                "Rejected", "plain", [Note(f"Rejected by {self.airflow.rejected_by}. {reason}")]
            )
        if self.airflow and self.airflow.conf.get("promote") is False:
            return State(
                "Promote was off", "plain", [Note(f"It passed, and was not to go live. {reason}")]
            )
        return State(
            "Not promoted", "plain", [Note(f"It passed, but the run did not promote it. {reason}")]
        )


def latest_runs(session: Session, pipeline: str, registry: Registry) -> list[Run]:
    """Newest first."""
    dag_id = f"{pipeline}_train"
    recorded = records.latest_runs(pipeline, MOST_RUNS)
    known = dag_runs.latest_runs(session, dag_id, MOST_RUNS)
    known |= dag_runs.runs_by_id(session, dag_id, list(recorded.keys() - known.keys()))
    paused = dag_runs.is_paused(session, dag_id)
    runs = [
        Run(
            pipeline,
            name,
            known.get(name),
            recorded.get(name) or records.run_record(pipeline, name),
            registry,
            paused,
        )
        for name in known | recorded
    ]
    runs.sort(key=lambda run: run.started_at, reverse=True)
    return [run for place, run in enumerate(runs) if place < MOST_RUNS or run.waiting]


def find_run(session: Session, pipeline: str, run_id: str) -> Run | None:
    dag_id = f"{pipeline}_train"
    known = dag_runs.runs_by_id(session, dag_id, [run_id]).get(run_id)
    record = records.run_record(pipeline, run_id)
    if known is None and not record:
        return None
    return Run(
        pipeline, run_id, known, record, Registry(pipeline), dag_runs.is_paused(session, dag_id)
    )


def _progress(run: AirflowRun) -> str:
    done = sum(state in ("success", "skipped") for state in run.tasks.values())
    running = [task for task, state in run.tasks.items() if state == "running"]
    now = f" Now: {', '.join(running)}." if running else ""
    return f"{done} of {len(run.tasks)} tasks are done.{now}"
