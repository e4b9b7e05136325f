"""Runs the reporter: a Reflector for each of four kinds of object, and a Reporter for each plane."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from constellation.reporting.encoder import ReportEncoder
from constellation.reporting.inventory import Identity, check_identity
from constellation.reporting.reporter import Reporter, Reports, plane_gauges
from constellation.reporting.sources.kubernetes.inventory import inventory_of
from constellation.reporting.sources.kubernetes.objects import Json, read_node, read_pod, read_quota
from constellation.reporting.sources.kubernetes.reflector import Reflector, connect
from orbit_api.frozen import Labels
from orbit_api.transport.channel import open_async_channel
from orbit_api.transport.grpc_server import check_listen, first_failure, stop_signals
from orbit_api.transport.metrics import Gauge
from orbit_api.transport.tls.certs import Certs

_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_FIRST_LIST_S = 5.0

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class ReporterSettings:
    name: str
    kubeconfig: Path | None
    context: str
    planes: Sequence[str]
    labels: Labels
    team_label: str
    report_every_s: float
    max_unready_percent: int
    certs: Certs | None
    http: str
    insecure: bool

    def __post_init__(self) -> None:
        check_identity(self.name, self.labels)


class _Namespace(NamedTuple):
    uid: str
    team: str


class _KubernetesSource:
    def __init__(self, http: Any, settings: ReporterSettings) -> None:
        self._settings = settings
        self._nodes = Reflector(http, "nodes", read_node)
        self._pods = Reflector(http, "pods", read_pod, _UNFINISHED)
        self._quotas = Reflector(http, "resourcequotas", read_quota)
        self._namespaces = Reflector(http, "namespaces", self._read_namespace)
        self.reflectors: list[Reflector[Any]] = [self._nodes, self._pods, self._quotas, self._namespaces]
        self._identity = Identity(name=settings.name, epoch=time.time_ns() // 1000, labels=settings.labels)
        self._encoder = ReportEncoder()

    @property
    def trouble(self) -> str:
        return next((each.trouble for each in self.reflectors if each.trouble), "")

    async def latest(self) -> Reports:
        async with self._encoder.lock:
            namespaces = self._namespaces.items
            if system := namespaces.get("kube-system"):
                self._identity = replace(self._identity, id=system.uid)
            teams = {name: each.team for name, each in namespaces.items()}
            count = partial(inventory_of, trouble=self.trouble, max_unready_percent=self._settings.max_unready_percent)
            nodes, pods, quotas = (list(each.items.values()) for each in self.reflectors[:3])
            return await self._encoder.write(await asyncio.to_thread(count, nodes, pods, quotas, teams), self._identity)

    def _read_namespace(self, namespace: Json) -> _Namespace:
        metadata = namespace["metadata"]
        return _Namespace(
            metadata["uid"], metadata.get("labels", {}).get(self._settings.team_label) or metadata["name"]
        )


async def serve(settings: ReporterSettings) -> None:
    """Reports until SIGTERM or Ctrl-C. Raises OrbitError if it cannot start."""
    if settings.http:
        check_listen(settings.http, protected=settings.insecure or bool(settings.certs))
    with stop_signals() as stop:
        async with AsyncExitStack() as stack:
            source = _KubernetesSource(
                await stack.enter_async_context(connect(settings.kubeconfig, settings.context)), settings
            )
            dial = partial(open_async_channel, certs=settings.certs)
            reporters = [Reporter(address, dial, source.latest, settings.report_every_s) for address in settings.planes]

            def gauges() -> Iterator[Gauge]:
                yield Gauge("orbit_view_stale", "Whether its view of the cluster is stale.", {(): bool(source.trouble)})
                yield from plane_gauges(reporters)

            if settings.http:
                from orbit_api.transport.http_server import HttpServer

                await stack.enter_async_context(HttpServer(settings.certs, gauges).serving(settings.http))
            try:
                await _report(source, reporters, stop)
            except ExceptionGroup as failures:
                raise first_failure(failures) from None
    log.info("stopped")


async def _report(source: _KubernetesSource, reporters: Sequence[Reporter], stop: asyncio.Event) -> None:
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(reflector.run()) for reflector in source.reflectors]
        # A first report that was degraded for a moment's listing would stand for a whole period.
        until_s = time.monotonic() + _FIRST_LIST_S
        while source.trouble and time.monotonic() < until_s and not stop.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        log.info("reporting", planes=[each.address for each in reporters], trouble=source.trouble)
        tasks += [group.create_task(reporter.run()) for reporter in reporters]
        await stop.wait()
        for task in tasks:
            task.cancel()
