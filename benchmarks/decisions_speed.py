"""How long decisions take: fares, the equilibrium beside PyBLP, shortlists in a request, and the hard assortments.

    python benchmarks/decisions_speed.py

PyBLP is installed into .venv-peers, as in peers.py, unless --peers names an environment that has it. The hard
assortments need TRIPCHOICE_DATA. All other data is simulated.
"""

import argparse
import gzip
import json
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient
from peers import HERE, PEERS, install_peers

from tripchoice import (
    ChoiceModel,
    ChoiceSets,
    best_assortment,
    equilibrium_prices,
    find_layout,
    make_model,
    optimise_prices,
)
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions
from tripchoice.serving.app import create_app

LOGITS = {
    "mnl": ("mnl", {}),
    "mnl, as given": ("mnl", {"features": "given"}),
    "nested": ("nested", {}),
    "lcm": ("lcm", {"n_classes": 2, "n_starts": 1}),
}
OTHERS = {
    "mixed": ("mixed", {"features": "given", "random": {"price": "-lognormal"}, "draws": 64}),
    "boosted": ("boosted", {}),
}
PRICE_COEFFICIENT = -0.02


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


@cache
def trips(searches: int) -> pd.DataFrame:
    frame = simulate_sessions(SimulatorSettings(sessions=searches * 2 // 5, walk_away=True))
    return frame.assign(
        unit_cost=0.6 * frame.price, commission=frame.price * (1 + frame.offer_id % 5) / 100
    )


@cache
def trained(name: str, searches: int) -> ChoiceModel:
    family, settings = (LOGITS | OTHERS)[name]
    return make_model(family, **settings).fit(find_layout("flights").sets(trips(searches)))


def fares(options: argparse.Namespace) -> None:
    frame = trips(options.searches)
    carrier = {"carrier": frame.airline.mode()[0]}
    print(f"Seconds to price {frame.session_id.nunique():,} searches with {len(frame):,} offers")
    for name in LOGITS:
        price = partial(optimise_prices, trained(name, options.searches), frame, cost="unit_cost")
        times = {
            f"{whose}, per {per}": seconds(partial(price, where=where, per=per))
            for whose, where in [("one carrier", carrier), ("all offers", None)]
            for per in ("offer", "market")
        }
        print(
            f"  {name}: "
            + "; ".join(f"{question} {taken:.2f}" for question, taken in times.items())
        )


def stated(model: ChoiceModel, frame: pd.DataFrame, **columns: object) -> ChoiceModel:
    """A model whose parameters are all known, against an outside utility of 0."""
    chosen = frame.assign(chosen=~frame.session.duplicated())
    sets = ChoiceSets.from_frame(chosen, session="session", choice="chosen", **columns)
    return model.fit(sets).with_outside_utility(0)


def equilibrium(options: argparse.Namespace) -> None:
    if options.peers == PEERS:
        install_peers()
    random = np.random.default_rng(0)
    print(
        "The equilibrium of 5 carriers with 20 offers in each market. Ours includes the checks and the intervals."
    )
    for markets in (100, 1_000, options.searches):
        size = 20 * markets
        frame = pd.DataFrame({"session": np.arange(size) // 20, "carrier": np.arange(size) % 5})
        frame["quality"] = random.normal(1, 1, size)
        frame["unit_cost"] = random.uniform(50, 150, size)
        frame["price"] = frame.unit_cost + random.uniform(30, 90, size)
        fixed = {"quality": 1, "price": PRICE_COEFFICIENT}
        models = {
            1.0: make_model("mnl", fixed=fixed),
            0.6: make_model("nested", nest="carrier", fixed=fixed | {"dissimilarity": 0.6}),
        }
        for dissimilarity, model in models.items():
            model = stated(model, frame, features=["quality", "price"], labels=["carrier"])
            solve = partial(
                equilibrium_prices, model, frame, owner="carrier", cost="unit_cost", bounds=(0.2, 5)
            )
            prices, ours = solve().prices, seconds(solve)
            with tempfile.TemporaryDirectory() as folder:
                table = Path(folder, "offers.parquet")
                frame.to_parquet(table)
                peer = [options.peers / "bin/python", HERE / "peer_equilibrium.py", table]
                command = [*map(str, [*peer, PRICE_COEFFICIENT, dissimilarity])]
                theirs = json.loads(subprocess.check_output(command).splitlines()[-1])["seconds"]
                gap = np.abs(prices - np.load(f"{table}.npy")).max()
            print(
                f"  {markets:,} markets, {model.name}: {ours:.3f} s, PyBLP {theirs:.3f} s, "
                f"{theirs / ours:.1f} times as fast. The fares differ by at most {gap:.1e}."
            )


def requests(options: argparse.Namespace) -> None:
    frame = trips(options.searches)
    market = frame[(frame.origin == frame.origin[0]) & (frame.destination == frame.destination[0])]
    of_search = dict.fromkeys(["session_id", *find_layout("flights").context, "searched_at"])
    search = market.head(200).assign(**{name: market[name].iloc[0] for name in of_search})
    rows = search.drop(columns="chosen").to_json(orient="records", date_format="iso")
    body = f'{{"offers": {rows}}}'.encode()
    print(f"Milliseconds for a request of {len(search)} offers, and what a shortlist adds")
    for name in LOGITS | OTHERS:
        with tempfile.TemporaryDirectory() as folder:
            trained(name, options.searches).save(Path(folder, "model"))
            with TestClient(create_app(Path(folder, "model"))) as client:
                plain, bookings, commission = (
                    1e3
                    * seconds(
                        lambda query=query: client.post(
                            f"/rank{query}", content=body
                        ).raise_for_status(),
                        200,
                    )
                    for query in ("", "?show=15", "?show=15&value=commission")
                )
        print(
            f"  {name}: {plain:.1f}; for bookings {bookings - plain:+.1f}; for commission {commission - plain:+.1f}"
        )


class KnownClasses(ChoiceModel):
    """Latent classes, each with a weight for every product against an outside weight of 1."""

    calibrated_by_fit = True

    def _fit(self, sets: ChoiceSets, validation: ChoiceSets | None) -> None:
        pass

    def _utilities(self, sets: ChoiceSets) -> np.ndarray:
        weights = self.weights_[:, sets.features["product"].astype(int)]
        part = self.shares_[:, None] / sets.groups.spread(1 + sets.groups.sum(weights))
        return np.log((part * weights).sum(axis=0) / part.sum(axis=0))


def assortments(options: argparse.Namespace) -> None:
    if "TRIPCHOICE_DATA" not in os.environ:
        return
    path = Path(os.environ["TRIPCHOICE_DATA"], "pricing/assortments.json.gz")
    gaps, times = [], []
    for group in json.loads(gzip.decompress(path.read_bytes())).values():
        for problem, best in zip(group["data"], group["max_rev"], strict=True):
            frame = pd.DataFrame(
                {"session": 0, "product": range(group["n"]), "revenue": problem["price"][0]}
            )
            model = stated(KnownClasses(), frame, features=["product"])
            model.weights_ = np.array(problem["u"]) / np.array(problem["v0"])[:, None]
            model.shares_ = np.array(problem["omega"])
            solve = partial(best_assortment, model, frame, size=len(frame), value="revenue")
            gaps.append(1 - solve().summary.after["value"] / best)
            times.append(seconds(solve, 1))
    print(
        f"{len(gaps)} hard assortments: {np.mean(gaps):z.4%} below the best known revenue on average and "
        f"{max(gaps):z.4%} at worst, in {np.mean(times):.2f} s on average and {max(times):.2f} s at worst"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fares, equilibrium, requests, assortments)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument("--searches", type=int, default=10_000)
    parser.add_argument("--peers", type=Path, default=PEERS, help="an environment with pyblp")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.parts:
        parts[name](arguments)
