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
    """The records to write, in order: a node or Mission is created before its capsules, and deleted after them.

    `unstarted` holds history records for work that the decision ends before it has run. `gone` holds capsules that it
    takes off their nodes without waiting for their processes to stop.
    """

    effect: Effect
    writes: Sequence[Write]
    unstarted: Sequence[EndedRun] = ()
    gone: Collection[CapsuleKey] = ()
    is_expiry: bool = False  # If set, the logs and results of the deleted work are kept.


UNCHANGED = Decision(Effect.UNCHANGED, ())


def together(effect: Effect, decisions: Sequence[Decision]) -> Decision:
    """Combines decisions on different Missions into one decision."""
    writes = [write for each in decisions for write in each.writes]
    unstarted = [run for each in decisions for run in each.unstarted]
    return (
        Decision(effect, writes, unstarted, {key for each in decisions for key in each.gone}) if writes else UNCHANGED
    )


class Change(Protocol):
    def decide(self, state: State, index: int) -> Decision:
        """Returns the writes to commit at `index`, or raises Refused. It must not modify the state."""


@dataclass(frozen=True, slots=True)
class Refuse:
    """A refusal that was decided outside the ledger. Proposing it stores the refusal under its request id."""

    refusal: Refusal

    def decide(self, state: State, index: int) -> Decision:
        raise Refused(self.refusal)
