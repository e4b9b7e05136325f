"""Jobs that a restored ledger cannot vouch for. Each is found running by its agent, or else held for a person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from constellation.core.ledger.change import UNCHANGED, Decision
from constellation.core.ledger.state import State
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.records import Capsule, Event


@dataclass(frozen=True, slots=True)
class MarkUnaccounted:
    """A restore's first change. From then on, whatever takes one of these jobs off its node holds it."""

    def decide(self, state: State, index: int) -> Decision:
        placed = [each for name, node in state.nodes.items() if node.agent for each in state.capsules_on(name).values()]
        jobs = [each for each in placed if (module := state.module_of(each)).is_job and module.runs]
        return _changed([replace(each, unaccounted=True) for each in jobs if not each.unaccounted])


@dataclass(frozen=True, slots=True)
class AccountFor:
    """Their agent has these runs."""

    capsules: Sequence[Capsule]

    def decide(self, state: State, index: int) -> Decision:
        return _changed([replace(each, unaccounted=False) for each in self.capsules if state.holds(each)])


@dataclass(frozen=True, slots=True)
class Release:
    """A person's word that a Mission's held capsules may run."""

    key: MissionKey

    def decide(self, state: State, index: int) -> Decision:
        if self.key not in state.missions:
            raise refused(Cause.NOT_FOUND, f"there is no Mission {self.key.name} in team {self.key.team}")
        held = [each for each in state.capsules_of(self.key).values() if each.pending and each.unaccounted]
        return _changed([replace(each, unaccounted=False, reason="released") for each in held])


def _changed(capsules: Sequence[Capsule]) -> Decision:
    return Decision(Effect.CHANGED, list(map(Event, capsules))) if capsules else UNCHANGED
