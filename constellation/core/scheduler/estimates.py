"""When waiting work will start: it backfills ahead of time, as if all work ran to its limit and kept its order."""

import itertools
import math
from bisect import insort
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from constellation.core.scheduler.draft import Chooser, Seat, arrange
from constellation.core.scheduler.node_table import Floats, Ints, Mask
from constellation.core.scheduler.parts import Part, may_fit
from constellation.core.scheduler.reservations.reservation import Fence, Reservation
from constellation.core.scheduler.reservations.timeline import Timeline
from constellation.core.scheduler.reservations.untimed import usable_when_empty
from constellation.core.scheduler.rooms import Rooms
from constellation.core.scheduler.scheduler import Scheduler
from constellation.core.scheduler.work import Work
from orbit_api.rules.fit import Demand
from orbit_api.rules.resources import CPU

_PATIENCE = 32  # Ends in a row that start nothing. After so many, it looks only at some, as a large cluster needs.


@dataclass(eq=False)
class Waiting:
    """`alike` is the same for work that would fail alike. `start_s` stays None if limits give no time."""

    work: Work
    alike: Hashable
    run_s: float
    not_before_s: float
    reservable_s: float
    reservation: Reservation | None
    start_s: float | None = None


class Estimates:
    """It reads the scheduler's nodes as it goes, so it must not go on once their layout has changed."""

    def __init__(self, scheduler: Scheduler, now_s: float) -> None:
        self._scheduler = scheduler
        self._now_s = now_s
        self._timeline = Timeline(Rooms.of(scheduler.table), scheduler.running.by_time_limit())
        self._waiting: dict[Waiting, None] = {}
        self._parts: dict[Hashable, tuple[list[Part], Mask]] = {}
        self._held: dict[tuple[str, str], list[tuple[float, int]]] = {}  # By team and resource: ends, and amounts.

    def add(self, waiting: Waiting) -> None:
        """In the order of the line."""
        own = waiting.reservation
        waiting.reservation = replace(own, spare=own.spare.copy()) if own and own.is_timed else None
        self._waiting[waiting] = None

    def is_open(self, waiting: Waiting) -> bool:
        return waiting in self._waiting

    def steps(self) -> Iterator[None]:
        idle = 0
        while self._waiting and self._now_s < math.inf:
            self._timeline.advance(self._now_s)
            count = len(self._waiting)
            yield from self._pass()
            idle = (idle + 1) * (len(self._waiting) == count)
            reserved_s = (each.reservation.start_s for each in self._waiting if each.reservation)
            ready_s = (each.not_before_s for each in self._waiting if each.not_before_s > self._now_s)
            end_s = self._timeline.end_s(max(idle - _PATIENCE, 0) ** 2)
            self._now_s = min([end_s, *ready_s, *(each for each in reserved_s if each > self._now_s)])
        self._waiting.clear()

    def _pass(self) -> Iterator[None]:
        ahead, failed, left = list[Reservation](), set[Hashable](), self._scheduler.table.schedulable.copy()
        free = self._timeline.free_in_all()
        for each in list(self._waiting):
            if each.alike in failed or max(each.not_before_s, self._within_most_s(each.work)) > self._now_s:
                continue
            if each.alike not in self._parts:
                parts = self._scheduler.parts.of(each.work)
                self._parts[each.alike] = parts, usable_when_empty(self._scheduler.table, parts)
            (parts, usable), own = self._parts[each.alike], each.reservation
            own = each.reservation = own if own and not (own.columns & ~left).any() else None
            is_worth_a_try = all(free.get(name, 0) >= amount for name, amount in each.work.total.items())
            seats = self._seats(parts, ahead, self._now_s + each.run_s) if is_worth_a_try else None
            if seats := seats or (own.seats if own and own.start_s <= self._now_s else None):
                self._start(each, seats)
                free = self._timeline.free_in_all()
            elif own or (each.reservable_s <= self._now_s and (usable & left).any()):
                failed.add(each.alike)
                if own := own or self._reserve(each, [part.within(left) for part in parts]):
                    ahead.append(own)
                    left &= ~usable
                elif not ahead:
                    del self._waiting[each]
            else:
                failed.add(each.alike)
                if not is_worth_a_try:
                    continue
            yield None

    def _seats(self, parts: Sequence[Part], ahead: Sequence[Reservation], end_s: float) -> list[Seat] | None:
        fence = Fence.of(self._timeline.rooms, ahead, end_s)
        draft = arrange(parts, fence.rooms, _Packing(fence)) if may_fit(parts, fence.rooms) else None
        return draft.seats if draft and not draft.stuck else None

    def _reserve(self, waiting: Waiting, parts: Sequence[Part]) -> Reservation | None:
        if slot := self._timeline.earliest(parts, self._now_s):
            seats, rooms = slot.draft.seats, slot.draft.rooms
            columns = self._scheduler.table.mask_of([seat.column for seat in seats])
            waiting.reservation = Reservation(waiting.work, slot.start_s, seats, columns, rooms, columns, self._now_s)
        return waiting.reservation

    def _start(self, waiting: Waiting, seats: Sequence[Seat]) -> None:
        waiting.start_s, end_s, work = self._now_s, self._now_s + waiting.run_s, waiting.work
        del self._waiting[waiting]
        self._timeline.book(seats, end_s)
        for name in self._scheduler.shares.of(team := work.account.team).most.keys() & work.total.keys():
            insort(self._held[team, name], (end_s, work.total[name]))
        for other in self._waiting:
            for seat in seats if (kept := other.reservation) and end_s > kept.start_s else ():
                if kept and kept.take(seat.column, seat.demand, seat.gpus):
                    other.reservation = None

    def _within_most_s(self, work: Work) -> float:
        """When enough of its team's work will have ended for it to stay within the team's most."""
        team, start_s = work.account.team, -math.inf
        for name in (most := self._scheduler.shares.of(team).most).keys() & work.total.keys():
            if (team, name) not in self._held:
                self._held[team, name] = sorted(self._scheduler.running.held_by(team, name))
            left = most[name] - work.total[name]
            for end_s, amount in itertools.chain([(math.inf, 0)], reversed(self._held[team, name])):
                if (left := left - amount) < 0:
                    start_s = max(start_s, end_s)
                    break
        return start_s


class _Packing(Chooser):
    """Reserved nodes that it would leave in time, and then the fullest."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence

    def costs(self, demand: Demand, columns: Ints) -> Floats:
        free, idle = self._fence.rooms.free_of(CPU)[columns].astype(np.float64), self._fence.idle
        return free if idle is None else free - idle[columns] * (free.max() + 1)
