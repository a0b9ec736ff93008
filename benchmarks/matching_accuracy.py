"""Precision, recall and calibration of matching, on simulated logs with all of the simulator's noise."""

import argparse
import warnings
from pathlib import Path

import duckdb

from tripchoice.errors import DataWarning
from tripchoice.flights.logs import MatchSettings, extract_logs, match_logs, score_matches
from tripchoice.flights.simulator.logs import simulate_logs
from tripchoice.flights.simulator.settings import SimulatorSettings

CASES = {
    "times and flights": ({}, {}),
    "fares frozen": ({"fare_drift": 0}, {}),
    "local currencies, no rates": ({"local_currencies": True}, {}),
    "one busy office": ({"largest_office_share": 0.5, "days": 7}, {}),
    "MIDT": ({"bookings": "midt"}, {}),
    "MIDT, dates only": ({"bookings": "midt_dates"}, {}),
    "MIDT, dates only, best guess": ({"bookings": "midt_dates"}, {"min_confidence": 0}),
}


def twins(folder: Path, logs: dict[str, Path]) -> float:
    """The share of matches that name the wrong search, but one that showed the true flights at the true fare."""
    offers = duckdb.read_parquet(str(logs["searches"]))
    found, truth = duckdb.read_parquet(str(folder / "matches.parquet")), duckdb.read_csv(str(logs["truth"]))
    shown = """SELECT booking_id, o.search_id, (outbound_flights, inbound_flights, price) AS offer
        FROM {} JOIN offers o USING (search_id, offer_id)"""
    sql = f"SELECT count(*) FROM ({shown.format('found')}) f JOIN ({shown.format('truth')}) t USING (booking_id, offer)"
    for name, relation in {"offers": offers, "found": found, "truth": truth}.items():
        relation.create_view(name)
    return duckdb.sql(f"{sql} WHERE f.search_id <> t.search_id").fetchall()[0][0] / len(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, required=True, help="scratch folder")
    parser.add_argument("--sessions", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=7, help="the weights were set on seed 1")
    parser.add_argument("--bands", action="store_true", help="also print the calibration by band of confidence")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    print(f"{'simulated bookings':<30}{'precision':>11}{'recall':>9}{'calibration error':>19}{'twins':>8}")
    last = None
    for name, (world, matching) in CASES.items():
        if world != last:
            seeds = {"seed": options.seed, "world_seed": options.seed}
            settings = SimulatorSettings(sessions=options.sessions, **seeds, **(last := world))
            logs = simulate_logs(options.dir / "logs", settings, "parquet")
            extract_logs(logs["searches"], logs["bookings"], options.dir / "extracted")
        match_logs(options.dir / "extracted", options.dir / "matched", MatchSettings(**matching))
        score = score_matches(options.dir / "matched" / "matches.parquet", logs["truth"])
        print(f"{name:<30}{score.precision:>11.2%}{score.recall:>9.2%}{score.calibration_error:>19.3f}", end="")
        print(f"{twins(options.dir / 'matched', logs):>8.2%}", flush=True)
        if options.bands:
            print(score.calibration.round(3))


if __name__ == "__main__":
    main()
