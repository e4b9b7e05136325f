"""Changes to nodes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter

from constellation.core.changes.bounds import check_room
from constellation.core.changes.capsules import own_node, unplaced, with_gangs
from constellation.core.changes.disruptions import Disruptions
from constellation.core.changes.stops import given_up
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.records import StoredCapsule, Write
from constellation.core.ledger.state import State
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.primitives import limits
from orbit_api.rules.constraints import TaintEffect
from orbit_api.rules.resources import Resources

_OF_THE_LEDGER = "restored_at", "set_aside", "downtime"  # Neither a file nor an agent sets these.
_OF_A_CORDON = "cordoned", "cordon_reason", "draining"
_declared = attrgetter(*(each.name for each in fields(Node) if each.name not in (*_OF_THE_LEDGER, *_OF_A_CORDON)))
_PLAIN = Node(name="plain", capacity=Resources())


@dataclass(frozen=True, slots=True)
class PutNode:
    """Declares a node. Refused if the node would no longer hold its capsules."""

    node: Node

    def decide(self, state: State, index: int) -> Decision:
        name, before = self.node.name, state.nodes.get(self.node.name)
        if self.node.agent or (before and before.agent):
            raise refused(Cause.CONFLICT, f"node {name} is run by an agent; change it with `orbit node run`'s flags")
        return _put(state, self.node, may_shed=False)


@dataclass(frozen=True, slots=True)
class JoinNode:
    """Registers a node as its agent measures it. If it has shrunk, capsules that no longer fit are evicted."""

    node: Node

    def decide(self, state: State, index: int) -> Decision:
        is_as_due = self.node.ready and self.node.cordoned is None
        return _put(state, self.node if is_as_due else replace(self.node, ready=True, cordoned=None), may_shed=True)


@dataclass(frozen=True, slots=True)
class Vacate:
    """Ends a node's runs before another agent takes it over, which cannot know how far they got."""

    name: str

    def decide(self, state: State, index: int) -> Decision:
        leaving = _chosen(state, self.name, lambda _, module: module.runs)
        writes = _evict(leaving, Reason.NODE_CHANGED, f"node {self.name} has a new agent")
        return _changed([*writes, *given_up(state.stopping.on(self.name))], gone=state.capsules_on(self.name))


@dataclass(frozen=True, slots=True)
class MarkUnready:
    """Marks a node as not ready, and stops waiting for services there to stop.

    It also records the time by which each job's time limit will have ended the job.
    """

    name: str

    def decide(self, state: State, index: int) -> Decision:
        if not (node := _existing(state, self.name)).ready:
            return UNCHANGED
        writes: list[Write] = [Write(replace(node, ready=False))]
        for capsule in state.capsules_on(self.name).values():
            if (over_by_s := state.observed.over_by_s(capsule)) != capsule.over_by_s:
                writes.append(Write(capsule.but(over_by_s=over_by_s)))
        for run in state.stopping.on(self.name):
            noted = run.but(capsule=run.capsule.but(over_by_s=state.observed.over_by_s(run.capsule)))
            writes.append(Write(noted, deleted=not run.outlasts_loss))
        return Decision(Effect.CHANGED, writes)


@dataclass(frozen=True, slots=True)
class LoseNode:
    """Evicts work from a silent node that is considered lost. Jobs stay in case it returns, as do tied capsules."""

    name: str

    def decide(self, state: State, index: int) -> Decision:
        def leaves(capsule: StoredCapsule, module: Module) -> bool:
            return not own_node(capsule, module) and not module.outlasts_loss

        return _changed(_evict(_chosen(state, self.name, leaves), Reason.NODE_LOST, f"node {self.name} was lost"))


@dataclass(frozen=True, slots=True)
class Cordon:
    """Cordons or uncordons a node. Uncordoning also returns a node that was set aside to use."""

    name: str
    cordoned: bool
    reason: str = ""

    def decide(self, state: State, index: int) -> Decision:
        node = _existing(state, self.name)
        if self.cordoned:
            after = replace(node, cordoned=True, cordon_reason=self.reason or node.cordon_reason)
        else:
            after = replace(node, cordoned=False, cordon_reason="", draining=False, set_aside="")
        return _changed([Write(after)] * (after != node))


@dataclass(frozen=True, slots=True)
class SetAside:
    """Sets a node aside or, if `reason` is empty, returns the node to use."""

    name: str
    reason: str

    def decide(self, state: State, index: int) -> Decision:
        after = replace(node := _existing(state, self.name), set_aside=self.reason[: limits.REASON_LENGTH])
        return _changed([Write(after)] * (after != node))


@dataclass(frozen=True, slots=True)
class SetDowntime:
    """Sets or clears a node's downtime. Setting it evicts everything at once, except services tied to the node."""

    name: str
    downtime: str

    def decide(self, state: State, index: int) -> Decision:
        def leaves(capsule: StoredCapsule, module: Module) -> bool:
            return bool(self.downtime) and (module.is_job or not own_node(capsule, module))

        if (node := _existing(state, self.name)).downtime == self.downtime:
            return UNCHANGED
        why = f"node {self.name} was drained for downtime {self.downtime}"
        writes = _evict(_chosen(state, self.name, leaves), Reason.DRAINED, why)
        return Decision(Effect.CHANGED, [Write(replace(node, downtime=self.downtime)), *writes])


@dataclass(frozen=True, slots=True)
class Drain:
    """Cordons the node and sends back to the scheduler every capsule that is not tied to it.

    Unless `evict_jobs`, two kinds stay: a job that is running, which would lose its work, and a replica of a service,
    which `Roll` replaces within its budgets.
    """

    name: str
    evict_jobs: bool = False
    if_cordoned: bool = False
    reason: str = ""

    def decide(self, state: State, index: int) -> Decision:
        node, disruptions = _existing(state, self.name), Disruptions(state)
        if self.if_cordoned and not node.cordoned:
            raise refused(Cause.CONFLICT, f"node {self.name} was uncordoned, which calls the drain off")

        def is_guarded(capsule: StoredCapsule) -> bool:
            if not state.missions[capsule.mission_key].template.gang:
                return disruptions.guards(capsule)
            return capsule.mission_key in guarded_gangs

        def moves(capsule: StoredCapsule, module: Module) -> bool:
            is_spared = (node.agent and module.runs) if module.is_job else is_guarded(capsule)
            return not own_node(capsule, module) and (self.evict_jobs or not is_spared)

        # A gang cannot move a few at a time, so it goes at once unless someone has written that it must not.
        gangs = _chosen(state, self.name, lambda capsule, _: state.missions[capsule.mission_key].template.gang)
        guarded_gangs = {capsule.mission_key for capsule, budget in disruptions.breaches(gangs) if budget.firm}
        leaving = _chosen(state, self.name, moves)
        here = state.capsules_on(self.name).values()
        draining = node.draining or (not self.evict_jobs and any(map(disruptions.guards, here)))
        after = replace(node, cordoned=True, draining=draining, cordon_reason=self.reason or node.cordon_reason)
        writes = [*[Write(after)] * (after != node), *_evict(leaving, Reason.DRAINED, f"node {self.name} was drained")]
        return Decision(Effect.CHANGED, writes) if writes else UNCHANGED


@dataclass(frozen=True, slots=True)
class DeleteNode:
    """Deletes a node. Its jobs start again once its agent has stopped them or, with `force`, at once."""

    name: str
    force: bool = False

    def decide(self, state: State, index: int) -> Decision:
        here, stopping = state.capsules_on(self.name), state.stopping.on(self.name)
        if self.force and stopping and self.name not in state.nodes:  # The agent left before confirming the stops.
            return Decision(Effect.DELETED, given_up(stopping))
        node = _existing(state, self.name)
        jobs = [each.name for each in here.values() if state.module_of(each).outlasts_loss]
        jobs += [each.capsule.name for each in stopping]
        if jobs and node.agent and not node.ready and not self.force:
            raise refused(
                Cause.CONFLICT,
                f"node {self.name} is not reporting, and {jobs[0]}{f' and {len(jobs) - 1} more' * bool(jobs[1:])} may "
                "still be running there; wait for the node or, if you know that it is off, give --force",
            )
        writes = _evict(with_gangs(state, here.values()), Reason.NODE_CHANGED, f"node {self.name} was deleted")
        writes += given_up(each for each in stopping if self.force or not each.outlasts_loss)
        return Decision(Effect.DELETED, [*writes, Write(node, deleted=True)], gone=set(here) if self.force else ())


def _changed(writes: Sequence[Write], gone: Iterable[CapsuleKey] = ()) -> Decision:
    return Decision(Effect.CHANGED, writes, gone=set(gone)) if writes else UNCHANGED


def _existing(state: State, name: str) -> Node:
    if name not in state.nodes:
        raise refused(Cause.NOT_FOUND, f"there is no node {name}")
    return state.nodes[name]


def _chosen(state: State, node: str, choose: Callable[[StoredCapsule, Module], bool]) -> list[StoredCapsule]:
    here = state.capsules_on(node).values()
    return with_gangs(state, [c for c in here if choose(c, state.module_of(c))])


def _evict(capsules: Sequence[StoredCapsule], code: Reason, text: str) -> list[Write]:
    return [Write(unplaced(capsule, Why(code, text))) for capsule in capsules]


def _put(state: State, node: Node, *, may_shed: bool) -> Decision:
    before = state.nodes.get(node.name)
    if before and node.cordoned is None and _declared(node) == _declared(before):  # As at each start, and each report.
        return UNCHANGED
    was = before or _PLAIN
    kept = {name: getattr(was, name) for name in _OF_THE_LEDGER}
    kept["cordoned"] = cordoned = bool(was.cordoned if node.cordoned is None else node.cordoned)
    kept["cordon_reason"] = (node.cordon_reason or was.cordon_reason) if cordoned else ""
    kept["draining"] = cordoned and was.draining
    if any(getattr(node, name) != value for name, value in kept.items()):
        node = replace(node, **kept)
    if not before:
        check_room(len(state.nodes), 1, limits.NODES, "nodes")
        return Decision(Effect.CREATED, [Write(node)])
    if node == before:
        return UNCHANGED
    tainted = _chosen(state, node.name, lambda _, module: not module.tolerates(node.taints, TaintEffect.NO_EXECUTE))
    excess = with_gangs(state, _excess(state, node, tainted))
    if excess and not may_shed:
        raise refused(Cause.CONFLICT, f"node {node.name} would no longer hold its capsules; drain it first")
    how = "lost a GPU" if set(node.failed_gpus) - set(before.failed_gpus) else "shrank"
    writes = [
        *_evict(tainted, Reason.NODE_CHANGED, f"node {node.name} was tainted"),
        *_evict(excess, Reason.NODE_CHANGED, f"node {node.name} {how}"),
    ]
    return Decision(Effect.CHANGED, [*writes, Write(node)])


def _excess(state: State, node: Node, leaving: Sequence[StoredCapsule]) -> Iterator[StoredCapsule]:
    """Yields the capsules that no longer fit on the changed node, giving room to higher priorities first."""
    room = node.empty_room()
    gone = {capsule.key for capsule in leaving}
    staying = [capsule for key, capsule in state.capsules_on(node.name).items() if key not in gone]
    for capsule in sorted(staying, key=lambda each: -state.missions[each.mission_key].priority):
        if room.holds_on(state.module_of(capsule).envelope.demand, capsule.gpus):
            room = room.take(capsule.requests, capsule.gpus)
        else:
            yield capsule
