"""What the pages show, as plain values. Whatever grows with the cluster is read in turns."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from constellation.core.ledger.records import StoredMission
from constellation.core.queries.reads import Reads
from constellation.core.queries.waiting import ReservedNode
from constellation.core.scheduler.explain.forecast import QueueFilter
from constellation.server.leader_term import LeaderTerm
from orbit_api.model.events import events_of
from orbit_api.model.history import HistoryFilter
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare
from orbit_api.model.records import CapsuleState
from orbit_api.net.pages.parts import Paging, Query, Search, bars
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.rules.resources import DEVICE_MILLI, PODS

T = TypeVar("T")
ROWS = 25
_MOST_QUEUED = 1000  # How many queue rows the user can page through.
_EVENTS = 200
_AT_A_TIME = 500  # How many nodes or Missions are read between chances to pause.


@dataclass(frozen=True, kw_only=True)
class _SearchedQueue(QueueFilter):
    search: Search

    def passes(self, admitted: StoredMission) -> bool:
        is_job_id = self.search.text == str(admitted.job_id)
        return super().passes(admitted) and (is_job_id or self.search.finds(admitted.template.labels, *admitted.key))


async def overview(term: LeaderTerm, query: Query) -> dict[str, Any]:
    read, search = term.cluster.read, Search(query.get("find", ""))
    team, user = query.get("team", ""), query.get("user", "")

    paging = Paging.of(query, "queue", _MOST_QUEUED, ROWS)
    wanted = _SearchedQueue(team=team, user=user, limit=paging.rows.stop + 1, search=search)
    queued = (await _gather(term, read.queue(wanted)))[paging.rows.start :]

    shares = sorted(read.team_shares(team), key=lambda each: (not each.waiting, -each.running_share))
    team_paging = Paging.of(query, "teams", len(shares), ROWS)

    reserved = read.reserved_nodes()
    found = await _gather(term, _nodes_found(list(read.nodes.values()), search, reserved))
    names = [name for rank in range(4) for name in sorted(itertools.chain(*(each[rank] for each in found)))]
    node_paging = Paging.of(query, "nodes", len(names), ROWS)

    missions = list(read.missions.values())[::-1]
    if team or user or search.text:
        missions = [
            *itertools.chain(*await _gather(term, ([*filter(wanted.passes, some)] for some in _chunks(missions))))
        ]
    mission_paging = Paging.of(query, "missions", len(missions), ROWS)
    statuses = await _gather(term, (read.status(each.key) for each in missions[mission_paging.rows]))
    totals, waiting = read.totals(), (read.missions.get(MissionKey(each.team, each.mission)) for each in queued)
    is_known = not team or bool(shares) or team in read.teams() or any(each.team == team for each in read.missions)
    return {
        "now_s": read.now_s,
        "maintenance": read.standing.maintenance,
        "holding_back": totals.holds_back_evictions,
        "used": bars(totals.used, totals.capacity),
        "counts": Counter(
            nodes=len(read.nodes),
            unready=totals.unready_nodes,
            missions=len(read.missions),
            pending=read.pending().get(PODS, 0),
            reserved=len(reserved),
        ),
        "unknown_team": "" if is_known else team,
        "is_narrowed": bool(team or user or search.text),
        "downtimes": sorted(read.downtimes.values(), key=lambda each: each.start_s)[:ROWS],
        "job_ids": {each.key: each.job_id for each in waiting if each and each.template.is_job},
        "versions": {each.key: each.current_version.number for each in missions[mission_paging.rows]},
        "queue": queued[:ROWS],
        "queue_page": paging.number,
        "queue_has_more": len(queued) > ROWS,
        "queue_may_go_on": paging.number < paging.pages,
        "teams": [(each, read.fair_shares.get(each.team, FairShare())) for each in shares[team_paging.rows]],
        "team_paging": team_paging,
        "nodes": [_node_row(read, name, reserved.get(name)) for name in names[node_paging.rows] if name in read.nodes],
        "node_paging": node_paging,
        "missions": statuses,
        "mission_paging": mission_paging,
    }


async def mission_view(term: LeaderTerm, query: Query) -> dict[str, Any]:
    """The values for a Mission's page. A Mission that is gone is shown from its history."""
    read, key = term.cluster.read, MissionKey(query.get("team", DEFAULT_TEAM), query.get("name", ""))
    if not key.name:
        raise InvalidInput("is required", "name")
    admitted = read.missions.get(key)
    since = admitted.created if admitted else 0
    runs = await term.history.runs(HistoryFilter(team=key.team, mission=key.name, after_index=since, limit=_EVENTS))
    status = read.status(key)
    if not status and not runs:
        raise InvalidInput(f"team {quoted(key.team)} has no Mission {quoted(key.name)} here, and none in history")
    records = sorted(read.capsules_of(key), key=lambda each: (each.state is not CapsuleState.FAILED, not each.pending))
    paging = Paging.of(query, "capsules", sum(each.count for each in records), 4 * ROWS)
    capsules = itertools.islice(
        (one for each in records for one in each.singles()), paging.rows.start, paging.rows.stop
    )
    seen = await _gather(term, read.as_seen(capsules))
    wanted = QueueFilter(team=key.team, mission=key.name, limit=ROWS)
    return {
        "now_s": read.now_s,
        "status": status,
        "version_number": admitted.current_version.number if admitted else 1,
        "notes": read.module_notes(key),
        "capsules": seen,
        "paging": paging,
        "events": events_of(runs, seen)[::-1][:_EVENTS],
        "queue": await _gather(term, read.queue(wanted)) if status and status.pending else [],
    }


async def _gather(term: LeaderTerm, items: Iterable[T | None]) -> list[T]:
    return [each async for turn in term.runtime.in_turns(items) for each in turn if each is not None]


def _chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _AT_A_TIME] for start in range(0, len(items), _AT_A_TIME))


def _nodes_found(nodes: Sequence[Node], search: Search, reserved: Collection[str]) -> Iterator[list[list[str]]]:
    """Yields matching nodes' names in chunks, each as four lists: not ready, taking no work, reserved, and others."""
    for some in _chunks(nodes):
        ranked: list[list[str]] = [[], [], [], []]
        for node in some:
            if search.finds(node.all_labels if search.selector else node.labels, node.name, node.gpu_model):
                ranked[
                    0
                    if not node.ready
                    else 3 - (node.name in reserved)
                    if node.schedulable and not node.failed_gpus
                    else 1
                ].append(node.name)
        yield ranked


def _node_row(read: Reads, name: str, reserved: ReservedNode | None) -> dict[str, Any]:
    node, usage = read.nodes[name], read.node_usage(name)
    return {
        "node": node,
        "bars": bars(usage.requested, node.allocatable),
        "devices": [100 - 100 * free // DEVICE_MILLI for free in usage.gpus_free_milli],
        "capsules": len(read.capsules_on(name)),
        "reserved_for": reserved and reserved.mission,
        "reserved_in_s": reserved and reserved.in_s,
    }
