"""The room on each node from now on, if every capsule runs to its time limit."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from constellation.core.scheduler.placement.closures import Closures
from constellation.core.scheduler.placement.draft import Assignment, Chooser, Draft, arrange
from constellation.core.scheduler.placement.feasibility import FeasibleGroup, may_fit
from constellation.core.scheduler.placement.node_table import Floats
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.placement.running import Releases
from orbit_api.rules.fit import Demand, Room
from orbit_api.rules.resources import Resources
from orbit_api.rules.room_arrays import Ints


class Slot(NamedTuple):
    """When and where some work fits. The draft's rooms are what is left once the work has started."""

    start_s: float
    draft: Draft


class Timeline:
    def __init__(self, rooms: Rooms, releases: Releases) -> None:
        self.rooms = rooms.copy()
        self._releases = releases

    def earliest_open(
        self, groups: Sequence[FeasibleGroup], now_s: float, closures: Closures, span_s: float
    ) -> Slot | None:
        """Like `earliest`, but only on nodes where the work would not run into a downtime."""
        while (slot := self.earliest(groups, now_s)) and (closed := closures.at(slot.start_s, span_s)) is not None:
            if not closed[[each.column for each in slot.draft.assignments]].any():
                break
            groups = [group.within(~closed) for group in groups]
        return slot

    def earliest(self, groups: Sequence[FeasibleGroup], now_s: float) -> Slot | None:
        """Returns the first slot that time limits free, or None. A capsule past its limit counts as ending now."""
        if not may_fit(groups, self._at_last):
            return None
        ends = np.concatenate([[now_s], np.maximum(self._releases.end_s, now_s), [np.inf]])
        cuts = (ends[1:] != ends[:-1]).nonzero()[0].tolist()  # How many releases are made by each distinct time.
        low, high, base, made = 0, len(cuts) - 1, self.rooms, 0
        while low < high:
            middle = (low + high) // 2
            if may_fit(groups, rooms := self._after(base, made, cuts[middle])):
                high = middle
            else:
                low, base, made = middle + 1, rooms, cuts[middle]
        stride = 1
        while (draft := arrange(groups, self._after(base, made, cuts[low]), _BusiestNow(self.rooms))).stuck:
            if low == len(cuts) - 1:
                return None
            low, stride = min(low + stride, len(cuts) - 1), stride * 4
        return Slot(ends.item(cuts[low]), draft)

    def advance(self, now_s: float) -> Ints:
        """Advances the timeline to `now_s`. Returns the columns that have gained room."""
        old = self._releases
        count = int(old.end_s.searchsorted(now_s, side="right"))
        old.give_back(self.rooms, slice(count))
        rest = old.column[count:], old.end_s[count:], old.device[count:], old.share[count:]
        self._releases = Releases(*rest, {name: each[count:] for name, each in old.amounts.items()})
        return np.unique(old.column[:count])

    def end_s(self, skipped: int) -> float:
        """Returns the time of the next release after skipping `skipped` releases, or of the last release."""
        ends_s = self._releases.end_s
        return ends_s.item(min(skipped, len(ends_s) - 1)) if len(ends_s) else np.inf

    def book(self, assignments: Sequence[Assignment], end_s: float) -> None:
        """Takes the assignments from now until `end_s`."""
        for assignment in assignments:
            self.rooms.take(assignment.column, assignment.demand.amounts, assignment.gpus)
        vars(self).pop("_at_last", None)
        if end_s == np.inf:
            return
        items = [(assignment.column, 0, 0, assignment.demand.amounts) for assignment in assignments]
        items += [
            (assignment.column, gpu, assignment.demand.gpu_share, _NOTHING)
            for assignment in assignments
            for gpu in assignment.gpus
        ]
        columns, devices, shares, amounts = zip(*items, strict=True)
        old, at = self._releases, int(self._releases.end_s.searchsorted(end_s))
        none = np.zeros(len(old.column), np.int64)
        self._releases = Releases(
            np.insert(old.column, at, columns),
            np.insert(old.end_s, at, [end_s] * len(items)),
            np.insert(old.device, at, devices),
            np.insert(old.share, at, shares),
            {
                name: np.insert(old.amounts.get(name, none), at, [each.get(name, 0) for each in amounts])
                for name in {*old.amounts, *(name for assignment in assignments for name in assignment.demand.amounts)}
            },
        )

    @cached_property
    def _at_last(self) -> Rooms:
        return self._after(self.rooms, 0, len(self._releases.end_s))

    def _after(self, base: Rooms, start: int, stop: int) -> Rooms:
        rooms = base.copy()
        self._releases.give_back(rooms, slice(start, stop))
        return rooms


_NOTHING = Resources()


class _BusiestNow(Chooser):
    """Prefers room that is in use until the reservation starts anyway, which leaves the most to other work."""

    def __init__(self, now: Rooms) -> None:
        self._now = now

    def costs(self, demand: Demand, columns: Ints) -> Floats:
        return -self._now.missing_share(demand)[columns]

    def gpus(self, demand: Demand, column: int, room: Room) -> tuple[int, ...]:
        able = [device for device, free in enumerate(room.gpus) if free >= demand.gpu_share]
        able.sort(key=lambda device: (room.gpus[device], self._now.devices[device, column]))
        return tuple(sorted(able[: demand.gpu_count]))
