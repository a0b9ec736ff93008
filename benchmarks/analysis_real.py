"""The value of time on real tables with a true price, and what keeping signs costs in held-out NLL."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from tripchoice import Layout, evaluate, find_layout, make_model, price_answers
from tripchoice.analysis.cells import as_text, with_interval
from tripchoice.choice.splits import cross_splits

LOGITS = {
    "plain": {"features": "given", "ridge": 0},
    "default": {},
    "relative": {"features": "relative"},
    "relative, no signs": {"features": "relative", "monotone_price": False},
}


def swissmetro(folder):
    wide = pd.read_csv(folder / "swissmetro.dat.gz", sep="\t").query(
        "PURPOSE in (1, 3) and CHOICE != 0"
    )
    modes = []
    for number, mode in enumerate(["TRAIN", "SM", "CAR"], 1):
        cost = wide[f"{mode}_CO"] * ((wide.GA == 0) | (mode == "CAR"))
        columns = {
            "case": wide.index,
            "person": wide.ID,
            "alt": mode,
            "time": wide[f"{mode}_TT"],
            "cost": cost,
        }
        modes.append(
            pd.DataFrame(columns).assign(choice=number == wide.CHOICE)[wide[f"{mode}_AV"] == 1]
        )
    return pd.concat(modes, ignore_index=True)


def tables(folder):
    def sets(frame, session, choice, price, duration, *features, **more):
        layout = Layout(
            session=session,
            choice=choice,
            price=price,
            duration=duration,
            features=features,
            **more,
        )
        return layout.sets(frame)

    canada, work = (pd.read_csv(folder / f"{name}.csv.gz") for name in ("mode_canada", "mtc_work"))
    return {
        "mode_canada": sets(canada, "case", "choice", "cost", "ivt", "alt", "ovt", "freq"),
        "mtc_work": sets(work, "casenum", "chose", "totcost", "tottime", "altnum", "ovtt"),
        "swissmetro": sets(
            swissmetro(folder), "case", "choice", "cost", "time", "alt", panel="person"
        ),
        "itineraries": find_layout("amadeus").sets(pd.read_csv(folder / "itineraries.csv.gz")),
    }


def measure(sets, family, settings):
    hour = price_answers(make_model(family, **settings).fit(sets), sets, headline=True).hour
    folds = cross_splits(sets, 5)
    models = [make_model(family, **settings).fit(sets.take(train)) for train, _ in folds]
    losses = [
        evaluate(model, sets.take(held))["nll"]
        for model, (_, held) in zip(models, folds, strict=True)
    ]
    return {"an hour": hour.reason or with_interval(*hour[:3]), "NLL": np.mean(losses)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with choice/")
    parser.add_argument(
        "--families", nargs="*", default=[], help="also these, with and without signs"
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name, sessions in tables(arguments.data / "choice").items():
        rows = {label: measure(sessions, "mnl", settings) for label, settings in LOGITS.items()}
        for family in arguments.families:
            rows[family] = measure(sessions, family, {})
            rows[f"{family}, no signs"] = measure(sessions, family, {"monotone_price": False})
        print(
            as_text(pd.DataFrame.from_dict(rows, orient="index").rename_axis(name), ".4f"),
            end="\n\n",
            flush=True,
        )
