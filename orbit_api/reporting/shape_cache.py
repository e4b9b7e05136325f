"""Keeps the nodes' shapes from one summary to the next, so that each summary costs only what has changed."""

from collections.abc import Mapping, Sequence

from orbit_api.primitives import limits
from orbit_api.reporting.inventory import NodeRoom
from orbit_api.reporting.label_table.taker import LabelTableTaker
from orbit_api.reporting.node_classes import NodeKind, classify_nodes
from orbit_api.reporting.shape_groups import KindAndRoom, ShapeGroups
from orbit_api.rules.fit import Room

_LABEL_BYTES = 16 * limits.KIB
_LABEL_BYTES_BESIDE_LABEL_TABLE = 8 * limits.KIB
_EMPTY_SHAPES = 24


class ShapeCache:
    def __init__(self, kept_labels: Sequence[str] = ()) -> None:
        self._nodes: dict[str, NodeRoom] = {}
        self.label_table = LabelTableTaker(self._nodes, kept_labels)
        self._by_shrink: dict[int, CondensedNodes] = {}

    @property
    def node_count(self) -> int:
        return len(self._nodes)

    def update(self, nodes: Mapping[str, NodeRoom | None], *, is_whole: bool) -> None:
        """Applies changes to nodes. A node is removed if its value is None, or if `is_whole` and it is missing."""
        gone = dict.fromkeys(self._nodes.keys() - nodes.keys()) if is_whole else {}
        for name, after in {**gone, **nodes}.items():
            if (before := self._nodes.get(name)) == after:
                continue
            if after:
                self._nodes[name] = after
            else:
                del self._nodes[name]
            self.label_table.follow(name, before, after)
            self._by_shrink = {
                shrink: condensed
                for shrink, condensed in self._by_shrink.items()
                if condensed.follow(name, before, after)
            }

    def condensed(self, shrink: int) -> "CondensedNodes":
        """The nodes, condensed to 1/`shrink` of the full detail."""
        if shrink not in self._by_shrink:
            label_bytes = _LABEL_BYTES_BESIDE_LABEL_TABLE if self.label_table.is_needed else _LABEL_BYTES
            self._by_shrink[shrink] = CondensedNodes(self._nodes, shrink, label_bytes // shrink)
        return self._by_shrink[shrink]


class CondensedNodes:
    """The nodes' kinds, and their shapes now and when empty. Shapes that cannot be patched are rebuilt."""

    def __init__(self, nodes: Mapping[str, NodeRoom], shrink: int, label_bytes: int) -> None:
        self._nodes = nodes
        self._shrink = shrink
        usable = [each.node for each in nodes.values() if each.node.schedulable]
        self.classification = classify_nodes(usable, limits.SHAPES // shrink, label_bytes)
        self._free: ShapeGroups | None = None
        self._empty: ShapeGroups | None = None

    @property
    def free(self) -> ShapeGroups:
        if self._free is None:
            rooms = {
                name: KindAndRoom(kind, self._nodes[name].room) for name, kind in self.classification.kinds.items()
            }
            self._free = ShapeGroups(rooms, limits.SHAPES // self._shrink)
        return self._free

    @property
    def empty(self) -> ShapeGroups:
        if self._empty is None:
            kinds = self.classification.kinds
            rooms = {
                name: KindAndRoom(kind, Room.of(self._nodes[name].node.allocatable)) for name, kind in kinds.items()
            }
            self._empty = ShapeGroups(rooms, max(_EMPTY_SHAPES // self._shrink, len(set(kinds.values()))))
        return self._empty

    def follow(self, name: str, before: NodeRoom | None, after: NodeRoom | None) -> bool:
        """Applies one node's change. Returns False if the nodes must be classified again."""
        was = now = self.classification.kinds.get(name)
        if not (before and after and before.node == after.node):
            if not self.classification.follow(name, after.node if after and after.node.schedulable else None):
                return False
            now = self.classification.kinds.get(name)
            if self._empty and not self._empty.patch(name, _when_empty(was, before), _when_empty(now, after)):
                self._empty = None
        rooms = was and before and KindAndRoom(was, before.room), now and after and KindAndRoom(now, after.room)
        if self._free and not self._free.patch(name, *rooms):
            self._free = None
        return True


def _when_empty(kind: NodeKind | None, node_room: NodeRoom | None) -> KindAndRoom | None:
    return KindAndRoom(kind, Room.of(node_room.node.allocatable)) if kind and node_room else None
