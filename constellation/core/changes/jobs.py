"""Changes that users make to work which they have submitted: cancelling it, and running it again."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from constellation.core.changes.admission import check_dependencies
from constellation.core.changes.bounds import check_room
from constellation.core.changes.capsules import finished, unplaced, with_gangs
from constellation.core.changes.endings import has_ended, has_succeeded, stopped, unmade_tasks, unstarted_record
from constellation.core.changes.lookup import check_not_moving, existing_mission
from constellation.core.changes.replicas import capsules_for, count_of
from constellation.core.changes.stops import given_up
from constellation.core.ledger.change import UNCHANGED, Decision, together
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from orbit_api.model.agents import RunReport
from orbit_api.model.execution import TIMED_OUT, Execution
from orbit_api.model.indexes import SlotSets, packed, spell_indexes
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState, PrunedTasks
from orbit_api.primitives import limits


@dataclass(frozen=True, slots=True)
class Cancel:
    """Cancels a Mission and the runs that its schedule has made or, if the `tasks` bitmask is set, only those tasks."""

    key: MissionKey
    why: Why
    tasks: int = 0

    def decide(self, state: State, index: int) -> Decision:
        admitted, why = existing_mission(state, self.key), self.why
        check_not_moving(admitted)
        if self.tasks:
            return self._some_tasks(state, index, admitted, why)
        going = [admitted, *(state.missions[each] for each in state.scheduled_runs.get(self.key, ()))]
        return together(Effect.CHANGED, [self._whole(state, index, each, why) for each in going])

    def _whole(self, state: State, index: int, admitted: StoredMission, why: Why) -> Decision:
        if has_ended(state, admitted):
            return UNCHANGED
        live = [each for each in state.records_of(admitted.key).values() if not each.finished]
        writes = [Write(cut_short(state, each, why, state.observed.report_on(each))) for each in live]
        unstarted = unstarted_record(state, index, admitted, why)
        return Decision(Effect.CHANGED, [*writes, Write(stopped(state, admitted, why))], unstarted)

    def _some_tasks(self, state: State, index: int, admitted: StoredMission, why: Why) -> Decision:
        if self.key not in state.arrays or admitted.template.schedule:
            raise refused(Cause.CONFLICT, "it is not an array")
        if unknown := self.tasks & ~admitted.modules[0].indexes:
            raise refused(Cause.NOT_FOUND, f"it has no task {spell_indexes(unknown)[:100]}")
        live = [c for c in state.capsules_of(self.key).values() if not c.finished and self.tasks >> int(c.slot) & 1]
        writes: list[Write] = [Write(cut_short(state, c, why, state.observed.report_on(c))) for c in live]
        if unmade := self.tasks & unmade_tasks(state, admitted):
            succeeded, failed = admitted.pruned_indexes
            writes.append(Write(admitted.but(pruned=PrunedTasks.of(succeeded, failed | unmade))))
        unstarted = unstarted_record(state, index, admitted, why, self.tasks)
        return Decision(Effect.CHANGED, writes, unstarted) if writes else UNCHANGED


@dataclass(frozen=True, slots=True)
class Requeue:
    """Queues a job again, or only `tasks` of an array. Running capsules are stopped, and ended capsules run again."""

    key: MissionKey
    why: Why
    tasks: int = 0

    def decide(self, state: State, index: int) -> Decision:
        before = existing_mission(state, self.key)
        check_not_moving(before)
        if not before.template.is_job or before.template.schedule:
            raise refused(Cause.CONFLICT, "only a job can be requeued")
        if self.key in state.unrepeatable:
            raise refused(Cause.CONFLICT, "it asked never to be requeued")
        if unknown := self.tasks & ~before.modules[0].indexes:
            raise refused(Cause.NOT_FOUND, f"it has no task {spell_indexes(unknown)[:100]}")
        tasks = self.tasks or -1
        records = state.capsules_of(self.key) if self.tasks else state.records_of(self.key)
        chosen = [each for each in records.values() if not self.tasks or tasks >> int(each.slot) & 1]
        ended, (succeeded, failed) = [each for each in chosen if each.finished], before.pruned_indexes
        writes = [Write(unplaced(each, self.why)) for each in with_gangs(state, (c for c in chosen if c.holds_room))]
        if ended or (succeeded | failed) & tasks or before.stop_reason:
            before = before.but(attempts=with_attempts(before, [], succeeded & tasks))
            writes += _again(state, index, before, ended, PrunedTasks.of(succeeded & ~tasks, failed & ~tasks))
        return Decision(Effect.CHANGED, writes) if writes else UNCHANGED


@dataclass(frozen=True, slots=True)
class Retry:
    """Queues failed and cancelled capsules again. Succeeded capsules stay, except in a distributed job.

    With `force`, capsules on nodes that are not reporting are assumed to be gone, and are queued again too.
    """

    key: MissionKey
    force: bool = False

    def decide(self, state: State, index: int) -> Decision:
        before = existing_mission(state, self.key)
        placed = (each for each in state.records_of(self.key).values() if each.holds_room)
        lost = [each for each in placed if state.is_silent(each.node) and before.module_of(each).outlasts_loss]
        unheard = [each for each in state.stopping.of(self.key) if state.is_silent(each.capsule.node)]
        if (doubted := lost or [each.capsule for each in unheard]) and not self.force:
            raise refused(
                Cause.CONFLICT,
                f"{doubted[0].name} may still be running on node {doubted[0].node}, which is not reporting; "
                "wait for the node or, if you know that it is not, give --force",
            )
        again = self._failures_again(state, index, before)
        going = {each.record.key for each in again if isinstance(each.record, StoredCapsule)}
        why = Why(Reason.NODE_LOST, "it was retried by force, as its node was not reporting")
        requeued = [Write(unplaced(each, why)) for each in with_gangs(state, lost) if each.key not in going]
        writes = [*again, *requeued, *given_up(unheard)]
        return Decision(Effect.CHANGED, writes, gone={each.key for each in lost}) if writes else UNCHANGED

    def _failures_again(self, state: State, index: int, before: StoredMission) -> list[Write]:
        existing = state.records_of(self.key)
        failed = [each for each in existing.values() if each.state is CapsuleState.FAILED]
        succeeded, pruned_failed = before.pruned_indexes
        if not (failed or pruned_failed or before.stop_reason):
            return []
        going = list(existing.values()) if before.modules[0].distributed else failed
        return _again(state, index, before, going, PrunedTasks.of(succeeded, 0))


def _again(
    state: State, index: int, before: StoredMission, going: list[StoredCapsule], pruned: PrunedTasks | None
) -> list[Write]:
    """Creates new capsules to replace `going` and the tasks that are no longer in `pruned`."""
    key = before.key
    check_dependencies(state, key, before.awaits)
    for name in set(before.awaits) & set(before.template.after):
        if has_ended(state, other := state.missions[key._replace(name=name)]) and not has_succeeded(state, other):
            raise refused(Cause.CONFLICT, f"it is to run after {name}, which did not succeed; retry that too")
    after = before.but(
        attempts=with_attempts(before, going),
        version=index,
        first_version=before.created,
        stop_reason="",
        stop_reason_code=Reason.UNSPECIFIED,
        pruned=pruned,
        queued_s=state.now_s,
        scheduled_s=max(before.scheduled_s, state.now_s) if before.template.schedule else 0.0,
    )
    writes: list[Write] = [Write(after), *(Write(each, deleted=True) for each in going)]
    if not (after.deferred or after.template.schedule or key in state.arrays):
        writes += map(Write, made := _made_again(state, index, after, going))
        check_room(state.capsule_count, count_of(made) - count_of(going), limits.CAPSULES, "capsules")
    return writes


def cut_short(state: State, capsule: StoredCapsule, why: Why, report: RunReport | None) -> StoredCapsule:
    """Returns the capsule as ended by the Constellation. `report` is its agent's last report on it."""
    now, execution = datetime.fromtimestamp(state.now_s, UTC), report.execution if report else None
    if report and report.has_verdict:  # A rank that had already ended.
        return finished(state, capsule.because(report.why), report.state, execution)
    if execution is None:
        execution = Execution(started_at=datetime.fromtimestamp(capsule.placed_s, UTC) if capsule.placed_s else None)
    code = TIMED_OUT if why.code is Reason.DEADLINE_EXCEEDED and execution.started_at else None
    execution = replace(execution, finished_at=now, exit_code=code, ready=False, usage=None)
    return finished(state, capsule.because(why), CapsuleState.FAILED, execution)


def with_attempts(admitted: StoredMission, going: list[StoredCapsule], pruned: int = 0) -> SlotSets:
    """Returns attempt counts that include `going`, for the replacements to continue. `pruned` tasks count as 1."""
    slots = defaultdict(int, {name: int.from_bytes(bits, "little") for name, bits in admitted.attempts.items()})
    if pruned:
        slots[f"{admitted.modules[0].name}/1"] |= pruned
    for capsule in (each for each in going if each.slot.isdecimal()):
        ran = capsule.execution
        if count := capsule.attempts + (1 + ran.restarts if ran and ran.started_at else 0):
            slots[f"{capsule.module}/{count}"] |= capsule.bits
    return SlotSets({name: packed(bits) for name, bits in slots.items()})


def _made_again(state: State, index: int, admitted: StoredMission, going: list[StoredCapsule]) -> list[StoredCapsule]:
    gone = {each.key for each in going}
    staying = {key: each for key, each in state.records_of(admitted.key).items() if key not in gone}
    if admitted.template.gang and any(not each.finished for each in staying.values()):
        raise refused(
            Cause.CONFLICT, "part of its gang is still running, and a gang starts together; cancel it, or wait"
        )
    made = []
    for module in admitted.modules:
        own = [each for each in staying.values() if each.module == module.name]
        made += [each for each in capsules_for(state, admitted, module, own, index) if each.key not in staying]
    return made
