"""Changes that keep a Mission to the capsules it needs now: they are made when it may start, and pruned once ended."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from constellation.core.changes.bounds import check_room
from constellation.core.changes.capsules import new_capsule
from constellation.core.changes.jobs import with_attempts
from constellation.core.changes.replicas import first_capsules
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.quota import room_for
from constellation.core.ledger.state import State
from orbit_api.model.indexes import lowest_indexes
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Effect
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState, Event, PrunedTasks
from orbit_api.primitives import limits

PENDING_TASKS = 32  # Of each array. The scheduler places no more in one step, so it never runs out of them.


@dataclass(frozen=True, slots=True)
class MakeCapsules:
    """Gives a deferred Mission its first capsules, or an array its next. It is refused if the quota allows none."""

    key: MissionKey

    def decide(self, state: State, index: int) -> Decision:
        admitted, events = state.missions[self.key], []
        if admitted.awaits or admitted.stop_reason or admitted.is_held or admitted.mission.schedule:
            return UNCHANGED
        if admitted.deferred:
            events.append(Event(admitted := replace(admitted, deferred=False, queued_s=state.now_s)))
        if self.key in state.tasks:
            capsules = _next_tasks(state, admitted)
        else:
            capsules = first_capsules(state, admitted, index) if events else []
        check_room(state.capsule_count, len(capsules), limits.CAPSULES, "capsules")
        return Decision(Effect.CHANGED, [*events, *map(Event, capsules)]) if events or capsules else UNCHANGED


@dataclass(frozen=True, slots=True)
class PruneTasks:
    """Keeps a bit in place of each of these ended tasks of one array."""

    capsules: Sequence[Capsule]

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions[self.capsules[0].mission_key]
        succeeded, failed = admitted.pruned_indexes
        for capsule in self.capsules:
            if capsule.state is CapsuleState.SUCCEEDED:
                succeeded |= 1 << int(capsule.slot)
            else:
                failed |= 1 << int(capsule.slot)
        gone = [Event(each, deleted=True) for each in self.capsules]
        attempts = with_attempts(admitted, [each for each in self.capsules if each.state is CapsuleState.FAILED])
        after = replace(admitted, pruned=PrunedTasks.of(succeeded, failed), attempts=attempts)
        return Decision(Effect.CHANGED, [Event(after), *gone])


def _next_tasks(state: State, admitted: AdmittedMission) -> list[Capsule]:
    tasks, module = state.tasks[admitted.key], admitted.modules[0]
    pending = tasks.pending.bit_count()
    if (wanted := min(PENDING_TASKS, module.replicas - tasks.placed.bit_count()) - pending) <= 0:
        return []
    slots = map(str, lowest_indexes(tasks.unmade(admitted), wanted))
    capsules = [new_capsule(admitted, module, slot, admitted.created, admitted.queued_s) for slot in slots]
    return capsules and capsules[: max(room_for(state, capsules[0], len(capsules)), 1)]
