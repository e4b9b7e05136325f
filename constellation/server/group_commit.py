"""Group commit: while one write to the journal is in progress, entries collect for the next write."""

import asyncio
from collections.abc import Callable

from constellation.core.cluster import Cluster
from constellation.core.ledger.commits import Changes, Entry
from constellation.journal.interface import Journal
from constellation.server.wakeup import Wakeup
from orbit_api.primitives import limits
from orbit_api.primitives.errors import OrbitError


class GroupCommit:
    def __init__(self, cluster: Cluster, journal: Journal) -> None:
        self.on_write: Callable[[float], None] = lambda _seconds: None
        self._journal = journal
        self._durable_index = cluster.read.index
        self._waiting: list[Entry] = []
        self._backlog_bytes = 0  # The size of the waiting entries and of the write in progress.
        self._rounds_begun = self._rounds_done = 0
        self._work = asyncio.Event()
        self._written = Wakeup()
        self._stopped = False
        cluster.follow(self._note, first=True)

    async def durable(self, index: int, *, confirm: bool) -> None:
        """Waits until `index` is durable. Raises if it never will be, so that no reply that depends on it is sent.

        With `confirm`, a shared journal must also show, after this call, that the process is still the leader. Then no
        other process has changed anything, and what was read before the call was current. This relies on no clock.
        """
        rounds = self._rounds_begun + 1 if confirm and self._journal.is_shared else 0
        if rounds:
            self._work.set()
        while self._durable_index < index or self._rounds_done < rounds:
            await self._next_write()

    async def writable(self) -> None:
        """Waits while the journal is far behind, so that a slow disk slows writers and does not fill memory."""
        while self._backlog_bytes > limits.JOURNAL_BACKLOG_BYTES:
            await self._next_write()

    async def run(self) -> None:
        """Writes until it is cancelled, or the journal fails."""
        try:
            await self._write_for_ever()
        finally:
            self._stopped = True
            self._written.notify_all()

    async def _next_write(self) -> None:
        if self._stopped:
            raise OrbitError("this process is stopping, or no longer leads")
        await self._written.wait()

    async def _write_for_ever(self) -> None:
        while True:
            if not self._journal.has_upkeep:
                await self._work.wait()
            await asyncio.sleep(0)  # The scheduler was woken too, and what it places can go in the same write.
            self._work.clear()
            entries, self._waiting = self._waiting, []
            self._rounds_begun += 1
            began_s = asyncio.get_running_loop().time()
            write = asyncio.ensure_future(asyncio.to_thread(self._journal.append, entries))
            try:
                await asyncio.shield(write)
            finally:
                await asyncio.gather(write, return_exceptions=True)  # The journal must not be closed during the write.
            if entries:
                self._durable_index = entries[-1].index
                self.on_write(asyncio.get_running_loop().time() - began_s)
            self._backlog_bytes -= sum(entry.size_bytes for entry in entries)
            self._rounds_done += 1
            self._written.notify_all()

    def _note(self, changes: Changes) -> None:
        self._waiting += changes.entries
        self._backlog_bytes += sum(each.size_bytes for each in changes.entries)
        self._work.set()
