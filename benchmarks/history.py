"""What `history` gains on the last quarter of each chooser's sessions.

python benchmarks/history.py DATA [--models mnl,boosted] [--tables yogurt,london]
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from real_tables import LAYOUTS, read

from tripchoice import Layout, evaluate, find_layout, make_model
from tripchoice.flights.simulator import SimulatorSettings, simulate_sessions

Table = tuple[str, pd.DataFrame, Layout, str]
"""A name, the rows, their layout, and the column of the chooser."""


def tables(folder: Path) -> Iterator[Table]:
    plain = Layout(
        session="chid", choice="choice", features=["price", "feat", "alt"], engineered=False
    )
    yogurt = read(folder, "yogurt")
    yield "yogurt", yogurt, plain, "id"
    households = yogurt.groupby("chid").id.first()
    dealt = pd.Series(np.random.default_rng(0).permutation(households), households.index)
    shuffled = yogurt.assign(id=yogurt.chid.map(dealt))
    shuffled["chid"] = np.random.default_rng(1).permutation(len(dealt) + 1)[yogurt.chid]
    yield "yogurt-shuffled", shuffled.sort_values("chid"), plain, "id"
    for name in ("electricity", "swissmetro", "london"):
        layout = LAYOUTS[name]
        frame = read(folder, name).sort_values(layout.session, kind="stable")
        yield name, frame, layout.model_copy(update={"panel": None}), str(layout.panel)
    flights = simulate_sessions(SimulatorSettings(sessions=6_000))
    yield "simulated-flights", flights.sort_values("searched_at"), find_layout("flights"), "office"


def last_quarter(frame: pd.DataFrame, session: str, chooser: str) -> pd.Series:
    number = frame.groupby(session, sort=False).ngroup()
    turn = number.groupby(frame[chooser]).rank(method="dense")
    return turn - 1 >= 0.75 * turn.groupby(frame[chooser]).transform("max")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", default="mnl,boosted")
    parser.add_argument("--tables")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| table | model | sessions | without | with | choices withheld |")
    for name, frame, layout, chooser in tables(options.data / "choice"):
        if options.tables and name not in options.tables.split(","):
            continue
        late = last_quarter(frame, layout.session, chooser)
        train, test = frame[~late], frame[late]
        chosen = test[layout.choice].to_numpy(float)
        for family in options.models.split(","):
            without = evaluate(make_model(family).fit(layout.sets(train)), test)
            sets = layout.model_copy(update={"history": (chooser,)}).sets(train)
            model = make_model(family).fit(sets)
            blind = model.predict_proba(test.drop(columns=layout.choice))
            figures = [without["nll"], evaluate(model, test)["nll"]]
            figures.append(-chosen @ np.log(blind) / chosen.sum())
            cells = [name, family, f"{without['sessions']:,}", *map("{:.3f}".format, figures)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
