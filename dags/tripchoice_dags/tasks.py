"""Tasks that call the `tripchoice` command."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

WORKSPACE = Path(os.environ.get("TRIPCHOICE_WORKSPACE") or Path(__file__).resolve().parents[2])
SESSIONS = Asset("flight_sessions")
DEFAULT_ARGS = {
    "owner": "tripchoice",
    "retries": 3,
    "retry_delay": timedelta(seconds=5),
    "retry_exponential_backoff": 3,
}
_MARK = "tripchoice answers: "

Call = Callable[..., Any]


class Command(BaseOperator):
    """Runs `work(call, context)`, in which `call(*words)` runs `tripchoice task WORDS` and returns its JSON result.

    No shell and no template sees the words, so what is typed into a form stays text. Bad input fails the task at once,
    and anything else is retried.
    """

    def __init__(self, *, work: Callable[[Call, Context], Any], **options: Any) -> None:
        super().__init__(**options)
        self.work = work
        self._process: subprocess.Popen[str] | None = None

    def execute(self, context: Context) -> Any:
        try:
            return self.work(self._call, context)
        except AirflowSkipException:
            raise
        except Exception as error:
            _record_cause(context, error)
            raise

    def on_kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)

    def _call(self, *words: str) -> Any:
        if not WORKSPACE.is_dir():
            raise RuntimeError(
                f"This worker cannot see {WORKSPACE}. Mount it, or correct TRIPCHOICE_WORKSPACE."
            )
        self._process = subprocess.Popen(
            [*_program(), "task", "--mark", _MARK, *words],
            cwd=WORKSPACE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        answer, last_line = self._follow(self._process)
        status = self._process.wait()
        if answer is None:
            ending = (
                "was killed, perhaps for lack of memory"
                if status < 0
                else f"ended with status {status}"
            )
            raise RuntimeError(f"tripchoice {ending}. {last_line}".strip())
        if "error" not in answer:
            return answer["result"]
        if answer["retry"]:
            raise RuntimeError(answer["error"])
        raise AirflowFailException(answer["error"])

    def _follow(self, process: subprocess.Popen[str]) -> tuple[dict[str, Any] | None, str]:
        """Log the output, and pick out the answer and the last other line. A wrapper may print lines of its own."""
        answer = None
        last_line = ""
        for line in process.stdout or ():
            _, marked, rest = line.partition(_MARK + "{")
            if marked:
                answer, _ = json.JSONDecoder().raw_decode("{" + rest)
            elif line.strip():
                last_line = line.strip()
                self.log.info("%s", line.rstrip())
        return answer, last_line


def _program() -> list[str]:
    beside_airflow = shutil.which("tripchoice", path=Path(sys.executable).parent)
    program = shlex.split(os.environ.get("TRIPCHOICE_COMMAND", "")) or [
        beside_airflow or "tripchoice"
    ]
    if not shutil.which(program[0]):
        raise AirflowFailException(
            f"This worker has no '{program[0]}'. Set TRIPCHOICE_COMMAND to its full path."
        )
    return program


def _record_cause(context: Context, error: Exception) -> None:
    """Leave the sentence where the tripchoice page finds it. Airflow itself keeps it only in the log."""
    task = context["ti"]
    folder = WORKSPACE / "runs" / ".failures" / task.dag_id / f"run={quote(task.run_id, safe='')}"
    with suppress(OSError):  # the task's own error matters more
        if WORKSPACE.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{task.task_id}.json").write_text(
                json.dumps({"try": task.try_number, "cause": str(error)})
            )


def form_values(context: Context) -> dict[str, Any]:
    """The fields that are filled in. Airflow lets unknown keys through, so they are refused here."""
    known = list(context["dag"].params)
    for key in context["dag_run"].conf or {}:
        if key not in known:
            close = get_close_matches(key, known, n=1)
            hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
            raise AirflowFailException(
                f"The run's configuration has the unknown key '{key}'. {hint}"
            )
    return {key: value for key, value in context["params"].items() if not _is_blank(value)}


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
