"""Upgrades the archive's segments from format 1 to the newest. No other code knows the old format."""

import re
import zlib
from contextlib import suppress

from google.protobuf.message import DecodeError

from constellation.journal.history.archive import Archive, Segment, segment_bytes
from constellation.journal.migrations import add_code
from orbit_api.v1.history_pb2 import HistorySegment

OLD_NAME = re.compile(r"([0-9]{20})-([0-9]{8})-([0-9]{1,12})-[0-9]{1,9}")
_FIRST_LINE = b"Orbit history 1\n"


def migrate(archive: Archive, name: str) -> str:
    """Returns the segment's new name. The old copy is deleted once the new one is durable, so a crash is safe."""
    if not (match := OLD_NAME.fullmatch(name)) or (data := archive.get(name)) is None:
        return name
    with suppress(zlib.error, DecodeError):  # A damaged segment is only renamed, and its readers report the damage.
        message = HistorySegment.FromString(zlib.decompress(data.removeprefix(_FIRST_LINE)))
        for run in message.runs:
            add_code(run)
        data = segment_bytes(message)
    last_index, position, ended_s = map(int, match.groups())
    archive.put(new_name := Segment(last_index, position, ended_s, len(data)).name, data)
    archive.delete(name)
    return new_name
