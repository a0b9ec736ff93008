"""The value of time on real tables with a true price, and what keeping signs costs in held-out NLL.

With --signs, it counts each family's figures on price and time that are given, withheld, or of the wrong sign.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import london, swissmetro

from tripchoice import Layout, evaluate, find_layout, make_model, price_answers, what_if
from tripchoice.analysis.attributes import HOUR
from tripchoice.analysis.cells import as_text, with_interval
from tripchoice.choice.splits import cross_splits

LOGITS = {
    "plain": {"features": "given", "ridge": 0},
    "default": {},
    "relative": {"features": "relative"},
    "relative, no signs": {"features": "relative", "monotone_price": False},
}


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

    def read(name):
        return pd.read_csv(folder / f"{name}.csv.gz")

    canada, work = read("mode_canada"), read("mtc_work")
    contract = ["cl", "loc", "wk", "tod", "seas"]
    hotel = ["prop_starrating", "prop_review_score", "prop_location_score2", "promotion_flag"]
    return {
        "mode_canada": sets(canada, "case", "choice", "cost", "ivt", "alt", "ovt", "freq"),
        "mtc_work": sets(work, "casenum", "chose", "totcost", "tottime", "altnum", "ovtt"),
        "swissmetro": sets(
            swissmetro(folder), "case", "choice", "cost", "time", "alt", panel="person"
        ),
        "itineraries": find_layout("amadeus").sets(read("itineraries")),
        "london": sets(london(folder), "case", "choice", "cost", "time", "alt", panel="person"),
        "yogurt": sets(read("yogurt"), "chid", "choice", "price", None, "alt", "feat", panel="id"),
        "electricity": sets(
            read("electricity"), "chid", "choice", "pf", None, *contract, panel="id"
        ),
        "hotels": sets(
            read("hotel_searches_wide"), "srch_id", "booking_bool", "price_usd", None, *hotel
        ),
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


def count_signs(sets, family):
    model = make_model(family).fit(sets)
    answers = price_answers(model, sets)
    hours, pairs = answers.willingness.query(f"attribute == '{HOUR}'"), answers.elasticities
    carrier = answers.sensitivity_of
    gain = np.nan
    if answers.grouped_by in sets.features:
        cut = {"changes": [{"where": {answers.grouped_by: carrier}, "price_percent": -10}]}
        gain = what_if(model, sets, cut).by_carrier.share_change[carrier]
    should_be_positive = pd.concat(
        [
            hours.value,
            pd.Series([gain]),
            pairs.value * np.where(pairs.prices_of == pairs.bookings_of, -1, 1),
        ]
    )
    return {
        "given": should_be_positive.count(),
        "withheld": should_be_positive.isna().sum(),
        "wrong": (should_be_positive < 0).sum(),
        "passes": answers.passes,
    }


def compare_logits(sets, families):
    rows = {label: measure(sets, "mnl", settings) for label, settings in LOGITS.items()}
    for family in families:
        rows[family] = measure(sets, family, {})
        rows[f"{family}, no signs"] = measure(sets, family, {"monotone_price": False})
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with choice/")
    parser.add_argument(
        "--families", nargs="*", default=[], help="also these, with and without signs"
    )
    parser.add_argument("--signs", action="store_true", help="count the signs of those families")
    parser.add_argument("--tables", nargs="*", help="only these")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name, sessions in tables(arguments.data / "choice").items():
        if name not in (arguments.tables or [name]):
            continue
        if arguments.signs:
            rows = {family: count_signs(sessions, family) for family in arguments.families}
        elif sessions.layout.duration:
            rows = compare_logits(sessions, arguments.families)
        else:
            continue
        print(
            as_text(pd.DataFrame.from_dict(rows, orient="index").rename_axis(name), ".4g"),
            end="\n\n",
            flush=True,
        )
