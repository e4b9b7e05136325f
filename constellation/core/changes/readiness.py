"""How well a capsule serves."""

import math
from enum import IntEnum

from constellation.core.ledger.records import StoredCapsule
from constellation.core.ledger.state import State


class Readiness(IntEnum):
    """Capsules with the lowest readiness are removed first."""

    UNPLACED = 0
    UNREADY = 1
    UNKNOWN = 2  # Its agent has not reported since the Constellation started.
    READY = 3
    AVAILABLE = 4  # It has been ready for as long as its Module asks.


def readiness_of(state: State, capsule: StoredCapsule) -> Readiness:
    """A capsule that only reserves room is available once it is placed."""
    if not capsule.holds_room:
        return Readiness.UNPLACED
    if not (node := state.nodes[capsule.node]).agent or not (module := state.module_of(capsule)).runs:
        return Readiness.AVAILABLE
    if node.name in state.observed.unheard:
        return Readiness.UNKNOWN
    if not node.ready or not (spell := state.observed.spell_of(capsule)) or spell.since_s == math.inf:
        return Readiness.UNREADY
    return Readiness.AVAILABLE if state.now_s - spell.since_s >= module.available_after_s else Readiness.READY


def is_ready(state: State, capsule: StoredCapsule) -> bool:
    return readiness_of(state, capsule) >= Readiness.READY
