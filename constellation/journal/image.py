"""A ledger's rows as one checksummed run of bytes: a backup file, or one write to etcd."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Entry, Ledger
from constellation.core.ledger.state import State
from constellation.journal.errors import JournalError
from constellation.journal.migrations import migrated
from constellation.journal.rows import FORMAT_VERSION, RowKey, Rows, ledger_of, net_changes, rows_of
from orbit_api.v1 import journal_pb2 as pb

_MAGIC = b"Orbit journal "
_MOST_BYTES = 2**31 - 1  # Of one protobuf message.


@dataclass
class Image:
    """One that is not `whole` holds the changes since the image before. Its rows are in the newest format."""

    head: LedgerIdentity
    index: int
    rows: Rows
    deleted: set[RowKey] = field(default_factory=set)
    whole: bool = True
    was_migrated: bool = False

    @classmethod
    def of_records(cls, head: LedgerIdentity, index: int, records: Sequence[object]) -> "Image":
        return cls(head, index, rows_of(records))

    @classmethod
    def of_changes(cls, head: LedgerIdentity, entries: Sequence[Entry]) -> "Image":
        return cls(head, entries[-1].commit.index, *net_changes(entries), whole=False)

    def to_bytes(self) -> bytes:
        message = pb.JournalImage(**self.head._asdict(), index=self.index, whole=self.whole)
        for kind, key in self.deleted:
            message.rows.add(kind=kind, key=key)
        for (kind, key), value in self.rows.items():
            message.rows.add(kind=kind, key=key, value=value)
        return b"%s%d\n%s" % (_MAGIC, FORMAT_VERSION, zlib.compress(message.SerializeToString(), 1))

    @classmethod
    def from_bytes(cls, data: bytes, source: object) -> "Image":
        first_line, _, packed = data.partition(b"\n")
        version = first_line.removeprefix(_MAGIC)
        if version == first_line or not version.isdigit() or len(version) > 9:
            raise JournalError(f"{source} is empty, damaged or not an Orbit journal or backup")
        if int(version) > FORMAT_VERSION:
            raise JournalError(
                f"{source} has format {int(version)}, and this Orbit reads up to {FORMAT_VERSION}; upgrade Orbit"
            )
        try:
            unpacker = zlib.decompressobj()
            content = unpacker.decompress(packed, _MOST_BYTES)
            if not unpacker.eof:
                raise JournalError(f"{source} is damaged: it is cut short, or too large")
            message = pb.JournalImage.FromString(content)
        except (zlib.error, DecodeError) as error:
            raise JournalError(f"{source} is damaged: {error}") from None
        rows = {RowKey(row.kind, row.key): row.value for row in message.rows if row.HasField("value")}
        deleted = {RowKey(row.kind, row.key) for row in message.rows if not row.HasField("value")}
        if is_old := int(version) < FORMAT_VERSION:
            rows = migrated(rows, source)
        return cls(
            LedgerIdentity(message.name, message.id, message.lineage),
            message.index,
            rows,
            deleted,
            message.whole,
            is_old,
        )

    def add(self, changes: "Image") -> None:
        self.index, self.was_migrated = changes.index, self.was_migrated or changes.was_migrated
        for row in changes.deleted:
            self.rows.pop(row, None)
        self.rows |= changes.rows

    def load(self, source: object, state: State | None = None) -> Ledger:
        """A `state` that is given must be this image's. It is then not read again."""
        return ledger_of(self.index, self.by_kind().__getitem__, source, state)

    def by_kind(self) -> dict[str, list[bytes]]:
        by_kind = defaultdict[str, list[bytes]](list)
        for (kind, _), value in self.rows.items():
            by_kind[kind].append(value)
        return by_kind
