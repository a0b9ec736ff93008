"""Raw search logs and bookings, written batch by batch, with the truth beside them."""

import gzip
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from tqdm import tqdm

from tripchoice.atomic import atomic_path, write_text
from tripchoice.errors import InputError, suggest
from tripchoice.flights.simulator.bookings import flight_names, local_times, record_bookings
from tripchoice.flights.simulator.demand import BOOKED, BROWSED, UNLOGGED, Columns, daily_searches
from tripchoice.flights.simulator.geography import UNITS_PER_EURO
from tripchoice.flights.simulator.offers import batches, show_offers
from tripchoice.flights.simulator.sessions import choose
from tripchoice.flights.simulator.settings import SimulatorSettings
from tripchoice.flights.simulator.world import World, stream, world_of

FORMATS = ("csv.gz", "csv", "parquet")
NOTE = "SIMULATED.txt"

log = logging.getLogger(__name__)


def simulate_logs(
    out_dir: str | Path, settings: SimulatorSettings | None = None, format: str = "csv.gz", by_day: bool = False
) -> dict[str, Path]:
    """Write the logs, and return the paths of `searches`, `bookings`, `truth` and `probabilities`.

    `format` is that of the searches. With `by_day` they are a folder with a file for each UTC day.
    """
    settings, folder = settings or SimulatorSettings(), Path(out_dir)
    if format not in FORMATS:
        raise InputError(f"The simulator cannot write the format '{format}'. {suggest(format, FORMATS)}")
    paths = {
        "searches": folder / ("searches" if by_day else f"searches.{format}"),
        "bookings": folder / "bookings.csv",
        "truth": folder / "truth.csv",
        "probabilities": folder / "probabilities.parquet",
    }
    if not (folder / NOTE).exists() and (taken := [path for path in paths.values() if path.exists()]):
        raise InputError(f"{taken[0]} exists and is not labelled as simulated, so it is kept. Choose another folder.")

    with ExitStack() as outputs:
        drafts = {name: outputs.enter_context(atomic_path(path)) for name, path in paths.items()}
        _write_logs(drafts, settings, format, by_day)
        label = "These logs are simulated by tripchoice. No real traveller, fare or schedule is in them."
        write_text(folder / NOTE, f"{label}\n\n{settings.model_dump_json(indent=2)}\n")
    log.info("Simulated %s booked searches over %s days into %s", f"{settings.sessions:,}", settings.days, folder)
    return paths


def _write_logs(paths: dict[str, Path], settings: SimulatorSettings, format: str, by_day: bool) -> None:
    world = world_of(settings)
    flights = pa.array(flight_names(world.flight_carrier, world.flight_number, world.stops).ravel())
    days = tqdm(daily_searches(settings, world), "Simulating", settings.days, unit="day", disable=None, leave=False)
    with ExitStack() as files:
        write_bookings = files.enter_context(_appender(paths["bookings"], "," if settings.bookings == "full" else "^"))
        write_truth = files.enter_context(_appender(paths["truth"]))
        write_probabilities = files.enter_context(_appender(paths["probabilities"]))
        searches_file = files.enter_context(ExitStack())
        for index, day in enumerate(days):
            date = settings.start + timedelta(index)
            if by_day or index == 0:
                searches_file.close()
                path = paths["searches"] / f"{date}.{format}" if by_day else paths["searches"]
                write_searches = searches_file.enter_context(_appender(path))
            rng = stream("bookings", settings.seed, date.toordinal())
            # Booking numbers are shuffled, so that they say nothing of their searches.
            booking_ids = (f"B{date:%y%m%d}-{number:06d}" for number in rng.permutation(len(day)))
            for searches in batches([day]):
                offers = show_offers(searches, settings, world)
                fate = searches["fate"].to_numpy()[offers["search"]]
                write_searches(_search_rows(offers, flights, settings, world, format).filter(fate != UNLOGGED))

                buying = {name: values[fate != BROWSED] for name, values in (offers | {"fate": fate}).items()}
                sessions = choose(searches, buying, settings, world)
                booked = sessions.loc[buying["fate"] == BOOKED, ["search_id", "offer_id", "true_probability"]]
                write_probabilities(booked)

                sold = {name: values[sessions["chosen"].to_numpy(bool)] for name, values in buying.items()}
                sold["booked_at"] = searches["booked_at"].to_numpy()[sold["search"]]
                sold["booking_id"] = np.array([next(booking_ids) for _ in sold["search"]], str)
                bookings, truth = record_bookings(sold, settings, world, rng)
                write_bookings(bookings)
                write_truth(truth)


def _search_rows(
    offers: Columns, flights: pa.Array, settings: SimulatorSettings, world: World, format: str
) -> pa.Table:
    market, searched_at = offers["market"], pa.array(offers["searched_at"], pa.timestamp("s", "UTC"))
    if format != "parquet":  # spelled once a search, not once an offer
        moments, moment = np.unique(offers["searched_at"], return_inverse=True)
        searched_at = pa.array(np.datetime_as_string(local_times(moments), timezone="UTC"), pa.string()).take(moment)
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
    columns |= {"price": offers["price"], "currency": pa.array(list(UNITS_PER_EURO)).take(offers["currency"])}
    if settings.position_effect:
        columns["position"] = offers["offer_id"]
    if settings.demand_pricing:
        columns["cost_shifter"] = offers["cost_shifter"]
    return pa.table(columns)


@contextmanager
def _appender(path: Path, separator: str = ",") -> Iterator[Callable[[pa.Table | pd.DataFrame], None]]:
    """Append batches to a file. Several are open at once, and each comes out the same to the byte."""
    path.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        sink = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)) if path.suffix == ".gz" else file
        options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_style="none", quoting_header="none")
        writer = None

        def append(rows: pa.Table | pd.DataFrame) -> None:
            nonlocal writer
            table = rows if isinstance(rows, pa.Table) else pa.Table.from_pandas(rows, preserve_index=False)
            writer = writer or stack.enter_context(
                pyarrow.parquet.ParquetWriter(sink, table.schema)
                if path.suffix == ".parquet"
                else pyarrow.csv.CSVWriter(sink, table.schema, write_options=options)
            )
            writer.write_table(table)

        yield append
