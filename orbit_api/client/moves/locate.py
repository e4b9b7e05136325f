"""Finds a Mission that has moved, or is moving, from the Constellation that it was in."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.moves.handover import finish
from orbit_api.client.submit.discovery import PROBE_TIMEOUT_S
from orbit_api.model.keys import MissionKey
from orbit_api.model.moves import Movable, TargetAnswer
from orbit_api.model.proposals import Cause, Kind, Ref, Refused
from orbit_api.model.records import AdmittedMission, Handover, MovedMission, Snapshot
from orbit_api.primitives.errors import OrbitError, Unreachable

T = TypeVar("T")
C = TypeVar("C", bound=ClusterClient)


def client_at(client: ConstellationClient, place: Handover | MovedMission) -> ConstellationClient:
    """A client of the Constellation that a handover or a note names. Raises Unreachable."""
    there = client.sibling(*place.addresses)
    if (name := there.status(timeout_s=PROBE_TIMEOUT_S).name) != place.constellation:
        raise Unreachable(place.constellation, f"{place.addresses[0]} is now Constellation {name}")
    return there


def settle(client: ConstellationClient, admitted: AdmittedMission, *, withdraw: bool) -> TargetAnswer:
    """Finishes an open handover, if its target can say whether it has the Mission."""
    work = Movable(admitted=admitted, constellation=client.status().name)
    return finish(client.moves, work, lambda handover: client_at(client, handover).moves, withdraw=withdraw)


def follow(
    client: C, key: MissionKey, *kinds: Kind, withdraw: bool = False
) -> tuple[C | ConstellationClient, Snapshot]:
    """A client of where the Mission is now, and a snapshot of it there. An open handover is finished on the way.

    A target places what it takes, so nothing moves twice.
    """

    def read(where: ClusterClient) -> Snapshot:
        return where.snapshot(Kind.MISSION, *kinds, team=key.team, mission=key.name)

    snapshot = read(client)
    if not isinstance(client, ConstellationClient):
        return client, snapshot
    for admitted in (each for each in snapshot.missions if each.handover):
        with suppress(OrbitError):  # One who may only read goes on without it.
            settle(client, admitted, withdraw=withdraw)
        snapshot = read(client)
    for note in snapshot.moved_missions:
        return (there := client_at(client, note)), read(there)
    return client, snapshot


def change_where_it_is(
    client: ClusterClient, key: MissionKey, change: Callable[[ClusterClient], T]
) -> tuple[ClusterClient, T]:
    """If the change is refused because the Mission is moving, that move is called off or followed."""
    try:
        return client, change(client)
    except Refused as error:
        if error.refusal.cause is not Cause.CONFLICT or not isinstance(client, ConstellationClient):
            raise
    home, _ = follow(client, key, withdraw=True)
    return home, change(home)


def delete_mission(client: ClusterClient, key: MissionKey) -> ClusterClient:
    """Deletes it where it is, and the note that it left here. Returns the client of where it was."""
    ref = Ref(Kind.MISSION, key.name, key.team)
    if not isinstance(client, ConstellationClient):
        client.delete(ref)
        return client
    try:
        home, _ = change_where_it_is(client, key, lambda where: where.delete(ref))
    except Refused as error:
        notes = client.snapshot(Kind.MISSION, team=key.team, mission=key.name).moved_missions
        if error.refusal.cause is not Cause.NOT_FOUND or not notes:
            raise
        client.moves.forget(key)
        return client
    if home is not client:
        client.moves.forget(key)
    return home
