"""The client of one Constellation's rollouts and endpoints."""

from orbit_api import wire
from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.client.connections.rollouts import Rollouts
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.proposals import Outcome
from orbit_api.model.services import RolloutStatus, ServiceEndpoint, ServiceVersion
from orbit_api.v1 import services_pb2 as pb


class ServicesClient(Rollouts):
    """Available as `ConstellationClient.services`."""

    def __init__(self, finder: LeaderFinder) -> None:
        self._finder = finder

    def rollout(self, mission: str, *, team: str = DEFAULT_TEAM) -> list[RolloutStatus]:
        """The rollout status of each Module that is not a job."""
        request = pb.GetRolloutRequest(mission=mission, team=team)
        reply = self._finder.ask("GetRollout", request)
        return list(wire.decode_all(RolloutStatus, reply.modules, "modules"))

    def versions(self, mission: str, *, team: str = DEFAULT_TEAM) -> list[ServiceVersion]:
        """The service's versions, from the earliest to the current version."""
        request = pb.ListVersionsRequest(mission=mission, team=team)
        replies = self._finder.call(lambda stub: list(stub.ListVersions(request, timeout=self._finder.timeout_s)))
        return [wire.decode(ServiceVersion, each.version) for each in replies]

    def undo(
        self, mission: str, *, team: str = DEFAULT_TEAM, to_version: int = 0, request_id: str = "", user: str = ""
    ) -> Outcome:
        """Rolls out an earlier version, by default the previous version. Raises Refused."""
        request = pb.UndoRolloutRequest(
            mission=mission, team=team, to_version=to_version, request_id=request_id, user=user
        )
        return self._finder.change("UndoRollout", request)

    def restart(self, mission: str, *, team: str = DEFAULT_TEAM, request_id: str = "", user: str = "") -> Outcome:
        """Replaces every capsule, as a rollout does. Raises Refused."""
        request = pb.RestartServiceRequest(mission=mission, team=team, request_id=request_id, user=user)
        return self._finder.change("RestartService", request)

    def endpoints(self, mission: str = "", *, team: str = "", port_name: str = "") -> list[ServiceEndpoint]:
        """The ready endpoints. Raises Overloaded just after a Constellation restarts, while readiness is unknown."""
        request = pb.ListEndpointsRequest(mission=mission, team=team, port_name=port_name)
        return sorted(self._finder.collect("ListEndpoints", request, "endpoints", ServiceEndpoint))
