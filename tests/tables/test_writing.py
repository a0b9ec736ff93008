import zipfile

import pandas as pd
import pytest

from tripchoice.errors import InputError
from tripchoice.tables import read_table, write_table

FRAME = pd.DataFrame(
    {
        "id": [2**60 + 1, 2, 3],
        "name": ["NA", 'a "b", c\nd', None],
        "fare": [0.1 + 0.2, None, -3.0],
        "seen": pd.to_datetime(["2026-03-04 18:05:01", "2026-03-05 00:00:00", None]),
        "direct": [True, False, True],
    }
)


@pytest.mark.parametrize(
    "name", ["t.csv", "t.tsv", "t.csv.gz", "t.csv.zst", "t.parquet", "t.jsonl", "t.json", "t.xlsx"]
)
def test_what_is_written_reads_back(tmp_path, name):
    write_table(iter([FRAME[:1], FRAME[1:1], FRAME[1:]]), tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name, times=["seen"]), FRAME, rtol=1e-15)


def test_text_never_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"=head": ["=1+1", "@SUM(A1)", "-2+3*A1", "{=A1}", "-12.5", "plain"]})
    write_table(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == [
        "'=head",
        "'=1+1",
        "'@SUM(A1)",
        "'-2+3*A1",
        "{=A1}",
        "-12.5",
        "plain",
    ]
    write_table(frame, tmp_path / "t.xlsx")
    assert b"<f" not in zipfile.ZipFile(tmp_path / "t.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_failure_leaves_the_old_file(tmp_path):
    def frames():
        yield FRAME
        raise RuntimeError

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(RuntimeError):
        write_table(frames(), tmp_path / "t.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="name a file that ends in"):
        write_table(FRAME, tmp_path / "t.doc")
