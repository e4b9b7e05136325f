"""Which nodes each group of replicas may use, and how many of the replicas fit in a given amount of room."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from constellation.core.changes.capsules import may_use
from constellation.core.ledger.records import StoredCapsule
from constellation.core.ledger.state import State
from constellation.core.scheduler.placement.closures import Closures
from constellation.core.scheduler.placement.eligibility import VACANT, Eligibility
from constellation.core.scheduler.placement.node_table import NodeTable
from constellation.core.scheduler.placement.ports import FixedPorts
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.placement.spreading import Crowding, Siblings, crowding, most_spread
from constellation.core.scheduler.work import ReplicaGroup, Work
from orbit_api.model.keys import ModuleKey
from orbit_api.rules.constraints import Objection
from orbit_api.rules.fit import Demand
from orbit_api.rules.room_arrays import Ints, Mask

_NO_OBJECTION = int(Objection.NONE)  # An array compares with an enum member ten times more slowly.


@dataclass(slots=True, eq=False)
class FeasibleGroup:
    """A group of replicas, and the nodes that are `able` to run them, ignoring free room.

    `siblings` is set if the Module has a spread rule, and `ports` if the Module uses fixed ports. Some nodes are closed
    to the group for now: `secluded` nodes to keep a Secret from another team's work, `closed` nodes by a downtime, and
    `shunned` nodes because the work has failed there.
    """

    replicas: ReplicaGroup
    able: Mask
    siblings: Siblings | None
    eligibility: Eligibility
    ports: FixedPorts | None
    secluded: Mask | None = None
    closed: Mask | None = None
    shunned: Mask | None = None

    @property
    def open(self) -> Mask:
        nodes = self.able
        for barred in (self.secluded, self.closed, self.shunned):
            nodes = nodes if barred is None else nodes & ~barred
        return nodes

    @property
    def demand(self) -> Demand:
        return self.replicas.module.envelope.demand

    @property
    def count(self) -> int:
        return len(self.replicas.capsules)

    def within(self, columns: Mask) -> "FeasibleGroup":
        return replace(self, able=self.able & columns)

    def copies(self, rooms: Rooms) -> Ints:
        copies = rooms.copies(self.demand, self.count) * self.open
        if self.ports is None:
            return copies
        return np.where(self.ports.exclusive, (copies > 0) & ~self.ports.taken, copies)

    def most_in(self, rooms: Rooms) -> int:
        """Returns an upper bound on how many of the replicas fit, if no other group uses the room."""
        if self.siblings is None:
            return int(self.copies(rooms).sum())
        return most_spread(self.replicas.module, self.siblings, self.copies(rooms), self.eligibility)

    def crowding(self, siblings: Siblings) -> Crowding:
        return crowding(self.replicas.module, siblings, self.eligibility)

    def uncrowded(self) -> Mask:
        """Returns the open nodes that the spread rules and fixed ports allow for the next replica."""
        able = self.open if self.ports is None else self.open & ~self.ports.taken
        return able if self.siblings is None else able & ~self.crowding(self.siblings).barred


def may_fit(groups: Sequence[FeasibleGroup], rooms: Rooms) -> bool:
    """A quick fit test with no false negatives. It is exact for one group with at most one spread rule."""
    if not all(group.most_in(rooms) >= group.count for group in groups):
        return False
    if len(groups) == 1:
        return True
    able = np.logical_or.reduce([group.able for group in groups])
    asked = Counter[str]()
    for group in groups:
        asked.update({name: amount * group.count for name, amount in group.demand.amounts.items()})
    return all(np.maximum(rooms.free[name][able], 0).sum(dtype=float) >= float(n) for name, n in asked.items())


class Feasibility:
    """Builds the FeasibleGroups of work, and keeps the replica counts for spreading in step with the ledger."""

    def __init__(self, state: State, table: NodeTable) -> None:
        self._state = state
        self._table = table
        self.eligibility = Eligibility(table)
        self.closures = Closures(state, self.eligibility)
        self._siblings: dict[ModuleKey, Siblings] = {}
        self._secluded: tuple[object, dict[tuple[str, bool], Mask | None]] = None, {}

    def of(self, work: Work) -> list[FeasibleGroup]:
        groups = [self._group(each, self.objections(each) == _NO_OBJECTION) for each in work.sets]
        for group in groups if self._state.shared_nodes else ():
            group.secluded = self._secluded_from(group.replicas.capsules[0])
        for group in groups if self.closures else ():  # A gang needs all of its nodes for as long as it runs.
            # A node in a downtime counts as able but closed, because estimates look past the downtime's end.
            is_down = self.objections(group.replicas) == int(Objection.DOWNTIME)
            closed = self.closures.at(self._state.now_s, work.span_s)
            group.able, group.closed = group.able | is_down, is_down if closed is None else closed | is_down
        for group in groups:
            if (failed_on := group.replicas.capsules[0].failed_on) and self.others_than(group, failed_on).any():
                group.shunned = self._mask_of(failed_on)
        return groups

    def others_than(self, group: FeasibleGroup, names: Iterable[str]) -> Mask:
        """Returns the nodes other than `names` that the group could use now if they were empty."""
        others: Mask = group.open & Rooms.when_empty(self._table).fits(group.demand) & ~self._mask_of(names)
        return others

    def _mask_of(self, names: Iterable[str]) -> Mask:
        return self._table.mask_of([self._table.columns[each] for each in names if each in self._table.columns])

    def ever_of(self, work: Work) -> list[FeasibleGroup]:
        """Like `of`, but includes nodes that are only cordoned, not ready or short of memory."""
        return [
            self._group(each, self.objections(each) == _NO_OBJECTION)
            if each.node
            else self._group(each, self.eligibility.of(each.module.envelope.demand.constraints).lasting)
            for each in work.sets
        ]

    def objections(self, replicas: ReplicaGroup) -> Ints:
        if not replicas.node:
            return self.eligibility.of(replicas.module.envelope.demand.constraints).objection
        objections, column = np.full(self._table.width, VACANT), self._table.columns.get(replicas.node)
        if column is not None and may_use(replicas.capsules[0], replicas.module, self._table.node(column)):
            objections[column] = Objection.NONE
        return objections

    def count_siblings(self, capsules: Iterable[StoredCapsule], sign: int) -> None:
        for capsule in capsules if self._siblings else ():
            if (siblings := self._siblings.get(capsule.module_key)) is not None:
                column = self._table.columns[capsule.node]
                siblings.note(capsule, self._table.node(column), column, sign)

    def forget_siblings(self) -> None:
        """Drops the cached replica counts. They are recounted when next needed."""
        self._siblings.clear()

    def _secluded_from(self, capsule: StoredCapsule) -> Mask | None:
        """Returns the nodes that Secrets close to the capsule. The result is cached until the node table changes."""
        if self._secluded[0] != (ticks := (self._table.tick, self._table.node_tick)):
            self._secluded = ticks, {}
        if (key := (capsule.team, capsule.holds_secret)) not in (masks := self._secluded[1]):
            columns = [self._table.columns[each] for each in self._state.closed_to(capsule)]
            masks[key] = self._table.mask_of(columns) if columns else None
        return masks[key]

    def _group(self, replicas: ReplicaGroup, able: Mask) -> FeasibleGroup:
        spreads = replicas.module.spread and not replicas.node
        siblings = self._siblings_of(replicas.capsules[0]) if spreads else None
        ports = FixedPorts.of(replicas, self._state, self._table, self.eligibility)
        return FeasibleGroup(replicas, able, siblings, self.eligibility, ports)

    def _siblings_of(self, capsule: StoredCapsule) -> Siblings:
        siblings = self._siblings.get(capsule.module_key)
        if siblings is None or siblings.revision != capsule.revision:
            siblings = self._siblings[capsule.module_key] = Siblings(capsule.revision, Counter(), Counter())
            own = self._state.records_of(capsule.mission_key).values()
            self.count_siblings((each for each in own if each.module == capsule.module and each.holds_room), 1)
        return siblings
