"""Decides a Mission's defaults, priority, revisions and dependencies, and what carries over when it is changed."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from constellation.core.changes.bounds import check_kinds
from constellation.core.changes.conditions import check_conditions, namesakes
from constellation.core.changes.endings import has_ended
from constellation.core.changes.lookup import check_not_moving, current_mission
from constellation.core.changes.node_needs import for_these_nodes
from constellation.core.ledger.quota import hard_limits
from constellation.core.ledger.records import Author, StoredMission
from constellation.core.ledger.state import State
from constellation.core.ledger.templates import Template
from orbit_api.model.admission import check_stated, within_ranges
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.policy import BUILT_IN_PRIORITIES, LimitRange
from orbit_api.model.proposals import Cause, refused
from orbit_api.model.reasons import Why
from orbit_api.model.records import PrunedTasks, Revision
from orbit_api.model.services import ServiceVersion
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import FrozenMap, Labels
from orbit_api.primitives.memory import bounded_cache


def admit_new(state: State, mission: Mission, index: int, author: Author) -> StoredMission:
    admitted = _admit(state, mission, None, index, author)
    if not admitted.template.is_batch:
        return admitted
    check_dependencies(state, mission.key, mission.dependencies)
    check_conditions(state, mission)
    awaits = tuple(dict.fromkeys((*mission.dependencies, *namesakes(state, admitted))))
    begin_s = mission.job.begin_s if mission.job and mission.job.begin_s > state.now_s else 0.0
    return admitted.but(
        deferred=bool(awaits or begin_s) or (mission.waits_for_quota and not mission.schedule),
        awaits=awaits,
        not_before_s=begin_s,
        task_ids=mission.modules[0].indexes.bit_length(),
        submitted_s=state.now_s,
        queued_s=state.now_s,
        scheduled_s=state.now_s if mission.schedule else 0.0,
        may_move=mission.movable,
    )


def admit_change(state: State, before: StoredMission, mission: Mission, index: int, author: Author) -> StoredMission:
    """Admits a changed Mission.

    Whoever changes what a Mission runs becomes its user. Otherwise a teammate could run code under the original user's
    account.
    """
    after = _admit(state, mission, before, index, author)
    is_redefined, was = _definitions(after) != _definitions(before), before.mission
    if not is_redefined:
        after = after.but(submitted_by=before.submitted_by, verified_user=before.verified_user, by_team=before.by_team)
    deferred, awaits = _still_awaited(state, before, mission, is_redefined=is_redefined)
    check_conditions(state, mission, awaits)
    not_before_s = _not_before_s(state, before, mission, is_redefined=is_redefined)
    indexes, is_rescheduled = after.modules[0].indexes, _times(mission) != _times(was)
    keeps_tasks = not is_redefined and not mission.schedule
    stopped = Why() if is_redefined or is_rescheduled else before.why_stopped
    is_resumed = mission.deadline_s and not was.deadline_s
    queued_now_s = state.now_s if mission.is_batch else 0.0
    return after.but(
        first_version=before.created,
        earlier_users=_earlier_users(before, after),
        id_offset=before.id_offset,
        task_ids=before.task_ids,
        submitted_s=before.submitted_s,
        not_before_s=not_before_s,
        deferred=deferred or bool(not_before_s),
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


def _not_before_s(state: State, before: StoredMission, mission: Mission, *, is_redefined: bool) -> float:
    """Returns the changed Mission's earliest start. A future begin time is refused if the job has already started."""
    was_s, begin_s = (each.job.begin_s if each.job else 0.0 for each in (before.template, mission))
    if was_s == begin_s:
        return before.not_before_s
    has_started = before.pruned or not all(each.pending for each in state.records_of(before.key).values())
    if begin_s > state.now_s and has_started and not is_redefined:
        raise refused(Cause.CONFLICT, "it has started, so it cannot be given a time to begin")
    return begin_s if begin_s > state.now_s else 0.0


def _past_versions(state: State, before: StoredMission, mission: Mission) -> tuple[ServiceVersion, ...]:
    """Returns a changed service's version history. A version that is restored is listed only under its new number."""
    if mission.is_job or before.template.is_job:
        return ()

    def comes_back(version: ServiceVersion) -> bool:
        pairs = zip(version.modules, mission.modules, strict=True)
        return len(version.modules) == len(mission.modules) and all(old.same_capsules(new) for old, new in pairs)

    earlier = [each for each in before.past_versions if not comes_back(each)]
    versions = [*earlier, replace(before.current_version, replaced_s=state.now_s)][-limits.PAST_VERSIONS :]
    while versions[1:] and sum(m.footprint for each in versions for m in each.modules) > limits.PAST_VERSION_BYTES:
        del versions[0]
    return tuple(versions)


def _is_untouched(state: State, admitted: StoredMission) -> bool:
    """Whether the Mission has only waited since it was submitted. A capsule that was taken off a node has a reason."""
    capsules = state.records_of(admitted.key).values()
    return not (admitted.first_version or admitted.pruned) and all(
        each.pending and not each.reason for each in capsules
    )


def _earlier_users(before: StoredMission, after: StoredMission) -> Labels:
    known = [(each.module.name, each.number) for each in before.outgoing] + list(_definitions(before).items())
    users = {f"{module}/{number}": before.verified_user_of(module, number) for module, number in known}
    return Labels({key: user for key, user in users.items() if user != after.verified_user})


def _still_awaited(
    state: State, before: StoredMission, mission: Mission, *, is_redefined: bool
) -> tuple[bool, tuple[str, ...]]:
    """Returns whether the changed Mission is deferred, and what it awaits. A job that reruns waits again."""
    was, key = before.mission, mission.key
    if key in state.dependents and (mission.schedule or not mission.is_job):
        raise refused(Cause.CONFLICT, f"it would never end, and {min(state.dependents[key]).name} waits for that")
    starts_afresh = bool(mission.dependencies) and mission.is_job and (is_redefined or was.schedule is not None)
    added = [each for each in mission.dependencies if each not in was.dependencies]
    check_dependencies(state, key, added)
    waits_for_added = bool(added) and not starts_afresh and not has_ended(state, before)
    if waits_for_added and (before.pruned or not all(each.pending for each in state.records_of(key).values())):
        raise refused(Cause.CONFLICT, f"it has started, so it cannot wait for {added[0]}; delete it first")
    met = () if starts_afresh else set(was.dependencies) - set(before.awaits)
    deferred = starts_afresh or waits_for_added or (before.deferred and not mission.schedule)
    awaits = tuple(each for each in mission.dependencies if (deferred or each in before.awaits) and each not in met)
    if mission.job and mission.job.singleton and deferred:
        awaits += tuple(each for each in before.awaits if each not in (*was.dependencies, *awaits))
    if awaits != before.awaits or is_redefined or starts_afresh:
        check_dependencies(state, key, awaits)
    return deferred, awaits


def retimed(state: State, before: StoredMission, mission: Mission) -> StoredMission:
    """Returns `before` with the new time limit in each Module that is otherwise unchanged, so its capsules stay."""
    wanted, ranges = (
        {each.name: each for each in mission.modules},
        tuple(state.limit_ranges.get(mission.team, {}).values()),
    )
    declared, admitted = list(before.template.modules), list(before.modules)
    for position, old in enumerate(before.template.modules):
        new = wanted.get(old.name, old)
        if new.time_limit_s == old.time_limit_s:
            continue
        if (alike := replace(old, time_limit_s=new.time_limit_s)).same_capsules(new):
            limit_s = (within_ranges(new, ranges) if ranges else new).time_limit_s
            declared[position], admitted[position] = alike, replace(admitted[position], time_limit_s=limit_s)
    if tuple(declared) == before.template.modules:
        return before
    return before.but(template=Template.of(replace(before.mission, modules=tuple(declared))), defaulted=tuple(admitted))


def check_dependencies(state: State, key: MissionKey, names: Sequence[str]) -> None:
    """Refuses unless each dependency exists here, can end, and is not itself waiting for this Mission."""
    for name in names:
        if (other := current_mission(state, MissionKey(key.team, name), None)) is None:
            cause = f"it is to run after {name}, and team {key.team} has no Mission of that name in this Constellation"
            raise refused(Cause.NOT_FOUND, cause)
        check_not_moving(other)
        if other.template.schedule or not other.template.is_job:
            kind = "has a schedule" if other.template.schedule else "is a service"
            raise refused(Cause.CONFLICT, f"it is to run after {name}, which {kind} and so never ends")
    behind, unvisited = {key}, [key]
    while unvisited and names:
        found = state.dependents.get(unvisited.pop(), {}).keys() - behind
        behind |= found
        unvisited += found
    if rival := next((each for each in names if (key.team, each) in behind), None):
        raise refused(Cause.CONFLICT, f"it is to run after {rival}, which waits for it: that is a cycle")


def _definitions(admitted: StoredMission) -> dict[str, int]:
    return {each.name: admitted.revision(each.name) for each in admitted.modules}


def _times(mission: Mission) -> object:
    return mission.schedule and (mission.schedule.cron, mission.schedule.time_zone)


def _admit(state: State, mission: Mission, before: StoredMission | None, index: int, author: Author) -> StoredMission:
    """Decides a Mission's defaults and priority. Earlier decisions are kept, so that scaling replaces no capsule."""
    template, team = Template.of(mission), mission.team
    ranges = tuple(state.limit_ranges[team].values()) if team in state.limit_ranges else ()
    if before:
        modules, growing = _carried_over(before, template, ranges, author.is_team)
    else:
        modules = growing = _defaulted(template, ranges, author.is_team)
    if template.needs_settling:
        modules = for_these_nodes(state, template, modules, growing, author)
    for module in growing if team in state.quotas else ():
        check_stated(module, team, hard_limits(state, team))
    is_settled = before and _terms(before.template) == _terms(template)
    priority, preempts = (before.priority, before.preempts) if before and is_settled else priority_of(state, mission)
    defaulted = () if modules == template.modules else modules
    admitted = StoredMission(
        mission.key, template, index, priority, preempts, defaulted, *author, state.id_offset.value
    )
    return admitted.but(revisions=_revisions(before, modules, index)) if before else admitted


@bounded_cache(4096, lambda template, *_: template.footprint)
def _defaulted(template: Template, ranges: tuple[LimitRange, ...], is_teams: bool) -> tuple[Module, ...]:
    """Checks a template's Modules and applies their defaults. The result is cached per template."""
    return tuple(_with_defaults(each, ranges, is_teams) for each in template.modules)


def _with_defaults(module: Module, ranges: tuple[LimitRange, ...], is_teams: bool) -> Module:
    admitted = within_ranges(module, ranges) if ranges else module
    check_kinds(admitted)
    return _from_team(admitted) if is_teams else admitted


def _carried_over(
    before: StoredMission, template: Template, ranges: tuple[LimitRange, ...], is_teams: bool
) -> tuple[tuple[Module, ...], tuple[Module, ...]]:
    """Returns all Modules of a changed Mission, and the Modules that are new, redefined or have more replicas."""
    declared, modules, growing = {each.name: each for each in before.template.modules}, [], []
    for module in template.modules:
        if (old := declared.get(module.name)) and old.same_capsules(module):
            admitted = before.module(module.name).counted_as(module)
            if (grows := module.replicas > old.replicas) and ranges:
                within_ranges(admitted, ranges)
        else:
            admitted, grows = _with_defaults(module, ranges, is_teams), True
        modules.append(admitted)
        growing += [admitted] * grows
    return tuple(modules), tuple(growing)


@bounded_cache(1024)
def _from_team(module: Module) -> Module:
    return replace(module, from_team=True)


def _terms(template: Template) -> object:
    return template.priority_class, template.priority, template.preempts


def _revisions(before: StoredMission, modules: Sequence[Module], index: int) -> FrozenMap[int]:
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
    """Returns the priority that the Mission would be admitted with, and whether it preempts. Raises Refused."""
    name = mission.priority_class
    if not (name or state.priority_classes):
        return mission.priority or 0, mission.preempts is not False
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
