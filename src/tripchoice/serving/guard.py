"""Who may call, and how much they may send."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import compare_digest

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from tripchoice.serving.bodies import Refusal
from tripchoice.serving.settings import ServingSettings

# These hold nothing that the model learnt, and a browser or a load balancer asks for them without a token.
_OPEN = re.compile(r"/(health|docs|openapi\.json|(page|docs-assets)/[\w.-]+)?")
# An address, a name without a dot, or localhost: nothing that a web site could register and point at this machine.
_LOCAL_NAME = re.compile(r"([\d.]+|\[.*\]|[^.]*|(.*\.)?localhost\.?)(:\d+)?", re.IGNORECASE)
_LARGEST_BODIES_HELD = 8


class Guard:
    """With a token, requires it. Without one, answers only under local names, which defeats DNS rebinding."""

    def __init__(self, app: ASGIApp, settings: ServingSettings) -> None:
        self.app = app
        self.token = settings.token and settings.token.get_secret_value().strip().encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal.response() if refusal else self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        if not self.token:
            if _LOCAL_NAME.fullmatch(headers.get("host", "")):
                return None
            return Refusal(
                "Host",
                "serving under a domain name needs an API token. Set TRIPCHOICE_API_TOKEN.",
                403,
            )
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and compare_digest(
            given.strip().encode("latin-1"), self.token
        ):
            return None
        if _OPEN.fullmatch(scope["path"]):
            return None
        is_wrong = scheme.lower() == "bearer" and given.strip()
        why = (
            "this is not the server's API token."
            if is_wrong
            else "send the API token as 'Bearer TOKEN'."
        )
        return Refusal("Authorization", why, 401, {"WWW-Authenticate": "Bearer"})


class Intake:
    """Reads bodies within the limits of size and time, and bounds the memory that all of them hold together."""

    def __init__(self, settings: ServingSettings) -> None:
        self.settings, self._held = settings, 0

    @contextmanager
    def holding(self) -> Iterator[list[int]]:
        """The sizes of one request's chunks, which count until it is answered."""
        sizes: list[int] = []
        try:
            yield sizes
        finally:
            self._held -= sum(sizes)

    async def read(self, request: Request, sizes: list[int]) -> bytes:
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise Refusal("Content-Encoding", "send the body uncompressed.", 415)
        self._check_size(int(request.headers.get("content-length", 0)))
        chunks, size = [], 0
        try:
            async with asyncio.timeout(self.settings.body_seconds):
                async for chunk in request.stream():
                    size += len(chunk)
                    self._check_size(size)
                    self._check_room(size)
                    chunks.append(chunk)
                    sizes.append(len(chunk))
                    self._held += len(chunk)
        except (TimeoutError, ClientDisconnect):
            raise Refusal(
                "body", f"it did not arrive within {self.settings.body_seconds:g} seconds.", 408
            ) from None
        return b"".join(chunks)

    def _check_size(self, size: int) -> None:
        if size > self.settings.max_bytes:
            raise Refusal(
                "body", f"it is over {self.settings.max_body_mb:g} MB, the limit. Send less.", 413
            )

    def _check_room(self, size: int) -> None:
        """Large bodies are turned away first, so that ordinary searches go on."""
        room = _LARGEST_BODIES_HELD * self.settings.max_bytes * (1 if size > 1_000_000 else 2)
        if self._held > max(room, 16_000_000):
            raise Refusal(
                "body", "too many large requests are waiting. Try again.", 429, {"Retry-After": "1"}
            )
