"""Shifts the ledger's timestamps after a clock correction, so that elapsed times stay the same."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop, Write
from constellation.core.ledger.state import State
from orbit_api.model.history import EndedRun
from orbit_api.model.proposals import Effect
from orbit_api.model.records import MovedMission

R = TypeVar("R", StoredCapsule, StoredMission, MovedMission, StoredStop, EndedRun)
_OF_A_CAPSULE = "queued_s", "placed_s", "ended_s", "over_by_s"


@dataclass(frozen=True, slots=True)
class ShiftTimes:
    """Shifts the times from `since_s` on, which came from the clock that jumped. `state.now_s` is the new time."""

    by_s: float
    since_s: float

    def decide(self, state: State, index: int) -> Decision:
        writes = [Write(after) for before, after in self._all(state) if after != before]
        return Decision(Effect.CHANGED, writes) if writes else UNCHANGED

    def _all(self, state: State) -> Iterator[tuple[object, object]]:
        yield from (
            (each, self._shifted(_rescheduled(each, state.now_s), "queued_s", "submitted_s"))
            for each in state.missions.values()
        )
        yield from ((each, self._shifted(each, *_OF_A_CAPSULE)) for each in state.all_records())
        yield from ((each, self._shifted(each, "moved_s")) for each in state.moved.values())
        for run in state.stopping.all():
            ended = self._shifted(run.ended, "queued_s", "started_s", "ended_s")
            yield (
                run,
                self._shifted(run, "due_s").but(capsule=self._shifted(run.capsule, *_OF_A_CAPSULE), ended=ended),
            )

    def _shifted(self, record: R, *fields: str) -> R:
        times: dict[str, Any] = {
            name: at + self.by_s for name in fields if (at := getattr(record, name)) >= self.since_s
        }
        return replace(record, **times) if isinstance(record, MovedMission | EndedRun) else record.but(**times)


def _rescheduled(admitted: StoredMission, now_s: float) -> StoredMission:
    """After a backward jump, makes a schedule skip the times that it has already handled, and run at the others."""
    if not admitted.template.schedule or admitted.scheduled_s <= now_s:
        return admitted
    first_s = min(admitted.queued_s, admitted.passed_from_s or admitted.queued_s)
    return admitted.but(
        scheduled_s=now_s, passed_from_s=first_s, passed_to_s=max(admitted.scheduled_s, admitted.passed_to_s)
    )
