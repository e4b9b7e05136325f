"""Settles a Mission's defaults, priority, revisions and dependencies, and what a change to it carries over."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from constellation.core.changes.bounds import check_kinds
from constellation.core.changes.endings import has_ended
from constellation.core.changes.lookup import check_not_moving, current_mission
from constellation.core.ledger.quota import hard_limits
from constellation.core.ledger.state import State
from orbit_api.model.admission import check_stated, within_ranges
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.policy import BUILT_IN_PRIORITIES
from orbit_api.model.proposals import Cause, refused
from orbit_api.model.reasons import Why
from orbit_api.model.records import AdmittedMission, PrunedTasks, Revision
from orbit_api.model.services import ServiceVersion
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import FrozenMap, Labels
from orbit_api.primitives.memory import bounded_cache


class Author(NamedTuple):
    """Who sends a Mission: by their own word, and by their certificate or account. An operator is no team."""

    login: str = ""
    verified: str = ""
    is_team: bool = False

    @classmethod
    def of(cls, admitted: AdmittedMission) -> "Author":
        return cls(admitted.submitted_by, admitted.verified_user, admitted.by_team)


def admit_new(state: State, mission: Mission, index: int, author: Author) -> AdmittedMission:
    admitted = _admit(state, mission, None, index, author)
    if not mission.is_batch:
        return admitted
    check_dependencies(state, mission.key, mission.dependencies)
    return replace(
        admitted,
        deferred=bool(mission.dependencies) or (mission.waits_for_quota and not mission.schedule),
        awaits=mission.dependencies,
        queued_s=state.now_s,
        scheduled_s=state.now_s if mission.schedule else 0.0,
        may_move=mission.movable,
    )


def admit_change(
    state: State, before: AdmittedMission, mission: Mission, index: int, author: Author
) -> AdmittedMission:
    """Whoever changes what it runs takes it over, or a teammate could have code run under its user's account."""
    after = _admit(state, mission, before, index, author)
    is_redefined, was = _definitions(after) != _definitions(before), before.mission
    if not is_redefined:
        after = replace(
            after, submitted_by=before.submitted_by, verified_user=before.verified_user, by_team=before.by_team
        )
    deferred, awaits = _still_awaited(state, before, mission, is_redefined=is_redefined)
    indexes, is_rescheduled = after.modules[0].indexes, _times(mission) != _times(was)
    keeps_tasks = not is_redefined and not mission.schedule
    stopped = Why() if is_redefined or is_rescheduled else before.why_stopped
    is_resumed = mission.deadline_s and not was.deadline_s
    queued_now_s = state.now_s if mission.is_batch else 0.0
    return replace(
        after,
        first_version=before.created,
        earlier_users=_earlier_users(before, after),
        deferred=deferred,
        awaits=awaits,
        queued_s=queued_now_s if is_redefined or is_resumed else before.queued_s or queued_now_s,
        stop_reason=stopped.text,
        stop_reason_code=stopped.code,
        pruned=PrunedTasks.of(*(each & indexes for each in before.pruned_indexes)) if keeps_tasks else None,
        scheduled_s=max(before.scheduled_s, state.now_s) if is_rescheduled else before.scheduled_s,
        scheduled_by=before.scheduled_by,
        passed_from_s=before.passed_from_s,
        passed_to_s=before.passed_to_s,
        attempts=after.attempts if is_redefined else before.attempts,
        may_move=mission.movable and (before.may_move or _is_untouched(state, before)),
        may_have_moved=before.may_have_moved,
        moved_from=before.moved_from,
        handover_id=before.handover_id,
        past_versions=_past_versions(state, before, mission) if is_redefined else before.past_versions,
    )


def _past_versions(state: State, before: AdmittedMission, mission: Mission) -> tuple[ServiceVersion, ...]:
    """A version that comes back is listed only under its new number."""
    if mission.is_job or before.mission.is_job:
        return ()

    def comes_back(version: ServiceVersion) -> bool:
        pairs = zip(version.modules, mission.modules, strict=True)
        return len(version.modules) == len(mission.modules) and all(old.same_capsules(new) for old, new in pairs)

    earlier = [each for each in before.past_versions if not comes_back(each)]
    versions = [*earlier, replace(before.current_version, replaced_s=state.now_s)][-limits.PAST_VERSIONS :]
    while versions[1:] and sum(m.footprint for each in versions for m in each.modules) > limits.PAST_VERSION_BYTES:
        del versions[0]
    return tuple(versions)


def _is_untouched(state: State, admitted: AdmittedMission) -> bool:
    """Whether it has only waited since it came. A capsule that was taken off a node has a reason."""
    capsules = state.capsules_of(admitted.key).values()
    return not (admitted.first_version or admitted.pruned) and all(
        each.pending and not each.reason for each in capsules
    )


def _earlier_users(before: AdmittedMission, after: AdmittedMission) -> Labels:
    known = [(each.module.name, each.number) for each in before.outgoing] + list(_definitions(before).items())
    users = {f"{module}/{number}": before.verified_user_of(module, number) for module, number in known}
    return Labels({key: user for key, user in users.items() if user != after.verified_user})


def _still_awaited(
    state: State, before: AdmittedMission, mission: Mission, *, is_redefined: bool
) -> tuple[bool, tuple[str, ...]]:
    """Whether the changed Mission is deferred, and for which dependencies. A job that runs afresh waits afresh."""
    was, key = before.mission, mission.key
    if key in state.dependents and (mission.schedule or not mission.is_job):
        raise refused(Cause.CONFLICT, f"it would never end, and {min(state.dependents[key]).name} waits for that")
    starts_afresh = bool(mission.dependencies) and mission.is_job and (is_redefined or was.schedule is not None)
    added = [each for each in mission.dependencies if each not in was.dependencies]
    check_dependencies(state, key, added)
    waits_for_added = bool(added) and not starts_afresh and not has_ended(state, before)
    if waits_for_added and (before.pruned or not all(each.pending for each in state.capsules_of(key).values())):
        raise refused(Cause.CONFLICT, f"it has started, so it cannot wait for {added[0]}; delete it first")
    met = () if starts_afresh else set(was.dependencies) - set(before.awaits)
    deferred = starts_afresh or waits_for_added or (before.deferred and not mission.schedule)
    awaits = tuple(each for each in mission.dependencies if deferred and each not in met)
    if awaits != before.awaits or is_redefined or starts_afresh:
        check_dependencies(state, key, awaits)
    return deferred, awaits


def retimed(state: State, before: AdmittedMission, mission: Mission) -> AdmittedMission:
    """`before`, with the Mission's time limit in each Module whose capsules differ in nothing else, and so go on."""
    wanted, ranges = (
        {each.name: each for each in mission.modules},
        tuple(state.limit_ranges.get(mission.team, {}).values()),
    )
    declared, admitted = list(before.mission.modules), list(before.modules)
    for position, old in enumerate(before.mission.modules):
        new = wanted.get(old.name, old)
        if new.time_limit_s == old.time_limit_s:
            continue
        if (alike := replace(old, time_limit_s=new.time_limit_s)).same_capsules(new):
            limit_s = (within_ranges(new, ranges) if ranges else new).time_limit_s
            declared[position], admitted[position] = alike, replace(admitted[position], time_limit_s=limit_s)
    if tuple(declared) == before.mission.modules:
        return before
    return replace(before, mission=replace(before.mission, modules=tuple(declared)), defaulted=tuple(admitted))


def check_dependencies(state: State, key: MissionKey, names: Sequence[str]) -> None:
    """Each must be here, must be able to end, and must not itself be waiting for this Mission."""
    for name in names:
        if (other := current_mission(state, MissionKey(key.team, name), None)) is None:
            cause = f"it is to run after {name}, and team {key.team} has no Mission of that name in this Constellation"
            raise refused(Cause.NOT_FOUND, cause)
        check_not_moving(other)
        if other.mission.schedule or not other.mission.is_job:
            kind = "has a schedule" if other.mission.schedule else "is a service"
            raise refused(Cause.CONFLICT, f"it is to run after {name}, which {kind} and so never ends")
    behind, unvisited = {key}, [key]
    while unvisited and names:
        found = state.dependents.get(unvisited.pop(), {}).keys() - behind
        behind |= found
        unvisited += found
    if rival := next((each for each in names if (key.team, each) in behind), None):
        raise refused(Cause.CONFLICT, f"it is to run after {rival}, which waits for it: that is a cycle")


def _definitions(admitted: AdmittedMission) -> dict[str, int]:
    return {each.name: admitted.revision(each.name) for each in admitted.modules}


def _times(mission: Mission) -> object:
    return mission.schedule and (mission.schedule.cron, mission.schedule.time_zone)


def _admit(
    state: State, mission: Mission, before: AdmittedMission | None, index: int, author: Author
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
            admitted = _from_team(admitted) if author.is_team else admitted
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
        submitted_by=author.login,
        verified_user=author.verified,
        by_team=author.is_team,
    )
    return replace(admitted_mission, revisions=_revisions(before, modules, index)) if before else admitted_mission


@bounded_cache(1024)
def _from_team(module: Module) -> Module:
    return replace(module, from_team=True)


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
