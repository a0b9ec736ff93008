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


def recommend_file(model: HotelModel, searches: str | Path, out: str | Path) -> int:
    """Write `id` and five space-separated clusters for each search, in the file's order, and return their number."""
    guard_output(out, tables=[searches])
    reader = EventReader(searches, labelled=False)

    def batches() -> Iterator[pa.Table]:
        for ids, events in reader:
            places = [pa.array(column).cast(pa.string()) for column in model.recommend(events).T]
            yield pa.table({"id": pa.array(ids), CLUSTER: pc.binary_join_element_wise(*places, " ")})

    write_table(batches(), out)
    return reader.census["rows"] - reader.census["broken_rows"]
