"""Pending capsules, in subqueues. Each subqueue is due for a try, blocked, or set aside.

A due subqueue is in the active queue, or about to join it. A blocked subqueue is in the active queue only while a cycle
offers it.
"""

import heapq
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from constellation.core.changes.capsules import Place, Placement, is_held, own_node
from constellation.core.ledger.records import StoredCapsule, StoredMission
from constellation.core.scheduler.placement.node_table import NodeTable
from constellation.core.scheduler.queue.active import ActiveQueue
from constellation.core.scheduler.queue.blocked import Blocked
from constellation.core.scheduler.queue.order import Ranker
from constellation.core.scheduler.queue.subqueue import Candidate, QueueEntry, SortKey, SubQueue
from constellation.core.scheduler.work import Account, Work
from orbit_api.model.keys import CapsuleKey, ModuleKey, new_key
from orbit_api.model.mission import Module
from orbit_api.rules.room_arrays import Ints

_FEW = 24  # Up to this many rows are quicker to rank one by one than as arrays.
_LINED_UP_AT_ONCE = 2000
_SHUNNING = 0  # The watch key of work that avoids nodes where it failed. No port has this number.


class Queue:
    """`voided` collects Work objects that are out of date because their capsules have started, changed or gone."""

    def __init__(self, table: NodeTable, order: Ranker) -> None:
        self.entries: dict[CapsuleKey, QueueEntry] = {}
        self.blocked = Blocked(table)
        self.has_arrivals = False
        self.voided: list[tuple[SubQueue, Work]] = []
        self._order = order
        self._active = ActiveQueue(order)
        self._subqueues: dict[Hashable, SubQueue] = {}
        self._joining: dict[SubQueue, None] = {}
        self._due: set[SubQueue] = set()
        self._aside: dict[SubQueue, None] = {}
        self._watching: dict[ModuleKey | int, dict[SubQueue, None]] = {}
        self._offered: list[Candidate] = []
        self._arrivals = 0

    @property
    def has_due(self) -> bool:
        return bool(self._due)

    def add(self, capsule: StoredCapsule, module: Module, admitted: StoredMission, within_batch: float) -> None:
        node, gang, user = own_node(capsule, module), admitted.template.gang, admitted.user
        alike: Hashable = admitted.key
        if not gang:
            spreading = module.spread and (capsule.module_key, capsule.revision, module.spread)
            ports = module.ports and (module.ports, module.ports_taken(with_agent=False))
            held, secret = is_held(admitted, capsule), capsule.size.holds_secret
            alike = (
                module.envelope.demand,
                module.time_limit_s,
                node,
                spreading,
                ports,
                secret,
                held,
                module.is_job,
                capsule.failed_on,
            )
        key = admitted.priority, admitted.preempts, admitted.key.team, user, alike
        if (subqueue := self._subqueues.get(key)) is None:
            subqueue = self._subqueues[key] = SubQueue(key, Account(admitted.key.team, user), gang)
        sort_key = new_key(SortKey, (-admitted.priority, not node, capsule.batch, within_batch, self._arrivals))
        self._arrivals += capsule.count
        self._insert(QueueEntry(capsule, module, admitted, sort_key, subqueue))
        if gang or subqueue.heap[0][0] is sort_key:
            self._void(subqueue)
            self.retry(subqueue)
            self.has_arrivals = True
        elif subqueue.row is not None:
            self.blocked.recount(subqueue)

    def keep(self, rest: StoredCapsule, whole: StoredCapsule) -> None:
        """Keeps `rest`, the still Pending part of a counted record, in its place. Call before discarding `whole`."""
        if (entry := self.entries.get(whole.key)) is None:  # `take` has already done this.
            return
        if rest.key == whole.key:
            entry.subqueue.count -= entry.capsule.count - rest.count
            self.entries[rest.key] = entry.subqueue.entries[rest.key] = structs.replace(entry, capsule=rest)
        else:
            self._insert(entry.part(rest))
        if entry.subqueue.gang:
            self.settle(entry.subqueue)
        self.blocked.recount(entry.subqueue)

    def discard(self, key: CapsuleKey) -> None:
        if (entry := self.entries.get(key)) is None:
            return
        was_next = (subqueue := entry.subqueue).gang or subqueue.heap[0][0] is entry.sort_key
        self._remove(entry)
        if was_next:
            self.settle(subqueue)
        else:
            self.blocked.recount(subqueue)

    def retry(self, subqueue: SubQueue) -> None:
        if subqueue not in self._joining:
            self._detach(subqueue)
            self._due.add(subqueue)
            self._joining[subqueue] = None

    def note_neighbours(self, capsules: Iterable[StoredCapsule], *, have_left: bool) -> None:
        """Retries work affected by capsules joining or leaving nodes, which changes spreading and may free ports."""
        for capsule in capsules if self._watching else ():
            watched: list[ModuleKey | int] = [capsule.module_key, *capsule.ports * have_left]
            for subqueue in [subqueue for each in watched for subqueue in self._watching.get(each, ())]:
                self.retry(subqueue)

    def retry_shunning(self) -> None:
        """Retries work that avoids nodes where it failed. After a node goes out of use, only those may be left."""
        for subqueue in list(self._watching.get(_SHUNNING, ())):
            self.retry(subqueue)

    def retry_after_reshaping(self) -> None:
        """Retries work after nodes were added, removed, or changed in more than their condition."""
        for subqueue in [*self._aside, *(each for some in self._watching.values() for each in some)]:
            self.retry(subqueue)
        self.blocked.forget_judgements()

    def block(self, subqueue: SubQueue) -> None:
        """Marks a newly blocked subqueue as not due, and registers the Modules and ports that it watches."""
        self._due.discard(subqueue)
        for module, _, capsules in subqueue.work().sets:
            if module.spread or module.ports:
                subqueue.watches += (
                    *[capsules[0].module_key] * bool(module.spread),
                    *module.fixed_ports(with_agent=True),
                )
        subqueue.watches += (_SHUNNING,) * bool(subqueue.head().capsule.failed_on)
        for watched in subqueue.watches:
            self._watching.setdefault(watched, {})[subqueue] = None

    def set_aside(self, subqueue: SubQueue) -> None:
        """Sets aside a subqueue that no amount of free room would help."""
        self._detach(subqueue)
        self._aside[subqueue] = None

    def is_due(self, subqueue: SubQueue) -> bool:
        return subqueue in self._due or (subqueue.row is not None and self.blocked.fields["woken"][subqueue.row])

    def has_due_from(self, priority: int) -> bool:
        """Whether any work of this priority or higher has yet to be tried."""
        fields = self.blocked.fields
        return bool((self.blocked.live & fields["woken"] & (fields["priority"] >= priority)).any()) or any(
            each.head().admitted.priority >= priority for each in self._due
        )

    def line_up(self) -> bool:
        """Moves due subqueues into the active queue. Returns whether all were moved, which `pop` requires."""
        for subqueue in list(itertools.islice(self._joining, _LINED_UP_AT_ONCE)):
            del self._joining[subqueue]
            self._active.push(self._candidate(subqueue))
        if not self._joining:
            self._joining = {}  # An emptied dict is as slow to walk as it was when full.
        return not self._joining

    def offer(self, subqueues: Iterable[SubQueue], rows: Ints | None = None) -> None:
        """Puts these blocked subqueues and rows into the active queue, replacing any that were offered before."""
        for candidate in self._offered:
            candidate.withdrawn, candidate.rest = True, None
        self._offered = []
        self._active.drop_deferred()
        if self._due:
            self._active.rerank()
        else:
            self._active.clear()
        for candidate in self._offering(subqueues):
            self._active.push(candidate)
        if rows is not None and len(rows) > _FEW:
            self._offer_lazily(rows)
        elif rows is not None:
            for candidate in self._of_rows(rows):
                self._active.push(candidate)

    def pop(self) -> SubQueue | None:
        """Returns the next subqueue. The caller must then start it, block it or set it aside."""
        return candidate.entry.subqueue if (candidate := self._active.pop()) else None

    def take(self, subqueue: SubQueue, places: Iterator[Place], taken: list[Placement]) -> None:
        """Assigns places to the capsules of a popped subqueue, for as long as each capsule would be next anyway.

        The capsules leave the queue and are added to `taken`. If any were taken, call `settle` afterwards.
        """
        entry, bound = subqueue.head(), self._active.next_rank()
        tier, since_s = subqueue.candidate.rank[:-1] if subqueue.candidate else (math.inf,), entry.since_s
        while place := next(places, None):
            if (capsule := entry.capsule).count == 1:
                taken.append(Placement(capsule, *place))
                heapq.heappop(subqueue.heap)
                self._remove(entry)
            else:
                most = capsule.count if (*tier, entry.sort_key) < bound else 1
                self._take_counted(entry, itertools.chain([place], itertools.islice(places, most - 1)), taken)
            if not subqueue.entries:
                return
            if (entry := subqueue.head()).capsule.queued_s != since_s or (*tier, entry.sort_key) >= bound:
                return

    def settle(self, subqueue: SubQueue) -> None:
        """Requeues a subqueue whose next work has left it, or removes the subqueue if it is empty."""
        self._void(subqueue)
        if subqueue.entries:
            self.retry(subqueue)
        else:
            self._detach(subqueue)
            del self._subqueues[subqueue.key]

    def _offer_lazily(self, rows: Ints) -> None:
        """Queues only each team's first row now. Most cycles end after a start or two, and never need the rest."""
        fields, keys = self.blocked.fields, self._order.of_rows(self.blocked, rows)
        accounts = fields["account"][rows]
        firsts = _first_of_each(accounts, keys)
        teams = fields["team"][rows[firsts]]

        def rest_of_user(first: int) -> Iterator[Candidate]:
            own = (accounts == accounts[first]).nonzero()[0]
            yield from self._of_rows(rows[own[np.lexsort([key[own] for key in reversed(keys)])[1:]]])

        def with_rest(first: int) -> Iterator[Candidate]:
            rest = rest_of_user(first)
            if candidate := next(self._of_rows([rows.item(first)]), None) or next(rest, None):
                candidate.rest = rest
                yield candidate

        def other_users(leader: int) -> Iterator[Candidate]:
            for first in firsts[(teams == teams[leader]) & (firsts != firsts[leader])].tolist():
                yield from with_rest(first)

        for leader in _first_of_each(teams, self._order.of_users_rows(self.blocked, rows[firsts])).tolist():
            for candidate in with_rest(firsts.item(leader)):
                self._active.push(candidate)
                self._active.defer(candidate.entry.subqueue.account.team, other_users(leader))

    def _of_rows(self, rows: Iterable[int]) -> Iterator[Candidate]:
        """Yields candidates for the rows, skipping rows that were emptied or reused since they were ranked."""
        blocked = self.blocked
        return self._offering(
            each for row in rows if (each := blocked.subqueue(row)) and not blocked.fields["passed"][row]
        )

    def _offering(self, subqueues: Iterable[SubQueue]) -> Iterator[Candidate]:
        for subqueue in subqueues:
            self._offered.append(candidate := self._candidate(subqueue))
            yield candidate

    def _candidate(self, subqueue: SubQueue) -> Candidate:
        head, (total, limit_s) = subqueue.head(), subqueue.asks()
        rank = self._order.of_work(head, total, limit_s)
        if subqueue.candidate:
            subqueue.candidate.withdrawn = True
        subqueue.candidate = Candidate(head, rank, total, subqueue.reserved)
        return subqueue.candidate

    def _take_counted(self, entry: QueueEntry, places: Iterator[Place], taken: list[Placement]) -> None:
        capsule, before = entry.capsule, len(taken)
        try:
            for (node, gpus), single in zip(places, capsule.singles(), strict=False):
                taken.append(Placement(single, node, gpus))
        finally:
            if left := capsule.slots[len(taken) - before :]:
                self._insert(entry.part(capsule.part(left)))
            self._remove(entry)

    def _insert(self, entry: QueueEntry) -> None:
        key, subqueue = entry.capsule.key, entry.subqueue
        self.entries[key] = subqueue.entries[key] = entry
        subqueue.count += entry.capsule.count
        heapq.heappush(subqueue.heap, (entry.sort_key, key))

    def _remove(self, entry: QueueEntry) -> None:
        key, subqueue = entry.capsule.key, entry.subqueue
        del self.entries[key], subqueue.entries[key]
        subqueue.count -= entry.capsule.count
        if subqueue.entries and len(subqueue.heap) > len(subqueue.entries):
            subqueue.prune()

    def _void(self, subqueue: SubQueue) -> None:
        if work := subqueue.next_work:
            subqueue.next_work = None
            self.voided.append((subqueue, work))

    def _detach(self, subqueue: SubQueue) -> None:
        if subqueue.candidate:
            subqueue.candidate.withdrawn, subqueue.candidate = True, None
        self.blocked.remove(subqueue)
        self._due.discard(subqueue)
        self._joining.pop(subqueue, None)
        self._aside.pop(subqueue, None)
        for watched in set(subqueue.watches) if subqueue.watches else ():
            del self._watching[watched][subqueue]
            if not self._watching[watched]:
                del self._watching[watched]
        subqueue.watches = ()


def _first_of_each(groups: Ints, keys: Sequence[NDArray[Any]]) -> Ints:
    """Returns the position of each group's lowest item, comparing the keys in order. The last key has no ties."""
    positions, size = np.arange(len(groups)), int(groups.max()) + 1
    for key in keys:
        values, own = key[positions].astype(np.float64), groups[positions]
        lowest = np.full(size, np.inf)
        np.minimum.at(lowest, own, values)
        positions = positions[values == lowest[own]]
        if len(positions) == np.count_nonzero(lowest < np.inf):
            break
    return positions
