"""Keeps nodes for work that has waited too long behind capsules with no time limit.

Nothing is kept until room frees up on a node that the work could use. From then on, the nodes closest to fitting the
work accept no later work. Those nodes may be held by something that never ends, so after each further wait the same
number of nodes is added, chosen from the nodes where room does free up.
"""

import math
from collections.abc import Sequence

import numpy as np

from constellation.core.scheduler.placement.draft import Chooser, arrange
from constellation.core.scheduler.placement.feasibility import FeasibleGroup
from constellation.core.scheduler.placement.node_table import Floats, NodeTable
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.reservations.reservation import Reservation
from constellation.core.scheduler.work import Work
from orbit_api.rules.fit import Demand
from orbit_api.rules.room_arrays import Ints, Mask


def usable_when_empty(table: NodeTable, groups: Sequence[FeasibleGroup]) -> Mask:
    empty = Rooms.when_empty(table)
    usable: Mask = np.logical_or.reduce([group.uncrowded() & empty.fits(group.demand) for group in groups])
    return usable


def keep_nearest(
    table: NodeTable,
    work: Work,
    groups: Sequence[FeasibleGroup],
    freed: Mask,
    before: Reservation | None,
    now_s: float,
    wait_s: float,
) -> Reservation | None:
    """Returns an untimed reservation, or None if no nodes should be kept. `before` is the work's previous one."""
    usable = usable_when_empty(table, groups)
    freeing = (freed & usable).nonzero()[0].tolist()
    if not before and not freeing:
        return None
    draft = arrange(groups, Rooms.when_empty(table), _Nearest(Rooms.of(table)))
    if draft.stuck:
        return None
    nearest = {assignment.column for assignment in draft.assignments}
    since_s = before.since_s if before else now_s
    waits = int((now_s - since_s) / wait_s) if wait_s else 0
    most = min(waits * len(nearest), max(len(nearest), int(usable.sum()) // 2))
    others = dict.fromkeys([*(before.extra if before else ()), *freeing])
    extra = tuple(column for column in others if column not in nearest and usable[column])[:most]
    nothing = Rooms({name: 0 * row for name, row in table.free.items()}, 0 * table.devices)
    columns = table.mask_of([*nearest, *extra])
    return Reservation(work, math.inf, draft.assignments, columns, nothing, usable | columns, since_s, extra)


class _Nearest(Chooser):
    def __init__(self, now: Rooms) -> None:
        self._now = now

    def costs(self, demand: Demand, columns: Ints) -> Floats:
        return self._now.missing_share(demand)[columns]
