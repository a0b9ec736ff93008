"""A pipeline in a sentence or two: what is live, whether it is healthy, and what waits for the reader."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property

from sqlalchemy.orm import Session

from tripchoice_ui import chart, checks, dag_runs, links, records, runs
from tripchoice_ui.checks import MONITOR, Check
from tripchoice_ui.notes import Link, Note, State, failure_note, when

_INGEST = "flights_ingest"
_STALE_AFTER = timedelta(days=3)


class Overview:
    """What one user may see of a pipeline.

    Args:
        session: Of Airflow's database.
        name: `flights` or `hotels`.
        may: Whether the user may use a method, GET or PUT, on a DAG.
    """

    def __init__(self, session: Session, name: str, may: Callable[[str, str], bool]) -> None:
        self.name = name
        self.dag_id = f"{name}_train"
        self.may_edit = may("PUT", self.dag_id)
        self.registry = records.Registry(name)
        self.runs = runs.latest_runs(session, name, self.registry)
        self.monitored = name == "flights" and may("GET", MONITOR)
        self.checks = checks.latest_checks(session) if self.monitored else []
        self._ingestions = []
        self._paused = []
        if self.monitored and dag_runs.is_paused(session, MONITOR):
            self._paused.append(MONITOR)
        if self.monitored and may("GET", _INGEST):
            self._ingestions = list(dag_runs.latest_runs(session, _INGEST, 1).values())
            if dag_runs.is_paused(session, _INGEST):
                self._paused.append(_INGEST)

    @property
    def busy(self) -> bool:
        return any(run.airflow and run.airflow.unfinished and not run.waiting for run in self.runs)

    @cached_property
    def charts(self) -> list[chart.Chart]:
        recorded = [check.record for check in reversed(self.checks) if check.record]
        return chart.charts(recorded, self.registry.history)

    @property
    def live_sentence(self) -> str:
        registry = self.registry
        if registry.damaged:
            return f"registry/{self.name}/registry.json cannot be read. Restore it from a copy."
        if registry.live is None:
            return f"No model is live yet. Trigger {self.dag_id} to make one."
        change = registry.history[-1]
        family = registry.version(registry.live).get("model", "unknown").removeprefix("hotels.")
        how = (
            f", when version {change['replaced']} was rolled back"
            if change["action"] == "rollback"
            else ""
        )
        simulated = (
            " It learnt from simulated data." if registry.is_simulated(registry.live) else ""
        )
        return f"Version {registry.live} ({family}) has been live since {when(change['at'])} UTC{how}.{simulated}"

    @cached_property
    def health(self) -> State:
        if self.registry.live is None:
            return State("No model", "bad" if self.registry.damaged else "plain", [])
        if not self.monitored:
            unwatched = [Note("Hotel models have no daily check.")] if self.name == "hotels" else []
            return State("Live", "good", [Note(self._test_scores()), *unwatched])
        since = records.time_of(self.registry.history[-1]["at"])
        current = [
            check for check in self.checks if check.checked_at >= since and self._is_of_live(check)
        ]
        state = _health_after(current[0]) if current else State("Not checked yet", "plain", [])
        off = [
            Note("The daily checks are off.", link=Link(f"Unpause {dag_id}", links.dag(dag_id)))
            for dag_id in self._paused[:1]
        ]
        return state._replace(notes=[*(state.notes or [Note(self._test_scores())]), *off])

    @cached_property
    def to_do(self) -> list[Note]:
        """What waits for the reader."""
        notes = [self._approval(run) for run in self.runs if run.waiting]
        ended = [run for run in self.runs if not (run.airflow and run.airflow.unfinished)]
        if ended:
            notes += self._aftermath(ended[0])
        for ingestion in self._ingestions:
            failures = [
                failure_note(_INGEST, ingestion.id, one) for one in ingestion.failures if one.final
            ]
            notes += [
                note._replace(text=f"The latest ingestion failed. {note.text}") for note in failures
            ]
        return notes

    @property
    def needs_nobody(self) -> bool:
        return not self.to_do and self.health.tone in ("good", "plain")

    def _is_of_live(self, check: Check) -> bool:
        return check.record.get("version", self.registry.live) == self.registry.live

    def _test_scores(self) -> str:
        metrics = self.registry.version(self.registry.live).get("metrics", {})
        if "map_5" in metrics:
            return f"Its MAP@5 on held-out bookings was {metrics['map_5']:.3f}."
        if "top_1" in metrics:
            return f"It ranked the chosen offer first in {metrics['top_1']:.0%} of its held-out sessions."
        return "It was added by hand, with no scores."

    def _approval(self, run: runs.Run) -> Note:
        link = Link("Approve or reject", links.question(self.dag_id, run.id))
        return Note(
            f"Version {run.test.get('version')} has passed its test, and waits for approval.",
            "warning",
            link,
        )

    def _aftermath(self, run: runs.Run) -> list[Note]:
        """Of the latest run that has ended."""
        failures = [note for note in run.state.notes if note.tone == "bad"]
        if failures:
            opening = (
                "The latest run failed."
                if run.state.label == "Failed"
                else "A task of the latest run failed."
            )
            return [failures[0]._replace(text=f"{opening} {failures[0].text}")]
        if run.state.label == "Cannot be compared":
            link = Link("Decide", links.report_tab(self.dag_id, run.id))
            text = f"Version {run.test['version']} cannot be compared with the live model, so the choice is yours."
            return [Note(text, "warning", link)]
        return []


def _health_after(check: Check) -> State:
    first, *others = check.state.notes
    day = when(check.checked_at)[:10]
    if check.verdict == "stable" and datetime.now(UTC) - check.checked_at > _STALE_AFTER:
        return State(
            "Not checked lately",
            "warning",
            [Note(f"It was healthy on {day}, and has had no check since.")],
        )
    if check.verdict == "stable":
        return State(
            "Healthy", "good", [Note(f"At its latest check, on {day}, there was no drift.")]
        )
    if check.verdict == "retrain":
        began = f" since {check.record['since']}" if check.record.get("since") else ""
        return State(
            "Drifting",
            "warning",
            [Note(f"New sessions have been unlike its training data{began}."), *others],
        )
    if check.verdict == "too_little_data":
        return State("Not checked yet", "plain", [first])
    if check.verdict == "data_fault":
        return State("Data fault", "bad", [first._replace(tone="bad")])
    return check.state._replace(
        notes=[first._replace(text=f"Its latest check failed. {first.text}")]
    )
