"""Dates, numbers and totals: what is read, and what is refused as ambiguous."""

import numpy as np
import pandas as pd
import pytest

from tripchoice.errors import InputError
from tripchoice.tables import iter_table, read_table


def saved(folder, cells, name="t.csv", separator=";"):
    (folder / name).write_text(
        f"x{separator}n\n" + "".join(f'"{cell}"{separator}1\n' for cell in cells)
    )
    return folder / name


def times_of(path):
    return [str(time) for time in read_table(path, ["x"], times=["x"])["x"]]


SPELLINGS = {
    "2026/4/3 6:05": "2026-04-03 06:05:00",
    "2026.04.03T18h05": "2026-04-03 18:05:00",
    "20260403": "2026-04-03 00:00:00",
    "202604031805": "2026-04-03 18:05:00",
    "20260403T180507Z": "2026-04-03 18:05:07",
    "03APR26 0605": "2026-04-03 06:05:00",
    "03APR2026:18:05:07": "2026-04-03 18:05:07",
    "3-Apr-26 6.05.07.250000 PM": "2026-04-03 18:05:07.250000",
    "Fri, 03 Apr 2026 18:05:00 GMT": "2026-04-03 18:05:00",
    "Friday, April 3, 2026 at 12:05 AM": "2026-04-03 00:05:00",
    "Sept. 3, 2026 6:05pm +02:00": "2026-09-03 16:05:00",
    "3. April 2026 18:05 PM": "2026-04-03 18:05:00",
    "2026-04-03 18:05:07,5 UTC+2": "2026-04-03 16:05:07.500000",
    "2026-04-03 18:05": "2026-04-03 18:05:00",
    "2026-04-03 24:00": "2026-04-04 00:00:00",
    "2026-04-03-04:00": "2026-04-03 04:00:00",
    "3.4.26": "2026-04-03 00:00:00",
    "46115.5": "2026-04-03 12:00:00",
    "1775217600": "2026-04-03 12:00:00",
}


def test_spellings_of_times_can_be_mixed(tmp_path):
    assert times_of(saved(tmp_path, SPELLINGS)) == list(SPELLINGS.values())


@pytest.mark.parametrize(
    "cell",
    [
        "10:30",
        "040326",
        "April",
        "now",
        "31/02/2026",
        "99/99/9999",
        "2026-04-03 25:00",
        "2026-04-03 18:05 EST",
        "3 Foo 2026",
    ],
)
def test_what_is_no_time_is_a_bad_value(tmp_path, cell):
    with pytest.raises(InputError, match=r"row 3: .* is not a date"):
        times_of(saved(tmp_path, ["2026-04-03", cell]))


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["03/04/26", "25/04/26"], "2026-04-03"),
        (["03.04.26", "25.04.26"], "2026-04-03"),
        (["04/03/26", "04/25/26"], "2026-04-03"),
        (["3/4/26", "13/4/26"], "2026-04-03"),
        (["13/04/26", "14/04/2026"], "2026-04-13"),
        (["03.04.2026"], "2026-04-03"),
    ],
)
def test_two_digit_years_are_read_where_the_file_leaves_no_doubt(tmp_path, cells, first):
    assert times_of(saved(tmp_path, cells))[0] == f"{first} 00:00:00"


@pytest.mark.parametrize(
    "cells",
    [
        ["26/04/03"],
        ["26/04/03", "26/04/20", "26/04/31"],
        ["26.04.03"],
        ["26-04-03", "26-04-29"],
        ["25/12/31", "26/01/01"],
        ["25/12/01", "26/01/01"],
    ],
)
def test_a_year_that_may_come_first_is_refused(tmp_path, cells):
    with pytest.raises(InputError, match=f"'{cells[0]}' is ambiguous.*four-digit year"):
        times_of(saved(tmp_path, cells))


@pytest.mark.parametrize("between", [1, 60_000])
def test_a_file_that_changes_its_date_order_is_refused(tmp_path, monkeypatch, between):
    monkeypatch.setattr("tripchoice.tables.delimited.BLOCK_BYTES", 1 << 18)
    path = saved(tmp_path, ["25/03/2026", *["03/04/2026"] * between, "04/25/2026"])
    with pytest.raises(InputError, match=r"ambiguous.*in one order"):
        list(iter_table(path, times=["x"], on_bad_row=print, on_bad_value=print))


def test_each_file_of_a_folder_has_its_own_habits(tmp_path):
    (tmp_path / "a.csv").write_text("day;fare\n25/03/2026;12,5\n03/04/2026;1.234\n")
    (tmp_path / "b.csv").write_text("day;fare\n03/25/2026;12.5\n04/03/2026;1,234\n")
    frame = read_table(tmp_path, times=["day"])
    assert frame["day"].astype(str).tolist() == ["2026-03-25", "2026-04-03"] * 2
    assert frame["fare"].tolist() == [12.5, 1234] * 2
    (tmp_path / "c.csv").write_text("day;fare\n04/03/2026;1\n")
    with pytest.raises(InputError, match=r"c\.csv.*ambiguous"):
        read_table(tmp_path, times=["day"])


@pytest.mark.parametrize("separator", ",;\t")
def test_a_change_of_decimal_mark_is_refused_where_it_leaves_doubt(tmp_path, separator):
    assert read_table(saved(tmp_path, ["12.5", "1.234,5"], separator=separator))["x"].tolist() == [
        12.5,
        1234.5,
    ]
    with pytest.raises(InputError, match=r"'1\.234' is ambiguous.*others a decimal comma"):
        read_table(
            saved(tmp_path, ["12.5", "1.234", "7,25"], separator=separator), on_bad_value=print
        )


def test_a_decimal_comma_in_one_column_explains_the_points_in_another(tmp_path):
    (tmp_path / "t.csv").write_text('miles,fare\n1.234,"12,5"\n980,"7,25"\n')
    assert read_table(tmp_path / "t.csv")["miles"].tolist() == [1234, 980]
    (tmp_path / "t.csv").write_text("miles,fare\n1.234,12\n980,7\n")
    assert read_table(tmp_path / "t.csv")["miles"].tolist() == [1.234, 980]


@pytest.fixture
def fares():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "trip": list("abcdefghij"),
            "fare": random.uniform(50, 90, 10).round(2),
            "stops": [0, 1] * 5,
        }
    )


@pytest.mark.parametrize("extension", ["csv", "parquet"])
@pytest.mark.parametrize(
    "totals",
    [
        lambda fares: {"trip": "Total", "fare": fares.fare.mean()},
        lambda fares: {"trip": "Gesamtergebnis", "stops": 4},
        lambda fares: {"fare": fares.fare.sum()},
        lambda fares: fares.sum().to_dict(),
    ],
)
def test_a_last_row_of_totals_is_refused_with_or_without_a_label(
    tmp_path, fares, totals, extension
):
    frame = pd.concat([fares, pd.DataFrame([totals(fares)])], ignore_index=True)
    getattr(frame, f"to_{extension}")(tmp_path / f"t.{extension}", index=False)
    with pytest.raises(InputError, match=r"row 1[12]: this is a row of totals"):
        read_table(tmp_path / f"t.{extension}")


def test_a_subtotal_is_found_by_a_label_in_a_column_that_is_not_read(tmp_path):
    (tmp_path / "t.csv").write_text(",fare,stops\n0,5,1\nAF Total,5,\n1,6,0\n")
    with pytest.raises(InputError, match="row 3: this is a row of totals"):
        read_table(tmp_path / "t.csv", ["fare", "stops"])


def test_a_brand_called_total_and_a_chance_sum_are_data(tmp_path):
    (tmp_path / "t.csv").write_text(
        "brand,price,n,note\nEsso,5,1,x\nTotal,6,1,\nShell,7,1,\nTotal,5,3,y\n"
    )
    assert len(read_table(tmp_path / "t.csv")) == 4
