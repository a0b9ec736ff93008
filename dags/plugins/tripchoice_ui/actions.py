"""Changes to the live model, made by the `tripchoice registry` command so that they follow its rules."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tripchoice_ui.records import WORKSPACE

_PATIENCE_SECONDS = 300


class RefusedError(Exception):
    """The change was not made. The message is for the user."""


def change_registry(pipeline: str, user: str, *words: str) -> None:
    """Run `tripchoice registry WORDS` on a pipeline's registry, in a user's name.

    Raises:
        RefusedError: The command is missing, or refused.
    """
    beside_airflow = shutil.which("tripchoice", path=Path(sys.executable).parent)
    program = shlex.split(os.environ.get("TRIPCHOICE_COMMAND", "")) or [beside_airflow or "tripchoice"]
    command = [*program, "registry", *words, f"--registry=registry/{pipeline}", f"--by={user}"]
    try:
        done = subprocess.run(
            command, cwd=WORKSPACE, capture_output=True, errors="replace", timeout=_PATIENCE_SECONDS, check=False
        )
    except OSError as error:
        cure = "Set TRIPCHOICE_COMMAND for the API server."
        raise RefusedError(f"Airflow's API server cannot run '{program[0]}': {error.strerror}. {cure}") from None
    except subprocess.TimeoutExpired:
        raise RefusedError("The registry stayed busy. Try again once no run is promoting.") from None
    lines = f"{done.stdout}\n{done.stderr}".strip().splitlines()
    refusals = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
    if refusals or done.returncode:
        raise RefusedError((refusals or lines or ["The command was killed."])[-1])
