"""The socket through which jobs call their Constellation. It forwards each call on behalf of the job's run."""

import os
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from constellation.agent.folder import links_to_folder_of
from constellation.agent.leader import Leader
from orbit_api.net.job_access import RUN_KEY, SOCKET, TOKEN_KEY, JobAccess, socket_target, value_in
from orbit_api.net.protocol import VERSIONED, mismatch, protocol_in
from orbit_api.net.status import abort
from orbit_api.primitives import limits
from orbit_api.primitives.errors import Denied, OrbitError
from orbit_api.primitives.version import PROTOCOL, VERSION

_SERVICES = tuple(f"/orbit.v1.{each}/" for each in ("Constellation", "Capsules", "History", "Jobs"))
_OPTIONS = (("grpc.http2.min_ping_interval_without_data_ms", 5000),)
_LONGEST_CALL_S = 3600.0


class Gateway(grpc.GenericRpcHandler):
    """The socket's folder is in the work directory, where jobs can reach it.

    The folder remains if the agent exits with jobs running. `access_of` returns the credentials of a live run, by id.
    `answer_here` answers the calls that need no Constellation.
    """

    def __init__(self, node: str, leader: Leader, link: Path, work_dir: str) -> None:
        self.access_of: Callable[[str], str] = lambda _: ""
        self.answer_here: Callable[[str, str, bytes], Awaitable[Message | None]] | None = None
        self._node, self._leader, self._link, self._work_dir = node, leader, link, work_dir
        self._server: grpc.aio.Server | None = None

    def new_access(self, run_id: str) -> str:
        """Creates credentials for a run. Raises OSError."""
        return str(JobAccess(f"{run_id}.{secrets.token_hex(16)}", self._folder()))

    async def open(self) -> None:
        """Starts listening on the socket, unless already listening. Raises OSError."""
        if self._server is None:
            (path := self._folder() / SOCKET).unlink(missing_ok=True)
            server = grpc.aio.server(handlers=[self], options=_OPTIONS, maximum_concurrent_rpcs=limits.LOG_READS)
            server.add_insecure_port(socket_target(path.parent))
            path.chmod(0o666)
            self._server = server
            await server.start()

    async def close(self, *, keeps_folder: bool) -> None:
        if self._server:
            await self._server.stop(None)
        if not keeps_folder and links_to_folder_of(self._link, os.geteuid()):
            shutil.rmtree(self._link.readlink(), ignore_errors=True)

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        return grpc.unary_stream_rpc_method_handler(partial(self._pass_on, details.method))

    async def _pass_on(self, method: str, request: bytes, context: Any) -> AsyncIterator[bytes]:
        """Forwards a call to the leader. On the wire, a unary reply is a stream of one message."""
        try:
            run_id = self._caller(method, context.invocation_metadata())
            if self.answer_here and (own := await self.answer_here(run_id, method, request)) is not None:
                yield own.SerializeToString()
                return
            if not (channel := self._leader.channel):
                raise OrbitError("the job's agent has yet to reach its Constellation")
        except OrbitError as error:
            await abort(context, error)
            return
        metadata = VERSIONED, (RUN_KEY, f"{self._node}/{run_id}".encode())
        try:
            timeout_s = min(context.time_remaining() or _LONGEST_CALL_S, _LONGEST_CALL_S)
            call = channel.unary_stream(method)(request, metadata=metadata, timeout=timeout_s)
            context.add_done_callback(lambda _: call.cancel())
            async for reply in call:
                yield reply
        except grpc.aio.AioRpcError as failure:
            if failure.code() is grpc.StatusCode.UNAVAILABLE:  # Only the agent can look for another leader.
                await abort(context, OrbitError("the job's agent cannot reach its Constellation now"))
            await context.abort(failure.code(), failure.details(), tuple(failure.trailing_metadata() or ()))
        except grpc.aio.UsageError:
            await abort(context, OrbitError("the job's agent is connecting again"))

    def _caller(self, method: str, metadata: Any) -> str:
        token = str(value_in(metadata, TOKEN_KEY) or "")
        known = self.access_of(run_id := token.partition(".")[0])
        if not known or not secrets.compare_digest(token.encode(), JobAccess.parse(known).token.encode()):
            raise Denied("these are not the credentials of a job that runs on this node")
        if not method.startswith(_SERVICES):
            raise Denied("a job may not call that service")
        if (protocol := protocol_in(metadata)) not in (0, PROTOCOL):
            raise mismatch(f"the job's agent (Orbit {VERSION})", PROTOCOL, protocol)
        return run_id

    def _folder(self) -> Path:
        if not links_to_folder_of(self._link, os.geteuid()):
            (folder := Path(tempfile.mkdtemp(prefix="orbit-agent-", dir=self._work_dir))).chmod(0o711)
            self._link.unlink(missing_ok=True)
            self._link.symlink_to(folder)
            self._server = None  # Any existing server has lost its socket.
        return self._link.readlink()
