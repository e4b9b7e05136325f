"""The subqueues that were tried and did not fit, as arrays, so that an event can quickly find those it may unblock."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from constellation.core.changes.capsules import may_use
from constellation.core.scheduler.placement.feasibility import FeasibleGroup
from constellation.core.scheduler.placement.node_table import Floats, NodeTable, widened
from constellation.core.scheduler.placement.row_table import Numbering, RowTable
from constellation.core.scheduler.queue.subqueue import SubQueue
from constellation.core.scheduler.work import Account, ReplicaGroup
from orbit_api.model.node import Node
from orbit_api.rules.fit import Demand
from orbit_api.rules.resources import DEVICE_MILLI
from orbit_api.rules.room_arrays import Ints, Mask

# A row's amounts are under (LEAST, measure), for its smallest capsule, and (TOTAL, resource), for all of its work.
LEAST, TOTAL = "least", "total"
IDLE_GPUS, GPU_SHARE = "idle GPUs", "share of one GPU"  # Measures beside the resources.

_MOST_MASK_BYTES = 64 * 2**20
_MOST_NODE_TESTS = 20_000


class _NodeFilter(NamedTuple):
    """The nodes that some rows may use. It may allow too many, which wastes a try, but never too few."""

    allowed: Mask
    allows: Callable[[Node], bool]


class Blocked:
    """One row per blocked subqueue, with the work's requests and these fields.

    `woken`: the work may fit now. `anywhere`: it may fit on any node, because its team's standing has changed.
    `passed`: this cycle has reached it. `never`: it cannot start with the current nodes and shares. `judged`: `never`
    has been computed since the nodes or shares last changed; until then `never` is false.

    `untimed`: time limits give the work no start time. `reservable_s`: when it may first get a reservation. `stuck_s`:
    since when it has waited with no start in its subqueue. `span_s`: as in `Work`.
    """

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._rows = RowTable(
            np.float64,
            **dict.fromkeys(("since_s", "stuck_s", "limit_s", "within_batch", "reservable_s", "span_s"), float),
            **dict.fromkeys(("priority", "batch", "arrival", "team", "account", "filter", "count"), int),
            **dict.fromkeys(("can_move", "preempts", "gang", "never", "judged"), bool),
            **dict.fromkeys(("woken", "anywhere", "passed", "untimed"), bool),
        )
        self.teams, self.accounts = Numbering[str](), Numbering[Account]()
        self._filter_numbers = Numbering[Hashable]()
        self._filters: dict[int, _NodeFilter] = {}
        self._members: dict[int, tuple[SubQueue, Hashable]] = {}
        self._changed_nodes: set[int] = set()

    def __len__(self) -> int:
        return len(self._members)

    @property
    def fields(self) -> NDArray[np.void]:
        return self._rows.fields

    @property
    def live(self) -> Mask:
        return self._rows.live

    def amounts(self, of: str) -> dict[str, Floats]:
        """Returns the LEAST or the TOTAL amounts, by resource name."""
        return {name: amounts for (kind, name), amounts in self._rows.amounts.items() if kind == of}

    def subqueue(self, row: int) -> SubQueue | None:
        return self._members[row][0] if row in self._members else None

    def add(self, subqueue: SubQueue, groups: Sequence[FeasibleGroup], reservable_s: float, *, never: bool) -> None:
        head, work = subqueue.head(), subqueue.work()
        key, filter_key = head.sort_key, self._filter_key(subqueue, groups)
        numbers = self.teams.take(work.account.team), self.accounts.take(work.account)
        measures = [_measures(group.demand) for group in groups]
        amounts = {(LEAST, name): min(each.get(name, 0) for each in measures) for name in measures[0]}
        subqueue.row = self._rows.add(
            (
                *(
                    head.since_s,
                    max(head.since_s, subqueue.moved_s),
                    work.limit_s,
                    key.within_batch,
                    reservable_s,
                    work.span_s,
                ),
                *(work.priority, key.batch, key.arrival, *numbers, self._filter_for(filter_key, groups, work.gang), 0),
                *(key.can_move, work.preempts, work.count > 1, never, True, False, False, True, False),
            ),
            amounts | {(TOTAL, name): amount for name, amount in work.total.items()},
        )
        self._members[subqueue.row] = subqueue, filter_key
        self.recount(subqueue)

    def judge(self, row: int, *, never: bool) -> None:
        self.fields["never"][row], self.fields["judged"][row] = never, True

    def forget_judgements(self) -> None:
        self.fields["never"] = self.fields["judged"] = False

    def recount(self, subqueue: SubQueue) -> None:
        if subqueue.row is not None:
            self.fields["count"][subqueue.row] = 1 if subqueue.gang else subqueue.count

    def remove(self, subqueue: SubQueue) -> None:
        if (row := subqueue.row) is None:
            return
        subqueue.row, (_, filter_key) = None, self._members.pop(row)
        number = self._filter_numbers.numbers[filter_key]
        if self._filter_numbers.give_back(filter_key):
            del self._filters[number]
        self.teams.give_back(subqueue.account.team)
        self.accounts.give_back(subqueue.account)
        self._rows.remove([row])

    def sizes(self, rows: Ints, capacity: Mapping[str, int]) -> Floats:
        """Each row's dominant share of the capacity."""
        shares = (total[rows] / capacity[name] for name, total in self.amounts(TOTAL).items() if capacity.get(name))
        sizes: Floats = np.minimum(reduce(np.maximum, shares, np.zeros(len(rows))), 1.0)
        return np.where(sizes, sizes, 1.0)

    def note_nodes(self, columns: list[int]) -> None:
        if self._filters:
            self._changed_nodes.update(columns)

    def allowed(self, number: int) -> Mask:
        """The nodes that rows with this `filter` may use."""
        if self._changed_nodes:
            self._catch_up()
        return self._filters[number].allowed

    def _filter_key(self, subqueue: SubQueue, groups: Sequence[FeasibleGroup]) -> Hashable:
        (group, *others) = groups
        key: Hashable = (group.demand.constraints, group.replicas.node)
        if others or group.replicas.node or ((group.siblings or group.ports) and not subqueue.gang):
            key = subqueue
        is_affordable = key in self._filter_numbers.numbers or len(self._filters) * self._table.width < _MOST_MASK_BYTES
        return key if is_affordable else None

    def _filter_for(self, key: Hashable, groups: Sequence[FeasibleGroup], gang: bool) -> int:
        if (number := self._filter_numbers.take(key)) in self._filters:
            return number
        if key is None:
            self._filters[number] = _NodeFilter(np.ones(self._table.width, bool), lambda _: True)
        else:
            allowed = np.logical_or.reduce(
                [
                    group.able if gang else replace(group, secluded=None, closed=None, shunned=None).uncrowded()
                    for group in groups
                ]
            )
            samples = [group.replicas._replace(capsules=group.replicas.capsules[:1]) for group in groups]
            self._filters[number] = _NodeFilter(allowed, partial(_any_may_use, samples))
        return number

    def _catch_up(self) -> None:
        changed, self._changed_nodes = self._changed_nodes, set()
        too_many = len(changed) * len(self._filters) > _MOST_NODE_TESTS
        for number, (allowed, allows) in self._filters.items():
            self._filters[number] = _NodeFilter(allowed := widened(allowed, self._table.width), allows)
            if too_many:
                allowed[list(changed)] = True
            else:
                for column in changed:
                    allowed[column] = (node := self._table.nodes[column]) is not None and allows(node)


def _any_may_use(samples: Sequence[ReplicaGroup], node: Node) -> bool:
    return any(may_use(each.capsules[0], each.module, node) for each in samples)


def _measures(demand: Demand) -> dict[str, int]:
    if not demand.gpu_count:
        return demand.amounts
    whole = demand.gpu_count * DEVICE_MILLI if demand.gpu_share == DEVICE_MILLI else 0
    return demand.amounts | {GPU_SHARE: demand.gpu_share, IDLE_GPUS: whole}
