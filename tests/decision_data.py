"""Models with known parameters, as a user would state them."""

import warnings

import numpy as np
import pandas as pd
from choice_data import choose

from tripchoice import ChoiceModel, ChoiceSets, MultinomialLogit
from tripchoice.errors import FitWarning

TWO_LEVELS = {"dissimilarity(carrier)": 0.7, "dissimilarity(stops)": 0.2}
PRODUCTS = pd.DataFrame(
    {
        "session": 0,
        "product": ["a", "b", "c"],
        "quality": [3, 2.5, 1],
        "price": [150.0, 120, 90],
        "unit_cost": [100, 80, 40],
    }
)


def stated_logit(frame, **coefficients):
    """A logit with these coefficients, against an outside utility of 0."""
    return stated(MultinomialLogit(fixed=coefficients), frame, [*coefficients])


def stated(model, frame, features):
    """Nothing is learnt, so any choice will do."""
    chosen = frame.assign(chosen=~frame.session.duplicated())
    sets = ChoiceSets.from_frame(chosen, session="session", choice="chosen", features=features)
    return model.fit(sets).with_outside_utility(0)


def latent_classes(weights, shares):
    """A user's family whose classes have these weights, against an outside weight of 1, and its table."""

    class Known(ChoiceModel):
        calibrated_by_fit = True

        def _fit(self, sets, validation):
            self.weights_, self.shares_ = weights, shares

        def _utilities(self, sets):
            own = self.weights_[:, sets.features["number"].astype(int)]
            part = self.shares_[:, None] / sets.groups.spread(1 + sets.groups.sum(own))
            return np.log((part * own).sum(axis=0) / part.sum(axis=0))

    frame = pd.DataFrame({"session": 0, "number": np.arange(weights.shape[1])})
    return stated(Known(), frame, ["number"]), frame


def with_outside_option(frame, utility, seed=0):
    """Choices by a logit, in which a session may book nothing."""
    outside = frame.drop_duplicates("session").assign(price=np.nan)
    both = choose(
        pd.concat([frame, outside], ignore_index=True),
        np.append(utility, np.zeros(len(outside))),
        seed,
    )
    return both.dropna(subset="price")


def fitted(model, sets):
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return model.fit(sets)
