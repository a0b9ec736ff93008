"""Two real executors, each in a JVM of its own."""

import shutil

import pandas as pd
import pytest
from support import need_program

from tripchoice.errors import InputError
from tripchoice.flights.logs import (
    ExtractSettings,
    MatchSettings,
    extract_logs,
    match_files,
    match_logs,
)
from tripchoice.tables import read_table

pytest.importorskip("pyspark")
pytestmark = pytest.mark.filterwarnings("ignore::tripchoice.errors.DataWarning")
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SPARK = {
    "engine": "spark",
    "spark_master": "local-cluster[2,1,1024]",
    "spark_options": {
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": 2,
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.adaptive.enabled": False,
        "spark.sql.codegen.wholeStage": False,
    },
}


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


def test_spark_writes_the_same_bytes_as_duckdb(crowded, tmp_path, desk):
    from tripchoice.flights.logs.on_spark import start_spark

    need_program("java")
    searches = shutil.copytree(crowded["searches"], tmp_path / "day [1]")
    with min(searches.iterdir()).open("a") as file:
        file.write("a short row\n" + "x," * 13 + "x\n")
    bookings = tangle(crowded["bookings"], searches, tmp_path / "bookings")
    chosen = {"rates": {"USD": 0.9, "GBP": 1.2}, "unbooked": 0.3, "robot_searches": 5}
    match_files(searches, bookings, tmp_path / "duckdb", match=MatchSettings(**chosen))

    spark = start_spark(MatchSettings(**SPARK))
    try:
        extracted = extract_logs(
            searches, bookings, tmp_path / "typed [1]", ExtractSettings(**SPARK)
        )
        counts = match_logs(extracted.folder, tmp_path / "spark", MatchSettings(**SPARK, **chosen))
        store = spark.sparkContext._jsc.sc().statusStore().executorList(True)
        executors = [store.apply(number) for number in range(store.size())]
        assert (
            len(
                [
                    executor
                    for executor in executors
                    if executor.id() != "driver" and executor.completedTasks()
                ]
            )
            == 2
        )

        desk.write([{"searched_at": "03/04/2026 10:00"}])
        with pytest.raises(InputError, match="ambiguous"):
            desk.match(**SPARK)

        early = {"booked_at": "2026-03-05 05:12"}
        desk.write(bookings=[early | {"booking_id": number} for number in range(5)])
        with pytest.raises(InputError, match="UTC-05:00"):
            desk.match(**SPARK)
    finally:
        spark.stop()

    assert counts["matched"] > 270
    sessions = read_table(tmp_path / "spark" / "sessions.parquet")
    assert sessions["session_id"].str.endswith("~2").any()
    assert min(counts[name] for name in ("pending", "robots", "repeats", "sampled")) > 0
    assert sessions["chosen"].between(0, 1, "neither").any()
    assert extracted.rows["searches"]["rejected"] == 2
    for file in (tmp_path / "duckdb").glob("[!.]*"):
        twin = (
            extracted.folder if file.name in ("rejects.csv", "extract.json") else tmp_path / "spark"
        ) / file.name
        assert twin.read_bytes() == file.read_bytes(), file.name
