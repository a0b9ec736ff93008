"""Helpers that tests of several packages share."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
import yaml

REPOSITORY = Path(__file__).resolve().parents[1]
ENVIRONMENT = {
    **os.environ,
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "DVC_NO_ANALYTICS": "1",
}
BROWSER_OPTIONS = ["--disable-background-networking", "--disable-quic"]


def run(*command, cwd=None, ok=True, timeout=600):
    """Run a program as a user would, and check that it succeeds, or that it fails without a traceback."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def set_params(workspace, **sections):
    """Change some keys of each section of params.yaml. `models` is replaced whole."""
    params = yaml.safe_load((workspace / "params.yaml").read_text())
    for name, changes in sections.items():
        params[name] = changes if name == "models" else params[name] | changes
    (workspace / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))


def lacking(reason):
    """Skip a test that this machine cannot run. CI installs everything, so there it fails instead."""
    if os.environ.get("TRIPCHOICE_TEST_EVERYTHING"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def need_program(name):
    """The path of `chromium`, `java`, `git` or another program that a test cannot do without."""
    found = _FINDERS[name]() if name in _FINDERS else shutil.which(name)
    if not found:
        lacking(f"{_DESCRIPTIONS.get(name, name)} is not installed")
    return found


def need_postgres():
    """The folder of PostgreSQL's server programs, which Debian keeps off the path."""
    candidates = [
        shutil.which("initdb"),
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
    ]
    for initdb in filter(None, candidates):
        folder = Path(initdb).resolve().parent
        if (folder / "postgres").exists():
            return folder
    return lacking("PostgreSQL's server is not installed")


@cache
def _find_java():
    """Spark needs Java 17. macOS has a `java` that only says how to install one."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=home and Path(home, "bin"))
    if java is None:
        return None
    said = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(\d+)', said)
    return java if version and int(version[1]) >= 17 else None


@cache
def _find_chromium():
    """The system's, or else the one that `make test` fetched, if it starts."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if shutil.which(name):
            return shutil.which(name)
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        fetched = playwright.chromium.executable_path
        try:
            playwright.chromium.launch(executable_path=fetched, args=BROWSER_OPTIONS).close()
        except Error:
            return None
    return fetched


_FINDERS = {"java": _find_java, "chromium": _find_chromium}
_DESCRIPTIONS = {"java": "Java 17 or later", "chromium": "Chromium"}


@contextmanager
def browser_page():
    """A page in Chromium."""
    from playwright.sync_api import sync_playwright

    chromium = need_program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_OPTIONS)
        yield browser.new_page(viewport={"width": 1280, "height": 900})
        browser.close()
