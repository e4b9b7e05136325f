"""A capsule's output on disk, limited in size.

A log is a sequence of frames, split into segment files that are named by their starting offset. When a log exceeds its
size, the first half is kept and the oldest segment after it is deleted. Offsets therefore stay valid, and a reader can
tell that it has missed output.

For an attached reader, output that it has not consumed is kept (spooled) up to a larger size.
"""

import errno
import itertools
import os
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from orbit_api.model.execution import LogChunk, LogPiece
from orbit_api.primitives import limits

FRAME_BYTES = 8 * limits.KIB
LEAST_LOG_BYTES = 8 * FRAME_BYTES
OF_TASKS = "of-tasks"  # A file in the folder of a session whose frames name a step's tasks, and not Payloads.
_HEADER = struct.Struct(">B?H")  # The Payload's position in its Module, whether it is standard error, the length.
_SEGMENTS = 16
_MOST_UNWRITTEN_BYTES = limits.MIB
_CONSUMED, _EXIT_CODE = "consumed", "exit-code"


class LogSize(NamedTuple):
    kept_bytes: int
    spooled_bytes: int = 0


class LogWriter:
    def __init__(self, folder: Path, size: LogSize) -> None:
        self._folder = folder
        self._size = size
        self._segment_bytes = size.kept_bytes // _SEGMENTS
        # Start a new segment, because an earlier writer may have died in the middle of a frame.
        self._start = _end(folder)
        self._written = 0
        self._unwritten = bytearray()
        self._has_lost = False

    def append(self, payload: int, stderr: bool, data: bytes) -> None:
        """Appends a frame. On a full disk, some output waits in memory, and the rest leaves a gap in the offsets."""
        if len(self._unwritten) > _MOST_UNWRITTEN_BYTES:
            self._unwritten.clear()
            if self._written or not self._has_lost:
                self._start, self._written = self._start + self._written + 1, 0
            self._has_lost = True
        self._unwritten += _HEADER.pack(payload, stderr, len(data)) + data
        self.flush()

    def flush(self) -> bool:
        """Returns whether all is written."""
        with suppress(OSError):
            self._write()
        return not self._unwritten

    def close(self) -> None:
        """Marks a gap at the end, if there is one. Raises OSError."""
        if not self.flush():
            (self._folder / str(self._start + self._written + 1)).touch()

    def _write(self) -> None:
        if not self._unwritten:
            return
        if self._written and self._written + len(self._unwritten) > self._segment_bytes:
            self._start, self._written = self._start + self._written, 0
            held_bytes = trim(self._folder, self._size, self._start)
            # Segments grow with the spool, so that there are few of them.
            self._segment_bytes = max(self._size.kept_bytes, held_bytes) // _SEGMENTS
        with (self._folder / str(self._start)).open("ab", buffering=0) as segment:
            if segment.write(self._unwritten) < len(self._unwritten):
                segment.truncate(self._written)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._written, self._has_lost = self._written + len(self._unwritten), False
        self._unwritten.clear()


def trim(folder: Path, size: LogSize, end: int) -> int:
    """Deletes segments from the middle of a log that ends at `end`. Returns the bytes left after its first half."""
    half, consumed = size.kept_bytes // 2, _consumed(folder) if size.spooled_bytes else end
    starts = [each for each in _starts(folder) if each >= half]
    for start, stop in itertools.pairwise(starts):
        if end - start <= half or (stop > consumed and end - stop <= size.spooled_bytes):
            return end - start
        (folder / str(start)).unlink(missing_ok=True)
    return end - (starts[-1] if starts else end)


def consume(folder: Path, size: LogSize, offset: int) -> None:
    """Records that the attached reader no longer needs the output before `offset`, and trims the log."""
    with suppress(OSError):
        if offset > _consumed(folder) and len(_starts(folder)) > 1:
            (folder / _CONSUMED).write_text(str(offset))
            trim(folder, size, _end(folder))


def note_exit_code(folder: Path, code: int) -> None:
    """Records a session's exit code. Call it after the last of the session's output is written."""
    (folder / _EXIT_CODE).symlink_to(str(code))  # Unlike a file, a link is never seen half written.


def exit_code_in(folder: Path) -> int | None:
    return int((folder / _EXIT_CODE).readlink().name) if (folder / _EXIT_CODE).is_symlink() else None


def _consumed(folder: Path) -> int:
    with suppress(FileNotFoundError):
        return int((folder / _CONSUMED).read_text() or 0)
    return 0


def read_log(folder: Path, offset: int, payloads: Sequence[str]) -> LogChunk:
    """Reads at most a page, from `offset` or, if that output was dropped, from the next output that remains."""

    def page_of(start: int, at: int) -> bytes:
        with (folder / str(start)).open("rb") as segment:
            segment.seek(min(at, 2**40))
            return segment.read(limits.PAGE_BYTES)

    return replace(read_segments(_starts(folder), page_of, offset, payloads), end_offset=_end(folder))


def read_segments(
    starts: Sequence[int], page_of: Callable[[int, int], bytes], offset: int, payloads: Sequence[str]
) -> LogChunk:
    """Reads at most a page from a log's segments. `page_of` takes a segment's start and an offset within it."""
    dropped = False
    for start in [each for each in starts if each <= offset][-1:] + [each for each in starts if each > offset]:
        offset, dropped = max(offset, start), dropped or offset < start
        try:
            pieces, size = _frames(page_of(start, offset - start), payloads)
        except FileNotFoundError:
            dropped = True
            continue
        if pieces:
            return LogChunk(pieces=pieces, next_offset=offset + size, dropped=dropped)
    return LogChunk(pieces=(), next_offset=offset, dropped=dropped)


def segments_in(folder: Path) -> dict[int, int]:
    """Maps each segment's start offset to its size."""
    return {start: (folder / str(start)).stat().st_size for start in _starts(folder)}


def _frames(block: bytes, payloads: Sequence[str]) -> tuple[tuple[LogPiece, ...], int]:
    """Returns a block's complete frames, with adjacent frames of one stream joined, and their size in bytes."""
    runs: list[tuple[int, bool, bytearray]] = []
    at = 0
    while at + _HEADER.size <= len(block) and len(runs) < limits.BATCH_OBJECTS:
        payload, stderr, length = _HEADER.unpack_from(block, at)
        end = at + _HEADER.size + length
        if end > len(block) or payload >= len(payloads):
            break
        if not runs or runs[-1][:2] != (payload, stderr):
            runs.append((payload, stderr, bytearray()))
        runs[-1][2].extend(block[end - length : end])
        at = end
    return tuple(LogPiece(payload=payloads[each], stderr=stderr, data=bytes(data)) for each, stderr, data in runs), at


def _end(folder: Path) -> int:
    return sum(last + (folder / str(last)).stat().st_size for last in _starts(folder)[-1:])


def _starts(folder: Path) -> list[int]:
    with suppress(FileNotFoundError):
        return sorted(map(int, filter(str.isdigit, os.listdir(folder))))  # noqa: PTH208 (a third of the time)
    return []
