"""Runs a reporter as its own process, with a view of Kubernetes or Slurm and a Reporter for each plane."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import structlog

from orbit_api.model.node import AGENT_LABEL
from orbit_api.model.reports import Health, WorkInterface
from orbit_api.net.channel import open_async_channel
from orbit_api.net.grpc_server import check_listen, first_failure, stop_signals
from orbit_api.net.metrics import Gauge
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives.checks import check_text
from orbit_api.primitives.frozen import Labels
from orbit_api.reporting.inventory import Identity, Inventory, check_identity
from orbit_api.reporting.reporter import Reporter, plane_gauges
from orbit_api.v1.fleet_pb2 import RegisterRequest

REASON_LENGTH = 200
_FIRST_VIEW_S = 5.0

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class StandaloneSettings:
    """The flags that every standalone reporter has."""

    name: str
    planes: Sequence[str]
    labels: Labels
    report_every_s: float
    max_unready_percent: int
    certs: Certs | None
    http: str
    insecure: bool
    kept_labels: Sequence[str]
    maintenance: str
    accepts_work: bool

    def __post_init__(self) -> None:
        check_identity(self.name, self.labels)
        check_text(self.maintenance, "--maintenance", longest=REASON_LENGTH)

    @property
    def node_labels(self) -> dict[str, str]:
        """The labels that the reporter adds to every node, so that `orbit run` gets hints for this cluster."""
        return {AGENT_LABEL: "true"} if self.accepts_work else {}

    def identity(self, interface: WorkInterface) -> Identity:
        epoch, takes_work_by = time.time_ns() // 1000, interface if self.accepts_work else ""
        return Identity(name=self.name, epoch=epoch, labels=self.labels, takes_work_by=takes_work_by)


class Source(Protocol):
    @property
    def trouble(self) -> str:
        """Why the view of the cluster may be stale. Empty if it is current."""

    def loops(self) -> Sequence[Coroutine[None, None, None]]:
        """Coroutines that run for ever to keep the view current."""

    async def latest(self) -> RegisterRequest: ...


def degraded_by(inventory: Inventory, maintenance: str, trouble: str) -> Inventory:
    reason = f"maintenance: {maintenance}" if maintenance else trouble
    return replace(inventory, health=Health.DEGRADED, health_reason=reason) if reason else inventory


async def serve(settings: StandaloneSettings, opening: Callable[[], AbstractAsyncContextManager[Source]]) -> None:
    """Reports until SIGTERM or Ctrl-C. Raises OrbitError if it cannot start."""
    if settings.http:
        check_listen(settings.http, protected=settings.insecure or bool(settings.certs))
    with stop_signals() as stop:
        async with AsyncExitStack() as stack:
            source = await stack.enter_async_context(opening())
            dial = partial(open_async_channel, certs=settings.certs)
            reporters = [Reporter(address, dial, source.latest, settings.report_every_s) for address in settings.planes]

            def gauges() -> Iterator[Gauge]:
                yield Gauge("orbit_view_stale", "Whether its view of the cluster is stale.", {(): bool(source.trouble)})
                yield from plane_gauges(reporters)

            if settings.http:
                from orbit_api.net.http_server import HttpServer

                await stack.enter_async_context(HttpServer(settings.certs, gauges).serving(settings.http))
            try:
                await _report(source, reporters, stop)
            except ExceptionGroup as failures:
                raise first_failure(failures) from None
    log.info("stopped")


async def _report(source: Source, reporters: Sequence[Reporter], stop: asyncio.Event) -> None:
    async with asyncio.TaskGroup() as group:
        tasks = list(map(group.create_task, source.loops()))
        # Wait briefly for the first listing, since a degraded first report would stand for a whole period.
        until_s = time.monotonic() + _FIRST_VIEW_S
        while source.trouble and time.monotonic() < until_s and not stop.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        log.info("reporting", planes=[each.address for each in reporters], trouble=source.trouble)
        tasks += [group.create_task(reporter.run()) for reporter in reporters]
        await stop.wait()
        for task in tasks:
            task.cancel()
