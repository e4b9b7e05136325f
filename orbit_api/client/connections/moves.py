"""The client of one Constellation's part in moving work that waits."""

from orbit_api import wire
from orbit_api.client.connections.capsules import CapsuleClient
from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Opening, TargetAnswer
from orbit_api.model.proposals import Outcome
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.model.transfers import FilePart
from orbit_api.v1 import moves_pb2 as pb, objects_pb2


class MovesClient:
    """It is a ConstellationClient's `moves`. `moves.proto` explains each call."""

    def __init__(self, finder: LeaderFinder, capsules: CapsuleClient) -> None:
        self._finder = finder
        self._capsules = capsules

    def movable(self, team: str = "", mission: str = "") -> list[Movable]:
        request = pb.ListMovableRequest(team=team, mission=mission)
        return self._finder.collect("ListMovable", request, "work", Movable, is_long=True)

    def offer(self, admitted: AdmittedMission) -> Opening:
        request = pb.OfferRequest(admitted=wire.encode(admitted, objects_pb2.AdmittedMission))
        return wire.decode(Opening, self._finder.ask("Offer", request))

    def copy_uploads(self, mission: Mission, source: "MovesClient") -> None:
        """Brings here those that the source has for it. One that is here already is not sent."""
        for digest in mission.uploads:
            self._capsules.upload(_StoredUpload(source, mission.team, digest), team=mission.team)

    def read_upload(self, team: str, digest: str, offset: int) -> FilePart:
        request = pb.ReadUploadRequest(team=team, digest=digest, offset=offset)
        return wire.decode(FilePart, self._finder.ask("ReadUpload", request).part)

    def begin(self, key: MissionKey, version: int, handover: Handover) -> Outcome:
        message = wire.encode(handover, objects_pb2.Handover)
        request = pb.BeginHandoverRequest(team=key.team, mission=key.name, version=version, handover=message)
        return wire.decode(Outcome, self._finder.ask("BeginHandover", request).outcome)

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
