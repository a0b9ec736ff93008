"""Generated logs in which every id is reused, rows come twice or late, and bookings are exchanged and cancelled."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import product

import pandas as pd
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from log_support import assert_same

from tripchoice.flights.logs import ingest_day, match_files
from tripchoice.tables import read_table

START = datetime(2026, 3, 2, 0, 3)
DAYS = ["2026-03-02", "2026-03-03", "2026-03-04"]
CITIES = ["MAD", "FCO", "LIS"]
PLACES = list(product(["AAA111", "BBB222", "CCC333"], ["OFF1", "OFF2"], CITIES))
"""A record locator, an office and a destination. No two generated bookings share all three."""
FATES = [
    "kept",
    "cancelled",
    "partly cancelled",
    "exchanged",
    "exchanged and cancelled",
    "never searched",
]


@dataclass
class Logs:
    random: object
    searches: list = field(default_factory=list)
    bookings: list = field(default_factory=list)
    sessions: Counter = field(default_factory=Counter)
    """What must be matched: the record locator, the fare booked, and the fares shown. No two offers share a fare."""
    unmatched: Counter = field(default_factory=Counter)

    def search(self, office, city, moment):
        """Offers on a day that no other search asks for, under ids that most others have too."""
        day = datetime(2026, 5, 1) + timedelta(days=len(self.searches))
        search_id = self.random.choice([1, 2])
        offers = []
        for hour in self.random.sample(range(6, 20), 3):
            offer = {
                "search_id": search_id,
                "offer_id": self.random.choice([1, 2, 3]),
                "searched_at": moment,
            }
            offer |= {
                "office": office,
                "origin": "CDG",
                "destination": city,
                "outbound_flights": f"AF{hour}",
            }
            offer |= {
                "outbound_departure": day + timedelta(hours=hour),
                "price": 100 + len(self.searches),
            }
            offer |= {"outbound_arrival": day + timedelta(hours=hour + 3), "currency": "EUR"}
            offer |= dict.fromkeys(["inbound_flights", "inbound_departure", "inbound_arrival"])
            offers.append(offer)
            self.searches += [offer] * self.random.choice([1, 1, 2])
        return offers

    def book(self, locator, offer, moment, passengers):
        """One row for the party, or a row for each of its passengers. Any of them may come twice."""
        row = {
            name: value
            for name, value in offer.items()
            if not name.endswith(("_id", "_at", "_arrival"))
        }
        row |= {"booking_id": locator, "booked_at": moment, "passengers": passengers, "name": None}
        if self.random.random() < 0.3:
            row["price"] = None
        rows = [row]
        if self.random.random() < 0.5:
            each = passengers // abs(passengers)
            rows = [
                row | {"passengers": each, "name": f"Traveller {number}"}
                for number in range(abs(passengers))
            ]
        for one in rows:
            self.bookings += [one] * self.random.choice([1, 1, 2])

    def tell(self, number, place, fate):
        """One booking's story. Those of different bookings begin four hours apart, and change halfway between."""
        locator, office, city = place
        moment = START + timedelta(hours=4 * number)
        party = self.random.choice([2, 3])
        shown = self.search(office, city, moment - timedelta(minutes=5))
        self.search(
            office,
            self.random.choice(CITIES),
            moment - timedelta(minutes=self.random.choice([3, 4, 6])),
        )
        booked = self.random.choice(shown)
        self.book(locator, booked, moment, party)
        if fate.startswith("exchanged"):
            moment += timedelta(hours=self.random.choice([2, 26]))
            shown = self.search(office, city, moment - timedelta(minutes=5))
            self.book(
                locator, booked, moment + timedelta(minutes=self.random.choice([-1, 0, 1])), -party
            )
            booked = self.random.choice(shown)
            self.book(locator, booked, moment, party)
        if fate.endswith("cancelled"):
            leaving = party - 1 if fate == "partly cancelled" else party
            self.book(
                locator,
                booked,
                START + timedelta(hours=4 * number + self.random.choice([30, 54])),
                -leaving,
            )
        if fate == "never searched":
            for offer in self.searches:
                offer["office"] = "ELSE" if any(offer is one for one in shown) else offer["office"]
        if fate in ("kept", "partly cancelled", "exchanged"):
            self.sessions[
                locator, booked["price"], frozenset(offer["price"] for offer in shown)
            ] += 1
        else:
            self.unmatched[locator, fate != "never searched"] += 1

    def deliver(self, folder):
        """A file for each day, with the rows in no order and on any day."""
        for table, rows in (("searches", self.searches), ("bookings", self.bookings)):
            frame = pd.DataFrame(rows).sample(frac=1, random_state=0)
            arrives = pd.Series(self.random.choices(DAYS, k=len(frame)), frame.index)
            (folder / table).mkdir()
            for day in DAYS:
                frame[arrives == day].to_csv(folder / table / f"{day}.csv", index=False)


@settings(max_examples=6, phases=[Phase.generate])
@given(
    places=st.permutations(PLACES),
    fates=st.lists(
        st.sampled_from(FATES), min_size=len(PLACES) - len(FATES), max_size=len(PLACES) - len(FATES)
    ),
    order=st.permutations(DAYS),
    random=st.randoms(use_true_random=True),
)
def test_no_booking_is_lost_or_mislabelled_and_the_store_equals_one_run(
    tmp_path_factory, places, fates, order, random
):
    logs = Logs(random)
    for number, (place, fate) in enumerate(zip(places, [*FATES, *fates], strict=True)):
        logs.tell(number, place, fate)
    folder = tmp_path_factory.mktemp("generated")
    logs.deliver(folder)

    counts = match_files(folder / "searches", folder / "bookings", folder / "whole")
    assert counts["bookings"] == len(PLACES)
    unmatched = read_table(folder / "whole" / "unmatched.parquet")
    assert (
        Counter(zip(unmatched["booking_id"], unmatched["reason"] == "cancelled", strict=True))
        == logs.unmatched
    )

    found = Counter()
    for name, session in read_table(folder / "whole" / "sessions.parquet").groupby("session_id"):
        assert sorted(session["chosen"]) == [0, 0, 1]
        found[
            name.partition("~")[0],
            session["price"] @ session["chosen"],
            frozenset(session["price"]),
        ] += 1
    assert found == logs.sessions

    for day in order:
        ingest_day(
            folder / "searches/{day}.csv", folder / "bookings/{day}.csv", folder / "store", day
        )
    assert_same(folder / "store", folder / "whole")
