"""Notes the events that may let blocked work start, and wakes the work that they have helped."""

import math
from collections.abc import Collection

import numpy as np

from constellation.core.scheduler.cycle.context import Context
from constellation.core.scheduler.cycle.prefilter import Prefilter
from constellation.core.scheduler.queue.subqueue import SubQueue


class Wakeups:
    def __init__(self, context: Context, prefilter: Prefilter) -> None:
        self._in, self._blocked, self._prefilter = context, context.queue.blocked, prefilter
        # State since the last full cycle began.
        self.is_due = False  # Whether another full cycle is needed.
        self.limits_changed = False  # Whether time limits may now give a start time to work that had none.
        self.review_s = math.inf  # When more work will have waited long enough for a reservation.
        self._helped: set[int] = set()  # The columns of nodes that have gained room, or changed.
        self._teams: set[str] = set()  # Teams that may now run more, or reclaim more.
        # State since the scheduler was last idle.
        self.freed: set[int] = set()  # The columns that capsules have left.
        self._searched: set[int] = set()  # The columns in which woken work may fit.

    def note_freed(self, column: int, end_s: float) -> None:
        """Records that room was freed on a node. `end_s` is when a time limit would have freed the room."""
        self._in.reservations.note_freed(column, end_s)
        if self._blocked or self._in.queue.has_due:
            self._helped.add(column)
            self.freed.add(column)
            self.limits_changed |= end_s == math.inf
            self.is_due = True

    def note_nodes(self, columns: list[int]) -> None:
        """Records that these nodes or their downtimes have changed."""
        self._in.reservations.note_nodes(columns)
        self._blocked.note_nodes(columns)
        if self._blocked:
            self._helped.update(columns)
            self.limits_changed = self.is_due = True

    def note_team(self, team: str) -> None:
        if team in self._blocked.teams.numbers:
            self._teams.add(team)
            self.is_due = True

    def note_lending(self) -> None:
        """Marks the teams below their guarantee for another try, because there may be more for them to reclaim."""
        for team, left in self._in.shares.guarantees_left().items() if self._blocked else ():
            if max(left.values()) > 0:
                self.note_team(team)

    def wake(self, firsts: Collection[SubQueue]) -> None:
        """Wakes the work that might start, at the start of a full cycle. `firsts` is each team's first in line."""
        blocked, fields, now_s = self._blocked, self._blocked.fields, self._in.state.now_s
        reserved = [column for each in self._in.reservations for column in each.columns.nonzero()[0].tolist()]
        helped = {*self._helped, *self._in.reservations.loosened, *reserved}
        self._searched |= helped
        fields["passed"] = False
        if self.limits_changed:
            fields["untimed"] = False
        if self._teams:
            fields["anywhere"] |= blocked.teams.array_of(dict.fromkeys(self._teams, 1), 0)[fields["team"]] > 0
        if len(rows := (blocked.live & ~(fields["never"] | fields["woken"])).nonzero()[0]):
            fields["woken"][self._prefilter.might_start(rows, helped, (), now_s)] = True
            fields["anywhere"] &= fields["woken"]
        for first in firsts:  # The prefilter wrongly treats a team's first in line as waiting behind itself.
            if first.row is not None and not (fields["judged"][first.row] and self._in.shares.why_not(first.work())):
                fields["woken"][first.row] = fields["anywhere"][first.row] = True
        if now_s >= self.review_s:
            later_s = fields["reservable_s"][blocked.live]
            self.review_s = later_s[later_s > now_s].min(initial=np.inf).item()
        self._helped, self._teams = set(), set()
        self.is_due = self.limits_changed = False

    def narrow(self, firsts: Collection[SubQueue]) -> None:
        """Clears `woken` for work that has lost its room to a start or a reservation."""
        woken = self._blocked.fields["woken"]
        if len(rows := (self._blocked.live & woken).nonzero()[0]):
            staying = [each.row for each in firsts if each.row is not None and woken[each.row]]
            made, now_s = list(self._in.reservations.made.values()), self._in.state.now_s
            woken[rows] = False
            woken[[*self._prefilter.might_start(rows, self._searched, made, now_s).tolist(), *staying]] = True

    def rest(self) -> None:
        """Forgets the freed and searched nodes. Called when no cycle is due."""
        self._searched.clear()
        self.freed.clear()
