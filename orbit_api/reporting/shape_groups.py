"""Patches condensed shapes when a few nodes change, which is far cheaper than condensing all nodes again."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple

from orbit_api.reporting.node_classes import NodeKind
from orbit_api.rules.fit import Room
from orbit_api.rules.resources import CPU, GPU, MEMORY, PODS
from orbit_api.rules.shapes import Group, condense, in_falling_order

_NODES_FOR_EACH_PATCH = 50  # A patch may understate its node's room, so patches are limited to 2% of the nodes.
_WORTH_PATCHING = 1000  # The fewest nodes for which patching pays off.
_MOST_HIDDEN = 0.1  # The limit on nodes that gained room, as a share of the nodes that are shown to have as much.


class KindAndRoom(NamedTuple):
    kind: NodeKind
    room: Room


class ShapeGroups:
    """Nodes grouped under the least room that each has. A changed node joins the best group that it can, or none."""

    def __init__(self, rooms: Mapping[str, KindAndRoom], most: int) -> None:
        self.groups = condense(rooms, most)
        self._most = most
        self._hidden = 0.0
        self._is_exact = all(group.is_exact for group in self.groups)
        self._patches_left = len(rooms) // _NODES_FOR_EACH_PATCH if len(rooms) >= _WORTH_PATCHING else 0

    def patch(self, name: str, before: KindAndRoom | None, after: KindAndRoom | None) -> bool:
        """Applies one node's change. Returns False if the shapes have drifted or would hide scarce room."""
        if before == after:
            return True
        self._patches_left -= 1
        if self._patches_left < 0 or not self._leave(name):
            return False
        if after is None or after.room.free_of(PODS) <= 0:
            return True
        kind, room = after.kind, in_falling_order(after.room)
        groups = [group for group in self.groups if group.kind == kind]
        if self._is_exact:
            return self._join_exactly(name, kind, room, groups)
        as_roomy = sum(len(group.nodes) for group in groups if _covers(group.room, room, but=PODS))
        if below := [group for group in groups if _covers(room, group.room)]:
            max(below, key=lambda group: _share(group.room, room)).nodes.add(name)
        if not (before and before.kind == kind and _covers(in_falling_order(before.room), room, but=PODS)):
            self._hidden += 1 / max(as_roomy, 1)
        return self._hidden <= _MOST_HIDDEN

    def _leave(self, name: str) -> bool:
        for position, group in enumerate(self.groups):
            if name in group.nodes:
                group.nodes.remove(name)
                if not group.nodes:
                    del self.groups[position]
                    return self._is_exact or not group.is_exact
        return True

    def _join_exactly(self, name: str, kind: NodeKind, room: Room, groups: list[Group[NodeKind]]) -> bool:
        if same := next((group for group in groups if group.room == room), None):
            same.nodes.add(name)
        else:
            self.groups.append(Group(kind, room, {name}))
        return len(self.groups) <= self._most


def _covers(room: Room, other: Room, but: str = "") -> bool:
    """Whether `room` has at least as much of everything as `other`. Both must have devices in descending order."""
    return all(room.free_of(name) >= amount for name, amount in other.free.items() if name != but) and all(
        own >= theirs for own, theirs in zip_longest(room.gpus, other.gpus, fillvalue=0)
    )


def _share(floor: Room, room: Room) -> float:
    return sum(floor.free_of(name) / (room.free_of(name) or 1) for name in (CPU, MEMORY, GPU))
