"""The keeper's socket, on which its agent passes on clients' input, and commands to run in the capsule."""

import asyncio
import os
import signal
import socket
from collections.abc import Coroutine
from contextlib import closing, suppress
from dataclasses import dataclass, field

from constellation.agent.drivers.driver import StartError
from constellation.agent.folder import RunFolder, remove_tree
from constellation.agent.host import Host
from constellation.agent.keeper.children import Children
from constellation.agent.keeper.lifecycle import Lifecycle
from constellation.agent.keeper.stdio import Stdio
from constellation.agent.logs import LogWriter, note_exit_code
from constellation.agent.tasks import cancelled
from orbit_api import wire
from orbit_api.model.agents import Order
from orbit_api.model.mission import Payload
from orbit_api.model.transfers import Input, Session
from orbit_api.primitives import limits
from orbit_api.primitives.errors import OrbitError, TransferFailed, quoted
from orbit_api.v1 import agents_pb2 as pb

_HANG_UP_GRACE_S = 2.0


@dataclass
class _Open:
    """A session, from its start until its client hangs up or has long been silent."""

    stdio: Stdio
    hung_up: asyncio.Event = field(default_factory=asyncio.Event)
    silence: asyncio.TimerHandle | None = None

    def hear(self) -> None:
        if self.silence:
            self.silence.cancel()
        self.silence = asyncio.get_running_loop().call_later(limits.SESSION_SILENCE_S, self.hung_up.set)


class Sessions:
    """Each connection carries one RunRequest, and its answer."""

    def __init__(self, order: Order, folder: RunFolder, host: Host, children: Children, lifecycle: Lifecycle) -> None:
        self._module = order.module
        self._folder = folder
        self._log_size = host.log_size(attached=True)
        self._children = children
        self._lifecycle = lifecycle
        self._open: dict[str, _Open] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._others: set[asyncio.Task[None]] = set()
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        folder.socket.unlink(missing_ok=True)
        with folder.socket_address() as address:
            self._listener.bind(address)
        self._listener.listen()
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    async def close(self) -> None:
        """Once the capsule's processes have ended. It waits for the sessions' exit codes to be written."""
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        if self._running:
            await asyncio.wait(self._running, timeout=_HANG_UP_GRACE_S)
        await cancelled(self._running | self._others)
        for session in self._open.values():
            session.stdio.close()

    def _accept(self) -> None:
        with suppress(OSError):
            _keep(self._others, self._answer(self._listener.accept()[0]))

    async def _answer(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        with closing(writer), suppress(ConnectionError):
            request = pb.RunRequest.FromString(await reader.read())
            try:
                if request.HasField("session"):
                    self._start(wire.decode(Session, request.session))
                reply = pb.ReplyRequest(
                    taken=await self._take(wire.decode(Input, request.input)) if request.HasField("input") else 0
                )
            except (OrbitError, OSError) as error:
                reply = pb.ReplyRequest(error=str(error), is_final=isinstance(error, TransferFailed | OSError))
            reply.id = request.id
            writer.write(reply.SerializeToString())

    async def _take(self, sent: Input) -> int:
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
        return await session.stdio.take(sent)

    def _start(self, asked: Session) -> None:
        if asked.id in self._open:
            return
        payload = self._payload_named(asked.payload)
        if len(self._open) >= limits.SESSIONS_PER_CAPSULE:
            raise TransferFailed(f"it already has {len(self._open)} sessions, which is the limit")
        (folder := self._folder.sessions / asked.id).mkdir(parents=True)
        log = LogWriter(folder, self._log_size)
        stdio = Stdio(log, 0, self._children.owner, stdin=asked.stdin, terminal=asked.terminal)
        self._open[asked.id] = session = _Open(stdio)
        session.hear()
        _keep(self._others, self._close_after(_keep(self._running, self._run(asked, payload, session, log)), asked.id))

    def _payload_named(self, name: str) -> Payload:
        payloads = (*self._module.payloads, *self._module.init_payloads)
        if (payload := next((each for each in payloads if name in ("", each.name)), None)) is None:
            raise TransferFailed(f"it has no Payload {quoted(name)}")
        if not self._lifecycle.is_running(payload):
            raise OrbitError(f"Payload {payload.name} is not running")
        return payload

    async def _run(self, asked: Session, payload: Payload, session: _Open, log: LogWriter) -> None:
        try:
            child = await self._children.enter(payload, asked.command, await session.stdio.streams())
            session.stdio.connect(child)
            ender = _keep(self._others, _end_on_hang_up(session, child.pid))
            code = await child.exit_code
            ender.cancel()
        except StartError as error:
            code = error.code
            log.append(0, True, f"{error}\n".encode()[-1000:])
        session.stdio.close()
        with suppress(OSError):
            log.close()
            note_exit_code(self._folder.sessions / asked.id, code)

    async def _close_after(self, running: asyncio.Task[None], session_id: str) -> None:
        await self._open[session_id].hung_up.wait()
        await running
        del self._open[session_id]
        remove_tree(self._folder.sessions / session_id)


async def _end_on_hang_up(session: _Open, leader: int) -> None:
    await session.hung_up.wait()
    for number in (signal.SIGHUP, signal.SIGKILL):
        with suppress(OSError):
            os.killpg(leader, number)
        await asyncio.sleep(_HANG_UP_GRACE_S)


def _keep(tasks: set[asyncio.Task[None]], work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
    return task
