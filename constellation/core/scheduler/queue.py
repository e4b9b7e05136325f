"""Pending capsules, in the order in which they are tried.

Capsules that would fail alike wait in one subqueue. When its head fits nowhere, all of it is parked
until room appears, so a backlog costs one try for each shape and not one for each capsule.
"""

import heapq
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from constellation.core.scheduler.planner import Replica
from orbit_api.model.keys import CapsuleKey


class SortKey(NamedTuple):
    """The queue order. Lower goes first."""

    minus_priority: int
    can_move: bool  # A capsule that is tied to one node goes before those that could go elsewhere.
    batch: int
    within_batch: float
    arrival: int


@dataclass(eq=False, slots=True)
class QueueEntry:
    replica: Replica
    sort_key: SortKey
    subqueue: "SubQueue"
    since_s: float | None = None  # When the scheduler first saw it.


@dataclass(eq=False, slots=True)
class SubQueue:
    key: Hashable
    gang: bool
    preempts: bool
    entries: dict[CapsuleKey, QueueEntry] = field(default_factory=dict)
    heap: list[tuple[SortKey, CapsuleKey]] = field(default_factory=list)  # Below its top, some may have left.
    listed_as: SortKey | None = None  # Its live entry in the queue's heap. None while it is parked.
    fault: str = ""

    def head(self) -> QueueEntry:
        return self.entries[self.heap[0][1]]

    def prune(self) -> None:
        """Drops items whose capsules have left: always from the top of the heap, and all once they are many."""
        if len(self.heap) > 2 * len(self.entries) + 16:
            self.heap = sorted((entry.sort_key, key) for key, entry in self.entries.items())
        while not (entry := self.entries.get(self.heap[0][1])) or entry.sort_key is not self.heap[0][0]:
            heapq.heappop(self.heap)

    def is_held(self) -> bool:
        """Whether it waits for a person. One held member holds its gang."""
        return any(entry.replica.capsule.unaccounted for entry in self.unit())

    def unit(self) -> list[QueueEntry]:
        """The next capsules to place together."""
        return list(self.entries.values()) if self.gang else [self.head()]


class Queue:
    def __init__(self) -> None:
        self.entries: dict[CapsuleKey, QueueEntry] = {}
        self._subqueues: dict[Hashable, SubQueue] = {}
        self._parked: dict[SubQueue, None] = {}
        self._heap: list[tuple[SortKey, int, SubQueue]] = []
        self._listings = 0

    def add(
        self, replica: Replica, sort_key: SortKey, subqueue_key: Hashable, *, gang: bool, preempts: bool
    ) -> QueueEntry:
        subqueue = self._subqueues.get(subqueue_key)
        if subqueue is None:
            subqueue = self._subqueues[subqueue_key] = SubQueue(subqueue_key, gang, preempts)
        key = replica.capsule.key
        entry = self.entries[key] = subqueue.entries[key] = QueueEntry(replica, sort_key, subqueue)
        heapq.heappush(subqueue.heap, (sort_key, key))
        if gang:
            self._parked.pop(subqueue, None)
        if subqueue not in self._parked and (subqueue.listed_as is None or sort_key < subqueue.listed_as):
            self._list(subqueue, sort_key)
        return entry

    def discard(self, key: CapsuleKey) -> None:
        if (entry := self.entries.pop(key, None)) is None:
            return
        subqueue = entry.subqueue
        del subqueue.entries[key]
        if not subqueue.entries:
            del self._subqueues[subqueue.key]
            self._parked.pop(subqueue, None)
            subqueue.listed_as = None
            return
        subqueue.prune()
        if subqueue.gang and subqueue in self._parked:  # A smaller gang may fit.
            del self._parked[subqueue]
            self._list(subqueue, subqueue.head().sort_key)

    def first(self) -> SubQueue | None:
        """The subqueue whose head is next, among those that are not parked."""
        while self._heap:
            sort_key, _, subqueue = self._heap[0]
            if subqueue.listed_as is not sort_key:
                heapq.heappop(self._heap)
            elif (head := subqueue.head().sort_key) is sort_key:
                return subqueue
            else:
                heapq.heappop(self._heap)
                self._list(subqueue, head)
        return None

    def park(self, subqueue: SubQueue) -> None:
        subqueue.listed_as = None
        self._parked[subqueue] = None

    def is_parked(self, subqueue: SubQueue) -> bool:
        return subqueue in self._parked

    def wake(self) -> None:
        """Room has appeared, so every subqueue gets another try."""
        for subqueue in self._parked:
            self._list(subqueue, subqueue.head().sort_key)
        self._parked.clear()

    def _list(self, subqueue: SubQueue, sort_key: SortKey) -> None:
        subqueue.listed_as = sort_key
        self._listings += 1
        heapq.heappush(self._heap, (sort_key, self._listings, subqueue))
