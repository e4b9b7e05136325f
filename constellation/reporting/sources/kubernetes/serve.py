"""Runs the reporter: its view of the cluster, and a Reporter for each plane."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial

import structlog

from constellation.reporting.reporter import Reporter, plane_gauges
from constellation.reporting.sources.kubernetes.source import KubernetesSource, ReporterSettings
from orbit_api.transport.channel import open_async_channel
from orbit_api.transport.grpc_server import check_listen, first_failure, stop_signals
from orbit_api.transport.kubernetes.client import ApiClient
from orbit_api.transport.kubernetes.kubeconfig import find_access
from orbit_api.transport.metrics import Gauge

_FIRST_LIST_S = 5.0

log = structlog.get_logger()


async def serve(settings: ReporterSettings) -> None:
    """Reports until SIGTERM or Ctrl-C. Raises OrbitError if it cannot start."""
    if settings.http:
        check_listen(settings.http, protected=settings.insecure or bool(settings.certs))
    with stop_signals() as stop:
        async with AsyncExitStack() as stack:
            access = find_access(settings.kubeconfig, settings.context)
            api = await stack.enter_async_context(aclosing(ApiClient(access)))
            source = KubernetesSource(api, settings, settings.advertised_context or access.context)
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


async def _report(source: KubernetesSource, reporters: Sequence[Reporter], stop: asyncio.Event) -> None:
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
