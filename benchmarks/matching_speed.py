"""Time and memory of `tripchoice match`, against DuckDB's bare conversion of the same CSV to Parquet.

The logs are simulated. A small simulation is repeated, each copy with new ids and a day later than the one before,
and one office makes half of the traffic.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb

from tripchoice.flights.logs import score_matches
from tripchoice.flights.simulator.logs import simulate_logs
from tripchoice.flights.simulator.settings import SimulatorSettings

BARE = "import duckdb, sys; duckdb.read_csv(sys.argv[1]).write_parquet(sys.argv[2])"


def make_logs(folder: Path, gigabytes: float, browsing: float) -> None:
    settings = SimulatorSettings(sessions=3000, browsing=browsing, largest_office_share=0.5)
    seed = simulate_logs(folder / "seed", settings, "csv")
    copies = max(1, round(gigabytes * 1e9 / seed["searches"].stat().st_size))
    database = duckdb.connect(
        config={"memory_limit": "2GB", "temp_directory": str(folder / "spill")}
    )
    database.execute("SET TimeZone = 'UTC'")
    for name in ("truth", "bookings", "searches"):
        database.execute(f"CREATE TABLE {name} AS FROM read_csv(?)", [str(seed[name])])
        types = dict(
            zip(database.table(name).columns, map(str, database.table(name).types), strict=True)
        )
        moved = {column: f"{column} || '-' || $copy" for column in types if column == "booking_id"}
        moved |= {column: f"{column} + $copy * 100000" for column in types if column == "search_id"}
        moved |= {
            column: f"CAST({column} AS TIMESTAMP) + to_days($copy)"
            for column in types
            if "TIMESTAMP" in types[column]
        }
        select = ", ".join(f"{moved.get(column, column)} AS {column}" for column in types)
        with (folder / "partial.csv").open("wb") as whole:
            for copy in range(copies):
                rows = database.sql(f"SELECT {select} FROM {name}".replace("$copy", str(copy)))
                rows.write_csv(str(folder / "copy.csv"), header=copy == 0)
                whole.write((folder / "copy.csv").read_bytes())
        (folder / "partial.csv").rename(folder / f"{name}.csv")


def measure(*command: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of a fresh process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dir", type=Path, required=True, help="scratch folder; logs found there are used again"
    )
    parser.add_argument("--gb", type=float, default=0.7)
    parser.add_argument(
        "--browsing", type=float, default=4, help="searches never booked, for each booked one"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--make-only", action="store_true")
    options = parser.parse_args()
    folder = options.dir / f"{options.gb:g}gb-{options.browsing:g}"
    searches = folder / "searches.csv"
    if options.make_only:
        return make_logs(folder, options.gb, options.browsing)
    # In a process of its own, as a child inherits its parent's peak memory.
    if not searches.exists():
        measure(*sys.argv, "--make-only")

    commands = {
        "DuckDB, CSV to Parquet": ["-c", BARE, searches, folder / "bare.parquet"],
        "tripchoice match": [
            "-m",
            "tripchoice",
            "match",
            searches,
            folder / "bookings.csv",
            "--out",
            folder / "out",
        ],
    }
    runs = [[measure(*command) for command in commands.values()] for _ in range(options.repeats)]
    best = [min(run[place] for run in runs) for place in range(len(commands))]
    print(f"{searches.stat().st_size / 1e9:.2f} GB of simulated logs, best of {options.repeats}")
    print(f"{'':<24}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}")
    for name, (wall, cpu, memory) in zip(commands, best, strict=True):
        print(f"{name:<24}{wall:>9.1f}{cpu:>9.1f}{memory:>9.0f}")
    accuracy = score_matches(folder / "out" / "matches.parquet", folder / "truth.csv")
    print(
        f"time ratio {best[1][0] / best[0][0]:.2f}, precision {accuracy.precision:.4f}, recall {accuracy.recall:.4f}"
    )
    return None


if __name__ == "__main__":
    main()
