"""Assigns every replica of some work to a node, in the current room for a plan or future room for a reservation."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from constellation.core.ledger.records import StoredCapsule
from constellation.core.scheduler.placement.feasibility import FeasibleGroup
from constellation.core.scheduler.placement.node_table import Floats
from constellation.core.scheduler.placement.preemption import Preemption
from constellation.core.scheduler.placement.rooms import Rooms
from orbit_api.model.keys import new_key
from orbit_api.rules.fit import Demand, Room
from orbit_api.rules.room_arrays import Ints, Mask
from orbit_api.rules.search import first_to_fit

_ONE_BY_ONE = 32  # More replicas than this are assigned by one ranking of the nodes.
_WANTED_COST = 1e5  # Above any policy's score, and any likely preference for spreading.


class Assignment(NamedTuple):
    capsule: StoredCapsule
    demand: Demand
    column: int
    gpus: tuple[int, ...]


class Chooser:
    """Chooses the best node and devices. This base class takes the first node and the fullest devices."""

    fills_nodes = True

    def trial(self) -> AbstractContextManager[None]:
        """Returns a context manager that undoes the `note` calls made inside it."""
        return nullcontext()

    def costs(self, demand: Demand, columns: Ints) -> Floats:
        """Returns the cost of each of these nodes. The demand fits on all of them."""
        return np.zeros(len(columns))

    def gpus(self, demand: Demand, column: int, room: Room) -> tuple[int, ...]:
        return room.pick_gpus(demand)

    def note(self, assignment: Assignment) -> None:
        """Records an assignment that later costs should take into account."""


class Draft:
    """One try at assigning all groups. If it fails, `stuck` is the group that found no room."""

    def __init__(self, rooms: Rooms, chooser: Chooser, preemption: Preemption | None = None) -> None:
        self.rooms = rooms.copy()
        self.assignments: list[Assignment] = []
        self.preemption = preemption
        self.stuck: FeasibleGroup | None = None
        self.crowded: Mask | None = None  # The nodes that the stuck group's own replicas rule out.
        self._chooser = chooser
        self._ports: dict[int, Mask] = {}  # For each port, the nodes on which this draft has assigned it.

    def assign_all(self, groups: Sequence[FeasibleGroup], *, considerate: bool) -> None:
        """Assigns the groups in order. If `considerate`, each group avoids the nodes that later groups need most."""
        rescore = 1 < sum(group.count for group in groups) <= _ONE_BY_ONE
        needs = [self._need_of(group) for group in groups] if considerate else []
        wanted = sum(needs, np.zeros(self.rooms.width))
        with self._chooser.trial():
            for position, group in enumerate(groups):
                if considerate:
                    wanted = wanted - needs[position]
                if not self._assign(group, np.round(wanted, 6) * _WANTED_COST if considerate else wanted, rescore):
                    self.stuck = group
                    return

    def _need_of(self, group: FeasibleGroup) -> Floats:
        copies = group.copies(self.rooms)
        need: Floats = (copies > 0) * group.count / max(copies.sum(), 1)
        return need

    def _assign(self, group: FeasibleGroup, extra_costs: Floats, rescore: bool) -> bool:
        demand, capsules = group.demand, group.replicas.capsules
        if group.siblings is None and group.ports is None:
            copies = group.copies(self.rooms)
            if not rescore or copies.max(initial=0) <= 1:
                capsules = capsules[self._assign_many(group, copies, extra_costs) :]
        siblings = group.siblings and group.siblings._replace(peers=group.siblings.peers.copy())
        for capsule in capsules:
            able, costs = group.open, extra_costs
            if siblings:
                self.crowded, crowding_costs = group.crowding(siblings)
                able, costs = able & ~self.crowded, costs + crowding_costs
            if group.ports:
                able = able & ~group.ports.barred(self._ports)
                self.crowded = group.able & ~able
            if (column := self._node_for(demand, able, costs)) is None:
                return False
            gpus = self._chooser.gpus(demand, column, self.rooms.room(column)) if demand.gpu_count else ()
            self._take(assignment := Assignment(capsule, demand, column, gpus))
            if siblings:
                siblings.peers[column] += 1
            for number in group.ports.numbers_on(column) if group.ports else ():
                self._ports.setdefault(number, np.zeros(len(able), bool))[column] = True
            if rescore:
                self._chooser.note(assignment)
        self.crowded = None
        return True

    def _node_for(self, demand: Demand, able: Mask, extra_costs: Floats) -> int | None:
        if len(columns := (self.rooms.fits(demand) & able).nonzero()[0]):
            return int(columns[(self._chooser.costs(demand, columns) + extra_costs[columns]).argmin()])
        return self.preemption.clear_room(self.rooms, able, demand) if self.preemption else None

    def _assign_many(self, group: FeasibleGroup, copies: Ints, extra_costs: Floats) -> int:
        """Assigns as many replicas as fit in free room, cheapest nodes first. Returns how many were assigned."""
        demand, capsules = group.demand, group.replicas.capsules
        columns = copies.nonzero()[0]
        counts = copies[columns]
        if len(columns) > 1 and counts.sum() > group.count:
            costs = self._chooser.costs(demand, columns) + extra_costs[columns]
            columns = columns[costs.argsort(kind="stable")]
            counts = copies[columns]
            if demand.is_weightless or not self._chooser.fills_nodes:
                level = bisect_left(range(group.count), group.count, key=lambda n: np.minimum(counts, n).sum())
                counts = np.minimum(counts, level)
        enough = int(counts.cumsum().searchsorted(len(capsules))) + 1
        columns = columns[:enough].repeat(counts[:enough])[: len(capsules)]
        assigned = list(zip(capsules, columns.tolist(), strict=False))
        if demand.gpu_count:
            left = Counter(column for _, column in assigned)
            for capsule, column in assigned:
                left[column] -= 1
                self._take(Assignment(capsule, demand, column, self._gpus_before(left[column], demand, column)))
        elif assigned:
            self.assignments += [new_key(Assignment, (capsule, demand, column, ())) for capsule, column in assigned]
            for name, amount in demand.amounts.items():
                np.subtract.at(self.rooms.free[name], columns, amount)
        return len(assigned)

    def _gpus_before(self, others: int, demand: Demand, column: int) -> tuple[int, ...]:
        """Returns the chooser's devices, or the emptiest devices if that choice leaves no room for `others` more."""
        room = self.rooms.room(column)
        gpus = self._chooser.gpus(demand, column, room)
        if demand.gpu_count > 1 and others and room.take(demand.amounts, gpus).copies(demand) < others:
            return tuple(sorted(np.argsort(room.gpus)[-demand.gpu_count :].tolist()))
        return gpus

    def _take(self, assignment: Assignment) -> None:
        self.rooms.take(assignment.column, assignment.demand.amounts, assignment.gpus)
        self.assignments.append(assignment)


def arrange(
    groups: Sequence[FeasibleGroup],
    rooms: Rooms,
    chooser: Chooser,
    preemption: Callable[[], Preemption | None] = lambda: None,
) -> Draft:
    """Returns the first draft that assigns all groups, most constrained first, or else the first failed draft."""
    drafts: list[Draft] = []

    def stuck_at(order: Sequence[FeasibleGroup]) -> FeasibleGroup | None:
        draft = Draft(rooms, chooser, preemption())
        draft.assign_all(order, considerate=bool(drafts))
        drafts.append(draft)
        return draft.stuck

    def slack(group: FeasibleGroup) -> float:
        return float((rooms.copies(group.demand, 2**31) * group.able).sum()) / group.count

    return drafts[-1] if first_to_fit(groups, slack, stuck_at) else drafts[0]
