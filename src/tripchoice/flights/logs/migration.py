"""Extracted logs of format 1, brought up to today's.

Format 1 kept flights as they were spelt, let impossible offers through, and had no marks of passengers. The marks
cannot be had without the raw files, so its equal rows still count once.
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tripchoice.atomic import write_json
from tripchoice.errors import warn_of_data
from tripchoice.flights.logs.designators import read_flights
from tripchoice.flights.logs.engine import parquet_writer
from tripchoice.flights.logs.extract import FORMAT_VERSION, Extracted
from tripchoice.flights.logs.gate import offer_faults
from tripchoice.flights.logs.layouts import TABLES, Table
from tripchoice.flights.logs.output import MANIFEST, REJECTS
from tripchoice.flights.logs.typed import FLIGHTS
from tripchoice.tables.files import arrow_file

SET_ASIDE = "impossible-offers.parquet"


def up_to_date(extracted: Extracted, folder: Path) -> Extracted:
    """The logs themselves if they have today's format, or else a copy in `folder` that has.

    No row is lost. Offers that would be rejected today are counted as such, and set aside with their reasons.
    """
    if extracted.manifest["format_version"] == FORMAT_VERSION:
        return extracted
    impossible: list[pa.Table] = []
    for table in TABLES:
        (folder / table).mkdir(parents=True)
        for file in extracted.files(table):
            impossible += _rewrite(file, table, folder / table / file.name)

    count = sum(map(len, impossible))
    if count:
        pq.write_table(pa.concat_tables(impossible), folder / SET_ASIDE)
        warn_of_data(
            f"{count:,} offers in {extracted.folder} are impossible, and are now left out of its searches."
        )
    searches = extracted.rows["searches"]
    searches = searches | {
        "kept": searches["kept"] - count,
        "rejected": searches["rejected"] + count,
    }
    manifest = extracted.manifest | {"format_version": FORMAT_VERSION, "unzoned": list(TABLES)}
    manifest["rows"] = extracted.rows | {"searches": searches}
    write_json(folder / MANIFEST, manifest)
    if (extracted.folder / REJECTS).exists():
        (folder / REJECTS).write_bytes((extracted.folder / REJECTS).read_bytes())
    return Extracted(folder, manifest)


def _rewrite(source: Path, table: Table, target: Path) -> list[pa.Table]:
    """Copy one file with plain flights, and return the offers that were left out. Unreadable flights are unknown."""
    impossible = []
    with (
        pq.ParquetFile(arrow_file(source)) as file,
        parquet_writer(target, file.schema_arrow) as writer,
    ):
        for batch in file.iter_batches():
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            columns |= {name: read_flights(columns[name])[0] for name in FLIGHTS}
            rows = pa.table(columns, schema=file.schema_arrow)
            if table == "searches":
                faults = offer_faults(columns)
                impossible.append(
                    pa.table(batch).append_column("reason", faults).filter(faults.is_valid())
                )
                rows = rows.filter(faults.is_null())
            writer.write_table(rows)
    return impossible
