"""Raw search logs and bookings, written batch by batch, with the truth beside them."""

import logging
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from tqdm import tqdm

from tripchoice.errors import InputError, suggest
from tripchoice.flights.simulator.appending import appender, daily_appender
from tripchoice.flights.simulator.bookings import flight_names, local_times, record_bookings
from tripchoice.flights.simulator.demand import (
    BOOKED,
    BROWSED,
    ROBOT,
    UNLOGGED,
    WALKED,
    Columns,
    day_number,
    take,
)
from tripchoice.flights.simulator.geography import UNITS_PER_EURO
from tripchoice.flights.simulator.offers import batches, show_offers
from tripchoice.flights.simulator.sessions import choose, searches_by_day
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.world import World, stream, world_of
from tripchoice.outputs import OutputFolder, written_with
from tripchoice.remote import as_path
from tripchoice.simulated import MARK

FORMATS = ("csv.gz", "csv", "parquet")
_FATES = np.array(["booked", "cancelled", "unlogged", "repeat", "walked_away", "robot"])
_LABEL = "These logs are simulated by tripchoice. No real traveller, fare or schedule is in them."

log = logging.getLogger(__name__)


def simulate_logs(
    out_dir: str | Path,
    settings: SimulatorSettings | None = None,
    format: str = "csv.gz",
    by_day: bool = False,
) -> dict[str, Path]:
    """Write simulated logs into a folder, in place of any earlier simulation there.

    Args:
        out_dir: The folder. Other files in it are left alone.
        settings: What to simulate.
        format: That of the searches: csv.gz, csv or parquet.
        by_day: Make searches and bookings folders, each with a file for every UTC day.

    Returns:
        The paths of `searches`, `bookings`, `truth` and `probabilities`, and with `walk_away`
        of `fates`.

    Raises:
        InputError: The format is unknown, or a file that the simulator did not write is in the way.
    """
    settings = settings or SimulatorSettings()
    folder = as_path(out_dir)
    if format not in FORMATS:
        raise InputError(
            f"The simulator cannot write the format '{format}'. {suggest(format, FORMATS)}"
        )
    names = {
        "searches": "searches" if by_day else f"searches.{format}",
        "bookings": "bookings" if by_day else "bookings.csv",
        "truth": "truth.csv",
        "probabilities": "probabilities.parquet",
    }
    if settings.walk_away:
        names["fates"] = "fates.csv"
    output = OutputFolder(
        folder,
        "simulate",
        [*names.values(), MARK],
        unrecorded=partial(written_with, folder / MARK, _LABEL),
    )
    with output.draft() as draft:
        _write_logs({part: draft / name for part, name in names.items()}, settings, format, by_day)
        unused = None if settings.walk_away else {"walk_away", "robots"}
        used = settings.model_dump_json(indent=2, exclude=unused)
        (draft / MARK).write_text(f"{_LABEL}\n\n{used}\n", encoding="utf-8")
    log.info(
        "Simulated %s%s booked searches over %s days into %s",
        "about " if settings.walk_away else "",
        f"{settings.sessions:,}",
        settings.days,
        folder,
    )
    return {part: folder / name for part, name in names.items()}


def _write_logs(
    paths: dict[str, Path], settings: SimulatorSettings, format: str, by_day: bool
) -> None:
    world = world_of(settings)
    flights = pa.array(flight_names(world.flight_carrier, world.flight_number, world.stops).ravel())
    days = tqdm(
        searches_by_day(settings, world),
        "Simulating",
        settings.days,
        unit="day",
        disable=None,
        leave=False,
    )
    with (
        daily_appender(paths["searches"], format, by_day) as write_searches,
        daily_appender(
            paths["bookings"], "csv", by_day, "," if settings.bookings == "full" else "^"
        ) as write_bookings,
        appender(paths["truth"]) as write_truth,
        appender(paths["probabilities"]) as write_probabilities,
        appender(paths["fates"]) if settings.walk_away else nullcontext() as write_fates,
    ):
        # Bookings and cancellations, indexed by a day that is still to come.
        waiting: list[pd.DataFrame] = []
        for today, all_searches in enumerate(days, day_number(settings.start)):
            rng = stream("bookings", settings.seed, today)
            # Booking numbers are shuffled, so that they say nothing of their searches.
            all_searches["booking_id"] = today * 10**8 + rng.permutation(len(all_searches))
            for searches in batches([all_searches]):
                offers = show_offers(searches, settings, world)
                offers["fate"] = searches["fate"].to_numpy()[offers["search"]]
                rows = _search_rows(offers, flights, settings, world, format)
                if write_fates:
                    users = np.char.mod("U%010x", searches["user_id"].to_numpy())
                    rows = rows.append_column("user_id", pa.array(users).take(offers["search"]))
                    write_fates(searches[["search_id"]].assign(fate=_FATES[searches["fate"]]))
                write_searches(today, rows.filter(offers["fate"] != UNLOGGED))

                probabilities, sold = _sell(searches, offers, settings, world)
                bookings, truth = record_bookings(sold, settings, world, rng)
                write_probabilities(probabilities)
                write_truth(truth)
                waiting.append(bookings)
            bookings = pd.concat(waiting)
            write_bookings(today, bookings[bookings.index == today])
            waiting = [bookings[bookings.index > today]]
        for later in sorted(set(waiting[0].index)):
            write_searches(later, rows[:0])  # a store takes both files of every day
            write_bookings(later, waiting[0].loc[[later]])


def _sell(
    searches: pd.DataFrame, offers: Columns, settings: SimulatorSettings, world: World
) -> tuple[pd.DataFrame, Columns]:
    """The true probabilities in the sessions, and the offer of every booking."""
    buying = take(offers, np.flatnonzero(~np.isin(offers["fate"], [BROWSED, ROBOT])))
    sessions = choose(searches, buying, settings, world)
    sold = take(buying, np.flatnonzero(sessions["chosen"]))
    sold["booked_at"] = searches["booked_at"].to_numpy()[sold["search"]]
    sold["booking_id"] = "B" + searches["booking_id"].to_numpy()[sold["search"]].astype(str)
    is_session = np.isin(buying["fate"], [BOOKED, WALKED])
    return sessions.loc[is_session, ["search_id", "offer_id", "true_probability"]], sold


def _search_rows(
    offers: Columns, flights: pa.Array, settings: SimulatorSettings, world: World, format: str
) -> pa.Table:
    market, searched_at = (
        offers["market"],
        pa.array(offers["searched_at"], pa.timestamp("s", "UTC")),
    )
    if format != "parquet":  # spelled once a search, not once an offer
        moments, moment = np.unique(offers["searched_at"], return_inverse=True)
        searched_at = pa.array(
            np.datetime_as_string(local_times(moments), timezone="UTC"), pa.string()
        ).take(moment)
    columns = {
        "search_id": offers["search_id"],
        "offer_id": offers["offer_id"],
        "searched_at": searched_at,
        "office": pa.array(world.office_names).take(offers["office"]),
        "origin": pa.array(world.origin_label).take(market),
        "destination": pa.array(world.destination_label).take(market),
    }
    for direction, name in enumerate(["outbound", "inbound"]):
        blank = offers["one_way"] & (direction == 1)
        journey = np.ravel_multi_index((market, direction, offers[name]), world.stops.shape)
        columns[f"{name}_flights"] = flights.take(pa.array(journey, mask=blank))
        for end in (f"{name}_departure", f"{name}_arrival"):
            columns[end] = pa.array(offers[end], pa.timestamp("s"), mask=blank)
    columns |= {
        "price": offers["price"],
        "currency": pa.array(list(UNITS_PER_EURO)).take(offers["currency"]),
    }
    if settings.position_effect:
        columns["position"] = offers["offer_id"]
    if settings.demand_pricing:
        columns["cost_shifter"] = offers["cost_shifter"]
    return pa.table(columns)
