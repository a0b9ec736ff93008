"""Sessions whose offers are for different cities, which shows that one id was given to several searches."""

import numpy as np

from tripchoice.choice.sets import ChoiceSets
from tripchoice.errors import InputError, examples
from tripchoice.flights.airports import places


def mixed_cities_error(sets: ChoiceSets) -> InputError | None:
    """The refusal of sessions in which a market column names several cities, or None if there are none.

    The airports of one city, such as CDG and ORY, are one place. A value that is no IATA code tells nothing.
    """
    for name, values in sets.market_values.items():
        present = np.flatnonzero(values.counts())
        mixed = [code for code in present if len(_cities(values.levels[code])) > 1]
        if mixed:
            is_mixed = np.isin(values.codes, mixed)
            first = values.levels[values.codes[is_mixed.argmax()]]
            return InputError(
                f"Column '{sets.layout.session}' reuses ids, such as {examples(sets.ids[is_mixed])}: the offers of "
                f"each are for different cities, with {examples(first.split())} in '{name}'. Give the search for "
                "each route an id of its own."
            )
    return None


def _cities(values: str) -> set[tuple[str, ...]]:
    """The distinct cities among some codes, or pairs of cities among routes such as `LHR-CDG`."""
    known = places()
    routes = [value.split("-") for value in values.upper().split()]
    return {
        tuple(known[code].city for code in route) for route in routes if known.keys() >= set(route)
    }
