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


def test_text_that_runs_nothing_reads_back_from_csv(tmp_path):
    frame = pd.DataFrame({"-x": ["-VIP", "+33 1 23 45", "@desk", "--", "+1h"]})
    write_table(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), frame)


def test_a_workbook_keeps_text_whole_or_refuses(tmp_path):
    frame = pd.DataFrame({"note": ["<r>rules</r>", "<r><t>a</t></r>", "=A1", "http://a.example"]})
    write_table(frame, tmp_path / "t.xlsx")
    pd.testing.assert_frame_equal(pd.read_excel(tmp_path / "t.xlsx", engine="calamine"), frame)
    with pytest.raises(InputError, match="at most 32,767 characters"):
        write_table(pd.DataFrame({"note": ["x" * 40_000]}), tmp_path / "t.xlsx")


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.xlsx"])
def test_bytes_are_written_as_hexadecimal_text(tmp_path, name):
    write_table(pd.DataFrame({"key": [b"\xff\x01"]}), tmp_path / name)
    assert read_table(tmp_path / name).key.tolist() == ["ff01"]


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
