"""The OpenAPI document. It is made for the live model, since each model has its own columns."""

from importlib.metadata import version
from typing import Annotated, Any, Literal, NotRequired
from weakref import WeakKeyDictionary

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from tripchoice.serving.ranker import MOST_REASONS, MOST_SHOWN, USUAL_REASONS, Ranker
from tripchoice.serving.settings import MAX_NESTING, ServingSettings

_REFUSALS = {
    "400": "The body is not JSON, or is nested too deep.",
    "408": "The body did not arrive in time.",
    "413": "The body is too large, or has too many offers.",
    "415": "The body is compressed.",
    "422": "A field is missing or malformed, a currency has no rate, or no offer is possible.",
    "429": "Too many large requests are waiting.",
}
_QUERY = {
    "reasons": (
        {
            "anyOf": [
                {"type": "boolean"},
                {"type": "integer", "minimum": 0, "maximum": MOST_REASONS},
            ]
        },
        f"Add each offer's main reasons: true for {USUAL_REASONS}, or how many.",
    ),
    "show": (
        {"type": "integer", "minimum": 1, "maximum": MOST_SHOWN},
        "Mark as `shown` the offers of each search, at most so many, that win the most bookings.",
    ),
    "value": (
        {"type": "string"},
        "With `show`: the field of each offer, such as a commission, to maximise in place of bookings.",
    ),
    "office": (
        {"type": "string"},
        "For Amadeus offers, and log rows without one: the office that searched.",
    ),
    "searched_at": (
        {"type": "string"},
        "For the same: when, such as 2026-03-05T22:42:43Z. The default is now.",
    ),
}
_documents: WeakKeyDictionary[Ranker, dict[str, Any]] = WeakKeyDictionary()


class Problem(TypedDict):
    detail: str
    field: Annotated[str, Field(examples=["offers[3].price"])]


class Health(TypedDict):
    status: Annotated[
        Literal["ok", "stale", "degraded"],
        Field(
            description="`stale` while the live version will not load, `degraded` while a worker is down."
        ),
    ]
    model: str
    family: str
    registry_version: int | None
    workers: NotRequired[
        Annotated[int, Field(description="How many answer, if there are several.")]
    ]


def document_of(ranker: Ranker) -> dict[str, Any]:
    if ranker not in _documents:
        _documents[ranker] = _describe(ranker, ranker.settings)
    return _documents[ranker]


def _describe(ranker: Ranker, settings: ServingSettings) -> dict[str, Any]:
    request, answer = ranker.types()
    kinds = {"request": request, "answer": answer, "problem": Problem, "health": Health}
    schemas, definitions = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(kind)) for name, kind in kinds.items()],
        ref_template="#/components/schemas/{model}",
    )

    def content(name: str, **more: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schemas[name, "validation"], **more}}}

    def problems(reasons: dict[str, str]) -> dict[str, Any]:
        return {
            status: {"description": why, **content("problem")} for status, why in reasons.items()
        }

    def operation(
        summary: str, ok: dict[str, Any], guarded: bool = True, **more: Any
    ) -> dict[str, Any]:
        responses = {"200": {"description": "Success.", **ok}} | more.pop("responses", {})
        if guarded and settings.token:
            responses |= problems({"401": "The token is missing or wrong."})
            more["security"] = [{"token": []}]
        return {"summary": summary, "responses": responses, **more}

    # This document needs no token, and an example can hold levels and quantiles of the training data.
    # The docs page fetches one when it is given the token.
    example = {} if settings.token else {"example": ranker.examples["searches"][0]["body"]}
    rank = operation(
        "Rank the offers of a search",
        content("answer"),
        operationId="rank",
        description=f"At most {settings.max_offers:,} offers, {settings.max_body_mb:g} MB and {MAX_NESTING} levels.",
        parameters=[
            {"name": name, "in": "query", "schema": _QUERY[name][0], "description": _QUERY[name][1]}
            for name in ranker.options
        ],
        requestBody={"required": True, **content("request", **example)},
        responses=problems(_REFUSALS),
    )
    text = {"text/plain": {"schema": {"type": "string"}}}
    anything = {"application/json": {"schema": {"type": "object"}}}
    tokens = (
        {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
        if settings.token
        else {}
    )
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "tripchoice",
            "version": version("tripchoice"),
            "description": f"Serving `{ranker.family}`, model `{ranker.version}`.",
        },
        "paths": {
            "/rank": {"post": rank},
            "/health": {
                "get": operation(
                    "The model being served", content("health"), False, operationId="health"
                )
            },
            "/metrics": {
                "get": operation("Metrics for Prometheus", {"content": text}, operationId="metrics")
            },
            "/examples": {
                "get": operation("Searches to try", {"content": anything}, operationId="examples")
            },
        },
        "components": {"schemas": definitions["$defs"], **tokens},
    }
