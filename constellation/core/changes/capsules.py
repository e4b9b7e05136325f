"""Changes to capsules: placing them, sending them back to wait, and recording that they finished."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct, structs

from constellation.core.changes.ports import PortAllocator
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from constellation.core.ledger.templates import size_in
from orbit_api.model.execution import Execution
from orbit_api.model.indexes import has_slot, lowest_spans
from orbit_api.model.keys import CapsuleKey, MissionKey, new_key
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import Reason, Why, preempted
from orbit_api.model.records import CapsuleState
from orbit_api.rules.constraints import TaintEffect
from orbit_api.rules.fit import Room
from orbit_api.rules.slurm_notation import host_order

_PLACED, _NO_REASON = CapsuleState.PLACED, Reason.UNSPECIFIED


Place = tuple[str, tuple[int, ...]]  # A node, and devices on it.


class Placement(Struct, frozen=True, gc=False):
    capsule: StoredCapsule
    node: str
    gpus: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Bind:
    """Places capsules on nodes, and evicts `victims` for them. The scheduler proposes it, and `decide` rechecks it.

    A preempting capsule gets room whose runs are still stopping. Its agent starts it once those runs are gone.
    """

    placements: Sequence[Placement]
    victims: Sequence[StoredCapsule] = ()
    preempts: bool = False

    def decide(self, state: State, index: int) -> Decision:
        for capsule in (each.capsule for each in self.placements):
            if (
                not capsule.pending
                or capsule.count > 1
                or not state.holds(capsule)
                or is_held(state.missions[capsule.mission_key], capsule)
            ):
                raise refused(Cause.CONFLICT, f"capsule {capsule.name} has changed")
        for victim in self.victims:
            if not victim.holds_room or not state.holds(victim):
                raise refused(Cause.CONFLICT, "a victim has changed")
        leaving = with_gangs(state, self.victims)
        first = self.placements[0].capsule
        self._check_whole_gangs(state, {capsule.mission_key for capsule in leaving})
        priority = state.missions[first.mission_key].priority
        whys = [preempted(first.mission_key, has_higher_priority=each) for each in (False, True)]
        writes: list[Write] = [
            Write(unplaced(each, whys[priority > state.missions[each.mission_key].priority])) for each in leaving
        ]
        if state.movable:
            staying = dict.fromkeys(
                key for each in self.placements if (key := each.capsule.mission_key) in state.movable
            )
            writes += (Write(state.missions[key].but(may_move=False)) for key in staying)
        writes += map(Write, placed(state, index, self.placements, state.module_of, leaving, preempts=self.preempts))
        return Decision(Effect.CHANGED, writes)

    def _check_whole_gangs(self, state: State, losing: set[MissionKey]) -> None:
        if len({each.capsule.key for each in self.placements}) < len(self.placements):
            raise refused(Cause.CONFLICT, "a capsule is placed twice")
        for key, count in Counter([each.capsule.mission_key for each in self.placements]).items():
            if state.missions[key].template.gang and (key in losing or count < count_pending(state, key)):
                raise refused(Cause.CONFLICT, f"only part of gang {key.name} would be placed")


@dataclass(frozen=True, slots=True)
class Finish:
    """Records that a capsule has ended, which frees its room and its quota.

    In a job with completions left, the next capsule takes over the quota in the same commit. If a job was given up as
    lost and its node later reports a result, that result is recorded.
    """

    key: CapsuleKey
    succeeded: bool
    why: Why = Why()
    execution: Execution | None = None
    ran_as: StoredCapsule | None = None  # If the capsule is Pending again: its record on the node that finished it.

    def decide(self, state: State, index: int) -> Decision:
        capsule = state.capsule(self.key)
        if capsule and capsule.pending:
            capsule = self.ran_as
        if capsule is None:
            raise refused(Cause.NOT_FOUND, "no such capsule is on a node")
        if capsule.finished and capsule.reason_code is not Reason.NODE_LOST:
            return UNCHANGED
        verdict = CapsuleState.SUCCEEDED if self.succeeded else CapsuleState.FAILED
        writes = [Write(finished(state, capsule.because(self.why), verdict, self.execution))]
        if capsule.finished:
            return Decision(Effect.CHANGED, writes)
        admitted, module = state.missions[capsule.mission_key], state.module_of(capsule)
        unmade, own = (state.unmade(admitted, module), capsule.slots.start) if module.completions else (0, 0)
        for slots in lowest_spans(unmade >> own << own or unmade, 1):
            writes.append(Write(new_capsule(admitted, module, str(slots.start), capsule.batch, capsule.queued_s)))
        return Decision(Effect.CHANGED, writes, gone=[self.key])


@dataclass(frozen=True, slots=True)
class Evict:
    """Sends a placed capsule back to the scheduler, after its agent reports that it is not running."""

    key: CapsuleKey
    why: Why

    def decide(self, state: State, index: int) -> Decision:
        capsule = state.capsule(self.key)
        if capsule is None or not capsule.holds_room:
            return UNCHANGED
        writes = [Write(unplaced(each, self.why)) for each in with_gangs(state, [capsule])]
        return Decision(Effect.CHANGED, writes, gone=[self.key])


@dataclass(frozen=True, slots=True)
class RetryElsewhere:
    """Sends a job that has failed at once, and has a retry left, back to the scheduler for another node."""

    capsule: StoredCapsule
    restarts: int  # The number of restarts on the node that it is leaving.
    why: Why

    def decide(self, state: State, index: int) -> Decision:
        if not state.holds(was := self.capsule):
            return UNCHANGED
        again = unplaced(was, self.why).but(
            failed_on=(*was.failed_on, was.node),
            earlier_restarts=was.earlier_restarts + self.restarts + 1,
            attempts=was.attempts + self.restarts + 1,
        )
        return Decision(Effect.CHANGED, [Write(again)])


def finished(state: State, capsule: StoredCapsule, verdict: CapsuleState, execution: Execution | None) -> StoredCapsule:
    return capsule.but(state=verdict, execution=execution, unaccounted=False, ended_s=state.now_s)


def count_pending(state: State, key: MissionKey) -> int:
    return sum(each.count for each in state.records_of(key).values() if each.pending)


def new_capsule(
    admitted: StoredMission, module: Module, slot: str, batch: int, queued_s: float, count: int = 1
) -> StoredCapsule:
    mission, name = admitted.key, module.name
    key, revision = new_key(CapsuleKey, (*mission, name, slot)), admitted.revisions.get(name, 0)
    attempts = _attempts_of(admitted, name, slot) if admitted.attempts else 0
    return StoredCapsule(key, mission, size_in(module), batch, queued_s, revision, count, attempts)


def _attempts_of(admitted: StoredMission, module: str, slot: str) -> int:
    """Returns how many attempts a slot had made when it was last retried."""
    counts = (key.partition("/") for key, bits in admitted.attempts.items() if has_slot(bits, slot))
    return max((int(count) for name, _, count in counts if name == module), default=0)


def placed(
    state: State,
    index: int,
    placements: Sequence[Placement],
    module_of: Callable[[StoredCapsule], Module],
    leaving: Iterable[StoredCapsule] = (),
    *,
    preempts: bool = False,
) -> Iterator[StoredCapsule]:
    """Yields the capsules as placed on their nodes. Raises Refused unless all fit once `leaving` have gone."""
    rooms: dict[str, Room] = dict(state.stopping.rooms_after) if preempts else {}
    meeting_port, allocator, now_s = 0, None, state.now_s
    for capsule in leaving:
        room = rooms.get(capsule.node) or state.rooms[capsule.node]
        rooms[capsule.node] = room.give_back(capsule.requests, capsule.gpus)
    if placements[1:] and (first := module_of(placements[0].capsule)).allocation and first.distributed:
        placements = _in_host_order(placements)
    alike = itertools.groupby(placements, lambda each: (each.node, each.gpus, module_of(each.capsule)))
    for (name, gpus, module), group in alike:
        capsules, node = [each.capsule for each in group], state.nodes.get(name)
        for capsule in capsules if module.per_node else capsules[:1]:
            if node is None or not may_use(capsule, module, node):
                raise refused(Cause.CONFLICT, f"capsule {capsule.name} may not use node {name}")
        room, requests, node = rooms.get(name) or state.rooms[name], capsule.requests, state.nodes[name]
        room = room.take(requests, gpus, len(capsules) - 1) if capsules[1:] and _has_devices(room, gpus) else room
        if not room.holds_on(module.envelope.demand, gpus):
            raise refused(Cause.NO_ROOM, f"capsule {capsules[-1].name} does not fit on node {name}")
        rooms[name] = room.take(requests, gpus)
        takes_ports = module.distributed or (module.ports and module.ports_taken(with_agent=bool(node.agent)))
        for capsule in capsules:
            on_node = structs.replace(
                capsule,
                state=_PLACED,
                node=node.name,
                gpus=gpus,
                run=index,
                placed_s=now_s,
                reason="",
                reason_code=_NO_REASON,
                execution=None,
            )
            if takes_ports:
                allocator = allocator or _allocator_for(state, index, [module_of(each.capsule) for each in placements])
                if module.distributed:
                    meeting_port = meeting_port or allocator.choose({each.node for each in placements})
                on_node = on_node.but(port=meeting_port, ports=allocator.allocate(module, node))
            yield on_node


def _in_host_order(placements: Sequence[Placement]) -> list[Placement]:
    """Reassigns an allocation's identical ranks in host order, because tools expect sorted Slurm host lists."""
    ranks = sorted((each.capsule for each in placements), key=lambda each: int(each.slot))
    places = sorted(placements, key=lambda each: host_order(each.node))
    return [Placement(rank, each.node, each.gpus) for rank, each in zip(ranks, places, strict=True)]


def _has_devices(room: Room, gpus: tuple[int, ...]) -> bool:
    return all(0 <= each < len(room.gpus) for each in gpus)


def _allocator_for(state: State, index: int, modules: Iterable[Module]) -> PortAllocator:
    fixed = (port for each in set(modules) for port in each.fixed_ports(with_agent=True))
    return PortAllocator(state, f"{index} {state.now_s}", fixed)


def is_held(admitted: StoredMission, capsule: StoredCapsule) -> bool:
    """Whether a Pending capsule waits for a person, for a move to be settled, or for a run to stop."""
    return capsule.unaccounted or capsule.awaits_stop or admitted.is_held


def own_node(capsule: StoredCapsule, module: Module) -> str:
    """The only node that the capsule can use, if it is tied to one."""
    return capsule.slot if module.per_node else module.node_name


def may_use(capsule: StoredCapsule, module: Module, node: Node) -> bool:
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


def with_gangs(state: State, capsules: Iterable[StoredCapsule]) -> list[StoredCapsule]:
    """Returns these placed capsules plus the other placed members of their gangs, which must leave with them."""
    found: dict[CapsuleKey, StoredCapsule] = {}
    for capsule in capsules:
        if capsule.key not in found and state.missions[capsule.mission_key].template.gang:
            found |= {key: each for key, each in state.records_of(capsule.mission_key).items() if each.holds_room}
        found[capsule.key] = capsule
    return list(found.values())


def unplaced(capsule: StoredCapsule, why: Why) -> StoredCapsule:
    """The capsule, Pending again. It keeps its batch, and so its place in the queue."""
    if capsule.unaccounted:
        why = Why(
            Reason.HELD, f"Held: it was on node {capsule.node} before the restore, and may have run since ({why})"
        )
    return capsule.but(
        reason=why.text,
        reason_code=why.code,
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
