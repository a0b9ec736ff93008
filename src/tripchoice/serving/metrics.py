"""What Prometheus reads. No label holds anything that a caller wrote."""

from collections.abc import Iterator
from time import perf_counter

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tripchoice.serving.live import LiveModel

_PATHS = {"/", "/rank", "/health", "/metrics", "/examples"}
_SECONDS = (0.001, 0.002, 0.003, 0.004, 0.006, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self, live: LiveModel) -> None:
        self.live, self.registry = live, CollectorRegistry()
        self.requests = Counter(
            "tripchoice_requests", "Requests answered.", ["path", "status"], registry=self.registry
        )
        self.seconds = Histogram(
            "tripchoice_rank_seconds",
            "Time to answer /rank.",
            buckets=_SECONDS,
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        live = self.live
        about = {key: str(value or "") for key, value in live.health().items() if key != "status"}
        yield InfoMetricFamily("tripchoice_model", "The model being served.", about)
        yield GaugeMetricFamily(
            "tripchoice_model_stale", "1 while the live version will not load.", bool(live.fault)
        )
        yield CounterMetricFamily(
            "tripchoice_model_switches", "Promotions and rollbacks followed.", live.switches
        )
        yield CounterMetricFamily(
            "tripchoice_model_load_failures", "Versions that would not load.", live.failures
        )

    def text(self) -> bytes:
        return generate_latest(self.registry)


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
