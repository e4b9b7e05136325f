"""The client for one Constellation's part in moving waiting work."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from orbit_api import wire
from orbit_api.client.connections.archives import Uploadable
from orbit_api.client.connections.capsules import CapsuleClient
from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Opening, TargetAnswer
from orbit_api.model.proposals import Outcome, Refused
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.model.transfers import FilePart
from orbit_api.v1 import moves_pb2 as pb, objects_pb2


class MovesClient:
    """A Site, available as `ConstellationClient.moves`. `moves.proto` explains each call."""

    kind = None

    def __init__(self, finder: LeaderFinder, capsules: CapsuleClient, identity: Callable[[], Opening]) -> None:
        self._finder = finder
        self._capsules = capsules
        self._identity = identity

    def identity(self) -> Opening:
        return self._identity()

    def movable(self, team: str = "", mission: str = "") -> list[Movable]:
        request = pb.ListMovableRequest(team=team, mission=mission)
        return self._finder.collect("ListMovable", request, "work", Movable, is_long=True)

    def offer(self, work: Movable) -> Opening:
        request = pb.OfferRequest(admitted=wire.encode(work.admitted, objects_pb2.AdmittedMission))
        return wire.decode(Opening, self._finder.ask("Offer", request))

    def upload(self, mission: Mission, digest: str) -> AbstractContextManager[Uploadable]:
        return nullcontext(_StoredUpload(self, mission.team, digest))

    def stage(self, mission: Mission, upload: Uploadable, request_id: str) -> None:
        self._capsules.upload(upload, team=mission.team)

    def read_upload(self, team: str, digest: str, offset: int) -> FilePart:
        request = pb.ReadUploadRequest(team=team, digest=digest, offset=offset)
        return wire.decode(FilePart, self._finder.ask("ReadUpload", request).part)

    def begin(self, admitted: AdmittedMission, handover: Handover) -> None:
        (team, name), message = admitted.key, wire.encode(handover, objects_pb2.Handover)
        request = pb.BeginHandoverRequest(team=team, mission=name, version=admitted.version, handover=message)
        self._finder.change("BeginHandover", request)

    def decide(self, key: MissionKey, handover: Handover) -> str:
        ids = {"request_id": handover.request_id, "copy": handover.copy}
        return str(
            self._finder.ask("DecideHandover", pb.DecideHandoverRequest(team=key.team, mission=key.name, **ids)).copy
        )

    def receive(self, work: Movable, arrival: Handover) -> str:
        admitted = wire.encode(replace(work.admitted, handover=arrival), objects_pb2.AdmittedMission)
        reply = self._finder.ask("ReceiveCopy", pb.ReceiveCopyRequest(admitted=admitted))
        if refusal := wire.decode(Outcome, reply.outcome).refusal:
            raise Refused(refusal)
        return str(reply.copy)

    def release(self, key: MissionKey, request_id: str, copy: str) -> bool:
        request = pb.EndArrivalRequest(team=key.team, mission=key.name, request_id=request_id, copy=copy)
        return not wire.decode(Outcome, self._finder.ask("EndArrival", request).outcome).refusal

    def discard(self, key: MissionKey, request_id: str) -> None:
        self._finder.ask("EndArrival", pb.EndArrivalRequest(team=key.team, mission=key.name, request_id=request_id))

    def take_over(self, work: Movable, *, withdraw: bool) -> TargetAnswer:
        request = pb.TakeOverRequest(work=wire.encode(work, pb.Movable), withdraw=withdraw)
        return wire.decode(TargetAnswer, self._finder.ask("TakeOver", request).answer)

    def end(self, key: MissionKey, request_id: str, answer: TargetAnswer) -> None:
        message = wire.encode(answer, pb.TargetAnswer)
        self._finder.ask(
            "EndHandover", pb.EndHandoverRequest(team=key.team, mission=key.name, request_id=request_id, answer=message)
        )

    def forget(self, key: MissionKey) -> None:
        self._finder.ask("ForgetMove", pb.ForgetMoveRequest(team=key.team, mission=key.name))


class _StoredUpload:
    def __init__(self, source: MovesClient, team: str, digest: str) -> None:
        self._source = source
        self._team = team
        self.digest = digest
        self.size = self.part(0).size

    def part(self, offset: int) -> FilePart:
        part = self._source.read_upload(self._team, self.digest, offset)
        return FilePart(digest=self.digest, size=part.size, offset=offset, data=part.data)
