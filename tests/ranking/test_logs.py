"""`rank` on search logs gives what the server gives."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from choice_data import as_sets, logit_choices
from fastapi.testclient import TestClient

from tripchoice import MultinomialLogit, find_layout
from tripchoice.errors import CurrencyError, DataWarning, InputError
from tripchoice.flights.simulator import SimulatorSettings, simulate_logs, simulate_sessions
from tripchoice.serving.app import create_app
from tripchoice.serving.settings import ServingSettings

WORLD = {"markets": 4, "days": 2}
RATES = {"USD": 0.9, "GBP": 1.2}
RATE_OPTIONS = ["--rate", "USD=0.9", "--rate", "GBP=1.2"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "mnl.model"
    sessions = simulate_sessions(SimulatorSettings(sessions=150, **WORLD))
    MultinomialLogit().fit(find_layout("flights").sets(sessions)).save(path)
    return path


@pytest.fixture(scope="module")
def client(model):
    with TestClient(create_app(model, ServingSettings(rates=RATES))) as client:
        yield client


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    paths = simulate_logs(
        tmp_path_factory.mktemp("logs"), SimulatorSettings(sessions=6, **WORLD), "csv"
    )
    rows = pd.read_csv(paths["searches"], dtype=str, keep_default_na=False)
    return rows[rows.search_id.isin(rows.search_id.unique()[:8])]


def served(client, log):
    """The answers to a request for each search."""
    answers = []
    for _, search in log.groupby("search_id"):
        response = client.post(
            "/rank", json={"offers": search.astype({"price": float}).to_dict("records")}
        )
        assert response.status_code == 200, response.text
        answers.append(pd.DataFrame(response.json()["offers"], search.index))
    return pd.concat(answers).loc[log.index]


def assert_same(ranked, answers):
    np.testing.assert_allclose(ranked.probability, answers.probability, rtol=1e-6)
    assert ranked["rank"].astype(int).tolist() == answers["rank"].tolist()


@pytest.mark.parametrize("shuffled", [False, True])
def test_our_own_log_is_ranked_as_over_http(rank, model, client, log, any_block_size, shuffled):
    log = log.sample(frac=1, random_state=0) if shuffled else log
    log.assign(agent="007").to_csv("log.csv", index=False)
    ranked = rank(model, "log.csv")
    assert_same(ranked, served(client, log))
    assert ranked[log.columns].to_numpy().tolist() == log.to_numpy().tolist()
    assert (set(ranked.agent), set(ranked.rejected)) == ({"007"}, {""})


def test_a_log_keeps_its_meaning_in_parquet(rank, model, client, log):
    log.to_csv("log.csv", index=False)
    typed = pq.read_table(rank(model, "log.csv", out="typed.parquet"))
    assert typed["price"].to_pylist() == log.price.astype(float).tolist()
    pq.write_table(typed.select(list(log)), "log.parquet")
    assert_same(rank(model, "log.parquet"), served(client, log))


def test_searches_that_reuse_an_id_stay_apart(rank, model, client, log, any_block_size):
    Path("days").mkdir()
    hours_apart = pd.Timestamp("2026-03-02") + pd.to_timedelta(
        log.groupby("search_id").ngroup(), "h"
    )
    log = log.assign(searched_at=hours_apart.astype(str))
    for number, (_, search) in enumerate(log.groupby("search_id")):
        search.assign(search_id="1").to_csv(f"days/{number}.csv", index=False)
    assert_same(rank(model, "days"), served(client, log))


def test_a_log_layout_maps_other_columns(rank, model, client, log):
    theirs = log.assign(od=log.origin + log.destination).drop(
        columns=["origin", "destination", "offer_id"]
    )
    theirs.rename(columns={"price": "Fare", "outbound_flights": "Legs"}).to_csv(
        "log.csv", index=False, sep=";"
    )
    Path("mine.yaml").write_text(
        "{route_column: od, columns: {price: Fare, outbound_flights: Legs}}"
    )
    assert_same(rank(model, "log.csv", "--search-layout", "mine.yaml"), served(client, log))


def test_a_log_needs_no_more_than_a_request_does(rank, model, client, log):
    bare = log.drop(columns=["offer_id", "office", "searched_at"])
    bare.to_csv("log.csv", index=False)
    assert_same(rank(model, "log.csv"), served(client, bare))


def test_bad_rows_keep_their_place_and_say_why(rank, model, client, log):
    odd = log.copy()
    odd.loc[0, "price"] = "0"
    odd.loc[1, "outbound_arrival"] = "soon"
    lines = odd.to_csv(index=False).splitlines()
    lines[3] = "half,a,row"
    Path("log.csv").write_text("\n".join(lines))
    with pytest.warns(DataWarning, match=f"3 of {len(log)} offers are rejected"):
        ranked = rank(model, "log.csv")
    assert (ranked.probability[:3] == 0).all() and (ranked["rank"][:3] != "1").all()
    assert (
        "price" in ranked.rejected[0]
        and "outbound_arrival" in ranked.rejected[1]
        and ranked.rejected[2]
    )
    assert_same(ranked[3:], served(client, log[3:]))


def test_a_log_in_another_currency_is_converted_or_refused(rank, model, client, log):
    dollars = log.assign(currency="USD")
    dollars.to_csv("log.csv", index=False)
    with pytest.raises(CurrencyError, match="--rate USD"):
        rank(model, "log.csv")
    assert_same(rank(model, "log.csv", *RATE_OPTIONS), served(client, dollars))


def test_a_log_with_no_possible_offer_is_refused(rank, model, log):
    log.assign(price="0").to_csv("log.csv", index=False)
    with pytest.raises(InputError, match="No offer can be ranked"):
        rank(model, "log.csv")
    assert not Path("ranked.csv").exists()


def test_a_model_of_another_table_cannot_rank_a_log(rank, log):
    MultinomialLogit().fit(as_sets(logit_choices(50))).save("other")
    log.to_csv("log.csv", index=False)
    with pytest.raises(InputError, match="not trained on sessions from `tripchoice match`"):
        rank("other", "log.csv", "--search-layout", "standard")


def test_amadeus_responses_are_ranked_as_over_http(rank, model, client, real_data, any_block_size):
    responses = [
        json.loads(path.read_text())
        for path in sorted(real_data.glob("formats/flight_offers_search_v2*.json"))
    ]
    responses.append(
        {
            "data": json.loads(
                gzip.decompress((real_data / "formats/flight_offers_250.json.gz").read_bytes())
            )
        }
    )
    responses = [
        response | {"searched_at": "2019-01-01 10:00", "search_id": 1} for response in responses
    ]
    Path("log.jsonl").write_text(
        "\n".join(map(json.dumps, [{"errors": [{"status": 500}]}, *responses]))
    )
    with pytest.warns(DataWarning, match="offers are rejected"):
        ranked = rank(model, "log.jsonl", *RATE_OPTIONS)
    answers = [
        offer
        for response in responses
        for offer in client.post("/rank", json=response).json()["data"]
    ]
    assert ranked.rejected[0] == "the response is an error"
    np.testing.assert_allclose(
        ranked.probability[1:], [float(offer["choiceProbability"]) for offer in answers]
    )
    assert ranked.offer_id[1:].tolist() == [offer["id"] for offer in answers]
