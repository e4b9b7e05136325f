"""History that has left the journal, as compressed segments which a start or a takeover does not read."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from google.protobuf.message import DecodeError

from constellation.journal.errors import JournalError
from orbit_api import wire
from orbit_api.disk.atomic_write import sync_folder, write_whole
from orbit_api.model.history import EndedRun
from orbit_api.primitives import limits
from orbit_api.v1 import history_pb2 as pb

RUNS_A_SEGMENT = 1000
_MOST_BYTES = 512 * limits.KIB  # A segment is a single value in etcd.
_FIRST_LINE = b"Orbit history 2\n"
_NAME = re.compile(r"([0-9]{20})-([0-9]{8})-([0-9]{1,12})-([0-9]{1,9})\.2")  # The suffix is the format version.


class Segment(NamedTuple):
    """A segment's name encodes these fields.

    `last_index` and `position` are those of its last run. `ended_s` is the latest end time of any of its runs.
    """

    last_index: int
    position: int
    ended_s: int
    size_bytes: int

    @property
    def name(self) -> str:
        return f"{self.last_index:020}-{self.position:08}-{self.ended_s}-{self.size_bytes}.2"

    @classmethod
    def named(cls, name: str) -> "Segment | None":
        return cls(*map(int, match.groups())) if (match := _NAME.fullmatch(name)) else None


class Archive(Protocol):
    """The methods block, and raise JournalError or Deposed."""

    def names(self) -> list[str]: ...

    def put(self, name: str, data: bytes) -> None:
        """Returns once the data is durable. A name is always stored with the same data."""

    def get(self, name: str) -> bytes | None: ...

    def delete(self, name: str) -> None: ...


class FolderArchive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        with self._reporting("read"), suppress(FileNotFoundError):
            return [each.name for each in self._folder.iterdir()]
        return []

    def put(self, name: str, data: bytes) -> None:
        with self._reporting("write"):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            write_whole(self._folder / name, data)
            sync_folder(self._folder.parent)

    def get(self, name: str) -> bytes | None:
        with self._reporting("read"), suppress(FileNotFoundError):
            return (self._folder / name).read_bytes()
        return None

    def delete(self, name: str) -> None:
        with self._reporting("write"):
            (self._folder / name).unlink(missing_ok=True)

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise JournalError(f"cannot {action} the history in {self._folder}: {error}") from None


def segment_bytes(message: pb.HistorySegment) -> bytes:
    return _FIRST_LINE + zlib.compress(message.SerializeToString(deterministic=True))


def packed(runs: Sequence[EndedRun]) -> tuple[Segment, bytes, int]:
    """Packs as many of the first runs as fit. Returns the segment, its data and the number of runs."""
    data = segment_bytes(pb.HistorySegment(runs=[wire.encode(each, pb.EndedRun) for each in runs]))
    if len(data) > _MOST_BYTES and runs[1:]:
        return packed(runs[: len(runs) // 2])
    latest_s = int(max(each.ended_s for each in runs)) + 1
    return Segment(runs[-1].index, runs[-1].position, latest_s, len(data)), data, len(runs)


def unpacked(segment: Segment, data: bytes, mentioning: Sequence[str]) -> Sequence[pb.EndedRun]:
    """Returns a segment's runs, or no runs if any of the names in `mentioning` is absent from its data."""
    try:
        if not data.startswith(_FIRST_LINE):
            raise DecodeError("it is not in a format that this Orbit reads")
        content = zlib.decompress(data[len(_FIRST_LINE) :])
        return pb.HistorySegment.FromString(content).runs if all(n.encode() in content for n in mentioning) else ()
    except (zlib.error, DecodeError) as error:
        raise JournalError(f"segment {segment.name} of the history is damaged ({error}); delete it to go on") from None
