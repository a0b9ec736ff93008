"""`make bench`: each peer beside tripchoice on the same tables, in one run. Writes the table of docs/performance.md.

xlogit and larch are installed into .venv-peers, apart from tripchoice. Memory is read from /proc, so this needs Linux.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from analysis_real import swissmetro
from rival_trees import calibrated_forest, calibrated_ranker

from tripchoice import ChoiceSets, find_layout, make_model
from tripchoice.choice.metrics import nll
from tripchoice.choice.splits import split
from tripchoice.choice.within import Groups
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions

HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / ".venv-peers"
NESTS = 5
# The work, our seconds, the peer, its seconds, the answers.
Row = tuple[str, float, str, float, str]


def synthetic(
    model: str, sessions: int, features: int = 20, dummies: int = 0, one_of: int = 0
) -> pd.DataFrame:
    """Sessions of 10 to 50 offers, with choices drawn from the model that is to be fitted."""
    random = np.random.default_rng(0)
    sizes = random.integers(10, 51, sessions)
    sizes[-1] = one_of or sizes[-1]
    groups = Groups.from_sizes(sizes)
    offer = np.arange(groups.n_rows) - groups.spread(groups.starts)
    x = random.normal(size=(features, groups.n_rows))
    x[1:] += 0.5 * x[:-1]
    x[features * 3 // 4 :] = x[features * 3 // 4 :] > 0.5
    if dummies:
        x = np.vstack(
            [x, random.integers(dummies + 1, size=groups.n_rows) == np.arange(dummies)[:, None]]
        )
    tastes, z = random.normal(0, 0.25, (4, len(x))), random.normal(size=sessions)
    utility = tastes[0] @ x
    if model == "lcm":
        kind = (np.outer([-1, 0, 1], z) + random.gumbel(size=(3, sessions))).argmax(axis=0)
        utility += np.take_along_axis(tastes[1:] @ x, groups.spread(kind)[None], 0)[0]
    if model == "nested":
        nest = groups.index * NESTS + offer % NESTS
        utility = utility / 0.6 - 0.4 * np.log(np.bincount(nest, np.exp(utility / 0.6)))[nest]
    chosen = groups.places(utility + random.gumbel(size=groups.n_rows)) == 1
    labels = {
        "session": groups.index,
        "offer": offer,
        "chosen": chosen.astype(int),
        "nest": offer % NESTS,
    }
    labels |= {"z": groups.spread(z), "market": groups.spread(random.integers(1000, size=sessions))}
    return pd.DataFrame(labels | {f"x{number}": column for number, column in enumerate(x)})


def real_tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    for name, session, columns in [
        ("electricity", "chid", ["pf", "cl", "loc", "wk", "tod", "seas"]),
        ("mode_canada", "case", ["cost", "ivt", "ovt", "freq"]),
        (
            "itineraries",
            "individual",
            ["totalPrice", "totalTripDurationMinutes", "nFlights", "nAirlines", "containsLCC"],
        ),
    ]:
        frame = pd.read_csv(folder / f"choice/{name}.csv.gz").sort_values(session, kind="stable")
        table = {
            "session": frame[session],
            "offer": frame.groupby(session).cumcount(),
            "chosen": frame.choice.astype(int),
            "z": 0.0,
        }
        yield (
            name,
            pd.DataFrame(
                table | {f"x{column}": frame[column] / frame[column].std() for column in columns}
            ),
        )


def mtc_nests(folder: Path) -> pd.DataFrame:
    """larch's example 22."""
    frame = pd.read_csv(folder / "choice/mtc_work.csv.gz")
    mode, motorised = frame.altnum, frame.altnum <= 4
    terms = [frame.totcost / frame.hhinc, frame.tottime * motorised, frame.tottime * ~motorised]
    terms += [frame.ovtt / frame.dist * motorised, frame.vehbywrk * mode.isin([2, 3])]
    terms += [
        column * (mode == code) for column in (frame.hhinc, frame.vehbywrk) for code in (4, 5, 6)
    ]
    by_mode = (1.0, frame.wkccbd + frame.wknccbd, frame.wkempden)
    terms += [column * (mode == code) for column in by_mode for code in range(2, 7)]
    table = {
        "session": frame.casenum,
        "offer": mode - 1,
        "chosen": frame.chose,
        "z": 0.0,
        "level": motorised * 1,
    }
    return pd.DataFrame(
        table | {f"x{number}": term.astype(float) for number, term in enumerate(terms)}
    )


def arc_nests(folder: Path, levels: list[str]) -> pd.DataFrame:
    """larch's examples 302 and 303. In larch an offer's number fixes its nest, so offers are numbered nest by nest."""
    frame = pd.read_csv(folder / "choice/arc.csv.gz")
    frame = frame.assign(
        level_part=(frame.timeperiod - 1) // 3, level_nonstop=(frame.nb_cnxs == 0) * 1
    )
    frame["place"] = frame.groupby(["id_case", *levels]).cumcount()
    table = {
        "session": frame.id_case,
        "offer": frame.groupby([*levels, "place"]).ngroup(),
        "chosen": frame.choice,
        "period": frame.timeperiod,
    }
    dummies = pd.get_dummies(
        frame[["timeperiod", "carrier", "equipment"]].astype(str), drop_first=True, dtype=float
    )
    features = dummies.join(frame[["fare_hy", "fare_ly", "elapsed_time", "nb_cnxs"]]).add_prefix(
        "x"
    )
    return pd.DataFrame(table | {"z": 0.0}).join([frame[levels], features])


def swissmetro_nests(folder: Path) -> pd.DataFrame:
    """Biogeme's cross-nested example. The level is the first of its two nests."""
    frame = swissmetro(folder / "choice").sort_values("case", kind="stable")
    table = {
        "session": frame.case,
        "offer": frame.alt.map({"TRAIN": 0, "SM": 1, "CAR": 2}),
        "chosen": frame.choice * 1,
        "z": 0.0,
        "level": (frame.alt != "SM") * 1,
    }
    constants = {f"x{mode}": (frame.alt == mode) * 1.0 for mode in ("TRAIN", "CAR")}
    return pd.DataFrame(table | constants | {"xtime": frame.time / 100, "xcost": frame.cost / 100})


def electricity_panel(folder: Path) -> pd.DataFrame:
    frame = pd.read_csv(folder / "choice/electricity.csv.gz")
    table = {
        "session": frame.chid,
        "offer": frame.groupby("chid").cumcount(),
        "chosen": frame.choice.astype(int),
        "person": frame.id,
    }
    tastes = frame[["pf", "cl", "loc", "wk", "tod", "seas"]].add_prefix("xrandom_")
    return pd.DataFrame(table).join(tastes)


def flights(sessions: int) -> pd.DataFrame:
    """Simulated searches, with four features that get a random taste and five that do not."""
    frame = simulate_sessions(SimulatorSettings(sessions=sessions))
    by_session = frame.groupby("session_id", sort=False)
    angle = 2 * np.pi * frame.departure_minute / 1_440
    columns = {
        "xrandom_price": np.log(frame.price),
        "xrandom_duration": np.log(frame.trip_minutes),
        "xrandom_connections": frame.connections,
        "xrandom_evening": np.sin(angle),
        "xnight": np.cos(angle),
        "xpeaks": np.cos(2 * angle),
    }
    for airline in frame.airline.value_counts().index[:3]:
        columns[f"x{airline}"] = frame.airline == airline
    table = {
        "session": by_session.ngroup(),
        "offer": by_session.cumcount(),
        "chosen": frame.chosen * 1,
    }
    return pd.DataFrame(table).join(pd.DataFrame(columns, dtype=float))


def random_tastes(people: int, choices: int, tastes: int) -> pd.DataFrame:
    """Sessions of 5 offers, chosen by people whose every taste is normal."""
    random = np.random.default_rng(0)
    x = random.normal(size=(people, choices, 5, tastes))
    own = random.normal(random.normal(0, 0.5, tastes), 0.5, (people, 1, 1, tastes))
    utility = (x * own).sum(axis=3) + random.gumbel(size=x.shape[:3])
    person, visit, offer = np.indices(utility.shape).reshape(3, -1)
    chosen = (utility == utility.max(axis=2, keepdims=True)).ravel()
    table = {
        "session": person * choices + visit,
        "offer": offer,
        "chosen": chosen * 1,
        "person": person,
    }
    return pd.DataFrame(table).join(pd.DataFrame(x.reshape(-1, tastes)).add_prefix("xrandom"))


def timed_fit(library: str, model: str, table: Path, repeats: int) -> dict[str, float]:
    python = sys.executable if library == "tripchoice" else PEERS / "bin/python"
    command = [
        str(word) for word in (python, HERE / "peer_fits.py", library, model, table, repeats)
    ]
    return json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()[
            -1
        ]
    )


def compare(
    work: str, model: str, frame: pd.DataFrame, peers: list[str], repeats: int = 5
) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(table := Path(folder) / "table.parquet")
        ours = timed_fit("tripchoice", model, table, repeats)
        for peer in peers:
            theirs = timed_fit(
                peer,
                "mnl" if model == "markets" else model,
                table,
                1 if peer == "larch" or model.startswith("mixed") else repeats,
            )
            gap = ours["log_likelihood"] - theirs["log_likelihood"]
            # Many optima, a top that larch stops before, or a model that it can only come near.
            peer_may_fall_short = model.startswith(("lcm", "mixed", "levels", "crossed", "ordered"))
            # xlogit lets a deviation change its sign, and so picks the luckier half of its draws.
            slack = 5e-3 if model.startswith("mixed") else 1e-4
            if abs(gap) > slack * abs(ours["log_likelihood"]) and not (
                peer_may_fall_short and gap > 0
            ):
                sys.exit(
                    f"{work}: {peer} reached {theirs['log_likelihood']}, and tripchoice {ours['log_likelihood']}"
                )
            answers = (
                f"log-likelihood {ours['log_likelihood']:.1f} and {theirs['log_likelihood']:.1f}"
            )
            answers += f"; adds {ours['added_mb']:,.0f} and {theirs['added_mb']:,.0f} MB"
            yield (
                work,
                ours["seconds"],
                "our pooled fit" if peer == "tripchoice" else peer,
                theirs["seconds"],
                answers,
            )


def logits(sessions: int) -> Iterator[Row]:
    yield from compare("MNL", "mnl", synthetic("mnl", sessions), ["xlogit", "larch"])
    yield from compare("3 latent classes", "lcm", synthetic("lcm", sessions), ["larch"], 3)
    yield from compare("nested logit", "nested", synthetic("nested", sessions), ["larch"], 3)
    yield from compare("1,000 markets", "markets", synthetic("mnl", sessions), ["tripchoice"])


def shapes(sessions: int) -> Iterator[Row]:
    yield from compare("MNL, 600 sessions", "mnl", synthetic("mnl", 600), ["xlogit", "larch"], 15)
    many = round(sessions * 340 / 27)
    yield from compare(f"MNL, {many:,} sessions", "mnl", synthetic("mnl", many), ["xlogit"], 1)
    yield from compare(
        "MNL, 300 dummies, 6,000 sessions",
        "mnl",
        synthetic("mnl", 6_000, dummies=300),
        ["xlogit"],
        1,
    )
    yield from compare(
        "MNL, 600 sessions, one of 5,000 offers",
        "mnl",
        synthetic("mnl", 600, one_of=5_000),
        ["xlogit"],
        3,
    )
    for name, frame in (
        real_tables(Path(os.environ["TRIPCHOICE_DATA"])) if "TRIPCHOICE_DATA" in os.environ else ()
    ):
        yield from compare(f"MNL, real `{name}`", "mnl", frame, ["xlogit"], 15)


def nests(sessions: int) -> Iterator[Row]:
    """The published models, whatever the number of sessions."""
    if "TRIPCHOICE_DATA" not in os.environ:
        return
    folder = Path(os.environ["TRIPCHOICE_DATA"])
    yield from compare(
        "`mtc_work`, a dissimilarity for each nest", "each nest", mtc_nests(folder), ["larch"]
    )
    yield from compare(
        "`arc`, nonstop or not", "levels", arc_nests(folder, ["level_nonstop"]), ["larch"]
    )
    yield from compare(
        "`arc`, two levels", "levels", arc_nests(folder, ["level_part", "level_nonstop"]), ["larch"]
    )
    yield from compare(
        "`arc`, ordered by period", "ordered", arc_nests(folder, ["level_part"]), ["larch"]
    )
    yield from compare("Swissmetro, cross-nested", "crossed", swissmetro_nests(folder), ["larch"])


def mixed(sessions: int) -> Iterator[Row]:
    if "TRIPCHOICE_DATA" in os.environ:
        frame = electricity_panel(Path(os.environ["TRIPCHOICE_DATA"]))
        yield from compare(
            "real `electricity`, 6 tastes, panel, 600 draws", "mixed 600", frame, ["xlogit"]
        )
    work = f"{sessions:,} flight sessions, 4 tastes, 200 draws"
    yield from compare(work, "mixed 200", flights(sessions), ["xlogit"], 1)


def mixed_shapes(sessions: int) -> Iterator[Row]:
    for work, draws, shape in [
        ("20 tastes, 300 people with 8 choices", 300, (300, 8, 20)),
        ("5,000 draws, 100 people with 8 choices", 5_000, (100, 8, 3)),
    ]:
        yield from compare(work, f"mixed {draws}", random_tastes(*shape), ["xlogit"], 3)
    with tempfile.TemporaryDirectory() as folder:
        random_tastes(3, 1_000, 3).to_parquet(table := Path(folder) / "table.parquet")
        ours = timed_fit("tripchoice", "mixed 500", table, 3)
    yield "3 people with 1,000 choices", ours["seconds"], "xlogit", np.nan, "xlogit fails on it"


def trees(sessions: int) -> Iterator[Row]:
    frame = simulate_sessions(SimulatorSettings(sessions=sessions * 5 // 4))
    train, test = split(find_layout("flights").sets(frame))

    def timed(fit: object) -> tuple[float, float]:
        fresh: ChoiceSets = train.span(0, len(train))  # with no features left over from another fit
        start = time.perf_counter()
        model = fit(fresh)
        return time.perf_counter() - start, nll(test, model.utilities(test))

    for name, peer, fit in [
        ("rf", "scikit-learn", lambda sets: calibrated_forest(sets, "relative")),
        ("boosted", "XGBoost `rank:ndcg`", lambda sets: calibrated_ranker(sets, "rank:ndcg")),
    ]:
        ours, theirs = timed(make_model(name).fit), timed(fit)
        yield f"`{name}`", ours[0], peer, theirs[0], f"test NLL {ours[1]:.3f} and {theirs[1]:.3f}"


def install_peers() -> None:
    if not (PEERS / "bin/python").exists():
        venv.create(PEERS, with_pip=True)
    subprocess.run(
        [PEERS / "bin/python", "-m", "pip", "install", "-qr", HERE / "requirements-peers.txt"],
        check=True,
    )


def write_into_docs(part: str, table: str) -> None:
    page = HERE.parent / "docs/performance.md"
    marked = rf"(<!-- {part} -->\n).*?(<!-- end -->)"
    page.write_text(
        re.sub(
            marked, lambda found: found[1] + table + found[2], page.read_text(), count=1, flags=re.S
        )
    )


if __name__ == "__main__":
    parts = {
        "logits": logits,
        "shapes": shapes,
        "nests": nests,
        "mixed": mixed,
        "mixed-shapes": mixed_shapes,
        "trees": trees,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=[*parts])
    parser.add_argument(
        "--sessions", type=int, default=27_000, help="the docs are rewritten only at the default"
    )
    arguments = parser.parse_args()
    install_peers()
    for part in arguments.parts:
        lines = [
            "| work | tripchoice, s | peer | peer, s | times as fast | answers: ours and the peer's |",
            "| --- |" + " --- |" * 5,
        ]
        for work, ours, peer, theirs, answers in parts[part](arguments.sessions):
            row = (
                f"| {work} | {ours:.3g} | {peer} | {theirs:.3g} | {theirs / ours:.3g} | {answers} |"
            )
            lines.append(row.replace(" nan ", " "))
            print(lines[-1], flush=True)
        if arguments.sessions == parser.get_default("sessions"):
            write_into_docs(part, "\n".join(lines) + "\n")
