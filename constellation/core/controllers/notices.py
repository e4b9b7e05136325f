"""Notices for jobs that asked for them: that a job has started, has been requeued or has ended."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from constellation.core.changes.endings import has_ended, has_succeeded
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.history import job_info
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from orbit_api.model.job_options import NoticeEvent, Notify
from orbit_api.model.keys import MissionKey
from orbit_api.model.reasons import Reason, Why, cancelled
from orbit_api.model.records import CapsuleState
from orbit_api.primitives import limits


class Notice(NamedTuple):
    """`task` is set if the notice is about one task of an array."""

    event: NoticeEvent
    job_id: int
    task: int | None
    name: str
    mission: str
    team: str
    user: str
    to: str
    state: str
    exit_code: int | None
    reason: str
    reason_code: Reason
    time: float


class Notices:
    """The caller must empty `unsent`. If the caller falls behind, only the latest notices are kept."""

    def __init__(self, ledger: Ledger) -> None:
        self.unsent = deque[Notice](maxlen=limits.UNSENT_NOTICES)
        self._state = state = ledger.state
        asking = [each for each in map(state.missions.__getitem__, state.jobs.values()) if _wishes(each)]
        # For each unended job that asked for notices: whether any of its capsules has started.
        self._open = {each.key: self._has_started(each) for each in asking if not has_ended(state, each)}
        ledger.follow(self._observe)

    def _has_started(self, admitted: StoredMission) -> bool:
        return bool(admitted.pruned) or any(each.node for each in self._state.records_of(admitted.key).values())

    def _observe(self, changes: Changes) -> None:
        touched: dict[MissionKey, StoredMission] = {}
        for write in (each for each in changes.missions if each.record.template.job or self._open):
            admitted = write.record
            if not _wishes(admitted):
                self._open.pop(admitted.key, None)
            elif write.deleted and self._open.pop(admitted.key, None) is not None:
                self._note_end(admitted, None, cancelled("it was deleted"), succeeded=False)
            elif not write.deleted and (admitted.key in self._open or not has_ended(self._state, admitted)):
                self._open.setdefault(admitted.key, False)
                touched[admitted.key] = admitted
        for capsule in (
            (each for each in changes.capsules if each.record.mission_key in self._open) if self._open else ()
        ):
            admitted = touched[capsule.record.mission_key] = self._state.missions[capsule.record.mission_key]
            self._note_capsule(admitted, capsule)
        for key, admitted in touched.items():
            if has_ended(self._state, admitted):
                del self._open[key]
                culprit = next(self._culprits(key), None)
                why = admitted.why_stopped or (culprit.why if culprit else Why())
                self._note_end(admitted, culprit, why, succeeded=has_succeeded(self._state, admitted))

    def _culprits(self, key: MissionKey) -> Iterator[StoredCapsule]:
        failed = (each for each in self._state.records_of(key).values() if each.state is CapsuleState.FAILED)
        return iter(sorted(failed, key=lambda each: each.reason_code is Reason.CANCELLED))

    def _note_capsule(self, admitted: StoredMission, write: Write[StoredCapsule]) -> None:
        now, had_room, is_array = write.record, write.before and write.before.holds_room, admitted.modules[0].array
        by_task = is_array and (wishes := _wishes(admitted)) and wishes.each_task
        task = int(now.slot) if by_task else None
        if write.deleted or bool(had_room) == now.holds_room:
            return
        if now.holds_room and (by_task or not self._open[admitted.key]):
            self._open[admitted.key] = True
            self._note(admitted, (NoticeEvent.START,), "Running", Why(), task)
        elif now.pending and (by_task or (not is_array and self._open[admitted.key])):
            self._open[admitted.key] = bool(is_array)
            self._note(admitted, (NoticeEvent.REQUEUE,), "Pending", now.why, task)
        elif now.finished and by_task:
            self._note_end(admitted, now, now.why, succeeded=now.state is CapsuleState.SUCCEEDED, task=task)

    def _note_end(
        self, admitted: StoredMission, last: StoredCapsule | None, why: Why, *, succeeded: bool, task: int | None = None
    ) -> None:
        """Adds one notice, for the most specific of the end events that the job asked for."""
        events = (
            *[NoticeEvent.TIME_LIMIT] * (why.code is Reason.DEADLINE_EXCEEDED),
            *[NoticeEvent.FAIL] * (not succeeded),
            NoticeEvent.END,
        )
        state = "Succeeded" if succeeded else "Cancelled" if why.code is Reason.CANCELLED else "Failed"
        code = 0 if succeeded else last.execution.exit_code if last and last.execution else None
        self._note(admitted, events, state, why, task, code)

    def _note(
        self,
        admitted: StoredMission,
        events: tuple[NoticeEvent, ...],
        state: str,
        why: Why,
        task: int | None,
        exit_code: int | None = None,
    ) -> None:
        wishes, job, (team, mission) = _wishes(admitted) or Notify(), job_info(admitted), admitted.key
        if event := next((each for each in events if each in wishes.events), None):
            who = job.id, task, job.name, mission, team, job.account or admitted.owner, wishes.to
            self.unsent.append(Notice(event, *who, state, exit_code, why.text, why.code, self._state.now_s))


def _wishes(admitted: StoredMission) -> Notify | None:
    """Returns the job's notification settings. A schedule has none, because it runs nothing itself."""
    return job.notify if (job := admitted.template.job) and not admitted.template.schedule else None
