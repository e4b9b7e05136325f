"""Creates a schedule's due run. The run and its scheduled time commit together, so no run is created twice."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from constellation.core.changes.endings import is_over
from constellation.core.changes.jobs import Cancel
from constellation.core.changes.missions import PutMission
from constellation.core.ledger.change import UNCHANGED, Decision, together
from constellation.core.ledger.records import Author, Write
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.reasons import cancelled
from orbit_api.model.schedule import Overlap


@dataclass(frozen=True, slots=True)
class RunSchedule:
    """Creates the due run. If refused, the run stays due until its deadline or the schedule's next time."""

    key: MissionKey

    def decide(self, state: State, index: int) -> Decision:
        admitted = state.missions[self.key]
        if not (schedule := admitted.template.schedule) or admitted.template.held or admitted.stop_reason:
            return UNCHANGED
        due_s = schedule.latest_s(state.now_s, admitted.scheduled_s)
        if due_s <= admitted.scheduled_s or 0 < schedule.starting_deadline_s < state.now_s - due_s:
            return UNCHANGED
        if admitted.passed_from_s <= due_s <= admitted.passed_to_s:
            return UNCHANGED
        name = f"{self.key.name}-{datetime.fromtimestamp(due_s, UTC):%Y%m%d-%H%M}"
        active = [each for each in state.scheduled_runs.get(self.key, ()) if not is_over(state, state.missions[each])]
        if active and schedule.overlap is Overlap.FORBID:
            raise refused(Cause.CONFLICT, f"{active[0].name} has not ended, and overlap is forbidden")
        replaced = active if schedule.overlap is Overlap.REPLACE else []
        stops = [Cancel(each, cancelled(f"replaced by {name}")).decide(state, index) for each in replaced]
        run = replace(admitted.mission, name=name, schedule=None)
        put = PutMission(run, index, if_version=0, author=Author.of(admitted), scheduled_by=self.key.name)
        noted = Decision(Effect.CHANGED, [Write(admitted.but(scheduled_s=due_s))])
        return together(Effect.CHANGED, [*stops, noted, put.decide(state, index)])
