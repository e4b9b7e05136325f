"""Promotes work to the front of its priority, where it stays until it starts. Its reservation then holds.

Under `fair`, whoever is first in line changes as teams come and go, so a large job could lose its reservation for
ever. The oldest overdue work is therefore promoted, on each kind of node one at a time. Under `fifo` it is the first
in line that has a reservation, unless an older job has tasks to come.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from constellation.core.ledger.state import State
from constellation.core.scheduler.backlog import Backlog
from constellation.core.scheduler.node_table import Ints, NodeTable
from constellation.core.scheduler.parts import Parts
from constellation.core.scheduler.queue.order import Ranker
from constellation.core.scheduler.queue.parked import Parked
from constellation.core.scheduler.queue.shares import Shares
from constellation.core.scheduler.queue.sieve import Sieve
from constellation.core.scheduler.queue.subqueue import SubQueue
from constellation.core.scheduler.reservations.untimed import usable_when_empty
from constellation.core.scheduler.rooms import Rooms
from constellation.core.scheduler.running import Running
from constellation.core.scheduler.work import Work

OVERDUE_S = 30 * 3600.0
_WITHOUT_A_TIME = 2**40  # Added to the number of work that limits give no start, which may never come.
_MOST_IN_A_ROW = 2  # Starts by promotion of one team, or its old backlog would take every turn.


class Promotions:
    """`subqueues` has the promoted work. Each has its number as its `promotion`."""

    def __init__(
        self, table: NodeTable, parts: Parts, parked: Parked, sieve: Sieve, running: Running, shares: Shares
    ) -> None:
        self.subqueues: dict[Work, SubQueue] = {}
        self._table = table
        self._parts = parts
        self._parked = parked
        self._sieve = sieve
        self._running = running
        self._shares = shares
        self._numbers = itertools.count()
        self._last_teams = deque([""], _MOST_IN_A_ROW)  # Of the latest starts, or "" for work that was not promoted.

    def promote_overdue(self, now_s: float, firsts: Iterable[SubQueue]) -> None:
        """Work that time limits will make room for does not wait for work that they will not."""
        parked, fields = self._parked, self._parked.fields
        rows = (parked.live & ~fields["never"] & (fields["stuck_s"] + OVERDUE_S <= now_s)).nonzero()[0]
        if not len(rows):
            return
        may_run = [each.row for each in firsts if each.row is not None and not self._shares.why_not(each.work())]
        rows = rows[self._sieve.within_most(rows) | np.isin(rows, may_run)]
        if not self._promote_oldest(rows, self._running.rooms_at_last(), 0):
            self._promote_oldest(rows, Rooms.when_empty(self._table), _WITHOUT_A_TIME)

    def promote_if_oldest(self, subqueue: SubQueue, order: Ranker, backlog: Backlog, state: State) -> None:
        fields, key = self._parked.fields, subqueue.head().sort_key
        if subqueue.promotion < math.inf:
            return
        rivals = self._parked.live & ~fields["never"] & (fields["priority"] == -key.minus_priority)
        rows = (rivals & ((fields["batch"] <= key.batch) | ~fields["can_move"])).nonzero()[0]
        siblings = (each for job in backlog.jobs for each in itertools.islice(state.records_of(job).values(), 1))
        is_first = rows[np.lexsort(order.of_rows(self._parked, rows)[::-1])[0]] == subqueue.row
        if is_first and all(each.batch > key.batch for each in siblings):
            self._promote(subqueue, 0)

    def note_start(self, subqueue: SubQueue) -> None:
        self._last_teams.append(subqueue.account.team if subqueue.promotion < math.inf else "")

    def drop(self, work: Work) -> bool:
        """Returns whether it had been promoted."""
        if subqueue := self.subqueues.pop(work, None):
            subqueue.promotion = math.inf
        return bool(subqueue)

    def _promote_oldest(self, rows: Ints, rooms: Rooms, offset: int) -> bool:
        """Of those that would fit in these rooms, on nodes that no promoted work of their priority is waiting for."""
        parked, fields, table = self._parked, self._parked.fields, self._table
        rows = self._sieve.with_a_fit(rows, rooms, table.schedulable, whole_gangs=True)
        promoted = [each.row for each in self.subqueues.values() if each.row is not None]
        left, is_promoted = table.schedulable, np.isin(rows, promoted)
        ahead, rows = rows[is_promoted], rows[~is_promoted]
        for subqueue in filter(None, map(parked.subqueue, () if offset else ahead.tolist())):
            if subqueue.promotion >= _WITHOUT_A_TIME:  # It has gained one.
                self._promote(subqueue, offset)
        if len(set(self._last_teams)) == 1:
            rows = rows[fields["team"][rows] != parked.teams.numbers.get(self._last_teams[0], -1)]
        for priority in np.unique(fields["priority"][rows])[::-1].tolist():
            for subqueue in filter(None, map(parked.subqueue, ahead[fields["priority"][ahead] >= priority].tolist())):
                left = left & ~usable_when_empty(table, self._parts.of(subqueue.work()))
            if not left.any():
                break
            peers = self._sieve.with_a_fit(self._in_turn(rows, priority), rooms, left)
            if len(peers) and (oldest := parked.subqueue(peers[np.argmin(fields["stuck_s"][peers])].item())):
                self._promote(oldest, offset)
                return True
        return False

    def _in_turn(self, rows: Ints, priority: int) -> Ints:
        """Those of this priority. One user's work without limits keeps its order of arrival."""
        fields = self._parked.fields
        unlimited = self._parked.live & ~fields["never"] & (fields["priority"] == priority)
        unlimited &= fields["limit_s"] == np.inf
        earliest_s = np.full(fields["account"].max() + 1, np.inf)
        np.minimum.at(earliest_s, fields["account"][unlimited], fields["since_s"][unlimited])
        is_behind = unlimited[rows] & (fields["since_s"][rows] > earliest_s[fields["account"][rows]])
        return np.extract((fields["priority"][rows] == priority) & ~is_behind, rows)

    def _promote(self, subqueue: SubQueue, offset: int) -> None:
        self.subqueues[subqueue.work()], subqueue.promotion = subqueue, offset + next(self._numbers)
