"""Wakes the readers of a log when it grows or its run changes, so that a quiet log costs nothing."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inotify_simple import INotify, flags


class LogWatch:
    def __init__(self) -> None:
        self._kernel = INotify()
        self._readers: dict[int | str, set[asyncio.Event]] = {}  # By inotify watch descriptor, and by run id.
        asyncio.get_running_loop().add_reader(self._kernel, self._hear)

    @contextmanager
    def watching(self, run_id: str, folder: Path | None) -> Iterator[asyncio.Event]:
        """Yields an event that is set when the log or the run changes. Raises OSError."""
        changed = asyncio.Event()
        keys: list[int | str] = [run_id]
        keys += [self._kernel.add_watch(folder, flags.MODIFY | flags.CREATE)] if folder else []
        for key in keys:
            self._readers.setdefault(key, set()).add(changed)
        try:
            yield changed
        finally:
            for key in keys:
                self._forget(key, changed)

    def wake(self, keys: Iterable[int | str]) -> None:
        for key in keys:
            for changed in self._readers.get(key, ()):
                changed.set()

    def _hear(self) -> None:
        self.wake({each.wd for each in self._kernel.read(timeout=0)})

    def _forget(self, key: int | str, changed: asyncio.Event) -> None:
        self._readers[key].remove(changed)
        if not self._readers[key]:
            del self._readers[key]
            if isinstance(key, int):
                with suppress(OSError):  # The folder has been deleted.
                    self._kernel.rm_watch(key)
