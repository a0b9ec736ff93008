"""Small choice tables with known answers."""

import numpy as np
import pandas as pd

from tripchoice import ChoiceSets, wide_to_long
from tripchoice.models.catalogue import family_names

TASTES = {"price": -0.02, "duration": -0.01, "stops": -0.7}
COLUMNS = {
    "session": "session",
    "choice": "chosen",
    "features": ["price", "duration", "stops", "carrier"],
    "context": ["income"],
}
MTC = """I(totcost / hhinc) + tottime:C(altnum <= 4) + I(ovtt / dist):I(altnum <= 4) + vehbywrk:I(altnum in [2, 3])
    + (hhinc + vehbywrk):(I(altnum == 4) + I(altnum == 5) + I(altnum == 6))
    + C(altnum) + (I(wkccbd + wknccbd) + wkempden):C(altnum)"""
# Enough to learn the small tables here, and quick.
QUICK = {name: {} for name in family_names()} | {
    "lcm": {"n_classes": 2, "n_starts": 1, "ridge": "auto"},
    "rf": {"trees": 30},
    "boosted": {"max_trees": 15},
    "pointer": {"max_epochs": 8, "width": 16},
    "attention": {"max_epochs": 2, "width": 8},
    "ensemble": {"members": {"mnl": {}, "boosted": {"max_trees": 5}}, "folds": 2},
}


def offers(sessions, seed=0, most=9):
    random = np.random.default_rng(seed)
    session = np.repeat(np.arange(sessions), random.integers(2, most + 1, sessions))
    size = len(session)
    return pd.DataFrame(
        {
            "session": session,
            "price": random.uniform(80, 300, size).round(),
            "duration": random.uniform(60, 360, size).round(),
            "stops": random.integers(0, 3, size),
            "carrier": random.choice(["AF", "BA", "NA"], size),
            "income": random.normal(50, 10, sessions)[session],
        }
    )


def choose(frame, utility, seed=0):
    """Each session takes its offer of highest utility plus Gumbel noise, so choices follow a logit."""
    noisy = pd.Series(
        np.asarray(utility) + np.random.default_rng([seed, 1]).gumbel(size=len(frame)), frame.index
    )
    return frame.assign(chosen=(noisy == noisy.groupby(frame.session).transform("max")).astype(int))


def true_utility(frame):
    return (
        frame[list(TASTES)].to_numpy() @ list(TASTES.values())
        + 0.5 * (frame.carrier == "BA").to_numpy()
    )


def logit_choices(sessions, seed=0, most=9):
    frame = offers(sessions, seed, most)
    return choose(frame, true_utility(frame), seed)


def as_sets(frame, **changes):
    return ChoiceSets.from_frame(frame, **COLUMNS | changes)


def swissmetro(real_data):
    """As Biogeme's examples prepare it, in long form."""
    wide = pd.read_csv(real_data / "choice/swissmetro.dat.gz", sep="\t").query(
        "PURPOSE in (1, 3) and CHOICE != 0"
    )
    wide.loc[wide.GA == 1, ["TRAIN_CO", "SM_CO"]] = 0
    modes = ["train", "sm", "car"]
    return wide_to_long(
        wide.assign(CHOICE=np.array(modes)[wide.CHOICE - 1]),
        choice="CHOICE",
        alternatives={
            mode: {"time": f"{mode.upper()}_TT", "cost": f"{mode.upper()}_CO"} for mode in modes
        },
        available={mode: f"{mode.upper()}_AV" for mode in modes},
    )
