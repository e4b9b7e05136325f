"""One user's equivalent Pending capsules, or one gang. Only the first work in a subqueue is ever tried."""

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
    promotion: float  # The promotion's number, or infinite if there is none.
    can_move: bool
    reservation: float  # The reservation's number, or infinite if there is none.
    is_in_time: bool  # False for work with no limit that has a reservation.
    lateness: float  # The negated urgency or, if `is_in_time` is false, the arrival time.
    arrival: SortKey


class Reserved(NamedTuple):
    """A reservation's sequence number, and its user's turn when the reservation was made."""

    number: int
    turn: int


class QueueEntry(Struct, frozen=True):
    """One record of Pending capsules. `sort_key` is the first capsule's, and the rest have the next arrival numbers."""

    capsule: StoredCapsule
    module: Module
    admitted: StoredMission
    sort_key: SortKey
    subqueue: "SubQueue"

    @property
    def since_s(self) -> float:
        return self.capsule.queued_s

    def part(self, capsule: StoredCapsule) -> "QueueEntry":
        """Returns an entry for some of the record's capsules, which keep their places in the queue."""
        arrival = self.sort_key.arrival + int(capsule.slot) - int(self.capsule.slot)
        sort_key = new_key(SortKey, (*self.sort_key[:-1], arrival))
        return QueueEntry(capsule, self.module, self.admitted, sort_key, self.subqueue)


@dataclass(eq=False, slots=True)
class Candidate:
    """An item in the active queue. `rest` yields the same user's further candidates, which join one at a time."""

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
    heap: list[tuple[SortKey, CapsuleKey]] = field(default_factory=list)  # Items below the top may be stale.
    count: int = 0  # The number of capsules.
    next_work: Work | None = None  # The cached result of `work`, while it is valid.
    candidate: Candidate | None = None  # Its item in the active queue, if any.
    row: int | None = None  # Its row in `Blocked`, if it is blocked.
    reserved: Reserved | None = None
    promotion: float = math.inf  # The promotion's number, if the next work has been promoted.
    moved_s: float = -math.inf  # When work from this subqueue last started.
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
        """Returns the next work's `total` and `limit_s`, without building a Work for a single capsule."""
        if self.gang:
            return self.work().total, self.work().limit_s
        module = self.head().module
        return module.envelope.demand.amounts, limit_of(module)

    def reservable_from_s(self, wait_s: float) -> float:
        return self.head().since_s + wait_s if self.asks()[1] == math.inf else -math.inf

    def is_held(self) -> bool:
        """Whether the next work is held until a person releases it. One held member holds its whole gang."""
        entries = self.entries.values() if self.gang else [self.head()]
        return any(is_held(entry.admitted, entry.capsule) for entry in entries)

    def prune(self) -> None:
        """Drops stale heap items: always those at the top, and all of them once there are many."""
        if len(self.heap) > 2 * len(self.entries) + 16:
            self.heap = sorted((entry.sort_key, key) for key, entry in self.entries.items())
        while not (entry := self.entries.get(self.heap[0][1])) or entry.sort_key is not self.heap[0][0]:
            heapq.heappop(self.heap)
