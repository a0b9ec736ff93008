"""Giving users their own cells back, with the results beside them."""

import warnings
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.errors import DataWarning, InputError
from tripchoice.tables.header import name_key
from tripchoice.tables.values import blank_to_null, flat

_PLAIN_SPELLINGS = {
    pa.int64(): r"^(0|-?[1-9]\d{0,17})$",
    pa.float64(): r"^-?(0|[1-9]\d{0,14})(\.0|\.\d{0,19}[1-9])?$",
    pa.bool_(): r"^([Tt]rue|[Ff]alse)$",
}
"""Text that a type holds without loss, narrowest first. `007`, `+33`, `1E5` and `1.10` fit none of them."""
_FLOAT_DIGITS = 17


class Columns:
    """The names and types of the user's columns in the output, which fit every block that was shown to `learn`.

    Args:
        infer: Whether text that only spells numbers or truth values is written as such.
        text: Columns that stay text regardless.
        unique: Whether the output's format needs distinct names.
    """

    def __init__(self, infer: bool, text: Collection[str], unique: bool) -> None:
        self._infer = infer
        self._text = {name_key(name) for name in text}
        self._unique = unique
        self._given = pa.schema([])
        self._names: dict[str, str] = {}
        self._possible: dict[str, list[pa.DataType]] = {}

    @property
    def names(self) -> list[str]:
        return list(self._names) if self._unique else list(self._names.values())

    def learn(self, given: pa.Table) -> bool:
        """Make room for these rows, and say whether that changed the output's columns."""
        before = self._schema()
        distinct = _distinct(given.column_names)
        self._names |= dict(zip(distinct, given.column_names, strict=True))
        given = given.rename_columns(distinct)
        try:
            self._given = pa.unify_schemas(
                [self._given, given.schema], promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise InputError(
                f"The files' columns differ in type ({error}). Save them alike."
            ) from None
        for name, column in zip(distinct, given.columns, strict=True):
            if self._infer and pa.types.is_string(column.type) and name_key(name) not in self._text:
                possible = self._possible.get(name, list(_PLAIN_SPELLINGS))
                self._possible[name] = _types_that_hold(column, possible)
        return self._schema() != before

    def _schema(self) -> pa.Schema:
        types = {name: possible[0] for name, possible in self._possible.items() if possible}
        return pa.schema([(field.name, types.get(field.name, field.type)) for field in self._given])

    def conform(self, given: pa.Table) -> list[pa.ChunkedArray | pa.Array]:
        """The output's columns for these rows. Where their file lacks a column, it is blank."""
        cells = dict(zip(_distinct(given.column_names), given.columns, strict=True))
        columns = []
        for field in self._schema():
            column = cells.get(field.name)
            if column is None:
                column = pa.nulls(len(given), field.type)
            elif self._possible.get(field.name):
                column = blank_to_null(flat(column))
            columns.append(column.cast(field.type))
        return columns


def _types_that_hold(column: pa.ChunkedArray, candidates: list[pa.DataType]) -> list[pa.DataType]:
    if not candidates:
        return []
    cells = blank_to_null(flat(column).unique()).drop_null()
    holding = [
        kind
        for kind in candidates
        if not pc.match_substring_regex(cells, _PLAIN_SPELLINGS[kind]).false_count
    ]
    if pa.float64() in holding:
        digits = pc.utf8_length(pc.replace_substring_regex(cells, r"^[-0.]+|\.", ""))
        if (pc.max(digits).as_py() or 0) > _FLOAT_DIGITS:
            holding.remove(pa.float64())
    return holding


def _distinct(names: Sequence[str]) -> list[str]:
    """A repeat gets a number, as in `note.1`."""
    distinct: dict[str, None] = {}
    for name in names:
        candidate, repeat = name, 0
        while candidate in distinct:
            repeat += 1
            candidate = f"{name}.{repeat}"
        distinct[candidate] = None
    return list(distinct)


def with_parsed(given: pa.Table, parsed: pa.Table, names: Collection[str]) -> pa.Table:
    """The user's cells, but with the columns of these names as they were parsed."""
    by_key = {name_key(name): parsed[name] for name in names if name in parsed.column_names}
    keys = [name_key(name) for name in given.column_names]
    columns = [
        by_key[key] if key in by_key and keys.count(key) == 1 else column
        for key, column in zip(keys, given.columns, strict=True)
    ]
    return pa.table(columns, given.column_names)


def free_name(name: str, taken: Collection[str]) -> str:
    """`name` for a column of results or, if the user has such a column, another name, with a warning."""
    keys = {name_key(other) for other in taken}
    free = name
    while name_key(free) in keys:
        free = f"predicted_{free}"
    if free != name:
        message = (
            f"The input has its own '{name}', which is kept. The new column is called '{free}'."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    return free
