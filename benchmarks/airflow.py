"""How long Airflow takes to start and stop, to parse each DAG, and to run each one, on simulated data."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from airflow_support import deliver_week, running_airflow, small_workspace, wait_for

PARSE = """
import runpy, sys, time
import airflow.sdk
start = time.perf_counter()
runpy.run_path(sys.argv[1])
print(time.perf_counter() - start)
"""


@contextmanager
def timed(label):
    start = time.perf_counter()
    yield
    print(f"{label:<44}{time.perf_counter() - start:>8.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=3_000)
    parser.add_argument("--models", default="mnl,boosted")
    parser.add_argument("--dir", type=Path, help="where scratch data goes")
    options = parser.parse_args()
    if options.dir:
        options.dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.dir) as folder:
        models = {name: {} for name in options.models.split(",")}
        workspace = small_workspace(Path(folder).resolve(), source={"kind": "logs"}, models=models)
        for file in sorted(workspace.glob("dags/*.py")):
            settings = {"AIRFLOW_HOME": str(workspace / "parsing")}
            output = subprocess.check_output(
                [sys.executable, "-c", PARSE, file], cwd=workspace, env=settings, text=True
            )
            print(f"{'parse ' + file.name:<44}{float(output.split()[-1]):>8.2f} s")
        deliver_week(workspace, 0, options.sessions)
        start = time.perf_counter()
        with running_airflow(workspace) as (airflow, _):
            print(f"{'first start':<44}{time.perf_counter() - start:>8.1f} s")
            with timed(f"flights_ingest, {options.sessions:,} sessions"):
                airflow.call("PATCH", "flights_ingest", {"is_paused": False})
                airflow.finish("flights_ingest", *wait_for(lambda: airflow.runs("flights_ingest")))
            airflow.finish("flights_monitor", *wait_for(lambda: airflow.runs("flights_monitor")))
            for label in (options.models, "the same again, from the cache"):
                with timed(f"flights_train, {label}"):
                    airflow.finish(
                        "flights_train", airflow.trigger("flights_train", data="ingested")
                    )
            with timed("flights_monitor"):
                airflow.finish("flights_monitor", airflow.trigger("flights_monitor"))
            start = time.perf_counter()
        print(f"{'stop':<44}{time.perf_counter() - start:>8.1f} s")


if __name__ == "__main__":
    main()
