"""What `clicks` gain on real hotel searches, and on simulated ones whose clicks are good, noise or of other tastes.

python benchmarks/clicks.py DATA [--models mnl,boosted] [--repeats 10]
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from real_tables import LAYOUTS, read

from tripchoice import ChoiceSets, Layout, make_model
from tripchoice.choice.metrics import session_scores

_COLUMNS = [f"x{number}" for number in range(12)]
_OFFERS = 10
_FOLDS = 5


def simulate(kind: str, sessions: int, booked: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Searches, of which the first are booked, and the tastes of bookings. Those of good clicks are 0.6 as strong."""
    tastes, other = np.random.default_rng(seed).normal(0, 0.45, (2, len(_COLUMNS)))
    random = np.random.default_rng([seed, sessions])
    x = random.normal(size=(sessions, _OFFERS, len(_COLUMNS)))
    appeal = x @ {"good": 0.6 * tastes, "noise": 0 * tastes, "other": other}[kind]
    clicks = appeal + random.logistic(size=appeal.shape) > 2
    utility = x @ tastes + random.gumbel(size=appeal.shape)
    chosen = utility == utility.max(axis=1, keepdims=True)
    chosen[booked:] = False
    frame = pd.DataFrame(x.reshape(-1, len(_COLUMNS)), columns=_COLUMNS)
    marks = {"chosen": chosen.ravel(), "clicked": (clicks | chosen).ravel()}
    return frame.assign(search=np.arange(sessions).repeat(_OFFERS), **marks), tastes


def losses(family: str, layout: Layout, train: pd.DataFrame, test: ChoiceSets) -> tuple[Any, Any]:
    model = make_model(family).fit(layout.sets(train))
    return model, session_scores(test, model.utilities(test)).nll.to_numpy()


def show(table: str, family: str, without: np.ndarray, gain: np.ndarray, more: str = "") -> None:
    error = gain.std(ddof=1) / np.sqrt(len(gain))
    cells = [table, family, f"{without.mean():.3f}", f"{gain.mean():+.3f} ± {error:.3f}", more]
    print(f"| {' | '.join(cells)} |", flush=True)


def on_hotels(folder: Path, family: str) -> None:
    frame, layout = read(folder, "hotel_searches_wide"), LAYOUTS["hotel_searches_wide"]
    fold = frame.groupby("srch_id").ngroup() % _FOLDS
    found = []
    for each in (layout, layout.model_copy(update={"clicks": "click_bool"})):
        tests = [layout.sets(frame[fold == held]).with_choices() for held in range(_FOLDS)]
        folds = [losses(family, each, frame[fold != at], test)[1] for at, test in enumerate(tests)]
        found.append(np.concatenate(folds))
    show("hotel searches", family, found[0], found[1] - found[0])


def on_simulated(family: str, kind: str, repeats: int) -> None:
    layout = Layout(session="search", choice="chosen", features=_COLUMNS, engineered=False)
    with_clicks = layout.model_copy(update={"clicks": "clicked"})
    without, changes, covered = [], [], []
    for seed in range(repeats):
        train, tastes = simulate(kind, 1_000, 100, seed)
        test = layout.sets(simulate(kind, 1_500, 1_500, seed)[0])
        without.append(losses(family, layout, train, test)[1].mean())
        model, loss = losses(family, with_clicks, train, test)
        changes.append(loss.mean() - without[-1])
        if family == "mnl":
            rows = model.summary()
            covered.append(np.abs(rows.estimate - tastes) < 1.96 * rows.std_error)
    coverage = f"{np.mean(covered):.0%}" if covered else ""
    show(f"simulated, {kind}", family, np.array(without), np.array(changes), coverage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", default="mnl,boosted")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| table | model | NLL without | change with clicks | 95% intervals that hold |")
    for family in options.models.split(","):
        on_hotels(options.data / "choice", family)
        for kind in ("good", "noise", "other"):
            on_simulated(family, kind, options.repeats)


if __name__ == "__main__":
    main()
