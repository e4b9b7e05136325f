"""Moves history from the journal into the archive, reads both as one history, and drops expired segments."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter

import structlog

from constellation.core.ledger.commits import Changes
from constellation.journal.errors import JournalError
from constellation.journal.history.archive import RUNS_A_SEGMENT, Archive, Segment, packed, unpacked
from constellation.journal.history.keys import KEYS_SUFFIX, has_any, id_keys, keys_of, name_keys, read_keys
from constellation.journal.history.migrations import OLD_NAME, migrate
from constellation.server.runtime import Runtime
from orbit_api import wire
from orbit_api.model.history import EndedRun, HistoryFilter
from orbit_api.v1 import history_pb2 as pb

_EXPIRE_EVERY_S = 3600.0
_TRY_AGAIN_S = 10.0
_LEAST_JUMP = 1_000_000
_identity = attrgetter("index", "position", "ended_s")
# Beyond this many unarchived runs, a failing archive stops the process, as a failing journal does.
_MOST_UNARCHIVED = 500_000

log = structlog.get_logger()


class _Once:
    """Removes duplicates of runs that span a restore, which may be recorded both before and after it.

    Indexes jump at a restore, so only the few runs that span a jump need to be remembered.
    """

    def __init__(self) -> None:
        self._seen: set[tuple[object, ...]] = set()

    def __call__(self, runs: Sequence[pb.EndedRun]) -> Sequence[pb.EndedRun]:
        return [each for each in runs if self._is_new(each)] if self._seen or any(map(_is_long, runs)) else runs

    def _is_new(self, run: pb.EndedRun) -> bool:
        if (key := (run.run, run.team, run.mission, run.module, run.slot)) in self._seen:
            return not run.started_s
        if _is_long(run):
            self._seen.add(key)
        return True


def _is_long(run: pb.EndedRun) -> bool:
    return run.index - run.run > _LEAST_JUMP and bool(run.run and run.started_s)


def _is_among(run: EndedRun, ids: Collection[int], names: Collection[str]) -> bool:
    """Whether a run matches the job ids and names. Tasks of any array pass the test on ids."""
    if not (job := run.job):
        return not (ids or names)
    return (not ids or job.id in ids or job.is_array) and (not names or run.mission in names or job.name in names)


class Archiver:
    """A segment is made durable before the journal drops its runs."""

    def __init__(self, archive: Archive, runtime: Runtime, keep_s: float, most_bytes: int) -> None:
        self._archive = archive
        self._runtime = runtime
        self._cluster = runtime.cluster
        self._unarchived = runtime.cluster.read.unarchived
        self._keep_s = keep_s
        self._most_bytes = most_bytes
        self._segments: list[Segment] | None = None  # The earliest first.
        self._keys: dict[Segment, Sequence[int]] = {}
        self._listing = asyncio.Lock()
        self._due = asyncio.Event()
        self._cluster.follow(self._observe)

    @property
    def kept_since_s(self) -> float:
        return self._runtime.now_s() - self._keep_s

    async def run(self) -> None:
        """Archives and expires history until cancelled."""
        while True:
            self._due.clear()
            try:
                await self._catch_up(await self._listed())
            except JournalError as error:
                if len(self._unarchived) > _MOST_UNARCHIVED:
                    raise
                log.warning("history stays in the journal for now", cause=str(error))
                await asyncio.sleep(_TRY_AGAIN_S)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(_EXPIRE_EVERY_S):
                    await self._due.wait()

    async def read(
        self, wanted: HistoryFilter, ids: Collection[int] = (), names: Collection[str] = ()
    ) -> AsyncIterator[Sequence[pb.EndedRun]]:
        """Yields runs that may match the filter, newest first and without duplicates, in lists of about one turn.

        The first list is empty and comes at once. The later lists hold the runs that had ended at that moment. With job
        `ids` or `names`, segments that contain none of those jobs are skipped.
        """
        segments, recent = list(await self._listed()), list(self._unarchived)
        yield ()
        await self._runtime.durable()
        since_s, once_each = max(wanted.since_s, self.kept_since_s), _Once()
        own = (each for each in reversed(recent) if each.index > wanted.after_index and _is_among(each, ids, names))
        async for turn in self._runtime.in_turns(wire.encode(each, pb.EndedRun) for each in own):
            yield once_each(turn)
        segments = [each for each in segments if each.last_index > wanted.after_index and each.ended_s >= since_s]
        for keys in filter(None, (id_keys(ids), name_keys(names))):
            segments = await asyncio.to_thread(self._with_any, segments, keys)
        for segment in reversed(segments):
            yield once_each((await asyncio.to_thread(self._runs_in, segment, wanted))[::-1])

    async def segments(self) -> Iterator[tuple[str, bytes]]:
        """Returns an iterator over the name and data of each current segment. Advancing the iterator blocks."""
        names = [each.name for each in await self._listed()]
        return ((name, data) for name in names if (data := self._archive.get(name)) is not None)

    def _with_any(self, segments: Sequence[Segment], keys: set[int]) -> list[Segment]:
        return [each for each in segments if has_any(self._keys_of(each), keys)]

    def _keys_of(self, segment: Segment) -> Sequence[int]:
        """Returns a segment's keys, and builds them if none are stored, as for a backup or an earlier version."""
        if (keys := self._keys.get(segment)) is None:
            if (data := self._archive.get(segment.name + KEYS_SUFFIX)) is None:
                data = self._put_keys(segment)
            keys = self._keys[segment] = read_keys(data)
        return keys

    def _put_keys(self, segment: Segment) -> bytes:
        data = keys_of(runs := self._runs_in(segment, HistoryFilter()))
        with suppress(JournalError):  # The keys can be rebuilt.
            if runs:
                self._archive.put(segment.name + KEYS_SUFFIX, data)
        return data

    def _runs_in(self, segment: Segment, wanted: HistoryFilter) -> Sequence[pb.EndedRun]:
        data = self._archive.get(segment.name)  # It may have expired since it was listed.
        return unpacked(segment, data, (wanted.team, wanted.user, wanted.mission)) if data is not None else ()

    async def _listed(self) -> list[Segment]:
        async with self._listing:
            if self._segments is None:
                names = {  # One at a time, so that the server can stop in between.
                    await asyncio.to_thread(migrate, self._archive, name) if OLD_NAME.fullmatch(name) else name
                    for name in await asyncio.to_thread(self._archive.names)
                }
                found = sorted(filter(None, map(Segment.named, names)))
                if count := await asyncio.to_thread(self._count_archived, list(self._unarchived), found):
                    self._cluster.note_archived(count)
                self._segments = found
        return self._segments

    def _count_archived(self, runs: Sequence[EndedRun], segments: Sequence[Segment]) -> int:
        """How many of the first `runs` are already in a segment, as happens after a crash or a restore."""
        count = 0
        for segment in segments:
            if count < len(runs) and (segment.last_index, segment.position) >= (
                runs[count].index,
                runs[count].position,
            ):
                stored = set(map(_identity, self._runs_in(segment, HistoryFilter())))
                found = list(itertools.takewhile(stored.__contains__, map(_identity, runs[count:])))
                if not found:
                    break
                count += len(found)
        return count

    async def _catch_up(self, segments: list[Segment]) -> None:
        while len(self._unarchived) >= RUNS_A_SEGMENT:
            runs = list(itertools.islice(self._unarchived, RUNS_A_SEGMENT))
            await self._runtime.durable()
            segment, data, count = await asyncio.to_thread(packed, runs)
            await asyncio.to_thread(self._archive.put, segment.name, data)
            segments[:] = sorted({*segments, segment})
            self._cluster.note_archived(count)
            await asyncio.to_thread(self._put_keys, segment)
        size_bytes = sum(each.size_bytes for each in segments)
        while segments and (size_bytes > self._most_bytes or segments[0].ended_s < self.kept_since_s):
            size_bytes -= (oldest := segments.pop(0)).size_bytes
            self._keys.pop(oldest, None)
            for name in (oldest.name + KEYS_SUFFIX, oldest.name):
                await asyncio.to_thread(self._archive.delete, name)

    def _observe(self, _: Changes) -> None:
        if len(self._unarchived) >= RUNS_A_SEGMENT:
            self._due.set()
