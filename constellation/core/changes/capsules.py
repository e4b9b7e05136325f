"""Changes to capsules: placing them, sending them back to wait, and recording that they finished."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from constellation.core.changes.ports import PortAllocator
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.state import State
from orbit_api.model.execution import Execution
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState, Event
from orbit_api.primitives.quick_init import copier_of
from orbit_api.rules.constraints import TaintEffect
from orbit_api.rules.fit import Room

_on_node = copier_of(
    Capsule, "state", "node", "gpus", "run", "placed_s", "reason", "reason_code", "execution", "port", "ports"
)
_NO_REASON = Reason.UNSPECIFIED


class Placement(NamedTuple):
    capsule: Capsule
    node: str
    gpus: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Bind:
    """Places capsules on nodes, and evicts `victims` for them. The scheduler proposes it; this checks it again.

    A preemptor is given room whose runs are still stopping, and its agent starts it once they are gone.
    """

    placements: Sequence[Placement]
    victims: Sequence[Capsule] = ()
    preempts: bool = False

    def decide(self, state: State, index: int) -> Decision:
        for capsule, _, _ in self.placements:
            if not capsule.pending or not state.holds(capsule) or is_held(state.missions[capsule.mission_key], capsule):
                raise refused(Cause.CONFLICT, f"capsule {capsule.name} has changed")
        for victim in self.victims:
            if not victim.holds_room or not state.holds(victim):
                raise refused(Cause.CONFLICT, "a victim has changed")
        leaving = with_gangs(state, self.victims)
        first = self.placements[0].capsule
        if len(self.placements) > 1 or state.missions[first.mission_key].mission.gang:
            self._check_whole_gangs(state, {capsule.mission_key for capsule in leaving})
        events = [
            Event(unplaced(each, Why(Reason.PREEMPTED, f"preempted by {first.team}/{first.name}"))) for each in leaving
        ]
        if state.movable:
            staying = dict.fromkeys(
                key for each in self.placements if (key := each.capsule.mission_key) in state.movable
            )
            events += (Event(replace(state.missions[key], may_move=False)) for key in staying)
        events += map(Event, placed(state, index, self.placements, state.module_of, leaving, preempts=self.preempts))
        return Decision(Effect.CHANGED, events)

    def _check_whole_gangs(self, state: State, losing: set[MissionKey]) -> None:
        keys = {placement.capsule.key for placement in self.placements}
        if len(keys) < len(self.placements):
            raise refused(Cause.CONFLICT, "a capsule is placed twice")
        for mission in {key.mission_key for key in keys}:
            members = state.capsules_of(mission).values()
            if state.missions[mission].mission.gang and (
                mission in losing or any(each.pending and each.key not in keys for each in members)
            ):
                raise refused(Cause.CONFLICT, f"only part of gang {mission.name} would be placed")


@dataclass(frozen=True, slots=True)
class Finish:
    """The verdict that a capsule has ended. From then on it holds no room and no quota.

    In a job with completions to go, the next capsule takes its share of the quota in the same step.
    A job that was given up for lost takes its node's verdict, if that comes after all.
    """

    key: CapsuleKey
    succeeded: bool
    why: Why = Why()
    execution: Execution | None = None
    ran_as: Capsule | None = None  # For one that is Pending again: as it was on the node that has finished it.

    def decide(self, state: State, index: int) -> Decision:
        capsule = state.capsule(self.key)
        if capsule and capsule.pending:
            capsule = self.ran_as
        if capsule is None:
            raise refused(Cause.NOT_FOUND, "no such capsule is on a node")
        if capsule.finished and capsule.reason_code is not Reason.NODE_LOST:
            return UNCHANGED
        verdict = CapsuleState.SUCCEEDED if self.succeeded else CapsuleState.FAILED
        events = [Event(finished(state, capsule.because(self.why), verdict, self.execution))]
        if capsule.finished:
            return Decision(Effect.CHANGED, events)
        admitted, module = state.missions[capsule.mission_key], state.module_of(capsule)
        siblings, module_key = state.capsules_of(admitted.key), capsule.module_key
        own = int(capsule.slot) if module.completions else 0
        ordinals = itertools.chain(range(own, module.completions), range(own))  # The next is seldom far ahead.
        if slot := next((str(n) for n in ordinals if (*module_key, str(n)) not in siblings), None):
            events.append(Event(new_capsule(admitted, module, slot, capsule.batch, capsule.queued_s)))
        return Decision(Effect.CHANGED, events, gone=[self.key])


@dataclass(frozen=True, slots=True)
class Evict:
    """Sends a placed capsule back to the scheduler, on its agent's word that it is not running."""

    key: CapsuleKey
    why: Why

    def decide(self, state: State, index: int) -> Decision:
        capsule = state.capsule(self.key)
        if capsule is None or not capsule.holds_room:
            return UNCHANGED
        events = [Event(unplaced(each, self.why)) for each in with_gangs(state, [capsule])]
        return Decision(Effect.CHANGED, events, gone=[self.key])


def finished(state: State, capsule: Capsule, verdict: CapsuleState, execution: Execution | None) -> Capsule:
    return replace(capsule, state=verdict, execution=execution, unaccounted=False, ended_s=state.now_s)


def new_capsule(admitted: AdmittedMission, module: Module, slot: str, batch: int, queued_s: float) -> Capsule:
    return Capsule(
        team=admitted.mission.team,
        mission=admitted.mission.name,
        module=module.name,
        slot=slot,
        requests=module.envelope.requests,
        limits=module.envelope.limits,
        qos=module.envelope.qos,
        batch=batch,
        revision=admitted.revision(module.name),
        queued_s=queued_s,
        holds_secret=module.holds_secret,
        attempts=admitted.attempts_of(module.name, slot) if admitted.attempts else 0,
    )


def placed(
    state: State,
    index: int,
    placements: Sequence[Placement],
    module_of: Callable[[Capsule], Module],
    leaving: Iterable[Capsule] = (),
    *,
    preempts: bool = False,
) -> Iterator[Capsule]:
    """The capsules on their nodes. Raises Refused unless all fit together once `leaving` have gone."""
    rooms: dict[str, Room] = dict(state.stopping.rooms_after) if preempts else {}
    meeting_port, allocator = 0, None
    for capsule in leaving:
        room = rooms.get(capsule.node) or state.rooms[capsule.node]
        rooms[capsule.node] = room.give_back(capsule.requests, capsule.gpus)
    for capsule, name, gpus in placements:
        module, node = module_of(capsule), state.nodes.get(name)
        if node is None or not may_use(capsule, module, node):
            raise refused(Cause.CONFLICT, f"capsule {capsule.name} may not use node {name}")
        room = rooms.get(name) or state.rooms[name]
        if not room.holds_on(module.envelope.demand, gpus):
            raise refused(Cause.NO_ROOM, f"capsule {capsule.name} does not fit on node {name}")
        rooms[name] = room.take(capsule.requests, gpus)
        on_node = _on_node(capsule, CapsuleState.PLACED, name, gpus, index, state.now_s, "", _NO_REASON, None, 0, ())
        if module.distributed or module.ports_taken(with_agent=bool(node.agent)):
            allocator = allocator or _allocator_for(state, index, [module_of(each.capsule) for each in placements])
            if module.distributed:
                meeting_port = meeting_port or allocator.choose({each.node for each in placements})
            on_node = replace(on_node, port=meeting_port, ports=allocator.allocate(module, node))
        yield on_node


def _allocator_for(state: State, index: int, modules: Iterable[Module]) -> PortAllocator:
    fixed = (port for each in set(modules) for port in each.fixed_ports(with_agent=True))
    return PortAllocator(state, f"{index} {state.now_s}", fixed)


def is_held(admitted: AdmittedMission, capsule: Capsule) -> bool:
    """Whether a Pending capsule waits for a person, for a move to be settled, or for a run to stop."""
    return capsule.unaccounted or capsule.awaits_stop or admitted.is_held


def own_node(capsule: Capsule, module: Module) -> str:
    """The only node that the capsule can use, if it is tied to one."""
    return capsule.slot if module.per_node else module.node_name


def may_use(capsule: Capsule, module: Module, node: Node) -> bool:
    """As in Kubernetes, a capsule that is tied to its node goes there despite a cordon or NoSchedule taint."""
    if tied_to := own_node(capsule, module):
        return (
            node.name == tied_to
            and not node.inability(module)
            and module.selects(node.all_labels)
            and module.tolerates(node.taints, TaintEffect.NO_EXECUTE)
            and (not module.gpu_models or node.gpu_model in module.gpu_models)
        )
    return not node.objection(module)


def with_gangs(state: State, capsules: Iterable[Capsule]) -> list[Capsule]:
    """These placed capsules, and the rest of any gang among them, which cannot stay without them."""
    found: dict[CapsuleKey, Capsule] = {}
    for capsule in capsules:
        if capsule.key not in found and state.missions[capsule.mission_key].mission.gang:
            found |= {key: each for key, each in state.capsules_of(capsule.mission_key).items() if each.holds_room}
        found[capsule.key] = capsule
    return list(found.values())


def unplaced(capsule: Capsule, why: Why) -> Capsule:
    """The capsule, Pending again. It keeps its batch, and so its place in the queue."""
    if capsule.unaccounted:
        why = Why(
            Reason.HELD, f"Held: it was on node {capsule.node} before the restore, and may have run since ({why})"
        )
    return replace(
        capsule.because(why),
        state=CapsuleState.PENDING,
        node="",
        gpus=(),
        run=0,
        placed_s=0.0,
        port=0,
        ports=(),
        attempts=capsule.attempts + 1,
        over_by_s=0.0,
    )
