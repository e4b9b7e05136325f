"""Promotes work to the front of its priority level until it starts, so that it keeps its reservation.

Under `fair`, the first work in line changes as teams come and go, so a large job could keep losing its reservation. The
oldest overdue work is therefore promoted, one at a time for each kind of node. Under `fifo`, the first work in line is
promoted once it has a reservation, unless an older job still has tasks to start.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from constellation.core.scheduler.cycle.context import Context
from constellation.core.scheduler.cycle.prefilter import Prefilter
from constellation.core.scheduler.placement.rooms import Rooms
from constellation.core.scheduler.queue.subqueue import SubQueue
from constellation.core.scheduler.reservations.untimed import usable_when_empty
from constellation.core.scheduler.work import Work
from orbit_api.rules.room_arrays import Ints

OVERDUE_S = 30 * 3600.0
_WITHOUT_A_TIME = 2**40  # Added to the promotion number of work that has no start time, and may never start.
# The most consecutive promoted starts for one team, so that its old backlog does not take every turn.
_MOST_IN_A_ROW = 2


class Promotions:
    """`subqueues` holds the promoted work. Each subqueue's `promotion` is its number in the order of promotion."""

    def __init__(self, context: Context, prefilter: Prefilter) -> None:
        self.subqueues: dict[Work, SubQueue] = {}
        self._in, self._blocked, self._prefilter = context, context.queue.blocked, prefilter
        self._numbers = itertools.count()
        self._last_teams = deque([""], _MOST_IN_A_ROW)  # The team of each recent start, or "" if it was not promoted.

    def promote_overdue(self, now_s: float, firsts: Iterable[SubQueue]) -> None:
        """Promotes the oldest overdue work, preferring work for which time limits will free enough room."""
        blocked, fields = self._blocked, self._blocked.fields
        rows = (blocked.live & ~fields["never"] & (fields["stuck_s"] + OVERDUE_S <= now_s)).nonzero()[0]
        if not len(rows):
            return
        may_run = [each.row for each in firsts if each.row is not None and not self._in.shares.why_not(each.work())]
        rows = self._prefilter.may_run(rows[self._prefilter.within_most(rows) | np.isin(rows, may_run)], now_s)
        if not self._promote_oldest(rows, self._in.running.rooms_at_last(), 0):
            self._promote_oldest(rows, Rooms.when_empty(self._in.table), _WITHOUT_A_TIME)

    def promote_if_oldest(self, subqueue: SubQueue) -> None:
        fields, key = self._blocked.fields, subqueue.head().sort_key
        if subqueue.promotion < math.inf:
            return
        rivals = self._blocked.live & ~fields["never"] & (fields["priority"] == -key.minus_priority)
        rows = (rivals & ((fields["batch"] <= key.batch) | ~fields["can_move"])).nonzero()[0]
        siblings = (
            each
            for job in self._in.backlog.jobs
            for each in itertools.islice(self._in.state.records_of(job).values(), 1)
        )
        is_first = rows[np.lexsort(self._in.order.of_rows(self._blocked, rows)[::-1])[0]] == subqueue.row
        if is_first and all(each.batch > key.batch for each in siblings):
            self._promote(subqueue, 0)

    def note_start(self, subqueue: SubQueue) -> None:
        self._last_teams.append(subqueue.account.team if subqueue.promotion < math.inf else "")

    def drop(self, work: Work) -> bool:
        """Ends the work's promotion. Returns whether the work had been promoted."""
        if subqueue := self.subqueues.pop(work, None):
            subqueue.promotion = math.inf
        return bool(subqueue)

    def _promote_oldest(self, rows: Ints, rooms: Rooms, offset: int) -> bool:
        """Promotes the oldest row that fits in `rooms`, and returns whether there was one.

        Nodes that promoted work of the same or a higher priority is waiting for do not count.
        """
        blocked, fields, table = self._blocked, self._blocked.fields, self._in.table
        rows = self._prefilter.with_a_fit(rows, rooms, table.schedulable, whole_gangs=True)
        promoted = [each.row for each in self.subqueues.values() if each.row is not None]
        left, is_promoted = table.schedulable, np.isin(rows, promoted)
        ahead, rows = rows[is_promoted], rows[~is_promoted]
        for subqueue in filter(None, map(blocked.subqueue, () if offset else ahead.tolist())):
            if subqueue.promotion >= _WITHOUT_A_TIME:  # The work now has a start time.
                self._promote(subqueue, offset)
        if len(set(self._last_teams)) == 1:
            rows = rows[fields["team"][rows] != blocked.teams.numbers.get(self._last_teams[0], -1)]
        for priority in np.unique(fields["priority"][rows])[::-1].tolist():
            for subqueue in filter(None, map(blocked.subqueue, ahead[fields["priority"][ahead] >= priority].tolist())):
                left = left & ~usable_when_empty(table, self._in.feasibility.of(subqueue.work()))
            if not left.any():
                break
            peers = self._prefilter.with_a_fit(self._in_turn(rows, priority), rooms, left)
            if len(peers) and (oldest := blocked.subqueue(peers[np.argmin(fields["stuck_s"][peers])].item())):
                self._promote(oldest, offset)
                return True
        return False

    def _in_turn(self, rows: Ints, priority: int) -> Ints:
        """Returns the rows of this priority, keeping only the earliest of each user's work without a time limit."""
        fields = self._blocked.fields
        unlimited = self._blocked.live & ~fields["never"] & (fields["priority"] == priority)
        unlimited &= fields["limit_s"] == np.inf
        earliest_s = np.full(fields["account"].max() + 1, np.inf)
        np.minimum.at(earliest_s, fields["account"][unlimited], fields["since_s"][unlimited])
        is_behind = unlimited[rows] & (fields["since_s"][rows] > earliest_s[fields["account"][rows]])
        return np.extract((fields["priority"][rows] == priority) & ~is_behind, rows)

    def _promote(self, subqueue: SubQueue, offset: int) -> None:
        self.subqueues[subqueue.work()], subqueue.promotion = subqueue, offset + next(self._numbers)
