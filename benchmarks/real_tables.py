"""Every real choice table, in long format and with all the columns that are known before the choice."""

from functools import partial
from pathlib import Path

import pandas as pd

from tripchoice import ChoiceSets, Layout, find_layout

_OF_SWISS_TRAVELLER = [
    "PURPOSE",
    "FIRST",
    "TICKET",
    "WHO",
    "LUGGAGE",
    "AGE",
    "MALE",
    "INCOME",
    "GA",
]
_OF_SWISS_TRIP = ["SURVEY", "ORIGIN", "DEST"]
_OF_LONDON_TRAVELLER = ["age", "female", "driving_license", "car_ownership", "fueltype"]
_OF_LONDON_TRIP = ["day_of_week", "start_time_linear", "distance", "purpose"]
_OF_LONDON_TRANSIT = [
    *(f"dur_pt_{leg}" for leg in ("access", "rail", "bus", "int_waiting", "int_walking")),
    "pt_n_interchanges",
]


def swissmetro(folder: Path) -> pd.DataFrame:
    wide = pd.read_csv(folder / "swissmetro.dat.gz", sep="\t")
    wide = wide.query("PURPOSE in (1, 3) and CHOICE != 0")
    modes = []
    for number, mode in enumerate(["TRAIN", "SM", "CAR"], 1):
        offers = wide[_OF_SWISS_TRAVELLER + _OF_SWISS_TRIP].assign(
            case=wide.index,
            person=wide.ID,
            alt=mode,
            time=wide[f"{mode}_TT"],
            cost=wide[f"{mode}_CO"] * ((wide.GA == 0) | (mode == "CAR")),
            headway=wide.get(f"{mode}_HE", 0),
            seats=wide.get(f"{mode}_SEATS", 0),
            choice=number == wide.CHOICE,
        )
        modes.append(offers[wide[f"{mode}_AV"] == 1])
    return pd.concat(modes, ignore_index=True)


def london(folder: Path) -> pd.DataFrame:
    wide = pd.read_csv(folder / "london.csv.gz")
    for category in ("purpose", "fueltype"):
        wide[category] = wide.filter(like=f"{category}_").idxmax(axis=1)
    transit = wide.filter(like="dur_pt_").sum(axis=1)
    hours = [wide.dur_walking, wide.dur_cycling, transit, wide.dur_driving]
    costs = [0.0, 0.0, wide.cost_transit, wide.cost_driving_total]
    modes = [
        wide[_OF_LONDON_TRAVELLER + _OF_LONDON_TRIP].assign(
            case=wide.index,
            person=wide.household_id,
            alt=mode,
            cost=costs[number],
            time=60 * hours[number],
            choice=wide.travel_mode == number,
            **{leg: wide[leg] * (mode == "transit") for leg in _OF_LONDON_TRANSIT},
        )
        for number, mode in enumerate(["walk", "cycle", "transit", "drive"])
    ]
    return pd.concat(modes, ignore_index=True)


def read(folder: Path, name: str) -> pd.DataFrame:
    """One table, with a row for each offer."""
    from_wide = {"swissmetro": swissmetro, "london": london}
    return from_wide[name](folder) if name in from_wide else pd.read_csv(folder / f"{name}.csv.gz")


def _words(text: str) -> list[str]:
    return text.split()


_modes = partial(Layout, session="case", choice="choice", price="cost")
_hotels = partial(Layout, session="srch_id", choice="booking_bool", categorical=["prop_id"])
_OF_HOTEL = _words(
    "prop_id prop_brand_bool prop_starrating prop_review_score prop_location_score1 prop_log_historical_price"
)
_OF_HOTEL_SEARCH = _words(
    "srch_length_of_stay srch_booking_window srch_adults_count srch_children_count srch_room_count "
    "srch_saturday_night_bool"
)

LAYOUTS = {
    "london": _modes(
        duration="time",
        features=["alt", *_OF_LONDON_TRANSIT],
        context=_OF_LONDON_TRAVELLER + _OF_LONDON_TRIP,
        panel="person",
    ),
    "swissmetro": _modes(
        duration="time",
        features=["alt", "headway", "seats"],
        context=_OF_SWISS_TRAVELLER + _OF_SWISS_TRIP,
        categorical=["PURPOSE", "TICKET", "WHO", "ORIGIN", "DEST"],
        panel="person",
    ),
    "mode_canada": _modes(
        duration="ivt", features=["alt", "ovt", "freq"], context=["income", "urban", "dist"]
    ),
    "mtc_work": Layout(
        session="casenum",
        choice="chose",
        price="totcost",
        duration="tottime",
        features=["altnum", "ivtt", "ovtt"],
        context=_words(
            "dist rspopden rsempden wkpopden wkempden femdum age drlicdum noncadum numveh hhsize hhinc famtype "
            "hhowndum numemphh numadlt nmlt5 nm5to11 nm12to16 wkccbd wknccbd corredis vehbywrk"
        ),
        categorical=["altnum", "famtype"],
        panel="hhid",
    ),
    "yogurt": Layout(
        session="chid", choice="choice", price="price", features=["alt", "feat"], panel="id"
    ),
    "electricity": Layout(
        session="chid",
        choice="choice",
        price="pf",
        features=["alt", "cl", "loc", "wk", "tod", "seas"],
        categorical=["alt"],
        panel="id",
    ),
    "itineraries": find_layout("amadeus"),
    "arc": Layout(
        session="id_case",
        choice="choice",
        duration="elapsed_time",
        stops="nb_cnxs",
        carrier="carrier",
        features=["fare_hy", "fare_ly", "equipment", "timeperiod"],
        context=["traveler"],
        categorical=["equipment", "timeperiod"],
    ),
    "hotel_searches_wide": _hotels(
        price="price_usd",
        features=[
            *_OF_HOTEL,
            *_words("prop_location_score2 promotion_flag srch_query_affinity_score"),
            "orig_destination_distance",
            *(
                f"comp{rival}_{column}"
                for rival in range(1, 9)
                for column in ("rate", "inv", "rate_percent_diff")
            ),
        ],
        context=[
            *_OF_HOTEL_SEARCH,
            *_words("site_id visitor_location_country_id prop_country_id srch_destination_id"),
            *_words("visitor_hist_starrating visitor_hist_adr_usd random_bool"),
        ],
        categorical=_words(
            "prop_id site_id visitor_location_country_id prop_country_id srch_destination_id"
        ),
    ),
    # Its prices are standardised means by hotel, and so get no role.
    "hotel_searches_unbooked": _hotels(
        features=[*_OF_HOTEL, "price_usd"], context=_OF_HOTEL_SEARCH
    ),
}


def booked_sets(folder: Path, name: str) -> ChoiceSets:
    """The sessions of one table that have a choice."""
    return LAYOUTS[name].sets(read(folder, name)).with_choices()
