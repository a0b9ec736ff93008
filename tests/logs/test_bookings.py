"""Which rows are one booking, and what stands of it."""

import pandas as pd
import pytest

from tripchoice.errors import InputError
from tripchoice.flights.logs import extract_logs, ingest_day, match_files
from tripchoice.tables import read_table

TRIPS = {
    "Madrid": ("MAD", "AF1000", "2026-04-16 08:30", "2026-03-05"),
    "Madrid on IB": ("MAD", "IB3400", "2026-04-16 08:30", "2026-03-09"),
    "Madrid later": ("MAD", "AF1200", "2026-04-16 14:00", "2026-03-09"),
    "Rome": ("FCO", "AZ319", "2026-04-20 10:00", "2026-03-09"),
    "Rome in autumn": ("FCO", "AZ321", "2026-10-12 10:00", "2026-09-01"),
}
"""The destination, flight and departure, and the day on which it is searched and sold."""


def itinerary(trip):
    destination, flight, departure, _ = TRIPS[trip]
    one_way = {"origin": "CDG", "inbound_flights": "", "inbound_departure": ""}
    return one_way | {
        "destination": destination,
        "outbound_flights": flight,
        "outbound_departure": departure,
    }


def sale(trip, passengers=1, **more):
    return (
        itinerary(trip) | {"booked_at": f"{TRIPS[trip][3]} 10:10", "passengers": passengers} | more
    )


def cancel(trip, at, passengers=1, **more):
    named = (
        itinerary(trip)
        if trip
        else dict.fromkeys([*itinerary("Rome"), "office", "price", "currency"], "")
    )
    return named | {"booked_at": at, "passengers": -passengers} | more


def party(trip):
    return [
        sale(trip, name=name, ticket=f"057-{number}")
        for number, name in enumerate(["Ann", "Bob", "Cy"])
    ]


EXCHANGE = "2026-03-09 10:10"
# The rows of one record locator, and each of its bookings in order of time: the trip matched, or the reason.
CASES = {
    "used again in autumn": (
        [sale("Madrid"), sale("Rome in autumn")],
        ["Madrid", "Rome in autumn"],
    ),
    "used again at once": ([sale("Madrid"), sale("Rome")], ["Madrid", "Rome"]),
    "used again at another office": (
        [sale("Madrid"), sale("Madrid", office="ELSE", booked_at="2026-03-05 10:11")],
        ["Madrid", "no_search"],
    ),
    "the later one cancelled": (
        [sale("Madrid"), sale("Rome in autumn"), cancel("Rome in autumn", "2026-09-03 09:00")],
        ["Madrid", "cancelled"],
    ),
    "the later one cancelled twice by bare rows": (
        [
            sale("Madrid"),
            sale("Rome in autumn"),
            cancel(None, "2026-09-03 09:00"),
            cancel(None, "2026-09-04 09:00"),
        ],
        ["Madrid", "cancelled"],
    ),
    "the earlier one cancelled by a bare row": (
        [sale("Madrid"), cancel(None, "2026-03-20 09:00"), sale("Rome in autumn")],
        ["cancelled", "Rome in autumn"],
    ),
    "the earlier of two open ones cancelled": (
        [sale("Madrid"), sale("Rome"), cancel("Madrid", "2026-03-20 09:00")],
        ["cancelled", "Rome"],
    ),
    "a cancellation whose sale is not logged": (
        [sale("Madrid"), cancel("Rome in autumn", "2026-09-03 09:00")],
        ["Madrid", "cancelled"],
    ),
    "a cancellation after a change of schedule": (
        [
            sale("Madrid"),
            cancel("Madrid", "2026-03-20 09:00", outbound_departure="2026-04-16 08:45"),
        ],
        ["cancelled"],
    ),
    "a cancellation by another office": (
        [sale("Madrid"), cancel("Madrid", "2026-03-20 09:00", office="ELSE")],
        ["cancelled"],
    ),
    "a cancellation with a bare date": (
        [sale("Madrid"), cancel(None, "2026-03-05")],
        ["cancelled"],
    ),
    "one of three passengers cancels": (
        [*party("Madrid"), cancel("Madrid", "2026-03-20 09:00")],
        ["Madrid"],
    ),
    "three passengers delivered twice cancel": (
        [*party("Madrid") * 2, cancel(None, "2026-03-20 09:00", 3)],
        ["cancelled"],
    ),
    "three passengers cancel by name": (
        [
            *party("Madrid"),
            *(row | cancel("Madrid", "2026-03-20 09:00") for row in party("Madrid")),
        ],
        ["cancelled"],
    ),
    "a cancellation delivered twice": (
        [sale("Madrid", 2), *[cancel("Madrid", "2026-03-20 09:00")] * 2],
        ["Madrid"],
    ),
    "a row exported twice": (
        [
            *(sale("Madrid", batch_id=night, as_of=f"2026-03-0{night}") for night in (6, 7)),
            cancel("Madrid", "2026-03-20 09:00"),
        ],
        ["cancelled"],
    ),
    "two passengers known by their birthdays": (
        [
            sale("Madrid", born="1980-05-01"),
            sale("Madrid", born="02/06/1983"),
            cancel("Madrid", "2026-03-20 09:00"),
        ],
        ["Madrid"],
    ),
    "a passenger added later": (
        [
            sale("Madrid"),
            sale("Madrid", booked_at="2026-03-08 09:00"),
            cancel("Madrid", "2026-03-20 09:00"),
        ],
        ["Madrid"],
    ),
    "exchanged": (
        [sale("Madrid"), cancel("Madrid", EXCHANGE), sale("Madrid later")],
        ["Madrid later"],
    ),
    "exchanged by a bare row": (
        [sale("Madrid"), cancel(None, EXCHANGE), sale("Madrid later")],
        ["Madrid later"],
    ),
    "exchanged, the sale first": (
        [sale("Madrid"), sale("Madrid later"), cancel(None, "2026-03-09 10:12")],
        ["Madrid later"],
    ),
    "exchanged for another city": (
        [sale("Madrid"), cancel("Madrid", EXCHANGE), sale("Rome")],
        ["Rome"],
    ),
    "exchanged for the same minute": (
        [sale("Madrid"), cancel("Madrid", EXCHANGE), sale("Madrid on IB")],
        ["Madrid on IB"],
    ),
    "exchanged, with no first sale": (
        [cancel("Madrid", "2026-03-09 10:11"), sale("Madrid later")],
        ["Madrid later"],
    ),
    "exchanged, then cancelled": (
        [
            sale("Madrid"),
            cancel("Madrid", EXCHANGE),
            sale("Madrid later"),
            cancel(None, "2026-03-20 09:00"),
        ],
        ["cancelled"],
    ),
    "one of two exchanges": (
        [sale("Madrid", 2), cancel("Madrid", EXCHANGE), sale("Madrid later")],
        ["Madrid", "Madrid later"],
    ),
    "exchanged and back": (
        [
            *(
                sale("Madrid"),
                cancel("Madrid", "2026-03-05 10:20"),
                sale("Madrid later", booked_at="2026-03-05 10:20"),
            ),
            *(
                cancel("Madrid later", "2026-03-05 10:30"),
                sale("Madrid", booked_at="2026-03-05 10:30"),
            ),
        ],
        ["Madrid"],
    ),
    "a row of no passengers": (
        [sale("Madrid"), sale("Madrid", 0, booked_at="2026-03-08 10:00")],
        ["Madrid"],
    ),
    "reissued": (
        [sale("Madrid"), cancel("Madrid", EXCHANGE), sale("Madrid", booked_at="2026-03-09 10:11")],
        ["Madrid"],
    ),
}


def searches():
    """A search for each trip, named after it."""
    return [
        itinerary(trip)
        | {"search_id": trip, "searched_at": f"{day} 10:00", "inbound_arrival": ""}
        | {"outbound_arrival": pd.Timestamp(departure) + pd.Timedelta(hours=2)}
        for trip, (_, _, departure, day) in TRIPS.items()
    ]


def outcomes_by_id(folder, suffix):
    """For each id, the search or the reason of each of its bookings, as far as the outputs give their order."""
    matches = read_table(folder / f"matches{suffix}")
    unmatched = read_table(folder / f"unmatched{suffix}")
    assert matches["session_id"].is_unique
    found = {}
    for name in {*matches["booking_id"], *unmatched["booking_id"]}:
        ends = unmatched.loc[unmatched["booking_id"] == name, "reason"].tolist()
        for row in matches[matches["booking_id"] == name].sort_values("session_id").itertuples():
            ends.insert(int(row.session_id.partition("~")[2] or 1) - 1, row.search_id)
        found[name] = ends
    return found


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, new_desk):
    """All cases in one run, and in a store that gets the later rows first."""
    desk = new_desk(tmp_path_factory.mktemp("bookings"))
    offers, rows = [], []
    for number, (name, (booked, _)) in enumerate(CASES.items()):
        own = {"office": f"OFF{number}"}
        offers += [offer | own for offer in searches()]
        rows += [own | {"booking_id": name} | row for row in booked]
    desk.write(offers, rows).match()
    for day, late in (("2026-09-04", True), ("2026-03-08", False)):
        desk.write(
            offers if late else offers[:1],
            [row for row in rows if (row["booked_at"] > "2026-03-09") == late],
        )
        ingest_day(desk.searches, desk.bookings, desk.folder / "store", day)
    return outcomes_by_id(desk.out, ".parquet"), outcomes_by_id(desk.folder / "store", "")


@pytest.mark.parametrize("name", CASES)
def test_the_bookings_of_one_record_locator(outcomes, name):
    assert [found[name] for found in outcomes] == [CASES[name][1]] * 2


def test_a_session_is_named_after_its_booking_and_never_like_another(desk):
    rows = [sale("Madrid"), sale("Rome"), sale("Madrid later", booking_id="B1~2")]
    assert list(desk.write(searches(), rows).match()) == ["B1", "B1~2", "B1~2~1"]


def test_a_party_is_matched_by_the_adult_s_fare_or_by_its_total(desk):
    offers = [{"offer_id": number, "price": price} for number, price in enumerate([375, 500])]
    family = [{"price": 375, "name": "Child"}, {"price": 500, "name": "Adult"}]
    totals = [{"booking_id": "B2", "price": 750, "name": name} for name in ("Ann", "Bob")]
    assert desk.write(offers, family + totals).match() == {"B1": ("S1", "1"), "B2": ("S1", "0")}


def test_a_layout_says_which_columns_tell_passengers_apart(desk):
    desk.write(
        bookings=[{"coupon": 1}, {"coupon": 2}, {"passengers": -1, "booked_at": "2026-03-09 10:00"}]
    )
    assert desk.match() == {"B1": ("S1", "1")}
    assert desk.match({"booking_layout": {"passenger_columns": []}}) == {"B1": "cancelled"}
    with pytest.raises(InputError, match="no column 'ticket'"):
        desk.match({"booking_layout": {"passenger_columns": ["ticket"]}})


def test_a_person_cannot_be_followed_from_booking_to_booking(desk):
    desk.write(bookings=[{"booking_id": name, "name": "Wilhelmina Quux"} for name in ("B1", "B2")])
    extract_logs(desk.searches, desk.bookings, desk.out)
    marks = read_table(desk.out / "bookings")["passenger"]
    assert marks.is_unique
    assert marks.max() < 2**32


def leg(day, route, departure, pax=1):
    places = {"brd_port": route[:3], "off_port": route[3:], "route": route}
    return {
        "act_date": day,
        "brd_time": departure,
        "pax": pax,
        "carrier": "AF",
        "pos_oid": "OFF1",
    } | places


def round_trip(day, city, month, pax=1):
    return [
        leg(day, f"CDG{city}", f"{month}-16 08:30", pax),
        leg(day, f"{city}CDG", f"{month}-20 17:00", pax),
    ]


def test_midt_rows_of_a_reused_locator(desk):
    madrid = round_trip("2026-03-05", "MAD", "2026-04")
    autumn = round_trip("2026-09-01", "FCO", "2026-10")
    histories = {
        "twice": [*madrid, *autumn],
        "both open": [*madrid, *round_trip("2026-03-09", "FCO", "2026-05")],
        "autumn cancelled": [*madrid, *autumn, *round_trip("2026-09-03", "FCO", "2026-10", -1)],
        "return added": [madrid[0] | {"act_date": "2026-03-04"}, madrid[1]],
        "exchanged": [
            *round_trip("2026-03-02", "MAD", "2026-05"),
            *round_trip("2026-03-05", "MAD", "2026-05", -1),
            *madrid,
        ],
        "one of two cancels": [
            *(row | {"name": name} for row in madrid for name in ("Ann", "Bob")),
            *round_trip("2026-03-09", "MAD", "2026-04", -1),
        ],
    }
    offers = [
        {"search_id": month, "searched_at": f"{day} 10:00", "origin": "CDG", "destination": city}
        | {
            "outbound_flights": "AF1",
            "outbound_departure": f"{month}-16 08:30",
            "outbound_arrival": f"{month}-16 10:30",
        }
        | {
            "inbound_flights": "AF2",
            "inbound_departure": f"{month}-20 17:00",
            "inbound_arrival": f"{month}-20 19:00",
        }
        for day, city, month in [
            ("2026-03-05", "MAD", "2026-04"),
            ("2026-03-09", "FCO", "2026-05"),
            ("2026-09-01", "FCO", "2026-10"),
        ]
    ]
    desk.write(offers)
    pd.DataFrame([{"rloc": name} | row for name, rows in histories.items() for row in rows]).to_csv(
        desk.bookings
    )
    assert match_files(desk.searches, desk.bookings, desk.out)["bookings"] == 9
    assert outcomes_by_id(desk.out, ".parquet") == {
        "twice": ["2026-04", "2026-10"],
        "both open": ["2026-04", "2026-05"],
        "autumn cancelled": ["2026-04", "cancelled"],
        "return added": ["2026-04"],
        "exchanged": ["2026-04"],
        "one of two cancels": ["2026-04"],
    }
