"""Jobs that a restored ledger cannot vouch for. Each is found running by its agent, or else held for a person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from constellation.core.changes.lookup import check_not_moving
from constellation.core.changes.missions import SetHeld
from constellation.core.changes.replicas import requeued
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Effect
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Capsule, Event, PublicRecord


@dataclass(frozen=True, slots=True)
class MarkUnaccounted:
    """A restore's first change. From then on, whatever takes one of these jobs off its node holds it.

    Schedules pass over their times until now, since those runs may have been made too. Work that could move is
    held, since it may have left. Other waiting jobs may be running, so they wait until every node is accounted for.
    """

    def decide(self, state: State, index: int) -> Decision:
        placed = [each for name, node in state.nodes.items() if node.agent for each in state.capsules_on(name).values()]
        jobs = [each for each in placed if (module := state.module_of(each)).is_job and module.runs]
        schedules = [each for each in state.missions.values() if each.mission.schedule]
        passed_over = [replace(each, scheduled_s=max(each.scheduled_s, state.now_s)) for each in schedules]
        movable = (each for key in state.movable if not (each := state.missions[key]).mission.schedule)
        held = [event.record for each in movable for event in requeued(state, replace(each, may_have_moved=True))]
        nodes = [replace(each, restored_at=index) for each in state.nodes.values() if each.agent]
        return _changed(
            [*nodes, *passed_over, *held, *(replace(each, unaccounted=True) for each in jobs if not each.unaccounted)]
        )


@dataclass(frozen=True, slots=True)
class AccountFor:
    """Their agent has these runs."""

    capsules: Sequence[Capsule]

    def decide(self, state: State, index: int) -> Decision:
        return _changed([replace(each, unaccounted=False) for each in self.capsules if state.holds(each)])


@dataclass(frozen=True, slots=True)
class AccountForNode:
    """Its agent runs nothing but what this ledger has there or, if it `is_in_doubt`, something else too."""

    name: str
    is_in_doubt: bool = False

    def decide(self, state: State, index: int) -> Decision:
        return _changed([replace(state.nodes[self.name], restored_at=index * self.is_in_doubt)])


@dataclass(frozen=True, slots=True)
class Release:
    """A person's word that a Mission may run, whether a restore or a person held it."""

    key: MissionKey

    def decide(self, state: State, index: int) -> Decision:
        unheld = SetHeld(self.key, held=False).decide(state, index).events
        if (before := state.missions[self.key]).may_have_moved:
            check_not_moving(before)
            after = next((each.record for each in unheld if isinstance(each.record, AdmittedMission)), before)
            unheld = requeued(state, replace(after, may_have_moved=False))
        held = [each for each in state.capsules_of(self.key).values() if each.pending and each.unaccounted]
        released = {
            each.key: replace(each.because(Why(Reason.RELEASED, "released")), unaccounted=False) for each in held
        }
        events = [e for e in unheld if not (isinstance(e.record, Capsule) and e.record.key in released)]
        events += map(Event, released.values())
        return Decision(Effect.CHANGED, events) if events else UNCHANGED


def _changed(records: Sequence[PublicRecord]) -> Decision:
    return Decision(Effect.CHANGED, list(map(Event, records))) if records else UNCHANGED
