"""Writing tables, in the format that the extension names."""

import gzip
import json
import lzma
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from tripchoice.atomic import atomic_path
from tripchoice.errors import InputError
from tripchoice.tables.files import codec_of, extension_of
from tripchoice.tables.values import flat, try_cast

if TYPE_CHECKING:
    import pandas as pd

SEPARATORS = {".csv": ",", ".tsv": "\t"}
TEXT_FORMATS = (*SEPARATORS, ".jsonl", ".ndjson", ".json")
SHEET_ROWS = 1_048_575
FORMULA = r"^([=@\t\r]|[+-].*[^\d.,eE+-])"
"""Text that a spreadsheet would run. Signed numbers are harmless."""


def check_output(path: str | Path) -> None:
    """Refuse a name that tells no format, before any long work is done."""
    path = Path(path)
    allowed = TEXT_FORMATS if codec_of(path) else (*TEXT_FORMATS, ".parquet", ".pq", ".xlsx")
    if path.is_dir() or extension_of(path) not in allowed or codec_of(path) == "zip":
        raise InputError(f"{path}: name a file that ends in .csv, .csv.gz, .tsv, .parquet, .jsonl, .json or .xlsx.")


def write_table(frames: "pd.DataFrame | pa.Table | Iterable[pd.DataFrame | pa.Table]", path: str | Path) -> None:
    """Write a frame, or frames with the same columns one after another. The file appears whole or not at all.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    check_output(path)
    tables = _alike([frames] if hasattr(frames, "columns") else frames)
    first = next(tables, pa.table({}))
    extension = extension_of(Path(path))
    with atomic_path(path) as draft:
        if extension in (".parquet", ".pq"):
            repeated = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
            with pq.ParquetWriter(draft, first.schema, use_dictionary=repeated) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
        elif extension == ".xlsx":
            _write_workbook(first.column_names, chain([first], tables), draft)
        else:
            with _open_output(draft) as file:
                if extension in SEPARATORS:
                    _write_csv(first.column_names, chain([first], tables), file, SEPARATORS[extension])
                else:
                    _write_json(chain([first], tables), file, array=extension == ".json")


def _alike(frames: Iterable[Any]) -> Iterator[pa.Table]:
    schema = None
    for frame in frames:
        table = frame if isinstance(frame, pa.Table) else pa.Table.from_pandas(frame, preserve_index=False)
        table = table.replace_schema_metadata()
        if schema is None:
            schema = pa.schema([field.with_type(_roomy(field.type)) for field in table.schema])
        yield table if table.schema == schema else table.cast(schema)


def _roomy(kind: pa.DataType) -> pa.DataType:
    """A type that later frames will fit too."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), kind.value_type)
    return pa.string() if pa.types.is_null(kind) else kind


def _open_output(path: Path) -> Any:
    codec = codec_of(path)
    if codec == "gzip":
        return gzip.GzipFile(path, "wb", compresslevel=3, mtime=0)
    return lzma.open(path, "wb") if codec == "xz" else pa.output_stream(str(path), compression=codec)


def _write_csv(names: list[str], tables: Iterable[pa.Table], file: IO[bytes], separator: str) -> None:
    header = pa.table([pa.array([name], pa.string()) for name in names], names)
    for table in chain([header], tables):
        table = pa.table([_csv_column(flat(column)) for column in table.columns], names)
        for quoting in ("none", "needed"):  # Arrow's "needed" quotes all text, so try without first
            rows = pa.BufferOutputStream()
            try:
                options = arrow_csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
                arrow_csv.write_csv(table, rows, options)
                break
            except pa.ArrowInvalid:
                if quoting == "needed":
                    raise
        file.write(rows.getvalue())


def _csv_column(column: pa.Array) -> pa.Array:
    if pa.types.is_nested(column.type):
        column = pa.array([json.dumps(cell, default=str) for cell in column.to_pylist()], pa.string())
    if pa.types.is_string(column.type) and pc.any(pc.match_substring_regex(column.unique(), FORMULA)).as_py():
        return pc.replace_substring_regex(column, FORMULA, r"'\1")
    if pa.types.is_timestamp(column.type):
        seconds = try_cast(column, pa.timestamp("s", column.type.tz))
        return column if seconds is None else seconds
    return column


def _write_json(tables: Iterable[pa.Table], file: IO[bytes], array: bool) -> None:
    opening = "[\n" if array else ""
    for table in tables:
        for batch in table.to_batches(1 << 14):
            if lines := [json.dumps(row, ensure_ascii=False, default=str) for row in batch.to_pylist()]:
                file.write((opening + (",\n" if array else "\n").join(lines)).encode())
                opening = ",\n" if array else "\n"
    file.write({"[\n": b"[]\n", ",\n": b"\n]\n", "\n": b"\n", "": b""}[opening])


def _write_workbook(names: list[str], tables: Iterable[pa.Table], path: Path) -> None:
    import xlsxwriter

    options = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    options |= {"constant_memory": True, "remove_timezone": True}
    with xlsxwriter.Workbook(path, {**options, "default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet, written = book.add_worksheet(), 0
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # or {=A1} is a formula
        sheet.write_row(0, 0, names)
        for table in tables:
            if written + len(table) > SHEET_ROWS:
                raise InputError(f"{path.name}: a sheet holds at most {SHEET_ROWS:,} rows. Write .parquet or .csv.")
            for row in zip(*(_sheet_cells(flat(column)) for column in table.columns), strict=True):
                sheet.write_row(written := written + 1, 0, row)


def _sheet_cells(column: pa.Array) -> list[Any]:
    too_long = pa.types.is_integer(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= 10**15
    if too_long:  # a sheet keeps 15 digits
        return column.cast(pa.string()).to_pylist()
    return (_csv_column(column) if pa.types.is_nested(column.type) else column).to_pylist()
