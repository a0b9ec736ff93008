"""Shrunk effects of ids beside smoothed rates, on the last fifth of some simulated hotel searches."""

import argparse
import warnings

import numpy as np
import pandas as pd

from tripchoice import Layout, evaluate, make_model

_OFFERS = 20
_FOLDS = 5
_SMOOTHINGS = (5, 15, 50)  # in offers


def searches(hotels: int, sessions: int, spread: float) -> pd.DataFrame:
    """Logit travellers. Some hotels are shown far more often than others, and better ones are dearer."""
    random = np.random.default_rng(0)
    appeal = spread * random.normal(size=hotels)
    exposure = 1 / (np.arange(hotels) + hotels / 50)
    hotel = random.choice(hotels, sessions * _OFFERS, p=exposure / exposure.sum())
    price = 200 + 10 * appeal[hotel] + 25 * random.normal(size=len(hotel))
    utility = (appeal[hotel] - 0.02 * price).reshape(sessions, _OFFERS)
    noisy = utility + random.gumbel(size=utility.shape)
    columns = {
        "search": np.arange(sessions).repeat(_OFFERS),
        "hotel": hotel,
        "price": price,
        "booked": (noisy == noisy.max(axis=1, keepdims=True)).ravel(),
        "truth": utility.ravel(),
    }
    return pd.DataFrame(columns)


def log_rates(known: pd.DataFrame, hotels: pd.Series, smoothing: float) -> pd.Series:
    counts = known.groupby("hotel").booked.agg(["sum", "size"])
    rates = (counts["sum"] + smoothing / _OFFERS) / (counts["size"] + smoothing)
    return np.log(hotels.map(rates).fillna(1 / _OFFERS))


def held_out_nll(family: str, train: pd.DataFrame, test: pd.DataFrame, **columns: object) -> float:
    layout = Layout(session="search", choice="booked", **columns)
    return evaluate(make_model(family).fit(layout.sets(train)), test)["nll"]


def smoothed_rates(train: pd.DataFrame, test: pd.DataFrame, smoothing: float) -> float:
    """A plain logit on the price and on each hotel's booking rate, out of fold in training."""
    fold = train.search % _FOLDS
    rates = [log_rates(train[fold != k], train.hotel[fold == k], smoothing) for k in range(_FOLDS)]
    rated = train.assign(rate=pd.concat(rates))
    test = test.assign(rate=log_rates(train, test.hotel, smoothing))
    return held_out_nll("mnl", rated, test, features=["price", "rate"], engineered=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hotels", type=int, default=1_000)
    parser.add_argument("--sessions", type=int, default=10_000)
    parser.add_argument("--spread", type=float, default=1.0, help="of the hotels' appeal")
    parser.add_argument("--models", nargs="+", default=["mnl", "boosted"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    frame = searches(arguments.hotels, arguments.sessions, arguments.spread)
    is_test = frame.search >= 0.8 * arguments.sessions
    tables = frame[~is_test], frame[is_test]
    losses = {
        "`mnl` without the id": held_out_nll("mnl", *tables, price="price"),
        "the best smoothed rates": min(smoothed_rates(*tables, each) for each in _SMOOTHINGS),
        "true utilities": held_out_nll("mnl", *tables, features=["truth"], engineered=False),
    }
    for family in arguments.models:
        losses[f"`{family}`"] = held_out_nll(
            family, *tables, price="price", features=["hotel"], categorical=["hotel"]
        )
    print(pd.Series(losses).round(4).to_string())
