"""The fares that some sessions have, within which a model that learnt from them can be asked about others."""

import numpy as np

from tripchoice.choice.columns import Category, raw
from tripchoice.choice.roles import role_column
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import Groups

_USUAL = 0.9  # of the fares


def fare_range(sets: ChoiceSets, sample: np.ndarray | None = None) -> dict[str, float] | None:
    """The `lowest` and `highest` fare, and the `factor` by which a fare usually strays at most.

    A model learns of price from how a fare differs from its session's others, beyond the usual place of its carrier
    or alternative. Nine fares in ten stray from that place by less than the factor.

    Args:
        sets: the sessions.
        sample: rows that are enough for the factor, with those of each session together.

    Returns:
        None if no offer has a fare above 0.
    """
    price = role_column(sets, "price")
    fares = np.empty(0) if price is None else raw(sets.features[price])
    rows = np.arange(len(fares)) if sample is None or price is None else sample
    rows = rows[fares[rows] > 0]
    if not len(rows):
        return None
    sessions = Groups.from_runs(np.searchsorted(sets.offsets, rows, "right"))
    strays = np.log(fares[rows])
    if sessions.sizes.max() > 1:  # a lone fare can only be compared with those of other sessions
        strays -= sessions.spread(sessions.mean(strays))
    kinds = _kinds(sets)[rows]
    strays -= (np.bincount(kinds, strays) / np.bincount(kinds).clip(1))[kinds]
    usual = np.sort(np.abs(strays))[int(_USUAL * len(strays))]
    # Rounded, since the last bits of a mean depend on the order of the rows.
    factor = round(float(np.exp(usual)), 2)
    lowest = fares.min(where=fares > 0, initial=np.inf)
    return {"lowest": float(lowest), "highest": float(np.fmax.reduce(fares)), "factor": factor}


def _kinds(sets: ChoiceSets) -> np.ndarray:
    """The carrier of each offer, or else its first category."""
    columns = [sets.features.get(str(sets.layout.carrier)), *sets.features.values()]
    categories = [column for column in columns if isinstance(column, Category)]
    return categories[0].codes if categories else np.zeros(sets.n_offers, dtype=np.int32)
