"""Splits counted records, so that a change can write to any of their slots as if each had a record of its own."""

from collections.abc import Sequence

from constellation.core.ledger.records import StoredCapsule, Write
from constellation.core.ledger.state import State
from orbit_api.model.keys import CapsuleKey


def remainders(state: State, writes: Sequence[Write]) -> list[Write[StoredCapsule]]:
    """Returns the writes that preserve the slots of counted records that `writes` do not touch."""
    written: dict[CapsuleKey, tuple[StoredCapsule, list[range]]] = {}
    for capsule in (each.record for each in writes if type(each.record) is StoredCapsule):
        if capsule.mission_key in state.counted and (whole := state.record_for(capsule.key)) and whole.count > 1:
            written.setdefault(whole.key, (whole, []))[1].append(capsule.slots)
    kept = []
    for whole, spans in written.values():
        start, stop = whole.slots.start, whole.slots.stop
        for span in (*sorted(spans, key=lambda each: each.start), range(stop, stop)):
            if start < span.start:
                kept.append(Write(whole.part(range(start, span.start)), split_from=whole))
            start = max(start, span.stop)
    return kept
