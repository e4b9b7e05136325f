"""Answers the clients' requests that a Constellation passes on: for logs, copies, input and sessions."""

import asyncio
from contextlib import closing, suppress
from dataclasses import replace

from constellation.agent.agent import Agent, Found
from constellation.agent.host import Host
from constellation.agent.logs import consume, exit_code_in, read_log
from constellation.agent.results import CopyArchives
from orbit_api import wire
from orbit_api.model.execution import LogChunk
from orbit_api.model.transfers import Copy
from orbit_api.net.backoff import Backoff
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_token
from orbit_api.primitives.errors import LogUnavailable, OrbitError, TransferFailed
from orbit_api.v1 import agents_pb2 as pb, capsules_pb2, objects_pb2

_FIRST_POLL_S, _LONGEST_POLL_S = 0.002, 0.025


class Answers:
    def __init__(self, agent: Agent, host: Host) -> None:
        self._agent = agent
        self._host = host
        self._copies = CopyArchives()

    async def log(self, request: pb.LogRequest) -> pb.SendLogRequest:
        loop, backoff = asyncio.get_running_loop(), Backoff(_FIRST_POLL_S, _LONGEST_POLL_S, factor=1.5)
        until_s = loop.time() + min(request.wait.ToTimedelta().total_seconds(), limits.LOG_WAIT_S)
        answer = pb.SendLogRequest(id=request.id, node=self._agent.node.name)
        try:
            chunk = self._read(request)
            while not chunk.pieces and not chunk.ended and loop.time() < until_s:
                await asyncio.sleep(backoff.next_s())
                chunk = self._read(request)
            answer.chunk.CopyFrom(wire.encode(chunk, objects_pb2.LogChunk))
        except (OrbitError, OSError) as error:
            answer.error = str(error)
        return answer

    async def run(self, request: pb.RunRequest) -> pb.ReplyRequest:
        try:
            if (found := self._agent.find(request.run_id)) is None:
                raise LogUnavailable("it has not started")
            if request.HasField("copy"):
                part = await self._copies.read(found.folder, wire.decode(Copy, request.copy), request.offset)
                reply = pb.ReplyRequest(part=wire.encode(part, capsules_pb2.FilePart))
            else:
                reply = await _ask_keeper(found, request)
        except OrbitError as error:
            reply = pb.ReplyRequest(error=str(error), is_final=isinstance(error, TransferFailed))
        except OSError as error:
            reply = pb.ReplyRequest(error=error.strerror or str(error), is_final=True)
        reply.id, reply.node = request.id, self._agent.node.name
        return reply

    def _read(self, request: pb.LogRequest) -> LogChunk:
        if (found := self._agent.find(request.run_id)) is None:
            return LogChunk(pieces=(), next_offset=request.offset)
        folder, module, exit_code = found.folder.log, found.order.module, None
        if request.session:
            check_token(request.session, "session")
            if not (folder := found.folder.sessions / request.session).exists():
                raise LogUnavailable("the session has ended")
            exit_code = exit_code_in(folder)
        if request.consumes and (module.attached or request.session):
            consume(folder, self._host.log_size(attached=True), request.offset)
        chunk = read_log(folder, request.offset, [payload.name for payload in module.all_payloads])
        ended = (found.has_ended or exit_code is not None) and not chunk.pieces
        return replace(chunk, ended=ended, exit_code=exit_code if ended else None)


async def _ask_keeper(found: Found, request: pb.RunRequest) -> pb.ReplyRequest:
    if found.has_ended:
        raise TransferFailed("it has ended")
    with suppress(FileNotFoundError, ConnectionError):
        with found.folder.socket_address() as address:
            reader, writer = await asyncio.open_unix_connection(address)
        with closing(writer):
            writer.write(request.SerializeToString())
            writer.write_eof()
            if answer := await reader.read():
                return pb.ReplyRequest.FromString(answer)
    raise LogUnavailable("it is not running")
