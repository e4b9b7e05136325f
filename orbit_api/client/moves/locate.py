"""Finds a Mission that has moved, or is moving, from a cluster that it was in."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.moves.one_pass import finish_any
from orbit_api.client.submit.discovery import PROBE_TIMEOUT_S
from orbit_api.model.keys import MissionKey
from orbit_api.model.moves import Movable, Taken, TargetAnswer
from orbit_api.model.proposals import Cause, Kind, Ref, Refused
from orbit_api.model.records import AdmittedMission, Handover, MovedMission, Snapshot
from orbit_api.primitives.errors import OrbitError, Unreachable

T = TypeVar("T")
PAUSE_S = 1.0
_MOST_HOPS = 16
_TRIES = 3


def client_at(client: ClusterClient, place: Handover | MovedMission) -> ClusterClient:
    """A client of the cluster that a handover or a note names. Raises Unreachable."""
    try:
        name = (there := client.sibling(*place.addresses)).status(timeout_s=PROBE_TIMEOUT_S).name
    except Unreachable:
        raise
    except OrbitError as error:
        raise Unreachable(place.constellation, str(error)) from None
    # Clients of Kubernetes and Slurm check the cluster's id themselves.
    if name != place.constellation and isinstance(there, ConstellationClient):
        raise Unreachable(place.constellation, f"{place.addresses[0]} is now Constellation {name}")
    return there


def settle(client: ClusterClient, admitted: AdmittedMission, *, withdraw: bool) -> TargetAnswer:
    """Finishes an open handover, if the other cluster answers."""
    work = Movable(admitted=admitted, constellation=client.status().name)
    return finish_any(
        client.moves, work, lambda other: client_at(client, other).moves, lambda: time.sleep(PAUSE_S), withdraw=withdraw
    )


def settle_by_word(client: ClusterClient, admitted: AdmittedMission, *, has_moved: bool) -> None:
    """Ends a handover with the outcome that a user states, when the other cluster cannot answer."""
    if (handover := admitted.handover) and not handover.is_arrival:
        client.moves.end(admitted.key, handover.request_id, TargetAnswer(Taken.YES if has_moved else Taken.NO))
    elif handover and has_moved:
        client.moves.release(admitted.key, handover.request_id, handover.copy)
    elif handover:
        client.moves.discard(admitted.key, handover.request_id)


def follow(
    client: ClusterClient, key: MissionKey, *kinds: Kind, withdraw: bool = False
) -> tuple[ClusterClient, Snapshot]:
    """Returns a client of the Mission's current cluster, and a snapshot there. Finishes open handovers on the way."""

    def read() -> Snapshot:
        return client.snapshot(Kind.MISSION, *kinds, team=key.team, mission=key.name)

    for _ in range(_MOST_HOPS):
        snapshot, arrival = read(), None
        for admitted in (each for each in snapshot.missions if each.handover):
            with suppress(OrbitError):  # A user with only read access continues without settling.
                settle(client, admitted, withdraw=withdraw)
            snapshot, arrival = read(), admitted.handover if admitted.handover.is_arrival else None  # type: ignore[union-attr]
        if snapshot.missions or not (place := next(iter(snapshot.moved_missions), arrival)):
            break
        client = client_at(client, place)
    return client, snapshot


def change_where_it_is(
    client: ClusterClient, key: MissionKey, change: Callable[[ClusterClient], T]
) -> tuple[ClusterClient, T]:
    """Makes a change. If it is refused because the Mission is moving, cancels or follows the move and tries again."""
    for _ in range(_TRIES - 1):
        try:
            return client, change(client)
        except Refused as error:
            if error.refusal.cause not in (Cause.CONFLICT, Cause.NOT_FOUND):
                raise
            before, client = client, follow(client, key, withdraw=True)[0]
            if client is before and error.refusal.cause is Cause.NOT_FOUND:
                raise
    return client, change(client)


def delete_mission(client: ClusterClient, key: MissionKey) -> ClusterClient:
    """Deletes a Mission wherever it is, and its note in this cluster. Returns the client of the cluster that had it."""
    try:
        home, _ = change_where_it_is(client, key, lambda where: where.delete(Ref(Kind.MISSION, key.name, key.team)))
    except Refused as error:
        notes = client.snapshot(Kind.MISSION, team=key.team, mission=key.name).moved_missions
        if error.refusal.cause is not Cause.NOT_FOUND or not notes:
            raise
        client.moves.forget(key)
        return client
    if home is not client:
        client.moves.forget(key)
    return home
