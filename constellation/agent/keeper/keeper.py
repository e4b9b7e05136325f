"""Runs one capsule until it ends, is told to stop, or passes its time limit, and records the verdict.

The agent's commands come a line at a time on standard input: `stop`, `evict REASON` and `oom [PAYLOAD]`.
"""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from constellation.agent.folder import RunFolder, write_whole
from constellation.agent.host import Host
from constellation.agent.keeper.children import Children
from constellation.agent.keeper.lifecycle import Lifecycle
from orbit_api import limits
from orbit_api.errors import quoted
from orbit_api.model.agents import RunReport
from orbit_api.model.execution import Execution
from orbit_api.model.mission import Restart
from orbit_api.model.records import CapsuleState

_TIMED_OUT = 124  # As `timeout` exits.
_LOOK_EVERY_S = 1.0


class Ending(NamedTuple):
    """With no state there is no verdict: the run is unwanted, or the machine is going down."""

    state: CapsuleState | None = None
    reason: str = ""
    code: int | None = None
    gently: bool = True


async def keep(folder: RunFolder, host: Host) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # It must hear SIGCHLD, however the agent was started.
    write_whole(folder.pid, str(os.getpid()).encode())
    await _Keeper(folder, host).run()


class _Keeper:
    def __init__(self, folder: RunFolder, host: Host) -> None:
        self._folder = folder
        self._order = order = folder.read_order()
        self._cgroup = host.cgroup(order)
        self._children = Children(order, folder, host)
        self._published = earlier = folder.read_status()
        before = replace(earlier.execution, restarts=earlier.execution.restarts + 1) if earlier else Execution()
        self._lifecycle = Lifecycle(order, self._children, self._cgroup, before, self._publish)
        self._loop = asyncio.get_running_loop()
        self._ending: asyncio.Future[Ending] = self._loop.create_future()

    async def run(self) -> None:
        self._folder.write_status(self._lifecycle.report())  # First, and for certain, so that a job never runs twice.
        self._loop.add_signal_handler(signal.SIGTERM, self._end, Ending())
        obeying = asyncio.create_task(self._obey())  # To the last: memory limits hold during the grace period too.
        tasks = [asyncio.create_task(each) for each in (self._look_around(), self._live())]
        awaited: list[asyncio.Future[Any]] = [self._ending, obeying, *tasks]
        for done in (await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED))[0]:
            done.result()  # A fault here ends the keeper, and the agent clears up after it.
        for task in tasks:
            task.cancel()
        ending = await self._ending
        await self._stop_all(self._order.module.grace_s if ending.gently else 0)
        if ending.state:
            execution = self._lifecycle.execution
            code = execution.exit_code if ending.code is None else ending.code
            execution = replace(execution, finished_at=datetime.now(UTC), exit_code=code)
            reason = ending.reason[: limits.REASON_LENGTH]
            await self._record(
                RunReport(run_id=self._order.run_id, state=ending.state, reason=reason, execution=execution)
            )

    async def _record(self, verdict: RunReport) -> None:
        """It waits out a full disk: a keeper that goes without a verdict is taken to have died."""
        while self._folder.control.exists():
            with suppress(OSError):
                return self._folder.write_status(verdict)
            await asyncio.sleep(_LOOK_EVERY_S)
        return None

    async def _live(self) -> None:
        if obstacle := self._prepare():
            self._end(Ending(CapsuleState.FAILED, f"StartError: {obstacle}", 126))
            return
        ended = await self._lifecycle.run()
        self._end(Ending(CapsuleState.FAILED if ended.code else CapsuleState.SUCCEEDED, ended.reason, ended.code))

    def _prepare(self) -> str:
        """Returns what stops the capsule from ever starting here, if anything does."""
        for payload in self._order.module.all_payloads:
            if not payload.command:
                has = f"only an image, {quoted(payload.image)}" if payload.image else "no command"
                return f"this node runs commands, not images, and Payload {payload.name} has {has}"
        try:
            if self._cgroup:
                self._cgroup.create()
        except OSError as error:
            if not self._order.module.is_job:
                sys.exit(f"cannot set up its cgroup: {error}")  # With no verdict, the agent tries again.
            return f"cannot set up its cgroup: {error}"
        return ""

    async def _obey(self) -> None:
        commands = asyncio.StreamReader()
        await self._loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(commands), sys.stdin)
        async for line in commands:  # The FIFO is open for writing here too, so it never ends.
            command, _, rest = line.decode().removesuffix("\n").partition(" ")
            if command == "oom":
                self._lifecycle.kill_for_memory(rest)
            elif command == "evict":
                state = CapsuleState.FAILED if self._order.module.restart is Restart.NEVER else CapsuleState.PENDING
                self._end(Ending(state, f"Evicted: {rest}", 128 + signal.SIGKILL, gently=False))
                self._children.kill()
            elif command == "stop":
                self._end(Ending())

    async def _look_around(self) -> None:
        limit_s, started_at = self._order.module.time_limit_s, self._lifecycle.execution.started_at
        spent_s = (datetime.now(UTC) - started_at).total_seconds() if started_at else 0
        deadline_s = self._loop.time() + limit_s - spent_s if limit_s else float("inf")
        while self._folder.control.exists():
            if (left_s := deadline_s - self._loop.time()) <= 0:
                reason = f"DeadlineExceeded: it ran for its time limit of {limit_s:g}s"
                self._end(Ending(CapsuleState.FAILED, reason, _TIMED_OUT))
                return
            await asyncio.sleep(min(left_s, _LOOK_EVERY_S))
        self._end(Ending(gently=False))  # Its folder was deleted, so no agent could ever find it again.

    async def _stop_all(self, grace_s: float) -> None:
        """Sidecars outlast the Payloads that they serve, and stop in reverse order."""
        module, kill_at_s = self._order.module, self._loop.time() + grace_s
        sidecars = [each.name for each in module.init_payloads if each.sidecar]
        await self._children.stop([each.name for each in module.all_payloads if not each.sidecar], grace_s)
        for name in reversed(sidecars):
            await self._children.stop([name], max(kill_at_s - self._loop.time(), 0))
        await self._children.stop()
        self._children.flush()
        if self._cgroup:
            self._cgroup.remove()

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)

    def _publish(self) -> None:
        if (report := self._lifecycle.report()) != self._published:
            with suppress(OSError):  # A full disk makes the status late, and does not stop the work.
                self._folder.write_status(report)
                self._published = report
