"""Plans work in the room that is free now. A plan places all of the work or none of it."""

import math
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta

import numpy as np

from constellation.core.changes.capsules import Bind, Place, Placement, may_use, own_node
from constellation.core.ledger.records import StoredCapsule
from constellation.core.ledger.state import State
from constellation.core.scheduler.placement.draft import Assignment, Chooser, arrange
from constellation.core.scheduler.placement.feasibility import Feasibility, FeasibleGroup, may_fit
from constellation.core.scheduler.placement.node_table import Floats, NodeTable
from constellation.core.scheduler.placement.policies.scoring import Policy
from constellation.core.scheduler.placement.preemption import Preemptible, Preemption
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.placement.score_cache import Known, ScoreCache
from constellation.core.scheduler.placement.shortfalls import CLOSEST_FIRST, tally
from constellation.core.scheduler.reservations.reservation import BackfillRoom
from constellation.core.scheduler.work import Work
from orbit_api.model.downtime import Downtime
from orbit_api.model.mission import Module
from orbit_api.model.reasons import Reason, Why
from orbit_api.rules.fit import Demand, Room
from orbit_api.rules.room_arrays import Ints, Mask

_CROWDED = Why(Reason.SPREAD, "crowded by its own replicas")
_SECLUDED = Why(Reason.NO_ROOM, "where it would share a Unix account with another team, and one of them has a Secret")
_SHUNNED = Why(Reason.NO_ROOM, "where it has failed at once")
_UNKNOWN = np.inf, 0
_UNSCORED_COST = 1e12  # For nodes that have room only after evictions, which the policy cannot score.
_UNRESERVED_COST = 400.0  # Above any policy's usual score, and below a preference for spreading.


class Planner:
    def __init__(self, state: State, table: NodeTable, feasibility: Feasibility, policy: Policy) -> None:
        self._state = state
        self._table = table
        self._feasibility = feasibility
        self._policy = policy
        self._scores = ScoreCache(table, feasibility.eligibility, policy)

    def claims(self, capsule: StoredCapsule, module: Module) -> Generator[Place, None, None]:
        """Yields the best free place for each of a series of identical capsules. Close the generator when done.

        The room is taken from the node table ahead of the ledger commit. A node stays the best while its cost does not
        rise, so the table is updated once for each run of places on the same node.
        """
        table, demand, requests = self._table, module.envelope.demand, capsule.requests
        while best := self._best_node(capsule, module):
            column, cost, least_free_milli, known = best
            room, name, now = table.rooms[column], table.node(column).name, cost
            try:
                while now <= cost:
                    gpus = room.pick_gpus(demand, least_free_milli) if demand.gpu_count else ()
                    room = room.take(requests, gpus)
                    yield name, gpus
                    now, least_free_milli = known.get(table.fingerprint_with(column, room), _UNKNOWN)
            finally:
                table.set_room(column, room)

    def _best_node(self, capsule: StoredCapsule, module: Module) -> tuple[int, float, int, Known] | None:
        table, demand = self._table, module.envelope.demand
        if name := own_node(capsule, module):
            column = table.columns.get(name)
            if column is None or not may_use(capsule, module, table.node(column)):
                return None
            return (column, 0.0, 0, {}) if table.rooms[column].fits(demand) else None
        if not table.width:
            return None
        scores = self._scores.of(demand, every_node=False)
        cost = scores.costs.item(column := int(scores.costs.argmin()))
        return (column, cost, scores.least_free_milli.item(column), scores.known) if cost < np.inf else None

    def plan(self, work: Work, backfill: BackfillRoom, reserved: Sequence[Assignment] = ()) -> Bind | None:
        """Places the work in free room. `reserved` is its reservation's assignment, used if the search fails."""
        groups = self._feasibility.of(work)
        if not may_fit(groups, backfill.rooms):
            return None
        draft = arrange(groups, backfill.rooms, self._chooser(backfill))
        if not draft.stuck:
            return self._bind(draft.assignments)
        may_hold = work.gang and reserved and all(not group.ports and group.secluded is None for group in groups)
        may_hold = may_hold and ((closed := groups[0].closed) is None or not closed[[e.column for e in reserved]].any())
        return self._bind(reserved) if may_hold and _hold(backfill.rooms, reserved) else None

    def plan_by_preemption(self, work: Work, backfill: BackfillRoom, preemptible: Preemptible) -> Bind | None:
        groups = self._feasibility.of(work)
        if not may_fit(
            groups,
            self._once_stopped(preemptible.rooms).with_least_of(backfill.columns, backfill.rooms, backfill.rooms),
        ):
            return None
        rooms, chooser = self._once_stopped(backfill.rooms, backfill.columns), self._chooser(backfill)
        draft = arrange(
            groups,
            rooms,
            chooser,
            lambda: Preemption(self._state, self._table, preemptible, backfill.columns, work.count),
        )
        if draft.stuck or not draft.preemption:
            return None

        def fits(rooms: Rooms) -> bool:
            is_simple = len(groups) == 1 and len(groups[0].replicas.module.spread) < 2
            return may_fit(groups, rooms) and (is_simple or not arrange(groups, rooms, chooser).stuck)

        victims, needed = draft.preemption.victims, draft.preemption.spare(rooms := rooms.copy(), fits)
        if len(needed) < len(victims) and not (again := arrange(groups, rooms, chooser)).stuck:
            draft, victims = again, needed
        return Bind(self._bind(draft.assignments).placements, list(victims.values()), preempts=True)

    def why_not(self, work: Work, backfill: BackfillRoom) -> Why:
        """Returns why `plan` would find no place, or an empty Why if it would find one. This changes no state."""
        groups, chooser = self._feasibility.of(work), Chooser()
        if work.count == 1:
            (group,) = groups
            uncrowded = group.uncrowded()
            fits = (backfill.rooms.fits(group.demand) & uncrowded).any()
            return Why() if fits else self._explain(work, group, Rooms.of(self._table), ~uncrowded, backfill)
        if (len(groups) > 1 or len(groups[0].replicas.module.spread) > 1) and may_fit(groups, backfill.rooms):
            # Only in this case does the outcome depend on which nodes are chosen.
            chooser = Planner(self._state, self._table.copy(), self._feasibility, self._policy)._chooser(backfill)
        draft = arrange(groups, backfill.rooms, chooser)
        if not draft.stuck:
            return Why()
        together = f"only {len(draft.assignments)} of {work.count} capsules fit together; for the next, "
        free, left = Rooms.of(self._table), draft.rooms  # Reserved room still counts as free in the explanation.
        rooms = Rooms(
            {name: row + free.free[name] - backfill.rooms.free[name] for name, row in left.free.items()},
            left.devices + free.devices - backfill.rooms.devices,
        )
        never_spread, why = (
            self._why_never_spread(work),
            self._explain(work, draft.stuck, rooms, draft.crowded, backfill),
        )
        return Why(Reason.SPREAD if never_spread else why.code, never_spread + together + why.text)

    def could_ever_fit(self, work: Work) -> bool:
        """Returns False only if the work would not fit even on empty nodes. Spread rules count only for a gang."""
        groups = self._feasibility.ever_of(work)
        for group in groups:
            group.siblings = group.siblings if work.gang else None
            group.ports = group.ports and group.ports._replace(taken=np.zeros_like(group.able))
        return may_fit(groups, Rooms.when_empty(self._table))

    def lacks_image_agents(self, work: Work) -> bool:
        """Whether the work would not fit on empty nodes, leaving out nodes whose agents cannot run its images."""
        if self._state.agents == self._state.image_agents or not any(each.module.names_images for each in work.sets):
            return False
        groups = self._feasibility.ever_of(work)
        for group in groups:
            lacking = [name for name, node in self._state.nodes.items() if node.lacks_images_for(group.replicas.module)]
            group.able = group.able & ~self._table.mask_of([self._table.columns[name] for name in lacking])
            group.siblings = group.ports = None
        return not may_fit(groups, Rooms.when_empty(self._table))

    def _once_stopped(self, rooms: Rooms, reserved_nodes: Mask | None = None) -> Rooms:
        """Adds the room that stopping runs will free, so that nothing is evicted for room that is about to be free."""
        rooms = rooms.copy() if self._state.stopping else rooms
        for name, after in self._state.stopping.rooms_after.items():
            column, now = self._table.columns[name], self._state.rooms[name]
            if reserved_nodes is None or not reserved_nodes[column]:
                for resource in after.free.keys() & rooms.free.keys():
                    rooms.free[resource][column] += after.free[resource] - now.free_of(resource)
                rooms.devices[: len(now.gpus), column] += (
                    np.subtract(after.gpus, now.gpus, dtype=int) if now.gpus else 0
                )
        return rooms

    def _why_never_spread(self, work: Work) -> str:
        empty = Rooms.when_empty(self._table)
        for group in (
            self._feasibility.ever_of(work) if work.gang and any(each.module.spread for each in work.sets) else ()
        ):
            group.ports = None
            if (most := group.most_in(empty)) < group.count <= group.copies(empty).sum():
                name = group.replicas.module.name
                return (
                    f"the spread of Module {name} can never hold: these nodes allow {most} of {group.count} replicas; "
                )
        return ""

    def _explain(
        self, work: Work, stuck: FeasibleGroup, rooms: Rooms, crowded: Mask | None, backfill: BackfillRoom
    ) -> Why:
        name, objections = stuck.replicas.node, self._feasibility.objections(stuck.replicas)
        if name and name not in self._table.columns:
            return Why(Reason.NO_MATCHING_NODE, f"there is no node {name}")
        if name and (inability := self._table.node(self._table.columns[name]).inability(stuck.replicas.module)):
            return Why(
                dict(CLOSEST_FIRST).get(inability, Reason.NO_MATCHING_NODE), f"it is tied to node {name}, {inability}"
            )
        if name and not stuck.able.any():
            return Why(Reason.NO_MATCHING_NODE, f"node {name} has taints, labels or a GPU model that rule it out")
        barred = {Why(Reason.PORTS, stuck.ports.reason): stuck.ports.taken} if stuck.ports else {}
        barred |= {} if stuck.secluded is None else {_SECLUDED: stuck.secluded}
        barred |= {} if stuck.shunned is None else {_SHUNNED: stuck.shunned}
        barred |= {} if crowded is None else {_CROWDED: crowded}
        barred |= {Why(Reason.RESERVATION, text): columns for text, columns in backfill.reasons.items()}
        closures = self._feasibility.closures
        met = closures.met_by(self._state.now_s, work.span_s)
        closed = {_why_closed(each, work, self._state.now_s): closures.nodes_of(each) for each in met}
        why = tally(rooms, stuck.demand, objections, closed, barred)
        return why.reworded(f"on node {name} alone, {why}") if name else why

    def _chooser(self, backfill: BackfillRoom) -> Chooser:
        return _ByPolicy(self._table, self._scores, self._policy, backfill.idle)

    def _bind(self, assignments: Sequence[Assignment]) -> Bind:
        return Bind(
            [
                Placement(assignment.capsule, self._table.node(assignment.column).name, assignment.gpus)
                for assignment in assignments
            ]
        )


class _ByPolicy(Chooser):
    """Chooses by the placement policy, but prefers `idle` reserved nodes, because little other work can use them."""

    def __init__(self, table: NodeTable, scores: ScoreCache, policy: Policy, idle: Mask | None) -> None:
        self.fills_nodes = policy.fills_nodes
        self._table = table
        self._scores = scores
        self._idle = idle

    def trial(self) -> AbstractContextManager[None]:
        return self._table.trial()

    def costs(self, demand: Demand, columns: Ints) -> Floats:
        costs: Floats = np.zeros(len(columns))
        if self._idle is not None:
            costs[~self._idle[columns]] = _UNRESERVED_COST
        if ((fingerprints := self._table.fingerprint[columns]) == fingerprints[0]).all():
            return costs  # The policy would score them all the same.
        return costs + np.minimum(self._scores.of(demand, every_node=True).costs[columns], _UNSCORED_COST)

    def gpus(self, demand: Demand, column: int, room: Room) -> tuple[int, ...]:
        scores = self._scores.of(demand, every_node=True)
        gpus = room.pick_gpus(demand, int(scores.least_free_milli[column]) if scores.costs[column] < np.inf else 0)
        return gpus if len(gpus) == demand.gpu_count else room.pick_gpus(demand)

    def note(self, assignment: Assignment) -> None:
        room = self._table.rooms[assignment.column]
        if room.holds_on(assignment.demand, assignment.gpus):
            self._table.set_room(assignment.column, room.take(assignment.capsule.requests, assignment.gpus))


def _why_closed(downtime: Downtime, work: Work, now_s: float) -> Why:
    name = f"downtime {downtime.name}{f' ({downtime.reason})' * bool(downtime.reason)}"
    if downtime.start_s <= now_s:
        return Why(
            Reason.DOWNTIME, f"in {name}, until {downtime.start + timedelta(seconds=downtime.duration_s):%F %R %Z}"
        )
    advice = " (with no time limit, it counts as a day)" * (work.limit_s == math.inf)
    return Why(Reason.DOWNTIME, f"with {name} at {downtime.start:%F %R %Z}, before it would end{advice}")


def _hold(rooms: Rooms, assignments: Sequence[Assignment]) -> bool:
    left = rooms.copy()
    for assignment in assignments:
        left.take(assignment.column, assignment.demand.amounts, assignment.gpus)
    return not any(map(left.is_overdrawn, {assignment.column for assignment in assignments}))
