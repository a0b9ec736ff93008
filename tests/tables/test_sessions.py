"""Choice tables as other programs save them."""

import numpy as np
import pandas as pd
import pytest

from tripchoice.choice.files import read_sets
from tripchoice.choice.sets import Layout
from tripchoice.errors import InputError

LAYOUT = Layout(
    session="trip", choice="chosen", features=["price", "city"], context=["office"], time="day"
)


@pytest.fixture
def table():
    rows = np.arange(24)
    columns = {
        "trip": rows // 2,
        "chosen": rows % 2,
        "price": 50.5 + rows * 7 % 11,
        "day": "2026-04-03",
    }
    return pd.DataFrame(
        columns | {"office": np.where(rows < 12, "007", "07"), "city": ["Łódź", "Kraków"] * 12}
    )


def test_a_partition_column_is_context_and_stays_text(table, tmp_path):
    table.to_parquet(tmp_path / "sessions", partition_cols=["office"])
    assert sorted(read_sets(tmp_path / "sessions", LAYOUT).context["office"].levels) == [
        "007",
        "07",
    ]


def test_a_layout_names_the_encoding(table, tmp_path):
    table.assign(rules="Fare rules:\n" + "bag, " * 6).to_csv(
        tmp_path / "t.csv", index=False, encoding="cp1250"
    )
    with pytest.raises(InputError, match="name its encoding"):
        read_sets(tmp_path / "t.csv", LAYOUT)
    sets = read_sets(tmp_path / "t.csv", LAYOUT.model_copy(update={"encoding": "cp1250"}))
    assert sorted(sets.features["city"].levels) == ["Kraków", "Łódź"]


@pytest.mark.parametrize(
    "days", [["26/04/03"] * 24, ["25/03/2026"] * 2 + ["04/03/2026"] * 20 + ["03/25/2026"] * 2]
)
def test_ambiguous_days_are_refused(table, tmp_path, days):
    table.assign(day=days).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=r"column 'day'.*ambiguous"):
        read_sets(tmp_path / "t.csv", LAYOUT)
