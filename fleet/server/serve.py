"""Starts the fleet plane."""

import asyncio
import gc
import itertools
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, aclosing

import structlog

from fleet.core.plane import Plane, PlaneTiming
from fleet.server.access import RULES, local_caller
from fleet.server.metrics import fleet_gauges
from fleet.server.service import SERVICE, FleetService
from fleet.server.turns import Turns
from orbit_api.net.callers import Role
from orbit_api.net.grpc_server import Listener, LocalAccess, check_listen, stop_signals
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.resources import Resources

ReadBudgets = Callable[[], dict[str, Resources]]
_TICK_S = 0.05
_TICKS_A_SEARCH, _TICKS_A_WHOLE_SEARCH = 10, 72_000

log = structlog.get_logger()


async def serve(
    listen: str,
    http: str,
    timing: PlaneTiming,
    read_budgets: ReadBudgets | None,
    certs: Certs | None,
    *,
    insecure: bool,
    allowed_groups: Sequence[str],
    expected: Sequence[str],
) -> None:
    """Serves until SIGTERM or Ctrl-C. Raises OrbitError if it cannot start."""
    for address in filter(None, (listen, http)):
        check_listen(address, protected=insecure or bool(certs))
    if certs:
        from orbit_api.net.tls.identity import check_own

        check_own(certs, Role.PLANE)
    if allowed_groups and (certs or insecure):
        raise InvalidInput("is for plaintext on loopback, and cannot go with --certs or --insecure", "--allow-group")
    local = None if certs or insecure else LocalAccess(local_caller, allowed_groups)
    plane = Plane(timing, time.monotonic(), expected)
    if read_budgets:
        plane.budgets = read_budgets()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, _reload_budgets, plane, read_budgets)
    with stop_signals() as stop:
        async with aclosing(Listener(listen, certs, local=local)) as listener, AsyncExitStack() as stack:
            service = FleetService(plane, turns := Turns())
            listener.add(SERVICE, lambda: service, RULES)
            if http:
                from fleet.server.page.routes import page_routes
                from orbit_api.net.http_server import HttpServer

                http_server = HttpServer(
                    certs,
                    lambda: (*listener.calls.metrics(), service.hint_counts(), *fleet_gauges(plane, time.monotonic())),
                )
                http_server.app.add_routes(page_routes(plane, turns))
                await stack.enter_async_context(http_server.serving(http))
            await listener.start()
            log.info("listening", address=listener.address, tls=bool(certs))
            for tick in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
                plane.tick(time.monotonic())
                _collect_garbage(tick)
                await asyncio.sleep(_TICK_S)
    log.info("stopped")


def _collect_garbage(tick: int) -> None:
    """Collects garbage on a timer.

    Python scans young objects only when their number grows, and each report frees as many objects as it creates.
    Without the timer, the whole fleet would stay young, and every collection would keep callers waiting.
    """
    if tick % _TICKS_A_SEARCH == 0:
        gc.collect(1 if tick % _TICKS_A_WHOLE_SEARCH else 2)


def _reload_budgets(plane: Plane, read_budgets: ReadBudgets | None) -> None:
    if read_budgets is None:
        log.warning("nothing to reload: the plane was started without --budgets")
        return
    try:
        plane.budgets = read_budgets()
    except InvalidInput as error:
        log.error("budgets not reloaded; the old ones stand", cause=str(error))
    else:
        log.info("budgets reloaded", teams=len(plane.budgets))
