"""Reading and writing users' files. This is the only package that knows about formats."""

from tripchoice.tables.reading import BadRow, iter_as_given, iter_table, read_table, table_columns
from tripchoice.tables.writing import check_output, write_table

__all__ = [
    "BadRow",
    "check_output",
    "iter_as_given",
    "iter_table",
    "read_table",
    "table_columns",
    "write_table",
]
