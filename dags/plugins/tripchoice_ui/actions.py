"""Changes to the live model, made by the `tripchoice registry` command so that they follow its rules."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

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
    program = shlex.split(os.environ.get("TRIPCHOICE_COMMAND", "")) or [
        beside_airflow or "tripchoice"
    ]
    home = WORKSPACE if pipeline == "flights" else WORKSPACE / pipeline
    registry = os.path.relpath(WORKSPACE / "registry" / pipeline, home)
    command = [
        *program,
        "registry",
        *words,
        f"--registry={registry}",
        f"--by={user}",
        *_plugin_options(home),
    ]
    try:
        done = subprocess.run(
            command,
            cwd=home,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
            check=False,
        )
    except OSError as error:
        cure = "Set TRIPCHOICE_COMMAND for the API server."
        raise RefusedError(
            f"Airflow's API server cannot run '{program[0]}': {error.strerror}. {cure}"
        ) from None
    except subprocess.TimeoutExpired:
        raise RefusedError(
            "The registry stayed busy. Try again once no run is promoting."
        ) from None
    lines = f"{done.stdout}\n{done.stderr}".strip().splitlines()
    refusals = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
    if refusals or done.returncode:
        raise RefusedError((refusals or lines or ["The command was killed."])[-1])


def _plugin_options(home: Path) -> list[str]:
    """A broken params.yaml must not stand in the way of a rollback."""
    try:
        return [
            f"--plugin={module}"
            for module in yaml.safe_load((home / "params.yaml").read_bytes())["plugins"]
        ]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return []
