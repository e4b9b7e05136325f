"""Simulated Constellations and a real plane, as a Rebalancer sees a fleet."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

from constellation.core.cluster import Cluster
from fleet.core.plane import Plane
from orbit_api.client.connections.archives import Uploadable
from orbit_api.model.hints import Answer, Hint, Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Opening, TargetAnswer
from orbit_api.model.proposals import Refused
from orbit_api.model.records import AdmittedMission, Handover
from orbit_api.primitives.errors import Unsupported


class SimulatedSite:
    """A Cluster's side of moves, with no server. It runs the scheduler wherever a server would wait for it."""

    kind = None

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def identity(self) -> Opening:
        name, ledger_id = self._cluster.identity.name, self._cluster.identity.id
        return Opening(constellation=name, ledger_id=ledger_id, index=0, standbys=(f"{name}:1",))

    def movable(self, team: str = "", mission: str = "") -> list[Movable]:
        return [replace(each, is_own=True) for each in self._settled().moves.movable(team, mission)]

    def offer(self, work: Movable) -> Opening:
        return self._settled().moves.offer(work.admitted)

    def upload(self, mission: Mission, digest: str) -> AbstractContextManager[Uploadable]:
        raise Unsupported("nothing runs in a simulation, so it has no uploads")

    def stage(self, mission: Mission, upload: Uploadable, request_id: str) -> None:
        raise Unsupported("nothing runs in a simulation, so it has no uploads")

    def begin(self, admitted: AdmittedMission, handover: Handover) -> None:
        if refusal := self._cluster.moves.begin(admitted.key, admitted.version, handover).refusal:
            raise Refused(refusal)

    def decide(self, key: MissionKey, handover: Handover) -> str:
        self._cluster.moves.decide(key, handover.request_id, handover.copy)
        return self._cluster.moves.copy_in(key, handover.request_id)

    def receive(self, work: Movable, arrival: Handover) -> str:
        if refusal := self._cluster.moves.receive(replace(work.admitted, handover=arrival)).refusal:
            raise Refused(refusal)
        return self._cluster.moves.copy_in(work.admitted.key, arrival.request_id)

    def release(self, key: MissionKey, request_id: str, copy: str) -> bool:
        return not self._cluster.moves.end_arrival(key, request_id, copy).refusal

    def discard(self, key: MissionKey, request_id: str) -> None:
        self._cluster.moves.end_arrival(key, request_id, "")

    def forget(self, key: MissionKey) -> None:
        self._cluster.moves.forget(key)

    def take_over(self, work: Movable, *, withdraw: bool) -> TargetAnswer:
        return self._settled().moves.take_over(work, objection="it was withdrawn" * withdraw)

    def end(self, key: MissionKey, request_id: str, answer: TargetAnswer) -> None:
        self._cluster.moves.end(key, request_id, answer)

    def _settled(self) -> Cluster:
        self._cluster.settle()
        return self._cluster


class SimulatedFleet:
    """The simulated fleet at one moment. It has no budgets."""

    def __init__(self, clusters: Mapping[str, Cluster], plane: Plane, now_s: float) -> None:
        self.sites = {name: SimulatedSite(each) for name, each in clusters.items()}
        self._plane = plane
        self._now_s = now_s

    def hint(self, question: Question) -> Answer:
        return self._plane.hint(question, self._now_s)

    def teams_over_budget(self) -> set[str]:
        return set()

    def address_of(self, hint: Hint) -> str:
        return hint.address

    def pause(self) -> None:
        """Does nothing, because there is no other client to wait for."""

    def site(self, name: str, addresses: tuple[str, ...]) -> SimulatedSite:
        return self.sites[name]
