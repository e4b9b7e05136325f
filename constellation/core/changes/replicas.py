"""Which capsules a Mission has after a change: those it keeps, makes and deletes, and those left to a rollout."""

import itertools
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, reduce

from constellation.core.changes.capsules import new_capsule, unplaced
from constellation.core.changes.disruptions import Disruptions, is_drained
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State, in_order
from orbit_api.model.indexes import lowest_spans, spans_in
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState, Revision
from orbit_api.primitives import limits


def capsule_writes(
    state: State, before: StoredMission, after: StoredMission, batch: int, *, is_retimed: bool = False
) -> list[Write]:
    """Keeps the capsules that still serve, and makes and deletes the rest."""
    existing = {each.key: each for each in in_order(state.records_of(after.key).values())}
    wanted: list[StoredCapsule] = []
    for module in () if after.deferred or after.template.schedule else after.modules:
        own = [each for each in existing.values() if each.module == module.name]
        wanted += capsules_for(state, after, module, own, batch)
    _check_count(wanted)
    if after.template.gang and any(capsule.pending for capsule in wanted):
        changed = Why(Reason.GANG_CHANGED, "its gang changed")
        wanted = [unplaced(each, changed) if each.holds_room else each for each in wanted]
    # The capsules are rewritten if their scheduling terms changed, so that the scheduler sees the new terms. Running
    # capsules keep running.
    return differences(state, existing, wanted, rewrites=is_retimed or _standing(before) != _standing(after))


def requeued(state: State, admitted: StoredMission) -> list[Write]:
    """Writes the Mission and its Pending capsules again, so that the scheduler sees whether they are held."""
    return [
        Write(admitted),
        *(Write(each) for each in in_order(state.records_of(admitted.key).values()) if each.pending),
    ]


def first_capsules(state: State, admitted: StoredMission, batch: int) -> list[StoredCapsule]:
    """Returns the capsules that a Mission starts with. For an array, that is the first task."""
    modules = admitted.modules
    is_plain = not (modules[1:] or admitted.template.is_per_node or admitted.template.has_tasks or admitted.attempts)
    if is_plain and modules[0].replicas and admitted.key not in state.stopping.by_mission:  # The common case.
        return [new_capsule(admitted, modules[0], "0", batch, state.now_s, modules[0].replicas)]
    capsules = [each for one in modules for each in _filling(state, admitted, one, (), one.least_replicas, batch)]
    _check_count(capsules)
    return capsules


def new_capsules(
    state: State, admitted: StoredMission, module: Module, spans: Iterable[range], batch: int, queued_s: float
) -> list[StoredCapsule]:
    """Returns a counted record for each span of slots, for replicas, completions or an array's tasks.

    Spans are split wherever neighbouring slots have different histories, because they may then be treated differently.
    """
    past = [each.capsule for each in state.stopping.of(admitted.key)]
    past += () if module.array else state.records_of(admitted.key).values()  # An array's new slots have no record.
    edges = [each.slots for each in past if each.module == module.name and each.slot.isdecimal()]
    edges += (span for bits in admitted.attempts.values() for span in spans_in(int.from_bytes(bits, "little")))
    cuts, capsules = sorted({end for each in edges for end in (each.start, each.stop)}), []
    for span in spans:
        ends = span.start, *cuts[bisect_right(cuts, span.start) : bisect_left(cuts, span.stop)], span.stop
        for start, stop in itertools.pairwise(ends):
            capsules.append(new_capsule(admitted, module, str(start), batch, queued_s, stop - start))
    return capsules


def with_outgoing(state: State, before: StoredMission, after: StoredMission) -> StoredMission:
    """Returns `after` with `outgoing` set to the earlier revisions still serving under agents, for a rollout."""
    if after.template.gang:
        return after
    modules = {module.name: module for module in after.modules}
    outgoing: dict[tuple[str, int], Revision] = {}
    for capsule in state.records_of(after.key).values():
        if capsule.revision == after.revision(capsule.module) or not capsule.holds_room:
            continue
        old, new = before.module_of(capsule), modules.get(capsule.module)
        serving = state.nodes[capsule.node].agent and old.runs and not old.is_job
        if serving and new and not new.is_job and new.per_node == old.per_node:
            outgoing[old.name, capsule.revision] = Revision(number=capsule.revision, module=old)
    return after.but(outgoing=tuple(outgoing.values()))


def differences(
    state: State,
    existing: Mapping[CapsuleKey, StoredCapsule],
    wanted: Sequence[StoredCapsule],
    *,
    rewrites: bool = False,
) -> list[Write]:
    """The writes that turn the existing capsules into the wanted ones."""
    keys, gone = {each.key for each in wanted}, list[StoredCapsule]()
    kept = cache(lambda module: _bits_of(each for each in wanted if each.module == module))
    for key, capsule in existing.items():
        if capsule.count > 1:
            gone += map(capsule.part, spans_in(capsule.bits & ~kept(key.module)))
        elif key not in keys:
            gone.append(capsule)
    changed = (each for each in wanted if rewrites or not (each is existing.get(each.key) or state.holds(each)))
    return [*(Write(each, deleted=True) for each in gone), *map(Write, changed)]


def count_of(capsules: Iterable[StoredCapsule]) -> int:
    return sum(each.count for each in capsules)


def covers(module: Module, node: Node) -> bool:
    """Whether a per-node Module belongs on the node."""
    if module.node_name and module.node_name != node.name:
        return False
    return not module.objection(node.all_labels, node.taints, node.gpu_model)


def free_slots(state: State, module: Module, taken: Collection[StoredCapsule]) -> Iterable[str]:
    """Returns a service's unused slots: node names for a per-node Module, and otherwise ordinals."""
    used = {capsule.slot for capsule in taken}
    if module.per_node:
        return (name for name, node in state.nodes.items() if name not in used and covers(module, node))
    return itertools.filterfalse(used.__contains__, map(str, itertools.count()))


def capsules_for(
    state: State, after: StoredMission, module: Module, own: list[StoredCapsule], batch: int
) -> list[StoredCapsule]:
    """Returns the capsules that a Module should have, given the capsules that it has (`own`)."""
    kept, done = [each for each in own if each.revision == after.revision(module.name)], []
    if module.array:  # Tasks that have started go on, even if fewer are now to run at once. A controller makes more.
        kept = _within(kept, module.indexes)
        waiting = [each for each in kept if each.pending and not each.unaccounted]
        spare = module.replicas - sum(each.holds_room for each in kept)
        return [each for each in kept if not each.pending or each.unaccounted] + _first(waiting, spare)
    if module.completions:
        kept = _within(kept, (1 << module.completions) - 1)
        done, kept = [each for each in kept if each.finished], [each for each in kept if not each.finished]
    if not module.per_node:
        kept = _enough_jobs(module, kept) if module.is_job else _enough_replicas(state, after, module, kept)
    if outgoing := {each.number for each in after.outgoing if each.module.name == module.name}:
        return kept + [each for each in own if each.revision in outgoing and not each.finished]
    return done + kept + _filling(state, after, module, done + kept, module.replicas - count_of(kept), batch)


def _enough_jobs(module: Module, capsules: Sequence[StoredCapsule]) -> list[StoredCapsule]:
    """Returns the job capsules to keep. Started capsules are preferred, and succeeded capsules are always kept."""
    kept = _first(sorted(capsules, key=lambda each: (each.pending, int(each.slot))), module.replicas)
    keys = {each.key for each in kept}
    return kept + [each for each in capsules if each.state is CapsuleState.SUCCEEDED and each.key not in keys]


def _enough_replicas(
    state: State, after: StoredMission, module: Module, capsules: Sequence[StoredCapsule]
) -> list[StoredCapsule]:
    """Returns the replicas to keep, dropping unplaced ones first. Draining replicas stay until they are replaced."""
    staying = [each for each in capsules if each.holds_room and not is_drained(state, after, each)]
    surplus = {each.key for each in Disruptions(state, after).surplus(module, staying)}
    waiting = sorted((each for each in capsules if not each.holds_room), key=lambda each: int(each.slot))
    placed = [each for each in capsules if each.holds_room and each.key not in surplus]
    return placed + _first(waiting, module.replicas - len(staying))


def _filling(
    state: State, admitted: StoredMission, module: Module, taken: Collection[StoredCapsule], missing: int, batch: int
) -> list[StoredCapsule]:
    """New capsules in the lowest free slots."""
    if module.per_node:
        return [new_capsule(admitted, module, node, batch, state.now_s) for node in free_slots(state, module, taken)]
    slots = module.indexes or ((1 << module.completions) - 1 if module.completions else -1)
    spans = lowest_spans(slots & ~_bits_of(taken), missing) if missing > 0 else ()
    return new_capsules(state, admitted, module, spans, batch, state.now_s) if spans else []


def _first(capsules: Iterable[StoredCapsule], count: int) -> list[StoredCapsule]:
    first = []
    for capsule in capsules:
        if count > 0:
            first.append(capsule if capsule.count <= count else capsule.but(count=count))
        count -= capsule.count
    return first


def _within(capsules: Iterable[StoredCapsule], slots: int) -> list[StoredCapsule]:
    within: list[StoredCapsule] = []
    for capsule in capsules:
        inside = capsule.bits & slots
        within += [capsule] if inside == capsule.bits else map(capsule.part, spans_in(inside))
    return within


def _bits_of(capsules: Iterable[StoredCapsule]) -> int:
    return reduce(operator.or_, (each.bits for each in capsules if _is_ordinal(each.slot)), 0)


def _is_ordinal(slot: str) -> bool:
    """Whether a slot is an ordinal. The range is checked because a node's name may be a number too."""
    return slot.isdecimal() and int(slot) < 2 * limits.ARRAY_TASKS


def _check_count(capsules: Iterable[StoredCapsule]) -> None:
    if count_of(capsules) > limits.CAPSULES_PER_MISSION:
        raise refused(Cause.CONFLICT, f"a Mission may have {limits.CAPSULES_PER_MISSION:,} capsules at most")


def _standing(admitted: StoredMission) -> object:
    return admitted.priority, admitted.preempts, admitted.template.gang, admitted.is_held, admitted.user
