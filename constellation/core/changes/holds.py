"""Jobs that a restored ledger cannot vouch for. Each is found running by its agent, or else held for a person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from constellation.core.changes.lookup import check_not_moving
from constellation.core.changes.missions import SetHeld
from constellation.core.changes.replicas import requeued
from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.records import StoredCapsule, StoredMission, Write
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Effect
from orbit_api.model.reasons import Reason, Why


@dataclass(frozen=True, slots=True)
class MarkUnaccounted:
    """A restore's first change. From then on, whatever takes one of these jobs off its node holds it.

    Schedules pass over their times until now, since those runs may have been made too. Work that could move is
    held, since it may have left. Other waiting jobs may be running, so they wait until every node is accounted for.
    """

    def decide(self, state: State, index: int) -> Decision:
        placed = [each for name, node in state.nodes.items() if node.agent for each in state.capsules_on(name).values()]
        jobs = [each for each in placed if (module := state.module_of(each)).is_job and module.runs]
        schedules = [each for each in state.missions.values() if each.template.schedule]
        passed_over = [each.but(scheduled_s=max(each.scheduled_s, state.now_s)) for each in schedules]
        movable = (each for key in state.movable if not (each := state.missions[key]).template.schedule)
        held = [write.record for each in movable for write in requeued(state, each.but(may_have_moved=True))]
        nodes = [replace(each, restored_at=index) for each in state.nodes.values() if each.agent]
        return _changed(
            [*nodes, *passed_over, *held, *(each.but(unaccounted=True) for each in jobs if not each.unaccounted)]
        )


@dataclass(frozen=True, slots=True)
class AccountFor:
    """Their agent has these runs."""

    capsules: Sequence[StoredCapsule]

    def decide(self, state: State, index: int) -> Decision:
        return _changed([each.but(unaccounted=False) for each in self.capsules if state.holds(each)])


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
        unheld = SetHeld(self.key, held=False).decide(state, index).writes
        if (before := state.missions[self.key]).may_have_moved:
            check_not_moving(before)
            after = next((each.record for each in unheld if isinstance(each.record, StoredMission)), before)
            unheld = requeued(state, after.but(may_have_moved=False))
        held = [each for each in state.records_of(self.key).values() if each.pending and each.unaccounted]
        released = {each.key: each.because(Why(Reason.RELEASED, "released")).but(unaccounted=False) for each in held}
        writes = [e for e in unheld if not (isinstance(e.record, StoredCapsule) and e.record.key in released)]
        writes += map(Write, released.values())
        return Decision(Effect.CHANGED, writes) if writes else UNCHANGED


def _changed(records: Sequence[object]) -> Decision:
    return Decision(Effect.CHANGED, list(map(Write, records))) if records else UNCHANGED
