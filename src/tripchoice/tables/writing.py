"""Writing tables, in the format that the extension names."""

import gzip
import io
import json
import lzma
import traceback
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
from tripchoice.remote import as_path
from tripchoice.tables.files import codec_of, extension_of
from tripchoice.tables.values import flat, try_cast

if TYPE_CHECKING:
    import pandas as pd

SEPARATORS = {".csv": ",", ".tsv": "\t"}
TEXT_FORMATS = (*SEPARATORS, ".jsonl", ".ndjson", ".json")
SHEET_ROWS = 1_048_575
SHEET_COLUMNS = 16_384
CELL_CHARACTERS = 32_767
_SHEET_INTEGERS = 10**15
FORMULA = r"^(=|[-+@\t\r].*([(|!=]|[-+*/^&]\s*\$?[A-Za-z]+\$?\d))"
"""Text in which a spreadsheet would call a function or a program, or read other cells. `-VIP` does none of these."""


def check_output(path: str | Path) -> None:
    """Check that a table can be written under a name. Call it before any long work.

    Args:
        path: The file to be written.

    Raises:
        InputError: The name tells no format, or is a folder's.
    """
    path = as_path(path)
    allowed = TEXT_FORMATS if codec_of(path) else (*TEXT_FORMATS, ".parquet", ".pq", ".xlsx")
    if path.is_dir() or extension_of(path) not in allowed or codec_of(path) == "zip":
        raise InputError(
            f"{path}: name a file that ends in .csv, .csv.gz, .tsv, .parquet, .jsonl, .json or .xlsx."
        )


def keeps_types(path: str | Path) -> bool:
    """Whether the format that this name tells can tell numbers from text."""
    return extension_of(as_path(path)) not in SEPARATORS


def write_table(
    frames: "pd.DataFrame | pa.Table | Iterable[pd.DataFrame | pa.Table]", path: str | Path
) -> None:
    """Write a table. The file appears whole or not at all.

    Args:
        frames: A frame, or frames with the same columns to be written one after another.
        path: Its extension picks the format. In CSV, text that a spreadsheet would run gets a leading apostrophe.

    Raises:
        InputError: The extension tells no format, or the table does not fit in a sheet.
        OSError: The file cannot be written.
    """
    check_output(path)
    remaining = _alike([frames] if hasattr(frames, "columns") else frames)
    first = next(remaining, pa.table({}))
    tables = chain([first], remaining)
    extension = extension_of(as_path(path))
    with atomic_path(path) as draft:
        if extension in (".parquet", ".pq"):
            _write_parquet(first.schema, tables, draft)
        elif extension == ".xlsx":
            _write_workbook(first.column_names, tables, draft)
        else:
            with _open_output(draft) as file:
                if extension in SEPARATORS:
                    _write_csv(first.column_names, tables, file, SEPARATORS[extension])
                else:
                    _write_json(tables, file, array=extension == ".json")


def _alike(frames: Iterable[Any]) -> Iterator[pa.Table]:
    schema = None
    for frame in frames:
        table = (
            frame
            if isinstance(frame, pa.Table)
            else pa.Table.from_pandas(frame, preserve_index=False)
        )
        table = table.replace_schema_metadata()
        if schema is None:
            schema = pa.schema([field.with_type(_roomy(field.type)) for field in table.schema])
        yield table if table.schema == schema else table.cast(schema)


def _roomy(kind: pa.DataType) -> pa.DataType:
    """A type that later frames will fit too."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), kind.value_type)
    return pa.string() if pa.types.is_null(kind) else kind


def _write_parquet(schema: pa.Schema, tables: Iterable[pa.Table], path: Path) -> None:
    repeated = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=repeated) as writer:
        for table in tables:
            writer.write_table(table)


def _open_output(path: Path) -> Any:
    codec = codec_of(path)
    if codec == "gzip":
        return gzip.GzipFile(path, "wb", compresslevel=3, mtime=0)
    if codec == "xz":
        return lzma.open(path, "wb")
    return pa.output_stream(str(path), compression=codec)


def _write_csv(
    names: list[str], tables: Iterable[pa.Table], file: IO[bytes], separator: str
) -> None:
    header = pa.table([pa.array([name], pa.string()) for name in names], names)
    for table in chain([header], tables):
        columns = [_without_fractions(_as_plain_cells(flat(column))) for column in table.columns]
        columns = [_disarmed(column) for column in columns]
        try:  # Arrow's "needed" quotes all text, so try without first
            rows = _csv_rows(pa.table(columns, names), separator, "none")
        except pa.ArrowInvalid:
            rows = _csv_rows(pa.table(columns, names), separator, "needed")
        file.write(rows)


def _csv_rows(table: pa.Table, separator: str, quoting: str) -> pa.Buffer:
    rows = pa.BufferOutputStream()
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style=quoting
    )
    arrow_csv.write_csv(table, rows, options)
    return rows.getvalue()


def _as_plain_cells(column: pa.Array) -> pa.Array:
    """Lists, records and bytes as text, for the formats that have no place for them."""
    kind = column.type
    is_bytes = (
        pa.types.is_binary(kind)
        or pa.types.is_large_binary(kind)
        or pa.types.is_fixed_size_binary(kind)
    )
    if pa.types.is_nested(kind):
        spell = _json_text
    elif is_bytes or isinstance(kind, pa.BaseExtensionType):
        spell = _text
    else:
        return column
    return pa.array(
        [None if cell is None else spell(cell) for cell in column.to_pylist()], pa.string()
    )


def _text(value: object) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def _json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_text)


def _without_fractions(column: pa.Array) -> pa.Array:
    """Times in whole seconds, where that loses nothing."""
    if not pa.types.is_timestamp(column.type):
        return column
    seconds = try_cast(column, pa.timestamp("s", column.type.tz))
    return column if seconds is None else seconds


def _disarmed(column: pa.Array) -> pa.Array:
    if (
        pa.types.is_string(column.type)
        and pc.any(pc.match_substring_regex(column.unique(), FORMULA)).as_py()
    ):
        return pc.replace_substring_regex(column, FORMULA, r"'\1")
    return column


def _write_json(tables: Iterable[pa.Table], file: IO[bytes], array: bool) -> None:
    opening, between, closing = ("[\n", ",\n", "\n]\n") if array else ("", "\n", "\n")
    started = False
    for table in tables:
        for batch in table.to_batches(1 << 14):
            if len(batch):
                file.write((between if started else opening).encode())
                file.write(between.join(map(_json_text, batch.to_pylist())).encode())
                started = True
    if started:
        file.write(closing.encode())
    elif array:
        file.write(b"[]\n")


def _write_workbook(names: list[str], tables: Iterable[pa.Table], path: Path) -> None:
    import xlsxwriter

    if len(names) > SHEET_COLUMNS:
        raise _beyond_a_sheet(path, f"a sheet holds at most {SHEET_COLUMNS:,} columns")
    options = {
        "constant_memory": True,
        "tmpdir": str(path.parent),  # which is removed with the draft
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "use_zip64": True,
    }
    packed = io.BytesIO()  # a zip file that meets a full disk complains again when it is collected
    book = xlsxwriter.Workbook(packed, options)
    sheet = book.add_worksheet()
    sheet.add_write_handler(str, _write_text_cell)
    sheet.write_row(0, 0, names)
    written = 0
    for table in tables:
        if written + len(table) > SHEET_ROWS:
            raise _beyond_a_sheet(path, f"a sheet holds at most {SHEET_ROWS:,} rows")
        columns = [_sheet_cells(flat(column), path) for column in table.columns]
        for row in zip(*columns, strict=True):
            written += 1
            sheet.write_row(written, 0, row)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        cause = error.args[0]
        # So that the open zip file is closed before `packed` is.
        traceback.clear_frames(cause.__traceback__)
        raise cause from None
    path.write_bytes(packed.getbuffer())


def _write_text_cell(sheet: Any, row: int, column: int, text: str, *_: Any) -> int:
    """Text stays text: XlsxWriter would take `=A1` for a formula, and `<r>...</r>` for XML of its own."""
    if text.startswith("<r>") and text.endswith("</r>"):
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text)


def _sheet_cells(column: pa.Array, path: Path) -> list[Any]:
    column = _as_plain_cells(column)
    if (
        pa.types.is_string(column.type)
        and (pc.max(pc.utf8_length(column)).as_py() or 0) > CELL_CHARACTERS
    ):
        raise _beyond_a_sheet(path, f"a cell holds at most {CELL_CHARACTERS:,} characters")
    if (
        pa.types.is_integer(column.type)
        and (pc.max(pc.abs(column)).as_py() or 0) >= _SHEET_INTEGERS
    ):
        column = column.cast(pa.string())  # a sheet keeps 15 digits
    return column.to_pylist()


def _beyond_a_sheet(path: Path, limit: str) -> InputError:
    return InputError(f"{path.name}: {limit}. Write .parquet or .csv.")
