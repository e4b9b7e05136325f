"""Follows the ledger, and proposes a place for whatever is next in the queue."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from constellation.core.ledger.capsules import Bind, Placement, own_node
from constellation.core.ledger.change import refused
from constellation.core.ledger.ledger import Entry, Ledger, LedgerFailed
from constellation.core.scheduler.eligibility import Eligibility
from constellation.core.scheduler.node_table import Mask, NodeTable
from constellation.core.scheduler.planner import Planner, PlanRequest, Replica
from constellation.core.scheduler.policies.scoring import Policy
from constellation.core.scheduler.queue import Queue, QueueEntry, SortKey, SubQueue
from constellation.core.scheduler.reasons import Reasons
from constellation.core.scheduler.reservations import Reservations
from orbit_api import limits
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause
from orbit_api.model.records import AdmittedMission, Capsule

DEFAULT_RESERVE_AFTER_S = 300.0


class Scheduler:
    def __init__(self, ledger: Ledger, policy: Policy, reserve_after_s: float = DEFAULT_RESERVE_AFTER_S) -> None:
        self._ledger = ledger
        self._state = state = ledger.state
        self._policy = policy
        self._table = NodeTable()
        eligibility = Eligibility(self._table)
        self._planner = Planner(state, self._table, eligibility, policy)
        self._reservations = Reservations(self._table, eligibility, reserve_after_s)
        self._queue = Queue()
        self._arrivals = itertools.count()
        self._unseen: list[QueueEntry] = []
        self._freed: dict[int, None] = {}  # Columns where room freed up since the queue was last idle.
        for name, node in state.nodes.items():
            self._table.put(node, state.rooms[name])
        for capsule in state.all_capsules():
            self._capsule_came(capsule, new=True)
        ledger.follow(self._observe)

    def step(self, now_s: float, most: int) -> bool:
        """Tries up to `most` capsules or gangs. Returns whether there may be more to try."""
        for entry in self._unseen:
            entry.since_s = now_s
        self._unseen.clear()
        claimed: list[Placement] = []  # They share a commit, which costs as much as finding a node.
        while most and (subqueue := self._queue.first()):
            most -= 1
            with self._setting_aside(subqueue):
                if placement := self._claim(subqueue):
                    claimed.append(placement)
                    continue
                self._commit(Bind(claimed))
                claimed = []
                self._try(subqueue, now_s)
        self._commit(Bind(claimed))
        if most:
            self._freed.clear()
            self._planner.forget_siblings()
        return not most

    def plan_now(self, admitted: AdmittedMission, capsules: Sequence[Capsule]) -> Sequence[Placement]:
        """Places for all of a Mission that is not yet admitted, in room that is free now. Raises Refused."""
        request = self._request_for_new(admitted, capsules)
        if isinstance(plan := self._planner.plan_or_explain(request), Bind):
            return plan.placements
        if self._planner.could_ever_fit(request.replicas):
            raise refused(Cause.NO_ROOM, plan)
        raise refused(Cause.NEVER_FITS, f"it would not fit even on empty nodes: {plan}")

    def would_fit(self, admitted: AdmittedMission, capsules: Sequence[Capsule]) -> bool:
        """Whether `plan_now` would find places."""
        return not capsules or not self.reasons().why_not(self._request_for_new(admitted, capsules))

    def has_tried(self, key: CapsuleKey) -> bool:
        """Whether the capsule is no longer Pending, or is known to fit nowhere."""
        entry = self._queue.entries.get(key)
        return entry is None or self._queue.is_parked(entry.subqueue)

    def reasons(self) -> Reasons:
        return Reasons(self._queue, self._planner, self._request)

    def reserved_nodes(self) -> set[str]:
        """The nodes whose room is kept for work that has waited too long."""
        reservation = self._reservations.current
        return (
            {self._table.node(column).name for column in (*reservation.columns, *reservation.extra)}
            if reservation
            else set()
        )

    @contextmanager
    def _setting_aside(self, subqueue: SubQueue) -> Iterator[None]:
        """Work that trips a fault waits, and says so. It is stored, so it would stop the server at every start."""
        try:
            yield
        except LedgerFailed:
            raise
        except Exception as error:
            subqueue.fault = f"the scheduler failed on it, and has set it aside: {error!r}"[: limits.REASON_LENGTH]
            self._queue.park(subqueue)

    def _claim(self, subqueue: SubQueue) -> Placement | None:
        """Places the head at once and dequeues it, if nothing but free room decides where it goes."""
        replica = subqueue.head().replica
        if subqueue.gang or replica.module.spread or replica.capsule.unaccounted or self._reservations.current:
            return None
        if placement := self._planner.claim(replica):
            self._queue.discard(replica.capsule.key)
        return placement

    def _try(self, subqueue: SubQueue, now_s: float) -> None:
        if subqueue.is_held():
            self._queue.park(subqueue)
            return
        request = self._request(subqueue)
        plan = self._planner.plan(request)
        if plan is None and subqueue.preempts:
            plan = self._planner.plan(request._replace(preempt_below=-subqueue.head().sort_key.minus_priority))
        if plan is None:
            self._queue.park(subqueue)
            if self._reservations.consider(subqueue.head(), subqueue.unit(), self._freed, now_s):
                self._queue.wake()
        else:
            self._commit(plan)

    def _commit(self, plan: Bind) -> None:
        if plan.placements and (refusal := self._ledger.propose(plan).refusal):
            raise RuntimeError(f"the scheduler's nodes are out of step with the ledger: {refusal.message}")

    def _request(self, subqueue: SubQueue) -> PlanRequest:
        reservation = self._reservations.current
        head = subqueue.head()
        # Older work that was preempted, and the holder itself, may use what is kept.
        exempt = reservation is not None and head.sort_key <= reservation.entry.sort_key
        barred = {} if exempt else self._barred(-head.sort_key.minus_priority)
        return PlanRequest(self._largest_first([entry.replica for entry in subqueue.unit()]), barred)

    def _request_for_new(self, admitted: AdmittedMission, capsules: Sequence[Capsule]) -> PlanRequest:
        replicas = self._largest_first([Replica(capsule, admitted.module_of(capsule)) for capsule in capsules])
        return PlanRequest(replicas, self._barred(admitted.priority))

    def _barred(self, priority: int) -> dict[str, Mask]:
        reservation = self._reservations.current
        return (
            {reservation.reason: reservation.mask(self._table.width)}
            if reservation and reservation.binds(priority)
            else {}
        )

    def _largest_first(self, replicas: list[Replica]) -> list[Replica]:
        if len(replicas) > 1:
            replicas.sort(key=lambda replica: -self._table.size_of(replica.module.envelope.demand))
        return replicas

    def _observe(self, entry: Entry) -> None:
        for event, before in zip(entry.commit.events, entry.replaced, strict=True):
            record = event.record
            if isinstance(record, Capsule):
                if isinstance(before, Capsule):
                    self._capsule_left(before)
                if not event.deleted:
                    self._capsule_came(record, new=not isinstance(before, Capsule) or record.batch != before.batch)
            elif isinstance(record, Node):
                if event.deleted:
                    self._table.remove(record.name)
                else:
                    self._table.put(record, self._state.rooms[record.name])
                self._reservations.current = None
                self._queue.wake()

    def _capsule_left(self, capsule: Capsule) -> None:
        if capsule.pending:
            reservation = self._reservations.current
            if reservation and reservation.entry.replica.capsule.key == capsule.key:
                self._reservations.current = None
                self._queue.wake()
            self._queue.discard(capsule.key)
        elif capsule.holds_room:
            self._freed[self._follow_room(capsule, -1)] = None
            self._queue.wake()

    def _capsule_came(self, capsule: Capsule, *, new: bool) -> None:
        admitted = self._state.missions[capsule.mission_key]
        module = admitted.module_of(capsule)
        if new and not own_node(capsule, module):
            self._policy.learn(module.envelope.demand)
        if capsule.pending:
            self._enqueue(Replica(capsule, module), admitted)
        elif capsule.holds_room:
            column = self._follow_room(capsule, 1)
            if admitted.priority < self._table.lowest_priority.item(column):
                self._table.lowest_priority[column] = admitted.priority

    def _follow_room(self, capsule: Capsule, sign: int) -> int:
        table, name = self._table, capsule.node
        column = table.columns[name]
        # The ledger is already at the end of this commit, which may go on to change or delete the node.
        if self._state.nodes.get(name) is table.nodes[column] and self._state.rooms[name] != table.rooms[column]:
            table.set_room(column, self._state.rooms[name])
        self._planner.count_sibling(capsule, column, sign)
        return column

    def _enqueue(self, replica: Replica, admitted: AdmittedMission) -> None:
        capsule, module = replica
        demand, node, gang = module.envelope.demand, own_node(capsule, module), admitted.mission.gang
        within_batch = self._policy.batch_order(demand, self._table)
        sort_key = SortKey(-admitted.priority, not node, capsule.batch, within_batch, next(self._arrivals))
        spreading = (capsule.module_key, module.spread) if module.spread else None
        alike: Hashable = admitted.key if gang else (demand, node, spreading, capsule.unaccounted)
        subqueue_key = (admitted.priority, admitted.preempts, alike)
        self._unseen.append(self._queue.add(replica, sort_key, subqueue_key, gang=gang, preempts=admitted.preempts))
