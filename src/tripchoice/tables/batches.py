"""Tables regrouped into batches of one size."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import pyarrow as pa

Table = TypeVar("Table", bound=Any)


def in_batches(
    tables: Iterable[Table], rows: int, join: Callable[[list[Table]], Table] = pa.concat_tables
) -> Iterator[Table]:
    """Arrow tables or frames of `rows` rows, then the rest. One is empty only if all those given are."""
    held: list[Table] = []
    started = False
    for table in tables:
        held.append(table)
        while sum(map(len, held)) >= rows:
            joined = join(held)
            held = [joined[rows:]]
            started = True
            yield joined[:rows]
    if any(map(len, held)) or (held and not started):
        yield join(held)
