"""Keeps sending one plane the latest state. A report that fails is dropped, since the next report replaces it."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress

import grpc
import structlog

from orbit_api.net.backoff import Backoff
from orbit_api.net.metrics import Gauge
from orbit_api.net.protocol import versioned
from orbit_api.net.status import calling
from orbit_api.primitives.errors import OrbitError
from orbit_api.v1.fleet_pb2 import RegisterRequest
from orbit_api.v1.fleet_pb2_grpc import FleetPlaneStub

Dial = Callable[[str], grpc.aio.Channel]
_LEAST_DEADLINE_S = 1.0
_FIRST_RETRY_S = 0.2

log = structlog.get_logger()


class Reporter:
    def __init__(
        self, address: str, dial: Dial, latest: Callable[[], Awaitable[RegisterRequest]], period_s: float
    ) -> None:
        self.address = address
        self._dial = dial
        self._latest = latest
        self._period_s = period_s
        self._hurry = asyncio.Event()
        self._channel = dial(address)
        self._backoff = Backoff(_FIRST_RETRY_S, period_s, jitter=0.5)
        self._said_farewell = False
        self.is_lost = False

    def hurry(self) -> None:
        """Sends the next report early, unless the plane is unreachable."""
        if not self.is_lost:
            self._hurry.set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while True:
                started_s = loop.time()
                self._hurry.clear()
                await self._report(await self._latest())
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(started_s + self._interval_s()):
                        await self._hurry.wait()
        finally:
            await self._channel.close()

    def _interval_s(self) -> float:
        """The time between reports.

        Never above the period, even in an outage, and jittered to spread a fleet's load.
        """
        if not self.is_lost:
            return self._period_s * random.uniform(0.9, 1)
        return self._backoff.next_s()

    async def _report(self, report: RegisterRequest) -> None:
        retired = report.summary.retired
        if retired and self._said_farewell:
            return
        try:
            with calling(self.address):
                deadline_s = max(self._period_s / 2, _LEAST_DEADLINE_S)
                await versioned(FleetPlaneStub(self._channel)).Register(report, timeout=deadline_s)
        except OrbitError as error:
            if not self.is_lost:
                log.warning("fleet plane lost; work goes on without it", plane=self.address, cause=str(error))
            self.is_lost = True
            # A new channel connects at once, without the old channel's backoff, and reads renewed certificates.
            await self._channel.close()
            self._channel = self._dial(self.address)
            return
        if self.is_lost:
            log.info("fleet plane is back", plane=self.address)
        self.is_lost = False
        self._backoff.reset()
        self._said_farewell = retired


def plane_gauges(reporters: Iterable[Reporter]) -> Iterator[Gauge]:
    heard: dict[tuple[str, ...], float] = {(each.address,): not each.is_lost for each in reporters}
    yield Gauge("orbit_plane_reached", "Whether a plane took the last report.", heard, ("plane",))
