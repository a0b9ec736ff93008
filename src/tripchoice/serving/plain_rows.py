"""The usual request, read straight from its bytes into columns, five times as fast as parsing and then checking it.

It takes only values that need no conversion and no refusal. Any other body is left to `RowFormat.read`.
"""

from typing import Annotated, Any

import msgspec

from tripchoice.serving.rows import LARGEST, Columns, Number, Price, RowFormat, Text
from tripchoice.serving.settings import MAX_NESTING

_FOR_MSGSPEC: dict[Any, Any] = {
    Price: Annotated[float, msgspec.Meta(ge=0, le=LARGEST)],
    Number: float | bool | None,
    Text: Text,
}


class PlainRows:
    """Reads a body that has `offers`, up to `most` rows in the format `form`, and nothing else."""

    def __init__(self, form: RowFormat, most: int) -> None:
        self.names = form.names
        self._decoder = _decoder_for(form, most) if all(map(_needs_no_escape, form.names)) else None

    def columns(self, content: bytes) -> Columns | None:
        """Each column's values, or None if the body is not so plain."""
        if self._decoder is None:
            return None
        try:
            rows = self._decoder.decode(content.decode()).offers
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
        may_be_deep = content.count(b"[") + content.count(b"{") - len(rows) >= MAX_NESTING
        if may_be_deep:
            return None
        by_column = zip(*map(msgspec.structs.astuple, rows), strict=True)
        return dict(zip(self.names, map(list, by_column), strict=True))


def _needs_no_escape(name: str) -> bool:
    """msgspec takes no other key."""
    return name.isprintable() and not {'"', "\\"} & set(name)


def _decoder_for(form: RowFormat, most: int) -> msgspec.json.Decoder[Any]:
    fields = {f"column_{at}": name for at, name in enumerate(form.names)}
    types = [(field, *_type_and_default(form, name)) for field, name in fields.items()]
    row: Any = msgspec.defstruct("Row", types, rename=fields, kw_only=True, gc=False)
    rows: Any = Annotated[list[row], msgspec.Meta(min_length=1, max_length=most)]
    body: Any = msgspec.defstruct("Body", [("offers", rows)], forbid_unknown_fields=True)
    return msgspec.json.Decoder(body)


def _type_and_default(form: RowFormat, name: str) -> tuple[Any, Any]:
    default = msgspec.NODEFAULT if name in form.required else None
    return _FOR_MSGSPEC[form.kind_of(name)], default
