"""Rounds nodes' room down, so that more of them are alike and a label table needs fewer rows."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orbit_api.primitives import limits
from orbit_api.reporting.label_table.labels import column_of
from orbit_api.rules.fit import Room
from orbit_api.rules.label_table import Column
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_api.rules.room_arrays import Ints, Mask


class Precision(NamedTuple):
    """How finely amounts are rounded. CPU is rounded in decimal and memory in binary, as people request them.

    With `spares_roomiest`, CPU and memory stay exact on each node that no other node of its class beats in both.
    """

    cpu_digits: int
    memory_bits: int
    other_bits: int
    gpu_step_milli: int
    spares_roomiest: bool


class NodeRooms:
    """Each node's room, as arrays."""

    def __init__(self, rooms: Sequence[Room]) -> None:
        distinct = column_of(rooms)
        counts = Counter(name for room in distinct.values for name in room.free if name != GPU)
        names = sorted(counts, key=lambda name: (Resources.order(name)[0], -counts[name]))[: limits.RESOURCE_KINDS - 2]
        self._free = {
            name: np.array([max(room.free.get(name, 0), 0) for room in distinct.values], np.int64)[distinct.codes]
            for name in dict.fromkeys([CPU, MEMORY, *names])
        }
        devices = column_of(room.gpus for room in distinct.values)
        self._devices = Column(devices.values, devices.codes[distinct.codes])
        self._device_codes = {gpus: code for code, gpus in enumerate(devices.values)}
        self._names = {GPU, *counts}

    def patch(self, position: int, room: Room) -> bool:
        """Updates one node's room. Returns False if the arrays must be rebuilt."""
        if not self._names.issuperset(room.free) or len(self._device_codes) > len(self._devices.codes):
            return False
        for name, amounts in self._free.items():
            amounts[position] = max(room.free_of(name), 0)
        if room.gpus not in self._device_codes:
            self._device_codes[room.gpus] = len(self._device_codes)
            self._devices.values.append(room.gpus)
        self._devices.codes[position] = self._device_codes[room.gpus]
        return True

    def rounded(self, precision: Precision | None, classes: Ints) -> tuple[dict[str, Ints], Column]:
        """Each node's rounded amounts and devices. They are exact if `precision` is None."""
        step = precision.gpu_step_milli if precision else 1
        floors = ([free // step * step for free in each if free >= step] for each in self._devices.values)
        kinds = column_of(tuple(sorted(each, reverse=True)) for each in floors)
        devices = Column(kinds.values, kinds.codes[self._devices.codes])
        if precision is None:
            return self._free, devices
        digits = {CPU: (precision.cpu_digits, 10), MEMORY: (precision.memory_bits, 2)}
        free = {name: _floored(row, *digits.get(name, (precision.other_bits, 2))) for name, row in self._free.items()}
        if precision.spares_roomiest:
            roomiest = self._roomiest(classes * len(devices.values) + devices.codes)
            free |= {name: np.where(roomiest, self._free[name], free[name]) for name in (CPU, MEMORY)}
        return free, devices

    def _roomiest(self, groups: Ints) -> Mask:
        order = np.lexsort((-self._free[MEMORY], -self._free[CPU], groups))
        ranks = np.unique(self._free[MEMORY], return_inverse=True)[1]
        rising = (groups * len(groups) + ranks)[order]  # Each group's values are above those of all earlier groups.
        roomiest = np.ones(len(groups), bool)
        roomiest[order[1:]] = rising[1:] > np.maximum.accumulate(rising)[:-1]
        return roomiest


def _floored(amounts: Ints, digits: int, base: int) -> Ints:
    lengths = np.floor(np.log(np.maximum(amounts, 1)) / np.log(base) + 1e-9).astype(np.int64) + 1
    steps = base ** np.maximum(lengths - digits, 0)
    floored: Ints = amounts // steps * steps
    return floored
