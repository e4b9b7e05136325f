"""Room that is kept for one piece of waiting work, and what that leaves to others."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from constellation.core.scheduler.placement.draft import Assignment
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.work import Work
from orbit_api.rules.fit import Demand
from orbit_api.rules.room_arrays import Mask


@dataclass(eq=False)
class Reservation:
    """Reserved nodes, and the time by which time limits will free them.

    `spare` is what the nodes will have left once the work has started. Other work must fit in `spare` or end before
    `start_s`. If time limits give no start time, `start_s` is infinite and nothing is spare: the nodes are kept as they
    empty.
    """

    work: Work
    start_s: float
    assignments: list[Assignment]
    columns: Mask
    spare: Rooms
    usable: Mask  # The nodes that the work could use. Later work may not get the same kind of reservation on them.
    since_s: float
    extra: tuple[int, ...] = ()  # Further columns kept by an untimed reservation. They are included in `columns`.
    is_broken: bool = False  # Work that was ahead in line has taken its room, or one of its nodes has changed.

    @property
    def is_timed(self) -> bool:
        return self.start_s < math.inf

    @property
    def open_until_s(self) -> float:
        """Work that ends by then may use all of the room."""
        return self.start_s if self.is_timed else -math.inf

    def take(self, column: int, demand: Demand, gpus: tuple[int, ...]) -> bool:
        """Takes room for other work that will still run at `start_s`. Returns whether that overdraws `spare`."""
        if self.columns[column]:
            self.spare.take(column, demand.amounts, gpus)
        return bool(self.columns[column]) and self.spare.is_overdrawn(column)

    @property
    def reason(self) -> str:
        if self.is_timed:
            return f"reserved for {self.work.mission}, which is ahead in the queue"
        return f"kept for {self.work.mission}, which has waited longer"


class BackfillRoom(NamedTuple):
    """The room that reservations leave to work that ends at a given time.

    `rooms` is the room that the work may use. `columns` marks the nodes where reservations restrict it, and `reasons`
    says for which work they are reserved. `idle` marks reserved nodes that the work would leave before the reservation
    starts.
    """

    rooms: Rooms
    columns: Mask
    reasons: dict[str, Mask]
    idle: Mask | None

    @classmethod
    def of(cls, rooms: Rooms, reservations: Iterable[Reservation], end_s: float) -> "BackfillRoom":
        columns, reasons, idle = np.zeros(rooms.width, bool), {}, None
        for each in reservations:
            if end_s > each.open_until_s:
                rooms = rooms.with_least_of(each.columns, rooms, each.spare)
                columns |= each.columns
                reasons[each.reason] = each.columns
            else:
                idle = each.columns if idle is None else idle | each.columns
        return cls(rooms, columns, reasons, idle)
