"""What the pages show, as plain values. Whatever grows with the cluster is read in turns."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from constellation.core.cluster import Cluster
from constellation.core.queries import Selection, as_seen, module_notes, queue_rows, team_shares
from constellation.core.scheduler.forecast import QueueFilter
from constellation.core.scheduler.reservations.reservation import Reservation
from constellation.server.leader_term import LeaderTerm
from orbit_api.model.events import events_of
from orbit_api.model.history import HistoryFilter
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare
from orbit_api.model.records import AdmittedMission, CapsuleState
from orbit_api.model.status import MissionStatus, status_of
from orbit_api.net.pages.parts import Paging, Query, Search, bars
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.rules.resources import DEVICE_MILLI, PODS

T = TypeVar("T")
ROWS = 25
_MOST_QUEUED = 1000  # Rows that can be paged to.
_EVENTS = 200
_AT_A_TIME = 500  # Nodes or Missions, between two chances to pause.


async def overview(term: LeaderTerm, query: Query) -> dict[str, Any]:
    cluster, state, search = term.cluster, term.cluster.state, Search(query.get("find", ""))
    team, user = query.get("team", ""), query.get("user", "")

    paging = Paging.of(query, "queue", _MOST_QUEUED, ROWS)
    queued = await _gather(term, queue_rows(cluster, QueueFilter(team=team, user=user, limit=paging.rows.stop + 1)))

    shares = sorted(
        team_shares(cluster, Selection(team=team)), key=lambda each: (not each.waiting, -each.running_share)
    )
    team_paging = Paging.of(query, "teams", len(shares), ROWS)

    reserved = _reservations_by_node(cluster)
    found = await _gather(term, _nodes_found(list(state.nodes.values()), search, reserved))
    names = [name for rank in range(4) for name in sorted(itertools.chain(*(each[rank] for each in found)))]
    node_paging = Paging.of(query, "nodes", len(names), ROWS)

    def is_wanted(admitted: AdmittedMission) -> bool:
        is_own = team in ("", admitted.mission.team) and user in ("", admitted.user)
        return is_own and search.finds(admitted.mission.labels, *admitted.key)

    missions = list(reversed(state.missions.values()))
    if team or user or search.text:
        missions = [*itertools.chain(*await _gather(term, ([*filter(is_wanted, some)] for some in _chunks(missions))))]
    mission_paging = Paging.of(query, "missions", len(missions), ROWS)
    statuses = await _gather(term, (_status_of(cluster, each.key) for each in missions[mission_paging.rows]))
    return {
        "now_s": state.now_s,
        "maintenance": state.standing.maintenance,
        "holding_back": cluster.liveness.holding_back,
        "used": bars(state.used, state.capacity),
        "counts": Counter(
            nodes=len(state.nodes),
            unready=state.unready_nodes,
            missions=len(state.missions),
            pending=state.pending.get(PODS, 0),
            reserved=len(reserved),
        ),
        "queue": queued[paging.rows],
        "queue_page": paging.number,
        "queue_has_more": len(queued) > paging.rows.stop,
        "queue_may_go_on": paging.number < paging.pages,
        "teams": [(each, state.fair_shares.get(each.team, FairShare())) for each in shares[team_paging.rows]],
        "team_paging": team_paging,
        "nodes": [
            _node_row(cluster, name, reserved.get(name)) for name in names[node_paging.rows] if name in state.nodes
        ],
        "node_paging": node_paging,
        "missions": statuses,
        "mission_paging": mission_paging,
    }


async def mission_view(term: LeaderTerm, query: Query) -> dict[str, Any]:
    """A Mission that is gone still has its history."""
    cluster, key = term.cluster, MissionKey(query.get("team", DEFAULT_TEAM), query.get("name", ""))
    if not key.name:
        raise InvalidInput("is required", "name")
    admitted = cluster.state.missions.get(key)
    since = admitted.created if admitted else 0
    runs = await term.history.runs(HistoryFilter(team=key.team, mission=key.name, after_index=since, limit=_EVENTS))
    status = _status_of(cluster, key)
    if not status and not runs:
        raise InvalidInput(f"team {quoted(key.team)} has no Mission {quoted(key.name)} here, and none in history")
    capsules = sorted(
        status.capsules if status else (), key=lambda each: (each.state is not CapsuleState.FAILED, not each.pending)
    )
    paging = Paging.of(query, "capsules", len(capsules), 4 * ROWS)
    seen = await _gather(term, as_seen(cluster, capsules[paging.rows], cluster.state.now_s))
    wanted = QueueFilter(team=key.team, mission=key.name, limit=ROWS)
    return {
        "now_s": cluster.state.now_s,
        "status": status,
        "notes": list(module_notes(cluster, [key] * (key in cluster.state.missions))),
        "capsules": seen,
        "paging": paging,
        "events": events_of(runs, seen)[::-1][:_EVENTS],
        "queue": await _gather(term, queue_rows(cluster, wanted)) if status and status.pending else [],
    }


async def _gather(term: LeaderTerm, items: Iterable[T | None]) -> list[T]:
    return [each async for turn in term.runtime.in_turns(items) for each in turn if each is not None]


def _chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _AT_A_TIME] for start in range(0, len(items), _AT_A_TIME))


def _status_of(cluster: Cluster, key: MissionKey) -> MissionStatus | None:
    admitted = cluster.state.missions.get(key)
    capsules = list(cluster.state.capsules_of(key).values())
    return status_of(admitted, capsules, cluster.starts.note(key)) if admitted else None


def _reservations_by_node(cluster: Cluster) -> dict[str, Reservation]:
    nodes = cluster.scheduler.table.nodes
    return {
        node.name: each
        for each in cluster.scheduler.reservations
        for column in each.columns.nonzero()[0].tolist()
        if (node := nodes[column])
    }


def _nodes_found(nodes: Sequence[Node], search: Search, reserved: dict[str, Reservation]) -> Iterator[list[list[str]]]:
    """For some nodes at a time, the names of those that are not ready, take no work, are reserved, and of the rest."""
    for some in _chunks(nodes):
        ranked: list[list[str]] = [[], [], [], []]
        for node in some:
            if search.finds(node.all_labels if search.selector else node.labels, node.name, node.gpu_model):
                ranked[0 if not node.ready else 3 - (node.name in reserved) if node.schedulable else 1].append(
                    node.name
                )
        yield ranked


def _node_row(cluster: Cluster, name: str, reservation: Reservation | None) -> dict[str, Any]:
    state, node = cluster.state, cluster.state.nodes[name]
    return {
        "node": node,
        "bars": bars(state.requested_on(name), node.allocatable),
        "devices": [100 - 100 * free // DEVICE_MILLI for free in state.rooms[name].gpus],
        "capsules": len(state.capsules_on(name)),
        "reserved_for": reservation and reservation.work.sets[0].capsules[0].mission_key,
        "reserved_in_s": max(reservation.start_s - state.now_s, 0) if reservation and reservation.is_timed else None,
    }
