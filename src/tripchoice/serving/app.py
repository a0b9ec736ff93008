"""The routes."""

import logging
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json

from tripchoice.errors import FitError, InputError
from tripchoice.serving.board import Board
from tripchoice.serving.bodies import Refusal, json_response
from tripchoice.serving.dispatch import Dispatcher
from tripchoice.serving.guard import Guard, Intake
from tripchoice.serving.live import LiveModel
from tripchoice.serving.metrics import Measured, Metrics
from tripchoice.serving.openapi import document_of
from tripchoice.serving.ranker import Options, options_of
from tripchoice.serving.settings import ServingSettings

log = logging.getLogger(__name__)

_NO_OPTIONS = Options()
_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"
}


def create_app(model: str | Path, settings: ServingSettings | None = None) -> FastAPI:
    """The ASGI app for a saved model, or for a registry's live version. The model is loaded when this returns."""
    return app_for(LiveModel(model, settings or ServingSettings()))


def app_for(live: LiveModel, board: Board | None = None) -> FastAPI:
    """The app around a loaded model. `board` is that of a server with several workers."""
    settings = live.settings
    dispatcher, intake, metrics = Dispatcher(settings), Intake(settings), Metrics(live, board)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with live.following():
            yield
        dispatcher.close()

    app = FastAPIOffline(
        title="tripchoice",
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        static_url="/docs-assets",
    )
    app.openapi = lambda: document_of(live.ranker)  # type: ignore[method-assign]
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(Measured, metrics=metrics)

    # The body's type depends on the live model, so it is checked by the ranker and not by a signature.
    async def rank(request: Request) -> Response:
        try:
            with intake.holding() as sizes:
                content = await intake.read(request, sizes)
                ranker = live.ranker
                options = (
                    options_of(request.query_params)
                    if request.scope["query_string"]
                    else _NO_OPTIONS
                )
                answer = await dispatcher.answer(ranker, content, options)
                return json_response(answer, headers={"X-Model-Version": ranker.version})
        except Refusal as refusal:
            return refusal.response()
        except (InputError, FitError) as error:
            return Refusal("body", str(error)).response()
        except Exception as error:
            # An error's message may quote the body, so only its type and place are logged.
            log.error(
                "%s in /rank\n%s",
                type(error).__name__,
                "".join(traceback.format_tb(error.__traceback__)),
            )
            return json_response(b'{"detail":"The server failed. Its log says where."}', 500)

    async def openapi(_: Request) -> Response:
        return json_response(to_json(await dispatcher.in_thread(app.openapi, heavy=True)))

    app.add_route("/rank", rank, ["POST"])
    app.add_route("/openapi.json", openapi)
    # Routes are tried in order: /rank is the busiest, and FastAPI's own /openapi.json would block the event loop.
    app.router.routes[:] = [*app.router.routes[-2:], *app.router.routes[:-2]]

    @app.get("/health")
    async def health() -> Response:
        return json_response(to_json(live.health()))

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/examples")
    async def examples() -> Response:
        ranker = live.ranker
        searches = await dispatcher.in_thread(lambda: ranker.examples, heavy=True)
        return json_response(to_json({"model": ranker.version, **searches}))

    @app.get("/")
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers=_PAGE_POLICY)

    @app.get("/docs")
    async def docs() -> Response:
        return FileResponse(_PAGE / "docs.html")

    app.mount("/page", StaticFiles(directory=_PAGE))
    return app
