"""Raw logs to typed Parquet. Every row that is read is either kept or listed among the rejects."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tripchoice.atomic import write_json
from tripchoice.errors import InputError, TripchoiceError, import_extra
from tripchoice.flights.logs.amadeus import ORDINARY_REJECTS
from tripchoice.flights.logs.engine import SCRATCH, Engine
from tripchoice.flights.logs.files import Task, mark_users, needed_of_searches, plan_tasks
from tripchoice.flights.logs.layouts import EXTRAS, TABLES, USER_MARK, LogLayout, Table
from tripchoice.flights.logs.output import MANIFEST, REJECTS, LogOutput
from tripchoice.flights.logs.queries import query
from tripchoice.flights.logs.settings import EngineSettings, ExtractSettings
from tripchoice.remote import as_path
from tripchoice.tables import write_table
from tripchoice.tables.files import arrow_file, find_files
from tripchoice.versioned import read_versioned

FORMAT_VERSION = 2
"""migration.py says what has changed since format 1."""
REJECT_COLUMNS = pa.schema(
    {"table": pa.string(), "source": pa.string(), "row": pa.int64(), "reason": pa.string()}
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extracted:
    """A folder that `extract_logs` wrote."""

    folder: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "Extracted":
        folder = as_path(folder)
        return cls(folder, read_manifest(folder / MANIFEST, "extracted logs"))

    def files(self, table: Table) -> list[Path]:
        return sorted((self.folder / table).glob("part-*.parquet"))

    @property
    def rows(self) -> dict[str, dict[str, int]]:
        """For searches and bookings, the rows `read`, `kept` and `rejected`, and the `empty` ones besides."""
        return self.manifest["rows"]


def open_engine(
    settings: EngineSettings, scratch: Path, out: Path
) -> AbstractContextManager[Engine]:
    """The engine that the settings name, for a run that writes to `out`. Only that one is imported."""
    scratch.mkdir(exist_ok=True)
    if settings.engine == "spark":
        import_extra("pyspark", "spark")
        from tripchoice.flights.logs.on_spark import spark_engine

        return spark_engine(settings, scratch, out)
    from tripchoice.flights.logs.on_duckdb import duckdb_engine

    return duckdb_engine(settings, scratch)


def read_logs(engine: Engine, name: str, table: Table, deliveries: Sequence[Extracted]) -> None:
    """Make a view of one table of some extracted logs. A column that some lack is null there."""
    files = [delivery.files(table) for delivery in deliveries]
    for delivery, parts in zip(deliveries, files, strict=True):
        if not parts:
            raise InputError(
                f"{delivery.folder / table} has lost its files. Extract those logs again."
            )
    optional = {"passenger": pa.int64()}
    if table == "searches":
        optional = {"file": pa.int32(), USER_MARK: pa.int64()}
    for parts in files:
        optional |= {
            field.name: field.type
            for field in pq.read_schema(arrow_file(parts[0]))
            if field.name in EXTRAS
        }
    engine.read(name, list(chain(*files)), pa.schema(optional))


def read_manifest(path: Path, what: str) -> dict[str, Any]:
    damaged = (
        f"{path.parent} does not hold {what}: {path.name} is missing or damaged. Check the path."
    )
    return read_versioned(path, FORMAT_VERSION, damaged, key="format_version")


def extract_logs(
    searches: str | Path,
    bookings: str | Path,
    out_dir: str | Path,
    settings: ExtractSettings | None = None,
) -> Extracted:
    """Turn raw logs into typed Parquet, for `match_logs`.

    Args:
        searches: A row per offer shown: a file, a folder or a glob.
        bookings: Sales and cancellations: a file, a folder or a glob.
        out_dir: It gets searches/, bookings/, rejects.csv and extract.json, in place of an earlier extraction.
        settings: The layouts, the engine and the share of rows that may be rejected.

    Returns:
        The folder, with its counts of rows.

    Raises:
        InputError: A log cannot be read, too many of its rows are rejected, or an output would replace an input or a
            file of the user's.
    """
    settings = settings or ExtractSettings()
    output = LogOutput(
        out_dir, "extract", [*TABLES, MANIFEST, REJECTS], [searches, bookings], settings
    )
    plan = plan_extraction(searches, bookings, settings)
    mark_users(plan["searches"])  # matching may yet be asked for unbooked searches
    with (
        output.draft() as draft,
        open_engine(settings, draft.with_name(SCRATCH), output.folder) as engine,
    ):
        run_extraction(engine, plan, draft, settings, output.keep_rejects)
    return Extracted.open(out_dir)


def plan_extraction(
    searches: str | Path, bookings: str | Path, settings: ExtractSettings
) -> dict[Table, list[Task]]:
    """Check every file's header, before an engine is started."""
    return {
        "searches": plan_table(find_files(searches), "searches", settings),
        "bookings": plan_table(find_files(bookings), "bookings", settings),
    }


def plan_table(files: list[Path], table: Table, settings: ExtractSettings) -> list[Task]:
    layout = settings.search_layout if table == "searches" else settings.booking_layout
    return plan_tasks(files, table, layout, settings.date_order, settings.encoding)


def run_extraction(
    engine: Engine,
    plan: dict[Table, list[Task]],
    folder: Path,
    settings: ExtractSettings,
    keep_rejects: Callable[[Path], Path],
) -> Extracted:
    """Extract into `folder`. On too many rejects, `keep_rejects` moves their list and says where it went."""
    layouts = {table: tasks[0].file.layout for table, tasks in plan.items()}
    faults: dict[Table, Counter[str]] = {table: Counter() for table in TABLES}
    rejected = {table: engine.scratch / f"rejected-{table}" for table in TABLES}
    for table in reversed(TABLES):  # the bookings are small, so their faults show at once
        for made in (folder / table, rejected[table]):
            made.mkdir(parents=True)
        engine.extract(plan[table], _fault(table, layouts[table]), folder / table, rejected[table])
    listed = [_rejects(table, plan[table], rejected[table], faults[table]) for table in TABLES]
    write_table(chain([REJECT_COLUMNS.empty_table()], *listed), folder / REJECTS)

    rows = {table: _count(plan[table], folder / table, faults[table].total()) for table in TABLES}
    for table, counts in rows.items():
        log.info(
            "Read %s rows of %s, and rejected %s",
            f"{counts['read']:,}",
            table,
            f"{counts['rejected']:,}",
        )
        if counts["kept"]:
            faults[table] -= Counter({reason: faults[table][reason] for reason in ORDINARY_REJECTS})
        faulty = faults[table].total()
        if faulty > settings.max_reject_share * counts["read"]:
            listing = keep_rejects(folder / REJECTS)
            reason, count = faults[table].most_common(1)[0]
            raise InputError(
                f"{faulty:,} of {counts['read']:,} rows of the {table} were rejected, more than the "
                f"{100 * settings.max_reject_share:g}% allowed. In {count:,} of them {reason}. {listing} "
                "gives each file and row. Correct them or the layout, or raise `max_reject_share`."
            )
    manifest = {
        "format_version": FORMAT_VERSION,
        "rows": rows,
        "kept_columns": list(layouts["searches"].keep),
        "with_office": all(layout.requires(table, "office") for table, layout in layouts.items()),
        "unzoned": [
            table for table in TABLES if any(task.tally["local_times"] for task in plan[table])
        ],
    }
    write_json(folder / MANIFEST, manifest)
    return Extracted(folder, manifest)


def _fault(table: Table, layout: LogLayout) -> str:
    if table == "bookings":
        return query("booking_faults", needs_office=layout.requires(table, "office"))
    blanks = [
        f"WHEN {name} IS NULL THEN '{name} is missing'" for name in needed_of_searches(layout)
    ]
    return query("search_faults", blanks=" ".join(blanks))


def _rejects(
    table: Table, tasks: list[Task], folder: Path, faults: Counter[str]
) -> Iterator[pa.Table]:
    """Where each rejected row is, and why. Its values are left out: a broken row may hold anything in any column."""
    above = np.array([task.file.source.rows_above for task in tasks])
    for before, task in pairwise(tasks):
        if before.file is task.file:
            above[task.number] = above[before.number] + before.tally["end"]
    sources = pa.array([str(task.file.source.path) for task in tasks])
    for path in sorted(folder.glob("*.parquet")):
        for batch in pq.ParquetFile(path).iter_batches():
            batch = batch.sort_by([("task_number", "ascending"), ("row_in_task", "ascending")])
            task_numbers = batch["task_number"].to_numpy()
            faults.update(
                {
                    count["values"]: count["counts"]
                    for count in batch["fault"].value_counts().to_pylist()
                }
            )
            rows = batch["row_in_task"].to_numpy() + above[task_numbers]
            yield pa.table(
                [pa.repeat(table, len(rows)), sources.take(task_numbers), rows, batch["fault"]],
                schema=REJECT_COLUMNS,
            )


def _count(tasks: list[Task], folder: Path, rejected: int) -> dict[str, int]:
    read, end = (sum(task.tally[key] for task in tasks) for key in ("read", "end"))
    kept = sum(pq.read_metadata(path).num_rows for path in folder.glob("*.parquet"))
    if read != kept + rejected:
        raise TripchoiceError(
            f"{read:,} rows were read, but {kept:,} kept and {rejected:,} rejected. Please report this."
        )
    return {"read": read, "kept": kept, "rejected": rejected, "empty": end - read}
