"""Searches the fleet for existing Missions, so that a client with no saved state makes no second copy."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.external import ExternalClient
from orbit_api.client.moves.locate import follow
from orbit_api.client.submit.discovery import in_parallel, merged, trouble_with
from orbit_api.client.submit.route import Destinations
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind
from orbit_api.model.records import AdmittedMission, Snapshot, Status
from orbit_api.model.reports import Roster
from orbit_api.primitives.errors import OrbitError

_ASKED_BY_NAME = 20  # For more Missions than this, each team's Missions are listed in one call.


class Copy(NamedTuple):
    """A Mission found in a cluster. `admitted` is None if it has moved there and that cluster does not answer."""

    home: Endpoint
    admitted: AdmittedMission | None


class Copies:
    """A search for existing Missions.

    `doubts` says why a Mission that was not found may still exist, and `silent` lists the clusters that did not answer.
    `roster` comes from the plane. `is_complete` means that, without a roster, only the named clusters matter.
    """

    def __init__(self, destinations: Destinations, roster: Roster | None, *, is_complete: bool) -> None:
        self.doubts: dict[str, None] = {}
        self.silent: list[Endpoint] = []
        self._destinations = destinations
        self._connections = destinations.connections
        self._roster = roster
        self._asked = 0
        self._teams: dict[tuple[Endpoint, str], Snapshot] = {}
        self._failed: set[Endpoint] = set()
        self._unmatched: set[Endpoint] = set()  # Clusters in the user's own list that only the plane's labels rule out.
        if roster.warming_up if roster else not is_complete:
            state = "is warming up" if roster else "gave no list of clusters"
            self.doubts[f"the fleet plane {state}, so some clusters may not have been checked for a copy"] = None

    def find(self, keys: Collection[MissionKey]) -> dict[MissionKey, list[Copy]]:
        """The copies of each Mission that was found. A copy that another tool made counts only if there is no other."""
        if not keys:
            return {}
        self._asked += len(keys)
        clusters, found = (
            [each for each in self._clusters if each not in self._failed],
            dict[MissionKey, list[Copy]](),
        )
        results = in_parallel(lambda endpoint: list(self._held_by(endpoint, keys)), clusters)
        for endpoint, result in zip(clusters, results, strict=True):
            if isinstance(result, OrbitError):
                self._failed.add(endpoint)
                self._doubt(endpoint, trouble_with(result))
            for key, copy in () if isinstance(result, OrbitError) else result:
                if endpoint in self._unmatched:
                    doubt = f"{endpoint} has Mission {key}, but the plane says its labels do not match the selector"
                    self.doubts[doubt] = None
                elif not any(self._is_same(each.home, copy.home) for each in found.setdefault(key, [])):
                    found[key].append(copy)
        return {
            key: [each for each in copies if not each.admitted or each.admitted.version] or copies
            for key, copies in found.items()
        }

    def with_claims(self, claims: Sequence[MissionKey]) -> list[Endpoint]:
        """The clusters that have any of these volume claims."""
        return self._where(lambda client: client.has_claim(claims)) if claims else []

    def with_services(self, services: Sequence[MissionKey]) -> list[Endpoint]:
        """The clusters to which Orbit has applied any of these Kubernetes Services."""
        return self._where(lambda client: client.has_own_service(services)) if services else []

    def _where(self, holds: Callable[[ExternalClient], bool]) -> list[Endpoint]:
        clusters = [each for each in self.candidates if each.external]
        results = in_parallel(lambda endpoint: holds(self._connections.external(endpoint)), clusters)
        for endpoint, result in zip(clusters, results, strict=True):
            if isinstance(result, OrbitError):
                self._doubt(endpoint, trouble_with(result))
        return [endpoint for endpoint, result in zip(clusters, results, strict=True) if result is True]

    @property
    def candidates(self) -> list[Endpoint]:
        """The clusters that answer, and that may match the selector."""
        return [each for each in self._clusters if each not in self._failed and each not in self._unmatched]

    @cached_property
    def _clusters(self) -> Sequence[Endpoint]:
        """Each cluster that answers and may match the selector, once. An up-to-date plane shows which have left."""
        named, selector, roster = self._destinations.named, self._destinations.selector, self._roster
        labels = {each.summary.name: each.summary.labels for each in roster.constellations} if roster else {}
        seen = [
            each for each in self._destinations.seen if each.name not in labels or selector.match(labels[each.name])
        ]
        self._connections.probe(endpoints := merged(seen, named))
        statuses = {each: self._connections.status(each._replace(name="")) for each in endpoints}
        answered = {each: status for each, status in statuses.items() if isinstance(status, Status)}
        names = {each.name for each in answered.values()}
        spare = {address for each in answered.values() for address in (*each.standbys, *each.absent_standbys)}
        for endpoint, trouble in statuses.items():
            is_own = any(each.address == endpoint.address for each in named)
            has_gone = roster and not roster.warming_up and endpoint.name not in ("", *labels) and not is_own
            if (
                isinstance(trouble, str)
                and endpoint.name not in names
                and endpoint.address not in spare
                and not has_gone
            ):
                self._doubt(endpoint, trouble)
        by_id, own = {}, {each.address for each in named if each.external}
        for endpoint, status in reversed(answered.items()):
            matches = selector.match(status.labels) or not self._connections.knows_labels(endpoint, status)
            if matches or endpoint.address in own:
                by_id[status.name, status.id] = found = Endpoint(status.name, endpoint.address)
                self._unmatched.update([found] * (not matches))
        return sorted(by_id.values())

    def _held_by(self, endpoint: Endpoint, keys: Collection[MissionKey]) -> Iterator[tuple[MissionKey, Copy]]:
        client = self._connections.client(endpoint.address)
        if self._asked <= _ASKED_BY_NAME:
            snapshots = [client.snapshot(Kind.MISSION, team=key.team, mission=key.name) for key in keys]
        else:
            snapshots = [self._of_team(client, endpoint, team) for team in {key.team for key in keys}]
        for snapshot in snapshots:
            staying = (each for each in snapshot.missions if each.key in keys and not each.handover)
            yield from ((each.key, Copy(endpoint, each)) for each in staying)
            leaving = [each.key for each in snapshot.missions if each.handover]
            notes = {note.key: note for note in snapshot.moved_missions}
            for key in (key for key in (*leaving, *notes) if key in keys):
                try:
                    home, there = follow(client, key)
                # The move's target does not answer, which is no reason to send the Mission elsewhere.
                except OrbitError:
                    note = notes.get(key)
                    yield key, Copy(Endpoint(note.constellation, note.addresses[0]) if note else endpoint, None)
                    continue
                if there.missions:
                    yield key, Copy(Endpoint(home.status().name, home.addresses[0]), there.missions[0])
                else:
                    client.moves.forget(key)

    def _is_same(self, one: Endpoint, other: Endpoint) -> bool:
        """Compares external clusters by id, since one cluster may be known by its fleet name or a context's name."""
        if one.external and other.external and (cluster_id := self._connections.id_of(one)):
            return cluster_id == self._connections.id_of(other)
        return one.name == other.name

    def _of_team(self, client: ClusterClient, endpoint: Endpoint, team: str) -> Snapshot:
        if (endpoint, team) not in self._teams:
            self._teams[endpoint, team] = client.snapshot(Kind.MISSION, team=team)
        return self._teams[endpoint, team]

    def _doubt(self, endpoint: Endpoint, trouble: str) -> None:
        self.doubts[f"{endpoint} may have it already, and {trouble}"] = None
        if endpoint not in self.silent and not self._connections.is_out_of_reach(endpoint):
            self.silent.append(endpoint)
