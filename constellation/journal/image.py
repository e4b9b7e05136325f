"""A ledger's records, or the changes to them, as checksummed bytes. A journal is a sequence of images.

An image's first line gives the format. The rest is a zlib stream of frames: the heading, and then the blocks. Each
frame is a four-byte length followed by MessagePack.
"""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from constellation.core.ledger.checkpoints import Checkpoint
from constellation.core.ledger.commits import Entry
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.receipts import Receipt
from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop, Write
from constellation.core.ledger.state import State
from constellation.core.ledger.use import TeamUse
from constellation.journal import migrations
from constellation.journal.blocks import LAYOUTS, Contents, blocks_of, contents_of
from constellation.journal.bulk_load import bulk_load
from constellation.journal.errors import JournalError
from orbit_api.model.history import EndedRun
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput

FORMAT_VERSION = 3
_MAGIC = b"Orbit journal "
_MOST_BYTES = 2**32
_PART_BYTES = 128 * limits.KIB
_PRIVATE = Receipt, TeamUse, EndedRun, Checkpoint  # In the order of Ledger's arguments.
_Heading = tuple[LedgerIdentity, int, bool]


@dataclass
class Image:
    """An image that is not `whole` holds the changes since the previous image: deletions first, then records.

    Each table keeps the order in which its records were first written, which first-fit and the queue depend on.
    """

    head: LedgerIdentity
    index: int
    whole: bool = True
    tables: dict[type, dict[Hashable, Any]] = field(default_factory=lambda: defaultdict(dict))
    deleted: dict[type, list[Hashable]] = field(default_factory=lambda: defaultdict(list))
    was_migrated: bool = False

    @classmethod
    def of_records(cls, head: LedgerIdentity, index: int, records: Iterable[object]) -> "Image":
        image = cls(head, index)
        for record_type, alike in itertools.groupby(records, type):
            image._take(Contents(record_type, list(alike), ()))
        return image

    @classmethod
    def of_changes(cls, head: LedgerIdentity, entries: Sequence[Entry]) -> "Image":
        image = cls(head, entries[-1].index, whole=False)
        for entry in entries:
            for write in (*entry.writes, *entry.private) if entry.private else entry.writes:
                key = LAYOUTS[record_type := type(write.record)].key(write.record)
                if write.deleted:
                    image.tables[record_type].pop(key, None)
                    image.deleted[record_type].append(key)
                else:
                    image.tables[record_type][key] = write.record
        return image

    @classmethod
    def from_bytes(cls, data: bytes, source: object, before: "Image | None" = None) -> "Image":
        """Decodes an image. Pass the image that it will be added to as `before`, so that their records share memory."""
        first_line, _, packed = data.partition(b"\n")
        version = first_line.removeprefix(_MAGIC)
        if version == first_line or not version.isdigit() or len(version) > 9:
            raise JournalError(f"{source} is empty, damaged or not an Orbit journal or backup")
        check_format(int(version), source)
        with reading(source), bulk_load():
            content = (unpacker := zlib.decompressobj()).decompress(packed, _MOST_BYTES)
            if not unpacker.eof:
                raise JournalError(f"{source} is damaged: it is cut short, or too large")
            if int(version) < FORMAT_VERSION:
                return cls.migrated(*migrations.image_in(content))
            frames = _frames_in(memoryview(content))
            image = cls(*msgspec.msgpack.decode(next(frames, b""), type=_Heading))
            missions = image.tables[StoredMission], before.tables[StoredMission] if before else {}
            for frame in frames:
                image._take(contents_of(frame, missions))
            return image

    @classmethod
    def migrated(cls, head: LedgerIdentity, index: int, whole: bool, contents: Iterable[Contents]) -> "Image":
        image = cls(head, index, whole, was_migrated=True)
        for each in contents:
            image._take(each)
        return image

    def keys_of(self, record_type: type) -> list[Hashable]:
        """The keys of this type that the image writes or deletes."""
        return [*self.tables.get(record_type, ()), *self.deleted.get(record_type, ())]

    def to_bytes(self) -> bytes:
        return b"".join(self.parts())

    def parts(self) -> Iterator[bytes]:
        """Yields the bytes of the image as it is at this call. The parts are encoded lazily."""
        heading = msgspec.msgpack.encode((self.head, self.index, self.whole))
        contents = [
            Contents(each, list(self.tables.get(each, {}).values()), self.deleted.get(each, ()))
            for each in LAYOUTS
            if self.tables.get(each) or self.deleted.get(each)
        ]
        return _packed(itertools.chain([heading], *map(blocks_of, contents)))

    def add(self, changes: "Image") -> None:
        self.index, self.was_migrated = changes.index, self.was_migrated or changes.was_migrated
        for record_type, keys in changes.deleted.items():
            for key in keys:
                self.tables[record_type].pop(key, None)
        for record_type, records in changes.tables.items():
            self.tables[record_type] |= records

    def load(self, source: object) -> Ledger:
        records, state = {each: self.tables.get(each, {}).values() for each in LAYOUTS}, State()
        private = [records.pop(each) for each in _PRIVATE]
        _, capsules, stops = map(records.pop, (StoredMission, StoredCapsule, StoredStop))
        with bulk_load():
            try:
                state.write(map(Write, itertools.chain(*records.values())))
                state.load(self.tables[StoredMission], capsules)
                state.write(map(Write, stops))
            except KeyError as error:
                raise JournalError(f"{source} is damaged: a capsule refers to {error}, which is gone") from None
            return Ledger(self.index, state, *private)

    def _take(self, contents: Contents) -> None:
        record_type, records, deleted = contents
        if deleted:
            self.deleted[record_type] += deleted
        self.tables[record_type].update(zip(map(LAYOUTS[record_type].key, records), records, strict=True))


def check_format(version: int, source: object) -> None:
    if version > FORMAT_VERSION:
        raise JournalError(f"{source} has format {version}, and this Orbit reads up to {FORMAT_VERSION}; upgrade Orbit")


@contextmanager
def reading(source: object) -> Iterator[None]:
    try:
        yield
    except (zlib.error, DecodeError, InvalidInput, msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
        raise JournalError(f"{source} is damaged: {error}") from None


def _packed(frames: Iterable[bytes]) -> Iterator[bytes]:
    """Compresses frames in large batches, because each zlib call releases the GIL and may wait milliseconds for it."""
    packer, unpacked = zlib.compressobj(1), bytearray()
    yield b"%s%d\n" % (_MAGIC, FORMAT_VERSION)
    for frame in frames:
        unpacked += len(frame).to_bytes(4) + frame
        if len(unpacked) >= _PART_BYTES:
            yield packer.compress(unpacked)
            unpacked.clear()
    yield packer.compress(unpacked) + packer.flush()


def _frames_in(content: memoryview) -> Iterator[memoryview]:
    while content:
        end = 4 + int.from_bytes(content[:4])
        yield content[4:end]
        content = content[end:]
