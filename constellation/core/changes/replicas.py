"""Which capsules a Mission has after a change: those it keeps, makes and deletes, and those left to a rollout."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sized
from dataclasses import replace

from constellation.core.changes.capsules import new_capsule, unplaced
from constellation.core.changes.disruptions import Disruptions, is_drained
from constellation.core.ledger.state import State
from orbit_api.model.indexes import lowest_indexes
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState, Event, Revision
from orbit_api.primitives import limits


def capsule_events(
    state: State, before: AdmittedMission, after: AdmittedMission, batch: int, *, is_retimed: bool = False
) -> list[Event]:
    """Keeps the capsules that still serve, and makes and deletes the rest."""
    existing = state.capsules_of(after.key)
    wanted: dict[CapsuleKey, Capsule] = {}
    for module in () if after.deferred or after.mission.schedule else after.modules:
        own = [each for each in existing.values() if each.module == module.name]
        wanted |= {capsule.key: capsule for capsule in capsules_for(state, after, module, own, batch)}
        _check_count(wanted)
    if is_retimed or _standing(before) != _standing(after):
        # Written again, so that the scheduler takes up the new terms. What is running goes on.
        wanted = {key: replace(capsule) for key, capsule in wanted.items()}
    if after.mission.gang and any(capsule.pending for capsule in wanted.values()):
        changed = Why(Reason.GANG_CHANGED, "its gang changed")
        wanted |= {key: unplaced(each, changed) for key, each in wanted.items() if each.holds_room}
    return differences(existing, wanted)


def requeued(state: State, admitted: AdmittedMission) -> list[Event]:
    """Writes the Mission and its Pending capsules again, so that the scheduler sees whether they are held."""
    return [Event(admitted), *(Event(each) for each in state.capsules_of(admitted.key).values() if each.pending)]


def first_capsules(state: State, admitted: AdmittedMission, batch: int) -> list[Capsule]:
    """The capsules that a Mission starts with. Of an array that is its first task."""
    capsules: list[Capsule] = []
    for module in admitted.modules:
        capsules += _new_capsules(state, admitted, module, (), module.least_replicas, batch)
        _check_count(capsules)
    return capsules


def with_outgoing(state: State, before: AdmittedMission, after: AdmittedMission) -> AdmittedMission:
    """With the earlier revisions that are serving on real machines, which a rollout replaces a few at a time."""
    if after.mission.gang:
        return after
    modules = {module.name: module for module in after.modules}
    outgoing: dict[tuple[str, int], Revision] = {}
    for capsule in state.capsules_of(after.key).values():
        if capsule.revision == after.revision(capsule.module) or not capsule.holds_room:
            continue
        old, new = before.module_of(capsule), modules.get(capsule.module)
        serving = state.nodes[capsule.node].agent and old.runs and not old.is_job
        if serving and new and not new.is_job and new.per_node == old.per_node:
            outgoing[old.name, capsule.revision] = Revision(number=capsule.revision, module=old)
    return replace(after, outgoing=tuple(outgoing.values()))


def differences(existing: Mapping[CapsuleKey, Capsule], wanted: Mapping[CapsuleKey, Capsule]) -> list[Event]:
    """The events that turn the existing capsules into the wanted ones."""
    gone = [Event(capsule, deleted=True) for key, capsule in existing.items() if key not in wanted]
    return gone + [Event(capsule) for key, capsule in wanted.items() if capsule is not existing.get(key)]


def covers(module: Module, node: Node) -> bool:
    """Whether a per-node Module belongs on the node."""
    if module.node_name and module.node_name != node.name:
        return False
    return not module.objection(node.all_labels, node.taints, node.gpu_model)


def free_slots(state: State, module: Module, taken: Collection[Capsule]) -> Iterable[str]:
    used = {capsule.slot for capsule in taken} if taken else ()
    if module.per_node:
        return (name for name, node in state.nodes.items() if name not in used and covers(module, node))
    if module.array:
        return map(str, lowest_indexes(module.indexes, 1))
    ordinals = range(module.completions) if module.completions else itertools.count()
    return itertools.filterfalse(used.__contains__, map(str, ordinals)) if used else map(str, ordinals)


def capsules_for(state: State, after: AdmittedMission, module: Module, own: list[Capsule], batch: int) -> list[Capsule]:
    """Those that a Module is to have, given those that it has."""
    kept = [each for each in own if each.revision == after.revision(module.name)]
    if module.array:  # Tasks that have started go on, even if fewer are now to run at once. A controller makes more.
        kept = [each for each in kept if module.indexes >> int(each.slot) & 1]
        spare = max(module.replicas - sum(each.holds_room for each in kept), 0)
        beyond = [each.key for each in kept if each.pending and not each.unaccounted][spare:]
        return [each for each in kept if each.key not in beyond]
    done: list[Capsule] = []
    if module.completions:
        kept = [each for each in kept if int(each.slot) < module.completions]
        done, kept = [each for each in kept if each.finished], [each for each in kept if not each.finished]
    drained = [each for each in kept if is_drained(state, after, each)]  # They go as their replacements get ready.
    if module.is_job and not module.per_node:
        kept = sorted(kept, key=lambda capsule: (capsule.pending, int(capsule.slot)))
        kept = [each for at, each in enumerate(kept) if at < module.replicas or each.state is CapsuleState.SUCCEEDED]
    elif not module.per_node:
        staying = [each for each in kept if not is_drained(state, after, each)] if drained else kept
        surplus = {each.key for each in Disruptions(state, after).surplus(module, staying)}
        kept = [each for each in kept if each.key not in surplus]
    if outgoing := {each.number for each in after.outgoing if each.module.name == module.name}:
        return kept + [each for each in own if each.revision in outgoing and not each.finished]
    missing = max(module.replicas - len(kept), 0)
    return done + kept + _new_capsules(state, after, module, done + kept, missing, batch)


def _new_capsules(
    state: State, admitted: AdmittedMission, module: Module, taken: Collection[Capsule], missing: int, batch: int
) -> list[Capsule]:
    slots = itertools.islice(free_slots(state, module, taken), None if module.per_node else missing)
    return [new_capsule(admitted, module, slot, batch, state.now_s) for slot in slots]


def _check_count(capsules: Sized) -> None:
    if len(capsules) > limits.CAPSULES_PER_MISSION:
        raise refused(Cause.CONFLICT, f"a Mission may have {limits.CAPSULES_PER_MISSION:,} capsules at most")


def _standing(admitted: AdmittedMission) -> object:
    return admitted.priority, admitted.preempts, admitted.mission.gang, admitted.is_held, admitted.user
