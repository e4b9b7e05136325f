"""Queue statistics that a Constellation reports, so that clients can choose the cluster with the shortest wait."""

import numpy as np

from constellation.core.scheduler.backlog import Backlog
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.queue.blocked import TOTAL
from constellation.core.scheduler.reservations.reservation import BackfillRoom
from constellation.core.scheduler.scheduler import Scheduler
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.fit import Room
from orbit_api.rules.resources import Resources
from orbit_api.rules.waits import UNLIMITED_S, WAITED_FOR, ResourceWait

_SHARES = 0.5 ** np.arange(10)


def waits_of(scheduler: Scheduler, backlog: Backlog) -> tuple[ResourceWait, ...]:
    """Estimates the wait for each resource. Work that does not fit now waits for at least one capsule to end."""
    state, blocked, releases = scheduler.ledger.state, scheduler.queue.blocked, scheduler.running.by_time_limit()
    in_s = np.maximum(releases.end_s - state.now_s, 0)
    in_s = np.append(in_s, in_s.max(initial=UNLIMITED_S))
    rows = (blocked.live & ~blocked.fields["never"]).nonzero()[0]
    limits_s, totals = blocked.fields["limit_s"][rows], blocked.amounts(TOTAL)
    seconds = np.where(limits_s < np.inf, limits_s, UNLIMITED_S) * blocked.fields["count"][rows]
    waits, table, closures = [], scheduler.table, scheduler.feasibility.closures
    for name in filter(state.capacity.get, WAITED_FOR):
        capacity, amounts = state.capacity[name], releases.amounts.get(name, 0 * releases.share)
        lacking = np.maximum(capacity * _SHARES - (capacity - state.used.get(name, 0)), 1)
        queued = backlog.resource_seconds.get(name, 0) + (totals[name][rows] @ seconds if name in totals else 0)
        free_in_s = in_s[amounts.cumsum(dtype=float).searchsorted(lacking)]
        for downtime in closures.met_by(state.now_s, UNLIMITED_S):
            left = table.allocatable[name][table.schedulable & ~closures.nodes_of(downtime)].sum(dtype=float)
            free_in_s = np.maximum(free_in_s, (capacity * _SHARES > left) * (downtime.end_s - state.now_s))
        waits.append(
            ResourceWait(resource=name, queued_s=round(queued / capacity), free_in_s=tuple(free_in_s.round().tolist()))
        )
    return tuple(waits)


def unreserved_rooms(scheduler: Scheduler) -> dict[str, Room]:
    """For each node that is reserved, or has a downtime within a day, the room that is left to work of any length."""
    table, backfill = scheduler.table, BackfillRoom.of(Rooms.of(scheduler.table), scheduler.reservations, np.inf)
    rooms = {}
    for column in backfill.columns.nonzero()[0].tolist():
        if node := table.nodes[column]:
            free, gpus = backfill.rooms.room(column)
            left = Resources({name: max(free[name], 0) for name in node.allocatable})
            rooms[node.name] = Room(left, tuple(max(each, 0) for each in gpus[: len(table.rooms[column].gpus)]))
    closed = scheduler.feasibility.closures.at(scheduler.ledger.state.now_s, UNLIMITED_S)
    for column in (closed & table.schedulable).nonzero()[0].tolist() if closed is not None else ():
        rooms[table.node(column).name] = _no_room(table.node(column).allocatable, len(table.rooms[column].gpus))
    return rooms


@bounded_cache(256)
def _no_room(allocatable: Resources, devices: int) -> Room:
    return Room(Resources(dict.fromkeys(allocatable, 0)), (0,) * devices)
