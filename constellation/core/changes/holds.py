"""Jobs whose state is unknown after a restore. Each is confirmed by its agent, or held until a person releases it."""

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
    """The first change after a restore. Marks placed jobs, so that any that is taken off its node is held.

    Schedules skip their times up to now, because those runs may already have happened. Movable work is held, because it
    may have moved away. Other waiting jobs may be running, so they wait until every node is accounted for.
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
    """Records that the capsules' agent has confirmed their runs."""

    capsules: Sequence[StoredCapsule]

    def decide(self, state: State, index: int) -> Decision:
        return _changed([each.but(unaccounted=False) for each in self.capsules if state.holds(each)])


@dataclass(frozen=True, slots=True)
class AccountForNode:
    """Records that a node's agent runs only what this ledger placed there or, if `is_in_doubt`, other work too."""

    name: str
    is_in_doubt: bool = False

    def decide(self, state: State, index: int) -> Decision:
        return _changed([replace(state.nodes[self.name], restored_at=index * self.is_in_doubt)])


@dataclass(frozen=True, slots=True)
class Release:
    """Lets a held Mission run, whether a restore or a person held it."""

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
