"""Tracks the nodes, and packs the most detailed label table that fits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from orbit_api.primitives import limits
from orbit_api.reporting.inventory import NodeRoom
from orbit_api.reporting.label_table.labels import Choice, NodeColumns, Traits
from orbit_api.reporting.label_table.rooms import NodeRooms, Precision
from orbit_api.rules.constraints import HOSTNAME
from orbit_api.rules.fit import Room
from orbit_api.rules.label_table import MOST_ROWS, Column, LabelTable
from orbit_api.rules.resources import CPU, PODS, Resources
from orbit_api.rules.room_arrays import Ints

_NO_ROOM = Room(Resources())


class _Detail(NamedTuple):
    most_classes: int
    label_characters: int
    precision: Precision | None
    most_rows: int | None = None


_ROUGH = Precision(1, 3, 2, 250, spares_roomiest=False)
# The first level that fits is used. Labels that identify single nodes are dropped first, then exact amounts, then other
# labels.
_DETAILS = (
    _Detail(2000, 256_000, None),
    _Detail(1000, 64_000, None),
    _Detail(1000, 64_000, Precision(3, 8, 5, 10, spares_roomiest=True)),
    _Detail(1000, 64_000, Precision(2, 6, 4, 50, spares_roomiest=True)),
    _Detail(1000, 32_000, Precision(2, 4, 3, 50, spares_roomiest=True)),
    _Detail(1000, 32_000, Precision(2, 4, 3, 100, spares_roomiest=False)),
    _Detail(1000, 32_000, _ROUGH),
    _Detail(250, 16_000, _ROUGH._replace(spares_roomiest=True)),
    _Detail(60, 8000, _ROUGH._replace(spares_roomiest=True)),
    _Detail(1, 2000, _ROUGH),
    *(_Detail(1, 0, _ROUGH, rows) for rows in (4000, 2000, 1000, 250, 60)),
)


class LabelTableTaker:
    """`nodes` is the caller's own map. The caller must report each change to it with `follow`."""

    def __init__(self, nodes: Mapping[str, NodeRoom], kept_labels: Sequence[str]) -> None:
        self._nodes = nodes
        self._kept = kept_labels
        self._traits: dict[str, Traits] = {}
        self._kinds = Counter[Traits]()
        self._columns: NodeColumns | None = None
        self._rooms: NodeRooms | None = None
        self._positions: dict[str, int] = {}  # Each node's position in `_columns` and `_rooms`.
        self._packed: bytes | None = None
        self._packed_for_bytes = 0
        self._detail = 0  # The level of detail that was used last, where the next search starts.

    @property
    def is_needed(self) -> bool:
        """False if shapes carry the same information, because nodes differ in no label but their names."""
        if len(self._kinds) > limits.SHAPES or (self._kinds and HOSTNAME in self._kept):
            return True
        return len({each.labels for each in self._kinds}) > 1

    def follow(self, name: str, before: NodeRoom | None, after: NodeRoom | None) -> None:
        self._packed = None
        if before and after and (before.node is after.node or before.node == after.node):
            if self._rooms and not self._rooms.patch(self._positions[name], _usable(after)):
                self._rooms = None
            return
        self._columns = self._rooms = None
        if before:
            self._kinds[gone := self._traits[name]] -= 1
            if not self._kinds[gone]:
                del self._kinds[gone]
        if after:
            self._traits[name] = traits = Traits.of(after.node)
            self._kinds[traits] += 1
        else:
            del self._traits[name]

    def packed(self, most_bytes: int) -> bytes:
        """The packed table. Empty if no table is needed, or none fits."""
        if not self.is_needed:
            return b""
        if self._packed is None or not len(self._packed) <= most_bytes <= 1.2 * self._packed_for_bytes:
            self._packed, self._packed_for_bytes = self._pack(most_bytes), most_bytes
        return self._packed

    def _pack(self, most_bytes: int) -> bytes:
        if self._columns is None:
            nodes = [self._nodes[name].node for name in self._traits]
            self._columns = NodeColumns(nodes, list(self._traits.values()), self._kept)
            self._positions = {name: position for position, name in enumerate(self._traits)}
        if self._rooms is None:
            self._rooms = NodeRooms([_usable(self._nodes[name]) for name in self._traits])
        columns, rooms, last = self._columns, self._rooms, self._detail

        def fitting(detail: int) -> bytes:
            label_table = _label_table(columns, rooms, _DETAILS[detail])
            packed = label_table.pack() if label_table and label_table.is_within_limits else b""
            return packed if len(packed) <= most_bytes else b""

        while not (packed := fitting(self._detail)) and self._detail < len(_DETAILS) - 1:
            self._detail += 1
        while packed and 0 < self._detail <= last and (finer := fitting(self._detail - 1)):
            packed, self._detail = finer, self._detail - 1
        return packed


def _usable(node_room: NodeRoom) -> Room:
    node, room = node_room
    return room if node.schedulable and room.free_of(PODS) > 0 else _NO_ROOM


def _label_table(columns: NodeColumns, rooms: NodeRooms, detail: _Detail) -> LabelTable | None:
    choice = columns.choice(detail.most_classes, detail.label_characters)
    free, devices = rooms.rounded(detail.precision, choice.classes)
    keys = np.array([choice.classes, devices.codes, *free.values()])
    order = np.lexsort(keys[::-1])
    starts = np.append(True, (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)).nonzero()[0]
    samples, counts = order[starts], np.diff(starts, append=len(order))  # A node of each row, and how many are alike.
    if is_partial := len(samples) > (detail.most_rows or len(samples)):
        roomiest = np.sort((-free[CPU][samples]).argsort(kind="stable")[: detail.most_rows])
        samples, counts = samples[roomiest], counts[roomiest]
    if len(samples) > MOST_ROWS:
        return None
    return LabelTable(
        count=_numbers(counts),
        taints=_at(columns.taints, samples),
        gpu_model=_at(columns.gpu_model, samples),
        devices=_at(devices, samples),
        free={name: _numbers(amounts[samples]) for name, amounts in free.items()},
        labels=_labels(columns, choice, samples),
        omitted=choice.omitted,
        partial=is_partial,
    )


def _labels(columns: NodeColumns, choice: Choice, samples: Ints) -> dict[str, Column]:
    labels = {key: _at(columns.labels[key], samples) for key in choice.follows}
    for key, leader in choice.follows.items():
        if leader:
            codes = np.zeros(len(labels[leader].values), np.int64)
            codes[labels[leader].codes] = labels[key].codes
            labels[key] = Column(labels[key].values, codes, leader)
    return labels


def _numbers(amounts: Ints) -> Column:
    values, codes = np.unique(amounts, return_inverse=True)
    return Column(values.tolist(), codes)


def _at(column: Column, samples: Ints) -> Column:
    used, codes = np.unique(column.codes[samples], return_inverse=True)
    return Column([column.values[code] for code in used.tolist()], codes)
