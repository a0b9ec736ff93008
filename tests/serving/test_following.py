"""Promotions and rollbacks, and what an operator sees."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving_support import metric, until

from tripchoice.errors import InputError
from tripchoice.lifecycle.registry import Registry
from tripchoice.serving import live


@pytest.fixture
def registry(served_models, tmp_path):
    registry = Registry(tmp_path / "registry")
    registry.promote(registry.add(served_models["mnl"]))
    registry.add(served_models["shortest"])
    return registry


def test_no_request_is_dropped_across_a_promotion_and_a_rollback(running, registry, offers):
    first, second = (registry.describe(number)["digest"] for number in (1, 2))
    body, answers, stop = (
        {"offers": [offer | {"office": "PRIVATE"} for offer in offers]},
        [],
        threading.Event(),
    )
    with running(registry.folder) as client, ThreadPoolExecutor(4) as pool:

        def call():
            while not stop.is_set():
                answers.append(client.post("/rank", json=body).raise_for_status().json())

        callers = [pool.submit(call) for _ in range(4)]
        try:
            for version, then in [
                (first, lambda: registry.promote(2)),
                (second, registry.rollback),
                (first, stop.set),
            ]:
                until(
                    lambda version=version: (
                        {answer["model"] for answer in answers[-8:]} == {version}
                    )
                )
                then()
        finally:
            stop.set()
        for caller in callers:
            caller.result()
        assert (
            client.post(
                "/rank", json={"offers": [body["offers"][0] | {"price": "PRIVATE"}]}
            ).status_code
            == 422
        )
        assert metric(client, "tripchoice_requests_total", path="/rank", status="200") == len(
            answers
        )
        assert metric(client, "tripchoice_rank_seconds_count") == len(answers) + 1
        assert metric(client, "tripchoice_model_switches_total") == 2
        assert metric(client, "tripchoice_model_info", model=first, registry_version="1") == 1
    by_version = defaultdict(set)
    for answer in answers:
        by_version[answer["model"]].add(round(answer["offers"][0]["probability"], 9))
    assert (
        len(by_version[first]) == len(by_version[second]) == 1
        and by_version[first] != by_version[second]
    )
    assert second in client.log and "PRIVATE" not in client.log


@pytest.mark.parametrize("damaged", ["versions/2/model.model", "registry.json"])
def test_the_old_model_stays_until_the_new_one_loads(
    damaged, client_of, registry, offers, monkeypatch
):
    monkeypatch.setattr(live, "_RETRY_SECONDS", 0.02)
    client = client_of(registry.folder, poll_seconds=0.01)
    registry.promote(2)
    whole = (file := registry.folder / damaged).read_bytes()
    file.write_bytes(whole[:40])
    with client:
        until(lambda: client.get("/health").raise_for_status().json()["status"] == "stale")
        assert (
            client.post("/rank", json={"offers": offers}).json()["model"]
            == registry.describe(1)["digest"]
        )
        assert (
            metric(client, "tripchoice_model_stale")
            == metric(client, "tripchoice_model_load_failures_total")
            == 1
        )
        file.write_bytes(whole)
        until(lambda: client.get("/health").json()["status"] == "ok")
        assert (
            client.post("/rank", json={"offers": offers}).json()["model"]
            == registry.describe(2)["digest"]
        )


def test_there_must_be_a_model_to_start_with(client_of, served_models, tmp_path):
    with pytest.raises(InputError, match="no such model file"):
        client_of(tmp_path / "missing")
    with pytest.raises(InputError, match="not a registry"):
        client_of(tmp_path)
    Registry(tmp_path).add(served_models["shortest"])
    with pytest.raises(InputError, match="no live version"):
        client_of(tmp_path)
