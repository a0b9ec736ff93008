"""The travellers' true behaviour, as a function of a table of sessions, which may have been edited."""

import numpy as np
import pandas as pd

from tripchoice.flights.simulator.appraisal import Appraisal, least, true_class_shares
from tripchoice.flights.simulator.geography import CARRIER_CODES
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.tastes import TASTES, Tastes
from tripchoice.flights.simulator.walking import booking_chances
from tripchoice.flights.simulator.world import world_of


def true_tastes(settings: SimulatorSettings) -> dict[str, Tastes]:
    """Each class's tastes, before `price_sensitivity` and the differences between markets.

    Args:
        settings: Those of the simulation.

    Returns:
        The tastes, by the name of their class.
    """
    return dict(TASTES[settings.travellers])


def carrier_appeal(settings: SimulatorSettings) -> pd.Series:
    """Each carrier's appeal, which `Tastes.carrier` multiplies.

    Args:
        settings: Those of the simulation.

    Returns:
        A utility for each carrier's code.
    """
    return pd.Series(world_of(settings).carrier_appeal, CARRIER_CODES)


def true_probabilities(sessions: pd.DataFrame, settings: SimulatorSettings) -> np.ndarray:
    """P(offer) = sum over classes of P(class | search) * softmax(utility of that class).

    With `walk_away`, each class's term is multiplied by its chance of booking any of the offers.

    Args:
        sessions: A table like that of `simulate_sessions`, or matched sessions. Its prices may
            have been edited, and offers that are not shown left out.
        settings: Those that it was simulated with.

    Returns:
        A probability for each row. With `walk_away`, a session's sum is its chance of a booking.

    Raises:
        InputError: With `walk_away`, a market is not in the simulated world.
    """
    offers = Appraisal(sessions, settings)
    shares = true_class_shares(sessions, settings)
    session = offers.session
    total = np.zeros(len(sessions))
    for name, tastes in true_tastes(settings).items():
        share = shares[name].to_numpy()
        if settings.walk_away and len(sessions):
            share = share * booking_chances(offers, name)[session]
        utility = offers.utility(tastes)
        odds = np.exp(utility + least(-utility, session))
        total += share * odds / np.bincount(session, odds)[session]
    return total


def true_utilities(sessions: pd.DataFrame, settings: SimulatorSettings) -> pd.DataFrame:
    """The utility of each offer to each class.

    Args:
        sessions: A table like that of `simulate_sessions`, which may have been edited.
        settings: Those that it was simulated with.

    Returns:
        A row for each of `sessions`, and a column per class.
    """
    offers = Appraisal(sessions, settings)
    utilities = {name: offers.utility(tastes) for name, tastes in true_tastes(settings).items()}
    return pd.DataFrame(utilities, sessions.index)
