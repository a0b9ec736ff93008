"""Refusals of tables that would give a wrong model or wrong recommendations."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from tripchoice.errors import InputError, examples
from tripchoice.hotels.events import Events, scramble
from tripchoice.hotels.layout import BOOKED, CLUSTER, COUNTRY, FLAGS, MARKET, SEARCH_COLUMNS

_OUTCOME_WORDS = re.compile(
    "book|click|reserv|purchas|conver|event|action|outcome|label|target", re.IGNORECASE
)
_EXPEDIA_CLUSTERS = 100
_FEWEST_ROWS = 20
_FEWEST_PLACES = 10
_LEAST_KNOWN_SHARE = 0.1


def check_flag(name: str, values: np.ndarray) -> None:
    """Refuse a flag that holds anything but 0, 1, and blanks, for which -1 may stand."""
    if name not in FLAGS:
        return
    others = values[(values != 0) & (values != 1) & (values != -1) & ~np.isnan(values)]
    if len(others):
        raise InputError(
            f"Column '{name}' holds {others[0]:g}, but a flag is 1 for yes and 0 for no. Code it so, or remove the "
            "row if it holds totals."
        )


def check_ids(name: str, values: np.ndarray, invalid: np.ndarray) -> None:
    """A few invalid values are mistakes, or stand for a blank. Many different ones are another way of numbering."""
    odd = np.unique(values[invalid])
    if len(odd) > 2 and len(odd) > 0.05 * len(np.unique(values)):
        raise InputError(
            f"Column '{name}' holds values such as {examples(f'{value:g}' for value in odd[:3])}, but needs whole "
            "numbers from 0, of at most 15 digits. Number them so, in the same way for training and for use."
        )


def check_clusters(clusters: np.ndarray) -> None:
    """Refuse an id far above clusters that are numbered in a row: it is a total, or a code for unknown."""
    if clusters.max(initial=0) <= 5 * _EXPEDIA_CLUSTERS:
        return
    ids = np.unique(clusters)
    strays = ids[ids > 5 * max(len(ids), _EXPEDIA_CLUSTERS)]
    usual = ids[ids < 2 * max(len(ids), _EXPEDIA_CLUSTERS)]
    if len(strays) and len(usual) >= 4 * len(strays):
        raise InputError(
            f"Column '{CLUSTER}' holds {strays[0]:,}, while the other clusters run from {usual[0]} to {usual[-1]}. "
            "Remove that row if it holds totals, or leave the cell blank if the cluster is not known."
        )


def check_dates(census: Mapping[str, int]) -> None:
    """Refuse dates that are mostly unusable."""
    most = max(census["rows"] / 2, _FEWEST_ROWS)
    if census["check_out_before_check_in"] >= most:
        raise InputError(
            "In most rows 'srch_co' is before 'srch_ci'. Check that these columns are not swapped."
        )
    if census["absurd_years"] >= most:
        raise InputError(
            "In most rows a date lies outside 1990 to 2099, or the stay lies years from the search. Check "
            "'date_time', 'srch_ci' and 'srch_co'."
        )


def outcome_columns(names: Iterable[object]) -> list[str]:
    """Columns outside the layout whose names suggest that they tell bookings from clicks."""
    return [
        name
        for name in names
        if isinstance(name, str) and name not in SEARCH_COLUMNS and _OUTCOME_WORDS.search(name)
    ]


def check_all_are_bookings(table: Mapping[str, object] | pd.DataFrame) -> None:
    """For a table without `is_booking`: refuse it if that flag seems to be there under another name."""
    for name in outcome_columns(table):
        if pd.Series(table[name]).nunique(dropna=False) == 2:
            raise InputError(
                f"There is no column '{BOOKED}', so every row would count as a booking, but '{name}' may tell "
                f"bookings from clicks. Add '{BOOKED}', with 1 for a booking and 0 for a click."
            )


def places_of(events: Events) -> np.ndarray:
    """A key for each row's country and market."""
    return scramble(events[COUNTRY], events[MARKET]).view(np.int64)


def check_known_places(searches: Events, known: np.ndarray | None) -> None:
    """Any one search may be for a new place. A table of many places, nearly all new, is numbered otherwise."""
    if known is None or len(searches) < _FEWEST_ROWS:
        return
    places = places_of(searches)
    share = np.isin(places, known).mean()
    if share < _LEAST_KNOWN_SHARE and len(np.unique(places)) >= _FEWEST_PLACES:
        raise InputError(
            f"Only {share:.0%} of these searches have a '{COUNTRY}' and '{MARKET}' that the model was trained on. "
            "Check that the ids are numbered as they were in training, or train on events from these places."
        )


def check_known_clusters(bookings: Events, known: np.ndarray) -> None:
    """Refuse bookings that are mostly of clusters which the model does not have."""
    unknown = ~np.isin(bookings[CLUSTER], known)
    if unknown.sum() >= max(len(bookings) / 2, _FEWEST_ROWS):
        raise InputError(
            f"{unknown.mean():.0%} of the bookings have a '{CLUSTER}' that the model was not trained on, such as "
            f"{bookings[CLUSTER][unknown][0]}. Check that the clusters are numbered as they were in training."
        )
