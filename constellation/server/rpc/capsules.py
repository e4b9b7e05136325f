"""The gRPC service for capsules' files and input. It stores files, and forwards input to the nodes."""

from typing import Any

import structlog

from constellation.core.ledger.records import StoredCapsule
from constellation.server.access import check_owner, check_running
from constellation.server.rpc.agents import AgentsService, RunRef
from constellation.server.runtime import Runtime
from constellation.server.stored_files import StoredFiles
from orbit_api import wire
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.transfers import Copy, FilePart, Input, Session
from orbit_api.net.callers import Caller
from orbit_api.primitives.checks import check_name
from orbit_api.primitives.errors import LogUnavailable, TransferFailed
from orbit_api.v1 import capsules_pb2 as pb
from orbit_api.v1.agents_pb2 import RunRequest

SERVICE = pb.DESCRIPTOR.services_by_name["Capsules"]

log = structlog.get_logger()


class CapsuleService:
    def __init__(self, runtime: Runtime, agents: AgentsService, files: StoredFiles) -> None:
        self._runtime = runtime
        self._cluster = runtime.cluster
        self._agents = agents
        self._files = files

    async def Upload(self, request: pb.UploadRequest, _: Caller) -> pb.UploadResponse:
        check_name(team := request.team or DEFAULT_TEAM, "team")
        await self._runtime.durable()
        return pb.UploadResponse(stored=await self._files.put_upload(team, wire.decode(FilePart, request.part)))

    async def Download(self, request: pb.DownloadRequest, caller: Caller) -> pb.DownloadResponse:
        if request.HasField("copy"):
            wire.decode(Copy, request.copy)
            reply = await self._ask(request, caller, RunRequest(copy=request.copy, offset=request.offset))
            return pb.DownloadResponse(part=reply.part)
        run = await self._agents.located(wire.decode(RunRef, request.capsule))
        if run.capsule:
            self._check_has_results(run.capsule)
        part = await self._files.get_results(run.mission, run.id, request.offset)
        return pb.DownloadResponse(part=wire.encode(part, pb.FilePart))

    async def Exec(self, request: pb.ExecRequest, caller: Caller) -> pb.ExecResponse:
        session, ref = wire.decode(Session, request.session), wire.decode(RunRef, request.capsule)
        log.info("entering", by=str(caller), capsule="/".join(ref.key), program=session.command[0][:200])
        await self._ask(request, caller, RunRequest(session=request.session))
        return pb.ExecResponse()

    async def WriteInput(self, request: pb.WriteInputRequest, caller: Caller) -> pb.WriteInputResponse:
        wire.decode(Input, request.input)
        return pb.WriteInputResponse(taken=(await self._ask(request, caller, RunRequest(input=request.input))).taken)

    async def _ask(self, request: Any, caller: Caller, passed_on: RunRequest) -> Any:
        run = await self._agents.located(ref := wire.decode(RunRef, request.capsule))
        check_running(caller, ref.key, run.node, self._cluster.read)
        if not passed_on.HasField("copy"):
            check_owner(caller, run.mission, self._cluster.read)
        admitted = self._cluster.read.missions.get(run.mission)
        if not run.capsule and not (passed_on.HasField("copy") and admitted and ref.run >= admitted.created):
            raise TransferFailed("that run has ended, and only its log and its downloads are kept")
        return await self._agents.ask(run, passed_on)

    def _check_has_results(self, capsule: StoredCapsule) -> None:
        if not capsule.finished:
            raise LogUnavailable(f"capsule {capsule.name} has not ended")
        if not self._cluster.read.holds(capsule) or not self._cluster.read.module_of(capsule).downloads:
            raise TransferFailed(f"capsule {capsule.name} has no downloads")
