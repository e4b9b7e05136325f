"""The log of a run that has ended, as the one file that its Constellation keeps.

A line of JSON names the Payloads and lists the segments. Their bytes follow, one after another.
"""

import hashlib
import itertools
import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from constellation.agent.logs import read_segments, segments_in
from orbit_api.disk.packing import Packed
from orbit_api.model.execution import LogChunk
from orbit_api.primitives import limits

# The largest log that goes in a report. All of a node's runs may end at once, and must fit in one message.
_SHORT_BYTES = limits.KIB


class PackedLog:
    """Reads straight from the segments, so packing needs no disk space. The methods block, and raise OSError."""

    def __init__(self, folder: Path, payloads: Sequence[str], stack: ExitStack) -> None:
        sizes = segments_in(folder)
        self._head = json.dumps({"payloads": payloads, "segments": list(sizes.items())}).encode() + b"\n"
        # The segments are held open, because a reader that consumes a spool may delete some of them.
        self._segments = [(stack.enter_context((folder / str(start)).open("rb")), n) for start, n in sizes.items()]

    def packed(self) -> Packed:
        digest, size = hashlib.sha256(), 0
        while data := self.part_at(size):
            digest.update(data)
            size += len(data)
        return Packed(f"sha256:{digest.hexdigest()}", size)

    def part_at(self, offset: int, most_bytes: int = limits.FILE_PART_BYTES) -> bytes:
        data, at = self._head[offset:], max(offset - len(self._head), 0)
        for segment, size in self._segments:
            segment.seek(min(at, size))
            data, at = (
                data + segment.read(max(min(size - at, most_bytes - len(data)), 0)),
                max(at - size, 0),
            )
        return data


def read_packed_log(file: IO[bytes], offset: int) -> LogChunk | None:
    """Reads a page. Returns None if the file is damaged, for example by a power cut just after it was written."""

    def page_of(start: int, at: int) -> bytes:
        file.seek(places[start] + min(at, sizes[start]))
        return file.read(max(min(sizes[start] - at, limits.PAGE_BYTES), 0))

    try:
        head = json.loads(file.readline(limits.PAGE_BYTES))
        sizes: dict[int, int] = dict(head["segments"])
        places = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=file.tell()), strict=False))
        chunk = read_segments(list(sizes), page_of, offset, head["payloads"])
    except (ValueError, KeyError, TypeError):
        return None
    return replace(chunk, ended=not chunk.pieces, end_offset=max(map(sum, sizes.items()), default=0))


def packed_if_short(folder: Path, payloads: Sequence[str]) -> bytes:
    """Returns the packed log, or b"" if it is too long to go in a report. Raises OSError."""
    with ExitStack() as stack:
        return (
            whole
            if len(whole := PackedLog(folder, payloads, stack).part_at(0, _SHORT_BYTES + 1)) <= _SHORT_BYTES
            else b""
        )
