"""Whether a Mission has ended, what stopping it early writes, and what its end means for those that wait for it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from constellation.core.changes.capsules import count_pending
from constellation.core.ledger.change import UNCHANGED, Decision, together
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from orbit_api.model.history import EndedRun, RunEnd
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Module
from orbit_api.model.proposals import Effect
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
    """Those of its array that have neither a capsule nor an end, as bits."""
    return state.unmade(admitted, admitted.modules[0]) if admitted.key in state.arrays else 0


def is_over(state: State, admitted: StoredMission) -> bool:
    """Whether it has ended, and none of its processes is left."""
    return admitted.key not in state.stopping.by_mission and has_ended(state, admitted)


def has_succeeded(state: State, admitted: StoredMission) -> bool:
    if admitted.stop_reason or admitted.pruned_indexes[1] or not has_ended(state, admitted):
        return False
    return all(each.state is CapsuleState.SUCCEEDED for each in state.records_of(admitted.key).values())


def stopped(state: State, admitted: StoredMission, why: Why) -> StoredMission:
    """An array's tasks that have no capsule count as failed, so that a retry finds them."""
    succeeded, failed = admitted.pruned_indexes
    unmade = unmade_tasks(state, admitted)
    pruned = None if admitted.template.schedule else PrunedTasks.of(succeeded, failed | unmade)
    return admitted.but(stop_reason=why.text, stop_reason_code=why.code, outgoing=(), pruned=pruned)


def unstarted_record(state: State, index: int, admitted: StoredMission, why: Why) -> list[EndedRun]:
    """For history: one record of all that a Mission has yet to start, if there is any."""
    if admitted.stop_reason or admitted.template.schedule:
        return []
    count = count_pending(state, admitted.key) + unmade_tasks(state, admitted).bit_count()
    if not count and not admitted.deferred:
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
    )
    return [record]


@dataclass(frozen=True, slots=True)
class SettleDependencies:
    """Strikes out those of a Mission's dependencies that have ended, or stops it if one can no longer be met."""

    key: MissionKey
    succeeded: Mapping[MissionKey, bool]  # For each that has ended.

    def decide(self, state: State, index: int) -> Decision:
        return told_of_end(state, index, self.succeeded, [self.key])


def told_of_end(
    state: State, index: int, succeeded: Mapping[MissionKey, bool], dependents: Collection[MissionKey]
) -> Decision:
    """What becomes of `dependents` now that these Missions have ended, or are being deleted."""
    return together(Effect.CHANGED, [_told(state, index, state.missions[key], succeeded) for key in sorted(dependents)])


def _told(state: State, index: int, admitted: StoredMission, succeeded: Mapping[MissionKey, bool]) -> Decision:
    team, must_succeed = admitted.key.team, set(admitted.template.after)
    verdicts = {name: succeeded.get(MissionKey(team, name)) for name in admitted.awaits}
    if name := next((name for name, verdict in verdicts.items() if verdict is False and name in must_succeed), None):
        why = Why(Reason.DEPENDENCY_NEVER_SATISFIED, f"DependencyNeverSatisfied: {name} did not succeed")
        unstarted = unstarted_record(state, index, admitted, why)
        return Decision(Effect.CHANGED, [Write(stopped(state, admitted, why))], unstarted)
    left = tuple(name for name, verdict in verdicts.items() if verdict is None)
    return UNCHANGED if left == admitted.awaits else Decision(Effect.CHANGED, [Write(admitted.but(awaits=left))])


def _is_done(module: Module, finished: Iterable[StoredCapsule]) -> bool:
    """A job that was scaled to 0 with work left is only paused."""
    if not module.is_job:
        return False
    return bool(module.replicas) or 0 < module.completions <= sum(c.count for c in finished if c.module == module.name)
