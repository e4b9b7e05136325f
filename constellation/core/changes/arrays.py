"""Changes that create a Mission's capsules only when they may start, and prune them once they have ended."""

from collections.abc import Sequence
from dataclasses import dataclass

from constellation.core.changes.bounds import check_room
from constellation.core.changes.conditions import startable_tasks
from constellation.core.changes.jobs import with_attempts
from constellation.core.changes.replicas import count_of, first_capsules, new_capsules
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.quota import room_for
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from constellation.core.ledger.templates import size_in
from orbit_api.model.indexes import lowest_spans
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Effect
from orbit_api.model.records import CapsuleState, PrunedTasks
from orbit_api.primitives import limits

PENDING_TASKS = 32  # Per array. The scheduler places no more than this in one step, so it never runs out.


@dataclass(frozen=True, slots=True)
class MakeCapsules:
    """Creates a deferred Mission's first capsules, or an array's next tasks. Refused if the quota allows none."""

    key: MissionKey

    def decide(self, state: State, index: int) -> Decision:
        admitted, writes = state.missions[self.key], []
        if admitted.stop_reason or admitted.is_held or admitted.template.schedule:
            return UNCHANGED
        if admitted.not_before_s > state.now_s or not (allowed := startable_tasks(state, admitted)):
            return UNCHANGED
        if admitted.deferred or admitted.not_before_s:
            admitted = admitted.but(deferred=False, not_before_s=0.0, queued_s=state.now_s)
            writes.append(Write(admitted))
        if self.key in state.arrays:
            capsules = _next_tasks(state, admitted, allowed)
        else:
            capsules = first_capsules(state, admitted, index) if writes else []
        check_room(state.capsule_count, count_of(capsules), limits.CAPSULES, "capsules")
        return Decision(Effect.CHANGED, [*writes, *map(Write, capsules)]) if writes or capsules else UNCHANGED


@dataclass(frozen=True, slots=True)
class PruneTasks:
    """Replaces the records of one array's ended tasks with one bit each."""

    capsules: Sequence[StoredCapsule]

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions[self.capsules[0].mission_key]
        succeeded, failed = admitted.pruned_indexes
        for capsule in self.capsules:
            if capsule.state is CapsuleState.SUCCEEDED:
                succeeded |= capsule.bits
            else:
                failed |= capsule.bits
        gone = [Write(each, deleted=True) for each in self.capsules]
        attempts = with_attempts(admitted, [each for each in self.capsules if each.state is CapsuleState.FAILED])
        after = admitted.but(pruned=PrunedTasks.of(succeeded, failed), attempts=attempts)
        return Decision(Effect.CHANGED, [Write(after), *gone])


def _next_tasks(state: State, admitted: StoredMission, allowed: int) -> list[StoredCapsule]:
    tasks, module = state.tasks_of(admitted), admitted.modules[0]
    pending = tasks.pending.bit_count()
    if (wanted := min(PENDING_TASKS, module.replicas - tasks.placed.bit_count()) - pending) <= 0:
        return []
    count = max(room_for(state, admitted.key.team, size_in(module), wanted), 1)
    spans = lowest_spans(state.unmade(admitted, module) & allowed, count)
    return new_capsules(state, admitted, module, spans, admitted.created, admitted.queued_s)
