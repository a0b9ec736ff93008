"""Precision, recall and calibration of matching, on simulated logs with all of the simulator's noise."""

import argparse
import warnings
from pathlib import Path

import duckdb

from tripchoice.errors import DataWarning
from tripchoice.flights.logs import match_files, score_matches
from tripchoice.flights.simulator.logs import simulate_logs
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.tables import read_table

CASES = {
    "times and flights": {},
    "fares frozen": {"fare_drift": 0},
    "local currencies, no rates": {"local_currencies": True},
    "one busy office": {"largest_office_share": 0.5, "days": 7},
    "MIDT": {"bookings": "midt"},
    "MIDT, dates only": {"bookings": "midt_dates"},
}


def twins(folder: Path, logs: dict[str, Path]) -> float:
    """The share of matches that name the wrong search, but one that showed the true flights at the true fare."""
    offers = duckdb.read_parquet(str(logs["searches"]))
    found, truth = (
        duckdb.read_parquet(str(folder / "matches.parquet")),
        duckdb.read_csv(str(logs["truth"])),
    )
    shown = """SELECT booking_id, o.search_id, (outbound_flights, inbound_flights, price) AS offer
        FROM {} JOIN offers o USING (search_id, offer_id)"""
    sql = f"SELECT count(*) FROM ({shown.format('found')}) f JOIN ({shown.format('truth')}) t USING (booking_id, offer)"
    for name, relation in {"offers": offers, "found": found, "truth": truth}.items():
        relation.create_view(name)
    return duckdb.sql(f"{sql} WHERE f.search_id <> t.search_id").fetchall()[0][0] / len(found)


def right_searches(matches: Path, truth: Path) -> float:
    """The share of all matches that name the right search, whether or not they name an offer."""
    keys = ["booking_id", "search_id"]
    found = read_table(matches, keys, text=keys)
    return len(found.merge(read_table(truth, keys, text=keys))) / len(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, required=True, help="scratch folder")
    parser.add_argument("--sessions", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=8, help="the weights were set on seeds 1 and 7")
    parser.add_argument(
        "--bands", action="store_true", help="also print the calibration by band of confidence"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    print(
        f"{'simulated bookings':<30}{'search':>9}{'precision':>11}{'recall':>9}{'calibration':>13}{'twins':>8}"
    )
    matched = options.dir / "matched"
    for name, world in CASES.items():
        settings = SimulatorSettings(
            sessions=options.sessions, seed=options.seed, world_seed=options.seed, **world
        )
        logs = simulate_logs(options.dir / "logs", settings, "parquet")
        match_files(logs["searches"], logs["bookings"], matched)
        score = score_matches(matched / "matches.parquet", logs["truth"])
        print(
            f"{name:<30}{right_searches(matched / 'matches.parquet', logs['truth']):>9.2%}", end=""
        )
        print(
            f"{score.precision:>11.2%}{score.recall:>9.2%}{score.calibration_error:>13.3f}", end=""
        )
        print(f"{twins(matched, logs):>8.2%}", flush=True)
        if options.bands:
            print(score.calibration.round(3))


if __name__ == "__main__":
    main()
