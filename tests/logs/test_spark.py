"""Two real executors, each in a JVM of its own, reached both directly and by Spark Connect."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from choice_data import as_sets, choose, logit_choices
from s3_server import free_ports
from support import need_program
from typer.testing import CliRunner

from tripchoice import (
    MultinomialLogit,
    SparkSettings,
    fit_on_spark,
    load_model,
    make_model,
    rank_spark_frame,
    rank_table,
)
from tripchoice.cli import app
from tripchoice.errors import InputError, TripchoiceError
from tripchoice.flights.logs import (
    ExtractSettings,
    MatchSettings,
    extract_logs,
    match_files,
    match_logs,
)
from tripchoice.flights.logs.extract import open_engine
from tripchoice.models.logit import blocks, on_spark
from tripchoice.ranking import rank_file
from tripchoice.remote import as_path
from tripchoice.spark import executors
from tripchoice.spark.settings import open_spark
from tripchoice.tables import read_table, write_table

pytest.importorskip("pyspark")
pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
OPTIONS = {
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.cores.max": 2,
    "spark.locality.wait": 0,
    "spark.sql.shuffle.partitions": 2,
    "spark.sql.adaptive.enabled": False,
    "spark.sql.codegen.wholeStage": False,
    # Sessions of Spark Connect would each start Python workers and compile code of their own.
    "spark.sql.artifact.isolation.enabled": False,
    "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
    "spark.connect.grpc.binding.address": "127.0.0.1",
}


@pytest.fixture(scope="module")
def cluster(s3):
    """The active session, whose executors inherit the way to the S3 server."""
    from tripchoice.spark.session import start_spark

    need_program("java")
    port = {"spark.connect.grpc.binding.port": free_ports(1)[0]}
    spark = start_spark("local-cluster[2,1,1024]", OPTIONS | port)
    yield spark
    spark.stop()


@pytest.fixture(scope="module")
def connect(cluster):
    return f"sc://127.0.0.1:{cluster.conf.get('spark.connect.grpc.binding.port')}"


@pytest.fixture
def both_executors_work(cluster):
    def tasks_done():
        listed = cluster.sparkContext._jsc.sc().statusStore().executorList(True)
        every = map(listed.apply, range(listed.size()))
        return {one.id(): one.completedTasks() for one in every if one.id() != "driver"}

    before = tasks_done()
    yield
    assert sum(done > before.get(name, 0) for name, done in tasks_done().items()) == 2


def tripchoice(*words):
    CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_the_logit_is_that_of_one_machine(connect, s3, tmp_path, monkeypatch, both_executors_work):
    """With enough blocks to be sampled, in two jobs and several sendings, and with a column that is held."""
    monkeypatch.setattr(blocks, "_ROWS_PER_BLOCK", 150)
    monkeypatch.setattr(on_spark, "_CELLS_PER_JOB", 2_000)
    monkeypatch.setattr(executors, "_BYTES_PER_SENDING", 100_000)
    frame = logit_choices(800).assign(flat=1.0, person=lambda rows: rows["session"] // 4)
    write_table(frame, f"{s3}/spark/offers.parquet")
    train = ["train", f"{s3}/spark/offers.parquet", "--model", "mnl", "--session", "session"]
    train += ["--choice", "chosen", "--features", "price,flat,duration", "--panel", "person"]
    with pytest.warns(match="flat"):
        tripchoice(*train, "--out", tmp_path / "here")
        tripchoice(*train, "--out", tmp_path / "there", "--spark-master", connect)
    here, there = (load_model(tmp_path / name).summary() for name in ("here", "there"))
    assert "clustered_std_error" in there
    pd.testing.assert_frame_equal(there, here, rtol=1e-9)


def test_unbooked_searches_are_fitted_jointly_too(cluster):
    frame = logit_choices(300)
    frame.loc[frame["session"] % 3 == 0, "chosen"] = 0
    sets = as_sets(frame, context=[], no_purchase=True)
    fixed = {"fixed": {"booking:dissimilarity": 1.0}, "demand_controls": False}
    here, there = MultinomialLogit(**fixed).fit(sets), fit_on_spark(MultinomialLogit(**fixed), sets)
    pd.testing.assert_frame_equal(there.summary(), here.summary(), rtol=1e-9)
    with pytest.raises(InputError, match="Only a pooled `mnl`"):
        fit_on_spark(make_model("boosted"), sets)


def test_ranks_are_those_of_one_machine(connect, s3, tmp_path, monkeypatch, both_executors_work):
    monkeypatch.setattr("tripchoice.ranking.blocks.BLOCK_ROWS", 300)
    monkeypatch.setattr("tripchoice.ranking.sessions.BLOCK_ROWS", 300)
    frame = logit_choices(200)
    model = make_model("rf", trees=3).fit(as_sets(frame, context=[]))
    expected = rank_table(model, frame)
    model.save(f"{s3}/spark/model")
    write_table(frame, offers := f"{s3}/spark/new.csv")
    rank_file(model, offers, tmp_path / "here.csv")
    out = f"{s3}/spark/ranked.csv"
    tripchoice("rank", f"{s3}/spark/model", offers, "--out", out, "--spark-master", connect)
    assert as_path(out).read_bytes() == (tmp_path / "here.csv").read_bytes()

    write_table(frame.assign(price=frame["price"] * 1000), tmp_path / "cents.csv")
    with pytest.raises(InputError, match="price"):
        rank_file(model, tmp_path / "cents.csv", tmp_path / "no.csv", spark=SparkSettings())

    with open_spark(SparkSettings(master=connect)) as spark:
        shuffled = pa.Table.from_pandas(frame.reset_index().sample(frac=1), preserve_index=False)
        ranked = rank_spark_frame(model, spark.createDataFrame(shuffled)).toArrow().sort_by("index")
    np.testing.assert_allclose(ranked["probability"], expected["probability"], rtol=1e-6)


def test_a_chooser_named_on_one_row_keeps_the_session_whole(connect):
    frame = logit_choices(300).assign(who=lambda rows: rows["session"] % 20)
    frame["kind"] = frame.groupby("session").cumcount().astype(str)
    frame = choose(frame, 4 * (frame["kind"] == (frame["who"] % 2).astype(str)))
    sets = as_sets(
        frame[frame["session"] < 200], features=["price", "kind"], context=[], history=["who"]
    )
    model = MultinomialLogit().fit(sets)
    assert "kind_last_by_who" in model.design_.names
    later = frame[frame["session"] >= 200].reset_index()
    later["who"] = later["who"].where(later["chosen"] > 0)
    with open_spark(SparkSettings(master=connect)) as spark:
        offers = spark.createDataFrame(pa.Table.from_pandas(later, preserve_index=False))
        ranked = rank_spark_frame(model, offers).toArrow().sort_by("index")
    np.testing.assert_allclose(ranked["probability"], model.predict_proba(later), rtol=1e-6)


def test_an_absent_connect_server_is_named_without_its_token():
    address = f"sc://127.0.0.1:{free_ports(1)[0]}/;use_ssl=false;token=PRIVATE"
    with pytest.raises(TripchoiceError, match="does not answer") as refusal:
        open_spark(SparkSettings(master=address)).__enter__()
    assert "PRIVATE" not in str(refusal.value)


def tangle(bookings, searches, folder):
    """Reuse ids, give some searches two pages and a user, leave some bookings only dates, and partition them."""
    rows = read_table(bookings, text=["booked_at", "outbound_departure", "inbound_departure"])
    rows["booking_id"] = pd.factorize(rows["booking_id"])[0] % 100
    rows["name"] = rows.index % 2
    for name in ("outbound_departure", "inbound_departure"):
        rows.loc[::3, name] = rows[name].str[:10]
    rows.loc[::3, ["outbound_flights", "inbound_flights", "price"]] = None
    rows.to_parquet(folder, partition_cols=["office"])
    offers = pd.read_csv(searches / "2026-03-03.csv")
    offers["search_id"] = pd.factorize(offers["search_id"])[0] % 7
    offers["searched_at"] = pd.to_datetime(offers["searched_at"]) + pd.to_timedelta(
        offers["offer_id"] // 20 * 9, "s"
    )
    offers["user_id"] = offers.index // 150
    offers.to_csv(searches / "2026-03-03.csv", index=False)
    return folder


def test_connect_and_s3_give_the_same_bytes_as_duckdb(
    crowded, connect, s3, tmp_path, both_executors_work
):
    searches = shutil.copytree(crowded["searches"], tmp_path / "day [1]")
    with min(searches.iterdir()).open("a") as file:
        file.write("a short row\n" + "x," * 13 + "x\n")
    bookings = tangle(crowded["bookings"], searches, tmp_path / "bookings")
    root = as_path(f"{s3}/spark/logs")
    for file in filter(Path.is_file, searches.iterdir()):
        (root / "day [1]" / file.name).upload(file)
    searches = root / "day [1]"
    chosen = {"rates": {"USD": 0.9, "GBP": 1.2}, "unbooked": 0.3, "robot_searches": 5}
    match_files(searches, bookings, tmp_path / "duckdb", match=MatchSettings(**chosen))

    spark = {"engine": "spark", "spark_master": connect}
    extracted = extract_logs(searches, bookings, root / "typed [1]", ExtractSettings(**spark))
    counts = match_logs(extracted.folder, root / "spark", MatchSettings(**spark, **chosen))

    assert counts["matched"] > 270
    sessions = read_table(root / "spark" / "sessions.parquet")
    assert sessions["session_id"].str.endswith("~2").any()
    assert min(counts[name] for name in ("pending", "robots", "repeats", "sampled")) > 0
    assert sessions["chosen"].between(0, 1, "neither").any()
    assert extracted.rows["searches"]["rejected"] == 2
    for file in (tmp_path / "duckdb").glob("[!.]*"):
        folder = (
            extracted.folder if file.name in ("rejects.csv", "extract.json") else root / "spark"
        )
        assert (folder / file.name).read_bytes() == file.read_bytes(), file.name
    assert not [file for file in root.files() if ".partial" in str(file)]


def test_a_shared_file_system_serves_too(cluster, desk, tmp_path):
    desk.write([{"searched_at": "03/04/2026 10:00"}])
    with pytest.raises(InputError, match="ambiguous"):
        desk.match(engine="spark")

    early = {"booked_at": "2026-03-05 05:12"}
    desk.write(bookings=[early | {"booking_id": number} for number in range(5)])
    extract_logs(desk.searches, desk.bookings, tmp_path / "typed")
    with pytest.raises(InputError, match="UTC-05:00"):
        match_logs(tmp_path / "typed", desk.out, MatchSettings(engine="spark"))

    with open_engine(MatchSettings(engine="spark"), tmp_path / "scratch [1]", tmp_path) as engine:
        engine.keep("numbers", "SELECT id FROM range(5)")
        engine.write("SELECT * FROM numbers", "id DESC", tmp_path / "numbers.parquet")
    assert read_table(tmp_path / "numbers.parquet")["id"].tolist() == [4, 3, 2, 1, 0]
