import pandas as pd
import pytest

from tripchoice.flights.logs import ExtractSettings, MatchSettings, match_files
from tripchoice.flights.simulator.logs import simulate_logs
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.tables import read_table

OFFER = {
    "search_id": "S1",
    "offer_id": "1",
    "searched_at": "2026-03-05T10:00:00Z",
    "office": "OFF1",
    "origin": "PAR",
    "destination": "JFK",
    "outbound_flights": "AF22",
    "outbound_departure": "2026-04-16 08:30:00",
    "outbound_arrival": "2026-04-16 10:45:00",
    "inbound_flights": "KL642/AF1241",
    "inbound_departure": "2026-04-20 17:00:00",
    "inbound_arrival": "2026-04-21 10:50:00",
    "price": "512.4",
    "currency": "EUR",
}
BOOKING = {"booking_id": "B1", "booked_at": "2026-03-05T10:12:00Z", "passengers": "1"} | {
    name: value for name, value in OFFER.items() if not name.endswith(("_id", "_at", "_arrival"))
}


class Desk:
    """Small logs, written as changes to one offer and its booking."""

    offer, booking = OFFER, BOOKING

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        self.searches, self.bookings = folder / "searches.csv", folder / "bookings.csv"

    def write(self, offers=({},), bookings=({},), **options):
        pd.DataFrame([OFFER | row for row in offers]).to_csv(self.searches, index=False, **options)
        pd.DataFrame([BOOKING | row for row in bookings]).to_csv(
            self.bookings, index=False, **options
        )
        return self

    def match(self, extract=None, **settings):
        """Each booking's (search, offer), or its reason."""
        match_files(
            self.searches,
            self.bookings,
            self.out,
            ExtractSettings(**extract or {}),
            MatchSettings(**settings),
        )
        matches = self.read("matches").astype(object).replace({float("nan"): None})
        matched = {row.session_id: (row.search_id, row.offer_id) for row in matches.itertuples()}
        return matched | dict(self.read("unmatched").to_numpy())

    def read(self, name):
        return read_table(self.out / (name if "." in name else f"{name}.parquet"))


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    """Three noisy days in which few offices sell few routes, so that bookings compete for searches."""
    settings = SimulatorSettings(
        sessions=300, days=3, markets=2, offices=2, local_currencies=True, seed=3
    )
    return simulate_logs(tmp_path_factory.mktemp("crowded"), settings, "csv", by_day=True)


@pytest.fixture(scope="session")
def new_desk():
    return Desk
