"""Encodings, quotes and partitions: what stands between a file's bytes and its cells."""

import csv
import gzip
import io
import json
import lzma

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tripchoice.errors import InputError
from tripchoice.tables import iter_as_given, iter_table, read_table, table_columns
from tripchoice.tables.formats import open_source

CITIES = {"cp1251": "Москва", "cp1250": "Łódź", "cp1252": "Zürich", "shift_jis": "東京"}


def saved(folder, content, name="t.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("encoding", CITIES)
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.csv.xz", "t.jsonl"])
def test_text_in_a_legacy_encoding_is_refused_until_that_is_named(tmp_path, encoding, name):
    city = CITIES[encoding]
    text = (
        json.dumps({"n": 1, "city": city}, ensure_ascii=False)
        if "json" in name
        else f"n,city\n1,{city}\n"
    )
    compress = {"gz": gzip.compress, "xz": lzma.compress}.get(name[-2:], bytes)
    path = saved(tmp_path, compress(text.encode(encoding)), name)
    with pytest.raises(InputError, match=f"{name} holds text that is not UTF-8.*--encoding"):
        read_table(path)
    assert read_table(path, encoding=encoding)["city"].tolist() == [city]


def test_a_legacy_encoding_matters_only_in_the_header_and_the_columns_read(tmp_path):
    path = saved(tmp_path, "name,n\nMüller,1\nshört\n".encode("cp1252"))
    assert read_table(path, ["n"], on_bad_row=print)["n"].tolist() == [1]
    path = saved(tmp_path, "цена,n\n5,1\n".encode("cp1251"))
    with pytest.raises(InputError, match="not UTF-8"):
        table_columns(path)
    assert table_columns(path, encoding="windows-1251") == ["цена", "n"]


@pytest.mark.parametrize(
    ("name", "line"), [("t.csv", "{}"), ("office=1/t.csv", "{}"), ("t.jsonl", '{{"name": "{}"}}')]
)
def test_names_in_a_legacy_encoding_can_still_be_told_apart(tmp_path, name, line):
    lines = ["name"] * name.endswith("csv") + [
        line.format(person) for person in ("Müller", "Möller", "Müller")
    ]
    source = open_source(saved(tmp_path, "\n".join(lines).encode("cp1252"), name))
    source.opaque = ["name"]
    first, second, third = next(source.batches(["name"])).table["name"].to_pylist()
    assert first == third != second


def test_a_byte_order_mark_outranks_the_setting_and_a_misspelt_setting_is_refused(tmp_path):
    path = saved(tmp_path, "city,n\nŁódź,1\n".encode("utf-8-sig"))
    assert read_table(path, encoding="cp1250")["city"].tolist() == ["Łódź"]
    with pytest.raises(InputError, match="'cp125' is not an encoding"):
        read_table(path, encoding="cp125")


def rows_by_piece(source, pieces):
    """Each row's cells or fault, by its number."""
    rows, above = {}, 0
    for piece in pieces:
        for batch in source.batches(source.header, piece):
            rows |= {
                row + above: list(cells.values())
                for row, cells in zip(batch.rows, batch.table.to_pylist(), strict=True)
            }
            rows |= {row + above: why for row, why in batch.broken}
        above += batch.end
    return [rows[number] for number in sorted(rows)]


CELLS = st.sampled_from(
    ["", "x", "a,b", 'say "hi"', "Fare rules:\nbag, seat, meal", "\n1,a,b\n2,c,d\n3,e,f\n", '",\n"']
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    rows=st.lists(st.tuples(st.just("7"), CELLS, CELLS), min_size=1, max_size=30),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    separator=st.sampled_from(",;^|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    size=st.integers(8, 200),
)
def test_valid_csv_reads_the_same_however_it_is_cut(
    tmp_path_factory, rows, quoting, separator, line_end, size
):
    text = io.StringIO()
    writer = csv.writer(text, quoting=quoting, delimiter=separator, lineterminator=line_end)
    writer.writerows([("id", "one", "two"), *rows])
    source = open_source(
        saved(tmp_path_factory.mktemp("cut"), text.getvalue()), ["id", "one", "two"]
    )
    assert rows_by_piece(source, source.pieces(size)) == list(map(list, rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tripchoice.tables.delimited.BLOCK_BYTES", 4096)
        assert rows_by_piece(source, [None]) == list(map(list, rows))


def test_line_breaks_in_cells_survive_the_blocks_of_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tripchoice.tables.delimited.BLOCK_BYTES", 1 << 18)
    frame = pd.DataFrame(
        {"a": range(30_000), "b": 2, "c": 3, "rules": "Fare rules:\nbag, seat, meal, wifi"}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), frame)


UNCLOSED = "the row has a quote that is not closed"
LINES = {
    "1,a,b": ["1", "a", "b"],
    '2,"x\ny,z",b': ["2", "x\ny,z", "b"],
    '3,a,"Bob': UNCLOSED,
    '"4,a,b': UNCLOSED,
}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(list(LINES)), min_size=1, max_size=20),
    st.sampled_from(["\n", ""]),
    st.integers(8, 80),
)
def test_an_unclosed_quote_costs_only_its_own_row(tmp_path_factory, lines, ending, size):
    lines = ["1,a,b"] * 41 + lines
    source = open_source(
        saved(tmp_path_factory.mktemp("open"), "\n".join(["id,one,two", *lines]) + ending), ["id"]
    )
    for pieces in ([None], source.pieces(size)):
        assert rows_by_piece(source, pieces) == [LINES[line] for line in lines]


@pytest.mark.parametrize("extension", ["parquet", "csv", "csv.gz", "jsonl"])
def test_partition_columns_are_read_and_codes_stay_text(tmp_path, extension):
    for office, booked, fare in [
        ("007", 0, 5),
        ("A%2FB", 1, 6),
        ("__HIVE_DEFAULT_PARTITION__", 1, 7),
    ]:
        path = saved(tmp_path, "", f"office={office}/is_booking={booked}/part-0.{extension}")
        frame = pd.DataFrame({"fare": [fare]})
        if extension == "parquet":
            frame.to_parquet(path)
        elif extension == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            frame.to_csv(path, index=False)
    expected = pd.DataFrame(
        {"fare": [5, 6, 7], "office": ["007", "A/B", None], "is_booking": [0, 1, 1]}
    )
    for frame in (read_table(tmp_path), *iter_table(tmp_path / "office=*/*/*")):
        pd.testing.assert_frame_equal(frame, expected)
    assert read_table(tmp_path, ["Is Booking"])["Is Booking"].tolist() == [0, 1, 1]
    assert read_table(path, ["office", "fare"], text=["office"])["office"].isna().all()


def test_a_folder_in_the_given_path_is_a_column_only_when_asked_for(tmp_path):
    saved(tmp_path, "fare,n\n5,1\n", "seed=1/fare=high/day=3/t.csv")
    assert read_table(tmp_path / "seed=1").to_dict("records") == [{"fare": 5, "n": 1, "day": 3}]
    assert read_table(tmp_path / "seed=1", ["seed", "n"]).to_dict("records") == [
        {"seed": 1, "n": 1}
    ]


def test_cells_come_back_as_given_under_one_header(tmp_path):
    saved(tmp_path, ",Price ,tel,tel,a_b,ab\n0,1E2,+33 1 ,NULL,x,y\n1,5,,,,\n", "a.csv")
    saved(tmp_path, "tel,price,new\n007,7,z\n", "b.csv")
    batches = iter_as_given(tmp_path, ["price"], numbers=["price"], file_names="file", batch_rows=2)
    parsed, (first, second) = zip(*batches, strict=True)
    assert [table["price"].to_pylist() for table in parsed] == [[100, 5], [7]]
    assert [table["file"][0].as_py() for table in parsed] == [
        str(tmp_path / "a.csv"),
        str(tmp_path / "b.csv"),
    ]
    assert (
        first.column_names
        == second.column_names
        == ["", "Price ", "tel", "tel", "a_b", "ab", "new"]
    )
    assert [column[0].as_py() for column in first.columns] == [
        "0",
        "1E2",
        "+33 1 ",
        "NULL",
        "x",
        "y",
        None,
    ]
    assert [column[0].as_py() for column in second.columns] == [
        None,
        "7",
        "007",
        None,
        None,
        None,
        "z",
    ]


def test_padding_is_trimmed_beside_text_that_is_not_ascii(tmp_path):
    (tmp_path / "padded.csv").write_text("id,city\n1,Bern\0\n2,Zürich\n", encoding="utf-8")
    assert read_table(tmp_path / "padded.csv").city.tolist() == ["Bern", "Zürich"]
