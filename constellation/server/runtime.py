"""The asyncio shell around a Cluster. It supplies turns and the time, and holds replies until they are durable."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

import structlog

from constellation.core.cluster import Cluster
from constellation.core.ledger.commits import Changes
from constellation.server.group_commit import GroupCommit
from constellation.server.wakeup import Wakeup
from orbit_api.model.scaling import Autoscaler
from orbit_api.primitives.errors import OrbitError

_TURN_S = 0.01
_LONG_STEP_S = 0.05
_LEAST_JUMP_S = 5.0
_PAUSE_S = 0.001  # One pass of the loop is too little for a gRPC call, which takes several.

T = TypeVar("T")

log = structlog.get_logger()


class ClockJumped(Exception):
    """The wall clock jumped, and the ledger's times were shifted. Timers in memory are wrong, so the term restarts."""

    def __init__(self, by_s: float) -> None:
        self.by_s = by_s


class Runtime:
    def __init__(self, cluster: Cluster, writer: GroupCommit | None, wall_clock: Callable[[], float]) -> None:
        self.cluster = cluster
        self._writer = writer
        self._work = asyncio.Event()
        self._work.set()
        self._scheduling = asyncio.Lock()
        self._committed = Wakeup()
        self._stepped = Wakeup()
        self._loop = asyncio.get_running_loop()
        self._wall_clock = wall_clock
        self._started_s = cluster.read.now_s
        self._epoch_s = wall_clock() - self._loop.time()
        self._ending: OrbitError | None = None
        cluster.follow(self._on_commit)
        cluster.log_with(_log_scaling, lambda fault: log.error("the scheduler has set work aside", fault=fault))

    def now_s(self) -> float:
        """The wall clock, carried forward by the monotonic one until it is seen to have jumped."""
        return self._epoch_s + self._loop.time()

    async def durable(self, index: int | None = None) -> None:
        """Waits until the current ledger is durable and this process is confirmed as leader. Call it before replying.

        An earlier `index` only needs to be durable, because history stays true under any leader.
        """
        self._check_not_over()
        if self._writer:
            await self._writer.durable(self.cluster.read.index if index is None else index, confirm=index is None)

    async def writable(self) -> None:
        """Waits until the journal can take more, and advances the ledger's clock. Call it before any change."""
        self._check_not_over()
        if self._writer:
            await self._writer.writable()
        self.cluster.advance(self.now_s())

    async def next_commit(self) -> None:
        self._check_not_over()
        await self._committed.wait()

    async def scheduled(self, done: Callable[[], bool] = lambda: False) -> None:
        """Waits until the scheduler has nothing left to try, or `done()`."""
        while self._work.is_set() and not done():
            self._check_not_over()
            await self._stepped.wait()

    def holding_scheduler(self) -> AbstractAsyncContextManager[None]:
        """Pauses the scheduler, so that it sees the whole of a batch that is admitted over several turns."""
        return self._scheduling

    async def in_turns(self, items: Iterable[T], turn_s: float = _TURN_S) -> AsyncIterator[list[T]]:
        """Yields the items in lists that each take one turn, and lets other calls and the scheduler run in between."""
        taken, turn_ends_s = [], self._loop.time() + turn_s
        for item in items:
            taken.append(item)
            if self._loop.time() > turn_ends_s:
                yield taken
                await asyncio.sleep(_PAUSE_S)
                self._check_not_over()
                taken, turn_ends_s = [], self._loop.time() + turn_s
        yield taken

    def close(self, cause: OrbitError | None = None) -> None:
        """Makes current and future waiters raise an error. That includes the scheduler, which ends the term."""
        self._ending = self._ending or cause or OrbitError("this process is stopping, or no longer leads")
        self._work.set()
        self._committed.notify_all()
        self._stepped.notify_all()

    async def run_scheduler(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._work.wait()
            await self.writable()
            async with self._scheduling:
                self._check_not_over()
                turn_ends_s = loop.time() + _TURN_S
                while (more := self.cluster.step(self.now_s())) and loop.time() < turn_ends_s:
                    pass
            if not more:
                self._work.clear()
            self._stepped.notify_all()
            if loop.time() > turn_ends_s + _LONG_STEP_S:
                await self._catch_up()
            await asyncio.sleep(_PAUSE_S if more else 0)

    async def run_clock(self) -> None:
        was_holding_back = False
        while True:
            if abs(jump_s := self._wall_clock() - self.now_s()) > _LEAST_JUMP_S:
                self._epoch_s += jump_s
                self.cluster.follow_clock(self.now_s(), jump_s, self._started_s)
                await self.durable()
                raise ClockJumped(jump_s)
            self.cluster.tick(self.now_s())
            self._work.set()
            if (holds_back := self.cluster.read.totals().holds_back_evictions) and not was_holding_back:
                log.warning(
                    "most nodes are silent at once, so none is evicted; `orbit delete node --force` gives one up"
                )
            was_holding_back = holds_back
            await asyncio.sleep(self.cluster.timing.tick_s)

    async def _catch_up(self) -> None:
        """Lets the calls that waited for a long step be answered, so that none waits for the next step as well.

        They wait for the journal too, whose thread would otherwise have to share the interpreter with the scheduler.
        """
        await self.durable(self.cluster.read.index)
        await asyncio.sleep(_TURN_S)

    def _check_not_over(self) -> None:
        self.cluster.check_sound()
        if self._ending:
            raise copy.copy(self._ending)

    def _on_commit(self, _: Changes) -> None:
        self._work.set()
        self._committed.notify_all()


def _log_scaling(autoscaler: Autoscaler, decision: str) -> None:
    log.info("changed", by=f"Autoscaler {autoscaler.name}", changes=[f"Mission {autoscaler.mission_key}: {decision}"])
