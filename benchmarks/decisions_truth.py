"""Fares and shortlists chosen from a model of matched logs, and judged by the simulator's true travellers.

    python benchmarks/decisions_truth.py --dir /tmp/decisions

Each seed is a world of its own. Its logs are simulated and matched, with a sample of the unbooked searches, and a
model with default settings learns from them. It then decides for new searches in that world.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from tripchoice import (
    ChoiceModel,
    best_assortment,
    find_layout,
    make_model,
    optimise_prices,
    read_sets,
)
from tripchoice.analysis.intervals import Estimate
from tripchoice.errors import DataWarning, FitWarning
from tripchoice.flights.logs import MatchSettings, match_files
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs, simulate_sessions
from tripchoice.flights.simulator.truth import true_probabilities

BOUNDS = (0.75, 1.35)
GRID = np.linspace(*BOUNDS, 25)
COARSE_GRID = GRID[::3]
NEW_BOOKINGS = 200  # the new searches are ten times as many
FEWER_SEARCHES = 250  # where the true best takes a search of its own in each
SIZE = 15
BEST_ROUNDS = 5
# The cost of a passenger, as a share of today's fare.
CARRIER_COSTS = (0.0, 0.5, 0.8)
COST_OF_ALL = 0.3


def trained(folder: Path, world: SimulatorSettings, family: str) -> ChoiceModel:
    """Logs and models are kept in the folder for the next run."""
    folder = folder / f"{world.sessions}-{world.seed}"
    sessions, saved = folder / "matched/sessions.parquet", folder / f"{family}.model"
    if not sessions.exists():
        logs = simulate_logs(folder / "logs", world, "parquet")
        match_files(
            logs["searches"], logs["bookings"], sessions.parent, match=MatchSettings(unbooked=0.3)
        )
    if not saved.exists():
        make_model(family).fit(read_sets(sessions, find_layout("flights"))).save(saved)
    return ChoiceModel.load(saved)


def each_copy(offers: pd.DataFrame, world: SimulatorSettings, prices: np.ndarray) -> np.ndarray:
    """The true probabilities of the offers, for each row of prices."""
    search = pd.factorize(offers.session_id)[0]
    copies = offers.iloc[np.tile(np.arange(len(offers)), len(prices))]
    ids = search + len(offers) * np.arange(len(prices))[:, None]
    copies = copies.assign(session_id=ids.ravel(), price=prices.ravel())
    return true_probabilities(copies, world).reshape(prices.shape)


class Seller:
    """The true profit of some offers, whose cost is a share of today's fare."""

    def __init__(
        self, offers: pd.DataFrame, world: SimulatorSettings, where: dict[str, str]
    ) -> None:
        own = offers.airline == where["carrier"] if where else offers.price > 0
        kept = own.groupby(offers.session_id).transform("any")
        self.offers, self.own, self.world = offers[kept], own[kept].to_numpy(), world
        self.today = self.offers.price.to_numpy()
        self.search = pd.factorize(self.offers.session_id)[0]
        self.grid = self.today * np.where(self.own, GRID[:, None], 1)
        self.on_grid = np.array([self.chances(prices) for prices in self.grid])

    def chances(self, prices: np.ndarray) -> np.ndarray:
        return true_probabilities(self.offers.assign(price=prices), self.world)

    def profits(self, prices: np.ndarray, chances: np.ndarray, cost: float) -> np.ndarray:
        """(trials, searches)."""
        earned = np.atleast_2d(chances * (prices - cost * self.today) * self.own)
        return np.array([np.bincount(self.search, row) for row in earned])

    def profit(self, prices: np.ndarray, cost: float) -> float:
        return self.profits(prices, self.chances(prices), cost).sum()

    def best_profit(self, per: str, cost: float, start: np.ndarray) -> float:
        """By a grid of multiples. Single fares are then climbed in turn, from the best of those and the start."""
        found = self.profits(self.grid, self.on_grid, cost)
        if per != "offer":
            first = self.offers.drop_duplicates("session_id")
            market = (
                (first.origin + first.destination).to_numpy()
                if per == "market"
                else np.zeros(len(first))
            )
            return pd.DataFrame(found.T).groupby(market).sum().max(axis=1).sum()
        trials = np.vstack([self.grid, start])
        found = np.vstack([found, self.profits(start, self.chances(start), cost)])
        turn = pd.Series(self.own).groupby(self.search).cumsum().to_numpy() * self.own
        for number in range(1, turn.max() + 1):
            prices = trials[found.argmax(axis=0)[self.search], np.arange(len(turn))]
            moved = np.where(turn == number, self.today * COARSE_GRID[:, None], prices)
            rows = np.isin(self.search, self.search[turn == number])
            chances = np.zeros(moved.shape)
            chances[:, rows] = each_copy(self.offers[rows], self.world, moved[:, rows])
            gained = np.where(
                np.bincount(self.search, rows), self.profits(moved, chances, cost), -np.inf
            )
            trials, found = np.vstack([prices, moved]), np.vstack([found.max(axis=0), gained])
        return found.max(axis=0).sum()


def some_searches(offers: pd.DataFrame, among: pd.Series) -> pd.DataFrame:
    """Evenly spaced ones, among those that have an offer in the mask."""
    searches = offers.session_id[among].unique()
    return offers[offers.session_id.isin(searches[:: len(searches) // FEWER_SEARCHES or 1])]


def shares(gain: Estimate, before: float) -> dict[str, float]:
    """A stated gain and its interval, as shares of the true earnings before."""
    return {end: getattr(gain, end) / before for end in ("value", "low", "high")}


def fares(
    models: dict[str, ChoiceModel], offers: pd.DataFrame, world: SimulatorSettings
) -> Iterator[dict]:
    carrier = {"carrier": offers.groupby("airline").true_probability.sum().idxmax()}
    few = some_searches(offers, offers.airline == carrier["carrier"])
    questions = [
        ("carrier", carrier, offers, ["all", "market"], CARRIER_COSTS),
        ("carrier", carrier, few, ["offer"], CARRIER_COSTS),
        ("all offers", {}, offers, ["all", "market"], [COST_OF_ALL]),
    ]
    for whose, where, table, sharings, costs in questions:
        seller = Seller(table, world, where)
        for cost, per in product(costs, sharings):
            table = seller.offers.assign(unit_cost=cost * seller.today)
            answers = {
                name: optimise_prices(
                    model, table, where=where, cost="unit_cost", per=per, bounds=BOUNDS
                )
                for name, model in models.items()
            }
            won = {name: seller.profit(answer.prices, cost) for name, answer in answers.items()}
            best = max(
                seller.best_profit(per, cost, answers[max(won, key=won.get)].prices), *won.values()
            )
            today = seller.profit(seller.today, cost)
            for name, answer in answers.items():
                question = {"model": name, "question": f"{whose}, per {per}, cost {cost:.0%}"}
                yield (
                    question
                    | {"won": won[name] / today - 1, "best": best / today - 1}
                    | shares(answer.gain, today)
                )


def shortlists(
    models: dict[str, ChoiceModel], offers: pd.DataFrame, world: SimulatorSettings
) -> Iterator[dict]:
    offers = some_searches(offers, offers.groupby("session_id").price.transform("size") > SIZE)
    # Carriers pay from 1% to 9% of the fare, by the alphabet.
    rates = 0.01 + 0.02 * (pd.factorize(offers.airline, sort=True)[0] % 5)
    offers = offers.assign(commission=rates * offers.price, bookings=1.0)
    for value in ("bookings", "commission"):
        column = None if value == "bookings" else value
        answers = {
            name: best_assortment(model, offers, size=SIZE, value=column)
            for name, model in models.items()
        }
        won = {
            name: earnings(offers, answer.shown, value, world).sum()
            for name, answer in answers.items()
        }
        best = best_earnings(offers, answers[max(won, key=won.get)].shown, value, world).sum()
        for name, answer in answers.items():
            for rule, score in [
                ("likeliest", -models[name].predict_proba(offers)),
                ("cheapest", offers.price),
            ]:
                shown = (
                    pd.Series(score, offers.index).groupby(offers.session_id).rank(method="first")
                    <= SIZE
                )
                theirs = earnings(offers, shown.to_numpy(), value, world).sum()
                question = {"model": name, "question": f"{value}, against the {rule}"}
                gains = {"won": won[name] / theirs - 1, "best": best / theirs - 1}
                yield question | gains | shares(answer.gain_over(rule), theirs)


def earnings(
    offers: pd.DataFrame, shown: np.ndarray, value: str, world: SimulatorSettings
) -> np.ndarray:
    """Of each search."""
    search = pd.factorize(offers.session_id)[0]
    earned = true_probabilities(offers[shown], world) * offers[value][shown]
    return np.bincount(search[shown], earned, search.max() + 1)


def best_earnings(
    offers: pd.DataFrame, shown: np.ndarray, value: str, world: SimulatorSettings
) -> np.ndarray:
    """By the true travellers' own local search: each offer in turn is hidden, or shown in place of the least missed."""
    search = pd.factorize(offers.session_id)[0]
    best = earnings(offers, shown, value, world)
    for _ in range(BEST_ROUNDS):
        # The best offer to add, and then the best to hide. Either alone may be the best move.
        added = _best_toggle(offers, shown, ~shown, value, world)
        trials = [
            added,
            _best_toggle(offers, added, added, value, world),
            _best_toggle(offers, shown, shown, value, world),
        ]
        before = best.sum()
        for trial in trials:
            earned = earnings(offers, trial, value, world)
            better = (earned > best) & (np.bincount(search, trial) <= SIZE)
            shown, best = np.where(better[search], trial, shown), np.where(better, earned, best)
        if best.sum() < before * (1 + 1e-4):
            break
    return best


def _best_toggle(
    offers: pd.DataFrame,
    shown: np.ndarray,
    allowed: np.ndarray,
    value: str,
    world: SimulatorSettings,
) -> np.ndarray:
    search = pd.factorize(offers.session_id)[0]
    turn = pd.Series(allowed).groupby(search).cumsum().to_numpy() * allowed
    turns = np.arange(1, turn.max() + 1)
    found = np.array([earnings(offers, shown ^ (turn == number), value, world) for number in turns])
    found[turns[:, None] > np.bincount(search, allowed)] = -np.inf
    return shown ^ (turn == turns[found.argmax(axis=0)][search])


def summary(results: pd.DataFrame) -> str:
    results = results.assign(
        share=results.won / results.best, covered=results.won.between(results.low, results.high)
    )
    lines = [
        "| question | best possible | won | share of the best | worlds at 85% | stated (interval) | worlds covered |",
        "| --- |" + " --- |" * 6,
    ]
    for question, rows in results.groupby("question", sort=False):
        mean = rows.mean(numeric_only=True)
        lines.append(
            f"| {question} | {mean.best:.1%} | {mean.won:.1%} | {mean.won / mean.best:.0%} | "
            f"{(rows.share >= 0.85).sum()} | "
            f"{mean.value:.1%} ({mean.low:.1%} to {mean.high:.1%}) | {rows.covered.sum()} |"
        )
    return "\n".join(lines)


def main() -> None:
    parts = {"fares": fares, "shortlists": shortlists}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, required=True, help="scratch folder")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(6, 16))
    parser.add_argument("--bookings", type=int, default=5_000, help="in each world's logs")
    parser.add_argument("--models", nargs="+", default=["lcm", "mnl"])
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    warnings.simplefilter("ignore", FitWarning)
    results = []
    for seed in options.seeds:
        world = SimulatorSettings(
            sessions=options.bookings,
            browsing=9,
            markets=20,
            walk_away=True,
            seed=seed,
            world_seed=seed,
        )
        models = {name: trained(options.dir, world, name) for name in options.models}
        offers = simulate_sessions(
            world.model_copy(update={"sessions": NEW_BOOKINGS, "seed": 1_000 + seed})
        )
        for part in options.parts:
            results += parts[part](models, offers, world)
        print(f"Seed {seed} is done.", flush=True)
        pd.DataFrame(results).to_csv(options.dir / "results.csv", index=False)
    for name, rows in pd.DataFrame(results).groupby("model", sort=False):
        print(f"\n{name}\n\n{summary(rows)}")


if __name__ == "__main__":
    main()
