"""SIMULATED clicks and bookings in Expedia's layout. Nothing here is fitted to real rows but their rough proportions.

A market has a list of hotels for each kind of trip, each hotel of one cluster, and a destination favours a stretch of
that list. Users make trips of several clicks, and tend to return to their own destinations and hotels.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from tripchoice.hotels.events import DAY, scramble
from tripchoice.hotels.layout import (
    BOOKED,
    CLUSTER,
    COUNTRY,
    DESTINATION,
    DISTANCE,
    MARKET,
    OUTCOMES,
    SEARCH_COLUMNS,
    USER,
)
from tripchoice.hotels.settings import SimulatorSettings
from tripchoice.outputs import OutputFolder, written_with
from tripchoice.remote import as_path
from tripchoice.simulated import MARK
from tripchoice.tables import check_output, table_columns, write_table

CLUSTERS = 100
_LABEL = "Simulated by tripchoice. No row is real."
_HOTELS, _TRIP_KINDS, _LATENT = 64, 4, 12
_ROWS_PER_TRIP, _TRIPS_PER_USER = 3, 10
_ROWS_PER_BATCH = 500_000
_USERS_PER_SEED = 2_000_000


class _World:
    def __init__(self, settings: SimulatorSettings) -> None:
        self.size = size = settings.destinations or max(20, round(9.7 * settings.rows**0.5))
        random, markets = np.random.default_rng(size), max(5, round(size**0.7))
        self.market = (markets * random.random(size) ** 1.5).astype(np.int32)
        self.country = (max(3, markets // 10) * random.random(markets) ** 3).astype(np.int32)
        self.type = random.choice([1, 3, 4, 5, 6], size, p=[0.5, 0.1, 0.05, 0.05, 0.3]).astype(
            np.int8
        )
        self.favoured = random.integers(_HOTELS // 2, size=size)
        self.ids = random.permutation(size).astype(np.int32)
        # Clusters with near numbers go together: in a country, and for a kind of trip.
        around = 37 * self.country[:, None, None] + random.normal(0, 22, (markets, 1, _HOTELS))
        own = 25 * np.arange(_TRIP_KINDS)[:, None] + random.normal(
            0, 7, (markets, _TRIP_KINDS, _HOTELS)
        )
        self.hotels = (np.where(random.random(own.shape) < 0.4, own, around) % CLUSTERS).astype(
            np.int8
        )

    def popular(self, uniform: np.ndarray) -> np.ndarray:
        """Destinations by Zipf's law, from uniform numbers."""
        return (3 * ((self.size + 3) / 3) ** uniform - 3).astype(np.int64).clip(0, self.size - 1)


def simulate_events(settings: SimulatorSettings | None = None) -> pd.DataFrame:
    """SIMULATED clicks and bookings.

    Args:
        settings: what to simulate.

    Returns:
        Rows in the layout of train.csv.
    """
    return pd.concat(simulate_batches(settings or SimulatorSettings()), ignore_index=True)


def simulate_batches(settings: SimulatorSettings) -> Iterator[pd.DataFrame]:
    world = _World(settings)
    for start in tqdm(
        range(0, settings.rows, _ROWS_PER_BATCH), desc="Simulating", disable=None, leave=False
    ):
        yield _batch(world, settings, start, min(_ROWS_PER_BATCH, settings.rows - start))


def simulate_destinations(settings: SimulatorSettings) -> pd.DataFrame:
    """SIMULATED rows in the layout of destinations.csv: noisy traces of each destination's favoured hotels."""
    world = _World(settings)
    random = np.random.default_rng(world.size + 1)
    favoured = world.hotels[world.market[:, None], 0, world.favoured[:, None] + np.arange(4)]
    latent = random.normal(size=(CLUSTERS, _LATENT))[favoured].mean(axis=1)
    latent += random.normal(-2.2, 0.1, latent.shape)
    frame = pd.DataFrame(latent.round(4), columns=[f"d{place + 1}" for place in range(_LATENT)])
    return pd.concat([pd.Series(world.ids, name=DESTINATION), frame], axis=1)


def as_searches(events: pd.DataFrame) -> pd.DataFrame:
    """Rows in the layout of test.csv."""
    return events[list(SEARCH_COLUMNS)].reset_index(drop=True).reset_index(names="id")


def write_simulation(
    folder: str | Path, settings: SimulatorSettings, format: str = "csv"
) -> dict[str, Path]:
    """Write events, destinations and later searches by the same users, with a note that they are simulated.

    Args:
        folder: An earlier simulation in it is replaced, and other files are left alone.
        settings: What to simulate.
        format: The tables' extension, such as csv, csv.gz or parquet.

    Returns:
        The paths of `events`, `destinations` and `searches`.

    Raises:
        InputError: The format is unknown, or a file that the simulator did not write is in the way.
    """
    folder = as_path(folder)
    names = {part: f"{part}.{format}" for part in ("events", "destinations", "searches")}
    check_output(folder / names["events"])
    output = OutputFolder(
        folder, "hotels-simulate", [*names.values(), MARK], unrecorded=_is_simulated
    )
    with output.draft() as draft:
        write_table(simulate_batches(settings), draft / names["events"])
        write_table(simulate_destinations(settings), draft / names["destinations"])
        write_table(_later_searches(settings), draft / names["searches"])
        (draft / MARK).write_text(f"{_LABEL}\n{settings.model_dump_json()}\n", encoding="utf-8")
    return {part: folder / name for part, name in names.items()}


def _is_simulated(file: Path) -> bool:
    if not written_with(file.with_name(MARK), _LABEL, file):
        return False
    # Real destinations have the same file name, and an unpacked copy may keep an old date.
    return not file.name.startswith("destinations") or table_columns(file)[-1] == f"d{_LATENT}"


def _later_searches(settings: SimulatorSettings) -> Iterator[pd.DataFrame]:
    later = {
        "rows": max(1, settings.rows * 25 // 370),  # as test.csv is to train.csv
        "start": settings.start + pd.Timedelta(days=settings.days),
        "destinations": _World(settings).size,
    }
    for place, batch in enumerate(simulate_batches(settings.model_copy(update=later))):
        searches = as_searches(batch)
        searches["id"] += place * _ROWS_PER_BATCH
        yield searches


def _batch(world: _World, settings: SimulatorSettings, start: int, rows: int) -> pd.DataFrame:
    random = np.random.default_rng([settings.seed, start, settings.start.toordinal()])
    trips = -(-rows // _ROWS_PER_TRIP)
    by_trip, kind, place = _trips(world, settings, random, start, trips)
    trip = np.sort(random.integers(trips, size=rows))
    columns = {name: values[trip] for name, values in by_trip.items()}
    user, place = columns[USER], place[trip]
    loyal = _habit(user, place)
    uniform = np.where(random.random(rows) < 0.3, loyal, random.random(rows))
    hotel = world.favoured[place] + (-6 * np.log1p(-uniform)).astype(np.int64)
    if settings.taste_shift:
        hotel += (_habit(user, 9) < settings.taste_shift) * (_HOTELS // 2)
    hotel %= _HOTELS
    last = np.append(trip[1:] != trip[:-1], True)
    booked = (
        random.random(rows)
        < np.where(last, 3.16, 0 if settings.booking_share < 0.3 else 1) * settings.booking_share
    )
    seconds = (np.arange(rows) - np.searchsorted(trip, np.arange(trips))[trip]) * 150
    columns["date_time"] = columns["date_time"] + seconds.astype("timedelta64[s]")
    columns[DISTANCE] = (columns[DISTANCE] + 0.37 * hotel).round(4)
    columns |= {
        BOOKED: booked.view(np.int8),
        CLUSTER: world.hotels[world.market[place], kind[trip], hotel],
    }
    frame = pd.DataFrame({name: columns[name] for name in (*SEARCH_COLUMNS, *OUTCOMES)}, copy=False)
    frame.insert(frame.columns.get_loc(CLUSTER), "cnt", np.int8(1))
    return frame


def _trips(
    world: _World, settings: SimulatorSettings, random: np.random.Generator, start: int, trips: int
) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The columns that a trip's rows share, its kind, and its destination's number."""

    def draw(*shares: float) -> np.ndarray:
        return np.searchsorted(np.cumsum(shares), random.random(trips)).astype(np.int8)

    first = settings.seed * _USERS_PER_SEED + start // (_ROWS_PER_TRIP * _TRIPS_PER_USER)
    user = first + np.sort(
        (max(1, trips // _TRIPS_PER_USER) * random.random(trips) ** 1.5).astype(np.int64)
    )
    place = world.popular(
        np.where(random.random(trips) < 0.3, _habit(user, 1), random.random(trips))
    )
    market, city = world.market[place], (50_000 * _habit(user, 2) ** 3).astype(np.int32)
    package, children, adults = (
        draw(0.75),
        draw(0.78, 0.12, 0.08),
        draw(0.22, 0.65, 0.06) + np.int8(1),
    )
    kind = np.select([package > 0, children > 0, adults == 1], [0, 1, 2], 3)
    time = np.datetime64(settings.start, "s") + random.integers(
        settings.days * DAY, size=trips
    ).astype("m8[s]")
    check_in = time.astype("M8[D]") + random.exponential(35 + 30 * package).astype("m8[D]").clip(
        max=500
    )
    nights = (1 + random.exponential(2 + 3 * package)).astype(np.int64)
    undated = random.random(trips) < 0.001
    nights[random.random(trips) < 0.0005] = -1
    columns = {
        "date_time": time,
        "site_name": (2 + city // 250 % 45).astype(np.int8),
        "posa_continent": (city // 250 % 5).astype(np.int8),
        "user_location_country": (city // 250).astype(np.int16),
        "user_location_region": (city // 50).astype(np.int16),
        "user_location_city": city,
        DISTANCE: np.where(_habit(user, 3) < 0.35, np.nan, 9_000 * _habit(city, market) ** 3),
        USER: user,
        "is_mobile": draw(0.87),
        "is_package": package,
        "channel": (11 * random.random(trips) ** 0.4).astype(np.int8),
        "srch_ci": np.where(undated, np.datetime64("NaT", "s"), check_in),
        "srch_co": np.where(undated, np.datetime64("NaT", "s"), check_in + nights.astype("m8[D]")),
        "srch_adults_cnt": adults,
        "srch_children_cnt": children,
        "srch_rm_cnt": (adults + 1) // 2,
        DESTINATION: world.ids[place],
        "srch_destination_type_id": world.type[place],
        "hotel_continent": (world.country[market] % 7).astype(np.int8),
        COUNTRY: world.country[market],
        MARKET: market,
    }
    return columns, kind, place


def _habit(who: np.ndarray, what: np.ndarray | int) -> np.ndarray:
    """A uniform number that is always the same for the same pair."""
    return (scramble(who, np.atleast_1d(what), np.zeros(1, int)) >> np.uint64(11)) / 2**53
