"""Held-out accuracy of the choice models, with default settings.

python benchmarks/accuracy.py real DATA_FOLDER [--assignments 2]   five folds of the real itineraries, pooled
python benchmarks/accuracy.py tables DATA_FOLDER [--cache FOLDER]  every real table, beside XGBoost and LightGBM
python benchmarks/accuracy.py simulated [--sessions 34000]         the latest 20% of simulated sessions
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import LAYOUTS, booked_sets
from rival_trees import calibrated_ranker
from tuned_peers import PEERS, tuned_utilities

from tripchoice import ChoiceSets, Segmented, find_layout, make_model, read_sets
from tripchoice.choice.alternatives import has_named_alternatives
from tripchoice.choice.metrics import bootstrap_means, interval, mean_scores, session_scores
from tripchoice.choice.splits import cross_splits, split
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.models.catalogue import family_names

_ALL_FOLDS_BELOW = 1_000  # sessions: one fold of so few would tell nothing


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


def held_out_scores(
    sets: ChoiceSets, table: str, name: str, arguments: argparse.Namespace
) -> pd.DataFrame:
    """The `session_scores` of one model or peer on a table's test sessions, and who each session's person is."""
    cache = arguments.cache and arguments.cache / f"{table} {name}.csv"
    if cache and cache.exists():
        return pd.read_csv(cache)
    folds = cross_splits(sets, 5)[: 5 if len(sets) < _ALL_FOLDS_BELOW else 1]
    parts = []
    for is_train, is_test in folds:
        train, test = sets.take(is_train), sets.take(is_test)
        if name in PEERS:
            utilities, trials = tuned_utilities(name, train, test, arguments.seconds / len(folds))
            print(f"{table}, {name}: {trials} trials", file=sys.stderr, flush=True)
        else:
            utilities = make_model(name).fit(train).utilities(test)
        parts.append(session_scores(test, utilities).assign(person=sets.people[is_test]))
    scores = pd.concat(parts, ignore_index=True)
    if cache:
        cache.parent.mkdir(parents=True, exist_ok=True)
        scores.to_csv(cache, index=False)
    return scores


def tables(arguments: argparse.Namespace) -> None:
    """Each family's NLL less the best peer's, with a 95% interval from resampling people in pairs."""
    rows, gaps = {}, {name: [] for name in arguments.models}
    for table in arguments.tables:
        sets = booked_sets(arguments.data / "choice", table)
        peers = [peer for peer in PEERS if "ranking" in peer or has_named_alternatives(sets)]
        scores = {name: held_out_scores(sets, table, name, arguments) for name in (*peers, *gaps)}
        losses = pd.DataFrame({name: part.nll for name, part in scores.items()})
        weight, people = scores[peers[0]][["weight", "person"]].to_numpy().T
        means = losses.mul(weight, axis=0).sum() / weight.sum()
        draws = pd.DataFrame(bootstrap_means(losses.to_numpy(), weight, people), columns=[*scores])
        best = means[peers].idxmin()
        rows[table] = means.map("{:.3f}".format).to_dict()
        for name, of_tables in gaps.items():
            of_tables.append((means[name] - means[best], draws[name] - draws[best]))
            rows[table][f"{name} less best peer"] = _gap(*of_tables[-1])
    rows["mean"] = {
        f"{name} less best peer": _gap(
            *(np.mean(part, axis=0) for part in zip(*of_tables, strict=True))
        )
        for name, of_tables in gaps.items()
    }
    print(pd.DataFrame.from_dict(rows, orient="index").fillna("").to_csv(sep="|"))


def _gap(mean: float, draws: np.ndarray) -> str:
    low, high = interval(draws)
    return f"{mean:+.3f} ({low:+.3f} to {high:+.3f})"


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
    parser.add_argument("what", choices=["real", "tables", "simulated"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--models", nargs="*", help="also NAME+market, rank:ndcg and so on")
    parser.add_argument("--tables", nargs="+", default=[*LAYOUTS], choices=LAYOUTS)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, to tune each peer")
    parser.add_argument("--cache", type=Path, help="keeps the test scores of each table and model")
    parser.add_argument(
        "--assignments", type=int, default=0, help="further, shuffled assignments to folds"
    )
    parser.add_argument("--first", type=int, default=0, help="the first assignment to run")
    parser.add_argument("--sessions", type=int, default=34_000)
    parser.add_argument("--seed", type=int, default=0)
    parsed = parser.parse_args()
    if parsed.models is None:
        parsed.models = ["boosted", "ensemble"] if parsed.what == "tables" else family_names()
    warnings.simplefilter("ignore")
    {"real": real, "tables": tables, "simulated": simulated}[parsed.what](parsed)
