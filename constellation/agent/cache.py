"""The node's copies of images and uploads. Each is fetched once, however many capsules ask for it at once."""

import asyncio
import os
import secrets
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from constellation.agent.folder import remove_tree
from constellation.agent.tasks import in_thread
from orbit_api.disk.atomic_write import write_whole

Fill = Callable[[Path], Awaitable[None]]

_DRAFT, _SIZE = "draft-", "size"


class Cache:
    """When the cache exceeds `most_bytes`, the least recently used entries that no capsule uses are deleted."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self.in_use: Callable[[], Collection[str]] = frozenset
        self._folder = folder
        self._filling: dict[str, asyncio.Task[None]] = {}
        folder.mkdir(mode=0o700, exist_ok=True)
        self._doomed = [
            each for each in folder.iterdir() if not (each / _SIZE).exists() or each.name.startswith(_DRAFT)
        ]
        whole = sorted(set(folder.iterdir()).difference(self._doomed), key=lambda each: each.stat().st_mtime)
        self._sizes = {each.name: int((each / _SIZE).read_text()) for each in whole}  # Least recently used first.

    async def get(self, name: str, fill: Fill) -> Path:
        """Returns an entry's folder, calling `fill` first if the entry is missing.

        `fill` must write the entry's files to an empty folder and sync them. Its exceptions are raised here.
        """
        if name not in self._sizes:
            if name not in self._filling:
                self._filling[name] = task = asyncio.create_task(self._fill(name, fill))
                task.add_done_callback(lambda _: task.cancelled() or task.exception())
            await asyncio.shield(self._filling[name])
        self._sizes[name] = self._sizes.pop(name)
        os.utime(self._folder / name)
        return self._folder / name

    async def trim(self) -> None:
        in_use = self.in_use() if sum(self._sizes.values()) > self.most_bytes else self._sizes
        for name in [each for each in self._sizes if each not in in_use]:
            if sum(self._sizes.values()) > self.most_bytes:
                del self._sizes[name]
                self._doomed.append((self._folder / name).rename(self._draft()))
        while self._doomed:
            await in_thread(partial(remove_tree, self._doomed.pop()))

    async def _fill(self, name: str, fill: Fill) -> None:
        draft = self._draft()
        try:
            draft.mkdir()
            await fill(draft)
            size_bytes = await in_thread(partial(size_of, draft))
            write_whole(draft / _SIZE, b"%d" % size_bytes)
            draft.rename(self._folder / name)
            self._sizes[name] = size_bytes
        finally:
            await in_thread(partial(remove_tree, draft))
            del self._filling[name]

    def _draft(self) -> Path:
        return self._folder / f"{_DRAFT}{secrets.token_hex(8)}"


def size_of(folder: Path) -> int:
    """The bytes that a folder's contents occupy on disk."""
    total = 0
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with suppress(FileNotFoundError):
                total += Path(parent, name).lstat().st_blocks * 512
    return total
