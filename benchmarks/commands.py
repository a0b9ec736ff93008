"""Seconds and peak memory of each command and stage, on simulated data.

python benchmarks/commands.py commands --dir DIR --sessions 3000
python benchmarks/commands.py pipeline --dir DIR --sessions 34000
python benchmarks/commands.py rank --dir DIR --offers 10000000
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}
BIG_TABLE = """
import sys
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.tables import write_table

part = simulate_sessions(SimulatorSettings(sessions=16_000))
part.to_parquet("train.parquet")
copies = range(-(-int(sys.argv[1]) // len(part)))
write_table((part.assign(session_id=part.session_id.astype(str) + f"-{copy}") for copy in copies), "offers.parquet")
print(f"{len(copies) * len(part):,} offers")
"""


def timed(command: str, folder: Path) -> None:
    """The memory is that of the largest process, as a pipeline runs one stage at a time. Stages get a row each."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command.split(),
        cwd=folder,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    lines = [(time.perf_counter(), line) for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    end = time.perf_counter()
    if status:
        sys.exit("".join(line for _, line in lines))
    stages = [(at, line.split("'")[1]) for at, line in lines if line.startswith("Running stage")]
    for (began, name), (ended, _) in zip(stages, [*stages[1:], (end, "")], strict=False):
        print(f"| `{name}` | {ended - began:.1f} | |")
    print(f"| `{command}` | {end - start:.2f} | {usage.ru_maxrss / 1024:,.0f} |", flush=True)


def commands(folder: Path, arguments: argparse.Namespace) -> None:
    (folder / "scenario.yaml").write_text("changes: [{where: {stops: 0}, price_percent: -10}]")
    sessions = "matched/sessions.parquet"
    for command in [
        "--help",
        f"simulate --out logs --sessions {arguments.sessions}",
        "match logs/searches.csv.gz logs/bookings.csv --out matched",
        f"train {sessions} --model mnl --out model",
        f"rank model {sessions} --out ranked.parquet",
        f"evaluate model {sessions}",
        f"drift model {sessions}",
        f"explain model {sessions}",
        f"what-if model {sessions} scenario.yaml",
    ]:
        timed(f"tripchoice {command}", folder)


def pipeline(folder: Path, arguments: argparse.Namespace) -> None:
    timed("tripchoice init .", folder)
    params = yaml.safe_load((folder / "params.yaml").read_text())
    params["simulator"]["sessions"] = arguments.sessions
    (folder / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    timed("dvc repro", folder)
    timed("dvc repro", folder)
    print((folder / "work/evaluation/comparison.txt").read_text())


def rank(folder: Path, arguments: argparse.Namespace) -> None:
    subprocess.run([sys.executable, "-c", BIG_TABLE, str(arguments.offers)], cwd=folder, check=True)
    timed("tripchoice train train.parquet --model mnl --out model", folder)
    timed("tripchoice rank model offers.parquet --out ranked.parquet", folder)


if __name__ == "__main__":
    jobs = {"commands": commands, "pipeline": pipeline, "rank": rank}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=jobs)
    parser.add_argument("--dir", type=Path, required=True, help="a new folder for scratch files")
    parser.add_argument("--sessions", type=int, default=3_000)
    parser.add_argument("--offers", type=int, default=10_000_000)
    parsed = parser.parse_args()
    parsed.dir.mkdir(parents=True)
    print("| | seconds | peak MB |\n| --- | --- | --- |")
    jobs[parsed.what](parsed.dir, parsed)
