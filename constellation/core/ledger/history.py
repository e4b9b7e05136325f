"""Makes the record of each run that a commit ends. Records are journalled with that commit, until they are archived."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, cast

from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop, Write
from constellation.core.ledger.state import State
from orbit_api.model.execution import Execution
from orbit_api.model.history import EndedRun, JobInfo, RunEnd
from orbit_api.model.indexes import parse_indexes
from orbit_api.model.reasons import Reason, Why, cancelled
from orbit_api.model.records import CapsuleState
from orbit_api.primitives import limits

_VERDICTS = {CapsuleState.SUCCEEDED: RunEnd.SUCCEEDED, CapsuleState.FAILED: RunEnd.FAILED}


class RunEnding(NamedTuple):
    """A run that a commit ends: its capsule and its Mission as they were, and its record."""

    capsule: StoredCapsule
    admitted: StoredMission
    record: EndedRun


class History:
    """`unarchived` holds records oldest first. A caller that does not archive them must turn `is_kept` off."""

    def __init__(self, state: State, unarchived: Iterable[EndedRun] = ()) -> None:
        self.unarchived = deque(unarchived)
        self.is_kept = True
        self._state = state

    def record(
        self, index: int, endings: Sequence[RunEnding], writes: Sequence[Write], unstarted: Sequence[EndedRun]
    ) -> Sequence[EndedRun]:
        """Adds a commit's history records. A stopping run is recorded only once it is gone.

        `unstarted` holds the records of work that never ran.
        """
        if not self.is_kept:
            return ()
        stopping = self._state.stopping.by_capsule
        runs = [record for was, _, record in endings if (was.key, was.run) not in stopping.get(was.key, ())]
        runs += [run.ended for each in writes if each.deleted and type(run := each.record) is StoredStop]
        numbered = [
            each if (each.index, position) == (index, 0) else replace(each, index=index, position=position)
            for position, each in enumerate([*runs, *unstarted])
        ]
        self.unarchived += numbered
        return numbered

    def so_far(self, admitted: StoredMission, capsule: StoredCapsule) -> EndedRun:
        """A placed capsule's record, if it were to end now."""
        return self._record_of(0, admitted, capsule, RunEnd.CANCELLED, Why())

    def endings(self, index: int, writes: Sequence[Write]) -> list[RunEnding]:
        """Returns the runs that the writes end. Call this after the writes have been applied to the state."""
        ended = [each for each in writes if type(each.before) is StoredCapsule and _ends_a_run(each.before, each)]
        earlier = {was.key: was for each in writes if type(was := each.before) is StoredMission} if ended else {}
        endings = []
        for write in ended:
            before, after = cast(StoredCapsule, write.before), write.record
            admitted = earlier.get(before.mission_key) or self._state.missions[before.mission_key]
            if write.deleted or after.revision != before.revision:
                how = "changed or scaled down" if before.mission_key in self._state.missions else "deleted"
                record = self._record_of(index, admitted, before, RunEnd.CANCELLED, cancelled(f"its Mission was {how}"))
            elif after.pending:
                record = self._record_of(index, admitted, before, RunEnd.REQUEUED, after.why)
            else:
                end = RunEnd.CANCELLED if after.reason_code is Reason.CANCELLED else _VERDICTS[after.state]
                record = self._record_of(index, admitted, after, end, after.why)
                # If it was taken off its node before this verdict came, its time was counted then.
                record = record if before.holds_room else replace(record, started_s=0.0)
            endings.append(RunEnding(before, admitted, record))
        return endings

    def _record_of(
        self, index: int, admitted: StoredMission, capsule: StoredCapsule, end: RunEnd, why: Why
    ) -> EndedRun:
        execution = capsule.execution
        if report := self._state.observed.report_on(capsule):
            execution = report.execution
            if report.state in _VERDICTS:  # A rank of a distributed job that had already ended on its own.
                end, why = _VERDICTS[report.state], report.why
        started_s, ended_s = span_of(capsule, execution, self._state.now_s)
        execution, verified = execution or Execution(), admitted.verified_user_of(capsule.module, capsule.revision)
        return EndedRun(
            index=index,
            team=capsule.team,
            mission=capsule.mission,
            module=capsule.module,
            slot=capsule.slot,
            run=capsule.run,
            user=verified or admitted.user,
            user_verified=bool(verified),
            node=capsule.node,
            end=end,
            reason=why.text,
            reason_code=why.code,
            queued_s=capsule.queued_s,
            started_s=started_s,
            ended_s=ended_s,
            exit_code=execution.exit_code if execution.finished_at else None,
            restarts=execution.restarts,
            restarted_after=execution.restarted_after,
            requests=capsule.requests,
            peak_cpu_milli=execution.peak_cpu_milli,
            peak_memory_bytes=execution.peak_memory_bytes,
            mean_gpu_milli=execution.mean_gpu_milli,
            peak_gpu_memory_bytes=execution.peak_gpu_memory_bytes,
            labels=admitted.template.labels,
            job=job_info(admitted) if admitted.template.is_job else None,
            signal=execution.signal,
            steps=execution.steps,
        )


def job_info(admitted: StoredMission) -> JobInfo:
    template, modules = admitted.template, admitted.modules
    module, options = modules[0], template.job
    payload = module.payloads[0] if module.payloads else None
    return JobInfo(
        id=admitted.job_id,
        name=(options and options.name) or admitted.key.name,
        account=module.account,
        comment=options.comment if options else "",
        priority_class=template.priority_class,
        time_limit_s=max(each.time_limit_s for each in modules),
        capsules=1 if module.array else sum(each.replicas for each in modules),
        working_dir=payload.working_dir if payload else "",
        has_script=bool(payload and payload.script),
        allocation=module.allocation,
        is_array=bool(module.array),
        at_once=module.replicas if module.array and module.replicas < _task_count(module.array) else 0,
        task_ids=admitted.task_ids,
        submitted_s=admitted.submitted_s,
    )


@lru_cache(64)
def _task_count(array: str) -> int:
    return min(parse_indexes(array).bit_count(), limits.CAPSULES_PER_MISSION)


def _ends_a_run(before: StoredCapsule, write: Write[StoredCapsule]) -> bool:
    after = write.record
    if before.pending:
        return bool(after.node) and after.finished
    if before.finished:  # It was given up for lost, and its node has come back with a verdict.
        return before.reason_code is Reason.NODE_LOST and after.finished and after.reason_code is not Reason.NODE_LOST
    return write.deleted or not after.holds_room


def span_of(capsule: StoredCapsule, execution: Execution | None, now_s: float) -> tuple[float, float]:
    """Returns when a run started and ended, using the node's times where there are any.

    The node knows the duration even if the Constellation was down, but its clock may be off. So its times are shifted,
    or else clipped, to lie between the placement and now.
    """
    if execution is None:
        return capsule.placed_s, now_s
    if execution.started_at is None:
        return 0.0, now_s
    started_s = execution.started_at.timestamp()
    run_s = max((execution.finished_at.timestamp() if execution.finished_at else now_s) - started_s, 0.0)
    started_s = max(min(started_s, now_s - run_s), capsule.placed_s)
    return started_s, max(min(started_s + run_s, now_s), started_s)
