"""Follows the ledger, and proposes a place for whatever is next in the queue."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice

import numpy as np

from constellation.core.changes.capsules import Bind, Placement, is_held, own_node
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.ledger import Ledger, LedgerFailed
from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop, Write
from constellation.core.ledger.state import in_order
from constellation.core.scheduler.backlog import Backlog
from constellation.core.scheduler.cycle.context import Context
from constellation.core.scheduler.cycle.cycle import Cycle, Phase
from constellation.core.scheduler.placement.eviction_rules import PreemptionRules
from constellation.core.scheduler.placement.feasibility import Feasibility
from constellation.core.scheduler.placement.node_table import NodeTable
from constellation.core.scheduler.placement.policies.scoring import Policy
from constellation.core.scheduler.placement.running import Running
from constellation.core.scheduler.planner import Planner
from constellation.core.scheduler.queue.order import QueueOrder, Ranker
from constellation.core.scheduler.queue.queue import Queue
from constellation.core.scheduler.queue.subqueue import SubQueue
from constellation.core.scheduler.queue.users import Users
from constellation.core.scheduler.reservations.backfilling import Reservations
from constellation.core.scheduler.shares import Shares
from constellation.core.scheduler.work import Account, Work, limit_of, span_of
from orbit_api.model.downtime import Downtime
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare
from orbit_api.model.proposals import Cause, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.primitives import limits
from orbit_api.rules.fit import Demand
from orbit_api.rules.waits import WAITED_FOR

# How many recent capsules the policy learns at startup. It would have almost forgotten earlier ones.
_LEARNT_AT_START = 60_000
_ROOM_IS_GONE = Reason.PREEMPTED, Reason.NODE_CHANGED  # A run that ends for these reasons leaves no free room.
_CLAIMS_A_TRY = 16  # This many identical capsules can be placed in free room in about the time of one try.
_SHUNNING_EVERY_S = 60.0
_VICTIMS_A_STEP = 100  # A plan with more is committed in the next step, so that calls are answered in between.
_ROWS_A_TRY = 1000  # Filtering this many blocked rows takes about as long as one try.


class Scheduler:
    """The public attributes are for queries, which must not change them."""

    def __init__(self, ledger: Ledger, policy: Policy, order: QueueOrder, reserve_after_s: float) -> None:
        self.ledger = ledger
        self.order = order
        self.on_fault: Callable[[str], None] = lambda _: None
        self._state = state = ledger.state
        self.table = table = NodeTable()
        for name, node in state.nodes.items():
            table.put(node, state.rooms[name])
        self.running = Running(table)
        self.shares, self.users = Shares(ledger), Users()
        self._policy = policy
        self.feasibility = Feasibility(state, table)
        self.planner = Planner(state, table, self.feasibility, policy)
        self.reservations = Reservations(table, self.feasibility, self.running, self.shares, reserve_after_s)
        self._preemption_rules = PreemptionRules(state, table, self.running, self.shares)
        ranking = Ranker(order, state, self.shares, self.users)
        self.backlog = Backlog(ledger)
        self.queue = Queue(table, ranking)
        parts = self.feasibility, self.running, self.shares, self.users, ranking, self.queue, self.reservations
        self._cycle = Cycle(Context(state, table, *parts, self.backlog))
        self._wakeups = self._cycle.wakeups
        self._claimed: list[Placement] = []  # Committed together, as a commit costs as much as finding a node.
        self._planned: tuple[Work, Bind | None] | None = None
        self._shunning_due_s = 0.0
        self._take_up()
        ledger.follow(self._observe)

    def step(self, most: int) -> bool:
        """Tries up to `most` capsules or gangs. Returns whether there may be more to try."""
        more = True
        while more and most and self._prepare():
            if subqueue := self.queue.pop():
                with self._setting_aside(subqueue):
                    most = max(most - self._visit(subqueue, most), 0)
            else:
                self._commit_claimed()
                more = self._cycle.end() or self.queue.has_due
        self._commit_claimed()
        if not more:
            self.feasibility.forget_siblings()
        return more

    def plan_now(self, admitted: StoredMission, capsules: Sequence[StoredCapsule]) -> Sequence[Placement]:
        """Places all capsules of a Mission that is not yet admitted in room that is free now, or raises Refused."""
        if not capsules:
            return ()
        work = Work.of(admitted, capsules)
        backfill = self.reservations.left_to(work, self._state.now_s)
        if not self.shares.why_not(work) and (plan := self.planner.plan(work, backfill)):
            return plan.placements
        if not self.planner.could_ever_fit(work):
            why = self.planner.why_not(work, backfill)
            raise refused(Cause.NEVER_FITS, f"it would not fit even on empty nodes: {why}", why.code)
        never = (work.gang or work.count == 1) and not self.shares.could_ever_run(work)
        why = self.why_not(work)
        if self.planner.lacks_image_agents(work):
            why = Why(Reason.NO_IMAGE_AGENT, why.text)
        elif why.code is Reason.NO_IMAGE_AGENT:  # An agent that could run the image is temporarily unavailable.
            why = Why(Reason.NODES_UNAVAILABLE, why.text)
        raise refused(Cause.NEVER_FITS if never else Cause.NO_ROOM, why.text, why.code)

    def would_fit(self, admitted: StoredMission, capsules: Sequence[StoredCapsule]) -> bool:
        """Whether `plan_now` would find places."""
        return not capsules or not self.why_not(Work.of(admitted, capsules))

    def why_not(self, work: Work) -> Why:
        """Why the work does not start in free room, if it would not."""
        backfill = self.reservations.left_to(work, self._state.now_s)
        return Why(Reason.SHARE_LIMIT, self.shares.why_not(work)) or self.planner.why_not(work, backfill)

    def has_other_node(self, capsule: StoredCapsule) -> bool:
        """Whether a placed capsule could run under another agent, where it has not failed."""
        (group,) = self.feasibility.of(Work.of(self._state.missions[capsule.mission_key], [capsule]))
        others = self.feasibility.others_than(group, (*capsule.failed_on, capsule.node))
        return any(self.table.node(column).agent for column in others.nonzero()[0].tolist())

    def has_tried(self, key: CapsuleKey) -> bool:
        """Whether the capsule is no longer Pending, or is known not to start as things are."""
        entry = self.queue.entries.get(key)
        return entry is None or not (self._wakeups.is_due or self.queue.is_due(entry.subqueue))

    def has_tried_all_from(self, priority: int) -> bool:
        """Whether all work of this priority or higher has been tried since the last change."""
        return not (self._wakeups.is_due or self.queue.has_due_from(priority))

    def has_unreserved_work_from(self, priority: int) -> bool:
        """Whether work of this priority or higher waits for room, while no reservation keeps any from later work."""
        if not self.has_tried_all_from(priority):
            return True
        blocked = self.queue.blocked
        rows = (
            (blocked.live & ~blocked.fields["never"] & (blocked.fields["priority"] >= priority)).nonzero()[0].tolist()
        )
        waiting = () if self.reservations else filter(None, map(blocked.subqueue, rows))
        return any(not self.shares.why_not(each.work()) for each in waiting)

    def _take_up(self) -> None:
        """Loads the ledger's existing capsules. The table already reflects their room, and nothing needs waking."""
        state = self._state
        records = list(chain.from_iterable(map(dict.values, state.capsules.values())))
        self._learn(records[-_LEARNT_AT_START:])
        self.running.add_all(placed := [each for each in records if each.holds_room], state.missions)
        self.shares.count_by_user(placed if any(each.most_per_user for each in state.fair_shares.values()) else (), 1)
        waiting = dict.fromkeys(each.mission_key for each in records if each.pending) if state.pending else {}
        self._enqueue([each for key in waiting for each in in_order(state.records_of(key).values()) if each.pending])

    def _prepare(self) -> bool:
        if self.feasibility.closures and self._state.now_s >= self._shunning_due_s:  # Nodes close as time passes.
            self._shunning_due_s = self._state.now_s + _SHUNNING_EVERY_S
            self.queue.retry_shunning()
        if self._wakeups.is_due:
            self._commit_claimed()
        return self._cycle.prepare()

    @contextmanager
    def _setting_aside(self, subqueue: SubQueue) -> Iterator[None]:
        """Sets aside work that raises an error. The work is stored, so it would otherwise crash every restart."""
        try:
            yield
        except LedgerFailed:
            raise
        except Exception as error:
            if not subqueue.entries:
                raise
            subqueue.fault = f"the scheduler failed on it, and has set it aside: {error!r}"[: limits.REASON_LENGTH]
            self._set_aside(subqueue)
            self.on_fault(f"{subqueue.head().admitted.key}: {error!r}")

    def _visit(self, subqueue: SubQueue, most: int) -> int:
        """Starts the subqueue's next work, or leaves it blocked. Returns how many of the step's tries that used."""
        is_due, subqueue.fault = self.queue.is_due(subqueue), ""
        a_try = 1 if self.backlog.jobs else _CLAIMS_A_TRY  # An array must not run out of Pending tasks within a step.
        if is_due and self._stands_alone(subqueue) and (claimed := self._claim(subqueue, most * a_try)):
            return -(-claimed // a_try)
        self._commit_claimed()
        if subqueue.is_held():
            self._set_aside(subqueue)
            return 1
        work = subqueue.work()
        was_planned, plan = self._take_plan(work)
        if is_due and (plan := plan or self._plan(work)):
            if len(plan.victims) > _VICTIMS_A_STEP and not was_planned:
                self._planned = work, plan
                self.queue.retry(subqueue)
                return most
            self._note_start(subqueue)
            self._cycle.holders.release(subqueue, work)
            self._commit(plan)
            return most if plan.preempts else work.count + self._sifting_cost()
        if subqueue.row is None:
            self._block(subqueue, work)
        elif not self.queue.blocked.fields["judged"][subqueue.row]:
            self.queue.blocked.judge(subqueue.row, never=not self._could_ever_start(work))
        self._cycle.pass_over(subqueue)
        return 1 + self._sifting_cost()

    def _take_plan(self, work: Work) -> tuple[bool, Bind | None]:
        """Returns whether an earlier step planned this work, and that plan if it is still valid."""
        (planned, plan), self._planned = self._planned or (None, None), None
        if planned is not work:  # Other work has come ahead of it, and may reserve that room.
            self._planned = (planned, None) if planned else None
            return False, None
        return True, plan if plan and all(map(self._state.holds, plan.victims)) else None

    def _sifting_cost(self) -> int:
        """Returns the cost, in tries, of refiltering all blocked work, which a full cycle may do after each try."""
        return len(self.queue.blocked) // _ROWS_A_TRY if self._cycle.phase >= Phase.FULL else 0

    def _stands_alone(self, subqueue: SubQueue) -> bool:
        """Whether free room alone decides where the subqueue's first capsule goes."""
        capsule, module = (head := subqueue.head()).capsule, head.module
        share, closures = self.shares.of(capsule.team), self.feasibility.closures
        is_shut_out = capsule.failed_on or (closures and closures.met_by(self._state.now_s, span_of(module)))
        bound = self.reservations.made or subqueue.reserved or share.most or share.most_per_user or is_shut_out
        has_ports = module.ports and module.fixed_ports(with_agent=bool(self._state.agents))
        has_secrets = self._state.shared_nodes and (capsule.holds_secret or self._state.secret_holders)
        return not (
            bound or has_secrets or subqueue.gang or module.spread or has_ports or is_held(head.admitted, capsule)
        )

    def _claim(self, subqueue: SubQueue, most: int) -> int:
        """Claims free room for the first capsule and the identical capsules right after it. Returns their number."""
        head, before = subqueue.head(), len(self._claimed)
        try:
            with closing(self.planner.claims(head.capsule, head.module)) as places:
                self.queue.take(subqueue, islice(places, most), self._claimed)
        finally:
            if count := len(self._claimed) - before:
                self.shares.pretend_started(subqueue.account.team, head.module.envelope.demand.amounts, count)
                self._note_start(subqueue)
                self.queue.settle(subqueue)
                self._cycle.note_voided()
        return count

    def _plan(self, work: Work) -> Bind | None:
        if self.shares.why_not(work):
            return None
        backfill, own = self.reservations.left_in_cycle(work, self._state.now_s), self.reservations.of(work)
        if plan := self.planner.plan(work, backfill, own.assignments if own and not own.is_broken else ()):
            return plan
        preemptible = self._preemption_rules.of(work)
        return preemptible and self.planner.plan_by_preemption(work, backfill, preemptible)

    def _block(self, subqueue: SubQueue, work: Work) -> None:
        if any(name not in self.table.free and name not in WAITED_FOR for name in work.total):
            self._set_aside(subqueue)  # No node has that resource.
            return
        reservable_s = subqueue.reservable_from_s(self.reservations.wait_s)
        self.queue.blocked.add(
            subqueue, self.feasibility.of(work), reservable_s, never=not self._could_ever_start(work)
        )
        self.queue.block(subqueue)

    def _could_ever_start(self, work: Work) -> bool:
        return self.shares.could_ever_run(work) and self.planner.could_ever_fit(work)

    def _set_aside(self, subqueue: SubQueue) -> None:
        if subqueue.next_work:
            self._cycle.holders.release(subqueue, subqueue.next_work)
        self.queue.set_aside(subqueue)

    def _note_start(self, subqueue: SubQueue) -> None:
        subqueue.moved_s = self._state.now_s
        self.users.note_start(subqueue.account)
        self._cycle.note_start(subqueue)

    def _commit_claimed(self) -> None:
        if self._claimed:
            claimed, self._claimed = self._claimed, []
            self.shares.stop_pretending()
            self._commit(Bind(claimed))

    def _commit(self, plan: Bind) -> None:
        if refusal := self.ledger.propose(plan).refusal:
            raise RuntimeError(f"the scheduler's nodes are out of step with the ledger: {refusal.message}")

    def _observe(self, changes: Changes) -> None:
        """Applies a commit. Nodes are added before their capsules, and removed after them."""
        if self._planned and (changes.nodes or changes.others or any(w.record.holds_room for w in changes.capsules)):
            self._planned = self._planned[0], None
        for node in (each for each in changes.nodes if not each.deleted):
            self._node_changed(node.record, node.before, deleted=False)
        for write in changes.capsules:
            if write.split_from and write.record.pending:
                self.queue.keep(write.record, write.split_from)
        self._capsules_changed([each for each in changes.capsules if not each.split_from])
        for stop in changes.stops:
            self._stopping_changed(stop.record, is_new=not stop.before, deleted=stop.deleted)
        for node in (each for each in changes.nodes if each.deleted):
            self._node_changed(node.record, node.before, deleted=True)
        for share in (each.record for each in changes.others if isinstance(each.record, FairShare)):
            self.shares.count_by_user(self._placed_of(share.team) if share.most_per_user else (), 1)
            self.queue.blocked.forget_judgements()
            self._wakeups.note_team(share.team)
            self._wakeups.note_lending()
        for new, old in ((each.record, each.before) for each in changes.others if isinstance(each.record, Downtime)):
            nodes = map(self.feasibility.closures.nodes_of, (new, old or new))
            self._wakeups.note_nodes(np.logical_or(*nodes).nonzero()[0].tolist())
            self.queue.retry_shunning()
        self._cycle.note_voided()

    def _placed_of(self, team: str) -> Iterator[StoredCapsule]:
        return (each for here in self._state.on_node.values() for each in here.values() if each.key.team == team)

    def _node_changed(self, node: Node, before: Node | None, *, deleted: bool) -> None:
        if not deleted:
            self.table.put(node, self._state.rooms[node.name])
        column = self.table.columns[node.name]
        if deleted:
            self.table.remove(node.name)
        for run in (
            self._state.stopping.on(node.name) if deleted or (before and before.allocatable != node.allocatable) else ()
        ):
            self.running.remove_stopping(run)
        if deleted or not before or _lasting_traits(before) != _lasting_traits(node):
            self.feasibility.forget_siblings()
            self.queue.retry_after_reshaping()
        if not node.schedulable or node.taints:
            self.queue.retry_shunning()
        self._wakeups.note_nodes([column])

    def _stopping_changed(self, run: StoredStop, *, is_new: bool, deleted: bool) -> None:
        state, column = self._state, self.table.columns.get(name := run.capsule.node)
        end_s = math.inf if is_new else self.running.remove_stopping(run)
        if column is None or state.nodes.get(name) is not self.table.nodes[column]:
            return
        self.table.set_room(column, state.rooms[name])
        if deleted:
            self._wakeups.note_freed(column, end_s)
        elif is_new and state.nodes[name].ready and run.ended.reason_code not in _ROOM_IS_GONE:
            self.running.add_stopping(run)

    def _capsules_changed(self, writes: Sequence[Write[StoredCapsule]]) -> None:
        new, left, queue = [], [], self.queue
        came: dict[CapsuleKey, StoredCapsule] = {}
        for write in writes:
            capsule, before = write.record, write.before
            if came.pop(capsule.key, None):  # The commit writes this capsule twice.
                pass
            elif before and before.holds_room:
                left.append(before)
                if capsule.finished and not write.deleted:
                    self._note_end(before)
            elif before and capsule.key in queue.entries:
                queue.discard(capsule.key)
            if write.deleted:
                continue
            came[capsule.key] = capsule
            if capsule.batch != before.batch if before else capsule.pending or self._came_placed(capsule):
                new.append(capsule)
        if left:
            self._note_left(left)
        self._learn(new)
        self._enqueue([each for each in came.values() if each.pending])
        if placed := [each for each in came.values() if each.holds_room]:
            self._note_placed(placed)

    def _came_placed(self, capsule: StoredCapsule) -> bool:
        return capsule.run == self._state.missions[capsule.mission_key].created

    def _note_left(self, capsules: Sequence[StoredCapsule]) -> None:
        columns, ends_s = self._follow_rooms(capsules, -1), self.running.remove([each.key for each in capsules])
        for column, end_s in zip(columns, ends_s, strict=True):
            self._wakeups.note_freed(column, end_s)
        for team in dict.fromkeys([each.key.team for each in capsules]) if self.shares.has_any else ():
            if (share := self.shares.of(team)).most or share.guaranteed or share.most_per_user:
                self._wakeups.note_team(team)

    def _note_end(self, capsule: StoredCapsule) -> None:
        """A gang counts as one job, which ends with its first replica."""
        admitted = self._state.missions[capsule.mission_key]
        if not admitted.template.gang or (capsule.module, capsule.slot) == (admitted.modules[0].name, "0"):
            run_s = self._state.now_s - capsule.placed_s
            self.users.note_end(Account(capsule.team, admitted.user), run_s)

    def _enqueue(self, capsules: Sequence[StoredCapsule]) -> None:
        missions, orders = self._state.missions, dict[Demand, float]()
        for capsule in capsules:
            module = (admitted := missions[capsule.mission_key]).module_of(capsule)
            if (demand := module.envelope.demand) not in orders:
                orders[demand] = self._policy.batch_order(demand, self.table)
            self.queue.add(capsule, module, admitted, orders[demand])

    def _note_placed(self, capsules: Sequence[StoredCapsule]) -> None:
        columns, lending_changed = self._follow_rooms(capsules, 1), False
        self.running.add_all(capsules, self._state.missions)
        for capsule, column in zip(capsules, columns, strict=True) if self.reservations or self.shares.has_any else ():
            module, team = self._state.module_of(capsule), capsule.key.team
            demand, end_s = module.envelope.demand, capsule.placed_s + limit_of(module)
            if self.reservations.note_placed(capsule, demand, column, end_s):
                self._cycle.note_broken()
            if self.shares.of(team).guaranteed:
                # The team's older work may now be reclaimable too, and the team's reservation may no longer be within
                # its guarantee.
                has_reservation = any(each.work.account.team == team for each in self.reservations)
                lending_changed |= has_reservation or self.shares.is_overdrawn(team, demand.amounts)
        if lending_changed:
            self._wakeups.note_lending()

    def _learn(self, capsules: Sequence[StoredCapsule]) -> None:
        counts = Counter[Demand]()
        for capsule in capsules:
            if not own_node(capsule, module := self._state.module_of(capsule)):
                counts[module.envelope.demand] += capsule.count
        for demand, count in counts.items():
            self._policy.learn(demand, count)

    def _follow_rooms(self, capsules: Sequence[StoredCapsule], sign: int) -> list[int]:
        """Updates rooms and counts for capsules that joined (`sign` 1) or left (-1) nodes. Returns their columns."""
        table, state = self.table, self._state
        columns = [table.columns[each.node] for each in capsules]
        for column in dict.fromkeys(columns):
            if (room := state.rooms.get(table.node(column).name)) and room != table.rooms[column]:
                table.set_room(column, room)
        self.feasibility.count_siblings(capsules, sign)
        self.shares.count_by_user(capsules if self.shares.counts_users else (), sign)
        self.queue.note_neighbours(capsules, have_left=sign < 0)
        return columns


def _lasting_traits(node: Node) -> object:
    agent = node.abilities, node.needs_upgrade
    return node.allocatable, node.all_labels, node.lasting_taints, node.gpu_model, node.draining, agent
