import bz2
import gzip
import json
import lzma
import zipfile

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from tripchoice.errors import InputError
from tripchoice.tables import iter_table, read_table, table_columns
from tripchoice.tables.formats import open_source

CLEAN = (
    "trip_id,country,fare,seen\n007,NA,1234.5,2026-03-04 18:05:00\n8,Zürich,,2026-03-25 00:30:00\n"
)
EXPECTED = pd.DataFrame(
    {
        "trip_id": ["007", "8"],
        "country": ["NA", "Zürich"],
        "fare": [1234.5, None],
        "seen": pd.to_datetime(["2026-03-04 18:05", "2026-03-25 00:30"]),
    }
)
ASK = {
    "columns": list(EXPECTED),
    "text": ["trip_id", "country"],
    "numbers": ["fare"],
    "times": ["seen"],
}
SAVED = {
    **{
        name: CLEAN.replace(",", mark)
        for name, mark in {"semicolon": ";", "tab": "\t", "caret": "^", "pipe": "|"}.items()
    },
    "decimal comma": CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
    "thousands": CLEAN.replace("1234.5", '"$1,234.50"'),
    "padding": CLEAN.replace(",", "  , "),
    "header words": CLEAN.replace("trip_id,country", "Trip ID ,COUNTRY"),
    "title": "Fares, by trip\n\nExported: today\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "null": CLEAN.replace(",,", ",NULL,"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "index": "," + CLEAN.replace("\n007", "\n0,007").replace("\n8", "\n1,8"),
    "row names": CLEAN.replace("\n007", "\n0,007").replace("\n8", "\n1,8"),
    "trailing separator": CLEAN.replace(":00\n", ":00,\n"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "day first": CLEAN.replace("2026-03-04", "04/03/2026").replace("2026-03-25", "25/03/2026"),
    "month first": CLEAN.replace("2026-03-04 18:05:00", "3/4/26 6:05 PM").replace(
        "2026-03-25 00:30:00", "3/25/26 12:30 AM"
    ),
    "month names": CLEAN.replace("2026-03-04", "04MAR26").replace("2026-03-25", "March 25 2026"),
    "offsets": CLEAN.replace("18:05:00", "23:35+05:30").replace("25 00:30:00", "24T20:30:00-0400"),
    "serial and epoch": CLEAN.replace("2026-03-04 18:05:00", "46085.7534722").replace(
        "2026-03-25 00:30:00", "1774398600000"
    ),
}


def check(path, **ask):
    pd.testing.assert_frame_equal(read_table(path, **ASK | ask), EXPECTED)


def saved(tmp_path, text, name="t.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, way):
    check(saved(tmp_path, SAVED[way]))


@pytest.mark.parametrize(
    "way", ["semicolon", "caret", "decimal comma", "title", "sep line", "index"]
)
def test_the_header_is_found_without_names_to_look_for(tmp_path, way):
    frame = read_table(saved(tmp_path, SAVED[way]))
    pd.testing.assert_frame_equal(frame.drop(columns="seen"), EXPECTED.drop(columns="seen"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings(tmp_path, encoding):
    check(saved(tmp_path, CLEAN.encode(encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_first_accent_far_down_the_file(tmp_path, encoding):
    path = saved(
        tmp_path, ("city,n\n" + "Nice,1\n" * 40_000 + "Genève,2\nshört\n").encode(encoding)
    )
    bad = []
    assert read_table(path, on_bad_row=bad.append, encoding=encoding)["city"].iloc[-1] == "Genève"
    assert [row.row for row in bad] == [40_003]


def test_compression_folders_and_globs(tmp_path):
    for extension, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        check(saved(tmp_path, module.compress(CLEAN.encode()), f"t.CSV.{extension}"))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    check(tmp_path / "t.zip")
    saved(tmp_path, "", "_SUCCESS")
    assert len(read_table(tmp_path, **ASK)) == 8
    assert len(read_table(tmp_path / "t.CSV.*", **ASK)) == 6


def test_parquet_json_and_workbooks(tmp_path):
    EXPECTED.assign(
        seen=EXPECTED["seen"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ).to_parquet(tmp_path / "t.parquet")
    check(tmp_path / "t.parquet")
    records = json.loads(EXPECTED.to_json(orient="records", date_format="iso"))
    del records[1]["fare"]
    check(saved(tmp_path, "\n".join(map(json.dumps, records)), "t.jsonl"))
    check(saved(tmp_path, json.dumps(records, indent=1), "t.json"))
    with xlsxwriter.Workbook(
        tmp_path / "t.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}
    ) as book:
        book.add_worksheet().write_row(0, 0, ["Notes", "on the export"])
        sheet = book.add_worksheet()
        for row, cells in enumerate(
            [["Fares"], list(EXPECTED), EXPECTED.iloc[0], [8, "Zürich", None, EXPECTED["seen"][1]]]
        ):
            sheet.write_row(row + 1, 1, list(cells))
    check(tmp_path / "t.xlsx")


def test_inference_keeps_codes_and_long_ids(tmp_path):
    text = "zip,flag,sure,id,n,x\n01234,T,TRUE,9007199254740993,1,1\n75000,F,false,,2,NA\n75001,F,true,3,3,2.5\n"
    frame = read_table(saved(tmp_path, text))
    assert list(map(str, frame.dtypes)) == ["str", "str", "bool", "Int64", "int64", "float64"]
    assert frame["id"][0] == 9007199254740993


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("2026-03-04", "04/03/2026").replace("2026-03-25", "05/03/2026"),
            "'04/03/2026' is ambiguous",
        ),
        (SAVED["semicolon"].replace("1234.5", "1.234"), "'1.234' is ambiguous"),
        (CLEAN.replace("1234.5", '"1,234"'), "'1,234' is ambiguous"),
        (
            "Title\n\n" + CLEAN.replace("1234.5", "about 9"),
            "row 4: 'about 9' in column 'fare' is not a number",
        ),
        (
            CLEAN.replace("03-25", "02-30"),
            "row 3: '2026-02-30 00:30:00' in column 'seen' is not a date",
        ),
        (CLEAN + "9,FR", "row 4: the row has 2 fields where the header has 4"),
        (CLEAN + "Total,,1234.5,", "row 4: this is a row of totals"),
        (CLEAN.replace("fare", "fares"), "no column 'fare'. Did you mean 'fares'"),
        (CLEAN.replace("seen", "fare"), "more than one column called 'fare'"),
        ("", "is empty"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read_table(saved(tmp_path, text), **ASK)


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz", "t.json", "t.csv"])
def test_a_damaged_file_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_table(saved(tmp_path, gzip.compress(CLEAN.encode() * 99)[:-20], name), **ASK)


def test_bad_rows_and_values_can_be_counted(tmp_path):
    path, rows, values = saved(tmp_path, "a,b\n1,2\nshort\n\n3,x\n5,6\n7"), [], []
    assert read_table(path, numbers=["b"], on_bad_row=rows.append)["a"].tolist() == [1, 5]
    assert [(bad.row, bad.column) for bad in rows] == [(3, None), (5, "b"), (7, None)]
    frame = read_table(
        path, numbers=["b"], on_bad_row=rows.append, on_bad_value=values.append, row_numbers="id"
    )
    assert (frame["id"].tolist(), frame["b"].isna().tolist(), len(values)) == (
        [0, 2, 3],
        [False, True, False],
        1,
    )


def test_a_stray_quote_swallows_no_other_row(tmp_path):
    path, bad = (
        saved(
            tmp_path, 'a,b,c,name\n1,2,3,"Bob\n4,5,6,Al\n7,8,9,"Di\nand Jo"\n10,11,12,"Ed, Jr"\n'
        ),
        [],
    )
    assert read_table(path, on_bad_row=bad.append)["name"].tolist() == [
        "Al",
        "Di\nand Jo",
        "Ed, Jr",
    ]
    assert [(row.row, row.reason) for row in bad] == [(2, "the row has a quote that is not closed")]


def test_batches_have_one_type_and_one_date_order(tmp_path, monkeypatch):
    """Only the last row shows that `code` is text and that the day comes first."""
    monkeypatch.setattr("tripchoice.tables.delimited.BLOCK_BYTES", 1 << 20)
    path = saved(tmp_path, "code,seen\n" + "1,01/02/2026\n" * 300_000 + "A,13/02/2026\n")
    frames = list(iter_table(path, times=["seen"], batch_rows=120_000))
    assert [len(frame) for frame in frames] == [120_000, 120_000, 60_001]
    assert frames[0].iloc[0].tolist() == ["1", pd.Timestamp("2026-02-01")]
    assert table_columns(path, ["CODE"]) == ["CODE", "seen"]


def test_a_header_alone_gives_one_empty_frame(tmp_path):
    [frame] = iter_table(saved(tmp_path, CLEAN.splitlines()[0]), **ASK)
    assert (len(frame), list(frame)) == (0, list(EXPECTED))


@given(
    st.lists(st.sampled_from(["1,a,b", '2,"x\ny,z",b', "", "short", '3,"""",c']), max_size=60),
    st.integers(8, 80),
)
def test_pieces_read_like_the_whole_file(tmp_path_factory, lines, size):
    path = saved(
        tmp_path_factory.mktemp("pieces"), "\n".join(["id,one,two", *["0,a,b"] * 41, *lines, ""])
    )
    source = open_source(path, ["id"])

    def read(pieces):
        rows, above = [], 0
        for piece in pieces:
            for batch in source.batches(["id", "one"], piece):
                rows += [*zip(batch.rows + above, map(str, batch.table.to_pylist()), strict=True)]
                rows += [(row + above, why) for row, why in batch.broken]
            above += batch.end
        return sorted(rows)

    assert len(source.pieces(size)) > 1
    assert read(source.pieces(size)) == read([None])
    assert len(read([None])) == 41 + len(list(filter(None, lines)))
