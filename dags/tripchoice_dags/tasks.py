"""Tasks that call the `tripchoice` command."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import Asset, BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException

WORKSPACE = Path(os.environ.get("TRIPCHOICE_WORKSPACE") or Path(__file__).resolve().parents[2])
SESSIONS = Asset("flight_sessions")
DEFAULT_ARGS = {"owner": "tripchoice", "retries": 2, "retry_delay": timedelta(seconds=5)}


class Command(BaseOperator):
    """Runs `work(call, context)`, in which `call(*words)` runs `tripchoice task WORDS` and returns its JSON result.

    No shell and no template sees the words, so what is typed into a form stays text.
    """

    def __init__(self, *, work: Callable[[Callable[..., Any], Context], Any], **options: Any) -> None:
        super().__init__(**options)
        self.work = work

    def execute(self, context: Context) -> Any:
        self.hook = SubprocessHook()
        return self.work(self._call, context)

    def _call(self, *words: str) -> Any:
        beside_airflow = shutil.which("tripchoice", path=Path(sys.executable).parent)
        program = shlex.split(os.environ.get("TRIPCHOICE_COMMAND", "")) or [beside_airflow or "tripchoice"]
        if not shutil.which(program[0]):
            raise AirflowFailException(f"This worker has no '{program[0]}'. Set TRIPCHOICE_COMMAND to its full path.")
        status, last_line = self.hook.run_command([*program, "task", *words], cwd=str(WORKSPACE))
        if status == 1 and last_line.startswith("Error:"):  # bad input, which a retry would not mend
            raise AirflowFailException(last_line)
        if status:
            raise RuntimeError(f"tripchoice ended with status {status}: {last_line}")
        return json.loads(last_line)

    def on_kill(self) -> None:
        self.hook.send_sigterm()


def form_values(context: Context) -> dict[str, Any]:
    """The fields that are filled in. Airflow lets unknown keys through, so they are refused here."""
    known = list(context["dag"].params)
    for key in context["dag_run"].conf or {}:
        if key not in known:
            close = get_close_matches(key, known, n=1)
            hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
            raise AirflowFailException(f"The run's configuration has the unknown key '{key}'. {hint}")
    return {key: value for key, value in context["params"].items() if value not in (None, "")}
