"""Tables regrouped into batches of one size."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa


def in_batches(
    tables: Iterable[pa.Table],
    rows: int,
    join: Callable[[list[pa.Table]], pa.Table] = pa.concat_tables,
) -> Iterator[pa.Table]:
    """Tables of `rows` rows, then the rest. A table is empty only if all those given are."""
    held: list[pa.Table] = []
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
