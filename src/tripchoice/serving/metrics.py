"""What Prometheus reads. No label holds anything that a caller wrote."""

from collections.abc import Iterable, Iterator
from functools import partial
from time import perf_counter

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tripchoice.serving.board import Board
from tripchoice.serving.live import LiveModel

_PATHS = {"/", "/rank", "/health", "/metrics", "/examples"}
_SECONDS = (0.001, 0.002, 0.003, 0.004, 0.006, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """Of the whole server, whichever of its workers is asked."""

    def __init__(self, live: LiveModel, board: Board | None = None) -> None:
        self.live, self.board, self.registry = live, board, CollectorRegistry()
        own = None if board else self.registry
        self.requests = Counter(
            "tripchoice_requests", "Requests answered.", ["path", "status"], registry=own
        )
        self.seconds = Histogram(
            "tripchoice_rank_seconds", "Time to answer /rank.", buckets=_SECONDS, registry=own
        )
        if board:
            MultiProcessCollector(self.registry, str(board.folder))
        else:
            ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        health = self.live.health()
        switches, failures = self.live.counts()
        about = {key: str(health[key] or "") for key in ("model", "family", "registry_version")}
        yield InfoMetricFamily("tripchoice_model", "The model being served.", about)
        yield GaugeMetricFamily(
            "tripchoice_model_stale",
            "1 while the live version will not load.",
            health["status"] == "stale",
        )
        yield CounterMetricFamily(
            "tripchoice_model_switches", "Promotions and rollbacks followed.", switches
        )
        yield CounterMetricFamily(
            "tripchoice_model_load_failures", "Versions that would not load.", failures
        )
        yield GaugeMetricFamily(
            "tripchoice_workers", "Processes that answer.", health.get("workers", 1)
        )
        if self.board:
            yield from _of_each_process(self.board)

    def text(self) -> bytes:
        return generate_latest(self.registry)


def _of_each_process(board: Board) -> Iterable[Metric]:
    """A sum of the workers' CPU time would fall when one is replaced, so each has a label."""
    families: dict[str, Metric] = {}
    for number, seat in board.at_work().items():
        for own in ProcessCollector(pid=partial(str, seat.pid), registry=None).collect():
            family = families.setdefault(own.name, Metric(own.name, own.documentation, own.type))
            for sample in own.samples:
                family.add_sample(sample.name, {"worker": str(number)}, sample.value)
    return families.values()


class Measured:
    """Counts every answer, refusals included."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                path = scope["path"] if scope["path"] in _PATHS else "other"
                self.metrics.requests.labels(path, message["status"]).inc()
                if path == "/rank":
                    self.metrics.seconds.observe(perf_counter() - started)
            await send(message)

        await self.app(scope, receive, counting)
