"""Changes to Missions. Each is atomic: the Mission and all of its capsules, or nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct, structs

from constellation.core.changes.admission import admit_change, admit_new, retimed
from constellation.core.changes.bounds import check_new_mission, check_room
from constellation.core.changes.capsules import Placement, new_capsule, placed
from constellation.core.changes.conditions import told_of_end
from constellation.core.changes.disruptions import Disruptions
from constellation.core.changes.endings import has_ended, has_succeeded, unstarted_record
from constellation.core.changes.lookup import check_not_moving, current_mission, existing_mission
from constellation.core.changes.replicas import capsule_writes, covers, first_capsules, with_outgoing
from constellation.core.ledger.change import UNCHANGED, Decision, together
from constellation.core.ledger.quota import check_could_ever_start, check_quota
from constellation.core.ledger.records import Author, IdOffset, StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from constellation.core.ledger.templates import Template
from orbit_api.model.advice import command_for
from orbit_api.model.job_options import PrivateEnvironment
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Mission, Module, with_environment
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import cancelled
from orbit_api.model.scaling import is_scalable
from orbit_api.model.services import RESTARTED_AT
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import Labels


class PutMission(Struct, frozen=True, gc=False):
    """Creates or changes a Mission. With `placements`, a new Mission is admitted and placed in one commit.

    A Mission that `returns` by a move may reuse its name, despite the note that it left here.
    """

    mission: Mission
    batch: int
    if_version: int | None = None
    placements: Sequence[Placement] = ()
    author: Author = Author()
    scheduled_by: str = ""
    returns: bool = False

    def decide(self, state: State, index: int) -> Decision:
        before = self._current(state)
        if before:
            was = before.mission
            mission = _with_restarts(_with_autoscaled_counts(state, self.mission, was), was)
            # Any change reruns an ended job, unless the job is an array or the sender expected it to be running.
            starts_afresh = self.if_version is None and before.key not in state.arrays and has_ended(state, before)
            return change_mission(state, index, before, mission, self.batch, self.author, retimes=not starts_afresh)
        admitted, capsules = self._new(state, index)
        if self.placements:
            if Counter(each.capsule for each in self.placements) != Counter(
                each for one in capsules for each in one.singles()
            ):
                raise refused(Cause.CONFLICT, f"the placements are not for the capsules of {self.mission.name}")
            capsules = list(placed(state, index, self.placements, admitted.module_of))
            admitted = admitted.but(may_move=False, deferred=False) if self.mission.movable else admitted
        elif admitted.template.is_batch and _starts_later(admitted):
            capsules = []
        writes: list[Write] = [Write(admitted), *map(Write, capsules)]
        if admitted.task_ids:
            writes.append(Write(IdOffset(admitted.id_offset + admitted.task_ids)))
        return Decision(Effect.CREATED, writes)

    def preview(self, state: State, index: int) -> tuple[StoredMission, list[StoredCapsule]]:
        """A new Mission as it would be admitted, and its first capsules, for the scheduler to plan. Raises Refused."""
        self._current(state)
        admitted, capsules = self._new(state, index)
        check_quota(state, [Write(admitted), *map(Write, () if _starts_later(admitted) else capsules)])
        return admitted, [each for record in capsules for each in record.singles()]

    def _current(self, state: State) -> StoredMission | None:
        if self.returns and self.mission.key in state.moved:
            return None
        return current_mission(state, self.mission.key, self.if_version)

    def _new(self, state: State, index: int) -> tuple[StoredMission, list[StoredCapsule]]:
        admitted = admit_new(state, self.mission, index, self.author)
        if self.scheduled_by:
            admitted = admitted.but(scheduled_by=self.scheduled_by)
        capsules = first_capsules(state, admitted, self.batch)
        check_new_mission(state, self.mission.team, capsules)
        if admitted.template.is_batch and _starts_later(admitted):
            check_could_ever_start(state, self.mission.team, capsules)
        return admitted, capsules


@dataclass(frozen=True, slots=True)
class Scale:
    key: MissionKey
    module: str
    replicas: int
    if_version: int | None = None

    def decide(self, state: State, index: int) -> Decision:
        before = existing_mission(state, self.key, self.if_version)
        mission = before.mission
        if before.stop_reason:
            raise refused(
                Cause.CONFLICT,
                f"it has been stopped ({before.stop_reason}); {command_for('retry', self.key)} starts it again",
            )
        names = [module.name for module in mission.modules]
        name = self.module or (names[0] if len(names) == 1 else "")
        if name not in names:
            raise refused(Cause.NOT_FOUND, f"name one of the Modules of {mission.name}: {', '.join(names)}")
        if mission.modules[names.index(name)].per_node:
            raise refused(Cause.CONFLICT, f"Module {name} has one capsule on each node, and cannot be scaled")
        modules = tuple(replace(m, replicas=self.replicas) if m.name == name else m for m in mission.modules)
        return change_mission(state, index, before, replace(mission, modules=modules), index, Author.of(before))


@dataclass(frozen=True, slots=True)
class SetHeld:
    key: MissionKey
    held: bool

    def decide(self, state: State, index: int) -> Decision:
        before = existing_mission(state, self.key)
        if self.held and has_ended(state, before):
            raise refused(Cause.CONFLICT, f"Mission {self.key} has ended, so nothing of it waits")
        return change_mission(state, index, before, replace(before.mission, held=self.held), index, Author.of(before))


@dataclass(frozen=True, slots=True)
class DeleteMission:
    """Deletes a Mission and the runs that its schedule has made."""

    key: MissionKey
    if_version: int | None = None
    is_expiry: bool = False

    def decide(self, state: State, index: int) -> Decision:
        check_not_moving(admitted := existing_mission(state, self.key, self.if_version))
        going = [*(state.missions[each] for each in state.scheduled_runs.get(self.key, ())), admitted]
        verdicts = {each.key: has_succeeded(state, each) for each in going if each.key in state.dependents}
        told = told_of_end(state, index, verdicts, {each for key in verdicts for each in state.dependents[key]})
        deleted = together(Effect.DELETED, [told, *(_deleted(state, index, each) for each in going)])
        return structs.replace(deleted, is_expiry=self.is_expiry)


@dataclass(frozen=True, slots=True)
class PinImages:
    """Pins the digests of a Mission's images, so that all its capsules run the same images. The first digest wins."""

    key: MissionKey
    digests: Labels

    def decide(self, state: State, index: int) -> Decision:
        admitted = existing_mission(state, self.key)
        pinned = _with_pins(admitted, self.digests | admitted.images)
        return UNCHANGED if pinned.images == admitted.images else Decision(Effect.CHANGED, [Write(pinned)])


@dataclass(frozen=True, slots=True)
class Reseal:
    """Stores a Mission's private environment sealed with another key. Nothing else changes, not even the version."""

    key: MissionKey
    environment: PrivateEnvironment

    def decide(self, state: State, index: int) -> Decision:
        admitted = existing_mission(state, self.key)
        template = Template.of(with_environment(admitted.mission, self.environment))
        return Decision(Effect.CHANGED, [Write(admitted.but(template=template))])


@dataclass(frozen=True, slots=True)
class CoverNode:
    """Gives a node the capsules of a Mission's per-node Modules that it should have, and no others."""

    key: MissionKey
    node: str

    def decide(self, state: State, index: int) -> Decision:
        admitted, node = existing_mission(state, self.key), state.nodes.get(self.node)
        writes = []
        for module in (
            () if admitted.deferred or admitted.stop_reason or admitted.template.schedule else admitted.modules
        ):
            if not module.per_node:
                continue
            capsule = state.capsule(CapsuleKey(*self.key, module.name, self.node))
            if node and not capsule and covers(module, node):
                writes.append(Write(new_capsule(admitted, module, self.node, index, state.now_s)))
            elif capsule and not (node and _may_stay(capsule, admitted.module_of(capsule), node)):
                writes.append(Write(capsule, deleted=True))
        return Decision(Effect.CHANGED, writes) if writes else UNCHANGED


def _starts_later(admitted: StoredMission) -> bool:
    """Whether a controller creates the Mission's capsules later, in which case the Mission waits for quota."""
    return bool(admitted.deferred or admitted.template.schedule or admitted.template.modules[0].array)


def _deleted(state: State, index: int, admitted: StoredMission) -> Decision:
    capsules = [Write(capsule, deleted=True) for capsule in state.records_of(admitted.key).values()]
    unstarted = unstarted_record(state, index, admitted, cancelled("its Mission was deleted"))
    return Decision(Effect.DELETED, [*capsules, Write(admitted, deleted=True)], unstarted)


def change_mission(
    state: State,
    index: int,
    before: StoredMission,
    mission: Mission,
    batch: int,
    author: Author,
    *,
    retimes: bool = False,
) -> Decision:
    """Makes an admitted Mission into `mission`, and starts a rollout if its services are running."""
    if before.template == Template.of(mission):
        return UNCHANGED
    check_not_moving(before)
    _check_no_firm_budget_is_bypassed(state, before, mission)
    is_retimed = (basis := retimed(state, before, mission) if retimes else before) is not before
    after = admit_change(state, basis, mission, index, author)
    if after.stop_reason:
        return Decision(Effect.CHANGED, [Write(_with_pins(after, before.images))])
    writes: list[Write] = [Write(after), *capsule_writes(state, basis, after, batch, is_retimed=is_retimed)]
    check_room(state.capsule_count, _capsules_added(state, writes), limits.CAPSULES, "capsules")
    if (rolling := with_outgoing(state, basis, after)).outgoing:
        check_quota(state, writes)  # Checks the end state, so that a rollout that cannot finish never starts.
        writes = [Write(after := rolling), *capsule_writes(state, basis, rolling, batch, is_retimed=is_retimed)]
    if before.images:
        writes[0] = Write(_with_pins(after, before.images))
    return Decision(Effect.CHANGED, writes)


def _check_no_firm_budget_is_bypassed(state: State, before: StoredMission, mission: Mission) -> None:
    """Refuses to rename a Module or toggle `per_node` against a firm budget, as neither can be rolled out."""
    was, now = (
        {(each.name, each.per_node) for each in m.modules if not each.is_job} for m in (before.mission, mission)
    )
    if (gone := {name for name, _ in was - now}) and now - was:
        going = (each for each in state.records_of(before.key).values() if each.module in gone)
        for capsule, budget in Disruptions(state).breaches(going):
            if budget.firm:
                cause = f"that would stop all of Module {capsule.module} at once, against {budget.name}"
                raise refused(Cause.CONFLICT, f"{cause}; add the new Module beside it, and then take this one out")


def _with_pins(admitted: StoredMission, digests: Mapping[str, str]) -> StoredMission:
    modules = (*admitted.modules, *(each.module for each in admitted.outgoing))
    images = sorted({image for module in modules for image in module.images} & digests.keys())
    return admitted.but(images=Labels({image: digests[image] for image in images}))


def _capsules_added(state: State, writes: Sequence[Write]) -> int:
    def added(write: Write[StoredCapsule]) -> int:
        capsule, before = write.record, state.record_for(write.record.key)
        return capsule.count * (not write.deleted) - (before.shared_with(capsule) if before else 0)

    return sum(added(each) for each in writes if type(each.record) is StoredCapsule)


def _with_autoscaled_counts(state: State, mission: Mission, before: Mission) -> Mission:
    """The Mission with the current counts of its autoscaled Modules, so that applying a file does not reset them."""
    scaled = [each.module_in(before) for each in state.autoscalers_of(mission.key)]
    counts = {
        module.name: module.replicas for module in scaled if module and module.replicas and is_scalable(before, module)
    }
    modules = [
        replace(each, replicas=counts[each.name]) if each.name in counts and is_scalable(mission, each) else each
        for each in mission.modules
    ]
    return replace(mission, modules=tuple(modules)) if counts else mission


def _with_restarts(mission: Mission, before: Mission) -> Mission:
    """The Mission with the marks of its last restart, so that applying a file does not restart it again."""
    marks = {each.name: {RESTARTED_AT: mark} for each in before.modules if (mark := each.annotations.get(RESTARTED_AT))}
    modules = (replace(m, annotations=Labels({**marks.get(m.name, {}), **m.annotations})) for m in mission.modules)
    return replace(mission, modules=tuple(modules)) if marks else mission


def _may_stay(capsule: StoredCapsule, module: Module, node: Node) -> bool:
    """Whether a per-node capsule still belongs on its node. A later NoSchedule taint does not move it once placed."""
    return covers(module, node) if capsule.pending else module.selects(node.all_labels)
