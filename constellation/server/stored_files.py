"""Ties the file store to the ledger.

Uploads stay while work needs them. Logs and results outlast their Mission, unless a person deletes it.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, TypeVar

import structlog

from constellation.agent.packed_log import read_packed_log
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.records import StoredCapsule
from constellation.files import migrations
from constellation.files.names import LOG, RECORD, RESULTS, latest_name, mission_part, name_for, upload_name
from constellation.files.store import PARTIAL, FileStore, StoreFull
from constellation.server.access import visible
from constellation.server.runtime import Runtime
from orbit_api import wire
from orbit_api.model.execution import LogChunk
from orbit_api.model.history import EndedRun
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.records import Snapshot
from orbit_api.model.transfers import FilePart
from orbit_api.net.callers import Caller
from orbit_api.primitives.checks import check_digest
from orbit_api.primitives.errors import TransferFailed, Unreachable
from orbit_api.v1.constellation_pb2 import SnapshotResponse

_SWEEP_EVERY_S, _TRY_AGAIN_S = 600.0, 5.0
_LOOKED_AT_PER_S = 1000  # The average rate at which searches for room may examine files.
_GONE = "is not in the Constellation: it has expired, or it was sent to an earlier leader (see --files-store)"

log = structlog.get_logger()
T = TypeVar("T")
_threads = ThreadPoolExecutor(16, "files")  # A separate pool, so that a hung store does not block the journal.


class StoredFiles:
    """`past_runs` returns all of the runs in history."""

    def __init__(
        self, store: FileStore, runtime: Runtime, past_runs: Callable[[], Awaitable[Sequence[EndedRun]]]
    ) -> None:
        self._store = store
        self._runtime = runtime
        self._cluster = runtime.cluster
        self._read = runtime.cluster.read
        self._past_runs = past_runs
        self._make_room_at_s = 0.0
        self._deleted: list[str] = []
        self._unrecorded: dict[MissionKey, Snapshot] = {}
        self._is_open, self._due = asyncio.Event(), asyncio.Event()
        self._early = deque[Changes]()  # Changes that arrived before the store had listed its files.
        runtime.cluster.follow(self._observe)

    @property
    def keep_s(self) -> float:
        return self._store.keep_s

    async def each_file(self) -> Iterator[tuple[str, IO[bytes]]]:
        await self._is_open.wait()
        return self._store.each_file()

    async def put_upload(self, team: str, part: FilePart) -> int:
        return await self._write(upload_name(team, part.digest), part)

    async def get_upload(self, team: str, digest: str, offset: int) -> FilePart:
        await self._is_open.wait()
        return _found(await _in_thread(self._store.read, upload_name(team, digest), offset), "its upload")

    async def put_log(self, ran: StoredCapsule, part: FilePart) -> int:
        return await self._write(name_for(LOG, ran.mission_key, self._cluster.run_id(ran)), part)

    async def put_short_logs(self, logs: Mapping[StoredCapsule, bytes]) -> list[StoredCapsule]:
        """Stores the logs that came in a report. Returns the runs whose logs were not stored."""

        def put_all() -> list[StoredCapsule]:
            return [
                ran
                for name, ran in named.items()
                if not (self._store.has(name) or self._store.put_short(name, logs[ran]))
            ]

        if not self._store.is_local:  # A heartbeat must not wait for a bucket. The agent sends these logs separately.
            return list(logs)
        named = {name_for(LOG, ran.mission_key, self._cluster.run_id(ran)): ran for ran in logs}
        await self._is_open.wait()
        return await _in_thread(put_all)

    async def get_log(self, mission: MissionKey, run_id: str, offset: int) -> LogChunk | None:
        await self._is_open.wait()
        if not self._store.has(name := name_for(LOG, mission, run_id)):
            return None
        return await _in_thread(self._store.using, name, partial(read_packed_log, offset=offset))

    async def put_results(self, ran: StoredCapsule, part: FilePart, *, is_lacking: bool) -> int:
        """Stores a part of a run's results. Complete results replace the earlier ones, unless they lack a path."""
        latest, name = self._latest_of(ran), name_for(RESULTS, ran.mission_key, self._cluster.run_id(ran))
        stored = await self._write(name, part)
        if stored == part.size and not is_lacking and (earlier := await self._named_in(latest)) != name:
            await _in_thread(self._store.put, latest, name.encode())
            await _in_thread(self._store.delete, [earlier] if earlier else [])
        return stored

    async def get_results(self, mission: MissionKey, run_id: str, offset: int) -> FilePart:
        await self._is_open.wait()
        name = name_for(RESULTS, mission, run_id)
        part = await _in_thread(self._store.read, name, offset, is_for_its_user=True)
        return _found(part, "its archive of results")

    async def get_earlier_results(self, capsule: StoredCapsule, offset: int) -> FilePart:
        """Reads a part of the capsule's latest results. The part is empty if there are none."""
        name = await self._named_in(self._latest_of(capsule))
        return (await _in_thread(self._store.read, name, offset) if name else None) or FilePart()

    async def as_it_ended(self, key: MissionKey) -> Snapshot | None:
        """Returns the final state of an expired Mission, for as long as any of its files is kept."""
        await self._is_open.wait()
        if key in self._unrecorded or not self._store.has(name := name_for(RECORD, key)):
            return self._unrecorded.get(key)
        return await _in_thread(
            self._store.using, name, lambda file: wire.decode(Snapshot, SnapshotResponse.FromString(file.read()))
        )

    async def delete_expired(self, key: MissionKey) -> bool:
        """Deletes an expired Mission's files. Returns whether there were any."""
        await self._is_open.wait()
        self._unrecorded.pop(key, None)
        names = [] if key in self._read.missions else self._store.names_of(mission_part(key))
        await _in_thread(self._store.delete, names)
        return bool(names)

    async def sweep(self) -> None:
        """Opens the store, and then deletes expired and unwanted files until cancelled."""
        await _in_thread(self._store.reopen)
        while True:
            try:
                await self._sweep()
            except Unreachable as error:
                log.warning("its files cannot be reached for now", cause=error.cause)
                await asyncio.sleep(_TRY_AGAIN_S)

    async def _sweep(self) -> None:
        if not self._is_open.is_set():
            await self._open()
        loop, next_s = asyncio.get_running_loop(), 0.0
        while True:
            self._due.clear()
            while self._unrecorded:
                await self._record(*next(iter(self._unrecorded.items())))
            if deleted := list(self._deleted):
                await self._runtime.durable()
                await _in_thread(self._store.delete, deleted)
                del self._deleted[: len(deleted)]
            if loop.time() >= next_s:
                await self._expire()
                next_s = loop.time() + min(_SWEEP_EVERY_S, max(self._store.keep_s / 2, 0.5))
            timer = loop.call_at(next_s, self._due.set)
            await self._due.wait()
            timer.cancel()

    async def _open(self) -> None:
        await _in_thread(self._store.expired)
        if unnamed := migrations.unnamed_runs(self._store.unsent_folder):
            stored = (each for key in self._read.missions for each in self._read.capsules_of(key))
            runs: list[StoredCapsule | EndedRun] = [*stored, *await self._past_runs()]
            keys = ((CapsuleKey(each.team, each.mission, each.module, each.slot), each.run) for each in runs)
            missions = {
                run_id: key.mission_key
                for key, run in keys
                if (run_id := self._cluster.past_run_id(key, run)) in unnamed
            }
            await _in_thread(migrations.migrate, self._store.unsent_folder, missions)
            await _in_thread(self._store.expired)
        self._is_open.set()
        while self._early:
            self._observe(self._early.popleft())

    async def _record(self, key: MissionKey, snapshot: Snapshot) -> None:
        def write() -> None:
            self._store.put(name_for(RECORD, key), wire.encode(snapshot, SnapshotResponse).SerializeToString())

        try:
            await _in_thread(write)
        except TransferFailed as error:
            log.warning(
                "the logs and results of an expired Mission cannot be found by name", mission=str(key), cause=str(error)
            )
        if self._unrecorded.get(key) is snapshot:
            del self._unrecorded[key]

    async def _expire(self) -> None:
        if expired := set(await _in_thread(self._store.expired)):
            await _in_thread(self._store.keep, expired & (await self._in_use() | await self._of_unended()))
            await _in_thread(lambda: self._store.delete(expired.intersection(self._store.expired())))

    async def _write(self, name: str, part: FilePart) -> int:
        check_digest(part.digest, "part", "digest")
        await self._is_open.wait()
        try:
            return await _in_thread(self._store.write, name, part)
        except StoreFull:
            if (now_s := self._runtime.now_s()) >= self._make_room_at_s:
                self._make_room_at_s = now_s + len(self._store.names()) / _LOOKED_AT_PER_S
                await _in_thread(self._store.make_room, name, part.size - part.offset, await self._in_use())
        try:
            return await _in_thread(self._store.write, name, part)
        except StoreFull as error:
            await _in_thread(self._store.delete, [name + PARTIAL])
            raise TransferFailed(str(error)) from None

    def _latest_of(self, capsule: StoredCapsule) -> str:
        created = self._read.missions[capsule.mission_key].created
        definition = self._cluster.identity.lineage, created, capsule.revision
        return latest_name(capsule.mission_key, *definition, capsule.module, capsule.slot)

    async def _named_in(self, latest: str) -> str | None:
        await self._is_open.wait()
        if not self._store.has(latest):
            return None
        return await _in_thread(self._store.using, latest, lambda file: file.read().decode())

    async def _in_use(self) -> set[str]:
        """The `in_use` for `make_room`. Finished Missions count too, because any Mission may be scaled or retried."""
        modules = (
            (admitted.key, module)
            for admitted in list(self._read.missions.values())
            for module in (*admitted.modules, *(each.module for each in admitted.outgoing))
        )
        used = [
            each
            async for turn in self._runtime.in_turns(modules)
            for each in turn
            if each[1].upload or each[1].downloads
        ]
        uploads = {upload_name(key.team, module.upload) for key, module in used if module.upload}
        return uploads | {mission_part(key) for key, module in used if module.downloads}

    async def _of_unended(self) -> set[str]:
        """The names of unfinished jobs' files.

        Checkpoints and an array's early results must last until the job ends.
        """
        read = self._read
        jobs = (each.key for each in list(read.missions.values()) if each.template.is_job and not read.has_ended(each))
        names = (name for key in jobs for name in self._store.names_of(mission_part(key)))
        return {name async for turn in self._runtime.in_turns(names) for name in turn}

    def _observe(self, changes: Changes) -> None:
        gone = [each.record for each in changes.missions if each.deleted]
        if gone and not self._is_open.is_set():
            self._early.append(changes)
            return
        for admitted in gone:
            if not (names := self._store.names_of(mission_part(admitted.key))):
                continue
            capsules = [each.record for each in changes.capsules if each.record.mission_key == admitted.key]
            if changes.is_expiry:
                self._unrecorded[admitted.key] = Snapshot(
                    index=changes.entries[-1].index,
                    missions=(visible(Caller(), admitted.public()),),
                    capsules=tuple(one.public() for each in capsules for one in each.singles()),
                )
            elif admitted.key in self._unrecorded or name_for(RECORD, admitted.key) in names:
                # Delete only this Mission's runs. The other files belong to an earlier Mission of that name, which may
                # be someone else's.
                run_ids = set(map(self._cluster.run_id, capsules))
                self._deleted += [each for each in names if each.rpartition("-")[2] in run_ids]
            else:
                self._deleted += names
            self._due.set()


async def _in_thread(work: Callable[..., T], *arguments: object, **named: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, partial(work, *arguments, **named))


def _found(part: FilePart | None, what: str) -> FilePart:
    if part is None:
        raise TransferFailed(f"{what} {_GONE}")
    return part
