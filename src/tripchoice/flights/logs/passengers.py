"""Telling a booking's passengers from a row that was delivered twice, without keeping who they are."""

import re
from collections.abc import Collection, Sequence
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.tables.header import name_key
from tripchoice.tables.values import parse_text

_ABOUT_THE_DELIVERY = re.compile(
    r"export|extract|load|ingest|import|deliver|batch|snapshot|updated|modified|sync|unnamed"
    r"|^(etl|(source|input)?file)|^(index|row|line)(no|num|number)?$|^(date|day|dt|year|month)$"
)
_ABOUT_THE_TRIP = re.compile(
    r"^(pos|dep|arr|lst|brd|off|mkt)(port|city|ctry|iata)$|^(source|credate|duration|distance|intl|cabclass|oid)$"
)
"""The columns of MIDT that matching has no use for."""
_DATE = r"^(\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{2,4})([ T].*)?$"


def passenger_columns(header: Sequence[str], used: Collection[str]) -> list[str]:
    """The columns of a file that may tell passengers apart: all that are not read for anything else."""
    keys = {name: name_key(name) for name in header if name and name not in used}
    return [
        name
        for name, key in keys.items()
        if not (_ABOUT_THE_DELIVERY.search(key) or _ABOUT_THE_TRIP.search(key))
    ]


def passenger_marks(booking_ids: pa.Array, booked_at: pa.Array, cells: pa.Table) -> pa.Array:
    """A number for each row that differs between the passengers of one booking, or null if nothing could differ.

    It is a digest of the booking's id and the cells. At four bytes it is too short to give a name back, and one
    person's marks in two bookings have nothing in common.
    """
    names = [
        name
        for name in sorted(cells.column_names, key=name_key)
        if not pa.types.is_nested(cells[name].type)
    ]
    if not names:
        return pa.nulls(len(booking_ids), pa.int64())
    texts = [_without_recent_dates(cells[name], pc.year(booked_at)) for name in names]
    joined = pc.binary_join_element_wise(
        booking_ids.fill_null(""), *texts, "\x1f", null_handling="skip"
    )
    return digests(joined, ">u4")


def digests(texts: pa.Array | pa.ChunkedArray, integer: str) -> pa.Array:
    """Each text's digest, read as an integer of this NumPy type. Extracted logs hold them, so they must not change."""
    size = np.dtype(integer).itemsize
    hashes = (
        blake2b(text, digest_size=size).digest() for text in texts.cast(pa.binary()).to_pylist()
    )
    return pa.array(np.frombuffer(b"".join(hashes), integer).astype(np.int64))


def _without_recent_dates(cells: pa.ChunkedArray, booking_year: pa.Array) -> pa.Array:
    """A date of the booking's year or later tells when a row was written. An earlier one may be a birthday."""
    if cells.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(cells.type):
        return pa.array([cell and cell.hex() for cell in cells.to_pylist()], pa.string())
    text = parse_text(cells)
    is_date = pc.match_substring_regex(text, _DATE)
    if is_date.true_count:
        year = pc.struct_field(pc.extract_regex(text, r"(?P<year>(?:19|20)\d\d)"), "year").cast(
            pa.int64()
        )
        is_recent = pc.greater_equal(year, booking_year).fill_null(True)
        text = pc.if_else(pc.and_(is_date, is_recent), None, text)
    # A whole number that passed through a float is the same number.
    return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
