"""Seconds and peak memory of training, evaluation, drift and the stages on many simulated sessions.

python benchmarks/scale.py --dir DIR --sessions 1000000
python benchmarks/scale.py --dir DIR --sessions 1000000 --format csv mnl evaluate

Simulating a million sessions would take longer than learning from them. So 20,000 simulated sessions are repeated
under new ids, and each copy draws its choices afresh from the true probabilities. With `--format days` the table is a
folder of daily files that each number their sessions from 0. A table that is already in DIR is used again.
"""

import argparse
import multiprocessing
from collections.abc import Iterator
from pathlib import Path

import yaml
from commands import timed

SIMULATED_SESSIONS = 20_000
TABLES = {"parquet": "sessions.parquet", "csv": "sessions.csv", "days": "days"}
USUAL_JOBS = ["mnl", "boosted", "evaluate", "drift"]
STAGES = ["features", "segment", "train mnl", "evaluate"]


def copies(offers, count: int, random) -> Iterator:
    """The offers again and again, with sessions numbered from 0 and new choices."""
    import numpy as np
    import pandas as pd

    session, ids = pd.factorize(offers.session_id)
    utilities = np.log(offers.true_probability.to_numpy())
    offers = offers.drop(columns="true_probability")
    for copy in range(count):
        drawn = pd.Series(utilities + random.gumbel(size=len(offers)))
        chosen = drawn == drawn.groupby(session).transform("max")
        yield offers.assign(session_id=copy * len(ids) + session, chosen=chosen.to_numpy(np.int8))


def write_sessions(path: Path, sessions: int) -> None:
    import numpy as np

    from tripchoice.atomic import atomic_path
    from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
    from tripchoice.tables import write_table

    count = -(-sessions // SIMULATED_SESSIONS)
    offers = simulate_sessions(SimulatorSettings(sessions=sessions // count))
    random = np.random.default_rng(0)
    if path.suffix:
        write_table(copies(offers, count, random), path)
        return
    with atomic_path(path) as folder:
        for day, of_day in offers.groupby(offers.searched_at.dt.date):
            write_table(copies(of_day, count, random), folder / f"{day}.parquet")


def run_stages(folder: Path, table: Path) -> None:
    workspace = folder / "workspace"
    timed("tripchoice init workspace", folder)
    params = yaml.safe_load((workspace / "params.yaml").read_text())
    params["source"] |= {"kind": "sessions", "sessions": str(table.resolve())}
    params["models"] = {"mnl": {}}
    (workspace / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    for stage in STAGES:
        timed(f"python -m tripchoice.stages.{stage}", workspace)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "jobs", nargs="*", default=USUAL_JOBS, help="families to train, evaluate, drift or stages"
    )
    parser.add_argument("--dir", type=Path, required=True, help="a folder for tables and models")
    parser.add_argument("--sessions", type=int, default=1_000_000)
    parser.add_argument("--format", choices=TABLES, default="parquet")
    parser.add_argument("--model", default="mnl", help="the family to evaluate and check for drift")
    arguments = parser.parse_intermixed_args()

    folder, table = arguments.dir / str(arguments.sessions), TABLES[arguments.format]
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / table).exists():
        # In a process of its own, since a child's peak memory starts at its parent's.
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_sessions, (folder / table, arguments.sessions))

    print("| | seconds | peak MB |\n| --- | --- | --- |")
    for job in arguments.jobs:
        if job == "stages":
            run_stages(folder, folder / table)
        elif job in ("evaluate", "drift"):
            timed(f"tripchoice {job} {arguments.model}.model {table}", folder)
        else:
            timed(f"tripchoice train {table} --model {job} --out {job}.model", folder)


if __name__ == "__main__":
    main()
