"""Five weeks in the life of a workspace, on simulated data, for the page to show.

The checks, tests and promotions are real. Only the stages and Airflow's scheduler are left out, for speed.
"""

from contextlib import ExitStack, chdir
from datetime import UTC, datetime, timedelta
from unittest import mock
from urllib.parse import quote

from airflow_support import small_workspace
from support import REPOSITORY

from tripchoice import evaluate, find_layout, make_model
from tripchoice.airflow.daily import monitor
from tripchoice.atomic import write_json, write_text
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.lifecycle import release
from tripchoice.lifecycle.records import now, write_record
from tripchoice.lifecycle.run_records import RecordedRun
from tripchoice.tables import write_table

ORIGIN = datetime(2026, 3, 9, tzinfo=UTC)
NO_FILE = "Sessions: /data/sesions.csv does not exist. Did you mean 'sessions.csv'?"
REPORT = "<!doctype html><body style='background: #fff'><h1>How travellers choose</h1><script>alert(1)</script>"
INTO_AIRFLOW = """
import json
from datetime import datetime
from airflow.models.dagbag import DBDagBag
from airflow.models.hitl import HITLDetail
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType, DagRunType
with create_session() as session:
    dags = DBDagBag()
    for run in json.load(open("runs.json")):
        at = datetime.fromisoformat(run["at"])
        made = dags.get_latest_version_of_dag(run["dag"], session=session).create_dagrun(
            run_id=run["id"], run_after=at, start_date=at, conf=run["conf"], state=run["state"], session=session,
            run_type=DagRunType.MANUAL, triggered_by=DagRunTriggeredByType.TEST,
        )
        for task in made.get_task_instances(session=session):
            task.state, task.try_number = run["tasks"].get(task.task_id, run["others"]), 1
            if task.task_id == "approval" and "approval" in run["tasks"]:
                answer = dict(chosen_options=["Reject"], responded_by={"id": "1", "name": "admin"}, responded_at=at)
                answer = answer if task.state == "success" else {}
                session.add(HITLDetail(ti_id=task.id, options=["Approve", "Reject"], subject="Make it live?", **answer))
"""


class History:
    """Travellers mind prices less from day 14 on, and the feed loses its fares on day 27."""

    def __init__(
        self, workspace, daily_sessions=150, check_days=(7, 14, 21, 26, 28), origin=ORIGIN
    ):
        self.workspace = small_workspace(workspace)
        self.airflow_runs = []
        self.origin = origin
        self.day = self.minutes = 0
        change = {"price_sensitivity": 0.2, "price_sensitivity_from": self._date(14)}
        settings = SimulatorSettings(
            start=self._date(-7), days=42, sessions=42 * daily_sessions, markets=6, **change
        )
        self.sessions = simulate_sessions(settings)
        later = self.sessions.searched_at.dt.date >= self._date(14)
        self.sessions.loc[later, "days_to_trip"] += 21
        with chdir(workspace), ExitStack() as stack:
            for module in ("monitoring", "registry"):
                stack.enter_context(mock.patch(f"tripchoice.lifecycle.{module}.now", self._now))
            self._live(check_days)

    def tell_airflow(self, existing):
        """Make Airflow's database, with the runs in it."""
        write_json(existing.home / "runs.json", self.airflow_runs)
        existing.prepare(then=INTO_AIRFLOW)

    def _live(self, check_days):
        for number in range(24):
            self._refused(f"attempt_{number}", "Since (2026-03-09) is after Until (2026-03-02).")
        release.promote(self._train("first", "cheapest", -7, 0))
        release.promote(self._train("logit", "mnl", -7, 0))
        for self.day in check_days:
            check = self._check()
            if check["retraining"]:
                release.promote(self._train(f"drift__{check['run']}", "mnl", 14, self.day))
        self._refused(
            "wrong_path",
            "Sessions: /data/may: no such file. Check the path.",
            "flights_monitor",
            "check",
        )
        self.day = 29
        unloved = self._train("unloved", "mnl", 14, 29)
        unloved.registry().promote(
            unloved.record()["test"]["version"], "Promoted by hand, without a test.", by="admin"
        )
        self.day = 31
        self._check()
        unloved.registry().rollback(by="admin")
        self.day = 35
        # The page minds how old the latest check is.
        with mock.patch("tripchoice.lifecycle.monitoring.now", now):
            self._check()
        self._ends_of_every_kind()
        self._hotels()

    def _ends_of_every_kind(self):
        self._train("lost", "cheapest", 14, 35)
        won = self._test_of("logit")
        passed = won | {"against": 3, "reason": won["reason"].replace("version 1", "version 3")}
        other = passed | {
            "passed": False,
            "outcome": "incomparable",
            "reason": "It reads other columns.",
        }
        self._like("other_columns", other)
        self._like("rejected", passed, tasks={"approval": "success", "promote": "skipped"})
        self._like("dry_run", passed, conf={"promote": False})
        self._note(
            "flights_train",
            "under_way",
            "running",
            {"start": "success", "source": "running"},
            others=None,
        )
        self._note(
            "flights_train",
            "killed",
            "failed",
            {"start": "success", "source": "failed"},
            others=None,
        )
        self._like(
            "waiting",
            passed,
            state="running",
            tasks={"approval": "awaiting_input", "promote": None},
        )
        self._refused("typo", NO_FILE)

    def _hotels(self):
        run = self._start("hotels", "stays")
        scores = {"map_5": 0.256, "top_1": 0.153, "nll": 3.5}
        version = run.registry().add(
            REPOSITORY / "tests/fixtures/hotels/boosted.model", scores, {"simulated": True}
        )
        test = {
            "challenger": "boosted",
            "version": version,
            "passed": True,
            "reason": "No model was live before it.",
        }
        run.update(metrics={"boosted": scores}, test=test)
        run.registry().promote(version, test["reason"])
        self._note("hotels_train", "stays")

    def _date(self, day):
        return (self.origin + timedelta(day)).date()

    def _now(self):
        self.minutes += 2
        return (self.origin + timedelta(self.day, minutes=self.minutes)).isoformat()

    def _between(self, first, end):
        day = self.sessions.searched_at.dt.date
        return self.sessions[(day >= self._date(first)) & (day < self._date(end))]

    def _check(self):
        window = self._between(self.day - 7, self.day)
        if self.day == 28:
            window = window.assign(
                price=window.price.where(window.searched_at.dt.date < self._date(27))
            )
        write_table(window, "window.parquet")
        return monitor(f"day_{self.day}", sessions="window.parquet")

    def _start(self, pipeline, name):
        run = RecordedRun(self.workspace, pipeline, name)
        record = {"pipeline": pipeline, "run": name, "started_at": self._now()}
        write_record(
            run.record_path,
            record | {key: {} for key in ("code", "request", "files", "data", "outputs")},
        )
        return run

    def _train(self, name, family, first, end):
        run = self._start("flights", name)
        frame = self._between(first, end)
        held = frame.searched_at > frame.searched_at.quantile(0.65)
        write_table(frame[~held], run.home / "work/features/train.parquet")
        write_table(frame[held], run.home / "work/features/test.parquet")
        write_json(run.home / "work/features/data.json", {"simulated": True})
        write_text(run.home / "work/evaluation/report.html", REPORT)
        model = make_model(family).fit(find_layout("flights").sets(frame[~held]))
        model.save(run.home / f"work/models/{family}.model")
        run.update(
            params={"models": {family: {}}}, metrics={family: dict(evaluate(model, frame[held]))}
        )
        release.challenge(run)
        self._note("flights_train", name)
        return run

    def _test_of(self, name):
        return RecordedRun(self.workspace, "flights", name).record()["test"]

    def _like(self, name, test, **airflow):
        """A run that made a new version with that test."""
        run = self._start("flights", name)
        registry = run.registry()
        scores = registry.describe(4)["metrics"]
        version = registry.add(registry.model_path(4), scores, {"run": name, "simulated": True})
        run.update(metrics={"mnl": scores}, test=test | {"version": version})
        self._note("flights_train", name, **airflow)

    def _refused(self, name, cause, dag="flights_train", task="start"):
        folder = self.workspace / "runs" / ".failures" / dag / f"run={quote(name, safe='')}"
        write_json(folder / f"{task}.json", {"try": 1, "cause": cause})
        self._note(dag, name, "failed", {task: "failed"}, others="upstream_failed")

    def _note(self, dag, name, state="success", tasks=None, others="success", conf=None):
        run = {"dag": dag, "id": name, "at": self._now(), "state": state, "conf": conf or {}}
        self.airflow_runs.append(run | {"tasks": tasks or {}, "others": others})
