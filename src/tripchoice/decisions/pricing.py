"""`optimise_prices` and `equilibrium_prices`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from tripchoice.analysis.offers import grouping
from tripchoice.analysis.words import counted
from tripchoice.choice.columns import Category
from tripchoice.decisions.amounts import Where
from tripchoice.decisions.demand import demand_kind
from tripchoice.decisions.fares import Fares, Scorer
from tripchoice.decisions.fixed_point import FixedPoint, Settled
from tripchoice.decisions.percentages import best_multiples
from tripchoice.decisions.question import Bounds, Question
from tripchoice.decisions.result import Ledger, Pricing
from tripchoice.decisions.seats import Seats
from tripchoice.errors import DataWarning, InputError, suggest
from tripchoice.models.base import ChoiceModel, Table

_SHARED_BY = ("offer", "market", "all")
_TOLERANCES = {True: 2e-6, False: 5e-3}  # of a percentage, by whether the model is smooth
_SMOOTHED = (
    "This model's response to a fare moves in steps, so the fares are those of a smooth version of it. The figures "
    "are the model's own."
)


def optimise_prices(
    model: ChoiceModel,
    table: Table,
    *,
    where: Where | None = None,
    cost: str | float | None = None,
    per: Literal["offer", "market", "all"] = "offer",
    bounds: Bounds | None = None,
    seats: str | float | None = None,
    flight: str | Sequence[str] | None = None,
    currency: str | None = None,
) -> Pricing:
    """The fares that earn one seller most, if its rivals keep theirs.

    Args:
        model: of any family that learns tastes.
        table: today's offers, the rivals' included.
        where: the seller's offers, as in a scenario, such as `{"carrier": "AF"}`. By default, every offer.
        cost: the column with the cost of one more passenger, or one number. Without it, revenue is maximised.
        per: what shares one percentage: each `offer`, each `market`, or `all` the seller's offers.
        bounds: the least and greatest multiple of today's fare. By default, what the training data supports.
        seats: the column with the seats that are left for the table's searches, or one number. A blank is no limit.
        flight: the columns whose values tell which offers share their seats. By default each row has its own.
        currency: the one to answer in, where sessions have several. The others keep their fares.

    Returns:
        The new fares, and the gain with its interval.

    Raises:
        UnanswerableError: the model cannot answer, as for all the fares of a search when its travellers must book.
        InputError: an argument is out of range, a column is missing, or `where` meets no offer.
    """
    if per not in _SHARED_BY:
        raise InputError(f"per cannot be '{per}'. {suggest(str(per), _SHARED_BY)}")
    if flight and seats is None:
        raise InputError("`flight` says which offers share their seats, so it needs `seats` too.")
    question = Question(model, table, where, bounds, currency)
    fares = question.fares(np.zeros(question.sets.n_offers, dtype=np.int64), cost)
    limits = None if seats is None else Seats.read(fares, question.table, seats, flight)
    if per == "offer":
        multiples, notes = _for_each_offer(model, fares, limits)
    else:
        fares, multiples = _shared_percentages(question, fares, per, limits)
        notes = []
    return Ledger(question, fares, seats=limits).result(multiples, notes)


def equilibrium_prices(
    model: ChoiceModel,
    table: Table,
    *,
    owner: str | None = None,
    cost: str | float | None = None,
    bounds: Bounds | None = None,
    where: Where | None = None,
    currency: str | None = None,
) -> Pricing:
    """Where fares settle when every seller sets each of its own for its own profit: the Bertrand-Nash equilibrium.

    Args:
        model: of any family that learns tastes.
        table: today's offers.
        owner: the column that says who sells each offer. By default, the carrier. Without an owner, a fare stays.
        cost: the column with the cost of one more passenger, or one number. Without it, sellers maximise revenue.
        bounds: the least and greatest multiple of today's fare. By default, what the training data supports.
        where: the offers whose fares may move, as in a scenario. By default, all.
        currency: the one to answer in, where sessions have several. The others keep their fares.

    Returns:
        The new fares, and the change in each owner's profit.

    Raises:
        UnanswerableError: the model cannot answer, as for a single owner when its travellers must book.
        InputError: an argument is out of range, or a column is missing.
    """
    question = Question(model, table, where, bounds, currency)
    name, sellers = _sellers(question, owner)
    fares = question.fares(sellers.codes, cost)
    multiples, notes = _for_each_offer(model, fares, None)
    return Ledger(question, fares, (name, sellers)).result(multiples, notes)


def _sellers(question: Question, owner: str | None) -> tuple[str, Category]:
    """The column of the owners, and each offer's. An offer without one is no longer asked about."""
    carrier = question.sets.layout.carrier
    if owner in (None, "carrier") and carrier and "carrier" not in question.sets.features:
        owner = carrier
    if not (owner or carrier):
        raise InputError(
            "The layout names no carrier. Give `owner`, the column that says who sells each offer."
        )
    name, sellers = grouping(question.sets, owner, question.table)
    question.asked &= sellers.recode([""]) < 0
    if not question.asked.any():
        raise InputError(f"owner: '{name}' is blank for every offer. Fill in who sells each.")
    return name, sellers


def _for_each_offer(
    model: ChoiceModel, fares: Fares, seats: Seats | None
) -> tuple[np.ndarray, list[str]]:
    """Each offer's multiple of today's fare, and notes on how they were found."""
    kind = demand_kind(model, fares)
    solver = FixedPoint(kind, fares, threads=model.scores_in_threads)
    settled = solver.solve() if seats is None else seats.best_fares(solver)
    notes = _unsettled(fares, settled)
    if kind.is_exact:
        return settled.multiples, notes
    if seats is not None or fares.has_rival_owners:
        return settled.multiples, [*notes, _SMOOTHED]
    return _checked_by_model(model, fares, settled.multiples), [*notes, _SMOOTHED]


def _checked_by_model(model: ChoiceModel, fares: Fares, smooth: np.ndarray) -> np.ndarray:
    """Today's fares, or a bound, in the sessions where the model itself prefers that to its stand-in's answer."""
    scorer = Scorer(model, fares)
    trials = np.array([fares.within_bounds(trial) for trial in (smooth, 1, 0, np.inf)])
    profits = [fares.profits(trial, scorer.probabilities(trial)) for trial in trials]
    best = fares.sets.groups.spread(np.argmax(profits, axis=0))
    return trials[best, np.arange(len(best))]


def _unsettled(fares: Fares, settled: Settled) -> list[str]:
    sessions = fares.sets.ids[fares.sets.groups.max(~settled.is_settled)]
    if not len(sessions):
        return []
    message = (
        f"The fares of {counted(len(sessions), 'session')}, such as {sessions[0]}, did not settle, and are the last "
        "that were tried. Narrower bounds may help."
    )
    warnings.warn(message, DataWarning, stacklevel=4)
    return [message]


def _shared_percentages(
    question: Question, fares: Fares, per: str, seats: Seats | None
) -> tuple[Fares, np.ndarray]:
    """The fares with the bounds of their groups, and each offer's multiple."""
    model, sets = question.model, fares.sets
    group = np.zeros(sets.n_offers, dtype=np.int64)
    if per == "market":
        group = sets.groups.spread(sets.markets.codes)
    counts = np.bincount(group, fares.moves)
    usual_fares = np.bincount(group, fares.today * fares.moves) / counts.clip(1)
    lowest, highest = question.bounds_for(usual_fares)

    scorer = Scorer(model, fares)
    searches = sets.groups.spread(sets.weight)

    def profits(of_groups: np.ndarray) -> np.ndarray:
        multiples = np.where(fares.moves, of_groups[group], 1)
        booked = scorer.probabilities(multiples)
        if seats is not None:
            booked *= seats.served(booked)
        return np.bincount(group, searches * booked * fares.margins(multiples))

    tolerance = _TOLERANCES[demand_kind(model, fares).is_exact]
    best = best_multiples(profits, lowest, highest, tolerance)
    multiples = np.where(question.asked & (counts > 0)[group], best[group], 1.0)
    return replace(fares, lowest=lowest[group], highest=highest[group]), multiples
