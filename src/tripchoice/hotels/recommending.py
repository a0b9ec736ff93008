"""Recommendations for a file of any size."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tripchoice.hotels.files import EventReader
from tripchoice.hotels.layout import CLUSTER
from tripchoice.hotels.models.base import HotelModel
from tripchoice.outputs import guard_output
from tripchoice.tables import write_table


def recommend_file(
    model: HotelModel, searches: str | Path, out: str | Path, *, encoding: str | None = None
) -> int:
    """Write each search's `id` as given and its five clusters, best first and separated by spaces, in the file's order.

    Args:
        model: A fitted hotel model.
        searches: A file, folder or glob in the layout of test.csv.
        out: Its extension picks the format.
        encoding: That of text files which are not in Unicode.

    Returns:
        The number of searches.

    Raises:
        InputError: The searches cannot be read, or `out` would harm them.
    """
    guard_output(out, tables=[searches])
    reader = EventReader(searches, labelled=False, encoding=encoding)

    def batches() -> Iterator[pa.Table]:
        for ids, events in reader:
            places = [pa.array(column).cast(pa.string()) for column in model.recommend(events).T]
            yield pa.table(
                {"id": pa.array(ids), CLUSTER: pc.binary_join_element_wise(*places, " ")}
            )

    write_table(batches(), out)
    return reader.census["rows"] - reader.census["broken_rows"]
