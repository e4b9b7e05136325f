"""Plans a set of capsules together: a place for all of them, or for none."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from constellation.core.ledger.capsules import Bind, Placement, may_use, own_node
from constellation.core.ledger.state import State
from constellation.core.scheduler.eligibility import VACANT, Eligibility
from constellation.core.scheduler.explain import tally
from constellation.core.scheduler.node_table import Floats, Ints, Mask, NodeTable
from constellation.core.scheduler.policies.scoring import Policy
from constellation.core.scheduler.preemption import clear_room
from constellation.core.scheduler.score_cache import ScoreCache
from constellation.core.scheduler.spreading import crowding
from orbit_api.model.keys import CapsuleKey, ModuleKey
from orbit_api.model.mission import Module
from orbit_api.model.records import Capsule
from orbit_api.rules.constraints import Objection

_CROWDED = "crowded by its own replicas"


class Replica(NamedTuple):
    capsule: Capsule
    module: Module


class Choice(NamedTuple):
    """A node with room, and the least that a GPU device must have free to be used there."""

    column: int
    least_free_milli: int = 0


class PlanRequest(NamedTuple):
    """Capsules to plan together."""

    replicas: Sequence[Replica]
    barred: dict[str, Mask]  # Nodes that they must keep off, by reason.
    preempt_below: int | None = None


class Planner:
    def __init__(self, state: State, table: NodeTable, eligibility: Eligibility, policy: Policy) -> None:
        self._state = state
        self._table = table
        self._eligibility = eligibility
        self._policy = policy
        self._scores = ScoreCache(table, self._eligibility, policy)
        self._siblings: dict[ModuleKey, Counter[int]] = {}

    def plan(self, request: PlanRequest) -> Bind | None:
        return self._plan(request, lambda *_: None)

    def claim(self, replica: Replica) -> Placement | None:
        """The best free room for a capsule that stands alone. It is taken in the table at once, ahead of the ledger."""
        choice = self._free_node(replica, {}, None)
        return choice and self._take(replica, *choice)

    def plan_or_explain(self, request: PlanRequest) -> Bind | str:
        """A plan, or the reason why there is none."""
        reasons = []

        def on_stuck(fitted: int, explain: Callable[[], str]) -> None:
            together = f"only {fitted} of {len(request.replicas)} capsules fit together; for the next, "
            reasons.append((together if len(request.replicas) > 1 else "") + explain())

        return self._plan(request, on_stuck) or reasons[0]

    def why_no_room(self, replica: Replica, barred: dict[str, Mask]) -> str:
        """Why one capsule fits in no free room, or "" if it does fit. Unlike planning, this writes to nothing."""
        able = (self._objections(replica) == Objection.NONE) & self._table.slice_of().fits(
            replica.module.envelope.demand
        )
        if not own_node(*replica):
            if replica.module.spread:
                crowded = crowding(replica.module, self._count_siblings(replica.capsule), self._eligibility)
                barred = barred | {_CROWDED: crowded.barred}
            for mask in barred.values():
                able &= ~mask
        return "" if able.any() else self._explain(replica, barred)

    def on_a_copy(self) -> "Planner":
        """A planner whose trials leave this one's table alone. It is good until the ledger next changes."""
        return Planner(self._state, self._table.copy(), self._eligibility, self._policy)

    def could_ever_fit(self, replicas: Sequence[Replica]) -> bool:
        """False only if they would not fit on empty nodes either."""
        counts = Counter(module.envelope.demand for capsule, module in replicas if not own_node(capsule, module))
        return all(self._eligibility.copies_when_empty(demand).sum() >= n for demand, n in counts.items()) and all(
            self._own_node_could_hold(replica) for replica in replicas if own_node(*replica)
        )

    def count_sibling(self, capsule: Capsule, column: int, sign: int) -> None:
        """Keeps the counts for spreading in step with the ledger."""
        if self._siblings and (siblings := self._siblings.get(capsule.module_key)) is not None:
            siblings[column] += sign

    def forget_siblings(self) -> None:
        """They are counted afresh when next needed."""
        self._siblings.clear()

    def _plan(self, request: PlanRequest, on_stuck: Callable[[int, Callable[[], str]], None]) -> Bind | None:
        placements: list[Placement] = []
        victims: dict[CapsuleKey, Capsule] = {}
        siblings: dict[ModuleKey, Counter[int]] = {}
        with self._table.trial():
            for replica in request.replicas:
                capsule, module = replica
                barred, extra_costs = dict(request.barred), None
                if module.spread and not own_node(*replica):
                    if capsule.module_key not in siblings:
                        siblings[capsule.module_key] = self._siblings_of(capsule).copy()
                    crowded = crowding(module, siblings[capsule.module_key], self._eligibility)
                    barred[_CROWDED], extra_costs = crowded
                choice = self._free_node(replica, barred, extra_costs)
                if choice is None and request.preempt_below is not None:
                    choice = self._node_by_preemption(replica, barred, request.preempt_below, victims)
                if choice is None:
                    on_stuck(len(placements), partial(self._explain, replica, barred))
                    return None
                placements.append(self._take(replica, *choice))
                if capsule.module_key in siblings:
                    siblings[capsule.module_key][choice.column] += 1
        return Bind(placements, list(victims.values()))

    def _take(self, replica: Replica, column: int, least_free_milli: int) -> Placement:
        table, demand = self._table, replica.module.envelope.demand
        room = table.rooms[column]
        gpus = room.pick_gpus(demand, least_free_milli) if demand.gpu_count else ()
        table.set_room(column, room.take(replica.capsule.requests, gpus))
        return Placement(replica.capsule, table.node(column).name, gpus)

    def _free_node(self, replica: Replica, barred: dict[str, Mask], extra_costs: Floats | None) -> Choice | None:
        """The best node with free room."""
        demand = replica.module.envelope.demand
        if own_node(*replica):
            column = self._own_column(replica)
            return Choice(column) if column is not None and self._table.rooms[column].fits(demand) else None
        if not self._table.width:
            return None
        scores = self._scores.of(demand, every_node=bool(barred))
        costs = scores.costs if extra_costs is None else scores.costs + extra_costs
        for mask in barred.values():
            costs = np.where(mask, np.inf, costs)
        column = int(costs.argmin())
        return None if costs[column] == np.inf else Choice(column, int(scores.least_free_milli[column]))

    def _node_by_preemption(
        self, replica: Replica, barred: dict[str, Mask], priority: int, victims: dict[CapsuleKey, Capsule]
    ) -> Choice | None:
        """A column that has room once some capsules have gone. Adds them to `victims`."""
        table, demand = self._table, replica.module.envelope.demand
        if not (table.lowest_priority < priority).any():
            return None
        able = self._objections(replica) == Objection.NONE
        if not own_node(*replica):
            able &= self._eligibility.copies_when_empty(demand) > 0
            for mask in barred.values():
                able &= ~mask
        preemption = clear_room(self._state, table, able, demand, priority, victims)
        if preemption is None:
            return None
        for victim in preemption.victims:
            victims[victim.key] = victim
            column = table.columns[victim.node]
            table.set_room(column, table.rooms[column].give_back(victim.requests, victim.gpus))
        return Choice(preemption.column)

    def _explain(self, replica: Replica, barred: dict[str, Mask]) -> str:
        demand, name = replica.module.envelope.demand, own_node(*replica)
        if not name:
            return tally(self._table, demand, self._objections(replica), barred)
        if name not in self._table.columns:
            return f"there is no node {name}"
        if self._own_column(replica) is None:
            return f"node {name} has taints, labels or a GPU model that rule it out"
        return f"on node {name} alone, " + tally(self._table, demand, self._objections(replica), {})

    def _objections(self, replica: Replica) -> Ints:
        if not own_node(*replica):
            return self._eligibility.of(replica.module.envelope.demand.constraints).objection
        objections = np.full(self._table.width, VACANT)
        if (column := self._own_column(replica)) is not None:
            objections[column] = Objection.NONE
        return objections

    def _own_column(self, replica: Replica) -> int | None:
        column = self._table.columns.get(own_node(*replica))
        return column if column is not None and may_use(*replica, self._table.node(column)) else None

    def _own_node_could_hold(self, replica: Replica) -> bool:
        column = self._own_column(replica)
        amounts = replica.module.envelope.demand.amounts
        return column is not None and all(
            self._table.node(column).allocatable.get(name, 0) >= amount for name, amount in amounts.items()
        )

    def _siblings_of(self, capsule: Capsule) -> Counter[int]:
        if capsule.module_key not in self._siblings:
            self._siblings[capsule.module_key] = self._count_siblings(capsule)
        return self._siblings[capsule.module_key]

    def _count_siblings(self, capsule: Capsule) -> Counter[int]:
        """The placed capsules of its Module, by column."""
        mission = self._state.capsules_of(capsule.mission_key).values()
        nodes = [each.node for each in mission if each.module == capsule.module and each.holds_room]
        return Counter(self._table.columns[node] for node in nodes)
