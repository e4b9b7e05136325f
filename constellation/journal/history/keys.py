"""An index of the jobs in each segment of history, so that a search by id or name can skip segments.

A segment's keys are stored beside it as sorted checksums, and can always be rebuilt from the segment.
"""

import sys
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from orbit_api.v1 import history_pb2 as pb

KEYS_SUFFIX = ".keys"
_IDS_A_KEY = 64  # Neighbouring ids share a key, so that an array's tasks take few.


def keys_of(runs: Iterable[pb.EndedRun]) -> bytes:
    ids, names = set[int](), set[str]()
    for run in runs:
        if (job := run.job).id:
            ids.add(job.id)
            ids.add(job.id + 1 + int(run.slot) if job.is_array and run.slot else job.id)
            names.update((run.mission, job.name))
    keys = array("I", sorted({*id_keys(ids), *name_keys(names)}))
    if sys.byteorder == "big":
        keys.byteswap()
    return keys.tobytes()


def read_keys(data: bytes) -> Sequence[int]:
    (keys := array("I")).frombytes(data[: len(data) // 4 * 4])
    if sys.byteorder == "big":
        keys.byteswap()
    return keys


def id_keys(ids: Iterable[int]) -> set[int]:
    return {zlib.crc32(b"/%d" % group) for group in {each // _IDS_A_KEY for each in ids}}


def name_keys(names: Iterable[str]) -> set[int]:
    return {zlib.crc32(each.encode()) for each in names}


def has_any(keys: Sequence[int], wanted: set[int]) -> bool:
    if len(wanted) > len(keys):
        return not wanted.isdisjoint(keys)
    return any((at := bisect_left(keys, each)) < len(keys) and keys[at] == each for each in wanted)
