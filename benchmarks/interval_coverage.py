"""How often each kind of 95% interval holds the truth, over many small simulated data sets."""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from tqdm import trange

from tripchoice import Layout, Segmented, elasticity_table, make_model, what_if, willingness_to_pay
from tripchoice.analysis.cells import as_text

OFFERS = 8
APPEAL = {"AF": 0.5, "BA": 0.2, "LH": 0.0}
CUT = {"changes": [{"where": {"carrier": "AF"}, "price_percent": -10}]}
ROLES = {"price": "price", "duration": "minutes", "stops": "stops", "carrier": "carrier"}


@dataclass
class Case:
    """A model, and travellers who follow a logit. Each session has its own `euro`, the dislike of price."""

    model: Callable
    layout: dict = field(default_factory=dict)
    sessions: int = 600
    business_euro: float = 0.02
    market_spread: float = 0.0
    taste_spread: float = 0.0
    """The standard deviation of the log of `euro` between people."""
    choices: int = 1
    """How many different sessions each person has."""
    copies: int = 1
    """How often each person makes the very same choice."""


CASES = {
    "mnl": Case(lambda: make_model("mnl")),
    "plain mnl": Case(lambda: make_model("mnl"), {"engineered": False}),
    "mnl, panel": Case(lambda: make_model("mnl"), {"panel": "person"}, sessions=300, copies=3),
    "mnl, weights": Case(lambda: make_model("mnl"), {"weight": "weight"}),
    "mnl, by purpose": Case(
        lambda: make_model("mnl", formula="price:purpose + minutes + stops + carrier"),
        business_euro=0.01,
    ),
    "nested": Case(lambda: make_model("nested")),
    "cross-nested": Case(
        lambda: make_model(
            "cross-nested", nest="carrier", nests={"one": ["AF", "BA"], "other": ["BA", "LH"]}
        )
    ),
    "ordered-nested": Case(lambda: make_model("ordered-nested", order="carrier", levels=[*APPEAL])),
    "mixed": Case(lambda: make_model("mixed")),
    "mixed, panel": Case(
        lambda: make_model("mixed", random={"price": "-lognormal"}),
        {"panel": "person", "engineered": False},
        sessions=900,
        taste_spread=0.5,
        choices=6,
    ),
    "lcm": Case(
        lambda: make_model("lcm", n_classes=2, n_starts=1), sessions=1_000, business_euro=0.008
    ),
    "mnl by market": Case(
        Segmented, {"engineered": False, "market": ("market",)}, 1_500, market_spread=0.5
    ),
    "rf": Case(lambda: make_model("rf", trees=40), sessions=1_500),
    "boosted": Case(lambda: make_model("boosted"), sessions=1_500),
    "boosted, panel": Case(
        lambda: make_model("boosted"), {"panel": "person"}, sessions=600, copies=3
    ),
    "attention": Case(lambda: make_model("attention"), sessions=1_500),
}
LOGITS = [name for name in CASES if not name.startswith(("rf", "boosted", "attention"))]


def logit_shares(frame, euro, factor=1.0):
    """With AF's prices times a factor."""
    price = frame.price * np.where(frame.carrier == "AF", factor, 1)
    utility = (
        frame.carrier.map(APPEAL) - euro * price - 0.4 * frame.minutes / 60 - 0.8 * frame.stops
    )
    odds = np.exp(utility.to_numpy()).reshape(-1, OFFERS)
    return (odds / odds.sum(axis=1, keepdims=True)).ravel()


def true_shares(frame, factor, taste_spread):
    """Over all the tastes that a traveller might have."""
    points, weights = np.polynomial.hermite_e.hermegauss(15 if taste_spread else 1)
    shares = [logit_shares(frame, frame.euro * np.exp(taste_spread * z), factor) for z in points]
    return np.average(shares, axis=0, weights=weights)


def simulate(case, seed):
    random, size = np.random.default_rng(seed), case.sessions * OFFERS
    people = pd.DataFrame(
        {"person": range(case.sessions), "market": random.choice(list("ABCDE"), case.sessions)}
    )
    people["purpose"] = random.choice(["business", "leisure"], case.sessions)
    people["weight"] = 1_000 * random.lognormal(0, 0.7, case.sessions)
    by_market = dict(zip("ABCDE", random.lognormal(0, case.market_spread, 5), strict=True))
    people["euro"] = np.where(
        people.purpose == "business", case.business_euro, 0.02
    ) * people.market.map(by_market)
    frame = people.loc[people.index.repeat(OFFERS)].reset_index(drop=True)
    frame["carrier"], frame["stops"] = (
        random.choice(list(APPEAL), size),
        random.integers(0, 2, size),
    )
    frame["minutes"] = (random.uniform(90, 330, size) + 60 * frame.stops).round()
    frame["price"] = (random.lognormal(5.2, 0.3, size) - 15 * frame.stops).round(2)
    frame["visit"], frame["person"] = frame.person, frame.person // case.choices
    own = np.random.default_rng([seed, 1]).lognormal(0, case.taste_spread, case.sessions)
    shares = logit_shares(frame, frame.euro * own[frame.person])
    noisy = (np.log(shares) + random.gumbel(size=size)).reshape(-1, OFFERS)
    frame["chosen"] = (noisy == noisy.max(axis=1, keepdims=True)).ravel()
    copies = [frame.assign(session=frame.visit * case.copies + copy) for copy in range(case.copies)]
    return pd.concat(copies, ignore_index=True)


def truths(frame, weight, taste_spread):
    def total(factor, carrier, amount=1.0):
        return (true_shares(frame, factor, taste_spread) * weight * amount)[
            frame.carrier == carrier
        ].sum()

    def euro(rows):
        return np.average(frame.euro[rows], weights=weight[rows]) * np.exp(taste_spread**2 / 2)

    everyone = np.ones(len(frame), dtype=bool)
    return {
        "hour": 0.4 / euro(everyone),
        "connection": 0.8 / euro(everyone),
        "segment": 0.4 / euro(frame.purpose == "business"),
        "market": 0.4 / euro(frame.market == "A"),
        "median": 0.4 / frame.euro.mean(),
        "90th percentile": 0.4 / frame.euro.mean() * np.exp(1.2816 * taste_spread),
        "own": (total(1.05, "AF") - total(0.95, "AF")) / (0.1 * total(1, "AF")),
        "cross": (total(1.05, "BA") - total(0.95, "BA")) / (0.1 * total(1, "BA")),
        "share": (total(0.9, "AF") - total(1, "AF")) / weight.sum() * OFFERS,
        "revenue": total(0.9, "AF", 0.9 * frame.price) - total(1, "AF", frame.price),
    }


def intervals(case, model, frame):
    by = "purpose" if case.business_euro != 0.02 else None
    values = willingness_to_pay(model, frame, by=by, levels=1)
    of_hour = values.query("feature == 'minutes' and market == '(all)'").set_index("class")
    values = values.query("`class` == '(all)'")
    values = values.assign(group=values.get("group", "(all)")).set_index(
        ["feature", "market", "group"]
    )
    wanted = {
        "hour": ("minutes", "(all)", "(all)"),
        "connection": ("stops", "(all)", "(all)"),
        "segment": ("minutes", "(all)", "business"),
        "market": ("minutes", "A", "(all)"),
    }
    found = {
        kind: values.loc[key, ["low", "high"]]
        for kind, key in wanted.items()
        if key in values.index
    }
    if case.taste_spread:
        found |= {
            kind: of_hour.loc[kind, ["low", "high"]] for kind in ("median", "90th percentile")
        }
    pairs = elasticity_table(model, frame, most=3).set_index(["prices_of", "bookings_of"])[
        ["low", "high"]
    ]
    found |= {
        kind: pairs.loc["AF", to]
        for kind, to in (("own", "AF"), ("cross", "BA"))
        if ("AF", to) in pairs.index
    }
    cut = what_if(model, frame, CUT).by_carrier.loc["AF"]
    return found | {
        kind: cut[[f"{kind}_change_low", f"{kind}_change_high"]] for kind in ("share", "revenue")
    }


def coverage(name, data_sets):
    """Of the intervals that were given. In brackets is the share of data sets that gave one, where some did not."""
    case, hits = CASES[name], []
    layout = Layout(
        session="session", choice="chosen", context=("purpose",), **ROLES, **case.layout
    )
    for seed in trange(data_sets, desc=name, disable=None, leave=False):
        frame = simulate(case, seed)
        model = case.model().fit(layout.sets(frame))
        truth = truths(
            frame,
            frame.weight / frame.weight.mean() if layout.weight else pd.Series(1.0, frame.index),
            case.taste_spread,
        )
        found = intervals(case, model, frame)
        hits.append(
            {
                k: np.nan if np.isnan(low) else low <= truth[k] <= high
                for k, (low, high) in found.items()
            }
        )
    hits = pd.DataFrame(hits, dtype=float)
    covered, given = hits.mean(), hits.notna().mean()
    return {
        kind: (f"{covered[kind]:.1%}" if given[kind] else "none")
        + f" ({given[kind]:.0%})" * bool(0 < given[kind] < 1)
        for kind in hits
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--logits", type=int, default=200, help="data sets for each logit")
    parser.add_argument("--others", type=int, default=20, help="data sets for trees and networks")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in arguments.cases:
        row = coverage(name, arguments.logits if name in LOGITS else arguments.others)
        print(as_text(pd.DataFrame(row, [name])), end="\n\n", flush=True)
