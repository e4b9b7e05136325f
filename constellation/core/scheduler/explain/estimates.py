"""Estimates start times by simulating backfilling, assuming all work keeps its order and runs to its time limit."""

import itertools
import math
from bisect import insort
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from constellation.core.scheduler.placement.draft import Assignment, Chooser, arrange
from constellation.core.scheduler.placement.feasibility import FeasibleGroup, may_fit
from constellation.core.scheduler.placement.node_table import Floats
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.reservations.reservation import BackfillRoom, Reservation
from constellation.core.scheduler.reservations.timeline import Timeline
from constellation.core.scheduler.reservations.untimed import usable_when_empty
from constellation.core.scheduler.scheduler import Scheduler
from constellation.core.scheduler.work import Work
from orbit_api.rules.fit import Demand
from orbit_api.rules.resources import CPU
from orbit_api.rules.room_arrays import Ints, Mask

_PATIENCE = 32  # After this many consecutive ends start nothing, some ends are skipped, to keep large clusters fast.


@dataclass(eq=False)
class Waiting:
    """Waiting work in the simulation.

    `alike` is equal for work that would fail to fit for the same reason. `start_s` stays None if time limits give no
    start time.
    """

    work: Work
    alike: Hashable
    run_s: float
    not_before_s: float
    reservable_s: float
    reservation: Reservation | None
    start_s: float | None = None


class Estimates:
    """The simulation. It reads the scheduler's node table as it runs, so it must stop if the table's layout changes."""

    def __init__(self, scheduler: Scheduler, now_s: float) -> None:
        self._scheduler = scheduler
        self._now_s = now_s
        self._timeline = Timeline(Rooms.of(scheduler.table), scheduler.running.by_time_limit())
        self._closures = scheduler.feasibility.closures
        self._waiting: dict[Waiting, None] = {}
        self._holders: list[Waiting] = []  # The work that holds reservations.
        self._groups: dict[Hashable, tuple[list[FeasibleGroup], Mask]] = {}
        self._held: dict[tuple[object, str], list[tuple[float, int]]] = {}  # By team or user, and resource.

    def add(self, waiting: Waiting) -> None:
        """Adds waiting work. Call this in queue order."""
        own = waiting.reservation
        waiting.reservation = replace(own, spare=own.spare.copy()) if own and own.is_timed else None
        self._waiting[waiting] = None

    def is_open(self, waiting: Waiting) -> bool:
        return waiting in self._waiting

    def steps(self) -> Iterator[None]:
        """Runs the simulation in steps. Between full passes, it tries only work that might fit on a freed node."""
        line, idle, review_s = list(self._waiting), 0, self._now_s
        names = list({name for each in line for name in each.work.total} & self._timeline.rooms.free.keys())
        least = np.array([[_least(each.work, name) for name in names] for each in line], np.int64)
        while self._waiting and self._now_s < math.inf:
            freed, count = self._timeline.advance(self._now_s), len(self._waiting)
            if self._now_s >= review_s:
                yield from self._pass(line)
            else:
                self._reassign(freed)
                free = np.array([self._timeline.rooms.free[name][freed] for name in names], np.int64)
                helped = np.unique(np.argwhere(np.all(least[:, :, None] <= free, axis=1))[:, 0]).tolist()
                yield from self._backfill([line[each] for each in helped if line[each] in self._waiting])
            times_s = (
                (each.reservation.start_s if each.reservation else math.inf, each.not_before_s, each.reservable_s)
                for each in self._waiting
            )
            if self._now_s >= review_s or len(self._waiting) < count:
                review_s = min((each for some in times_s for each in some if each > self._now_s), default=math.inf)
                review_s = min(review_s, self._closures.next_end_s(self._now_s))
            idle = (idle + 1) * (len(self._waiting) == count)
            self._now_s = min(self._timeline.end_s(max(idle - _PATIENCE, 0) ** 2), review_s)
            yield None
        self._waiting.clear()

    def _pass(self, line: Sequence[Waiting]) -> Iterator[None]:
        """Walks the whole queue, starting each piece of work or trying to give it a reservation."""
        failed, left = set[Hashable](), self._scheduler.table.schedulable.copy()
        for downtime in self._closures.met_by(-math.inf, math.inf):
            left |= self._closures.nodes_of(downtime)
        self._holders = []
        for each in (each for each in line if each in self._waiting):
            own = each.reservation
            own = each.reservation = own if own and not (own.columns & ~left).any() else None
            if each.alike in failed or not self._may_start(each):
                each.reservation = None
                continue
            (groups, usable), assignments = self._groups_of(each), self._assignments(each)
            if assignments := assignments or (own.assignments if own and own.start_s <= self._now_s else None):
                self._start(each, assignments)
            else:
                failed.add(each.alike)
                if own or (each.reservable_s <= self._now_s and (usable & left).any()):
                    if own or self._reserve(each, [group.within(left) for group in groups]):
                        self._holders.append(each)
                        left &= ~usable
                    elif not self._holders and self._closures.next_end_s(self._now_s) == math.inf:
                        del self._waiting[each]
            yield None

    def _backfill(self, helped: Sequence[Waiting]) -> Iterator[None]:
        failed = set[Hashable]()
        for each in helped:
            if each.alike not in failed and not each.reservation and self._may_start(each):
                if assignments := self._assignments(each):
                    self._start(each, assignments)
                else:
                    failed.add(each.alike)
                yield None

    def _reassign(self, freed: Ints) -> None:
        """Recomputes the first reservation if one of its nodes has gained room, as the scheduler does.

        This leaves the most room to other work.
        """
        for first in self._holders[:1]:
            if first.reservation and first.reservation.columns[freed].any():
                self._reserve(first, self._groups_of(first)[0])

    def _may_start(self, waiting: Waiting) -> bool:
        if waiting.not_before_s <= self._now_s:
            waiting.not_before_s = self._within_most_s(waiting.work)
        return waiting.not_before_s <= self._now_s

    def _groups_of(self, waiting: Waiting) -> tuple[list[FeasibleGroup], Mask]:
        """Returns the work's feasible groups, and the nodes that it could use if they were empty."""
        span_s = waiting.work.span_s if self._closures else 0.0
        if (key := (waiting.alike, *self._closures.met_by(self._now_s, span_s))) not in self._groups:
            closed = self._closures.at(self._now_s, span_s)
            groups = [replace(each, closed=closed) for each in self._scheduler.feasibility.of(waiting.work)]
            self._groups[key] = groups, usable_when_empty(self._scheduler.table, groups)
        return self._groups[key]

    def _assignments(self, waiting: Waiting) -> list[Assignment] | None:
        if not may_fit(groups := self._groups_of(waiting)[0], self._timeline.rooms):
            return None
        ahead = filter(None, (each.reservation for each in self._holders))
        backfill = BackfillRoom.of(self._timeline.rooms, ahead, self._now_s + waiting.run_s)
        draft = arrange(groups, backfill.rooms, _Packing(backfill)) if may_fit(groups, backfill.rooms) else None
        return draft.assignments if draft and not draft.stuck else None

    def _reserve(self, waiting: Waiting, groups: Sequence[FeasibleGroup]) -> Reservation | None:
        if slot := self._timeline.earliest_open(groups, self._now_s, self._closures, waiting.work.span_s):
            assignments, rooms = slot.draft.assignments, slot.draft.rooms
            columns = self._scheduler.table.mask_of([assignment.column for assignment in assignments])
            waiting.reservation = Reservation(
                waiting.work, slot.start_s, assignments, columns, rooms, columns, self._now_s
            )
        return waiting.reservation

    def _start(self, waiting: Waiting, assignments: Sequence[Assignment]) -> None:
        waiting.start_s, end_s, work = self._now_s, self._now_s + waiting.run_s, waiting.work
        del self._waiting[waiting]
        self._timeline.book(assignments, end_s)
        for name, _, held in self._bounds(work):
            insort(held, (end_s, work.total[name]))
        for other in self._waiting:
            for assignment in assignments if (kept := other.reservation) and end_s > kept.start_s else ():
                if kept and kept.take(assignment.column, assignment.demand, assignment.gpus):
                    other.reservation = None

    def _bounds(self, work: Work) -> Iterator[tuple[str, int, list[tuple[float, int]]]]:
        """Yields each maximum of the work's team and user: the resource, the limit, and the (end, amount) in use."""
        shares, account = self._scheduler.shares, work.account
        for who, most in ((account.team, (share := shares.of(account.team)).most), (account, share.most_per_user)):
            for name in most.keys() & work.total.keys():
                if (who, name) not in self._held:
                    held = (
                        shares.held_by(account, name)
                        if who is account
                        else self._scheduler.running.held_by(account.team, name)
                    )
                    self._held[who, name] = sorted(held)
                yield name, most[name], self._held[who, name]

    def _within_most_s(self, work: Work) -> float:
        """Returns when enough other work will have ended for this work to fit its team's and its user's maximums."""
        start_s = -math.inf
        for name, most, held in self._bounds(work):
            left = most - work.total[name]
            for end_s, amount in itertools.chain([(math.inf, 0)], reversed(held)):
                if (left := left - amount) < 0:
                    start_s = max(start_s, end_s)
                    break
        return start_s


def _least(work: Work, name: str) -> int:
    return min(each.module.envelope.demand.amounts.get(name, 0) for each in work.sets)


class _Packing(Chooser):
    """Prefers reserved nodes that the work would leave before the reservation starts, and then the fullest nodes."""

    def __init__(self, backfill: BackfillRoom) -> None:
        self._backfill = backfill

    def costs(self, demand: Demand, columns: Ints) -> Floats:
        free, idle = self._backfill.rooms.free_of(CPU)[columns].astype(np.float64), self._backfill.idle
        return free if idle is None else free - idle[columns] * (free.max() + 1)
