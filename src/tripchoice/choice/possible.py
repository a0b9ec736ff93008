"""The values that an offer can have, by the role of each column. Training and every way of ranking share them.

A fare of 0 on a flight is a fault in the feed, and on a walk it is the truth. So flights must follow the rules, and
any other table is let off those that its travellers' own choices break.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from tripchoice.choice.columns import raw
from tripchoice.choice.limits import LONGEST_JOURNEY_MINUTES
from tripchoice.choice.metrics import tie_keys
from tripchoice.choice.sets import ChoiceSets, Layout
from tripchoice.choice.within import Groups
from tripchoice.errors import DataWarning, InputError, examples

_ORDINARY_SHARE = 0.01
"""Of the choices. What travellers choose this often is no slip in the data."""
_NO_TRIP = "no_trip"
_POSITIVE = np.finfo(np.float64).tiny
_FLIGHT_ROLES = ("price", "duration", "stops", "stay", "carrier", "departure", "arrival")


@dataclass(frozen=True)
class Rule:
    """An offer is impossible if its value in `column` lies outside the bounds. A missing value breaks no rule."""

    name: str
    """Saved models list the rules that they are let off by this name."""
    column: str
    fault: str
    lowest: float = -np.inf
    highest: float = np.inf
    unless: tuple[str, ...] = ()
    """Columns that describe a trip. A row that has none of them is left to the rule `no_trip`."""

    @property
    def reason(self) -> str:
        return f"{self.column} {self.fault}"

    def broken_by(self, features: Mapping[str, Any]) -> np.ndarray:
        values = features[self.column]
        broken = values < self.lowest
        if self.highest < np.inf:
            broken |= values > self.highest
        if self.unless and np.count_nonzero(broken):
            broken &= ~_all_empty(features, self.unless)
        return broken


class _NoTrip(Rule):
    """The row for staying at home, as some tables have it: no price and no duration, and at least one of them 0."""

    def broken_by(self, features: Mapping[str, Any]) -> np.ndarray:
        broken = reduce(or_, (features[name] == 0 for name in self.unless))
        return broken & _all_empty(features, self.unless) if np.count_nonzero(broken) else broken


def _all_empty(features: Mapping[str, Any], columns: Sequence[str]) -> np.ndarray:
    return np.logical_and.reduce([np.nan_to_num(features[name]) == 0 for name in columns])


def _describes_flights(layout: Layout) -> bool:
    return all(getattr(layout, role) for role in _FLIGHT_ROLES)


def _price_and_duration(layout: Layout) -> tuple[str, ...]:
    return tuple(filter(None, [layout.price, layout.duration]))


def _every_rule(layout: Layout) -> list[Rule]:
    rules = []
    for role in ("price", "duration", "stops"):
        if getattr(layout, role):
            rules.append(Rule(f"negative_{role}", getattr(layout, role), "is negative", lowest=0))
    rules += _zero_rules(layout)
    if layout.duration and _describes_flights(layout):
        longest = 2 * LONGEST_JOURNEY_MINUTES / 60 * layout.hour_length
        rules.append(Rule("long_duration", layout.duration, "is over 14 days", highest=longest))
    if layout.stops and layout.stops_are_flights:
        rules.append(
            Rule("no_flights", layout.stops, "is 0", _POSITIVE, unless=_price_and_duration(layout))
        )
    if layout.stay:
        # A table without the return's clock may have subtracted clocks of different zones, as Amadeus's data does.
        lowest = 0 if layout.return_departure else -1_440
        rules.append(Rule("negative_stay", layout.stay, "is negative", lowest=lowest))
    for role in ("departure", "arrival", "return_departure"):
        if getattr(layout, role):
            rules.append(
                Rule(
                    f"{role}_clock", getattr(layout, role), "is outside a day", 0, layout.day_length
                )
            )
    return rules


def _zero_rules(layout: Layout) -> list[Rule]:
    """Only a trip by a timetable is sure to cost money and time."""
    named = {role: getattr(layout, role) for role in ("price", "duration") if getattr(layout, role)}
    if not named or not (layout.carrier or layout.stops or layout.departure):
        return []
    if len(named) == 1:
        return [Rule(f"zero_{role}", column, "is 0", _POSITIVE) for role, column in named.items()]
    both = _price_and_duration(layout)
    rules = [
        Rule(f"zero_{role}", column, "is 0", _POSITIVE, unless=both)
        for role, column in named.items()
    ]
    return [*rules, _NoTrip(_NO_TRIP, " and ".join(both), "are 0 or blank", unless=both)]


def waived_rules(sets: ChoiceSets) -> list[str]:
    """The rules that do not hold for a training table, because its travellers often choose offers that break them.

    Args:
        sets: The training sessions, with their choices.

    Returns:
        The rules' names, for `rules_of`.

    Raises:
        InputError: If departures are often outside a day, which means that the layout has the wrong unit.
    """
    picked = np.flatnonzero(sets.choices > 0)
    counts = sets.choices[picked]
    chosen = {
        name: raw(sets.features[name])[picked]
        for name in sets.layout.numeric_roles
        if name in sets.features
    }
    for name in _price_and_duration(sets.layout):  # a blank may be how the table writes 0
        chosen[name] = np.nan_to_num(chosen[name])
    waived = []
    for rule in _every_rule(sets.layout):
        broken = rule.broken_by(chosen)
        if not broken.any() or counts[broken].sum() < _ORDINARY_SHARE * counts.sum():
            continue
        if rule.name == "departure_clock" and broken.sum() > 1:
            raise InputError(
                f"Column '{rule.column}' holds {chosen[rule.column][broken][0]:g}, which is not a time of day in "
                f"{sets.layout.clock_unit} from midnight. Convert the column, or set `clock_unit` in the layout."
            )
        if rule.name in (_NO_TRIP, "arrival_clock") or not _describes_flights(sets.layout):
            waived.append(rule.name)
    return waived


def rules_of(
    layout: Layout, waived: Collection[str] | None, profile: Mapping[str, Any] | None = None
) -> list[Rule]:
    """The rules that the offers given to a model must follow.

    Args:
        layout: The model's layout.
        waived: What `waived_rules` gave in training, or None for a model that was saved without it.
        profile: For such a model, its summary of the training data.
    """
    rules = _every_rule(layout)
    if waived is not None:
        return [rule for rule in rules if rule.name not in waived]
    if not _describes_flights(layout):  # zeros may have been too few to show among the quantiles
        rules = [rule for rule in rules if rule not in _zero_rules(layout)]
    summaries = (profile or {}).get("features", {})
    ends = {name: _outer_quantiles(summaries.get(name, {})) for name in layout.numeric_roles}
    return [rule for rule in rules if not rule.broken_by(ends).any()]


def _outer_quantiles(summary: Mapping[str, Any]) -> np.ndarray:
    return np.asarray(summary.get("edges", [np.nan]))[[0, -1]]


def impossible_offers(features: Mapping[str, Any], rules: Sequence[Rule]) -> np.ndarray | None:
    """Why each offer is impossible.

    Args:
        features: An array of numbers for each column that the rules name, such as `sets.features`.
        rules: From `rules_of`.

    Returns:
        For each offer its first reason, or None for a possible offer. None alone if all offers are possible.
    """
    reasons = None
    for rule in reversed(rules):
        broken = rule.broken_by(features)
        if np.count_nonzero(broken):
            reasons = np.full(len(broken), None, object) if reasons is None else reasons
            reasons[broken] = rule.reason
    return reasons


def without_impossible(sets: ChoiceSets, rules: Sequence[Rule]) -> ChoiceSets:
    """The sessions without their impossible offers, for training and evaluation. A DataWarning counts those.

    Raises:
        InputError: If no offer is possible.
    """
    reasons = impossible_offers(sets.features, rules)
    if reasons is None:
        return sets
    possible = ~reasons.astype(bool)
    if not possible.any():
        raise InputError(
            f"No offer is possible: {examples(dict.fromkeys(reasons))}. Correct the table or its layout."
        )
    _warn(sets, reasons, "are left out")
    if sets.layout.no_purchase and sets.chosen is not None:
        # Without the offer that was booked, a session would pass for one that booked nothing.
        possible &= ~sets.groups.spread(sets.groups.max(~possible & (sets.chosen > 0)))
    return only_offers(sets, possible)


def possible_log_probabilities(
    sets: ChoiceSets, rules: Sequence[Rule], score: Callable[[ChoiceSets], np.ndarray]
) -> np.ndarray:
    """The log of each offer's probability, in the order of `sets`.

    An impossible offer gets minus infinity, and the others are scored as if it were not there. A DataWarning counts
    the impossible ones.

    Args:
        sets: The offers to score.
        rules: From `rules_of`.
        score: The model's function from sets to the log of each offer's probability.
    """
    reasons = impossible_offers(sets.features, rules)
    if reasons is None:
        return score(sets)
    _warn(sets, reasons, "get probability 0")
    possible = ~reasons.astype(bool)
    log_probabilities = np.full(sets.n_offers, -np.inf)
    if possible.any():
        log_probabilities[possible] = score(only_offers(sets, possible))
    return log_probabilities


def ranks_of(groups: Groups, log_probabilities: np.ndarray) -> np.ndarray:
    """1 for the likeliest offer of each session. Ties keep their order, and an impossible offer never gets 1."""
    keys = tie_keys(log_probabilities)
    ranks = groups.places(keys)
    if len(keys) and keys.min() == -np.inf:
        ranks += groups.spread(groups.max(keys) == -np.inf)
    return ranks


def only_offers(sets: ChoiceSets, offers: np.ndarray) -> ChoiceSets:
    """The sessions with only the offers in a mask. A session that keeps none is left out."""
    sizes = sets.groups.sum(offers)
    sessions = np.flatnonzero(sizes)
    return sets._select(sessions, np.flatnonzero(offers), Groups.from_sizes(sizes[sessions]))


def _warn(sets: ChoiceSets, reasons: np.ndarray, outcome: str) -> None:
    impossible = np.flatnonzero(reasons)
    counts = Counter(reasons[impossible])
    why = "; ".join(f"{reason} in {count:,}" for reason, count in counts.most_common())
    sessions = sets.ids[np.unique(sets.groups.index[impossible])]
    message = (
        f"{len(impossible):,} of {sets.n_offers:,} offers are impossible and {outcome}: {why}."
    )
    warnings.warn(f"{message} See session {examples(sessions)}.", DataWarning, stacklevel=4)
