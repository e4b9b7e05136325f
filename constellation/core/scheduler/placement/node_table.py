"""The scheduler's copy of the nodes, as arrays with one row per resource and one column per node.

Each write stamps its column with an increasing tick, so that per-node caches (eligibility, scores) recompute only the
columns stamped since they last looked.
"""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from constellation.core.scheduler.placement.equivalent_nodes import EquivalentNodes
from orbit_api.model.node import Node
from orbit_api.rules.fit import Demand, Room
from orbit_api.rules.resources import DEVICE_MILLI, PODS, Resources
from orbit_api.rules.room_arrays import Ints, Mask, fits_each

Floats = NDArray[np.float64]

_NO_ROOM = Room(Resources())
_RECENT = 64


class NodeTable:
    """A column with no node has no room at all, not even a pod slot, so nothing fits there."""

    def __init__(self) -> None:
        self.nodes: list[Node | None] = []
        self.rooms: list[Room] = []
        self.columns: dict[str, int] = {}
        self.free: dict[str, Ints] = {}
        self.allocatable: dict[str, Ints] = {}
        self.largest: dict[str, int] = {}  # The most of each resource that any node has had.
        self.gpus: Ints = np.zeros((1, 0), np.int64)  # Each column is sorted: row 0 is the emptiest device.
        self.devices: Ints = np.zeros((1, 0), np.int64)  # The same amounts, with a row for each device's index.
        self.schedulable: Mask = np.zeros(0, bool)
        self.models: dict[str, int] = {}
        self.model: Ints = np.zeros(0, np.int64)
        self.fingerprint: Ints = np.zeros(0, np.int64)  # Equal for nodes that differ only in their labels.
        self.is_first: Mask = np.zeros(0, bool)  # Whether the node is the first with its fingerprint.
        self.room_stamp: Ints = np.zeros(0, np.int64)
        self.node_stamp: Ints = np.zeros(0, np.int64)
        self.tick = 0
        self.node_tick = 0
        self.generation = 0  # Rises when scores that were worked out earlier are no longer comparable.
        self._vacant: list[int] = []
        self._traits: list[int] = []  # The part of each fingerprint that placing a capsule does not change.
        self._alike = EquivalentNodes()
        self._recent: deque[int] = deque(maxlen=_RECENT)  # The columns of the last ticks, the latest first.
        self._before_trial: dict[int, Room] | None = None

    @property
    def width(self) -> int:
        return len(self.nodes)

    def node(self, column: int) -> Node:
        node = self.nodes[column]
        if node is None:
            raise LookupError(f"column {column} is vacant")
        return node

    def put(self, node: Node, room: Room) -> None:
        if node.name not in self.columns:
            if not self._vacant:
                self._widen()
            self.columns[node.name] = self._vacant.pop()
        self._write_node(self.columns[node.name], node, room)

    def remove(self, name: str) -> None:
        column = self.columns.pop(name)
        self._write_node(column, None, _NO_ROOM)
        self._vacant.append(column)

    def set_room(self, column: int, room: Room) -> None:
        if self._before_trial is not None:
            self._before_trial.setdefault(column, self.rooms[column])
        self.rooms[column] = room
        for name, amount in room.free.items():
            self.free[name][column] = amount
        if gpus := room.gpus:
            self.gpus[: len(gpus), column] = sorted(gpus, reverse=True)
            self.devices[: len(gpus), column] = room.gpus
        self._regroup(column, self.fingerprint_with(column, room))
        self._stamp(column)

    def fingerprint_with(self, column: int, room: Room) -> int:
        return hash((self._traits[column], room.free, *sorted(room.gpus)))

    def changed_since(self, tick: int) -> set[int] | None:
        """The columns stamped after a tick, or None if that was long ago."""
        return set(islice(self._recent, self.tick - tick)) if tick and self.tick - tick <= _RECENT else None

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes every `set_room` in the block."""
        before: dict[int, Room] = {}
        self._before_trial = before
        try:
            yield
        finally:
            self._before_trial = None
            for column, room in before.items():
                self.set_room(column, room)

    def copy(self) -> "NodeTable":
        """An independent table with the same columns, for trying things out."""
        table = NodeTable()
        for name, value in vars(self).items():
            setattr(table, name, value.copy() if hasattr(value, "copy") else value)
        table.free = {name: row.copy() for name, row in self.free.items()}
        table.allocatable = {name: row.copy() for name, row in self.allocatable.items()}
        return table

    def size_of(self, demand: Demand) -> float:
        """Returns the sum of the demand's amounts, each as a fraction of the largest node's amount."""
        size = 0.0
        for name, amount in demand.amounts.items():
            if name != PODS:
                size += amount / self.largest.get(name, amount)
        return size

    def mask_of(self, columns: Collection[int]) -> Mask:
        mask = np.zeros(self.width, bool)
        mask[list(columns)] = True
        return mask

    def slice_of(self, columns: Ints | None = None) -> "NodeSlice":
        return NodeSlice(self, slice(None) if columns is None else columns)

    def _stamp(self, column: int) -> None:
        self.tick += 1
        self.room_stamp[column] = self.tick
        self._recent.appendleft(column)

    def _regroup(self, column: int, fingerprint: int) -> None:
        before = self.fingerprint.item(column)
        if fingerprint == before:
            return
        for other, is_first in (
            (self._alike.leave(before, column), True),
            (self._alike.join(fingerprint, column), False),
        ):
            if other is not None:
                self.is_first[other] = is_first
                self._stamp(other)
        self.fingerprint[column] = fingerprint
        self.is_first[column] = self._alike.is_first(fingerprint, column)

    def _write_node(self, column: int, node: Node | None, room: Room) -> None:
        self.nodes[column] = node
        allocatable = node.allocatable if node else Resources()
        for name, amount in allocatable.items():
            if name not in self.free:
                self.free[name] = np.zeros(self.width, np.int64)
                self.allocatable[name] = np.zeros(self.width, np.int64)
            if amount > self.largest.get(name, 0):
                self.largest[name] = amount
                self.generation += 1
        for name in self.free:
            self.free[name][column] = 0
            self.allocatable[name][column] = allocatable.get(name, 0)
        if len(room.gpus) > len(self.gpus):
            self.gpus = np.pad(self.gpus, ((0, len(room.gpus) - len(self.gpus)), (0, 0)))
            self.devices = np.pad(self.devices, ((0, len(room.gpus) - len(self.devices)), (0, 0)))
        self.gpus[:, column] = self.devices[:, column] = 0
        self.schedulable[column] = bool(node and node.schedulable)
        self.model[column] = self.models.setdefault(node.gpu_model if node else "", len(self.models))
        self._traits[column] = hash(node and (allocatable, node.gpu_model, node.taints, node.schedulable))
        self.set_room(column, room)
        self.node_tick = self.node_stamp[column] = self.tick

    def _widen(self) -> None:
        more = max(self.width // 4, 8)
        self._vacant += reversed(range(self.width, self.width + more))
        for column in self._vacant[-more:]:
            self._alike.join(0, column)
        self.nodes += [None] * more
        self._traits += [0] * more
        self.rooms += [_NO_ROOM] * more
        self.free = {name: widened(row, self.width) for name, row in self.free.items()}
        self.allocatable = {name: widened(row, self.width) for name, row in self.allocatable.items()}
        self.gpus = np.pad(self.gpus, ((0, 0), (0, more)))
        self.devices = np.pad(self.devices, ((0, 0), (0, more)))
        self.schedulable = widened(self.schedulable, self.width)
        self.model = widened(self.model, self.width)
        self.fingerprint = widened(self.fingerprint, self.width)
        self.is_first = widened(self.is_first, self.width)
        self.room_stamp = widened(self.room_stamp, self.width)
        self.node_stamp = widened(self.node_stamp, self.width)


def widened(row: NDArray[Any], width: int, fill: float = 0) -> NDArray[Any]:
    return row if len(row) == width else np.pad(row, (0, width - len(row)), constant_values=fill)


class NodeSlice(NamedTuple):
    """Some columns of the table, as a Space for the fit rule."""

    table: NodeTable
    columns: Ints | slice

    def free_of(self, resource: str) -> Ints:
        return self._row(self.table.free, resource)

    def allocatable_of(self, resource: str) -> Ints:
        return self._row(self.table.allocatable, resource)

    def gpus(self) -> Ints:
        return self.table.gpus[:, self.columns]

    def idle_gpu_milli(self) -> Ints:
        idle: Ints = (self.gpus() == DEVICE_MILLI).sum(axis=0)
        return idle * DEVICE_MILLI

    def shared_gpu_milli(self, devices: int) -> Ints:
        if devices > len(self.table.gpus):
            return self.zeros()
        shares: Ints = self.table.gpus[devices - 1, self.columns]
        return shares * devices

    def part(self, positions: Ints | slice) -> "NodeSlice":
        columns = np.arange(self.table.width) if isinstance(self.columns, slice) else self.columns
        return NodeSlice(self.table, columns[positions])

    def zeros(self) -> Ints:
        return np.zeros_like(self.table.model[self.columns])

    def fits(self, demand: Demand) -> Mask:
        return fits_each(self, demand)

    def _row(self, rows: dict[str, Ints], resource: str) -> Ints:
        return rows[resource][self.columns] if resource in rows else self.zeros()
