"""From a request's bytes to checked values, and the refusals on the way."""

from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json
from starlette.responses import Response

from tripchoice.serving.settings import MAX_NESTING, ServingSettings

_TYPES = ("str", "int", "float", "bool")


class Refusal(Exception):
    """A 4xx answer that names the field at fault."""

    def __init__(
        self, field: str, why: str, status: int = 422, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(f"{field}: {why}")
        self.field, self.status, self.headers = field, status, headers

    def response(self) -> Response:
        return json_response(
            to_json({"detail": str(self), "field": self.field}), self.status, self.headers
        )


def json_response(
    content: bytes, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    return Response(content, status, headers, media_type="application/json")


def parse(body: bytes, settings: ServingSettings) -> Any:
    """NaN is read as a number, because that is how Python's `json` writes a DataFrame's missing values."""
    if len(body) > settings.max_values and sum(map(body.count, b",[{")) > settings.max_values:
        raise Refusal(
            "body", f"it has over {settings.max_values:,} JSON values, the limit. Send less.", 413
        )
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        if "recursion limit" in str(error):
            raise Refusal(
                "body", f"it is nested over {MAX_NESTING} deep, the limit.", 400
            ) from None
        raise Refusal("body", f"it is not JSON in UTF-8: {error}.", 400) from None


def listed(items: Any, field: str, most: int) -> list[Any]:
    """The offers or searches of a request, counted before any is read."""
    if not isinstance(items, list) or not items:
        raise Refusal(field, "it must be a list of one or more objects.")
    if len(items) > most:
        raise Refusal(
            field, f"it has {len(items):,} items, and the limit is {most:,}. Send fewer.", 413
        )
    return items


def without_blanks(row: Any) -> Any:
    """Blank cells arrive as null, as NaN from pandas, or as '' from a CSV reader."""
    if not isinstance(row, dict):
        return row
    return {key: value for key, value in row.items() if value == value and value not in (None, "")}


def list_of(row_type: Any) -> TypeAdapter[Any]:
    """Checking stops at the first bad row."""
    rows: Any = Annotated[list[row_type], Field(fail_fast=True)]
    return TypeAdapter(rows)


def validated(adapter: TypeAdapter[Any], value: Any, field: str) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
    path = field
    for step in fault["loc"]:
        if not isinstance(value, list if isinstance(step, int) else dict) or (
            path != field and step in _TYPES
        ):
            break  # what is left names a member of a union
        path += f"[{step}]" if isinstance(step, int) else f".{step}"
        value = value[int(step)] if isinstance(value, list) else value.get(step)
    why = (
        "it is missing or blank"
        if fault["type"] == "missing"
        else fault["msg"].removeprefix("Value error, ")
    )
    raise Refusal(path.lstrip(".") or "body", f"{why.replace('Input should', 'it must')}.")
