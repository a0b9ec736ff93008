"""False alarms and power of the drift check, on simulated windows, and its speed on a large one.

Every window has new searches and new choices. Each sensitivity reuses the searches, with choices drawn afresh from the
simulator's true probabilities. Several models of each family, trained on different sessions, share the windows.
"""

import argparse
import copy
import time
from collections import Counter
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
from tqdm import trange

from tripchoice import Segmented, find_layout, make_model
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions, true_probabilities
from tripchoice.lifecycle.drift import check_drift
from tripchoice.lifecycle.performance_drift import performance_drift

LAYOUT = find_layout("flights")
MODELS = "mnl+markets@2400,mnl@10000,boosted@2400"


def train(label, seed):
    name, sessions = label.split("@")
    family = name.removesuffix("+markets")
    model = make_model(name) if family == name else Segmented(model=family)
    return model.fit(
        LAYOUT.sets(simulate_sessions(SimulatorSettings(sessions=int(sessions), seed=seed)))
    )


def scored_once(model, offers):
    """Utilities do not depend on the choices, so the sensitivities of a window share them."""
    utilities, model = model.utilities(offers), copy.copy(model)
    model.utilities = lambda *_, **__: utilities
    return model


def with_choices(sets, probabilities, random):
    luck = np.log(probabilities[sets.rows]) + random.gumbel(size=sets.n_offers)
    return replace(sets, chosen=(luck == sets.groups.spread(sets.groups.max(luck))) * 1.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", default=MODELS, help="FAMILY[+markets]@TRAINING_SESSIONS, with commas"
    )
    parser.add_argument("--fits", type=int, default=2, help="models of each family")
    parser.add_argument("--windows", type=int, default=200)
    parser.add_argument("--sessions", type=int, default=2_000, help="in each window")
    parser.add_argument("--sensitivities", default="1,0.7,0.6,0.5")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--large", type=int, default=0, help="also time one window of this many sessions"
    )
    options = parser.parse_args()
    fits = {
        name: [train(name, options.seed + seed) for seed in range(options.fits)]
        for name in options.models.split(",")
    }
    random, alarms = np.random.default_rng(options.seed), Counter()
    for window in trange(options.windows, disable=None):
        settings = SimulatorSettings(
            sessions=options.sessions,
            seed=options.seed + 1_000 + window,
            start=date(2026, 3, 30),
            days=7,
        )
        frame = simulate_sessions(settings)
        offers = LAYOUT.sets(frame)
        scored = {
            name: scored_once(models[window % options.fits], offers)
            for name, models in fits.items()
        }
        for sensitivity in map(float, options.sensitivities.split(",")):
            truth = true_probabilities(
                frame, settings.model_copy(update={"price_sensitivity": sensitivity})
            )
            sets = with_choices(offers, truth, random)
            for name, model in scored.items():
                if sensitivity == 1:
                    alarms[name, sensitivity] += check_drift(model, sets)["verdict"] != "stable"
                else:  # the inputs are the same, and this alone makes the verdict `retrain`
                    alarms[name, sensitivity] += performance_drift(model, sets)["drifted"]
    print(
        f"Alarms in {options.windows} simulated windows of {options.sessions:,} sessions, by sensitivity to price"
    )
    print(pd.Series(alarms).unstack().iloc[:, ::-1].to_string())
    if options.large:
        sets = LAYOUT.sets(simulate_sessions(SimulatorSettings(sessions=options.large, seed=999)))
        for name, models in fits.items():
            start = time.perf_counter()
            verdict = check_drift(models[0], sets)["verdict"]
            print(
                f"{name}: {sets.n_offers:,} offers in {time.perf_counter() - start:.2f} s, {verdict}"
            )


if __name__ == "__main__":
    main()
