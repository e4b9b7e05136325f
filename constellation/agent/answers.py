"""Answers the clients' requests that a Constellation passes on: for logs, copies, input and sessions."""

import asyncio
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from constellation.agent.agent import Agent, Found
from constellation.agent.host import Host
from constellation.agent.log_watch import LogWatch
from constellation.agent.logs import OF_TASKS, consume, exit_code_in, read_log
from constellation.agent.results import CopyArchives
from orbit_api import wire
from orbit_api.model.control import TASK_SOURCES
from orbit_api.model.execution import LogChunk
from orbit_api.model.transfers import Copy
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_token
from orbit_api.primitives.errors import LogUnavailable, OrbitError, TransferFailed
from orbit_api.v1 import agents_pb2 as pb, capsules_pb2, objects_pb2


class Answers:
    def __init__(self, agent: Agent, host: Host) -> None:
        self._agent = agent
        self._host = host
        self._copies = CopyArchives()
        self._watch = LogWatch()
        agent.on_news = self._watch.wake

    async def log(self, request: pb.LogRequest) -> pb.SendLogRequest:
        wait_s = min(request.wait.ToTimedelta().total_seconds(), limits.LOG_WAIT_S)
        answer = pb.SendLogRequest(id=request.id, node=self._agent.node.name)
        try:
            chunk = self._read(request)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    while wait_s and not (chunk.pieces or chunk.ended):
                        chunk = await self._after_change(request)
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

    async def _after_change(self, request: pb.LogRequest) -> LogChunk:
        found = self._agent.find(request.run_id)
        with self._watch.watching(request.run_id, _log_of(found, request) if found else None) as changed:
            if (chunk := self._read(request)).pieces or chunk.ended:
                return chunk
            await changed.wait()
        return self._read(request)

    def _read(self, request: pb.LogRequest) -> LogChunk:
        if (found := self._agent.find(request.run_id)) is None:
            return LogChunk(pieces=(), next_offset=request.offset)
        folder, module = _log_of(found, request), found.order.module
        exit_code = exit_code_in(folder) if request.session else None
        if request.consumes and (module.attached or request.session):
            consume(folder, self._host.log_size(attached=True), request.offset)
        is_of_tasks = request.session and (folder / OF_TASKS).exists()
        chunk = read_log(folder, request.offset, TASK_SOURCES if is_of_tasks else [e.name for e in module.all_payloads])
        ended = (found.has_ended or exit_code is not None) and not chunk.pieces
        return replace(chunk, ended=ended, exit_code=exit_code if ended else None)


def _log_of(found: Found, request: pb.LogRequest) -> Path:
    if not request.session:
        return found.folder.log
    check_token(request.session, "session")
    if not (folder := found.folder.sessions / request.session).exists():
        raise LogUnavailable("the session has ended")
    return folder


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
