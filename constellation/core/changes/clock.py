"""Moves the ledger's times when the clock has been corrected, so that what was a minute ago still is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.state import State
from orbit_api.model.history import EndedRun
from orbit_api.model.proposals import Effect
from orbit_api.model.records import AdmittedMission, Capsule, Event, MovedMission, PublicRecord, StoppingRun

R = TypeVar("R", Capsule, AdmittedMission, MovedMission, StoppingRun, EndedRun)
_OF_A_CAPSULE = "queued_s", "placed_s", "ended_s", "over_by_s"


@dataclass(frozen=True, slots=True)
class ShiftTimes:
    """Those from `since_s` on were read from the clock that has jumped. `state.now_s` is the new time."""

    by_s: float
    since_s: float

    def decide(self, state: State, index: int) -> Decision:
        events = [Event(after) for before, after in self._all(state) if after != before]
        return Decision(Effect.CHANGED, events) if events else UNCHANGED

    def _all(self, state: State) -> Iterator[tuple[PublicRecord, PublicRecord]]:
        yield from (
            (each, self._shifted(_rescheduled(each, state.now_s), "queued_s")) for each in state.missions.values()
        )
        yield from ((each, self._shifted(each, *_OF_A_CAPSULE)) for each in state.all_capsules())
        yield from ((each, self._shifted(each, "moved_s")) for each in state.moved.values())
        for run in state.stopping.all():
            ended = self._shifted(run.ended, "queued_s", "started_s", "ended_s")
            yield (
                run,
                replace(self._shifted(run, "due_s"), capsule=self._shifted(run.capsule, *_OF_A_CAPSULE), ended=ended),
            )

    def _shifted(self, record: R, *fields: str) -> R:
        return replace(
            record, **{name: at_s + self.by_s for name in fields if (at_s := getattr(record, name)) >= self.since_s}
        )


def _rescheduled(admitted: AdmittedMission, now_s: float) -> AdmittedMission:
    """After a jump back, a schedule runs at the times that it has not had, and passes over those that it has."""
    if not admitted.mission.schedule or admitted.scheduled_s <= now_s:
        return admitted
    first_s = min(admitted.queued_s, admitted.passed_from_s or admitted.queued_s)
    return replace(
        admitted, scheduled_s=now_s, passed_from_s=first_s, passed_to_s=max(admitted.scheduled_s, admitted.passed_to_s)
    )
