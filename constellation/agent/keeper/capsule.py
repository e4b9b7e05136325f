"""Runs one capsule until it ends, is told to stop, or passes its time limit, and records the verdict.

The agent's commands come a line at a time on the run's FIFO: `stop`, `evict REASON`, `full REASON`,
`oom [PAYLOAD]` and `limit SECONDS`. A job that has made the disk `full` fails, since it would do so anywhere.
"""

import asyncio
import math
import os
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from constellation.agent.drivers.driver import StartError, signal_of
from constellation.agent.drivers.reaper import Reaper
from constellation.agent.folder import INTERRUPTED, KeeperCommand, RunFolder
from constellation.agent.host import Host
from constellation.agent.keeper.children import Children
from constellation.agent.keeper.lifecycle import Lifecycle
from constellation.agent.keeper.records import Records
from constellation.agent.keeper.requests import Requests
from constellation.agent.keeper.sessions import Sessions
from constellation.agent.tasks import cancelled
from orbit_api.model.agents import Order, RunReport
from orbit_api.model.execution import TIMED_OUT, Execution
from orbit_api.model.mission import Restart
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState
from orbit_api.model.secrets import Provision

_LOOK_EVERY_S = 1.0
_AWAIT_ROOM_LOOKS = 3
_PUBLISH_AFTER_S = 0.05  # So that a job that ends at once writes and reports only its verdict.
_OF_ITSELF = Reason.COMPLETED, Reason.ERROR, Reason.START_ERROR
_FIFO_BYTES = 65536  # The FIFO's whole capacity, so a read returns only whole lines.


class Ending(NamedTuple):
    """How a capsule ends. With no `state` there is no verdict: the run is unwanted, or the machine is shutting down."""

    state: CapsuleState | None = None
    why: Why = Why()
    code: int | None = None
    gently: bool = True


def _last_words(order: Order, ending: Ending) -> str:
    """The line to add to a stopped job's output file. It uses Slurm's wording, which people search their logs for."""
    if not order.module.allocation or order.module.allocation.idle or ending.why.code in _OF_ITSELF:
        return ""
    cause = "TIME LIMIT" if ending.why.code is Reason.DEADLINE_EXCEEDED else ending.why.text
    what = f"JOB {order.job_id} ON {order.capsule.node} CANCELLED AT {datetime.now():%Y-%m-%dT%H:%M:%S}"
    return f"slurmstepd: error: *** {what}{f' DUE TO {cause}' * bool(cause)} ***"


class KeptCapsule:
    def __init__(
        self, folder: RunFolder, host: Host, provisions: Sequence[Provision], reaper: Reaper, records: Records
    ) -> None:
        folder.pid.write_text(str(os.getpid()))
        self._folder = folder
        self._records = records
        self._provisions = provisions
        self._order = order = folder.read_order()
        self._cgroup = host.cgroup(order)
        earlier = folder.read_status()
        before = Execution()
        if earlier:
            before = replace(
                earlier.execution, restarts=earlier.execution.restarts + 1, restarted_after=INTERRUPTED.text
            )
        self._changed = asyncio.Event()
        self._limit_s = order.module.time_limit_s
        self._was_listed = False  # Whether the capsule was an endpoint when it began to end.
        self._children = Children(order, folder, host, reaper)
        self._lifecycle = Lifecycle(order, self._children, self._cgroup, before, self._changed.set)
        self._sessions = Sessions(order, folder, host, self._children, self._lifecycle)
        self._loop = asyncio.get_running_loop()
        self._ending: asyncio.Future[Ending] = self._loop.create_future()

    async def run(self, control: int) -> None:
        """Runs the capsule. Even after an error, no process or open file is left, and any verdict is recorded."""
        try:
            await self._keep(control)
        finally:
            await self._close_log()
            if self._ending.done() and self._ending.result().state:
                await self._record(self._verdict(self._ending.result()))

    async def _keep(self, control: int) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self._cgroup.remove if self._cgroup else lambda: None)
            stack.push_async_callback(self._children.close)
            requests = Requests(self._order, self._folder, self._children, self._lifecycle, self._sessions)
            stack.push_async_callback(requests.close)
            stack.push_async_callback(self._children.stop)
            await self._records.begin(self._folder, self._lifecycle.report())
            # Read commands until the very end, because memory limits also apply in the grace period.
            self._loop.add_reader(control, self._obey, control)
            stack.callback(self._loop.remove_reader, control)
            ending = await self._until_ending()
            requests.is_ending = True
            if words := _last_words(self._order, ending):
                await self._children.tell_user(words)
            if ending.gently:
                await self._stop_gently()

    def _verdict(self, ending: Ending) -> RunReport:
        execution = self._lifecycle.execution
        code = execution.exit_code if ending.code is None else ending.code
        verdict = RunReport(
            run_id=self._order.run_id,
            state=ending.state or CapsuleState.FAILED,
            execution=replace(execution, finished_at=datetime.now(UTC), exit_code=code, signal=signal_of(code)),
        )
        return self._lifecycle.explained(verdict, ending.why)

    async def _until_ending(self) -> Ending:
        tasks = [asyncio.create_task(each) for each in (self._look_around(), self._live(), self._publish())]
        try:
            awaited: list[asyncio.Future[Any]] = [self._ending, *tasks]
            for done in (await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED))[0]:
                done.result()
        finally:
            await cancelled(tasks)
        return await self._ending

    async def _close_log(self) -> None:
        """Flushes and closes the log. On a full disk, it first gives the agent some time to make room."""
        for _ in range(_AWAIT_ROOM_LOOKS):
            if self._children.log.flush() or not self._folder.control.exists():
                break
            await asyncio.sleep(_LOOK_EVERY_S)
        with suppress(OSError):
            self._children.log.close()

    async def _record(self, verdict: RunReport) -> None:
        """Writes the verdict, retrying on a full disk. A run without a verdict is assumed to have lost its keeper."""
        while self._folder.control.exists():
            with suppress(OSError):
                return await self._write(verdict)
            await asyncio.sleep(_LOOK_EVERY_S)
        return None

    async def _live(self) -> None:
        if obstacle := self._prepare():
            self._end(Ending(CapsuleState.FAILED, Why(Reason.START_ERROR, f"StartError: {obstacle}"), 126))
            return
        ended = await self._lifecycle.run()
        self._end(Ending(CapsuleState.FAILED if ended.code else CapsuleState.SUCCEEDED, ended.why, ended.code))

    def _prepare(self) -> str:
        """Sets up the drivers and the cgroup. Returns why the capsule can never start here, or "" if it can."""
        try:
            self._children.choose_drivers(self._provisions)
        except StartError as error:
            return str(error)
        try:
            if self._cgroup:
                self._cgroup.create()
        except OSError as error:
            if not self._order.module.is_job:
                raise StartError(
                    f"cannot set up its cgroup: {error}"
                ) from None  # With no verdict, the agent tries again.
            return f"cannot set up its cgroup: {error}"
        return ""

    def _obey(self, control: int) -> None:
        """Carries out the commands on the FIFO. The keeper also holds the FIFO open for writing, so there is no EOF."""
        for line in os.read(control, _FIFO_BYTES).decode().split("\n"):
            command, _, rest = line.partition(" ")
            if command == KeeperCommand.KILL_FOR_MEMORY:
                self._lifecycle.kill_for_memory(rest)
            elif command in (KeeperCommand.EVICT_FOR_MEMORY, KeeperCommand.EVICT_FOR_DISK):
                module = self._order.module
                fails = module.is_job if command == KeeperCommand.EVICT_FOR_DISK else module.restart is Restart.NEVER
                state = CapsuleState.FAILED if fails else CapsuleState.PENDING
                self._end(Ending(state, Why(Reason.EVICTED, f"Evicted: {rest}"), 128 + signal.SIGKILL, gently=False))
                self._children.kill()
            elif command == KeeperCommand.SET_TIME_LIMIT:
                self._limit_s = float(rest)
            elif command == KeeperCommand.STOP:
                self._end(Ending())

    async def _look_around(self) -> None:
        started_at, warning = self._lifecycle.execution.started_at, self._order.module.warning
        began_s = self._loop.time() - ((datetime.now(UTC) - started_at).total_seconds() if started_at else 0)
        warned_of_s = 0.0  # The limit that was last warned of. A changed limit gets a new warning.
        while self._folder.control.exists():
            limit_s = self._limit_s
            if (left_s := began_s + limit_s - self._loop.time() if limit_s else math.inf) <= 0:
                why = Why(Reason.DEADLINE_EXCEEDED, f"DeadlineExceeded: it ran for its time limit of {limit_s:g}s")
                self._end(Ending(CapsuleState.FAILED, why, TIMED_OUT))
                return
            warn_in_s = left_s - warning.before_s if warning and warned_of_s != limit_s else math.inf
            if warning and warn_in_s <= 0:
                warned_of_s = limit_s * self._warn(signal.Signals[f"SIG{warning.signal}"], to_steps=warning.to_steps)
            await asyncio.sleep(min(left_s, warn_in_s if warn_in_s > 0 else math.inf, _LOOK_EVERY_S))
        self._end(Ending(gently=False))  # Its folder was deleted, so no agent could ever find it again.

    def _warn(self, number: int, *, to_steps: bool) -> bool:
        """Sends the time limit warning, and returns whether it was sent.

        A step that starts later is not warned, because it could not be ready for the signal.
        """
        if to_steps:
            self._sessions.signal_tasks(number)
        return to_steps or self._lifecycle.send_signal(number)

    async def _stop_gently(self) -> None:
        """Sidecars outlast the Payloads that they serve, and stop in reverse order."""
        module = self._order.module
        if self._was_listed and module.stops_after_s:
            with suppress(OSError):
                await self._write(self._lifecycle.report())  # Reports that the capsule is no longer ready.
                self._folder.ring()
            await asyncio.sleep(module.stops_after_s)  # Gives proxies time to stop routing to the capsule.
        kill_at_s = self._loop.time() + module.grace_s
        await self._children.stop([each.name for each in module.all_payloads if not each.sidecar], module.grace_s)
        for name in reversed([each.name for each in module.init_payloads if each.sidecar]):
            await self._children.stop([name], max(kill_at_s - self._loop.time(), 0))

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._was_listed = self._lifecycle.report().execution.ready
            self._ending.set_result(ending)

    async def _publish(self) -> None:
        published = None
        while True:
            if published:
                await self._changed.wait()
            await asyncio.sleep(_PUBLISH_AFTER_S)
            self._changed.clear()
            if (report := self._lifecycle.report()) != published:
                with suppress(OSError):  # A full disk makes the status late, and does not stop the work.
                    await self._write(report)
                    published = report
                    self._folder.ring()

    async def _write(self, report: RunReport) -> None:
        await self._records.write(self._folder, report)
