"""The array operations that derive features. Saved models name them, so each keeps its meaning for good.

Those that read a price or a duration are monotone: when one offer's rises, its own value can move only one way and its
rivals' values only the other way. That is what lets a model guarantee that neither ever helps.
"""

from collections.abc import Callable, Iterator
from enum import Flag, auto
from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from tripchoice.choice.columns import Category, Column, raw, spilled
from tripchoice.choice.sets import ChoiceSets
from tripchoice.choice.within import has_missing
from tripchoice.errors import InputError

MAX_RIVALS = 10_000
OPERATIONS: dict[str, Callable[..., Any]] = {}
Call = tuple[Any, ...]
"""An operation's name, then its arguments."""
Operand = str | float | Call
"""A column's name, a number, or the result of a call."""


class Trait(Flag):
    """What the encoders of terms need to know of an operation."""

    NONE = 0
    CATEGORICAL = auto()
    VERBATIM = auto()
    """It is the user's own number, so its being missing says something that no other term does."""
    SHIFTED = auto()
    """It is the user's own number less a constant for the session, which to a logit is the same."""
    RELATIVE = auto()
    """It compares an offer with its session, and so has the same usual value in every market."""
    LOG_RATIO = auto()
    POSITION = auto()
    ROUNDS_BY_ORDER = auto()
    """Its last bit depends on the order of the offers."""
    NAMES_LEVELS = auto()
    """Its arguments are a column and some of its levels."""
    READS_RIVALS = auto()
    """Its value for one offer depends on the session's other offers."""
    HISTORY = auto()
    """It reads what the session's chooser took before."""
    PASSES_ON = auto()
    """Its result is its operand itself."""


TRAITS: dict[str, Trait] = {}


def operation(traits: Trait = Trait.NONE) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that lets terms name a function of the sets and some plain arguments."""

    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        OPERATIONS[function.__name__], TRAITS[function.__name__] = function, traits
        return function

    return add


def derive(sets: ChoiceSets, name: str, *arguments: Any) -> Any:
    """An operation's value for each offer, computed once for these sets."""
    key = (name, *arguments)
    values = sets.memo.get(key)
    if values is None and sets.groups.is_large:
        values = sets.memo[key] = sets.on_disk[key] = _derive_onto_disk(sets, name, arguments)
    elif values is None:
        values = sets.memo[key] = OPERATIONS[name](sets, *arguments)
    return values


def _derive_onto_disk(sets: ChoiceSets, name: str, arguments: tuple[Any, ...]) -> Column:
    """A category is made at once, so that it has one list of levels."""
    if Trait.PASSES_ON in TRAITS[name]:
        return OPERATIONS[name](sets, *arguments)
    if Trait.CATEGORICAL in TRAITS[name]:
        return spilled(OPERATIONS[name](sets, *arguments))
    return sets.by_pieces(lambda piece: OPERATIONS[name](piece, *arguments))


def _numbers(columns: dict[str, Column], name: str) -> np.ndarray:
    column = columns[name]
    if isinstance(column, Category):
        raise InputError(
            f"Column '{name}' holds text such as '{column.levels[-1]}', but the model needs numbers."
        )
    return column


def _single(values: np.ndarray, source: np.ndarray) -> np.ndarray:
    """In single precision, and missing where the source is."""
    result = values.astype(np.float32)
    if has_missing(source):
        result[np.isnan(source)] = np.nan
    return result


@operation(Trait.VERBATIM | Trait.PASSES_ON)
def number(sets: ChoiceSets, column: str | Call) -> np.ndarray:
    return derive(sets, *column) if isinstance(column, tuple) else _numbers(sets.features, column)


@operation(Trait.CATEGORICAL)
def category(sets: ChoiceSets, column: str) -> Column:
    return sets.features[column]


@operation(Trait.VERBATIM)
def context_number(sets: ChoiceSets, column: str) -> np.ndarray:
    return sets.groups.spread(_numbers(sets.context, column).astype(np.float32))


@operation(Trait.CATEGORICAL)
def context_category(sets: ChoiceSets, column: str) -> Column:
    return sets.context[column][sets.groups.index]


@operation()
def context_log(sets: ChoiceSets, column: str, floor: float) -> np.ndarray:
    return np.log(np.maximum(derive(sets, "context_number", column), 0) + np.float32(floor))


@operation(Trait.READS_RIVALS)
def set_size(sets: ChoiceSets) -> np.ndarray:
    return sets.groups.spread(np.log(sets.groups.sizes, dtype=np.float32))


@operation()
def logarithm(sets: ChoiceSets, column: str, floor: float) -> np.ndarray:
    """log(value + floor): the floor keeps a price of zero finite."""
    return np.log(np.maximum(number(sets, column), 0) + floor)


@operation(Trait.SHIFTED | Trait.RELATIVE | Trait.READS_RIVALS)
def above_min(sets: ChoiceSets, column: str) -> np.ndarray:
    values = number(sets, column)
    return (values - sets.groups.spread(sets.groups.min(values))).astype(np.float32)


@operation(Trait.ROUNDS_BY_ORDER | Trait.READS_RIVALS)
def above_mean(sets: ChoiceSets, column: str) -> np.ndarray:
    return sets.groups.centred(number(sets, column)).astype(np.float32)


@operation(Trait.RELATIVE | Trait.READS_RIVALS)
def is_min(sets: ChoiceSets, column: str) -> np.ndarray:
    gap = derive(sets, "above_min", column)
    return _single(gap == 0, gap)


@operation(Trait.RELATIVE | Trait.LOG_RATIO | Trait.READS_RIVALS)
def log_over_min(sets: ChoiceSets, column: str, floor: float) -> np.ndarray:
    logs = derive(sets, "logarithm", column, floor)
    return (logs - sets.groups.spread(sets.groups.min(logs))).astype(np.float32)


@operation(Trait.RELATIVE | Trait.READS_RIVALS)
def saturated_over_min(sets: ChoiceSets, column: str, floor: float, width: float) -> np.ndarray:
    """Rises with the log of the ratio to the lowest value until about `width`, and then levels off."""
    return np.tanh(derive(sets, "log_over_min", column, floor) / np.float32(width))


@operation(Trait.RELATIVE | Trait.READS_RIVALS)
def log_rank(sets: ChoiceSets, column: str) -> np.ndarray:
    """log(1 + the number of offers with a lower value)."""
    values = number(sets, column)
    return _single(np.log1p(sets.groups.lower(values), dtype=np.float32), values)


@operation(Trait.VERBATIM)
def day_share(sets: ChoiceSets, column: str, day: int, minutes_later: str = "") -> np.ndarray:
    """A time of day from 0 to 1, optionally moved on by a column of minutes."""
    share = number(sets, column) / day + (
        number(sets, minutes_later) / 1_440 if minutes_later else 0
    )
    return (share - np.floor(share)).astype(np.float32)


@operation()
def harmonic(sets: ChoiceSets, wave: str, cycles: int, *clock: Any) -> np.ndarray:
    angle = np.float32(2 * np.pi * cycles) * derive(sets, "day_share", *clock)
    return np.sin(angle) if wave == "sin" else np.cos(angle)


@operation(Trait.RELATIVE | Trait.POSITION)
def log_position(sets: ChoiceSets) -> np.ndarray:
    """log(1 + offers displayed earlier). Without positions every offer stands fifth, as good a place as any."""
    if sets.position is None:
        return np.full(sets.n_offers, np.log(5), dtype=np.float32)
    return _single(np.log1p(sets.groups.lower(sets.position)), sets.position)


@operation()
def peers(sets: ChoiceSets, column: str) -> tuple[np.ndarray, Any]:
    return sets.groups.split_by(raw(sets.features[column]))


@operation(Trait.READS_RIVALS)
def log_peer_count(sets: ChoiceSets, shared: str) -> np.ndarray:
    """The log of how many offers of the session share this one's value of a column."""
    order, alike = derive(sets, "peers", shared)
    counts = np.empty(sets.n_offers, dtype=np.float32)
    counts[order] = alike.spread(np.log(alike.sizes))
    return counts


@operation(Trait.RELATIVE | Trait.READS_RIVALS)
def log_over_peer_min(sets: ChoiceSets, column: str, floor: float, shared: str) -> np.ndarray:
    """The log of a value over the lowest among the offers that share another column."""
    order, alike = derive(sets, "peers", shared)
    logs = derive(sets, "logarithm", column, floor)[order]
    ratios = np.empty(sets.n_offers, dtype=np.float32)
    ratios[order] = logs - alike.spread(alike.min(logs))
    return ratios


@operation(Trait.RELATIVE | Trait.READS_RIVALS)
def is_peer_min(sets: ChoiceSets, column: str, floor: float, shared: str) -> np.ndarray:
    ratio = derive(sets, "log_over_peer_min", column, floor, shared)
    return _single(ratio == 0, ratio)


def _pairs_of_offers(sets: ChoiceSets) -> Iterator[np.ndarray]:
    """`Groups.rectangles`, once it is clear that no session has too many pairs."""
    if len(sets) and sets.groups.sizes.max() > MAX_RIVALS:
        session = sets.ids[sets.groups.sizes.argmax()]
        raise InputError(
            f"Session {session} has over {MAX_RIVALS:,} offers, the limit. Check the session column."
        )
    return sets.groups.rectangles()


@operation(Trait.READS_RIVALS)
def dominance_counts(sets: ChoiceSets, *columns: str) -> np.ndarray:
    """(offers, 2): the rivals that are no higher on all the columns and lower on one, and the rivals so beaten."""
    gaps = [derive(sets, "above_min", column) for column in columns]
    counts = np.empty((sets.n_offers, 2), dtype=np.float32)
    for rows in _pairs_of_offers(sets):
        by_session = (gap[rows] for gap in gaps)
        no_higher = reduce(and_, (gap[:, :, None] <= gap[:, None, :] for gap in by_session))
        beats = no_higher > no_higher.transpose(0, 2, 1)  # [session, winner, loser]
        counts[rows, 0] = beats.sum(axis=1, dtype=np.int16)
        counts[rows, 1] = beats.sum(axis=2, dtype=np.int16)
    return counts


@operation(Trait.READS_RIVALS)
def dominance(sets: ChoiceSets, sign: int, *columns: str) -> np.ndarray:
    """log(1 + the rivals that beat an offer). With sign -1: those that it beats."""
    return np.log1p(derive(sets, "dominance_counts", *columns)[:, int(sign < 0)])


@operation(Trait.READS_RIVALS)
def near_duplicates(sets: ChoiceSets, carrier: str, departure: str, day: int) -> np.ndarray:
    """log(1 + offers of the same carrier that leave within about an hour, itself included)."""
    # Carriers lie two days apart on one line, so a single distance tests both conditions.
    line = raw(sets.features[carrier]) * 2.0 + derive(sets, "day_share", departure, day)
    counts = np.empty(sets.n_offers, dtype=np.float32)
    for rows in _pairs_of_offers(sets):
        by_session = line[rows]
        distances = np.abs(by_session[:, :, None] - by_session[:, None, :])
        counts[rows] = (distances < 60.5 / 1_440).sum(axis=1, dtype=np.int16)
    return np.log1p(counts)
