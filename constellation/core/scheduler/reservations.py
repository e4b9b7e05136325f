"""Keeps room for the oldest work that has waited too long, so that small work cannot starve it.

Nothing is kept until room frees up on a node that the work could use. From then on the nodes nearest to
fitting it take no younger work. They may be stuck behind something that never ends, so each further
wait adds as many again from among the nodes where room does free up.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from constellation.core.ledger.capsules import may_use, own_node
from constellation.core.scheduler.eligibility import Eligibility
from constellation.core.scheduler.node_table import Mask, NodeTable
from constellation.core.scheduler.planner import Replica
from constellation.core.scheduler.queue import QueueEntry
from orbit_api.model.mission import Module
from orbit_api.rules.fit import Room


@dataclass(frozen=True)
class Reservation:
    entry: QueueEntry
    columns: tuple[int, ...]
    extra: tuple[int, ...]
    since_s: float

    @property
    def reason(self) -> str:
        capsule = self.entry.replica.capsule
        return f"kept for {capsule.team}/{capsule.mission}, which has waited longer"

    def binds(self, priority: int) -> bool:
        return priority <= -self.entry.sort_key.minus_priority

    def mask(self, width: int) -> Mask:
        mask = np.zeros(width, bool)
        mask[[*self.columns, *self.extra]] = True
        return mask


class Reservations:
    """Keeps one reservation at a time."""

    def __init__(self, table: NodeTable, eligibility: Eligibility, wait_s: float) -> None:
        self._table = table
        self._eligibility = eligibility
        self._wait_s = wait_s
        self.current: Reservation | None = None

    def consider(self, head: QueueEntry, unit: list[QueueEntry], freed: Collection[int], now_s: float) -> bool:
        """Is told of work that did not fit, and where room has freed up. Returns whether any node was let go."""
        before = self.current
        if head.since_s is None or now_s - head.since_s < self._wait_s:
            return False
        if before and before.entry.sort_key < head.sort_key:
            return False
        held = before if before and before.entry is head else None
        if not held and not freed:
            return False
        replicas = Counter(entry.replica.module.name for entry in unit)
        samples = {entry.replica.module.name: entry.replica for entry in unit}
        parts = [
            _ReplicaGroup(replica.module, replicas[name], self._able(replica)) for name, replica in samples.items()
        ]
        able = np.logical_or.reduce([part.able for part in parts])
        freeing = [column for column in freed if able[column]]
        if not held and not freeing:
            return False

        columns = self._nearest(parts)
        if columns:
            since_s = held.since_s if held else now_s
            waits = int((now_s - since_s) / self._wait_s) if self._wait_s else 0
            most = min(waits * len(columns), max(len(columns), int(able.sum()) // 2))
            extra = [c for c in dict.fromkeys([*(held.extra if held else ()), *freeing]) if c not in columns]
            self.current = Reservation(head, columns, tuple(extra[:most]), since_s)
        elif held:
            self.current = None
        return bool(_all_of(before) - _all_of(self.current))

    def _able(self, replica: Replica) -> Mask:
        """The nodes that could hold it, were they empty."""
        table, demand = self._table, replica.module.envelope.demand
        if not (name := own_node(*replica)):
            return self._eligibility.allowed(demand.constraints) & (self._eligibility.copies_when_empty(demand) > 0)
        able = np.zeros(table.width, bool)
        if (column := table.columns.get(name)) is not None:
            able[column] = may_use(*replica, table.node(column))
        return able

    def _nearest(self, parts: list["_ReplicaGroup"]) -> tuple[int, ...]:
        """The nodes nearest to fitting that would hold all the parts once empty. Empty if none would."""
        table = self._table
        rooms: dict[int, Room] = {}
        for module, left, able in sorted(parts, key=lambda part: -table.size_of(part.module.envelope.demand)):
            demand, columns = module.envelope.demand, np.flatnonzero(able)
            # Work that must spread may need a node for each replica.
            per_node = -(-left // max(len(columns), 1)) if any(each.required for each in module.spread) else left
            for column in columns[np.argsort(table.slice_of(columns).missing_share(demand), kind="stable")].tolist():
                room = rooms.get(column) or Room.of(table.node(column).allocatable)
                if count := min(left, per_node, room.copies(demand)):
                    rooms[column] = room.take_copies(demand, count)
                    left -= count
                if not left:
                    break
            if left:
                return ()
        return tuple(rooms)


class _ReplicaGroup(NamedTuple):
    module: Module
    replicas: int
    able: Mask


def _all_of(reservation: Reservation | None) -> set[int]:
    return {*reservation.columns, *reservation.extra} if reservation else set()
