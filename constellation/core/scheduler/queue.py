"""Pending capsules, in the order in which they are tried.

Capsules that would fail alike wait in one line. When its head fits nowhere, the whole line is parked
until room appears, so a backlog costs one try for each shape and not one for each capsule.
"""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from constellation.core.scheduler.planner import Member
from orbit_api.model.records import CapsuleKey


class Order(NamedTuple):
    """Lower goes first."""

    minus_priority: int
    can_move: bool  # A capsule that is tied to one node goes before those that could go elsewhere.
    batch: int
    within_batch: float
    arrival: int


@dataclass(eq=False, slots=True)
class Ticket:
    member: Member
    order: Order
    line: "Line"
    since_s: float | None = None  # When the scheduler first saw it.


@dataclass(eq=False, slots=True)
class Line:
    key: Hashable
    gang: bool
    preempts: bool
    tickets: dict[CapsuleKey, Ticket] = field(default_factory=dict)
    heap: list[tuple[Order, CapsuleKey]] = field(default_factory=list)  # May hold tickets that have left.
    listed_as: Order | None = None  # Its live entry in the queue's heap. None while it is parked.
    reason: tuple[int, str] = (-1, "")  # With the table's tick at which it was worked out.

    def head(self) -> Ticket:
        while True:
            order, key = self.heap[0]
            if (ticket := self.tickets.get(key)) and ticket.order is order:
                return ticket
            heapq.heappop(self.heap)

    def unit(self) -> list[Ticket]:
        """The next capsules to place together."""
        return list(self.tickets.values()) if self.gang else [self.head()]


class Queue:
    def __init__(self) -> None:
        self.tickets: dict[CapsuleKey, Ticket] = {}
        self._lines: dict[Hashable, Line] = {}
        self._parked: dict[Line, None] = {}
        self._heap: list[tuple[Order, int, Line]] = []
        self._listings = 0

    def add(self, member: Member, order: Order, line_key: Hashable, *, gang: bool, preempts: bool) -> Ticket:
        line = self._lines.get(line_key)
        if line is None:
            line = self._lines[line_key] = Line(line_key, gang, preempts)
        key = member.capsule.key
        ticket = self.tickets[key] = line.tickets[key] = Ticket(member, order, line)
        heapq.heappush(line.heap, (order, key))
        if gang:
            self._parked.pop(line, None)
        if line not in self._parked and (line.listed_as is None or order < line.listed_as):
            self._list(line, order)
        return ticket

    def discard(self, key: CapsuleKey) -> None:
        if (ticket := self.tickets.pop(key, None)) is None:
            return
        line = ticket.line
        del line.tickets[key]
        if not line.tickets:
            del self._lines[line.key]
            self._parked.pop(line, None)
            line.listed_as = None
            return
        if len(line.heap) > 2 * len(line.tickets) + 16:
            line.heap = sorted((ticket.order, key) for key, ticket in line.tickets.items())
        if line.gang and line in self._parked:  # A smaller gang may fit.
            del self._parked[line]
            self._list(line, line.head().order)

    def first(self) -> Line | None:
        """The line whose head is next, among those that are not parked."""
        while self._heap:
            order, _, line = self._heap[0]
            if line.listed_as is not order:
                heapq.heappop(self._heap)
            elif (head := line.head().order) is order:
                return line
            else:
                heapq.heappop(self._heap)
                self._list(line, head)
        return None

    def park(self, line: Line) -> None:
        line.listed_as = None
        self._parked[line] = None

    def is_parked(self, line: Line) -> bool:
        return line in self._parked

    def wake(self) -> None:
        """Room has appeared, so every line gets another try."""
        for line in self._parked:
            self._list(line, line.head().order)
        self._parked.clear()

    def _list(self, line: Line, order: Order) -> None:
        line.listed_as = order
        self._listings += 1
        heapq.heappush(self._heap, (order, self._listings, line))
