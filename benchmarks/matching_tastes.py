"""Tastes estimated from matched logs, over those from the true labels of the same simulated travellers."""

import argparse
import warnings
from pathlib import Path

import pandas as pd

from tripchoice import MultinomialLogit, find_layout
from tripchoice.errors import DataWarning, FitWarning
from tripchoice.flights.logs import match_files
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs, simulate_sessions
from tripchoice.tables import read_table

STYLES = {
    "full": "with times and flights",
    "midt": "MIDT, with departure times",
    "midt_dates": "MIDT, dates only",
}
TASTES = ["price", "trip_minutes"]


def tastes(sessions: pd.DataFrame) -> pd.Series:
    model = MultinomialLogit(features="given").fit(find_layout("flights").sets(sessions))
    return model.summary()["estimate"][TASTES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, required=True, help="scratch folder")
    parser.add_argument("--sessions", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=8)
    parser.add_argument("--travellers", default="realistic")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    warnings.simplefilter("ignore", FitWarning)
    world = {"sessions": options.sessions, "seed": options.seed, "world_seed": options.seed}
    world["travellers"] = options.travellers
    truth = tastes(simulate_sessions(SimulatorSettings(**world)))

    print(f"{'simulated bookings':<45}{'sessions':>9}{'price':>8}{'duration':>10}")
    for style, name in STYLES.items():
        logs = simulate_logs(
            options.dir / "logs", SimulatorSettings(**world, bookings=style), "parquet"
        )
        match_files(logs["searches"], logs["bookings"], options.dir / "matched")
        sessions = read_table(options.dir / "matched" / "sessions.parquet")
        samples = {name: sessions}
        if style == "midt_dates":
            is_sure = sessions.groupby("session_id")["chosen"].transform("max") == 1
            samples["... without the sessions in doubt"] = sessions[is_sure]
        for label, sample in samples.items():
            price, duration = tastes(sample) / truth
            print(
                f"{label:<45}{sample['session_id'].nunique():>9,}{price:>8.3f}{duration:>10.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
