"""Conversion and tastes from matched logs with unbooked searches, beside those of the same simulated travellers."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from tripchoice import MultinomialLogit, find_layout
from tripchoice.errors import DataWarning, FitWarning
from tripchoice.flights.logs import ExtractSettings, LogLayout, MatchSettings, match_files
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs, simulate_sessions
from tripchoice.tables import read_table

CASES = {
    "with user ids": ("full", {}),
    "without user ids": ("full", {"user_id": None}),
    "with user ids, and MIDT with dates only": ("midt_dates", {}),
}


def trips_of(sessions: pd.DataFrame) -> pd.DataFrame:
    by_session = sessions.groupby("session_id")
    trips = by_session[["search_id", "searched_at", "trip_weight"]].first()
    return trips.assign(booked=by_session["chosen"].sum().round())


def conversion(trips: pd.DataFrame) -> float:
    return float(np.average(trips["booked"], weights=trips["trip_weight"]))


def taste_for_price(sessions: pd.DataFrame) -> float:
    is_booked = sessions.groupby("session_id")["chosen"].transform("sum") > 0
    booked = sessions[is_booked].drop(columns="trip_weight")
    model = MultinomialLogit(features="given").fit(find_layout("flights").sets(booked))
    return float(model.summary()["estimate"]["price"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, required=True, help="scratch folder")
    parser.add_argument("--sessions", type=int, default=3000)
    parser.add_argument("--browsing", type=float, default=9)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--seed", type=int, default=8)
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    warnings.simplefilter("ignore", FitWarning)
    world = {name: getattr(options, name) for name in ("sessions", "browsing", "days", "seed")}
    world |= {"world_seed": options.seed, "walk_away": True}
    travellers = simulate_sessions(SimulatorSettings(**world))

    print(
        f"{'simulated logs':<42}{'conversion':>11}{'true':>8}{'robots':>8}{'right':>8}{'price':>7}"
    )
    for name, (style, columns) in CASES.items():
        settings = SimulatorSettings(**world, bookings=style)
        logs = simulate_logs(options.dir / "logs", settings, "parquet")
        extract = ExtractSettings(search_layout=LogLayout(columns=columns))
        out = options.dir / "matched"
        counts = match_files(
            logs["searches"], logs["bookings"], out, extract, MatchSettings(unbooked=0.2)
        )
        sessions = read_table(out / "sessions.parquet")
        trips = trips_of(sessions)
        last = trips["searched_at"].max()
        settled = travellers[travellers["searched_at"].dt.tz_localize(None) <= last]

        fates = read_table(logs["fates"], text=["search_id"]).set_index("search_id")["fate"]
        right = (fates[trips["search_id"][trips["booked"] == 0]] == "walked_away").mean()
        # Search ids rise with time.
        robots = (fates[fates.index <= trips["search_id"].max()] == "robot").sum()
        print(
            f"{name:<42}{conversion(trips):>11.2%}{conversion(trips_of(settled)):>8.2%}"
            f"{counts['robots'] / robots:>8.3f}{right:>8.1%}"
            f"{taste_for_price(sessions) / taste_for_price(settled):>7.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
