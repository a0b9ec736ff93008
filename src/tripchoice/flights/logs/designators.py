"""Flight designators, however they are written, in the one spelling that matching and the features read."""

import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.flights.airlines import IATA_OF_ICAO
from tripchoice.tables.values import tidy

_IATA = r"[A-Z][A-Z0-9]|[0-9][A-Z]"
_NUMBER = r"[1-9][0-9]{0,4}"
# No round brackets or equals signs: those give a codeshare's other number, and not a further flight.
_SEPARATOR = r"""[-\s/,;|+>&_:.*\\'"\[\]\x{2013}\x{2014}\x{2192}]"""
_PLAIN = rf"^({_IATA}){_NUMBER}(/({_IATA}){_NUMBER})*$"
_FLIGHT = rf"{_SEPARATOR}*([A-Z]{{3}}|{_IATA}){_SEPARATOR}*0*({_NUMBER})[A-Z]?(?:{_SEPARATOR}+|$)"
_CARRIER = rf"{_SEPARATOR}*({_IATA})(?:{_SEPARATOR}+|$)"
_ICAO_CODES = pa.array(list(IATA_OF_ICAO))
_IATA_CODES = pa.array(list(IATA_OF_ICAO.values()))


def read_flights(cells: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """`AF123/KL45` from spellings such as `af 0123 - KLM45A`.

    Args:
        cells: Text with the flights of one direction, or with only a carrier for each, as in `AF/KL`.

    Returns:
        The plain spellings, and where the text names no flights (None if nowhere). There the spelling is null.
    """
    coded = cells.dictionary_encode()
    odd = pc.invert(pc.match_substring_regex(coded.dictionary, _PLAIN))
    if not odd.true_count:
        return cells, None
    spelt = _without_placeholders(pc.ascii_upper(tidy(coded.dictionary.filter(odd))))
    respelt = _respell(spelt)
    plain = pc.replace_with_mask(coded.dictionary, odd, respelt).take(coded.indices)
    unreadable = pc.and_(spelt.is_valid(), respelt.is_null())
    if not unreadable.true_count:
        return plain, None
    return plain, pc.replace_with_mask(odd, odd, unreadable).take(coded.indices).fill_null(False)


def carriers_of(flights: pa.Array) -> pa.Array:
    """The carrier of each single flight in the plain spelling."""
    three_letters = pc.ascii_is_alpha(pc.utf8_slice_codeunits(flights, 2, 3))
    return pc.if_else(
        three_letters,
        pc.utf8_slice_codeunits(flights, 0, 3),
        pc.utf8_slice_codeunits(flights, 0, 2),
    )


def _without_placeholders(spelt: pa.Array) -> pa.Array:
    """An empty list, or a lone separator, stands for no flights."""
    return pc.if_else(pc.match_substring_regex(spelt, rf"^{_SEPARATOR}*$"), None, spelt)


def _respell(spelt: pa.Array) -> pa.Array:
    plain = pa.nulls(len(spelt), pa.string())
    for item, spelling in ((_CARRIER, r"\1/"), (_FLIGHT, r"\1\2/")):
        fits = pc.match_substring_regex(spelt, f"^(?:{item})+$").fill_null(False)
        joined = pc.replace_substring_regex(spelt.filter(fits), item, spelling)
        plain = pc.replace_with_mask(plain, fits, _with_iata_codes(pc.ascii_rtrim(joined, "/")))
    return plain


def _with_iata_codes(journeys: pa.Array) -> pa.Array:
    """An ICAO code that is not in the table stays, so it is never taken for another airline."""
    lists = pc.split_pattern(journeys, "/")
    flights = lists.flatten()
    iata = _IATA_CODES.take(pc.index_in(pc.utf8_slice_codeunits(flights, 0, 3), _ICAO_CODES))
    if iata.null_count == len(iata):
        return journeys
    renamed = pc.binary_join_element_wise(iata, pc.utf8_slice_codeunits(flights, 3), "")
    return pc.binary_join(
        pa.ListArray.from_arrays(lists.offsets, pc.coalesce(renamed, flights)), "/"
    )
