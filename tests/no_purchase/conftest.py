import numpy as np
import pandas as pd
import pytest

from tripchoice import ChoiceSets, MultinomialLogit

APPEAL = np.array([3, 2.5, 1])


def true_chances(frame, dissimilarity=1.0, outside=0.0):
    """Utility a - 0.02 price, with the three products in one nest against the outside option."""
    weights = np.exp(APPEAL - 0.02 * frame.price.to_numpy().reshape(-1, 3))
    odds = weights.sum(axis=1) ** dissimilarity * np.exp(-outside)
    return (weights / weights.sum(axis=1, keepdims=True) * (odds / (1 + odds))[:, None]).ravel()


def searches(count, seed=0, dissimilarity=1.0, outside=0.0, markup=0.0, **per_search):
    """`markup` is added to every fare of a search."""
    random = np.random.default_rng(seed)
    prices = random.uniform(100, 200, (count, 3)) + random.uniform(-40, 40, (count, 1))
    frame = pd.DataFrame(
        {
            "search": np.repeat(np.arange(count), 3),
            "product": np.tile(list("abc"), count),
            "price": (prices + np.reshape(markup, (-1, 1))).ravel(),
            **{name: np.repeat(values, 3) for name, values in per_search.items()},
        }
    )
    bounds = true_chances(frame, dissimilarity, outside).reshape(-1, 3).cumsum(axis=1)
    picked = (random.random((count, 1)) > bounds).sum(axis=1)
    return frame.assign(chosen=(picked[:, None] == np.arange(3)).ravel().astype(int))


def as_sets(frame, **layout):
    roles = {"features": ["price", "product"], "no_purchase": True} | layout
    return ChoiceSets.from_frame(frame, session="search", choice="chosen", **roles)


class Shop:
    """The helpers above, for the tests of this folder."""

    true_chances = staticmethod(true_chances)
    searches = staticmethod(searches)
    sets = staticmethod(as_sets)


@pytest.fixture(scope="session")
def shop():
    return Shop


@pytest.fixture(scope="session")
def frame():
    return searches(4000, dissimilarity=0.5, outside=0.5)


@pytest.fixture(scope="session")
def logit(frame):
    return MultinomialLogit().fit(as_sets(frame))
