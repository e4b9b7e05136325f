"""Deletes an object from the cluster that has it. For a Mission that has moved, also deletes the notes of its moves."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.external import ApplyTerms, ExternalClient
from orbit_api.client.jobs.changes import silence_warnings
from orbit_api.client.moves.locate import delete_mission
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.hint_source import HintSource
from orbit_api.client.submit.in_flight import is_kubernetes
from orbit_api.client.submit.lookup import NotFound, find_even_if_expired, find_one
from orbit_api.client.submit.silence import suspects
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind, Ref
from orbit_api.model.records import Snapshot
from orbit_api.primitives.errors import InvalidInput, OrbitError

if TYPE_CHECKING:
    from orbit_api.client.kubernetes.formats.object_sets import ObjectSet


def delete_from_fleet(discovery: Discovery, ref: Ref, *, force: bool = False) -> Endpoint:
    """Deletes an object and returns its cluster. If a moved Mission is already gone, deletes only its notes."""
    if force and ref.kind is not Kind.NODE:
        raise InvalidInput("is for a node", "--force")
    if ref.kind is not Kind.MISSION:
        endpoint = _still_waiting_for(discovery, ref) if force else None
        with discovery.dialer.cluster((endpoint := endpoint or find_one(discovery, ref)).address) as client:
            _ = client.delete(ref, force=force) if isinstance(client, ConstellationClient) else client.delete(ref)
        return endpoint
    key = MissionKey(ref.team, ref.name)
    try:
        endpoint = find_even_if_expired(discovery, ref, withdraw=True)
    except NotFound:
        if discovery.silent or not (sources := _forget_moves(discovery, key)):
            raise
        return sources[0]
    with discovery.dialer.cluster(endpoint.address) as client:
        has_moved = any(each.moved_from for each in _named(client, key).missions)
        home = delete_mission(client, key)
        for warning in silence_warnings(home, key):
            discovery.tell(f"warning: {warning}")
        endpoint = endpoint if home is client else Endpoint(home.status().name, home.addresses[0])
    if has_moved:
        _forget_moves(discovery, key)
    return endpoint


def _still_waiting_for(discovery: Discovery, node: Ref) -> Endpoint | None:
    """The cluster in which the node is already deleted, but its agent has not yet confirmed that its jobs stopped."""
    found = discovery.ask_each(lambda client: client.snapshot(Kind.NODE, Kind.CAPSULE, node=node.name))
    if any(each.nodes for each in found.values()):
        return None
    return next((at for at, snapshot in found.items() if any(each.holds_room for each in snapshot.capsules)), None)


def _forget_moves(discovery: Discovery, key: MissionKey) -> list[Endpoint]:
    def forget(client: ClusterClient) -> bool:
        if has_note := bool(_named(client, key).moved_missions):
            client.moves.forget(key)
        return has_note

    return [endpoint for endpoint, had_note in discovery.ask_all(forget).items() if had_note]


def _named(client: ClusterClient, key: MissionKey) -> Snapshot:
    return client.snapshot(Kind.MISSION, team=key.team, mission=key.name)


def delete_from_kubernetes(
    discovery: Discovery, objects: "ObjectSet", terms: ApplyTerms
) -> tuple[Endpoint, bool] | None:
    """Deletes a file's objects. Returns their cluster and whether all were deleted, or None if Kubernetes has none."""

    def look(client: ClusterClient) -> tuple["ObjectSet", list[dict[str, Any]]]:
        own = replace(objects, namespace=client.namespace) if isinstance(client, ExternalClient) else objects
        return own, client.own_objects(own.objects) if isinstance(client, ExternalClient) else []

    from orbit_api.client.kubernetes.formats.object_sets import is_workload

    found = {at: each for at, each in discovery.ask_all(look).items() if each[1]}
    found = {at: each for at, each in found.items() if any(map(is_workload, each[1]))} or found
    if found and not any(map(is_workload, next(iter(found.values()))[1])) and _has_missions(discovery, objects):
        return None  # The Kubernetes objects with these names belong to another file.
    if not found:
        return None
    if len(found) > 1:
        raise OrbitError(f"its objects are in {' and '.join(map(str, found))}; choose with --kube-context")
    ((endpoint, (own, _)),) = found.items()
    with discovery.dialer.cluster(endpoint.address) as client:
        return endpoint, isinstance(client, ExternalClient) and client.delete_objects(own.objects, terms)


def _has_missions(discovery: Discovery, objects: "ObjectSet") -> bool:
    found = discovery.ask_all(lambda client: any(_named(client, each.key).missions for each in objects.missions))
    return any(has for endpoint, has in found.items() if not is_kubernetes(endpoint))


def unheard(discovery: Discovery, teams: Collection[str]) -> list[Endpoint]:
    """The clusters that did not answer the last question, and may have work of these teams."""
    with closing(HintSource(discovery.planes, discovery.dialer, discovery.tell)) as hints:
        return suspects(discovery.silent, discovery.named, lambda: set().union(*map(hints.clusters_with_work, teams)))
