"""Changes to nodes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from constellation.core.ledger.bounds import check_room
from constellation.core.ledger.capsules import own_node, unplaced, with_gangs
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.disruptions import Disruptions
from constellation.core.ledger.state import State
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import Capsule, Event
from orbit_api.primitives import limits
from orbit_api.rules.constraints import TaintEffect
from orbit_api.rules.fit import Room


@dataclass(frozen=True, slots=True)
class PutNode:
    """Declares a node. One that would no longer hold its capsules is refused."""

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
        return _put(state, replace(self.node, ready=True, cordoned=None), may_shed=True)


@dataclass(frozen=True, slots=True)
class Vacate:
    """Ends a node's runs before another agent takes it over, which cannot know how far they got."""

    name: str

    def decide(self, state: State, index: int) -> Decision:
        leaving = _chosen(state, self.name, lambda _, module: module.runs)
        return (
            Decision(Effect.CHANGED, _evict(leaving, Reason.NODE_CHANGED, f"node {self.name} has a new agent"))
            if leaving
            else UNCHANGED
        )


@dataclass(frozen=True, slots=True)
class MarkUnready:
    name: str

    def decide(self, state: State, index: int) -> Decision:
        node = _existing(state, self.name)
        return Decision(Effect.CHANGED, [Event(replace(node, ready=False))]) if node.ready else UNCHANGED


@dataclass(frozen=True, slots=True)
class LoseNode:
    """The verdict that a silent node is gone. Capsules that could go nowhere else stay, in case it returns."""

    name: str

    def decide(self, state: State, index: int) -> Decision:
        leaving = _chosen(state, self.name, lambda capsule, module: not own_node(capsule, module))
        return (
            Decision(Effect.CHANGED, _evict(leaving, Reason.NODE_LOST, f"node {self.name} was lost"))
            if leaving
            else UNCHANGED
        )


@dataclass(frozen=True, slots=True)
class Cordon:
    name: str
    cordoned: bool

    def decide(self, state: State, index: int) -> Decision:
        node = _existing(state, self.name)
        if bool(node.cordoned) == self.cordoned:
            return UNCHANGED
        return Decision(Effect.CHANGED, [Event(replace(node, cordoned=self.cordoned, draining=False))])


@dataclass(frozen=True, slots=True)
class Drain:
    """Cordons the node and sends back to the scheduler every capsule that is not tied to it.

    Unless `evict_jobs`, two kinds stay: a job that is running, which would lose its work, and a replica of a service,
    which `Roll` replaces within its budgets.
    """

    name: str
    evict_jobs: bool = False
    if_cordoned: bool = False

    def decide(self, state: State, index: int) -> Decision:
        node, disruptions = _existing(state, self.name), Disruptions(state)
        if self.if_cordoned and not node.cordoned:
            raise refused(Cause.CONFLICT, f"node {self.name} was uncordoned, which calls the drain off")

        def is_guarded(capsule: Capsule) -> bool:
            if not state.missions[capsule.mission_key].mission.gang:
                return disruptions.guards(capsule)
            return capsule.mission_key in guarded_gangs

        def moves(capsule: Capsule, module: Module) -> bool:
            is_spared = (node.agent and module.runs) if module.is_job else is_guarded(capsule)
            return not own_node(capsule, module) and (self.evict_jobs or not is_spared)

        # A gang cannot move a few at a time, so it goes at once unless someone has written that it must not.
        gangs = _chosen(state, self.name, lambda capsule, _: state.missions[capsule.mission_key].mission.gang)
        guarded_gangs = {capsule.mission_key for capsule, budget in disruptions.breaches(gangs) if budget.firm}
        leaving = _chosen(state, self.name, moves)
        here = state.capsules_on(self.name).values()
        draining = node.draining or (not self.evict_jobs and any(map(disruptions.guards, here)))
        after = replace(node, cordoned=True, draining=draining)
        events = [*[Event(after)] * (after != node), *_evict(leaving, Reason.DRAINED, f"node {self.name} was drained")]
        return Decision(Effect.CHANGED, events) if events else UNCHANGED


@dataclass(frozen=True, slots=True)
class DeleteNode:
    name: str

    def decide(self, state: State, index: int) -> Decision:
        node = _existing(state, self.name)
        leaving = with_gangs(state, state.capsules_on(self.name).values())
        events = [*_evict(leaving, Reason.NODE_CHANGED, f"node {self.name} was deleted"), Event(node, deleted=True)]
        return Decision(Effect.DELETED, events)


def _existing(state: State, name: str) -> Node:
    if name not in state.nodes:
        raise refused(Cause.NOT_FOUND, f"there is no node {name}")
    return state.nodes[name]


def _chosen(state: State, node: str, choose: Callable[[Capsule, Module], bool]) -> list[Capsule]:
    here = state.capsules_on(node).values()
    return with_gangs(state, [c for c in here if choose(c, state.module_of(c))])


def _evict(capsules: Sequence[Capsule], code: Reason, text: str) -> list[Event]:
    return [Event(unplaced(capsule, Why(code, text))) for capsule in capsules]


def _put(state: State, node: Node, *, may_shed: bool) -> Decision:
    before = state.nodes.get(node.name)
    if node.cordoned is None:
        node = replace(node, cordoned=bool(before and before.cordoned))
    if node.draining != (draining := bool(node.cordoned and before and before.draining)):
        node = replace(node, draining=draining)
    if not before:
        check_room(len(state.nodes), 1, limits.NODES, "nodes")
        return Decision(Effect.CREATED, [Event(node)])
    if node == before:
        return UNCHANGED
    tainted = _chosen(state, node.name, lambda _, module: not module.tolerates(node.taints, TaintEffect.NO_EXECUTE))
    excess = with_gangs(state, _excess(state, node, tainted))
    if excess and not may_shed:
        raise refused(Cause.CONFLICT, f"node {node.name} would no longer hold its capsules; drain it first")
    events = [
        *_evict(tainted, Reason.NODE_CHANGED, f"node {node.name} was tainted"),
        *_evict(excess, Reason.NODE_CHANGED, f"node {node.name} shrank"),
    ]
    return Decision(Effect.CHANGED, [*events, Event(node)])


def _excess(state: State, node: Node, leaving: Sequence[Capsule]) -> Iterator[Capsule]:
    """The capsules that do not fit the node as it is to be, once those of higher priority have their room."""
    room = Room.of(node.allocatable)
    gone = {capsule.key for capsule in leaving}
    staying = [capsule for key, capsule in state.capsules_on(node.name).items() if key not in gone]
    for capsule in sorted(staying, key=lambda each: -state.missions[each.mission_key].priority):
        if room.holds_on(state.module_of(capsule).envelope.demand, capsule.gpus):
            room = room.take(capsule.requests, capsule.gpus)
        else:
            yield capsule
