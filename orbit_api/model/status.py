"""A Mission's overall status, computed from a snapshot of the Mission and its capsules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from orbit_api.model.advice import command_for
from orbit_api.model.indexes import spell_indexes
from orbit_api.model.job_options import Milestone
from orbit_api.model.keys import MissionKey
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState, Snapshot

_VERBS = {
    Milestone.STARTED: "start",
    Milestone.SUCCEEDED: "succeed",
    Milestone.FAILED: "fail",
    Milestone.ENDED: "end",
    Milestone.EACH_TASK: "succeed, task by task",
}


class MissionState(StrEnum):
    SCHEDULED = "Scheduled"
    HELD = "Held"
    PENDING = "Pending"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


@dataclass(frozen=True, slots=True, kw_only=True)
class MissionStatus:
    """A Mission's overall state and capsule counts.

    The counts include capsules that are not yet created or have been pruned. Cancelled capsules count as `failed`.
    `reason` says why the Mission waits or did not succeed. `exit_code` comes from the first capsule to fail, and is 0
    after success.
    """

    admitted: AdmittedMission
    capsules: Sequence[Capsule]
    state: MissionState
    reason: str
    pending: int
    placed: int
    succeeded: int
    failed: int
    exit_code: int | None
    reason_code: Reason = Reason.UNSPECIFIED

    @property
    def total(self) -> int:
        return self.pending + self.placed + self.succeeded + self.failed

    @property
    def has_ended(self) -> bool:
        return self.state in (MissionState.SUCCEEDED, MissionState.FAILED, MissionState.CANCELLED)

    @property
    def failed_tasks(self) -> str:
        """The indexes of an array's failed tasks, such as 3,7-9."""
        return spell_indexes(_failed_indexes(self.admitted, self.capsules))


def statuses_in(snapshot: Snapshot) -> Iterator[MissionStatus]:
    """The status of each Mission in the snapshot, which must also contain their capsules."""
    by_mission: dict[MissionKey, list[Capsule]] = {}
    for capsule in snapshot.capsules:
        by_mission.setdefault(capsule.mission_key, []).append(capsule)
    notes = {
        (each.team, each.mission): Why(each.waiting_code, each.waiting)
        for each in snapshot.module_notes
        if each.waiting
    }
    return (status_of(each, by_mission.get(each.key, ()), notes.get(each.key, Why())) for each in snapshot.missions)


def status_of(
    admitted: AdmittedMission,
    capsules: Sequence[Capsule],
    note: Why = Why(),
    counts: Counter[CapsuleState] | None = None,
) -> MissionStatus:
    """The status of one Mission. If `capsules` has only some of its capsules, `counts` must count all of them."""
    counts = counts or Counter(each.state for each in capsules)
    pruned_succeeded, pruned_failed = map(int.bit_count, admitted.pruned_indexes)
    unmade = max(_size_of(admitted) - counts.total() - pruned_succeeded - pruned_failed, 0)
    pending = counts[CapsuleState.PENDING] + unmade * (not admitted.stop_reason)
    placed = counts[CapsuleState.PLACED] + counts[CapsuleState.RUNNING] + counts[CapsuleState.STOPPING]
    succeeded, failed = counts[CapsuleState.SUCCEEDED] + pruned_succeeded, counts[CapsuleState.FAILED] + pruned_failed
    culprit = min((each for each in capsules if each.state is CapsuleState.FAILED), key=_blame, default=None)
    is_paused = any(each.is_job and not (each.replicas or each.completions or each.array) for each in admitted.modules)
    is_over = bool(succeeded + failed) and not (pending or placed or is_paused)
    state = _state_of(admitted, capsules, is_over=is_over, failed=failed)
    if state is MissionState.FAILED and not admitted.stop_reason:
        why = Why(culprit.reason_code if culprit else Reason.ERROR, _why_failed(admitted, capsules, culprit))
    else:
        why = admitted.why_stopped or why_deferred(admitted, note) or _why_not_running(state, capsules)
    code = culprit.execution.exit_code if culprit and culprit.execution else None
    return MissionStatus(
        admitted=admitted,
        capsules=capsules,
        state=state,
        reason=why.text,
        reason_code=why.code,
        pending=pending,
        placed=placed,
        succeeded=succeeded,
        failed=failed,
        exit_code=0 if state is MissionState.SUCCEEDED else code,
    )


def why_held(admitted: AdmittedMission) -> Why:
    if handover := admitted.handover:
        advice = f"{command_for('settle', admitted.key)} asks again"
        doubt = f", and it is not known whether it is there ({handover.doubt}); {advice}"
        return Why(Reason.MOVING, f"Held: it is {handover}{doubt * bool(handover.doubt)}")
    restored = "it may have run or moved since the backup that was restored; " * admitted.may_have_moved
    return Why(Reason.HELD, f"Held: {restored}{command_for('release', admitted.key)} lets it start")


def why_deferred(admitted: AdmittedMission, note: Why = Why()) -> Why:
    """Why some or all of the Mission's capsules have not been created yet. `note` is the controller's reason."""
    mission = admitted.mission
    if admitted.is_held:
        return why_held(admitted)
    if admitted.awaits:
        names = ", ".join(admitted.awaits[:3]) + f" and {len(admitted.awaits) - 3} more" * bool(admitted.awaits[3:])
        conditions = mission.job.conditions if mission.job else ()
        usual = "succeed" if admitted.awaits[0] in mission.after else "end"
        verb = next((_VERBS[each.until] for each in conditions if each.mission == admitted.awaits[0]), usual)
        return Why(Reason.DEPENDENCY, f"Dependency: it waits for {names} to {verb}")
    if admitted.not_before_s and not note:
        begin = datetime.fromtimestamp(admitted.not_before_s, UTC)
        return Why(Reason.BEGIN_TIME, f"BeginTime: it starts no earlier than {begin:%F %T %Z}")
    return note


def _size_of(admitted: AdmittedMission) -> int:
    """How many capsules the Mission has over its lifetime, as far as that is known in advance."""
    if admitted.mission.schedule:
        return 0
    modules = (each for each in admitted.modules if admitted.deferred or not each.per_node)
    return sum(each.indexes.bit_count() or each.completions or each.replicas for each in modules)


def _state_of(admitted: AdmittedMission, capsules: Sequence[Capsule], *, is_over: bool, failed: int) -> MissionState:
    on_nodes = {each.state for each in capsules if each.holds_room}
    if on_nodes == {CapsuleState.STOPPING}:
        return MissionState.STOPPING
    if admitted.stop_reason:
        return MissionState.CANCELLED if admitted.stop_reason_code is Reason.CANCELLED else MissionState.FAILED
    if is_over:
        return MissionState.FAILED if failed else MissionState.SUCCEEDED
    if on_nodes:
        return MissionState.RUNNING
    is_in_doubt = admitted.handover and admitted.handover.doubt
    if admitted.mission.held or admitted.may_have_moved or is_in_doubt or any(each.unaccounted for each in capsules):
        return MissionState.HELD
    return MissionState.SCHEDULED if admitted.mission.schedule else MissionState.PENDING


def _blame(capsule: Capsule) -> tuple[bool, datetime]:
    """A sort key that puts the earliest failure first, and cancelled capsules last."""
    finished_at = capsule.execution.finished_at if capsule.execution else None
    return capsule.reason_code is Reason.CANCELLED, finished_at or datetime.max.replace(tzinfo=UTC)


def _why_failed(admitted: AdmittedMission, capsules: Sequence[Capsule], culprit: Capsule | None) -> str:
    if failed := _failed_indexes(admitted, capsules):
        spans = spell_indexes(failed).split(",")
        listed = ",".join(spans[:8]) + ",..." * bool(spans[8:])
        return f"{failed.bit_count()} of {admitted.modules[0].indexes.bit_count()} tasks did not succeed: {listed}"
    if culprit and capsules[1:]:
        who = f"rank {culprit.slot}" if admitted.modules[0].distributed else culprit.name
        return f"{who}: {culprit.reason}"
    return culprit.reason if culprit else ""


def _why_not_running(state: MissionState, capsules: Sequence[Capsule]) -> Why:
    if state in (MissionState.PENDING, MissionState.HELD):
        return next((each.why for each in capsules if each.pending), Why())
    told = (each for each in capsules if each.holds_room)
    return next(
        (each.why for each in told if state is MissionState.STOPPING or each.reason_code is Reason.NODE_LOST), Why()
    )


def _failed_indexes(admitted: AdmittedMission, capsules: Sequence[Capsule]) -> int:
    if not admitted.modules[0].array:
        return 0
    return admitted.pruned_indexes[1] | sum(1 << int(c.slot) for c in capsules if c.state is CapsuleState.FAILED)
