"""The ledger's commits, in the form that its journal, watches and followers receive."""

from collections.abc import Sequence

from msgspec import Struct

from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop, Write
from orbit_api.model.node import Node
from orbit_api.primitives.memory import footprint

_RECORD_BYTES = 400  # The size of a capsule, which shares its Module's maps, or of a Mission without its Modules.


class Entry(Struct, gc=False):
    """One commit. No client sees its `private` writes: receipts, teams' use, history and checkpoints."""

    index: int
    writes: Sequence[Write]
    private: Sequence[Write]
    size_bytes: int  # Roughly, in memory.
    is_expiry: bool  # If set, the logs and results of the deleted work are kept.


class Changes:
    """The writes of one commit, or of several that only created records, by kind. The state already includes them."""

    __slots__ = ("capsules", "entries", "missions", "nodes", "others", "stops")

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.missions: list[Write[StoredMission]] = []
        self.capsules: list[Write[StoredCapsule]] = []
        self.stops: list[Write[StoredStop]] = []
        self.nodes: list[Write[Node]] = []
        self.others: list[Write] = []
        by_kind: dict[type, list[Write]] = {
            StoredMission: self.missions,
            StoredCapsule: self.capsules,
            StoredStop: self.stops,
            Node: self.nodes,
        }
        for entry in entries:
            for write in entry.writes:
                by_kind.get(type(write.record), self.others).append(write)

    @property
    def is_expiry(self) -> bool:
        return self.entries[-1].is_expiry


def footprint_of(writes: Sequence[Write]) -> int:
    """Estimates the memory that the writes hold, in bytes."""
    size = _RECORD_BYTES
    for write in writes:
        if (kind := type(record := write.record)) is StoredCapsule or kind is StoredStop:
            size += _RECORD_BYTES
        elif kind is StoredMission:
            size += record.template.footprint
            if record.defaulted or record.outgoing:
                size += sum(each.footprint for each in (*record.defaulted, *(old.module for old in record.outgoing)))
        else:
            size += footprint(record)
    return size
