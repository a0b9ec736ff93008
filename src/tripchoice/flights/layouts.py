"""The session layouts that come with tripchoice."""

from pathlib import Path

from tripchoice.choice.sets import Layout
from tripchoice.errors import InputError, suggest

LAYOUTS = {
    "flights": Layout(
        session="session_id",
        choice="chosen",
        fractions="doubt",
        features=("airline_count",),
        context=(
            "origin",
            "destination",
            "office",
            "days_to_trip",
            "trip_weekday",
            "stays_saturday",
            "continental",
            "domestic",
        ),
        categorical=("office", "trip_weekday"),
        search_weight="trip_weight",
        time="searched_at",
        travel_date="days_to_trip",
        market=("origin", "destination"),
        position="position",
        currency="currency",
        price="price",
        duration="trip_minutes",
        stops="connections",
        stay="stay_minutes",
        carrier="airline",
        departure="departure_minute",
        arrival="arrival_minute",
        return_departure="return_departure_minute",
        optional=("return_departure_minute",),
    ),
    "amadeus": Layout(
        session="individual",
        choice="choice",
        # The travel dates can differ between the offers of a search.
        features=("nAirlines", "containsLCC", "dtd", "depWeekDay", "staySaturday"),
        context=(
            "origin",
            "destination",
            "pointOfSale",
            "dtd",
            "depWeekDay",
            "staySaturday",
            "isContinental",
            "isDomestic",
        ),
        categorical=("pointOfSale", "depWeekDay"),
        market=("origin", "destination"),
        price="totalPrice",
        duration="totalTripDurationMinutes",
        stops="nFlights",
        stops_are_flights=True,
        stay="stayDurationMinutes",
        carrier="airlines",
        carrier_separator="/",
        departure="outDepTime",
        arrival="outArrTime",
        clock_unit="seconds",
    ),
}


def find_layout(name: str | Path) -> Layout:
    """A layout of sessions.

    Args:
        name: `flights`, `amadeus`, or the path of a YAML file.

    Returns:
        The layout.

    Raises:
        InputError: there is no such layout, or its file is not valid.
    """
    if str(name) in LAYOUTS:
        return LAYOUTS[str(name)]
    if Path(name).suffix.lower() in (".yaml", ".yml"):
        return Layout.from_yaml(name)
    raise InputError(
        f"There is no layout '{name}', and it is not a .yaml file. {suggest(str(name), LAYOUTS)}"
    )
