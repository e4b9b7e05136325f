"""Makes reservations as a cycle walks the queue (EASY backfilling, on real nodes).

The first work that does not fit gets a reservation. Later work gets a reservation only on nodes that no work ahead of
it could ever use, so that one long wait for GPUs does not leave the other nodes without reservations.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import reduce

import numpy as np

from constellation.core.ledger.records import StoredCapsule
from constellation.core.scheduler.placement.feasibility import Feasibility, FeasibleGroup
from constellation.core.scheduler.placement.node_table import NodeTable, widened
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.placement.running import Running
from constellation.core.scheduler.reservations.reservation import BackfillRoom, Reservation
from constellation.core.scheduler.reservations.timeline import Timeline
from constellation.core.scheduler.reservations.untimed import keep_nearest, usable_when_empty
from constellation.core.scheduler.shares import Shares
from constellation.core.scheduler.work import Work
from orbit_api.rules.fit import Demand
from orbit_api.rules.room_arrays import Mask

_MOST_KEPT = 16


class Reservations:
    """`made` holds this cycle's reservations in order. `carried` holds earlier ones that the cycle has yet to reach.

    `open` marks the nodes that are left for further reservations. `loosened` holds the columns of dropped or moved
    reservations, where other work may now fit.
    """

    def __init__(
        self, table: NodeTable, feasibility: Feasibility, running: Running, shares: Shares, wait_s: float
    ) -> None:
        self.made: dict[Work, Reservation] = {}
        self.carried: dict[Work, Reservation] = {}
        self.open: Mask = table.schedulable.copy()
        self.loosened: set[int] = set()
        self.promoted: Collection[Work] = ()
        self.wait_s = wait_s
        self._table = table
        self._feasibility = feasibility
        self._running = running
        self._shares = shares
        self._closed: Mask = np.zeros(table.width, bool)  # Closed to new reservations behind a timed reservation.
        # Cached for one tick of the table.
        self._backfill_rooms: tuple[int, dict[tuple[object, ...], BackfillRoom]] = -1, {}
        self._current: set[Reservation] = set()  # No room has appeared since these were worked out.
        self._timeline: tuple[object, Timeline] | None = None

    def __iter__(self) -> Iterator[Reservation]:
        return iter((*self.made.values(), *self.carried.values()))

    def __bool__(self) -> bool:
        return bool(self.made or self.carried)

    def of(self, work: Work) -> Reservation | None:
        return self.made.get(work) or self.carried.get(work)

    def begin_cycle(self) -> None:
        self.made, self.carried = {}, self.made | self.carried
        self.open = self._table.schedulable.copy()

    def left_in_cycle(self, work: Work, now_s: float) -> BackfillRoom:
        """Returns the room that this cycle's reservations leave to work that the cycle has reached."""
        return self._left(self.made.values(), work, now_s)

    def left_to(self, work: Work, now_s: float) -> BackfillRoom:
        """Returns the room that reservations leave to any work. Work without a reservation is behind them all."""
        everyone, own = list(self), self.of(work)
        return self._left(everyone[: everyone.index(own) if own else None], work, now_s)

    @property
    def has_timed(self) -> bool:
        return any(each.is_timed for each in self.made.values())

    def open_without_limits(self) -> Mask:
        """Returns the open nodes that no holder of an untimed reservation could use."""
        return reduce(np.logical_and, (~each.usable for each in self.made.values() if not each.is_timed), self.open)

    def reserve_by_limits(self, work: Work, now_s: float) -> bool:
        """Reserves the earliest room that time limits free. A reservation moves later only if it was broken."""
        before = self.carried.get(work)
        holds = before and before.is_timed and not before.is_broken and not (before.columns & ~self.open).any()
        found = before if before and holds and not self._is_closed(before, now_s) else None
        if found not in self._current and self._running.with_limits:
            slot = self._timeline_for(work).earliest_open(
                self._open_groups(work), now_s, self._feasibility.closures, work.span_s
            )
            if slot and not (found and max(found.start_s, now_s) < slot.start_s):
                assignments, usable = slot.draft.assignments, usable_when_empty(self._table, self._feasibility.of(work))
                columns = self._table.mask_of([assignment.column for assignment in assignments])
                found = Reservation(work, slot.start_s, assignments, columns, slot.draft.rooms, usable | columns, now_s)
        return self._keep(found)

    def _is_closed(self, reservation: Reservation, now_s: float) -> bool:
        """Whether the reservation's start has slipped so far that the work would run into a downtime."""
        closed = self._feasibility.closures.at(max(reservation.start_s, now_s), reservation.work.span_s)
        return closed is not None and bool((closed & reservation.columns).any())

    def close_for(self, work: Work) -> None:
        """Closes the work's usable nodes to later reservations, while it waits for earlier reserved work to start."""
        self._closed |= usable_when_empty(self._table, self._feasibility.of(work))
        if not self.carried:
            self.open &= ~self._closed

    def close_all(self) -> None:
        self._closed[:] = True

    def reopen_closed(self) -> None:
        self._closed[:] = False

    def reserve_as_room_frees(self, work: Work, freed: Mask, now_s: float) -> bool:
        """Makes an untimed reservation, for work that has waited `wait_s` and gets no start time from time limits."""
        if not (left := self.open_without_limits()).any():
            return False
        before = self.carried.get(work)
        before = before if before and not before.is_timed else None
        found = before
        if not before or before.is_broken or before not in self._current or (before.columns & ~left).any():
            groups = [group.within(left) for group in self._open_groups(work)]
            found = keep_nearest(self._table, work, groups, freed, before, now_s, self.wait_s)
        return self._keep(found)

    def drop(self, work: Work) -> Reservation | None:
        """Removes and returns the work's reservation, if it has one."""
        if gone := self.made.pop(work, None) or self.carried.pop(work, None):
            self._current.clear()
            self.loosened.update(gone.columns.nonzero()[0].tolist())
        return gone

    def note_placed(self, capsule: StoredCapsule, demand: Demand, column: int, end_s: float) -> bool:
        """Charges a newly placed capsule to the reservations that it overlaps. Returns whether that broke any."""
        broke, self._backfill_rooms = False, (-1, {})
        for each in self:
            if each.is_timed and end_s > each.start_s and each.take(column, demand, capsule.gpus):
                each.is_broken = broke = True
        return broke

    def note_freed(self, column: int, end_s: float) -> None:
        """Marks reservations for recomputing, except those on other nodes that were waiting for a later end."""
        if self._current:
            self._current = {
                each for each in self._current if each.is_timed and end_s < each.start_s and not each.columns[column]
            }

    def note_nodes(self, columns: list[int]) -> None:
        self._current.clear()
        self.open, self._closed = (widened(mask, self._table.width) for mask in (self.open, self._closed))
        for each in self:
            each.columns, each.usable = (widened(mask, self._table.width) for mask in (each.columns, each.usable))
            each.spare = each.spare.laid_out_as(self._table)
            each.is_broken |= bool(each.columns[columns].any())

    def _left(self, among: Iterable[Reservation], work: Work, now_s: float) -> BackfillRoom:
        ahead, end_s = [each for each in among if self._tier(each.work) >= self._tier(work)], now_s + work.limit_s
        if self._backfill_rooms[0] != self._table.tick or len(self._backfill_rooms[1]) > _MOST_KEPT:
            self._backfill_rooms = self._table.tick, {}
        if (key := tuple((each, end_s > each.open_until_s) for each in ahead)) not in self._backfill_rooms[1]:
            self._backfill_rooms[1][key] = BackfillRoom.of(Rooms.of(self._table), ahead, end_s)
        return self._backfill_rooms[1][key]

    def _tier(self, work: Work) -> tuple[int, bool, bool, bool]:
        """Returns the work's rank by the first rules of the queue order. Work never waits for a lower tier."""
        is_guaranteed = self._shares.is_guaranteed(work.account.team, work.total)
        return work.priority, is_guaranteed, work in self.promoted, bool(work.sets[0].node)

    def _keep(self, reservation: Reservation | None) -> bool:
        if reservation is None:
            return False
        if self.carried.get(reservation.work) is reservation:
            del self.carried[reservation.work]
        self.drop(reservation.work)
        self.made[reservation.work] = reservation
        self._current.add(reservation)
        self.open &= ~(reservation.usable if reservation.is_timed else reservation.columns)
        return True

    def _open_groups(self, work: Work) -> list[FeasibleGroup]:
        is_new = self.has_timed and work not in self.carried
        return [
            group.within(self.open & ~self._closed if is_new else self.open) for group in self._feasibility.of(work)
        ]

    def _timeline_for(self, work: Work) -> Timeline:
        """Returns a timeline in which the capsules that the work may preempt have already ended."""
        basis = self._running.revision, self._table.node_tick, work.preempts and work.priority, work.preempts
        if self._timeline is None or self._timeline[0] != basis:
            releases = self._running.by_time_limit(self._running.below(work.priority) if work.preempts else None)
            self._timeline = basis, Timeline(Rooms.of(self._table), releases)
        return self._timeline[1]
