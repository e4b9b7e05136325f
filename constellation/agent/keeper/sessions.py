"""Commands that clients run in a capsule: those of `orbit exec`, and the tasks of steps."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from constellation.agent.drivers.driver import Child, StartError, Streams, signal_of
from constellation.agent.drivers.process import Launch
from constellation.agent.folder import RunFolder, remove_tree
from constellation.agent.host import Host
from constellation.agent.keeper.children import Children
from constellation.agent.keeper.lifecycle import Lifecycle
from constellation.agent.keeper.stdio import Stdio
from constellation.agent.logs import OF_TASKS, LogWriter, note_exit_code
from constellation.agent.tasks import cancelled, keep
from orbit_api.model.agents import Order
from orbit_api.model.control import ENDS, TASK_SOURCES, StepTasks
from orbit_api.model.payload import Payload
from orbit_api.model.transfers import Input, Session
from orbit_api.primitives import limits
from orbit_api.primitives.errors import OrbitError, TransferFailed, quoted

_HANG_UP_GRACE_S = 2.0

_Start = Callable[[Streams], Awaitable[Child]]


@dataclass
class _Open:
    """A session, from its start until its client hangs up. It has one process, or one for each of a step's tasks.

    A silent client counts as having hung up, except for a step, because an outage must not end a job's work.
    """

    stdios: list[Stdio]
    step: int | None = None
    leaders: set[int] = field(default_factory=set)
    late_signal: int = 0  # For tasks that had yet to start when their step was killed.
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)
    silence: asyncio.TimerHandle | None = None

    def hear(self) -> None:
        if self.silence:
            self.silence.cancel()
        if self.step is None:
            self.silence = asyncio.get_running_loop().call_later(limits.SESSION_SILENCE_S, self.hung_up.set)

    def send_signal(self, number: int) -> None:
        for leader in self.leaders:
            with suppress(OSError):
                os.killpg(leader, number)


class Sessions:
    def __init__(self, order: Order, folder: RunFolder, host: Host, children: Children, lifecycle: Lifecycle) -> None:
        self._module = order.module
        self._folder = folder
        self._log_size = host.log_size(attached=True)
        self._children = children
        self._lifecycle = lifecycle
        self._open: dict[str, _Open] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._others: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        """Waits for the sessions' exit codes to be written. Call it after the capsule's processes have ended."""
        if self._running:
            await asyncio.wait(self._running, timeout=_HANG_UP_GRACE_S)
        await cancelled(self._running | self._others)
        for stdio in (each for session in self._open.values() for each in session.stdios):
            stdio.close()

    async def take(self, sent: Input) -> int:
        """Passes input on, and returns the total number of bytes that every reading process has taken."""
        if not sent.session:
            payload = next((each for each in self._module.all_payloads if each.stdin), None)
            if payload is None:
                raise TransferFailed("it was started without standard input")
            return await self._children.stdio[payload.name].take(sent)
        if sent.session not in self._open:
            raise TransferFailed("the session has ended")
        (session := self._open[sent.session]).hear()
        if sent.hangs_up:
            session.hung_up.set()
        readers = session.stdios if session.step is None else [each for each in session.stdios if each.reads]
        return min(await asyncio.gather(*(each.take(sent) for each in readers)), default=sent.offset + len(sent.data))

    def signal_tasks(self, number: int, step: int | None = None) -> None:
        """Signals the process group of each task in one step, or in all steps."""
        for session in (each for each in self._open.values() if each.step is not None and step in (None, each.step)):
            session.send_signal(number)
            session.late_signal = number if number in (signal.SIGKILL, signal.SIGTERM) else session.late_signal

    def start(self, asked: Session) -> None:
        if asked.id in self._open:
            return
        payload = self._payload_named(asked.payload)
        if (count := sum(each.step is None for each in self._open.values())) >= limits.SESSIONS_PER_CAPSULE:
            raise TransferFailed(f"it already has {count} sessions, which is the limit")
        log = self._new_log(asked.id)
        session = _Open([Stdio(log, 0, self._children.owner, stdin=asked.stdin, terminal=asked.terminal)])
        starts = [partial(self._children.enter, payload, asked.command)]
        self._begin(asked.id, session, log, starts)

    def start_tasks(self, asked: StepTasks) -> None:
        if asked.id in self._open:
            return
        self._payload_named("")
        if not self._module.allocation:
            raise TransferFailed("it is not an allocation, so it has no steps")
        if len(self._open) >= 2 * limits.STEPS_AT_ONCE:
            raise TransferFailed(f"it already has {len(self._open)} sessions, which is the limit")
        log, owner = self._new_log(asked.id), self._children.owner
        (self._folder.sessions / asked.id / OF_TASKS).touch()
        stdios = [Stdio(log, at, owner, stdin=e.stdin, terminal=e.terminal) for at, e in enumerate(asked.tasks)]
        usual = Launch(asked.environment, asked.working_dir, asked.umask)
        starts = [
            partial(self._children.launch, e.command, how=usual._replace(files=e.streams, own=e.env, gpus=e.gpus))
            for e in asked.tasks
        ]
        self._begin(asked.id, _Open(stdios, asked.step), log, starts)

    def _new_log(self, session_id: str) -> LogWriter:
        (folder := self._folder.sessions / session_id).mkdir(parents=True)
        return LogWriter(folder, self._log_size)

    def _begin(self, session_id: str, session: _Open, log: LogWriter, starts: Sequence[_Start]) -> None:
        self._open[session_id] = session
        session.hear()
        running = keep(self._running, self._run(session_id, log, starts))
        keep(self._others, self._close_after(running, session_id))

    def _payload_named(self, name: str) -> Payload:
        payloads = (*self._module.payloads, *self._module.init_payloads)
        if (payload := next((each for each in payloads if name in ("", each.name)), None)) is None:
            raise TransferFailed(f"it has no Payload {quoted(name)}")
        if not self._lifecycle.is_running(payload):
            raise OrbitError(f"Payload {payload.name} is not running")
        return payload

    async def _run(self, session_id: str, log: LogWriter, starts: Sequence[_Start]) -> None:
        """Runs a session's processes. They start in order, because the first may truncate a file that they share."""
        session, ends, codes = self._open[session_id], [], []
        ender = keep(self._others, _end_on_hang_up(session))
        for position, (start, stdio) in enumerate(zip(starts, session.stdios, strict=True)):
            try:
                child = await start(await stdio.streams())
            except StartError as error:
                log.append(position, True, f"{error}\n".encode(errors="replace")[-1000:])
                codes.append(_note_end(session, log, position, error.code, started=False))
                continue
            stdio.connect(child)
            session.leaders.add(child.pid)
            if late := signal.SIGKILL if session.hung_up.is_set() else session.late_signal:
                session.send_signal(late)
            ends.append(asyncio.ensure_future(_await_end(session, log, position, child)))
        codes += await asyncio.gather(*ends)
        ender.cancel()
        with suppress(OSError):
            log.close()
            note_exit_code(self._folder.sessions / session_id, int(max(codes)))

    async def _close_after(self, running: asyncio.Task[None], session_id: str) -> None:
        await self._open[session_id].hung_up.wait()
        await running
        del self._open[session_id]
        remove_tree(self._folder.sessions / session_id)


async def _await_end(session: _Open, log: LogWriter, position: int, child: Child) -> int:
    code = await child.exit_code
    session.leaders.discard(child.pid)
    with suppress(OSError):
        if session.step is not None:  # Kill the task's leftover processes, because its CPUs go to the next step.
            os.killpg(child.pid, signal.SIGKILL)
    return _note_end(session, log, position, code, started=True)


def _note_end(session: _Open, log: LogWriter, position: int, code: int, *, started: bool) -> int:
    (stdio := session.stdios[position]).close()
    stdio.reads = False
    if session.step is not None:
        log.append(TASK_SOURCES.index(ENDS), False, b"%d %d %d %d\n" % (position, code, signal_of(code), started))
    return code


async def _end_on_hang_up(session: _Open) -> None:
    await session.hung_up.wait()
    for number in (signal.SIGHUP, signal.SIGKILL):
        session.send_signal(number)
        await asyncio.sleep(_HANG_UP_GRACE_S)
