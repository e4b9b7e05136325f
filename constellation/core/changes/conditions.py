"""What a Mission waits for, and what happens to it as other Missions start and end.

A Mission's `awaits` names the Missions that it still waits for. Each condition is met, can never be met, or is not yet
decided.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from constellation.core.changes.endings import is_over, stopped, unmade_tasks, unstarted_record
from constellation.core.ledger.change import UNCHANGED, Decision, together
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from orbit_api.model.job_options import Condition, Milestone
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import PrunedTasks
from orbit_api.primitives import limits

_MISSED = {Milestone.STARTED: "did not start", Milestone.FAILED: "did not fail"}


def check_conditions(state: State, mission: Mission, awaits: Collection[str] | None = None) -> None:
    """Refuses conditions on tasks that do not exist. The `awaits` Missions (by default all) must be known to exist."""
    for each in mission.job.conditions if mission.job else ():
        if each.task is not None and (awaits is None or each.mission in awaits):
            other = state.missions[MissionKey(mission.team, each.mission)]
            if not other.modules[0].indexes >> each.task & 1:
                raise refused(Cause.NOT_FOUND, f"it is to run after task {each.task} of {each.mission}, which has none")


def namesakes(state: State, admitted: StoredMission) -> list[str]:
    """The Missions that a new singleton waits for."""
    if not (job := admitted.template.job) or not job.singleton or admitted.template.schedule:
        return []
    others = map(state.missions.__getitem__, state.job_names.get((admitted.key.team, job.name), ()))
    live = [e for e in others if e.owner == admitted.owner and not e.template.schedule and not is_over(state, e)]
    if len(live) > limits.DEPENDENCIES:
        raise refused(
            Cause.CONFLICT, f"{limits.DEPENDENCIES:,} jobs named {job.name} are ahead of it, which is the limit"
        )
    return [each.key.name for each in live]


def conditions_on(admitted: StoredMission, name: str) -> list[Condition]:
    """Returns a Mission's conditions on one awaited Mission, including `after`, `after_any` and singleton waits."""
    template = admitted.template
    found = [each for each in template.job.conditions if each.mission == name] if template.job else []
    if name in template.after:
        return [*found, Condition(mission=name)]
    return (
        found if found and name not in template.after_any else [*found, Condition(mission=name, until=Milestone.ENDED)]
    )


def startable_tasks(state: State, admitted: StoredMission) -> int:
    """Returns a bitmask of the tasks that may already start. While anything is awaited, only EACH_TASK allows any."""
    tasks = -1
    for name in admitted.awaits:
        other = state.missions[admitted.key._replace(name=name)]
        if not all(_is_task_by_task(state, admitted, other, each) for each in conditions_on(admitted, name)):
            return 0
        tasks &= _ended_tasks(state, other)[0]
    return tasks


@dataclass(frozen=True, slots=True)
class SettleDependencies:
    """Removes the dependencies that a Mission has met, or stops the Mission if they can no longer be met."""

    key: MissionKey
    succeeded: Mapping[MissionKey, bool]  # For each Mission that has ended.

    def decide(self, state: State, index: int) -> Decision:
        return told_of_end(state, index, self.succeeded, [self.key])


def told_of_end(
    state: State, index: int, succeeded: Mapping[MissionKey, bool], dependents: Collection[MissionKey]
) -> Decision:
    """Decides what happens to `dependents` now that the Missions in `succeeded` have ended or are being deleted."""
    return together(Effect.CHANGED, [_told(state, index, state.missions[key], succeeded) for key in sorted(dependents)])


def _told(state: State, index: int, admitted: StoredMission, succeeded: Mapping[MissionKey, bool]) -> Decision:
    needs_one = bool(admitted.template.job and admitted.template.job.any_condition)
    left, missed, due_s, doomed = [], list[Condition](), list[float](), 0
    for name in admitted.awaits:
        other = state.missions[key := admitted.key._replace(name=name)]
        verdicts = {e: _verdict(state, admitted, other, e, succeeded.get(key)) for e in conditions_on(admitted, name)}
        missed += (each for each, verdict in verdicts.items() if verdict is False)
        if (is_open := None in verdicts.values()) and not (needs_one and True in verdicts.values()):
            left.append(name)
        if needs_one or not is_open:
            due_s += (_due_s(state, other, each) for each, verdict in verdicts.items() if verdict)
        if not is_open and any(_is_task_by_task(state, admitted, other, each) for each in verdicts):
            doomed |= other.modules[0].indexes & ~_ended_tasks(state, other)[0]
    if missed and not (needs_one and (left or due_s)):
        why = _never(f"{missed[0].mission} {_MISSED.get(missed[0].until, 'did not succeed')}")
        return Decision(
            Effect.CHANGED, [Write(stopped(state, admitted, why))], unstarted_record(state, index, admitted, why)
        )
    if (awaits := () if needs_one and due_s else tuple(left)) == admitted.awaits:
        return UNCHANGED
    not_before_s = max(admitted.not_before_s, (min if needs_one else max)(due_s, default=0.0))
    after = admitted.but(awaits=awaits, not_before_s=not_before_s)
    if not (doomed := doomed & unmade_tasks(state, admitted)):
        return Decision(Effect.CHANGED, [Write(after)])
    passed, failed = admitted.pruned_indexes
    records = unstarted_record(state, index, admitted, _never("the task with its index did not succeed"), doomed)
    return Decision(Effect.CHANGED, [Write(after.but(pruned=PrunedTasks.of(passed, failed | doomed)))], records)


def _due_s(state: State, other: StoredMission, condition: Condition) -> float:
    """Returns when the condition's delay ends, or 0 if there is none left.

    The delay runs from when the milestone was reached, which may be before the waiting job was submitted.
    """
    if not condition.delay_s:
        return 0.0
    ran = [e for e in state.records_of(other.key).values() if e.node and condition.task in (None, _task_of(e))]
    moments_s = [each.placed_s if condition.until is Milestone.STARTED else each.ended_s for each in ran]
    due_s = (max(moments_s, default=0.0) or state.now_s) + condition.delay_s
    return due_s if due_s > state.now_s else 0.0


def _task_of(capsule: StoredCapsule) -> int | None:
    return int(capsule.slot) if capsule.slot.isdecimal() else None


def _never(cause: str) -> Why:
    return Why(Reason.DEPENDENCY_NEVER_SATISFIED, f"DependencyNeverSatisfied: {cause}")


def _verdict(
    state: State, admitted: StoredMission, other: StoredMission, condition: Condition, succeeded: bool | None
) -> bool | None:
    """Returns whether the condition is met, or None if undecided. `succeeded` is None until `other` has ended."""
    task = condition.task if other.key in state.arrays else None
    if task is not None:
        passed, failed = (bits >> task & 1 for bits in _ended_tasks(state, other))
        is_stopping = state.stopping.of_capsule(CapsuleKey(*other.key, other.modules[0].name, str(task)))
        succeeded = bool(passed) if succeeded is not None or ((passed or failed) and not is_stopping) else None
    if succeeded is None:
        return True if condition.until is Milestone.STARTED and _has_started(state, other, task) else None
    if condition.until in (Milestone.STARTED, Milestone.ENDED) or _is_task_by_task(state, admitted, other, condition):
        return True
    return succeeded != (condition.until is Milestone.FAILED)


def _has_started(state: State, other: StoredMission, task: int | None) -> bool:
    if other.key not in state.arrays:
        return not all(each.pending for each in state.records_of(other.key).values())
    waiting = state.tasks_of(other).pending | unmade_tasks(state, other)
    return not (waiting if task is None else waiting >> task & 1)


def _is_task_by_task(state: State, admitted: StoredMission, other: StoredMission, condition: Condition) -> bool:
    """Whether the condition applies per task. Unless both Missions are arrays, EACH_TASK means `other` succeeded."""
    return condition.until is Milestone.EACH_TASK and admitted.key in state.arrays and other.key in state.arrays


def _ended_tasks(state: State, array: StoredMission) -> tuple[int, int]:
    """Returns bitmasks of the array's succeeded tasks and of its failed tasks."""
    tasks, (succeeded, failed) = state.tasks_of(array), array.pruned_indexes
    return tasks.succeeded | succeeded, tasks.failed | failed
