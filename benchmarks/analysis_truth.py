"""An analyst's answers against the simulator's truth. Models learn from some travellers and answer on others."""

import argparse

import numpy as np
import pandas as pd

from tripchoice import elasticities, find_layout, make_model, what_if, willingness_to_pay
from tripchoice.analysis.cells import as_text, with_interval
from tripchoice.flights.simulator import (
    SimulatorSettings,
    simulate_sessions,
    true_probabilities,
    true_tastes,
)

FLIGHTS = find_layout("flights")
PARTS = ["demand", "classes", "logit", "realistic"]


def draw(sessions, **world):
    settings = SimulatorSettings(sessions=sessions, **world)
    other = settings.model_copy(update={"seed": 1, "sessions": min(sessions, 2000)})
    return settings, simulate_sessions(settings), simulate_sessions(other)


def true_bookings(frame, settings, carrier, factor):
    repriced = frame.assign(price=frame.price * np.where(frame.airline == carrier, factor, 1))
    return pd.Series(true_probabilities(repriced, settings)).groupby(frame.airline.to_numpy()).sum()


def true_answers(frame, settings):
    """For the largest carrier, and the second largest's response to it."""
    carrier, rival = frame.groupby("airline").true_probability.sum().nlargest(2).index
    base, up, down, cut = (
        true_bookings(frame, settings, carrier, factor) for factor in (1, 1.05, 0.95, 0.9)
    )
    elasticity = (up - down) / (0.1 * base)
    row = {
        "own": elasticity[carrier],
        "cross": elasticity[rival],
        "cut": 100 * (cut - base)[carrier] / base.sum(),
    }
    if settings.travellers == "logit":
        tastes = true_tastes(settings)["everyone"]
        row = {
            "hour": tastes.hour / tastes.euro,
            "connection": tastes.connection / tastes.euro,
        } | row
    return carrier, rival, row


def valued(model, frame, of_class="(all)"):
    values = willingness_to_pay(model, frame, markets=0, levels=1)
    rows = values[values["class"] == of_class].set_index("attribute")[["value", "low", "high"]]
    names = {"hour": "an hour saved", "connection": "a connection avoided"}
    return {key: with_interval(*rows.loc[name], ".1f") for key, name in names.items()}


def compare(title, sessions, layouts, models, **world):
    settings, train, test = draw(sessions, **world)
    carrier, rival, truth = true_answers(test, settings)
    rows = {"truth": truth}
    for name in models:
        for label, layout in layouts.items():
            model = make_model(name).fit(layout.sets(train))
            matrix = elasticities(model, test, most=2)
            cut = what_if(
                model, test, {"changes": [{"where": {"carrier": carrier}, "price_percent": -10}]}
            ).by_carrier
            row = {"own": matrix.loc[carrier, carrier], "cross": matrix.loc[carrier, rival]}
            row["cut"] = 100 * (cut.share_after - cut.share_before)[carrier]
            rows[f"{name}{label}"] = row | (valued(model, test) if "hour" in truth else {})
    print(f"{title}\n{as_text(pd.DataFrame(rows.values(), list(rows)), '.2f')}\n", flush=True)


def compare_classes(sessions):
    settings, train, test = draw(sessions, travellers="two_classes")
    model = make_model("lcm", n_classes=2).fit(FLIGHTS.sets(train))
    rows = {
        f"truth, {name}": {
            "hour": tastes.hour / tastes.euro,
            "connection": tastes.connection / tastes.euro,
        }
        for name, tastes in true_tastes(settings).items()
    }
    rows |= {f"lcm, {name}": valued(model, test, name) for name in ("class1", "class2")}
    print(f"Two classes\n{as_text(pd.DataFrame(rows.values(), list(rows)), '.1f')}\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=8000)
    parser.add_argument(
        "--models", nargs="+", default=["mnl", "nested", "rf", "boosted", "pointer", "attention"]
    )
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    arguments = parser.parse_args()
    size, plain = arguments.sessions, {"": FLIGHTS}
    both = plain | {
        " with the instrument": FLIGHTS.model_copy(update={"instrument": "cost_shifter"})
    }
    if "demand" in arguments.parts:
        compare(
            "Fares respond to demand",
            size,
            both,
            ["mnl", "boosted"],
            travellers="logit",
            demand_pricing=True,
        )
    if "classes" in arguments.parts:
        compare_classes(size)
    if "logit" in arguments.parts:
        compare("Logit travellers", size, plain, arguments.models, travellers="logit")
    if "realistic" in arguments.parts:
        compare("Realistic travellers", size, plain, arguments.models)
