"""Changes to Missions. Each is atomic: the Mission and all of its capsules, or nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from constellation.core.ledger.bounds import check_kinds, check_room, check_team
from constellation.core.ledger.capsules import Placement, new_capsule, placed
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.quota import check_quota, hard_limits
from constellation.core.ledger.replicas import capsule_events, covers, first_capsules, with_outgoing
from constellation.core.ledger.state import State
from orbit_api import limits
from orbit_api.frozen import FrozenMap, Labels
from orbit_api.model.admission import check_stated, within_ranges
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.node import Node
from orbit_api.model.policy import BUILT_IN_PRIORITIES
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.records import AdmittedMission, Capsule, Event, Revision
from orbit_api.model.scaling import is_scalable


@dataclass(frozen=True, slots=True)
class PutMission:
    """Creates or changes a Mission. With `placements`, a new one is admitted only together with them."""

    mission: Mission
    batch: int
    if_version: int | None = None
    placements: Sequence[Placement] = ()
    submitted_by: str = ""

    def decide(self, state: State, index: int) -> Decision:
        before = _current(state, self.mission.key, self.if_version)
        if before:
            return _change(
                state, index, before, _with_autoscaled_counts(state, self.mission, before.mission), self.batch
            )
        admitted, capsules = self._new(state, index)
        if self.placements:
            if Counter(each.capsule for each in self.placements) != Counter(capsules):
                raise refused(Cause.CONFLICT, f"the placements are not for the capsules of {self.mission.name}")
            capsules = list(placed(state, index, self.placements, admitted.module_of))
        return Decision(Effect.CREATED, [Event(admitted), *map(Event, capsules)])

    def preview(self, state: State, index: int) -> tuple[AdmittedMission, list[Capsule]]:
        """A new Mission as it would be admitted, and its capsules, for the scheduler to plan. Raises Refused."""
        _current(state, self.mission.key, self.if_version)
        admitted, capsules = self._new(state, index)
        check_quota(state, [Event(admitted), *map(Event, capsules)])
        return admitted, capsules

    def _new(self, state: State, index: int) -> tuple[AdmittedMission, list[Capsule]]:
        admitted = _admit(state, self.mission, None, index, self.submitted_by)
        capsules = first_capsules(state, admitted, self.batch)
        check_team(state.charged, self.mission.team)
        check_room(len(state.missions), 1, limits.MISSIONS, "Missions")
        check_room(state.capsule_count, len(capsules), limits.CAPSULES, "capsules")
        return admitted, capsules


@dataclass(frozen=True, slots=True)
class Scale:
    key: MissionKey
    module: str
    replicas: int
    if_version: int | None = None

    def decide(self, state: State, index: int) -> Decision:
        before = _existing(state, self.key, self.if_version)
        mission = before.mission
        names = [module.name for module in mission.modules]
        name = self.module or (names[0] if len(names) == 1 else "")
        if name not in names:
            raise refused(Cause.NOT_FOUND, f"name one of the Modules of {mission.name}: {', '.join(names)}")
        if mission.modules[names.index(name)].per_node:
            raise refused(Cause.CONFLICT, f"Module {name} has one capsule on each node, and cannot be scaled")
        modules = tuple(replace(m, replicas=self.replicas) if m.name == name else m for m in mission.modules)
        return _change(state, index, before, replace(mission, modules=modules), batch=index)


@dataclass(frozen=True, slots=True)
class DeleteMission:
    key: MissionKey
    if_version: int | None = None

    def decide(self, state: State, index: int) -> Decision:
        admitted = _existing(state, self.key, self.if_version)
        capsules = [Event(capsule, deleted=True) for capsule in state.capsules_of(self.key).values()]
        return Decision(Effect.DELETED, [*capsules, Event(admitted, deleted=True)])


@dataclass(frozen=True, slots=True)
class PinImages:
    """Settles the digests of a Mission's images, so that all of its capsules run the same. The first one counts."""

    key: MissionKey
    digests: Labels

    def decide(self, state: State, index: int) -> Decision:
        admitted = _existing(state, self.key, None)
        pinned = _with_pins(admitted, self.digests | admitted.images)
        return UNCHANGED if pinned.images == admitted.images else Decision(Effect.CHANGED, [Event(pinned)])


@dataclass(frozen=True, slots=True)
class CoverNode:
    """Gives a node the capsules of a Mission's per-node Modules that it should have, and no others."""

    key: MissionKey
    node: str

    def decide(self, state: State, index: int) -> Decision:
        admitted, node = _existing(state, self.key, None), state.nodes.get(self.node)
        events = []
        for module in admitted.modules:
            if not module.per_node:
                continue
            capsule = state.capsule(CapsuleKey(*self.key, module.name, self.node))
            if node and not capsule and covers(module, node):
                events.append(Event(new_capsule(admitted, module, self.node, index, state.now_s)))
            elif capsule and not (node and _may_stay(capsule, admitted.module_of(capsule), node)):
                events.append(Event(capsule, deleted=True))
        return Decision(Effect.CHANGED, events) if events else UNCHANGED


def _change(state: State, index: int, before: AdmittedMission, mission: Mission, batch: int) -> Decision:
    if before.mission == mission:
        return UNCHANGED
    after = _admit(state, mission, before, index, before.submitted_by)
    events = [Event(after), *capsule_events(state, before, after, batch)]
    check_room(state.capsule_count, _capsules_added(state, events), limits.CAPSULES, "capsules")
    if (rolling := with_outgoing(state, before, after)).outgoing:
        check_quota(state, events)  # Where the rollout ends, so that one which cannot finish never starts.
        events = [Event(after := rolling), *capsule_events(state, before, rolling, batch)]
    if before.images:
        events[0] = Event(_with_pins(after, before.images))
    return Decision(Effect.CHANGED, events)


def _with_pins(admitted: AdmittedMission, digests: Mapping[str, str]) -> AdmittedMission:
    modules = (*admitted.modules, *(each.module for each in admitted.outgoing))
    images = sorted({image for module in modules for image in module.images} & digests.keys())
    return replace(admitted, images=Labels({image: digests[image] for image in images}))


def _capsules_added(state: State, events: Sequence[Event]) -> int:
    return sum(
        -1 if event.deleted else state.capsule(event.record.key) is None
        for event in events
        if isinstance(event.record, Capsule)
    )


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


def _may_stay(capsule: Capsule, module: Module, node: Node) -> bool:
    """Whether a per-node capsule still belongs on its node. A later NoSchedule taint does not move a placed one."""
    return covers(module, node) if capsule.pending else module.selects(node.all_labels)


def _current(state: State, key: MissionKey, if_version: int | None) -> AdmittedMission | None:
    current = state.missions.get(key)
    version = current.version if current else 0
    if if_version is not None and if_version != version:
        found = f"is at version {version}" if current else "does not exist"
        raise refused(Cause.CONFLICT, f"Mission {key} {found}; version {if_version} was expected")
    return current


def _existing(state: State, key: MissionKey, if_version: int | None) -> AdmittedMission:
    if current := _current(state, key, if_version):
        return current
    raise refused(Cause.NOT_FOUND, f"there is no Mission {key.name} in team {key.team}")


def _admit(
    state: State, mission: Mission, before: AdmittedMission | None, index: int, submitted_by: str
) -> AdmittedMission:
    """Settles a Mission's defaults and priority. Those of an earlier admission stay, so scaling replaces no capsule."""
    ranges = tuple(state.limit_ranges.get(mission.team, {}).values())
    declared_before = {module.name: module for module in before.mission.modules} if before else {}
    modules = []
    for module in mission.modules:
        old = declared_before.get(module.name)
        if before and old and old.same_capsules(module):
            admitted = before.module(module.name).counted_as(module)
            grows = module.replicas > old.replicas
            if grows and ranges:
                within_ranges(admitted, ranges)
        else:
            admitted, grows = within_ranges(module, ranges) if ranges else module, True
            check_kinds(admitted)
        if grows and mission.team in state.quotas:
            check_stated(admitted, mission.team, hard_limits(state, mission.team))
        modules.append(admitted)
    settled = before and _terms(before.mission) == _terms(mission)
    priority, preempts = (before.priority, before.preempts) if before and settled else priority_of(state, mission)
    defaulted = () if tuple(modules) == mission.modules else tuple(modules)
    admitted_mission = AdmittedMission(
        mission=mission,
        version=index,
        priority=priority,
        preempts=preempts,
        defaulted=defaulted,
        submitted_by=submitted_by,
    )
    return replace(admitted_mission, revisions=_revisions(before, modules, index)) if before else admitted_mission


def _terms(mission: Mission) -> object:
    return mission.priority_class, mission.priority, mission.preempts


def _revisions(before: AdmittedMission, modules: Sequence[Module], index: int) -> FrozenMap[int]:
    """Each Module's revision number. Going back to a definition that still runs reuses its number and capsules."""
    known = [*before.outgoing, *(Revision(number=before.revision(each.name), module=each) for each in before.modules)]
    numbers = {
        module.name: next(
            (each.number for each in known if each.module.name == module.name and each.module.same_capsules(module)),
            index,
        )
        for module in modules
    }
    return FrozenMap({name: number for name, number in numbers.items() if number})


def priority_of(state: State, mission: Mission) -> tuple[int, bool]:
    """The priority that it would be admitted with, and whether it preempts. Raises Refused."""
    name = mission.priority_class
    if name:
        found = state.priority_classes.get(name)
        if not found and name not in BUILT_IN_PRIORITIES and mission.priority is None:
            raise refused(Cause.NOT_FOUND, f"there is no PriorityClass {name}")
    else:
        found = next(filter(attrgetter("global_default"), state.priority_classes.values()), None)
    value, preempts = (found.value, found.preempts) if found else (BUILT_IN_PRIORITIES.get(name, 0), True)
    return (
        value if mission.priority is None else mission.priority,
        preempts if mission.preempts is None else mission.preempts,
    )
