"""`rank` on tables of sessions."""

import json
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from choice_data import COLUMNS, logit_choices
from python_calamine import CalamineWorkbook
from support import run
from typer.testing import CliRunner

from tripchoice import MultinomialLogit, load_model
from tripchoice.choice.sets import Layout
from tripchoice.cli import app
from tripchoice.errors import CurrencyError, DataWarning, InputError
from tripchoice.ranking import files
from tripchoice.tables import read_table

TRAINING = logit_choices(300).assign(person=lambda frame: frame.session // 6, currency="EUR")
FRAME = TRAINING[TRAINING.session < 36].drop(columns=["chosen", "person"])
ODD = {
    "Phone No": "+33123456",
    "code": "1E5",
    "Tier ": "-VIP",
    "agent": "007",
    "version": "1.10",
    "country": "NA",
    "note": '1+1, "or" so\nit says ',
    "ticket": "12345678901234567890123",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "mnl.model"
    MultinomialLogit().fit(
        Layout(
            **COLUMNS, price="price", panel="person", currency="currency", engineered=False
        ).sets(TRAINING)
    ).save(path)
    return path


@pytest.fixture(scope="module")
def expected(model):
    return pd.Series(load_model(model).predict_proba(FRAME), FRAME.index)


def records(path):
    """As another program would read them."""
    if path.endswith(".parquet"):
        return pq.read_table(path).to_pylist()
    if path.endswith(".jsonl"):
        return [json.loads(line) for line in Path(path).read_text().splitlines()]
    if path.endswith(".xlsx"):
        header, *rows = (
            CalamineWorkbook.from_path(path)
            .get_sheet_by_index(0, load_merged_cells=False)
            .to_python()
        )
        return [dict(zip(header, row, strict=True)) for row in rows]
    return pd.read_csv(
        path, dtype=str, keep_default_na=False, sep="\t" if ".tsv" in path else ","
    ).to_dict("records")


@pytest.mark.parametrize("out", ["o.csv", "o.tsv.gz", "o.parquet", "o.jsonl", "o.xlsx"])
@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
def test_unused_columns_come_back_as_given(rank, model, expected, source, out):
    frame = FRAME.assign(**ODD).rename(columns={"price": "PRICE"})
    frame.to_csv(source, index=False) if source == "in.csv" else frame.to_parquet(source)
    rank(model, source, out=out)
    rows = records(out)
    assert list(rows[0]) == [*frame.columns, "probability", "rank"]
    assert all({name: row[name] for name in ODD} == ODD for row in rows)
    np.testing.assert_allclose([float(row["probability"]) for row in rows], expected)
    if out == "o.xlsx":
        assert b"<f" not in zipfile.ZipFile(out).read("xl/worksheets/sheet1.xml")
    if out == "o.csv":
        assert read_table(out).Tier[0] == "-VIP"


def test_an_index_and_repeated_headers_come_back(rank, model):
    FRAME.assign(a="x", b="y").rename(columns={"a": "note", "b": "note"}).to_csv("in.csv")
    rank(model, "in.csv")
    given, ranked = (Path(name).read_text().splitlines() for name in ("in.csv", "ranked.csv"))
    assert [line.rsplit(",", 2)[0] for line in ranked] == given
    assert records(rank(model, "in.csv", out="o.parquet"))[0]["note.1"] == "y"


def test_plain_numbers_get_a_type_that_fits_the_whole_file(rank, model, any_block_size):
    def ending_in(last):
        return ["1"] * (len(FRAME) - 1) + [last]

    extra = {
        "seats": ending_in(""),
        "tax": ending_in("2.5"),
        "zip": ending_in("01234"),
        "web": "True",
    }
    FRAME.assign(**extra, price=FRAME.price.map("{:.2f}".format)).to_csv("in.csv", index=False)
    rows = records(rank(model, "in.csv", out="o.parquet"))
    assert [rows[0][name] for name in [*extra, "price"]] == [1, 1.0, "1", True, FRAME.price[0]]
    assert [rows[-1][name] for name in extra] == [None, 2.5, "01234", True]


def test_parquet_keeps_its_types(rank, model, any_block_size):
    table = pa.Table.from_pandas(FRAME, preserve_index=False)
    odd = {
        "legs": ["AF1", "KL2"],
        "tax": Decimal("1.10"),
        "id": 2**62 + 1,
        "text": "12",
        "when": pd.Timestamp(0, tz="CET"),
    }
    for name, value in odd.items():
        table = table.append_column(name, pa.array([None] + [value] * (len(table) - 1)))
    pq.write_table(table, "in.parquet")
    ranked = pq.read_table(rank(model, "in.parquet", out="o.parquet"))
    assert ranked.drop_columns(["probability", "rank"]).equals(pq.read_table("in.parquet"))


def test_a_users_rank_and_probability_are_never_overwritten(rank, model, expected):
    FRAME.assign(Rank="gold", probability="high").to_csv("in.csv", index=False)
    with pytest.warns(DataWarning, match="The new column is called 'predicted_"):
        ranked = rank(model, "in.csv")
    assert (set(ranked.Rank), set(ranked.probability)) == ({"gold"}, {"high"})
    np.testing.assert_allclose(ranked.predicted_probability.astype(float), expected)
    assert (
        ranked.predicted_rank.astype(int).tolist()
        == expected.groupby(FRAME.session).rank(ascending=False).tolist()
    )


@pytest.mark.parametrize("order", ["adjacent", "shuffled", "one row late"])
def test_sessions_are_ranked_whole_wherever_their_rows_lie(
    rank, model, expected, any_block_size, monkeypatch, order
):
    rows = {
        "adjacent": FRAME,
        "shuffled": FRAME.sample(frac=1, random_state=0),
        "one row late": FRAME.iloc[np.roll(FRAME.index, -1)],
    }[order]
    if order == "adjacent":
        monkeypatch.delattr(files, "score_on_disk")
    rows.to_csv("in.csv", index=False)
    ranked = rank(model, "in.csv")
    assert ranked.session.astype(int).tolist() == rows.session.tolist()
    np.testing.assert_allclose(ranked.probability, expected[rows.index])


@pytest.mark.parametrize("by", ["person", "session"])
def test_tasks_numbered_within_each_person_are_sessions(rank, model, expected, any_block_size, by):
    tasks = FRAME.assign(person=FRAME.session // 6, session=FRAME.session % 6 + 1).sort_values(
        by, kind="stable"
    )
    tasks.to_csv("in.csv", index=False)
    np.testing.assert_allclose(rank(model, "in.csv").probability, expected[tasks.index])


@pytest.mark.parametrize("days", [2, 9])
def test_daily_files_that_each_number_their_sessions_stay_apart(
    rank, model, expected, any_block_size, days
):
    Path("days").mkdir()
    for day, rows in FRAME.groupby(FRAME.session // (36 // days)):
        rows.assign(session=rows.session - rows.session.min()).to_csv(
            f"days/{day}.csv", index=False
        )
    ranked = rank(model, "days")
    assert ranked.session.astype(int).max() == 36 // days - 1
    np.testing.assert_allclose(ranked.probability, expected)


def test_a_day_without_choices_is_no_part_of_one_with_them(rank, model, expected, any_block_size):
    Path("days").mkdir()
    new = FRAME[FRAME.session >= 18]
    TRAINING[TRAINING.session < 18].drop(columns="person").to_csv("days/1.csv", index=False)
    new.assign(session=new.session - 18).to_csv("days/2.csv", index=False)
    np.testing.assert_allclose(rank(model, "days").probability, expected)


def test_partitions_that_share_out_a_session_stay_together(rank, model, expected, any_block_size):
    FRAME.assign(row=FRAME.index).to_parquet("parts", partition_cols=["carrier"], index=False)
    ranked = rank(model, "parts")
    assert ranked.carrier.tolist() == FRAME.carrier[ranked.row.astype(int)].tolist()
    np.testing.assert_allclose(ranked.probability, expected[ranked.row.astype(int)])


def test_a_column_that_only_a_later_file_has_is_kept(rank, model, any_block_size):
    Path("days").mkdir()
    FRAME[FRAME.session < 20].to_csv("days/1.csv", index=False)
    FRAME[FRAME.session >= 20].assign(cabin="J").to_csv("days/2.csv", index=False)
    assert rank(model, "days").cabin.tolist() == np.where(FRAME.session < 20, "", "J").tolist()


def test_another_currency_is_converted_or_refused(rank, model, expected, any_block_size):
    in_yen = FRAME.session == 35
    prices = FRAME.price.where(~in_yen, FRAME.price * 160)
    FRAME.assign(price=prices, currency=np.where(in_yen, "JPY", "EUR")).to_csv(
        "in.csv", index=False
    )
    with pytest.raises(CurrencyError, match="--rate JPY"):
        rank(model, "in.csv")
    ranked = rank(model, "in.csv", "--rate", f"jpy={1 / 160}")
    np.testing.assert_allclose(ranked.probability, expected)
    assert ranked.price.astype(float).tolist() == prices.tolist()


@pytest.mark.parametrize(
    "command",
    [["explain"], ["what-if", "scenario.yaml", "--by", "carrier"]],
    ids=lambda words: words[0],
)
def test_the_analyses_take_rates_and_an_encoding_too(rank, model, command):
    def answer(source, *options):
        words = [command[0], str(model), source, *command[1:], "--out", "o.csv", *options]
        CliRunner().invoke(app, words, catch_exceptions=False)
        return pd.read_csv("o.csv").select_dtypes("number").drop(columns="price", errors="ignore")

    Path("scenario.yaml").write_text("changes: [{where: {carrier: AF}, price_percent: -10}]")
    FRAME.to_csv("euros.csv", index=False)
    FRAME.assign(price=FRAME.price * 100, currency="RUB", city="Москва").to_csv(
        "r.csv", index=False, encoding="cp1251"
    )
    pd.testing.assert_frame_equal(
        answer("r.csv", "--rate", "RUB=0.01", "--encoding", "cp1251"), answer("euros.csv")
    )


def test_an_impossible_offer_is_last(rank, model):
    FRAME.assign(price=FRAME.price.mask(FRAME.index == 0, -100)).to_csv("in.csv", index=False)
    with pytest.warns(DataWarning, match="1 of .* offers are impossible"):
        ranked = rank(model, "in.csv")
    assert (ranked.probability[0], int(ranked["rank"][0])) == (0, (FRAME.session == 0).sum())


def test_a_named_encoding_is_read(rank, model):
    FRAME.assign(city="Москва").to_csv("in.csv", index=False, encoding="cp1251")
    assert set(rank(model, "in.csv", "--encoding", "cp1251").city) == {"Москва"}


def test_a_blank_id_is_named_by_its_row(rank, model, any_block_size):
    FRAME.assign(session=FRAME.session.astype(str).mask(FRAME.index == 99)).to_csv(
        "in.csv", index=False
    )
    with pytest.raises(InputError, match="'session' is blank in row 100"):
        rank(model, "in.csv")


def test_a_workbook_on_a_full_disk_gives_one_line(rank, model):
    full = (
        "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)); from tripchoice.cli import main; main()"
    )
    for rows in (FRAME[:4], FRAME):  # the disk fills when the workbook is packed, and before
        rows.to_csv("in.csv", index=False)
        done = run(
            sys.executable, "-B", "-c", full, "rank", model, "in.csv", "--out", "o.xlsx", ok=False
        )
        assert done.stderr.count("\n") == 1 and "free space" in done.stderr
        assert [path.name for path in Path().iterdir()] == ["in.csv"]
