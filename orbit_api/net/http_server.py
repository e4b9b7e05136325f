"""What --http serves: metrics, health checks and any pages, all read-only."""

import itertools
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric as Family
from prometheus_client.utils import floatToGoString

from orbit_api.net.callers import READERS
from orbit_api.net.http_site import listening
from orbit_api.net.local_accounts import Place
from orbit_api.net.metrics import Gauge, Histogram, Metric
from orbit_api.net.tls.certs import Certs
from orbit_api.net.tls.handshake import ServerTls
from orbit_api.primitives.address import host_of, is_loopback
from orbit_api.primitives.errors import OrbitError
from orbit_api.primitives.version import VERSION

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_OPEN_PATHS = ("/healthz", "/readyz")  # A kubelet's probe has no certificate.
_FOR_PROGRAMS = ("/metrics", "/endpoints/")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

log = structlog.get_logger()


class HttpServer:
    """With certificates it serves HTTPS, and every path but the health checks needs a certificate that may read.

    Without certificates, `local_caller` checks each request for a page. Metrics and endpoints are not checked, because
    programs under other accounts read them.
    """

    def __init__(
        self,
        certs: Certs | None,
        metrics: Callable[[], Iterable[Metric]],
        is_ready: Callable[[], bool] = lambda: True,
        constellation: str = "",
        local_caller: Callable[[Place, Place], object] = lambda _caller, _server: None,
    ) -> None:
        self._read_metrics = metrics
        self._is_ready = is_ready
        self._local_caller = local_caller
        self._tls = ServerTls(certs, constellation) if certs else None
        self._is_local = True
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.app = web.Application(middlewares=[self._guard])
        self.app.add_routes(
            [web.get("/metrics", self._metrics), *(web.get(path, self._health) for path in _OPEN_PATHS)]
        )

    @asynccontextmanager
    async def serving(self, address: str) -> AsyncIterator[str]:
        """Serves while the context is open. Yields the URL, with the port that was bound."""
        self._is_local = is_loopback(address)
        runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=1)
        async with listening(runner, address, self._tls.https_context() if self._tls else None) as port:
            url = f"{'https' if self._tls else 'http'}://{host_of(address)}:{port}"
            log.info("serving http", url=url)
            yield url

    def collect(self) -> Iterator[Family]:
        build = Gauge("orbit_build_info", "The version of Orbit that this process runs.", {(VERSION,): 1}, ("version",))
        return map(_family_of, (build, *self._read_metrics()))

    async def _metrics(self, _: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(self._registry), headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    async def _health(self, request: web.Request) -> web.Response:
        is_well = request.path == "/healthz" or self._is_ready()
        return web.Response(text="ok\n" if is_well else "standing by\n", status=200 if is_well else 503)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in _OPEN_PATHS:
                self._check_caller(request)
        except OrbitError as error:
            raise web.HTTPForbidden(text=f"{error}\n") from None
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    def _check_caller(self, request: web.Request) -> None:
        if not self._tls:
            # Prevents DNS rebinding: another site could read this page by pointing its own name at loopback.
            if self._is_local and not is_loopback(re.sub(r"(:[0-9]+)?$", ":0", request.host, count=1)):
                raise OrbitError("it is served on loopback, so ask for it by a loopback address or as localhost")
            if not request.path.startswith(_FOR_PROGRAMS):
                caller, server = (request.get_extra_info(end, ("::", 0))[:2] for end in ("peername", "sockname"))
                self._local_caller(caller, server)
            return
        connection = request.get_extra_info("ssl_object")
        if not connection or not (certificate := connection.getpeercert(binary_form=True)):
            raise OrbitError("this needs a client certificate")
        caller = self._tls.caller(ssl.DER_cert_to_PEM_cert(certificate).encode())
        if caller.role not in READERS:
            raise OrbitError(f"{caller} may not read")


def _family_of(metric: Metric) -> Family:
    if isinstance(metric, Histogram):
        histograms = HistogramMetricFamily(metric.name, metric.help, labels=metric.labels)
        for labels, counts in metric.counts.items():
            buckets = zip(map(floatToGoString, metric.bounds), itertools.accumulate(counts), strict=True)
            histograms.add_metric(labels, list(buckets), metric.sums[labels])
        return histograms
    kind = CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
    family = kind(metric.name, metric.help, labels=metric.labels)
    for labels, value in metric.values.items():
        family.add_metric(labels, value)
    return family
