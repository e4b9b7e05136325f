"""One pass down the line: which parked work it offers, and which of the work that does not fit gets a reservation.

Arrivals alone call for a short pass, of themselves and the work that has reservations. Whatever may help parked
work calls for a whole pass, which adds the parked work that might now start. An election adds the parked work that
might get a reservation. That means ranking all of it, so it is held only when a reservation is to be had, or now and
then in case the order has changed.
"""

import itertools
import math

import numpy as np

from constellation.core.ledger.state import State
from constellation.core.scheduler.backlog import Backlog
from constellation.core.scheduler.node_table import Ints, Mask, NodeTable
from constellation.core.scheduler.parts import Parts
from constellation.core.scheduler.queue.order import Ranker
from constellation.core.scheduler.queue.promotions import Promotions
from constellation.core.scheduler.queue.queue import Queue
from constellation.core.scheduler.queue.shares import Shares
from constellation.core.scheduler.queue.sieve import Sieve
from constellation.core.scheduler.queue.subqueue import Reserved, SubQueue
from constellation.core.scheduler.queue.users import Users
from constellation.core.scheduler.reservations.reservations import Reservations
from constellation.core.scheduler.rooms import Rooms
from constellation.core.scheduler.running import Running
from constellation.core.scheduler.work import Work

_RESERVATION_TRIES = 8  # In one pass.
_ELECTION_EVERY_S = 10.0


class Passes:
    def __init__(
        self,
        state: State,
        table: NodeTable,
        parts: Parts,
        running: Running,
        order: Ranker,
        shares: Shares,
        users: Users,
        reservations: Reservations,
        backlog: Backlog,
    ) -> None:
        self.queue = Queue(table, order)
        self._state = state
        self._table = table
        self._running = running
        self._order = order
        self._shares = shares
        self._users = users
        self._reservations = reservations
        self._parked = self.queue.parked
        self._sieve = Sieve(table, self._parked, running, shares)
        self._promotions = Promotions(table, parts, self._parked, self._sieve, running, shares)
        self._backlog = backlog
        reservations.promoted = self._promotions.subqueues
        self._holders: dict[Work, SubQueue] = {}  # Of a reservation.
        self._reservation_numbers = itertools.count()
        self._firsts: dict[str, SubQueue] = {}  # In line for their team's most.

        # What has happened since the last whole pass began.
        self.is_due = False
        self._helped: set[int] = set()
        self._reopened: set[str] = set()
        self._limits_changed = False
        self._is_vacant = False  # Work has given up a reservation, or its place as its team's first.
        self._review_s = math.inf  # When more work will have waited long enough for a reservation.

        # The pass under way.
        self._is_open = self.is_whole = self._is_election = self._has_started_work = False
        self._elected_s = -math.inf
        self._columns: set[int] = set()
        self._freed: set[int] = set()
        self._tries_left = 0

    def note_freed(self, column: int, end_s: float) -> None:
        """`end_s` is when a time limit would have freed it."""
        self._reservations.note_freed(column, end_s)
        if self._parked or self.queue.has_due:
            self._helped.add(column)
            self._freed.add(column)
            self._limits_changed |= end_s == math.inf
            self.is_due = True

    def note_node(self, column: int) -> None:
        self._reservations.note_node(column)
        self._parked.note_node(column)
        if self._parked:
            self._helped.add(column)
            self._limits_changed = self.is_due = True

    def reopen(self, team: str) -> None:
        """The team may run more, or take more back, than when its work was parked."""
        if team in self._parked.teams.numbers:
            self._reopened.add(team)
            self.is_due = True

    def reopen_guaranteed(self) -> None:
        """There may be more for teams below their guarantee to take back."""
        for team, left in self._shares.guarantees_left().items() if self._parked else ():
            if max(left.values()) > 0:
                self.reopen(team)

    def note_broken(self) -> None:
        """A pass that has yet to reach a broken reservation's work will mend it."""
        self.is_due |= not self._is_open or any(each.is_broken for each in self._reservations.made.values())

    def note_voided(self) -> None:
        """Call it after any change to the queue's entries."""
        while self.queue.voided:
            subqueue, work = self.queue.voided.pop()
            self._is_vacant |= work in self._holders
            self.release(subqueue, work)

    def note_start(self, subqueue: SubQueue) -> None:
        self._promotions.note_start(subqueue)
        self._has_started_work = True

    def prepare(self) -> bool:
        """Begins a pass, or begins it again, if events call for that. Returns whether the line is ready."""
        queue = self.queue
        if self.is_due or self._state.now_s >= self._review_s:
            self._begin(whole=True)
        elif (queue.has_due and not self._is_open) or (queue.has_arrivals and self._reservations.made):
            self._begin(whole=self.is_whole)
        elif queue.has_arrivals:
            self._order.recount_teams()
        queue.has_arrivals = False
        return queue.line_up()

    def end(self) -> bool:
        """Call it when the line is empty. Returns whether another pass is due."""
        if self.is_whole:
            self._reservations.loosened.clear()
        if self._is_election and not self._tries_left:
            self._reservations.close_all()  # Work that was not reached may be ahead of the next arrival.
        self.is_due |= bool(self._reservations.loosened) or self._is_vacant
        self._is_open = self.is_whole = self._is_election = False
        if not self.is_due:
            self._columns.clear()
            self._freed.clear()
        return self.is_due

    def pass_over(self, subqueue: SubQueue) -> None:
        """Is told of parked work that the pass has reached, and that does not start."""
        if (row := subqueue.row) is None:
            return
        fields, tries_left = self._parked.fields, self._tries_left
        fields["passed"][row], fields["woken"][row], fields["anywhere"][row] = True, False, False
        if self._state.now_s < (reservable_s := fields["reservable_s"].item(row)):
            self._review_s = min(self._review_s, reservable_s)
        reserved = self._reserve(subqueue, row)
        if not reserved and subqueue.work() in self._holders:
            self._unreserve(subqueue, subqueue.work())
        if self.is_whole and (reserved or self._has_started_work or self._has_narrowed(tries_left)):
            self._sift()
            self._offer()

    def release(self, subqueue: SubQueue, work: Work) -> None:
        """The work is about to start."""
        self._is_vacant |= self._promotions.drop(work) and self._order.is_fair
        self._unreserve(subqueue, work)
        self._give_up_first(subqueue)
        self.is_due |= self._is_vacant  # Whatever is next in line must be reserved before anything is backfilled.

    def _has_narrowed(self, tries_before: int) -> bool:
        """Whether the last try at a reservation has left fewer rows that could get one."""
        return self._tries_left < tries_before and (not self._tries_left or self._reservations.has_timed)

    def _begin(self, *, whole: bool) -> None:
        if not self._is_open:
            self._order.move_to(self._state.now_s)
        self._order.recount_teams()
        self._reservations.begin_pass()
        self._is_open, self.is_whole, self._tries_left = True, whole, _RESERVATION_TRIES
        if whole:
            self._is_election |= self._calls_for_election()
            self._wake()
        if self._is_election:
            self._elected_s, self._is_vacant = self._state.now_s, False
            self._reservations.reopen_closed()
            if self._order.is_fair:
                self._promotions.promote_overdue(self._state.now_s, self._firsts.values())
        self._offer()

    def _calls_for_election(self) -> bool:
        now_s, has_timed = self._state.now_s, any(each.is_timed for each in self._reservations)
        is_time = now_s >= min(self._review_s, self._elected_s + _ELECTION_EVERY_S)
        return is_time or self._is_vacant or self._limits_changed or not has_timed

    def _wake(self) -> None:
        parked, fields, now_s = self._parked, self._parked.fields, self._state.now_s
        reserved = [column for each in self._reservations for column in each.columns.nonzero()[0].tolist()]
        helped = {*self._helped, *self._reservations.loosened, *reserved}
        self._columns |= helped
        fields["passed"] = False
        if self._limits_changed:
            fields["untimed"] = False
        if self._reopened:
            fields["anywhere"] |= parked.teams.array_of(dict.fromkeys(self._reopened, 1), 0)[fields["team"]] > 0
        if len(rows := (parked.live & ~fields["never"] & ~fields["woken"]).nonzero()[0]):
            fields["woken"][self._sieve.might_start(rows, self._table.mask_of(helped), (), now_s)] = True
            fields["anywhere"] &= fields["woken"]
        for first in self._firsts.values():  # The sieve counts a team's first as standing in its own way.
            if first.row is not None and not (fields["judged"][first.row] and self._shares.why_not(first.work())):
                fields["woken"][first.row] = fields["anywhere"][first.row] = True
        if now_s >= self._review_s:
            later_s = fields["reservable_s"][parked.live]
            self._review_s = later_s[later_s > now_s].min(initial=np.inf).item()
        self._helped, self._reopened = set(), set()
        self.is_due = self._limits_changed = self._has_started_work = False

    def _sift(self) -> None:
        """Puts back to sleep what has lost its room to a start or a reservation."""
        woken, self._has_started_work = self._parked.fields["woken"], False
        if len(rows := (self._parked.live & woken).nonzero()[0]):
            firsts = [each.row for each in self._firsts.values() if each.row is not None and woken[each.row]]
            made, columns = list(self._reservations.made.values()), self._table.mask_of(self._columns)
            woken[rows] = False
            woken[self._sieve.might_start(rows, columns, made, self._state.now_s)] = True
            woken[firsts] = True

    def _offer(self) -> None:
        holders = [self._holders[work] for work in self._reservations.carried]
        holders = [each for each in holders if each.row is not None]
        if not self.is_whole:
            self.queue.offer(holders)
            return
        offered = self._parked.live & self._parked.fields["woken"]
        if self._is_election:
            offered[self._reservable()] = True
        unreserved = (each for work, each in self._promotions.subqueues.items() if not self._reservations.of(work))
        holders += (each for each in unreserved if each.row is not None and not self._parked.fields["passed"][each.row])
        offered[[each.row for each in holders if each.row is not None]] = False
        self.queue.offer(holders, offered.nonzero()[0])

    def _reservable(self) -> Ints:
        """The rows that might get a reservation, or become first in line for their team's most."""
        parked, fields, reservations = self._parked, self._parked.fields, self._reservations
        now_s, has_open_nodes = self._state.now_s, self._tries_left and reservations.open.any()
        if not has_open_nodes and not self._shares.has_any:
            return np.zeros(0, np.int64)
        rows = (parked.live & ~fields["never"] & ~fields["passed"] & (fields["reservable_s"] <= now_s)).nonzero()[0]
        within = self._sieve.within_most(rows)
        found = [self._without_first(rows[~within])]
        if has_open_nodes:
            rows = rows[within]
            timed = ~fields["untimed"][rows] & (self._running.with_limits > 0)
            found.append(self._able_on(rows[timed], reservations.open) if reservations.made else rows[timed])
            if self._freed and (columns := reservations.open_without_limits() & self._table.mask_of(self._freed)).any():
                aged = rows[~timed & (fields["since_s"][rows] + reservations.wait_s <= now_s)]
                found.append(self._able_on(aged, columns))
        return np.concatenate(found)

    def _without_first(self, rows: Ints) -> Ints:
        if not len(rows):
            return rows
        has_first = self._parked.teams.array_of(dict.fromkeys(self._firsts, 1), 0)
        return np.extract(has_first[self._parked.fields["team"][rows]] == 0, rows)

    def _able_on(self, rows: Ints, columns: Mask) -> Ints:
        return self._sieve.with_a_fit(rows, Rooms.when_empty(self._table), columns) if len(rows) else rows

    def _reserve(self, subqueue: SubQueue, row: int) -> bool:
        """Returns whether it got anything that bears on the work behind it."""
        work, fields, now_s = subqueue.work(), self._parked.fields, self._state.now_s
        if fields["never"][row] or now_s < fields["reservable_s"][row]:
            self._give_up_first(subqueue)
            return False
        if self._shares.why_not(work):
            self._unreserve(subqueue, work)
            return work.account.team not in self._firsts and self._make_first(subqueue)
        if not self._reserve_nodes(subqueue, row):
            self._give_up_first(subqueue)
            return False
        self._holders[work] = subqueue
        if subqueue.reserved is None:
            subqueue.reserved = Reserved(next(self._reservation_numbers), self._users.turn(work.account))
        if not self._order.is_fair and self._reservations.made[work].is_timed:
            self._promotions.promote_if_oldest(subqueue, self._order, self._backlog, self._state)
        first = self._firsts.get(work.account.team)
        if self._shares.of(work.account.team).most and not (first and first.work() in self._reservations.made):
            self._make_first(subqueue)  # Or its own team's backfilling could leave it nodes that it may not use.
        return True

    def _reserve_nodes(self, subqueue: SubQueue, row: int) -> bool:
        work, reservations, now_s = subqueue.work(), self._reservations, self._state.now_s
        if not reservations.open.any() or not (self._tries_left or work in reservations.carried):
            return False
        self._tries_left = max(self._tries_left - 1, 0)
        if reservations.reserve_by_limits(work, now_s):
            return True
        if reservations.has_timed and work not in reservations.carried:
            reservations.close_for(work)
            return False
        self._parked.fields["untimed"][row] = not reservations.has_timed
        if now_s - subqueue.head().since_s < reservations.wait_s:
            return False
        return reservations.reserve_as_room_frees(work, self._table.mask_of(self._freed), now_s)

    def _make_first(self, subqueue: SubQueue) -> bool:
        team = subqueue.account.team
        if self._firsts.get(team, subqueue) is not subqueue:
            self.reopen(team)
        self._firsts[team], self._shares.first_in_line[team] = subqueue, subqueue.work()
        return True

    def _give_up_first(self, subqueue: SubQueue) -> None:
        if self._firsts.get(team := subqueue.account.team) is subqueue:
            del self._firsts[team], self._shares.first_in_line[team]
            self._is_vacant = True
            self.reopen(team)

    def _unreserve(self, subqueue: SubQueue, work: Work) -> None:
        if gone := self._reservations.drop(work):
            self._is_vacant |= not self._is_election or not self._is_open
            if not gone.is_timed:
                self._limits_changed = self.is_due = True  # Its nodes may give other work a time.
        self._holders.pop(work, None)
        subqueue.reserved = None
