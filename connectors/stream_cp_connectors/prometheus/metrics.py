"""What a long-running command tells the outside world, and the port it tells it on."""

import time
from collections.abc import Collection
from contextlib import AbstractContextManager
from http import HTTPStatus

from prometheus_client import CollectorRegistry, disable_created_metrics, generate_latest

from stream_cp.config import Config
from stream_cp.engine import Engine, Results
from stream_cp.engine.open_incidents import open_incidents
from stream_cp_connectors.prometheus.exposition import compile_kernel
from stream_cp_connectors.prometheus.keys import KeyMetrics
from stream_cp_connectors.prometheus.service import ServiceMetrics
from stream_cp_connectors.prometheus.totals import TotalMetrics
from stream_cp_connectors.settings.metrics import MetricsSettings
from stream_cp_connectors.web.live import LivePage
from stream_cp_connectors.web.server import Request, Response, is_loopback, plain, serving

STUCK_SECONDS = 300
# Gauges are read this often, or less if that would take over 1% of the loop's time.
REFRESH_SECONDS = 0.2
REFRESH_SHARE = 0.01
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    """Collects results on the caller's thread and serves them from another.

    Counters start at zero and grow only in `record`, so a restored engine adds nothing to them.
    """

    def __init__(self, settings: MetricsSettings, config: Config) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._address = settings.address()
        self._registry = CollectorRegistry()
        self.service = ServiceMetrics(self._registry)
        self._totals = TotalMetrics(config, self._registry)
        self._keys = KeyMetrics(settings, config)
        # The page shows raw values, so it leaves this machine only when asked to.
        shown = is_loopback(self._address[0]) if settings.page is None else settings.page
        self._page = (
            LivePage(config, self._keys.models, local_only=not settings.page) if shown else None
        )
        self._heartbeat: float | None = None
        self._refresh_due, self._engines = 0.0, 0

    def record(self, results: Results) -> None:
        """Count a batch. Call it once the batch is committed."""
        self._totals.record(results)
        self._keys.record(results)
        if self._page:
            self._page.record(results)

    def refresh(self, engines: Collection[Engine]) -> None:
        """Read the gauges of all engines now held. Call it at every turn of the loop."""
        now = self._heartbeat = time.monotonic()
        if now < self._refresh_due and len(engines) == self._engines:
            return
        started = time.thread_time()
        tables = [engine.keys() for engine in engines]
        self._totals.refresh(engines)
        self._keys.refresh(tables, [each for engine in engines for each in open_incidents(engine)])
        if self._page:
            self._page.refresh(engines, tables)
        pause = min((time.thread_time() - started) / REFRESH_SHARE, 10)
        self._refresh_due, self._engines = now + max(pause, REFRESH_SECONDS), len(engines)

    def serve(self) -> AbstractContextManager[str]:
        """Serve for the length of a `with` block, which is given the base URL."""
        compile_kernel()
        routes = {"/metrics": self._scrape, "/healthz": self._health, "/readyz": self._readiness}
        return serving(*self._address, routes | (self._page.routes if self._page else {}))

    def _scrape(self, _: Request) -> Response:
        return Response([*self._keys.text(), generate_latest(self._registry)], TEXT_FORMAT)

    def _health(self, _: Request) -> Response:
        if self._heartbeat is not None and time.monotonic() - self._heartbeat > STUCK_SECONDS:
            return plain("the event loop is stuck", HTTPStatus.SERVICE_UNAVAILABLE)
        return plain("ok")

    def _readiness(self, _: Request) -> Response:
        if not self.service.ready:
            return plain("not ready", HTTPStatus.SERVICE_UNAVAILABLE)
        return plain("ready")
