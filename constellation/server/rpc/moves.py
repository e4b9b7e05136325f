"""The gRPC service by which clients move work that waits."""

from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial

from constellation.core.ledger.records import Author
from constellation.server.access import author_of, check_owner, check_priority, may_act_for
from constellation.server.rpc.changes import audit, key_in, make
from constellation.server.runtime import Runtime
from constellation.server.stored_files import StoredFiles
from orbit_api import wire
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.moves import Movable, TargetAnswer
from orbit_api.model.proposals import Proposal
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.model.reports import Health
from orbit_api.net.callers import Caller, Role
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_digest, check_id, check_name, check_text
from orbit_api.primitives.errors import Denied, TransferFailed
from orbit_api.reporting.inventory import Identity
from orbit_api.v1 import capsules_pb2, moves_pb2 as pb, objects_pb2

SERVICE = pb.DESCRIPTOR.services_by_name["Moves"]


class MoveService:
    def __init__(
        self, runtime: Runtime, files: StoredFiles, identity: Callable[[], Identity], max_unready_percent: int
    ) -> None:
        self._runtime = runtime
        self._make = partial(make, runtime)
        self._cluster = runtime.cluster
        self._moves = runtime.cluster.moves
        self._files = files
        self._identity = identity
        self._max_unready_percent = max_unready_percent

    async def ListMovable(
        self, request: pb.ListMovableRequest, caller: Caller
    ) -> AsyncIterator[pb.ListMovableResponse]:
        def encoded(work: Movable) -> pb.Movable | None:
            """Skips other teams' work, and work that the scheduler has not tried and that may yet start here."""
            key = work.admitted.key
            if not caller.owns(key.team) or not (work.admitted.handover or self._cluster.has_tried(key)):
                return None
            stays = "" if may_act_for(caller, work.admitted) else f"it is {work.admitted.verified_user}'s"
            is_own = Author.of(work.admitted) == author_of(caller, work.admitted.submitted_by)
            return wire.encode(replace(work, stays=work.stays or stays, is_own=is_own), pb.Movable)

        async for turn in self._runtime.in_turns(map(encoded, self._moves.movable(request.team, request.mission))):
            for page in wire.pages(each for each in turn if each is not None):
                await self._runtime.durable()
                yield pb.ListMovableResponse(work=page)
        await self._runtime.durable()

    async def Offer(self, request: pb.OfferRequest, caller: Caller) -> pb.OfferResponse:
        admitted = await self._arriving(request.admitted, caller)
        opening = self._moves.offer(admitted, self._identity().labels, self._objection(admitted, caller))
        await self._runtime.durable()
        return wire.encode(replace(opening, standbys=self._identity().standbys), pb.OfferResponse)

    async def ReadUpload(self, request: pb.ReadUploadRequest, _: Caller) -> pb.ReadUploadResponse:
        check_name(team := request.team or DEFAULT_TEAM, "team")
        check_digest(request.digest, "digest")
        part = await self._files.get_upload(team, request.digest, request.offset)
        return pb.ReadUploadResponse(part=wire.encode(part, capsules_pb2.FilePart))

    async def BeginHandover(self, request: pb.BeginHandoverRequest, caller: Caller) -> pb.BeginHandoverResponse:
        key, handover = key_in(request), wire.decode(Handover, request.handover)
        if (admitted := self._cluster.read.missions.get(key)) and not may_act_for(caller, admitted):
            raise Denied(f"{caller} may not move the work of {admitted.verified_user}")
        change = partial(self._moves.begin, key, request.version, handover)
        outcome = await self._make(change, caller, f"Mission {key} is moving to {handover.constellation}")
        return pb.BeginHandoverResponse(outcome=outcome)

    async def TakeOver(self, request: pb.TakeOverRequest, caller: Caller) -> pb.TakeOverResponse:
        check_name(source := request.work.constellation, "work", "constellation")
        objection = "it was withdrawn" if request.withdraw else await self._missing_upload(request.work.admitted)
        admitted = await self._arriving(request.work.admitted, caller)
        is_new, objection = (
            admitted.key not in self._cluster.read.missions,
            objection or self._objection(admitted, caller),
        )
        answer = self._moves.take_over(
            Movable(admitted=admitted, constellation=source), self._identity().labels, objection
        )
        if is_new and admitted.key in self._cluster.read.missions:
            audit(caller, [f"Mission {admitted.key} moved here from {source}"])
        await self._runtime.durable()
        return pb.TakeOverResponse(answer=wire.encode(answer, pb.TargetAnswer))

    async def EndHandover(self, request: pb.EndHandoverRequest, caller: Caller) -> pb.EndHandoverResponse:
        key, answer = key_in(request), wire.decode(TargetAnswer, request.answer)
        check_owner(caller, key, self._cluster.read)
        change = partial(self._moves.end, key, request.request_id, answer)
        return pb.EndHandoverResponse(outcome=await self._make(change, caller, f"Mission {key} taken: {answer.taken}"))

    async def DecideHandover(self, request: pb.DecideHandoverRequest, caller: Caller) -> pb.DecideHandoverResponse:
        check_id(request.copy, "copy")
        check_owner(caller, key := key_in(request), self._cluster.read)
        await self._make(
            partial(self._moves.decide, key, request.request_id, request.copy), caller, f"the move of {key} decided"
        )
        copy = self._moves.copy_in(key, request.request_id)
        await self._runtime.durable()
        return pb.DecideHandoverResponse(copy=copy)

    async def ReceiveCopy(self, request: pb.ReceiveCopyRequest, caller: Caller) -> pb.ReceiveCopyResponse:
        objection = await self._missing_upload(request.admitted)
        admitted = await self._arriving(request.admitted, caller)
        _, verified, _ = Author() if request.admitted.by_team else author_of(caller)
        admitted, labels = replace(admitted, verified_user=verified), self._identity().labels
        change = partial(self._moves.receive, admitted, labels, objection or self._objection(admitted, caller))
        outcome = await self._make(change, caller, f"Mission {admitted.key} is {admitted.handover}")
        copy = self._moves.copy_in(admitted.key, request.admitted.handover.request_id)
        await self._runtime.durable()
        return pb.ReceiveCopyResponse(outcome=outcome, copy=copy)

    async def EndArrival(self, request: pb.EndArrivalRequest, caller: Caller) -> pb.EndArrivalResponse:
        check_owner(caller, key := key_in(request), self._cluster.read)
        change = partial(self._moves.end_arrival, key, request.request_id, request.copy)
        what = f"the copy of Mission {key} {'released' if request.copy else 'discarded'}"
        return pb.EndArrivalResponse(outcome=await self._make(change, caller, what))

    async def ForgetMove(self, request: pb.ForgetMoveRequest, caller: Caller) -> pb.ForgetMoveResponse:
        change = partial(self._moves.forget, key := key_in(request))
        return pb.ForgetMoveResponse(outcome=await self._make(change, caller, f"the move of Mission {key} forgotten"))

    async def _arriving(self, message: objects_pb2.AdmittedMission, caller: Caller) -> AdmittedMission:
        """Decodes arriving work, and waits until the scheduler has tried the work that is queued ahead of it.

        With --insecure the verified user is dropped, because no one can vouch for it.
        """
        wire.check_bytes(message.mission, limits.OBJECT_BYTES, "admitted")
        admitted = wire.decode(AdmittedMission, message)
        for name in ("submitted_by", "verified_user"):
            check_text(getattr(admitted, name), "admitted", name)
        await self._runtime.scheduled(partial(self._cluster.has_tried_ahead_of, [Proposal(admitted.mission)]))
        await self._runtime.writable()
        admitted = replace(admitted, by_team=True) if caller.role is Role.TEAM else admitted
        return admitted if caller.role or caller.account else replace(admitted, verified_user="")

    def _objection(self, admitted: AdmittedMission, caller: Caller) -> str:
        health, reason = self._cluster.read.health(self._max_unready_percent)
        if health is not Health.HEALTHY:
            return f"it is {health} ({reason})"
        try:
            check_priority(caller, admitted.mission, self._cluster.read)
        except Denied as error:
            return str(error)
        return "" if may_act_for(caller, admitted) else f"{caller} may not move the work of {admitted.verified_user}"

    async def _missing_upload(self, admitted: objects_pb2.AdmittedMission) -> str:
        check_name(team := admitted.mission.team or DEFAULT_TEAM, "team")
        for digest in {each.upload for each in admitted.mission.modules} - {""}:
            check_digest(digest, "upload")
            try:
                await self._files.get_upload(team, digest, 0)
            except TransferFailed as error:
                return str(error)
        return ""
