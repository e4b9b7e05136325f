"""Writes a run's status, and decides when to sync it to disk.

A run's start mark is synced before the run starts, so a job never starts twice. All marks are in one folder, so runs
that start together share one sync. Nothing else is synced in a run's first second, by the end of which the
Constellation has usually journalled a short job's verdict. After that, every status is synced.
"""

import asyncio
from contextlib import suppress
from functools import partial

from constellation.agent.folder import RunFolder
from constellation.agent.tasks import in_thread
from orbit_api.disk.atomic_write import sync_folder
from orbit_api.model.agents import RunReport

_SETTLE_AFTER_S = 1.0


class Records:
    """Each keeper has one instance, which all of its runs share."""

    def __init__(self) -> None:
        self._next_sync: asyncio.Task[None] | None = None
        self._syncing = asyncio.Lock()
        self._unsettled: dict[RunFolder, asyncio.TimerHandle] = {}
        self._settling: dict[RunFolder, asyncio.Task[None]] = {}

    async def begin(self, folder: RunFolder, first: RunReport) -> None:
        """Syncs the start mark. For a restart, also writes `first`, which has the restart count. Raises OSError."""
        is_again = folder.has_started
        folder.mark_started()
        self._next_sync = self._next_sync or asyncio.create_task(self._sync_marks(folder))
        await asyncio.shield(self._next_sync)
        if is_again or folder.is_settled:
            await in_thread(folder.settle)
            await self.write(folder, first)
        else:
            self._unsettled[folder] = asyncio.get_running_loop().call_later(_SETTLE_AFTER_S, self._settle, folder)

    async def write(self, folder: RunFolder, report: RunReport) -> None:
        """Writes a status, and syncs it unless the run is in its first second. Raises OSError."""
        if folder in self._unsettled:
            folder.write_status(report, for_certain=False)
            return
        if settling := self._settling.get(folder):
            await asyncio.wait([settling])
        await in_thread(partial(folder.write_status, report))

    async def close(self) -> None:
        for folder in list(self._unsettled):
            self._settle(folder)
        await asyncio.gather(*self._settling.values())

    async def _sync_marks(self, folder: RunFolder) -> None:
        async with self._syncing:
            self._next_sync = None
            await asyncio.to_thread(sync_folder, folder.start_mark.parent)

    def _settle(self, folder: RunFolder) -> None:
        async def settle() -> None:
            # The folder was probably deleted. If not, the start mark still prevents a second start.
            with suppress(OSError):
                await asyncio.to_thread(folder.settle)
            del self._settling[folder]

        self._unsettled.pop(folder).cancel()
        is_done_with = folder.unwanted.exists() and folder.delivered.exists() and not folder.has_only_copy.exists()
        if not is_done_with:
            self._settling[folder] = asyncio.create_task(settle())
