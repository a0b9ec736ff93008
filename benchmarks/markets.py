"""What a model by market gains over the pooled one on new sessions, as markets' dislike of price differs more."""

import argparse
import warnings

import numpy as np
import pandas as pd
from interval_coverage import ROLES, Case, simulate

from tripchoice import Layout, Segmented, evaluate
from tripchoice.analysis.cells import as_text

LAYOUT = Layout(session="session", choice="chosen", market=("market",), **ROLES)


def gains(family, spread, data_sets):
    changes, kept = [], []
    for seed in range(data_sets):
        frame = simulate(Case(Segmented, sessions=4_000, market_spread=spread), seed)
        train, test = frame[frame.session < 2_000], frame[frame.session >= 2_000]
        model = Segmented(model=family).fit(LAYOUT.sets(train))
        changes.append(evaluate(model, test)["nll"] - evaluate(model.pooled_, test)["nll"])
        kept.append(model.deviations_.any())
    return {
        "kept": f"{sum(kept)} of {data_sets}",
        "mean NLL change": np.mean(changes),
        "worst": max(changes),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["mnl", "boosted"])
    parser.add_argument("--data-sets", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.models:
        rows = {
            f"{name}, spread {spread}": gains(name, spread, arguments.data_sets)
            for spread in (0, 0.2, 0.5)
        }
        print(as_text(pd.DataFrame.from_dict(rows, orient="index"), "+.4f"), flush=True)
