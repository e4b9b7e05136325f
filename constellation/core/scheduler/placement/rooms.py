"""The room on every node at once, as it is now or as it would be once some capsules had gone."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from constellation.core.scheduler.placement.node_table import Floats, NodeTable, widened
from orbit_api.rules.fit import Demand, Room, comparisons
from orbit_api.rules.resources import DEVICE_MILLI, GPU, Resources
from orbit_api.rules.room_arrays import Mask, RoomArrays


class Rooms(RoomArrays):
    """Free room per node, indexed by the node table's columns."""

    __slots__ = ()

    @classmethod
    def of(cls, table: NodeTable) -> "Rooms":
        """Returns the current room. It shares the table's arrays, so copy it before any change."""
        return cls(table.free, table.devices)

    @classmethod
    def when_empty(cls, table: NodeTable) -> "Rooms":
        """Returns the room of empty nodes. It shares the table's arrays, so copy it before any change."""
        gpu_milli = table.allocatable.get(GPU, np.zeros(table.width, np.int64))
        present = np.arange(len(table.devices))[:, None] * DEVICE_MILLI < gpu_milli
        return cls(table.allocatable, present * DEVICE_MILLI)

    def copy(self) -> "Rooms":
        return Rooms({name: row.copy() for name, row in self.free.items()}, self.devices.copy())

    def laid_out_as(self, table: NodeTable) -> "Rooms":
        """Returns a copy padded with zeros for the columns, resources and devices that the table has gained."""
        devices = np.pad(self.devices, ((0, len(table.devices) - len(self.devices)), (0, table.width - self.width)))
        return Rooms({name: widened(self.free_of(name), table.width) for name in table.free}, devices)

    def missing_share(self, demand: Demand) -> Floats:
        """How far each node is from fitting: 0 where it fits, and 1 for each resource that it wholly lacks."""
        missing: Floats = reduce(
            np.add, (np.maximum(needed - has, 0) / needed for _, needed, has in comparisons(self, demand))
        )
        return missing

    def room(self, column: int) -> Room:
        free = Resources({name: row.item(column) for name, row in self.free.items()})
        return Room(free, tuple(self.devices[:, column].tolist()))

    def is_overdrawn(self, column: int) -> bool:
        return any(row[column] < 0 for row in self.free.values()) or min(self.devices[:, column].tolist()) < 0

    def take(self, column: int, amounts: Mapping[str, int], gpus: tuple[int, ...], times: int = 1) -> None:
        """Subtracts a demand's `amounts`, which include the pod slot. `times=-1` gives them back."""
        for name, amount in amounts.items():
            self.free[name][column] -= amount * times
        for device in gpus:
            self.devices[device, column] -= amounts[GPU] // len(gpus) * times

    def with_least_of(self, columns: Mask, one: "Rooms", other: "Rooms") -> "Rooms":
        """A copy that has, in these columns, the lesser of two other rooms."""
        return Rooms(
            {
                name: np.where(columns, np.minimum(one.free[name], other.free[name]), row)
                for name, row in self.free.items()
            },
            np.where(columns, np.minimum(one.devices, other.devices), self.devices),
        )
