"""Malformed input, limits and the token."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support import run

from tripchoice.errors import InputError
from tripchoice.serving.choices import ChoiceRanker
from tripchoice.serving.settings import ServingSettings


def refusal(response):
    assert response.json()["detail"].startswith(response.json()["field"])
    return response.status_code, response.json()["field"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(
            ("price", value)
            for value in ["cheap", None, True, -1, float("nan"), float("inf"), 10**400, [1], ...]
        ),
        ("trip_minutes", 1e300),
        ("trip_minutes", ...),
        ("airline", {"str": "BA"}),
        ("domestic", "perhaps"),
        ("currency", "USD"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_malformed_field_is_named(client, offers, field, value):
    offers[7] = {
        key: given for key, given in (offers[7] | {field: value}).items() if given is not ...
    }
    assert refusal(client.post("/rank", content=json.dumps({"offers": offers}))) == (
        422,
        f"offers[7].{field}",
    )


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", (400, "body")),
        (b'{"offers": [', (400, "body")),
        (b'{"offers": "\xff"}', (400, "body")),
        (b"[" * 100_000, (400, "body")),
        (b"null", (422, "offers")),
        (b'{"ofers": []}', (422, "offers")),
        (b'{"offers": []}', (422, "offers")),
        (b'{"offers": {}}', (422, "offers")),
        (b'{"offers": [7]}', (422, "offers[0]")),
        (b'{"offers": [{}], "reasons": 99}', (422, "reasons")),
        (b'{"data": [{"id": "1"}]}', (422, "data[0].itineraries")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_malformed_body_is_refused(client, content, expected):
    assert refusal(client.post("/rank", content=content)) == expected


def test_session_id_is_for_all_offers_or_none(client, offers):
    offers[0]["session_id"] = "a"
    assert refusal(client.post("/rank", json={"offers": offers})) == (422, "offers[1].session_id")


def test_the_limits_lie_above_real_searches(client, offers):
    assert len(client.post("/rank", json={"offers": offers * 100}).json()["offers"]) == 5_000
    assert refusal(client.post("/rank", json={"offers": [{}] * 5_001})) == (413, "offers")
    assert refusal(client.post("/rank", json={"data": [{}] * 5_001})) == (413, "data")
    assert refusal(client.post("/rank", content=b"[" + b"[]," * 1_100_000 + b"0]")) == (413, "body")
    nested = json.loads("[" * 200 + "]" * 200)
    assert client.post("/rank", json={"offers": offers, "note": nested}).status_code == 200
    assert refusal(client.post("/rank", json={"offers": offers, "note": [nested]})) == (400, "body")


def test_a_large_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(
        (server.base_url.host, server.base_url.port), timeout=60
    ) as connection:
        connection.sendall(
            b"POST /rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: 32000001\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_large_body_of_undeclared_length_is_refused(server, offers):
    assert refusal(server.post("/rank", content=(b" " * 1_000_000 for _ in range(33)))) == (
        413,
        "body",
    )
    assert server.post("/rank", json={"offers": offers}).status_code == 200


def test_bodies_that_never_finish_hold_bounded_memory_for_a_bounded_time(
    client_of, served_models, offers
):
    transport = httpx.ASGITransport(
        client_of(served_models["shortest"], max_body_mb=2, body_seconds=0.3).app
    )

    async def unfinished():
        yield b" " * 1_900_000
        await asyncio.Event().wait()

    async def statuses():
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            stalled = [client.post("/rank", content=unfinished()) for _ in range(12)]
            answers = await asyncio.gather(*stalled, client.post("/rank", json={"offers": offers}))
            return [
                answer.status_code
                for answer in [*answers, await client.post("/rank", content=unfinished())]
            ]

    assert asyncio.run(statuses()) == [408] * 9 + [429] * 3 + [200, 408]


def test_slow_work_holds_up_neither_health_nor_ordinary_searches(client, offers, monkeypatch):
    started, release, answer = threading.Event(), threading.Event(), ChoiceRanker.answer

    def slow(*arguments):
        started.set()
        assert release.wait(60)
        return answer(*arguments)

    monkeypatch.setattr(ChoiceRanker, "answer", slow)
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(client.post, "/rank?reasons=1", json={"offers": offers * 20})
        assert started.wait(60)
        others = [client.get("/health"), client.post("/rank", json={"offers": offers})]
        assert not large.done()
        release.set()
        assert [response.status_code for response in [*others, large.result()]] == [200] * 3


@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_is_refused_even_in_a_column_that_is_not_read(client, offers, depth):
    offers[0]["note"] = "deep"
    body = json.dumps({"offers": offers}).replace('"deep"', "[" * depth + "]" * depth)
    assert refusal(client.post("/rank", content=body)) == (400, "body")


def test_a_failure_is_logged_without_the_body(client, offers, monkeypatch, caplog):
    def failing(self, requests):
        raise KeyError(offers[0]["office"])

    monkeypatch.setattr(ChoiceRanker, "answer_together", failing)
    assert client.post("/rank", json={"offers": offers}).status_code == 500
    assert "KeyError" in caplog.text and offers[0]["office"] not in caplog.text


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "ranker.example"])
def test_any_other_address_than_loopback_needs_a_token(host):
    with pytest.raises(InputError, match="needs an API token"):
        ServingSettings.parse({"host": host}, "serve")
    with pytest.raises(InputError, match="token is blank"):
        ServingSettings.parse({"host": host, "token": " "}, "serve")
    assert ServingSettings.parse({"host": host, "token": "secret"}, "serve").host == host


def test_the_command_says_why_it_cannot_start(server, served_models, tmp_path):
    assert server.base_url.host == "127.0.0.1"
    assert (
        "TRIPCHOICE_API_TOKEN"
        in run("tripchoice", "serve", tmp_path / "none", "--host", "0.0.0.0", ok=False).stderr
    )
    assert (
        "--port"
        in run(
            "tripchoice",
            "serve",
            served_models["shortest"],
            "--port",
            server.base_url.port,
            ok=False,
        ).stderr
    )


def test_the_token_guards_all_that_the_model_knows(client_of, served_models, offers):
    with client_of(served_models["mnl"], token="secret") as client:
        for given, status in {
            "": 401,
            "secret": 401,
            "Bearer secre": 401,
            "Bearer secret": 200,
        }.items():
            headers = {"Authorization": given, "Host": "ranker.example"}
            assert (
                client.post("/rank", json={"offers": offers}, headers=headers).status_code == status
            )
            assert [
                client.get(path, headers=headers).status_code for path in ("/metrics", "/examples")
            ] == [status] * 2
        assert {
            client.get(path).status_code for path in ("/health", "/", "/docs", "/page/page.js")
        } == {200}
        operation = client.get("/openapi.json").json()["paths"]["/rank"]["post"]
        assert (
            operation["security"]
            and "example" not in operation["requestBody"]["content"]["application/json"]
        )


def test_without_a_token_only_local_names_are_answered(client):
    for host, status in {
        "localhost:80": 200,
        "[::1]:80": 200,
        "127.0.0.1": 200,
        "localhost.example": 403,
    }.items():
        assert client.get("/examples", headers={"Host": host}).status_code == status
