"""What makes two rows of a search log the same search. Matching, `rank` and the server all ask here.

Logs reuse search ids, so an id alone says little. Rows are one search when they share their id, their office and
their two cities, and were shown together. Rows that are stamped within moments of each other are a page. A page
belongs to the search of the page before it, unless it comes over five minutes later, is for other travel dates, or
uses one of that search's offer ids for another offer. Rows without a time are one search if they are in one file.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.flights.airports import DAY, city_of
from tripchoice.flights.logs.journeys import dictionary_codes
from tripchoice.tables.times import SECOND, TIME
from tripchoice.tables.values import flat

PAGE_GAP = 2
"""Seconds between the stamps of two rows that were written in one go."""
SEARCH_GAP = 300
"""Seconds by which a further page of one search may follow the last."""
OFFER_DETAILS = (
    "origin", "destination", "outbound_flights", "outbound_departure", "outbound_arrival",
    "inbound_flights", "inbound_departure", "inbound_arrival", "price", "currency",
)  # fmt: skip
"""Two rows of a search are the same offer when they share these and their `offer_id`."""

Columns = Mapping[str, pa.Array | pa.ChunkedArray]


def search_numbers(offers: Columns) -> np.ndarray:
    """Number the searches of some rows of a log.

    Args:
        offers: Typed columns of our search layout, with rows in any order. A column that is left out tells no
            searches apart. A further column `file` may say which file each row is from.

    Returns:
        For each row its search: 0, 1, 2, ... in order of first appearance.
    """
    count = len(next(iter(offers.values())))
    keys = [offers[name] for name in ("search_id", "office") if name in offers]
    keys += [_cities(offers[end]) for end in ("origin", "destination") if end in offers]
    times = flat(offers["searched_at"]) if "searched_at" in offers else pa.nulls(count, pa.int64())
    if times.null_count:
        keys.append(times.is_null())
        if "file" in offers:
            keys.append(pc.if_else(times.is_null(), offers["file"], None))
    request = group_numbers(keys, count)
    stamps = _microseconds(times)
    if not count or stamps.min() == stamps.max():
        return request

    order = np.lexsort((stamps, request))
    gaps = np.diff(stamps[order], prepend=0)
    begins_search = (np.diff(request[order], prepend=-1) != 0) | (gaps > SEARCH_GAP * SECOND)
    begins_page = begins_search | (gaps > PAGE_GAP * SECOND)
    page = np.empty(count, np.intp)
    page[order] = np.cumsum(begins_page) - 1
    first_pages = begins_search[begins_page]
    if not first_pages.all():
        first_pages |= ~_shares_dates_with_page_before(offers, page)
        first_pages = _split_at_reused_offer_ids(offers, page, first_pages)
    return group_numbers([pa.array(np.cumsum(first_pages)[page])], count)


def search_spans(rows: pa.Table) -> pa.Table:
    """For each time at which a search was logged, when that search began and ended. `rows` hold whole searches."""
    stamps = rows.select(["search_id", "office", "searched_at"])
    for end in ("origin", "destination"):
        stamps = stamps.append_column(f"{end}_city", _cities(rows[end]))
    search = search_numbers({name: rows[name] for name in rows.column_names})
    times = _microseconds(rows["searched_at"])
    for name, extreme, start in (
        ("began_at", np.minimum, times.max(initial=0)),
        ("ended_at", np.maximum, 0),
    ):
        limits = np.full(len(rows), start)
        extreme.at(limits, search, times)
        stamps = stamps.append_column(name, pa.array(limits[search], TIME))
    _, distinct = np.unique(
        group_numbers([pa.array(search), pa.array(times)], len(rows)), return_index=True
    )
    return stamps.take(distinct)


def group_numbers(columns: Sequence[pa.Array | pa.ChunkedArray], count: int) -> np.ndarray:
    """The same number for rows that are equal in all the columns: 0, 1, 2, ... in order of first appearance."""
    numbers = np.zeros(count, np.intp)
    for column in columns:
        index, distinct = dictionary_codes(column)
        if len(distinct) > 1:
            numbers, _ = dictionary_codes(pa.array(numbers * len(distinct) + index))
    return numbers


def _cities(codes: pa.Array | pa.ChunkedArray) -> pa.Array:
    coded = flat(codes).dictionary_encode(null_encoding="encode")
    cities = [city_of(code) for code in coded.dictionary.to_pylist()]
    return pa.array(cities, pa.string()).take(coded.indices)


def _microseconds(times: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return flat(times).cast(pa.int64()).fill_null(0).to_numpy()


def _shares_dates_with_page_before(offers: Columns, page: np.ndarray) -> np.ndarray:
    departures = [
        offers[name] for name in ("outbound_departure", "inbound_departure") if name in offers
    ]
    dates = [pa.array(_microseconds(times) // (DAY * SECOND)) for times in departures]
    dates_last_shown = _last_page_before(group_numbers(dates, len(page)), page)
    shares = np.zeros(page.max() + 1, bool)
    shares[page[dates_last_shown == page - 1]] = True
    return shares


def _split_at_reused_offer_ids(
    offers: Columns, page: np.ndarray, first_pages: np.ndarray
) -> np.ndarray:
    if "offer_id" not in offers:
        return first_pages
    search = np.cumsum(first_pages)[page]
    offer_id = group_numbers([pa.array(search), offers["offer_id"]], len(page))
    if offer_id.max() + 1 == len(page):
        return first_pages
    offer = group_numbers(
        [pa.array(offer_id), *(offers[name] for name in OFFER_DETAILS if name in offers)], len(page)
    )
    id_last_shown = _last_page_before(offer_id, page)
    reused = id_last_shown > _last_page_before(offer, page)
    clash = np.full(len(first_pages), -1)
    np.maximum.at(clash, page[reused], id_last_shown[reused])

    first_pages = first_pages.copy()
    latest_split = -1
    for number in np.flatnonzero(clash >= 0).tolist():
        if clash[number] >= latest_split:
            first_pages[number] = True
            latest_split = number
    return first_pages


def _last_page_before(groups: np.ndarray, page: np.ndarray) -> np.ndarray:
    """For each row, the last earlier page with a row of its group, or -1."""
    pages = page.max() + 1
    showings, showing = np.unique(groups * pages + page, return_inverse=True)
    follows = np.diff(showings // pages, prepend=-1) == 0
    return np.where(follows, np.roll(showings % pages, 1), -1)[showing]
