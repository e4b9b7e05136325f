"""What every change to the ledger has in common."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct

from constellation.core.ledger.records import Write
from constellation.core.ledger.state import State
from orbit_api.model.history import EndedRun
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.proposals import Effect, Refusal, Refused


class Decision(Struct, frozen=True, gc=False):
    """The records to write, in order: a node or Mission before its capsules come, and after they go.

    `unstarted` are records for history, of work that this ends before it has run.
    `gone` are capsules that this takes off their nodes, and whose processes need not be waited for.
    """

    effect: Effect
    writes: Sequence[Write]
    unstarted: Sequence[EndedRun] = ()
    gone: Collection[CapsuleKey] = ()
    is_expiry: bool = False  # The logs and results of what it deletes are kept.


UNCHANGED = Decision(Effect.UNCHANGED, ())


def together(effect: Effect, decisions: Sequence[Decision]) -> Decision:
    """Decisions on different Missions, as one."""
    writes = [write for each in decisions for write in each.writes]
    unstarted = [run for each in decisions for run in each.unstarted]
    return (
        Decision(effect, writes, unstarted, {key for each in decisions for key in each.gone}) if writes else UNCHANGED
    )


class Change(Protocol):
    def decide(self, state: State, index: int) -> Decision:
        """Reads the state and changes nothing. `index` is the one it would commit at. Raises Refused."""


@dataclass(frozen=True, slots=True)
class Refuse:
    """A refusal that was decided outside the ledger. Proposing it keeps it under its request id."""

    refusal: Refusal

    def decide(self, state: State, index: int) -> Decision:
        raise Refused(self.refusal)
