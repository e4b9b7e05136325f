"""Tracks which blocked work holds a reservation, and which work is first in line under its team's maximum."""

import itertools

import numpy as np

from constellation.core.scheduler.cycle.context import Context
from constellation.core.scheduler.cycle.prefilter import Prefilter
from constellation.core.scheduler.cycle.promotions import Promotions
from constellation.core.scheduler.cycle.wakeups import Wakeups
from constellation.core.scheduler.placement.feasibility import may_fit
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.queue.subqueue import Reserved, SubQueue
from constellation.core.scheduler.work import Work
from orbit_api.rules.room_arrays import Ints, Mask


class Holders:
    def __init__(self, context: Context, prefilter: Prefilter, promotions: Promotions, wakeups: Wakeups) -> None:
        self._in, self._blocked = context, context.queue.blocked
        self._prefilter, self._promotions, self._wakeups = prefilter, promotions, wakeups
        self._numbers = itertools.count()
        self.holders: dict[Work, SubQueue] = {}  # One for each reservation.
        self.firsts: dict[str, SubQueue] = {}  # By team: the subqueue of the work in `Shares.first_in_line`.
        self.tries_left = 0  # Attempts at new reservations that remain in this cycle.
        self.is_vacant = False  # Whether work has left `holders` or `firsts` since the last election began.
        self.is_electing = False

    def release(self, subqueue: SubQueue, work: Work) -> None:
        """Drops the promotion, reservation and first place of work that is about to start or has been voided."""
        self.is_vacant |= self._promotions.drop(work) and self._in.order.is_fair
        self.unreserve(subqueue, work)
        self._give_up_first(subqueue)
        self._wakeups.is_due |= self.is_vacant  # Whatever is next must be reserved before anything is backfilled.

    def candidates(self) -> Ints:
        """Returns the rows that might get a reservation, or become first in line under their team's maximum."""
        blocked, fields, reservations = self._blocked, self._blocked.fields, self._in.reservations
        now_s, has_open_nodes = self._in.state.now_s, self.tries_left and reservations.open.any()
        if not has_open_nodes and not self._in.shares.has_any:
            return np.zeros(0, np.int64)
        rows = (blocked.live & ~fields["never"] & ~fields["passed"] & (fields["reservable_s"] <= now_s)).nonzero()[0]
        within = self._prefilter.within_most(rows := self._prefilter.may_run(rows, now_s))
        found = [self._without_first(rows[~within])]
        if has_open_nodes:
            rows = rows[within]
            timed = ~fields["untimed"][rows] & (self._in.running.with_limits > 0)
            found.append(self._able_on(rows[timed], reservations.open) if reservations.made else rows[timed])
            if (
                self._wakeups.freed
                and (columns := reservations.open_without_limits() & self._in.table.mask_of(self._wakeups.freed)).any()
            ):
                aged = rows[~timed & (fields["since_s"][rows] + reservations.wait_s <= now_s)]
                found.append(self._able_on(aged, columns))
        return np.concatenate(found)

    def _without_first(self, rows: Ints) -> Ints:
        if not len(rows):
            return rows
        has_first = self._blocked.teams.array_of(dict.fromkeys(self.firsts, 1), 0)
        return np.extract(has_first[self._blocked.fields["team"][rows]] == 0, rows)

    def _able_on(self, rows: Ints, columns: Mask) -> Ints:
        return self._prefilter.with_a_fit(rows, Rooms.when_empty(self._in.table), columns) if len(rows) else rows

    def reserve(self, subqueue: SubQueue, row: int) -> bool:
        """Tries to give the work a reservation or its team's first place. Returns whether it got either."""
        work, fields, now_s = subqueue.work(), self._blocked.fields, self._in.state.now_s
        if fields["never"][row] or now_s < fields["reservable_s"][row] or self._is_shut_out(subqueue):
            self._give_up_first(subqueue)
            return False
        if self._in.shares.why_not(work):
            self.unreserve(subqueue, work)
            return work.account.team not in self.firsts and self._make_first(subqueue)
        if not self._reserve_nodes(subqueue, row):
            self._give_up_first(subqueue)
            return False
        self.holders[work] = subqueue
        if subqueue.reserved is None:
            subqueue.reserved = Reserved(next(self._numbers), self._in.users.turn(work.account))
        if not self._in.order.is_fair and self._in.reservations.made[work].is_timed:
            self._promotions.promote_if_oldest(subqueue)
        first = self.firsts.get(work.account.team)
        if self._in.shares.of(work.account.team).most and not (first and first.work() in self._in.reservations.made):
            # Otherwise its team's backfilled work could use up the team's maximum, and the reserved nodes would be of
            # no use.
            self._make_first(subqueue)
        return True

    def drop_shut_out_firsts(self) -> None:
        for subqueue in list(filter(self._is_shut_out, self.firsts.values())):
            self._give_up_first(subqueue)

    def _is_shut_out(self, subqueue: SubQueue) -> bool:
        """Whether the user's own maximum or a downtime blocks the work. If so, teammates must not wait for it."""
        if self._in.shares.why_not_its_user(work := subqueue.work()):
            return True
        groups = self._in.feasibility.of(work) if self._in.feasibility.closures else []
        return any(each.closed is not None and each.closed.any() for each in groups) and not may_fit(
            groups, Rooms.when_empty(self._in.table)
        )

    def _reserve_nodes(self, subqueue: SubQueue, row: int) -> bool:
        work, reservations, now_s = subqueue.work(), self._in.reservations, self._in.state.now_s
        if not reservations.open.any() or not (self.tries_left or work in reservations.carried):
            return False
        self.tries_left = max(self.tries_left - 1, 0)
        if reservations.reserve_by_limits(work, now_s):
            return True
        if reservations.has_timed and work not in reservations.carried:
            reservations.close_for(work)
            return False
        self._blocked.fields["untimed"][row] = not reservations.has_timed
        if now_s - subqueue.head().since_s < reservations.wait_s:
            return False
        return reservations.reserve_as_room_frees(work, self._in.table.mask_of(self._wakeups.freed), now_s)

    def _make_first(self, subqueue: SubQueue) -> bool:
        team = subqueue.account.team
        if self.firsts.get(team, subqueue) is not subqueue:
            self._wakeups.note_team(team)
        self.firsts[team], self._in.shares.first_in_line[team] = subqueue, subqueue.work()
        return True

    def _give_up_first(self, subqueue: SubQueue) -> None:
        if self.firsts.get(team := subqueue.account.team) is subqueue:
            del self.firsts[team], self._in.shares.first_in_line[team]
            self.is_vacant = True
            self._wakeups.note_team(team)

    def unreserve(self, subqueue: SubQueue, work: Work) -> None:
        if gone := self._in.reservations.drop(work):
            self.is_vacant |= not self.is_electing
            if not gone.is_timed:
                # The released nodes may give other work a start time.
                self._wakeups.limits_changed = self._wakeups.is_due = True
        self.holders.pop(work, None)
        subqueue.reserved = None
