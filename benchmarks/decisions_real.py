"""Decisions on real tables, and how far models of different forms disagree on the response to a fare.

    TRIPCHOICE_DATA=... python benchmarks/decisions_real.py

That disagreement is what the intervals of decisions allow for the form of a model.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tripchoice import ChoiceSets, Layout, find_layout, make_model, optimise_prices, what_if

CHANGES = (-20, 25)  # percent


def tables(folder: Path) -> Iterator[tuple[str, ChoiceSets, str, dict]]:
    """A name, the sessions, the terms besides the price, and the seller."""

    def read(name: str, **columns: object) -> ChoiceSets:
        return Layout(engineered=False, **columns).sets(pd.read_csv(folder / f"{name}.csv.gz"))

    yogurt = read(
        "yogurt",
        session="chid",
        choice="choice",
        panel="id",
        price="price",
        features=["feat", "alt"],
    )
    yield "yogurt", yogurt, "feat + C(alt)", {"alt": "yoplait"}
    modes = read(
        "mode_canada",
        session="case",
        choice="choice",
        price="cost",
        features=["ivt", "ovt", "freq", "alt"],
        context=["income"],
    )
    yield "mode_canada", modes, "ivt + ovt + freq + C(alt)", {"alt": "air"}
    flights = find_layout("amadeus").sets(pd.read_csv(folder / "itineraries.csv.gz"))
    carriers = flights.features["airlines"]
    largest = carriers.levels[np.bincount(carriers.codes, flights.choices).argmax()]
    yield (
        "itineraries",
        flights,
        "totalTripDurationMinutes + nFlights + nAirlines + containsLCC",
        {"airlines": largest},
    )


def main() -> None:
    warnings.simplefilter("ignore")
    spreads = []
    for name, sets, others, where in tables(Path(os.environ["TRIPCHOICE_DATA"]) / "choice"):
        price = sets.layout.price
        ((column, seller),) = where.items()
        responses = {}
        for family, settings in [("mnl", {}), ("lcm", {"n_classes": 2, "n_starts": 2})]:
            for term in (price, f"log({price} + 1)"):
                model = make_model(family, formula=f"{term} + {others}", **settings).fit(sets)
                changes = [
                    {"changes": [{"where": where, "price_percent": change}]} for change in CHANGES
                ]
                sales = [
                    what_if(model, sets, change, by=column, extrapolate=True).by_carrier.loc[seller]
                    for change in changes
                ]
                responses[family, term] = [
                    np.log(row.bookings_after / row.bookings_before) for row in sales
                ]
                if np.isnan(responses[family, term]).any():  # its effect of price is too uncertain
                    continue
                answer = optimise_prices(model, sets, where=where, per="all")
                gain = answer.gain.value / answer.summary.before["revenue"]
                print(
                    f"{name}, {family} in {term}: fares {answer.price_change:+.1%}, revenue {gain:+.1%}"
                )
        table = pd.DataFrame(responses, CHANGES).T
        spreads += (table.std() / table.mean().abs()).tolist()
        print(table.round(3), end="\n\n")
    print(
        f"Standard deviation of the log response between forms, as a share of it: {np.round(spreads, 2)}"
    )
    print(f"Median: {np.median(spreads):.2f}")


if __name__ == "__main__":
    main()
