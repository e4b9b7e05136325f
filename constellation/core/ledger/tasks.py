"""Which of a Module's numbered tasks have a capsule, and in what state. It covers arrays and completions."""

from typing import NamedTuple

from constellation.core.ledger.records import StoredCapsule
from orbit_api.model.records import CapsuleState
from orbit_api.primitives import limits

_POSITIONS = {CapsuleState.PENDING: 0, CapsuleState.PLACED: 1, CapsuleState.SUCCEEDED: 2, CapsuleState.FAILED: 3}


class Tasks(NamedTuple):
    """One bitmask per state, with one bit per slot."""

    pending: int = 0
    placed: int = 0
    succeeded: int = 0
    failed: int = 0

    @property
    def made(self) -> int:
        return self.pending | self.placed | self.succeeded | self.failed

    def toggled(self, capsule: StoredCapsule) -> "Tasks":
        """Flips a record's bits when it is added or removed, so the order of a commit's writes does not matter."""
        # Tasks may replace a per-node Module, whose slots are names. Its capsules go in the same commit.
        if not capsule.slot.isdecimal() or int(capsule.slot) >= limits.ARRAY_TASKS:
            return self
        bits = list(self)
        bits[_POSITIONS[capsule.state]] ^= capsule.bits
        return Tasks(*bits)
