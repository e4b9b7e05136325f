"""Whether a Mission has ended, and what stopping it early writes."""

from collections.abc import Iterable

from constellation.core.changes.capsules import count_pending
from constellation.core.ledger.history import job_info
from constellation.core.ledger.records import StoredCapsule, StoredMission
from constellation.core.ledger.state import State
from orbit_api.model.history import EndedRun, RunEnd
from orbit_api.model.indexes import spell_indexes
from orbit_api.model.mission import Module
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState, PrunedTasks


def has_ended(state: State, admitted: StoredMission) -> bool:
    if admitted.stop_reason:
        return True
    if admitted.key in state.arrays:
        tasks = state.tasks_of(admitted)
        return not (tasks.pending or tasks.placed or unmade_tasks(state, admitted))
    capsules = state.capsules.get(admitted.key, {})
    for each in reversed(capsules.values()):  # The newest is the likeliest to be running.
        if not each.finished:
            return False
    return bool(capsules) and all(_is_done(module, capsules.values()) for module in admitted.modules)


def unmade_tasks(state: State, admitted: StoredMission) -> int:
    """Returns a bitmask of the array's tasks that have no capsule and have not ended."""
    return state.unmade(admitted, admitted.modules[0]) if admitted.key in state.arrays else 0


def is_over(state: State, admitted: StoredMission) -> bool:
    """Whether the Mission has ended and none of its runs is still stopping."""
    return admitted.key not in state.stopping.by_mission and has_ended(state, admitted)


def has_succeeded(state: State, admitted: StoredMission) -> bool:
    if admitted.stop_reason or admitted.pruned_indexes[1] or not has_ended(state, admitted):
        return False
    return all(each.state is CapsuleState.SUCCEEDED for each in state.records_of(admitted.key).values())


def stopped(state: State, admitted: StoredMission, why: Why) -> StoredMission:
    """Returns the Mission marked as stopped. Array tasks without a capsule count as failed, so a retry finds them."""
    succeeded, failed = admitted.pruned_indexes
    unmade = unmade_tasks(state, admitted)
    pruned = None if admitted.template.schedule else PrunedTasks.of(succeeded, failed | unmade)
    return admitted.but(stop_reason=why.text, stop_reason_code=why.code, outgoing=(), pruned=pruned)


def unstarted_record(state: State, index: int, admitted: StoredMission, why: Why, tasks: int = -1) -> list[EndedRun]:
    """Returns one history record for all of a Mission's unstarted work, or for an array's unstarted `tasks`."""
    if admitted.stop_reason or admitted.template.schedule:
        return []
    is_array = admitted.key in state.arrays
    tasks &= state.tasks_of(admitted).pending | unmade_tasks(state, admitted) if is_array else 0
    count = tasks.bit_count() if is_array else count_pending(state, admitted.key)
    if not count and (is_array or not admitted.deferred):
        return []
    waiting = (each.queued_s for each in state.records_of(admitted.key).values() if each.pending)
    record = EndedRun(
        index=index,
        team=admitted.key.team,
        mission=admitted.key.name,
        user=admitted.owner,
        user_verified=bool(admitted.verified_user),
        end=RunEnd.CANCELLED if why.code is Reason.CANCELLED else RunEnd.FAILED,
        reason=f"{why}; {count} capsules were waiting" if count > 1 else why.text,
        reason_code=why.code,
        queued_s=min(waiting, default=admitted.queued_s),
        ended_s=state.now_s,
        requests=admitted.modules[0].envelope.requests,
        labels=admitted.template.labels,
        job=job_info(admitted) if admitted.template.is_job else None,
        tasks=spell_indexes(tasks),
    )
    return [record]


def _is_done(module: Module, finished: Iterable[StoredCapsule]) -> bool:
    """A job that was scaled to 0 with work left is only paused."""
    if not module.is_job:
        return False
    return bool(module.replicas) or 0 < module.completions <= sum(c.count for c in finished if c.module == module.name)
