"""Writes a run's status, and decides when the disk must be waited for.

Before a run starts, its start mark is on the disk for certain, so a job never starts twice. All the marks are in one
folder, so runs that start together share one sync. Nothing else of a run is synced in its first second, by the end of
which the Constellation has usually journalled a short job's verdict. From then on, each status is.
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
    """One for each keeper."""

    def __init__(self) -> None:
        self._next_sync: asyncio.Task[None] | None = None
        self._syncing = asyncio.Lock()
        self._unsettled: dict[RunFolder, asyncio.TimerHandle] = {}
        self._settling: dict[RunFolder, asyncio.Task[None]] = {}

    async def begin(self, folder: RunFolder, first: RunReport) -> None:
        """Raises OSError. If the run has been started before, `first` says how often."""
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
        """Raises OSError."""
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
            with suppress(OSError):  # It has been deleted. If not, its start mark still holds.
                await asyncio.to_thread(folder.settle)
            del self._settling[folder]

        self._unsettled.pop(folder).cancel()
        is_done_with = folder.unwanted.exists() and folder.delivered.exists() and not folder.has_only_copy.exists()
        if not is_done_with:
            self._settling[folder] = asyncio.create_task(settle())
