"""Disk space that a journal reserves, for use when something else has filled its disk."""

import os
from contextlib import suppress
from pathlib import Path

from orbit_api.disk.space import FOR_THE_JOURNAL, Reserve
from orbit_api.primitives.limits import MIB

_SIZE = Reserve(0.02, 8 * MIB)
_PORTIONS = 8  # The ballast is released in portions, because whatever filled the disk takes any spare space.


class Ballast:
    """A ballast file that a crash left behind is deleted at once, so that the journal can open."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._size_bytes = _SIZE.on(path.parent)
        self._held_bytes = 0
        self.close()

    def take(self) -> None:
        """Grows the ballast to its full size, unless the disk is still short of space."""
        if self._held_bytes < self._size_bytes < FOR_THE_JOURNAL.room_on(self._path.parent):
            with suppress(OSError), self._path.open("ab") as file:
                file.write(bytes(self._size_bytes - file.tell()))
                file.flush()
                self._held_bytes = self._size_bytes

    def drop(self) -> bool:
        """Releases one portion. Returns False if none was left."""
        if not self._held_bytes:
            return False
        self._held_bytes = max(self._held_bytes - self._size_bytes // _PORTIONS - 1, 0)
        os.truncate(self._path, self._held_bytes)
        return True

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
