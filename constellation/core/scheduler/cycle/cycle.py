"""One walk down the queue, which offers work to the scheduler in order.

    From        On                                                    To
    IDLE        work arrives                                          ARRIVALS
    any         something may have helped blocked work                FULL
    FULL        a reservation is available, or 10 s since an election ELECTION
    any         nothing is left to offer                              IDLE

Each of these events restarts the cycle from the front of the queue. A cycle never returns to an earlier phase.
"""

import math
from enum import IntEnum

from constellation.core.scheduler.cycle.context import Context
from constellation.core.scheduler.cycle.holders import Holders
from constellation.core.scheduler.cycle.prefilter import Prefilter
from constellation.core.scheduler.cycle.promotions import Promotions
from constellation.core.scheduler.cycle.wakeups import Wakeups
from constellation.core.scheduler.queue.subqueue import SubQueue

_RESERVATION_TRIES = 8  # The most attempts at a new reservation in one cycle.
_ELECTION_EVERY_S = 10.0  # Elections repeat in case the queue order has changed.


class Phase(IntEnum):
    """Each phase offers the work of the previous phase, plus the work noted beside it."""

    IDLE = 0
    ARRIVALS = 1  # New work, and work that has a reservation.
    FULL = 2  # Blocked work that might now start.
    ELECTION = 3  # Blocked work that might get a reservation. This requires ranking all blocked work.


class Cycle:
    def __init__(self, context: Context) -> None:
        self._in, self._blocked = context, context.queue.blocked
        prefilter = Prefilter(context)
        self._promotions = Promotions(context, prefilter)
        self.wakeups = Wakeups(context, prefilter)
        self.holders = Holders(context, prefilter, self._promotions, self.wakeups)
        context.reservations.promoted = self._promotions.subqueues
        self.phase = Phase.IDLE
        self._elected_s = -math.inf
        self._has_started_work = False  # Whether work has started since the set of woken work was last narrowed.

    def prepare(self) -> bool:
        """Starts or restarts a cycle if events require it. Returns whether the queue is ready for `pop`."""
        queue = self._in.queue
        if self.wakeups.is_due or self._in.state.now_s >= self.wakeups.review_s:
            self._begin(Phase.FULL)
        elif (queue.has_due and not self.phase) or (queue.has_arrivals and self._in.reservations.made):
            self._begin(Phase.ARRIVALS)
        elif queue.has_arrivals:
            self._in.order.recount_teams()
        queue.has_arrivals = False
        return queue.line_up()

    def end(self) -> bool:
        """Ends the cycle once nothing is left to offer. Returns whether another cycle is due."""
        reservations, wakeups = self._in.reservations, self.wakeups
        if self.phase >= Phase.FULL:
            reservations.loosened.clear()
        if self.phase is Phase.ELECTION and not self.holders.tries_left:
            reservations.close_all()  # Work that was not reached may be ahead of the next arrival.
        wakeups.is_due |= bool(reservations.loosened) or self.holders.is_vacant
        self._enter(Phase.IDLE)
        if not wakeups.is_due:
            wakeups.rest()
        return wakeups.is_due

    def pass_over(self, subqueue: SubQueue) -> None:
        """Marks blocked work that the cycle reached but did not start as passed, and tries to reserve room for it."""
        if (row := subqueue.row) is None:
            return
        fields, holders, tries_before = self._blocked.fields, self.holders, self.holders.tries_left
        fields["passed"][row], fields["woken"][row], fields["anywhere"][row] = True, False, False
        if self._in.state.now_s < (reservable_s := fields["reservable_s"].item(row)):
            self.wakeups.review_s = min(self.wakeups.review_s, reservable_s)
        if not (reserved := holders.reserve(subqueue, row)) and subqueue.work() in holders.holders:
            holders.unreserve(subqueue, subqueue.work())
        # The last try at a reservation may have left fewer rows that could get one.
        has_fewer = holders.tries_left < tries_before and (not holders.tries_left or self._in.reservations.has_timed)
        if self.phase >= Phase.FULL and (reserved or self._has_started_work or has_fewer):
            self._has_started_work = False
            self.wakeups.narrow(holders.firsts.values())
            self._offer()

    def note_start(self, subqueue: SubQueue) -> None:
        self._promotions.note_start(subqueue)
        self._has_started_work = True

    def note_broken(self) -> None:
        """Requests another cycle for a broken reservation, unless the current cycle has yet to reach its work."""
        self.wakeups.is_due |= not self.phase or any(each.is_broken for each in self._in.reservations.made.values())

    def note_voided(self) -> None:
        """Releases the reservations of voided work. Call this after any change to the queue's entries."""
        while self._in.queue.voided:
            subqueue, work = self._in.queue.voided.pop()
            self.holders.is_vacant |= work in self.holders.holders
            self.holders.release(subqueue, work)

    def _enter(self, phase: Phase) -> None:
        self.phase, self.holders.is_electing = phase, phase is Phase.ELECTION

    def _begin(self, least: Phase) -> None:
        order, reservations, now_s = self._in.order, self._in.reservations, self._in.state.now_s
        if not self.phase:
            order.move_to(now_s)
        order.recount_teams()
        reservations.begin_cycle()
        if self._in.feasibility.closures:
            self.holders.drop_shut_out_firsts()
        self.holders.tries_left, phase = _RESERVATION_TRIES, max(self.phase, least)
        self._enter(Phase.ELECTION if phase is Phase.FULL and self._calls_for_election() else phase)
        if self.phase >= Phase.FULL:
            self._has_started_work = False
            self.wakeups.wake(self.holders.firsts.values())
        if self.phase is Phase.ELECTION:
            self._elected_s, self.holders.is_vacant = now_s, False
            reservations.reopen_closed()
            if order.is_fair:
                self._promotions.promote_overdue(now_s, self.holders.firsts.values())
        self._offer()

    def _calls_for_election(self) -> bool:
        is_time = self._in.state.now_s >= min(self.wakeups.review_s, self._elected_s + _ELECTION_EVERY_S)
        has_timed = any(each.is_timed for each in self._in.reservations)
        return is_time or self.holders.is_vacant or self.wakeups.limits_changed or not has_timed

    def _offer(self) -> None:
        reservations, fields = self._in.reservations, self._blocked.fields
        ahead = [each for work in reservations.carried if (each := self.holders.holders[work]).row is not None]
        if self.phase < Phase.FULL:
            self._in.queue.offer(ahead)
            return
        offered = self._blocked.live & fields["woken"]
        if self.phase is Phase.ELECTION:
            offered[self.holders.candidates()] = True
        promoted = (each for work, each in self._promotions.subqueues.items() if not reservations.of(work))
        ahead += (each for each in promoted if each.row is not None and not fields["passed"][each.row])
        for each in ahead:
            offered[each.row] = False
        self._in.queue.offer(ahead, offered.nonzero()[0])
