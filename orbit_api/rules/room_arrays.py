"""The fit rule on many nodes at once."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from orbit_api.rules.fit import Demand, Space, comparisons
from orbit_api.rules.resources import DEVICE_MILLI

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def fits_each(space: Space[Ints], demand: Demand) -> Mask:
    fits: Mask = reduce(np.logical_and, (has >= needed for _, needed, has in comparisons(space, demand)))
    return fits


@dataclass(slots=True)
class RoomArrays:
    """A Space with a column for each node. `devices` has a row for each GPU device's index."""

    free: dict[str, Ints]
    devices: Ints

    @property
    def width(self) -> int:
        return int(self.devices.shape[1])

    def free_of(self, resource: str) -> Ints:
        return self.free[resource] if resource in self.free else np.zeros(self.width, np.int64)

    def idle_gpu_milli(self) -> Ints:
        idle: Ints = (self.devices == DEVICE_MILLI).sum(axis=0)
        return idle * DEVICE_MILLI

    def shared_gpu_milli(self, devices: int) -> Ints:
        if devices > len(self.devices):
            return np.zeros(self.width, np.int64)
        shares: Ints = self.devices.max(axis=0) if devices == 1 else np.sort(self.devices, axis=0)[-devices]
        return shares * devices

    def fits(self, demand: Demand) -> Mask:
        return fits_each(self, demand)

    def copies(self, demand: Demand, most: int) -> Ints:
        """`Room.copies` on each node, counting no further than `most`."""
        copies: Ints = reduce(np.minimum, (self.free_of(name) // needed for name, needed in demand.amounts.items()))
        if demand.gpu_count:
            slots = np.sort(np.maximum(self.devices, 0) // demand.gpu_share, axis=0)
            for roomiest in range(demand.gpu_count if demand.gpu_share < DEVICE_MILLI else 1):
                others = slots[: max(len(slots) - roomiest, 0)]
                copies = np.minimum(copies, others.sum(axis=0) // (demand.gpu_count - roomiest))
        return np.minimum(np.maximum(copies, 0), most)
