"""How far fares that follow demand bias the market elasticity, with and without the controls and the instrument.

The travellers are SIMULATED, so the true elasticity is known. Each draw is another world, and other travellers.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from tripchoice import find_layout, make_model, market_elasticity
from tripchoice.errors import FitWarning
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions, true_probabilities

STEP = 0.05
ASKED_EVERY = 8  # sessions
WORLDS = {
    "fares follow markets and seasons": {},
    "and each offer's unseen appeal": {"demand_pricing": True},
}
FITS = {
    "no controls": ({"demand_controls": False}, None),
    "markets and dates": ({}, None),
    "instrument alone": ({"demand_controls": False}, "cost_shifter"),
    "markets, dates and instrument": ({}, "cost_shifter"),
}


def true_elasticity(sessions, settings):
    up, now, down = (
        true_probabilities(sessions.assign(price=sessions.price * factor), settings).sum()
        for factor in (1 + STEP, 1, 1 - STEP)
    )
    return (up - down) / (2 * STEP * now)


def one_draw(settings, family):
    sessions = simulate_sessions(settings)
    asked = sessions[sessions.session_id.isin(sessions.session_id.unique()[::ASKED_EVERY])]
    truth = true_elasticity(asked, settings)
    for fit, (options, instrument) in FITS.items():
        if instrument and instrument not in sessions:
            continue
        layout = find_layout("flights").model_copy(update={"instrument": instrument})
        model = make_model(family, **options).fit(layout.sets(sessions))
        value, low, high, _ = market_elasticity(model, asked, step=STEP)
        yield {
            "fit": fit,
            "truth": truth,
            "estimate": value,
            "half_width": high - value if high < 0 else value - low,
            "covered": low <= truth <= high,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bookings", type=int, default=3000)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--model", default="mnl")
    options = parser.parse_args()
    warnings.simplefilter("ignore", FitWarning)  # the biased fits earn some
    rows = []
    for world, changes in WORLDS.items():
        for draw in range(options.draws):
            print(f"{world}: draw {draw + 1} of {options.draws}", flush=True)
            settings = SimulatorSettings(
                walk_away=True,
                sessions=options.bookings,
                browsing=4,
                seed=10 + draw,
                world_seed=10 + draw,
                **changes,
            )
            rows += [{"world": world} | row for row in one_draw(settings, options.model)]
    table = pd.DataFrame(rows).groupby(["world", "fit"], sort=False).mean()
    print(np.round(table, 2).to_string())


if __name__ == "__main__":
    main()
