"""One timed fit in a process of its own: python peer_fits.py LIBRARY MODEL TABLE.parquet REPEATS

The clock runs from a DataFrame to the finished result. A fit of a few sessions comes first, so that imports and
Numba's compiling are not counted. The peers' environment runs this file too, so each library loads only when asked for.
"""

import json
import logging
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd


def feature_names(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if name.startswith("x")]


def level_names(frame: pd.DataFrame) -> list[str]:
    """The columns that nest the offers in the models `levels` and `each nest`, outermost first."""
    return [name for name in frame if name.startswith("level")]


def random_names(frame: pd.DataFrame) -> list[str]:
    """The features that have a normal taste in the models called `mixed DRAWS`."""
    return [name for name in frame if name.startswith("xrandom")]


def tripchoice_fit(model: str, frame: pd.DataFrame) -> float:
    import tripchoice

    def fit(unfitted: tripchoice.ChoiceModel, **layout: object) -> float:
        sets = tripchoice.ChoiceSets.from_frame(
            frame, session="session", choice="chosen", features=feature_names(frame), **layout
        )
        unfitted.fit(sets).summary()
        return unfitted.log_likelihood_

    if model.startswith("mixed"):
        random = dict.fromkeys(random_names(frame), "normal")
        mixed = tripchoice.MixedLogit(
            random=random, draws=int(model.split()[1]), draw_type="halton"
        )
        return fit(mixed, panel="person" if "person" in frame else None)
    if model in ("levels", "each nest"):
        nested = tripchoice.NestedLogit(nest=level_names(frame), shared=model == "levels")
        return fit(nested, labels=level_names(frame))
    if model == "crossed":
        nests = {"existing": [0, 2], "public": [0, 1]}
        return fit(tripchoice.CrossNestedLogit(nest="offer", nests=nests), labels=["offer"])
    if model == "ordered":
        return fit(tripchoice.OrderedNestedLogit(order="period", window=2), labels=["period"])
    extra = {
        "nested": {"categorical": ["nest"]},
        "markets": {"market": ["market"]},
        "lcm": {"context": ["z"]},
    }.get(model, {})
    features = feature_names(frame) + ["nest"] * (model == "nested")
    sets = tripchoice.ChoiceSets.from_frame(
        frame, session="session", choice="chosen", features=features, **extra
    )
    if model == "markets":
        return tripchoice.Segmented(model="mnl", min_sessions=1).fit(sets).pooled_.log_likelihood_
    fitted = tripchoice.make_model(
        model, **{"lcm": {"n_classes": 3, "n_starts": 1}}.get(model, {})
    ).fit(sets)
    fitted.summary()
    return fitted.log_likelihood_


def xlogit_fit(model: str, frame: pd.DataFrame) -> float:
    """xlogit needs every session to have the same offers, so ragged sets are padded and marked unavailable."""
    from xlogit import MixedLogit, MultinomialLogit

    names, session = feature_names(frame), pd.factorize(frame.session)[0]
    sessions, width = session.max() + 1, frame.offer.max() + 1
    place = session * width + frame.offer.to_numpy()
    x, (y, available) = np.zeros((sessions * width, len(names))), np.zeros((2, sessions * width))
    x[place], y[place], available[place] = frame[names], frame.chosen, 1
    offer, ids = np.tile(np.arange(width), sessions), np.repeat(np.arange(sessions), width)
    if model.startswith("mixed"):
        people = frame.groupby(session).person.first().repeat(width) if "person" in frame else None
        options = {"panels": people, "n_draws": int(model.split()[1]), "verbose": 0}
        random = dict.fromkeys(random_names(frame), "n")
        fitted = MixedLogit()
        fitted.fit(
            x, y, names, offer, ids, random, avail=None if available.all() else available, **options
        )
        return fitted.loglikelihood
    fitted = MultinomialLogit()
    fitted.fit(x, y, names, offer, ids, avail=available, num_hess=False, verbose=0)
    return fitted.loglikelihood


def larch_fit(model: str, frame: pd.DataFrame) -> float:
    import larch
    from larch import P, X

    names = feature_names(frame)
    if model == "nested":  # the same constants as ours
        frame = frame.assign(
            **{f"nest{n}": (frame.nest == n).astype(float) for n in np.unique(frame.nest)[1:]}
        )
        names += [name for name in frame if name.startswith("nest") and name != "nest"]
    table = frame.assign(offer=frame.offer + 1).set_index(["session", "offer"])[
        [*names, "chosen", "z"]
    ]
    data = larch.Dataset.construct.from_idca(table, fill_missing=0, crack=model == "lcm")

    def logit(prefix: str = "", **options: object) -> object:
        part = larch.Model(data, **options)
        part.utility_ca = sum(P(prefix + name) * X(name) for name in names)
        part.choice_ca_var, part.availability_ca_var = "chosen", "_avail_"
        return part

    if model == "lcm":
        membership = larch.Model(data.drop_dims("offer").dc.set_altids([101, 102, 103]))
        for code in (102, 103):
            membership.utility_co[code] = P(f"join{code}") + P(f"z{code}") * X.z
        classes = {code: logit(f"c{code}") for code in (101, 102, 103)}
        fitted = larch.LatentClass(membership, classes, datatree=data)
        fitted.pvals = np.random.default_rng(0).normal(0, 0.1, len(fitted.pvals))
        return float(fitted.maximize_loglike(quiet=True).loglike)
    fitted = logit(compute_engine="numba")
    if model == "nested":
        for nest, offers in frame.groupby("nest").offer:
            fitted.graph.new_node(
                parameter="dissimilarity", children=(offers.unique() + 1).tolist(), name=f"n{nest}"
            )
    if model in ("levels", "each nest", "crossed", "ordered"):
        add_larch_nests(
            fitted.graph,
            frame.drop_duplicates("offer"),
            level_names(frame),
            shared=model != "each nest",
        )
        fitted.set_cap(25)
    result = fitted.maximize_loglike(quiet=True, method="BHHH" if model == "mnl" else "SLSQP")
    fitted.calculate_parameter_covariance()
    return float(result.loglike)


def add_larch_nests(
    graph: object, offers: pd.DataFrame, levels: list[str], shared: bool, path: str = ""
) -> list[int]:
    """Adds the nests that hold these offers, and gives the codes of the outermost."""
    if not levels:
        return (offers.offer + 1).tolist()
    nests = []
    for value, inside in offers.groupby(levels[0]):
        name = f"{path}{levels[0]}={value} "
        children = add_larch_nests(graph, inside, levels[1:], shared, name)
        nests.append(
            graph.new_node(parameter=levels[0] if shared else name, children=children, name=name)
        )
    return nests


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


if __name__ == "__main__":
    library, model, path, repeats = sys.argv[1:]
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    fit = {"tripchoice": tripchoice_fit, "xlogit": xlogit_fit, "larch": larch_fit}[library]
    table = pd.read_parquet(path)
    warm_up = "mixed 20" if model.startswith("mixed") else model
    fit(warm_up, table[table.session < table.session.min() + 400])
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, seconds = megabytes("VmRSS"), []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        log_likelihood = fit(model, table)
        seconds.append(time.perf_counter() - start)
        if len(seconds) == 1:
            peak = megabytes("VmHWM")
    print(
        json.dumps(
            {
                "seconds": np.median(seconds),
                "added_mb": peak - before,
                "peak_mb": peak,
                "log_likelihood": log_likelihood,
            }
        )
    )
