"""Ends or restarts all ranks of a distributed job together."""

from dataclasses import dataclass, replace

from constellation.core.ledger.capsules import unplaced
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.jobs import ReportOn, cut_short
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Effect
from orbit_api.model.reasons import Reason, Why, cancelled
from orbit_api.model.records import Capsule, CapsuleState, Event

_NOT_WORTH_A_RESTART = (Reason.DEADLINE_EXCEEDED, Reason.START_ERROR, Reason.ERR_IMAGE_PULL, Reason.UPLOAD_ERROR)


@dataclass(frozen=True, slots=True)
class EndGang:
    """Once one rank has failed, or all have succeeded. Until then each keeps its room, in case all must restart."""

    key: MissionKey
    report_on: ReportOn

    def decide(self, state: State, index: int) -> Decision:
        reports = {each: self.report_on(each) for each in state.capsules_of(self.key).values() if each.holds_room}
        failures = [
            (report.execution.finished_at.timestamp() if report.execution.finished_at else 0.0, rank, report.why)
            for rank, report in reports.items()
            if report and report.state is CapsuleState.FAILED
        ]
        if not reports:
            return UNCHANGED
        if not failures and not all(each and each.state is CapsuleState.SUCCEEDED for each in reports.values()):
            return UNCHANGED
        ending = Why()
        if failures:
            _, first, why = min(failures, key=lambda each: each[0])
            if self._may_restart(state, first) and why.code not in _NOT_WORTH_A_RESTART:
                restart = Why(Reason.GANG_RESTARTED, f"restarted after rank {first.slot} failed ({why})")
                again = (unplaced(each, restart) for each in reports)
                return Decision(Effect.CHANGED, [Event(replace(c, gang_restarts=c.gang_restarts + 1)) for c in again])
            ending = cancelled(f"rank {first.slot} failed")
        return Decision(Effect.CHANGED, [Event(cut_short(state, each, ending, seen)) for each, seen in reports.items()])

    def _may_restart(self, state: State, rank: Capsule) -> bool:
        return rank.gang_restarts < (state.module_of(rank).max_restarts or 0)
