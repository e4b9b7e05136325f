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
    """Nodes, and the time by which stated limits free them.

    `spare` is what the nodes will have left once the work has started. Other work may use that, or end in time.
    Where limits give no time, `start_s` is infinite and nothing is spare: the nodes are kept as they empty.
    """

    work: Work
    start_s: float
    assignments: list[Assignment]
    columns: Mask
    spare: Rooms
    usable: Mask  # The nodes that the work could use, on which none behind it may have a reservation of its kind.
    since_s: float
    extra: tuple[int, ...] = ()  # Further columns, kept where there is no time. They are among `columns`.
    is_broken: bool = False  # Work that was ahead in line has taken its room, or one of its nodes has changed.

    @property
    def is_timed(self) -> bool:
        return self.start_s < math.inf

    @property
    def open_until_s(self) -> float:
        """Work that ends by then may use all of the room."""
        return self.start_s if self.is_timed else -math.inf

    def take(self, column: int, demand: Demand, gpus: tuple[int, ...]) -> bool:
        """Room for work that will still run at its start. Returns whether that was more than it has to spare."""
        if self.columns[column]:
            self.spare.take(column, demand.amounts, gpus)
        return bool(self.columns[column]) and self.spare.is_overdrawn(column)

    @property
    def reason(self) -> str:
        if self.is_timed:
            return f"reserved for {self.work.mission}, which is ahead in the queue"
        return f"kept for {self.work.mission}, which has waited longer"


class BackfillRoom(NamedTuple):
    """What reservations leave to work that ends at a certain time.

    rooms: the room that it may use.
    columns: the nodes where that is less than is free, and `reasons` says for whom.
    idle: reserved nodes that it would leave again in time.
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
