"""One user's Pending capsules that would fail alike, or one gang. Only the first of them is ever tried."""

import heapq
import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from constellation.core.changes.capsules import is_held
from constellation.core.ledger.records import StoredCapsule, StoredMission
from constellation.core.scheduler.work import Account, Work, limit_of
from orbit_api.model.keys import CapsuleKey, ModuleKey, new_key
from orbit_api.model.mission import Module


class SortKey(NamedTuple):
    """The order of arrival, after priority. Lower goes first."""

    minus_priority: int
    can_move: bool  # A capsule that is tied to one node goes before those that could go elsewhere.
    batch: int
    within_batch: float
    arrival: int


class Rank(NamedTuple):
    """The order among one user's work. Lower goes first."""

    minus_priority: int
    promotion: float  # Its number, or infinite for none.
    can_move: bool
    reservation: float  # The same.
    is_in_time: bool  # False for work with no limit that has a reservation.
    lateness: float  # Minus its urgency or, if it is not in time, the time at which it came.
    arrival: SortKey


class Reserved(NamedTuple):
    """When work got its reservation: as which of all, and in which of its user's turns."""

    number: int
    turn: int


class QueueEntry(Struct, frozen=True):
    """One record of Pending capsules. The `sort_key` is that of the first, and the next numbers are the others'."""

    capsule: StoredCapsule
    module: Module
    admitted: StoredMission
    sort_key: SortKey
    subqueue: "SubQueue"

    @property
    def since_s(self) -> float:
        return self.capsule.queued_s

    def part(self, capsule: StoredCapsule) -> "QueueEntry":
        """For some of its capsules, which keep their places."""
        arrival = self.sort_key.arrival + int(capsule.slot) - int(self.capsule.slot)
        sort_key = new_key(SortKey, (*self.sort_key[:-1], arrival))
        return QueueEntry(capsule, self.module, self.admitted, sort_key, self.subqueue)


@dataclass(eq=False, slots=True)
class Candidate:
    """A place in the line. `rest` gives more of the same user's, in order. Each joins as the one before it leaves."""

    entry: QueueEntry
    rank: Rank
    total: Mapping[str, int]
    reserved: Reserved | None = None
    rest: Iterator["Candidate"] | None = None
    withdrawn: bool = False


@dataclass(eq=False, slots=True)
class SubQueue:
    key: Hashable
    account: Account
    gang: bool
    entries: dict[CapsuleKey, QueueEntry] = field(default_factory=dict)
    heap: list[tuple[SortKey, CapsuleKey]] = field(default_factory=list)  # Below its top, some may have left.
    count: int = 0  # Of capsules.
    next_work: Work | None = None  # What `work` last gave, if that still stands.
    candidate: Candidate | None = None  # Its place in the line, if it has one.
    row: int | None = None  # Among the blocked.
    reserved: Reserved | None = None
    promotion: float = math.inf  # Its number, if its next work has been promoted.
    moved_s: float = -math.inf  # When work of it last started.
    watches: tuple[ModuleKey | int, ...] = ()  # While it is blocked: its Modules that spread, and its fixed ports.
    fault: str = ""

    def head(self) -> QueueEntry:
        return self.entries[self.heap[0][1]]

    def work(self) -> Work:
        """The next capsules to place together. It stays the same object until they change."""
        if self.next_work is None:
            head = self.head()
            capsules = [each.capsule for each in self.entries.values()] if self.gang else [head.capsule.first()]
            self.next_work = Work.of(head.admitted, capsules)
        return self.next_work

    def asks(self) -> tuple[dict[str, int], float]:
        """The `total` and `limit_s` of its work, which for one capsule need no Work to be made."""
        if self.gang:
            return self.work().total, self.work().limit_s
        module = self.head().module
        return module.envelope.demand.amounts, limit_of(module)

    def reservable_from_s(self, wait_s: float) -> float:
        return self.head().since_s + wait_s if self.asks()[1] == math.inf else -math.inf

    def is_held(self) -> bool:
        """Whether it waits for a person. One held member holds its gang."""
        entries = self.entries.values() if self.gang else [self.head()]
        return any(is_held(entry.admitted, entry.capsule) for entry in entries)

    def prune(self) -> None:
        """Drops items whose capsules have left: always from the top of the heap, and all once they are many."""
        if len(self.heap) > 2 * len(self.entries) + 16:
            self.heap = sorted((entry.sort_key, key) for key, entry in self.entries.items())
        while not (entry := self.entries.get(self.heap[0][1])) or entry.sort_key is not self.heap[0][0]:
            heapq.heappop(self.heap)
