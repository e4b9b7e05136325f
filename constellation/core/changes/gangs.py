"""Ends or restarts all ranks of a distributed job together."""

from dataclasses import dataclass, replace

from constellation.core.changes.capsules import Finish, unplaced
from constellation.core.changes.jobs import cut_short
from constellation.core.ledger.change import UNCHANGED, Change, Decision
from constellation.core.ledger.records import StoredCapsule, Write
from constellation.core.ledger.state import State
from orbit_api.model.agents import RunReport
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Effect
from orbit_api.model.reasons import Reason, Why, cancelled
from orbit_api.model.records import CapsuleState

_NOT_WORTH_A_RESTART = (Reason.DEADLINE_EXCEEDED, Reason.START_ERROR, Reason.ERR_IMAGE_PULL, Reason.UPLOAD_ERROR)


@dataclass(frozen=True, slots=True)
class EndGang:
    """Ends or restarts a gang once one rank has failed or all have succeeded.

    Until then each rank keeps its room, in case all ranks must restart.
    """

    key: MissionKey
    failed_on: str = ""  # A node that will not report its ranks. They count as failed, with `why` as the reason.
    why: Why = Why()
    is_gone: bool = False  # Whether the gang's processes on that node are known to be gone.

    def decide(self, state: State, index: int) -> Decision:
        reports = {
            each: self._report_on(state, each) for each in state.records_of(self.key).values() if each.holds_room
        }
        failures = [
            (report.execution.finished_at.timestamp() if report.execution.finished_at else 0.0, rank, report.why)
            for rank, report in reports.items()
            if report and report.state is CapsuleState.FAILED
        ]
        if not reports:
            return UNCHANGED
        deciding = [rank for rank in reports if rank.slot == "0" or not state.module_of(rank).allocation]
        if not failures and not all((seen := reports[e]) and seen.state is CapsuleState.SUCCEEDED for e in deciding):
            return UNCHANGED
        ending, gone = Why(), {each.key for each in reports if self.is_gone and each.node == self.failed_on}
        if failures:
            _, first, why = min(failures, key=lambda each: each[0])
            if self._may_restart(state, first) and why.code not in _NOT_WORTH_A_RESTART:
                restart = Why(Reason.GANG_RESTARTED, f"restarted after rank {first.slot} failed ({why})")
                again = (unplaced(each, restart) for each in reports)
                writes = [Write(each.but(gang_restarts=each.gang_restarts + 1)) for each in again]
                return Decision(Effect.CHANGED, writes, gone=gone)
            ending = cancelled(f"rank {first.slot} failed")
        ended = (cut_short(state, each, ending, seen) for each, seen in reports.items())
        writes = [Write(each if failures else _succeeded(each)) for each in ended]
        return Decision(Effect.CHANGED, writes, gone=gone)

    def _report_on(self, state: State, rank: StoredCapsule) -> RunReport | None:
        report = state.observed.report_on(rank)
        if rank.node != self.failed_on or (seen := report or RunReport(run_id="")).has_verdict:
            return report
        execution = replace(seen.execution, usage=None, ready=False)
        return replace(seen.because(self.why), state=CapsuleState.FAILED, execution=execution)

    def _may_restart(self, state: State, rank: StoredCapsule) -> bool:
        return rank.gang_restarts < (state.module_of(rank).max_restarts or 0)


def _succeeded(rank: StoredCapsule) -> StoredCapsule:
    """Marks a rank as succeeded. An allocation's other ranks run nothing of their own, so they succeed with rank 0."""
    if rank.state is CapsuleState.SUCCEEDED:
        return rank
    return rank.because(Why(Reason.COMPLETED)).but(state=CapsuleState.SUCCEEDED)


def failing(capsule: StoredCapsule, why: Why, *, is_gone: bool) -> Change:
    """Returns the change that fails a job that its node will not report, with the other ranks if it is distributed."""
    if is_gone and not capsule.port:
        return Finish(capsule.key, succeeded=False, why=why)
    return EndGang(capsule.mission_key, capsule.node, why, is_gone)
