"""Ties the file store to the ledger: uploads stay while work needs them, and results go with their capsules."""

import asyncio

from constellation.core.ledger.ledger import Entry
from constellation.files.store import FileStore, StoreFull, results_name, upload_name
from constellation.server.runtime import Runtime
from orbit_api.model.records import AdmittedMission, Capsule
from orbit_api.model.transfers import FilePart
from orbit_api.primitives.checks import check_digest
from orbit_api.primitives.errors import TransferFailed

_SWEEP_EVERY_S = 60.0
_GONE = "is not in the Constellation: it has expired, or another of its processes took it (see --files-dir)"


class StoredFiles:
    def __init__(self, store: FileStore, runtime: Runtime) -> None:
        self._store = store
        self._runtime = runtime
        self._state = runtime.cluster.state
        self._orphaned: list[str] = []
        self._have_results = {key for key, each in self._state.missions.items() if _downloads(each)}
        self._due = asyncio.Event()
        runtime.cluster.ledger.follow(self._observe)

    async def put_upload(self, team: str, part: FilePart) -> int:
        return await self._write(upload_name(team, part.digest), part)

    async def put_results(self, run_id: str, part: FilePart) -> int:
        return await self._write(results_name(run_id), part)

    async def get_upload(self, team: str, digest: str, offset: int) -> FilePart:
        return await self._read(upload_name(team, digest), offset, "its upload")

    async def get_results(self, run_id: str, offset: int) -> FilePart:
        return await self._read(results_name(run_id), offset, "its archive of results")

    async def sweep(self) -> None:
        """For ever."""
        loop, next_s = asyncio.get_running_loop(), 0.0
        while True:
            self._due.clear()
            if orphaned := self._orphaned:
                self._orphaned = []
                await self._runtime.durable()
                await asyncio.to_thread(self._store.delete, orphaned)
            if loop.time() >= next_s:
                await self._expire()
                next_s = loop.time() + min(_SWEEP_EVERY_S, max(self._store.keep_s / 2, 0.5))
            timer = loop.call_at(next_s, self._due.set)
            await self._due.wait()
            timer.cancel()

    async def _expire(self) -> None:
        if expired := set(await asyncio.to_thread(self._store.expired)):
            await asyncio.to_thread(self._store.keep, expired & await self._uploads_in_use())
            await asyncio.to_thread(lambda: self._store.delete(expired.intersection(self._store.expired())))

    async def _write(self, name: str, part: FilePart) -> int:
        check_digest(part.digest, "part", "digest")
        try:
            return await asyncio.to_thread(self._store.write, name, part)
        except StoreFull:
            await asyncio.to_thread(self._store.make_room, part.size, await self._uploads_in_use())
        try:
            return await asyncio.to_thread(self._store.write, name, part)
        except StoreFull as error:
            raise TransferFailed(str(error)) from None

    async def _read(self, name: str, offset: int, what: str) -> FilePart:
        if part := await asyncio.to_thread(self._store.read, name, offset):
            return part
        raise TransferFailed(f"{what} {_GONE}")

    async def _uploads_in_use(self) -> set[str]:
        """Those of every Mission, finished or not, since any may be scaled or changed."""
        modules = (
            (admitted.mission.team, module.upload)
            for admitted in list(self._state.missions.values())
            for module in (*admitted.modules, *(each.module for each in admitted.outgoing))
        )
        named = {each async for turn in self._runtime.in_turns(modules) for each in turn if each[1]}
        return {upload_name(*each) for each in named}

    def _observe(self, entry: Entry) -> None:
        """A Mission's capsules are deleted before it is."""
        for event, before in zip(entry.commit.events, entry.replaced, strict=True):
            if type(record := event.record) is AdmittedMission:
                if event.deleted:
                    self._have_results.discard(record.key)
                elif _downloads(record):
                    self._have_results.add(record.key)
            elif self._have_results and type(before) is Capsule and self._had_results(before):
                self._orphaned.append(results_name(self._runtime.cluster.run_id(before)))
                self._due.set()

    def _had_results(self, capsule: Capsule) -> bool:
        """Those of a task that is pruned stay until they expire."""
        if not capsule.finished or capsule.mission_key not in self._have_results or self._state.holds(capsule):
            return False
        admitted = self._state.missions.get(capsule.mission_key)
        return not (admitted and admitted.has_pruned(capsule.slot))


def _downloads(admitted: AdmittedMission) -> bool:
    return any(each.downloads for each in admitted.mission.modules)
