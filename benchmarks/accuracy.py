"""Held-out accuracy of the choice models, with default settings.

python benchmarks/accuracy.py real DATA_FOLDER [--assignments 2]   five folds of the real itineraries, pooled
python benchmarks/accuracy.py other DATA_FOLDER                    the same on two tables from other fields
python benchmarks/accuracy.py simulated [--sessions 34000]         the latest 20% of simulated sessions
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from rival_trees import calibrated_ranker

from tripchoice import ChoiceSets, Segmented, find_layout, make_model, read_sets
from tripchoice.choice.metrics import mean_scores, session_scores
from tripchoice.choice.splits import fold_numbers, split
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.models.catalogue import family_names


def show(name: str, scores: pd.DataFrame, note: str = "") -> None:
    means = mean_scores(scores)
    tops = " | ".join(f"{100 * means[f'top_{top}']:.1f}" for top in (1, 5, 15))
    print(f"| `{name}` | {tops} | {means.nll:.3f} |{note}", flush=True)


def cross_validate(sets: ChoiceSets, folds: np.ndarray, models: list[str]) -> None:
    for name in models:
        parts = [
            (make_model(name).fit(sets.take(folds != k)), sets.take(folds == k)) for k in range(5)
        ]
        show(
            name, pd.concat([session_scores(test, model.utilities(test)) for model, test in parts])
        )


def real(arguments: argparse.Namespace) -> None:
    sets = read_sets(arguments.data / "choice/itineraries.csv.gz", find_layout("amadeus"))
    for assignment in range(arguments.first, arguments.assignments + 1):
        print(f"Folds shuffled with seed {assignment}" if assignment else "Folds by individual % 5")
        folds = sets.ids % 5
        cross_validate(
            sets,
            np.random.default_rng(assignment).permutation(folds) if assignment else folds,
            arguments.models,
        )


def other(arguments: argparse.Namespace) -> None:
    tables = {
        "mode_canada": {
            "session": "case",
            "features": ["alt", "cost", "ivt", "ovt", "freq"],
            "context": ["income", "urban", "dist"],
        },
        "electricity": {
            "session": "chid",
            "features": ["pf", "cl", "loc", "wk", "tod", "seas"],
            "panel": "id",
        },
    }
    for name, columns in tables.items():
        print(name)
        sets = ChoiceSets.from_frame(
            pd.read_csv(arguments.data / f"choice/{name}.csv.gz"), choice="choice", **columns
        )
        cross_validate(
            sets,
            fold_numbers(sets, 5),
            [model for model in arguments.models if model not in ("cheapest", "shortest")],
        )


def simulated(arguments: argparse.Namespace) -> None:
    frame = simulate_sessions(SimulatorSettings(sessions=arguments.sessions, seed=arguments.seed))
    train, test = split(find_layout("flights").sets(frame))
    truth = session_scores(test, np.log(frame.true_probability.to_numpy()[test.rows]))
    floor = mean_scores(truth).nll
    gap = (
        mean_scores(session_scores(test, make_model("mnl").fit(train).utilities(test))).nll - floor
    )
    show("truth", truth)
    for name in arguments.models:
        start = time.perf_counter()
        if name.startswith("rank:"):
            utilities = calibrated_ranker(train, name).utilities
        else:
            model = (
                Segmented(model=name.removesuffix("+market")) if "+" in name else make_model(name)
            )
            utilities = model.fit(train).utilities
        seconds = time.perf_counter() - start
        scores = session_scores(test, utilities(test))
        show(name, scores, f" {1 - (mean_scores(scores).nll - floor) / gap:.0%} | {seconds:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["real", "other", "simulated"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument(
        "--models", nargs="+", default=family_names(), help="also NAME+market, rank:ndcg and so on"
    )
    parser.add_argument(
        "--assignments", type=int, default=0, help="further, shuffled assignments to folds"
    )
    parser.add_argument("--first", type=int, default=0, help="the first assignment to run")
    parser.add_argument("--sessions", type=int, default=34_000)
    parser.add_argument("--seed", type=int, default=0)
    parsed = parser.parse_args()
    warnings.simplefilter("ignore")
    {"real": real, "other": other, "simulated": simulated}[parsed.what](parsed)
