"""The keeper's socket, on which its agent passes on clients' requests for one capsule."""

import asyncio
import signal
import socket
import time
from contextlib import closing, suppress

from constellation.agent.drivers.driver import Killed
from constellation.agent.folder import RunFolder
from constellation.agent.keeper.children import Children
from constellation.agent.keeper.lifecycle import Lifecycle
from constellation.agent.keeper.sessions import Sessions
from constellation.agent.keeper.steps import Steps
from constellation.agent.keeper.tunnels import Tunnels
from constellation.agent.tasks import cancelled, keep
from orbit_api import wire
from orbit_api.model.agents import Order
from orbit_api.model.control import Control, ControlResult, Finish, Signal, StepEnd, StepRequest, StepTasks, Tunnel
from orbit_api.model.slurm_variables import whole_cpus
from orbit_api.model.transfers import Input, Session
from orbit_api.primitives.errors import InvalidInput, OrbitError, TransferFailed
from orbit_api.rules.resources import CPU
from orbit_api.v1 import agents_pb2 as pb, jobs_pb2

_AWAIT_ROOM_S = 5.0


class Requests:
    """Each connection carries one RunRequest and its reply. KeptCapsule sets `is_ending`."""

    def __init__(
        self, order: Order, folder: RunFolder, children: Children, lifecycle: Lifecycle, sessions: Sessions
    ) -> None:
        self.is_ending = False
        self._lifecycle = lifecycle
        self._sessions = sessions
        self._tunnels = Tunnels(children)
        self._steps = Steps(order.nodes, whole_cpus(order.capsule.requests.get(CPU, 0)), len(order.capsule.gpus))
        self._step_ended = asyncio.Event()
        self._answering: set[asyncio.Task[None]] = set()
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        folder.socket.unlink(missing_ok=True)
        with folder.socket_address() as address:
            self._listener.bind(address)
        self._listener.listen(socket.SOMAXCONN)
        asyncio.get_running_loop().add_reader(self._listener, self._accept)

    async def close(self) -> None:
        """Closes the socket, tunnels and sessions. Call it after the capsule's processes have ended."""
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()
        self._tunnels.close()
        await self._sessions.close()
        await cancelled(set(self._answering))

    def _accept(self) -> None:
        with suppress(OSError):
            keep(self._answering, self._answer(self._listener.accept()[0]))

    async def _answer(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        with closing(writer), suppress(ConnectionError):
            request = pb.RunRequest.FromString(await reader.read())
            reply = pb.ReplyRequest(id=request.id)
            try:
                if request.HasField("session"):
                    self._sessions.start(wire.decode(Session, request.session))
                elif request.HasField("input"):
                    reply.taken = await self._sessions.take(wire.decode(Input, request.input))
                elif result := await self._control(wire.decode(Control, request.control)):
                    reply.result.CopyFrom(wire.encode(result, jobs_pb2.ControlResult))
            except (OrbitError, OSError) as error:
                reply.error, reply.is_final = str(error), isinstance(error, TransferFailed | InvalidInput | OSError)
            writer.write(reply.SerializeToString())
            await writer.drain()

    async def _control(self, control: Control) -> ControlResult | None:
        match control.what:
            case Tunnel() as turn:
                return await self._tunnels.take(turn)
            case Signal() as asked:
                self._signal(asked)
            case StepEnd() as end:
                self._end_step(end)
            case Finish(exit_code=code) as finish:
                self._lifecycle.finish(Killed(code) if finish.signal else code)
            case _ if self.is_ending:
                raise TransferFailed("the job is ending")
            case StepTasks() as tasks:
                self._sessions.start_tasks(tasks)
            case StepRequest() as request:
                return await self._begin_step(request)
        return None

    async def _begin_step(self, request: StepRequest) -> ControlResult:
        with suppress(TimeoutError):
            async with asyncio.timeout(_AWAIT_ROOM_S):
                while not (result := self._steps.begin(request, time.time())).shares:
                    await self._step_ended.wait()
            self._lifecycle.note_steps(self._steps.latest())
            return result
        return ControlResult()

    def _end_step(self, end: StepEnd) -> None:
        if self._steps.end(end, time.time()):
            self._lifecycle.note_steps(self._steps.latest())
            self._step_ended.set()
            self._step_ended.clear()

    def _signal(self, asked: Signal) -> None:
        if (
            self.is_ending and asked.number == signal.SIGTERM
        ):  # Every process has already had SIGTERM, and a second one would interrupt its cleanup.
            return
        if asked.to_steps or asked.step is not None:
            self._sessions.signal_tasks(asked.number, asked.step)
        if asked.to_payloads or asked.to_children:
            self._lifecycle.send_signal(asked.number, to_children=asked.to_children)
        if asked.step is not None and asked.number == signal.SIGKILL:
            self._end_step(StepEnd(number=asked.step, exit_code=128 + signal.SIGKILL, signal=signal.SIGKILL))
