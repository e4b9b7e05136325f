"""Uploads, results and logs, in a folder beside the ledger. Its methods block, and may be called from any thread."""

import hashlib
import os
import stat
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from constellation.files.names import KINDS, LATEST, RESULTS, UPLOAD, kind_in, mission_in, team_in
from orbit_api.disk.atomic_write import sync_folder, write_whole
from orbit_api.disk.space import FOR_THE_JOURNAL
from orbit_api.model.transfers import FilePart
from orbit_api.primitives import limits
from orbit_api.primitives.errors import TransferFailed
from orbit_api.rules.quantity import describe_bytes
from orbit_api.rules.sharing import most_more

T = TypeVar("T")
PARTIAL = ".part"
# Each file counts as at least this size, which also limits the number of small files.
_LEAST_COUNTED_BYTES = 4 * limits.KIB
_GRACE_S = 600.0  # The time within which the rest of a file, or the Mission that uses it, should arrive.


class StoreFull(Exception):
    """The file would exceed its team's share of the remaining space."""


class Stored(NamedTuple):
    name: str
    size_bytes: int
    idle_s: float
    was_fetched: bool


class FileStore:
    """A file appears under its name only once it is complete and matches its digest.

    Without `most_bytes`, only the disk's reserve limits the store. The store knows its contents only after `expired`
    has been called.
    """

    is_local = True

    def __init__(self, folder: Path, most_bytes: int | None, keep_s: float) -> None:
        self.folder = folder
        self._most_bytes = most_bytes
        self.keep_s = keep_s
        self._lock, self._lock_for_small_files = threading.RLock(), threading.Lock()
        self._sizes: dict[str, int] = {}  # A partial file counts at its current size.
        self._by_team = Counter[str]()
        self._by_mission: dict[str, set[str]] = {}
        self._checking: set[str] = set()

    @property
    def unsent_folder(self) -> Path:
        """The folder for files that were stored by other means, such as a restore."""
        return self.folder

    def reopen(self) -> None:
        """Called when this process becomes the leader."""

    def names(self) -> list[str]:
        return list(self._sizes)

    def has(self, name: str) -> bool:
        return name in self._sizes

    def names_of(self, mission_part: str) -> list[str]:
        return list(self._by_mission.get(mission_part, ()))

    def write(self, name: str, part: FilePart) -> int:
        """Appends a part, and returns how many bytes of the file are stored. A part at another offset is ignored."""
        whole, partial = self.folder / name, self.folder / (name + PARTIAL)
        with self._reporting(partial):
            with self._lock:
                if _touched(whole):
                    self._count(name, part.size)
                    return part.size
                if name in self._checking:
                    return part.offset
                stored = self._append(partial, part)
                if stored < part.size:
                    return stored
                self._checking.add(name)
            try:
                self._check(partial, part)
                self._commit(name, partial)
                self._count(partial.name, None)
                self._count(name, stored)
            finally:
                self._checking.remove(name)
            return stored

    def put(self, name: str, content: bytes) -> None:
        """Stores a small file that describes other files. It is never refused for lack of room."""
        with self._reporting(partial := self.folder / (name + PARTIAL)):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock_for_small_files:
                write_whole(partial, content)
                self._commit(name, partial)
            sync_folder(self.folder)
            self._count(name, len(content))

    def put_short(self, name: str, content: bytes) -> bool:
        """Stores a short log, and returns whether it is stored.

        The file is not synced, so a job's end does not wait for the disk. The node keeps its own copy for much longer
        than the disk needs.
        """
        if self._room_for(name) < max(len(content), _LEAST_COUNTED_BYTES):
            return False
        with suppress(TransferFailed), self._reporting(partial := self.folder / (name + PARTIAL)):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial.write_bytes(content)
            self._commit(name, partial)
            self._count(name, len(content))
        return self.has(name)

    def using(self, name: str, use: Callable[[IO[bytes]], T]) -> T | None:
        """Calls `use` on the open file, and returns its result, or None if there is no such file."""
        with self._reporting(), suppress(FileNotFoundError), (self.folder / name).open("rb") as file:
            os.utime(file.fileno())
            return use(file)
        return None

    def read(self, name: str, offset: int, *, is_for_its_user: bool = False) -> FilePart | None:
        def part_of(file: IO[bytes]) -> FilePart:
            size = os.fstat(file.fileno()).st_size
            file.seek(start := min(offset, size))
            part = FilePart(size=size, offset=start, data=file.read(limits.FILE_PART_BYTES))
            if is_for_its_user and file.tell() == size:
                self._note_fetched(name, file)
            return part

        return self.using(name, part_of)

    def each_file(self) -> Iterator[tuple[str, IO[bytes]]]:
        """Yields every file, for a backup.

        Results may be replaced meanwhile, so each LATEST file follows its results.
        """
        names, given = sorted(self.names(), key=lambda each: kind_in(each) == LATEST), set()
        for name in (each for each in names if not each.endswith(PARTIAL)):
            with suppress(FileNotFoundError), self._opened(name) as file:
                if kind_in(name) == LATEST and (results := file.read().decode()) not in given:
                    with self._opened(results) as named:
                        yield results, named
                file.seek(0)
                given.add(name)
                yield name, file

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            with suppress(OSError):
                (self.folder / name).unlink()
            self._count(name, None)

    def expired(self) -> list[str]:
        return [e.name for e in self._list() if e.idle_s > (_GRACE_S if e.name.endswith(PARTIAL) else self.keep_s)]

    def keep(self, names: Collection[str]) -> None:
        for name in names:
            _touched(self.folder / name)

    def make_room(self, name: str, size_bytes: int, in_use: Collection[str]) -> None:
        """Deletes uploads and fetched results, least recently used first. Unread files are never deleted for room.

        `in_use` holds the uploads that Missions name, and the `mission_part` of each Mission that has downloads.
        """
        for each in sorted(self._list(), key=lambda each: -each.idle_s):
            if size_bytes <= self._room_for(name) or each.idle_s < _GRACE_S:
                return
            is_spare = kind_in(each.name) == UPLOAD or (kind_in(each.name) == RESULTS and each.was_fetched)
            if is_spare and each.name not in in_use and mission_in(each.name) not in in_use:
                self.delete([each.name])

    def _room_for(self, name: str) -> int:
        free = FOR_THE_JOURNAL.room_on(self.folder)
        if self._most_bytes is not None:
            free = min(free, self._most_bytes - self._by_team.total())
        return self._share_of(name, free)

    def _share_of(self, name: str, free: int) -> int:
        return most_more(self._by_team[team_in(name)], free)

    def _commit(self, name: str, draft: Path) -> None:
        draft.replace(self.folder / name)

    def _opened(self, name: str) -> IO[bytes]:
        return (self.folder / name).open("rb")

    def _note_fetched(self, name: str, file: IO[bytes]) -> None:
        os.fchmod(file.fileno(), stat.S_IRUSR)

    def _append(self, partial: Path, part: FilePart) -> int:
        stored = partial.stat().st_size if partial.exists() else 0
        if part.size - stored > (room := self._room_for(partial.name)):
            size, left = describe_bytes(part.size), describe_bytes(room + stored)
            raise StoreFull(
                f"the files are {size}, and the Constellation has {left} left for this team, of its disk or its "
                "--files-size; `orbit delete mission` frees what a job has left there"
            )
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with partial.open("ab") as file:
            if file.tell() == part.offset:
                file.write(part.data)
            self._count(partial.name, file.tell())
            return file.tell()

    def _count(self, name: str, size_bytes: int | None) -> None:
        """Updates the totals with a file's size, or None if the file is gone."""
        with self._lock:
            self._by_team[team_in(name)] -= self._sizes.pop(name, 0)
            own = self._by_mission.setdefault(mission_in(name), set())
            if size_bytes is None:
                own.discard(name)
            else:
                own.add(name)
                self._sizes[name] = max(size_bytes, _LEAST_COUNTED_BYTES)
                self._by_team[team_in(name)] += self._sizes[name]
            if not own:
                del self._by_mission[mission_in(name)]
            if not self._by_team[team_in(name)]:
                del self._by_team[team_in(name)]

    def _check(self, partial: Path, part: FilePart) -> None:
        with partial.open("rb") as file:
            os.fsync(file.fileno())
            digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        if digest != part.digest:
            self.delete([partial.name])
            raise TransferFailed("the files were damaged on their way, or changed while they were sent")

    def _list(self) -> list[Stored]:
        """Lists and recounts the files, because another of the Constellation's processes may share the folder."""
        found = []
        for name in {*self.names(), *(each.name for each in self.folder.glob("*-*") if kind_in(each.name) in KINDS)}:
            with self._lock:
                try:
                    info = (self.folder / name).stat()
                except FileNotFoundError:
                    self._count(name, None)
                    continue
                self._count(name, info.st_size)
            found.append(Stored(name, info.st_size, time.time() - info.st_mtime, not info.st_mode & stat.S_IWUSR))
        return found

    @contextmanager
    def _reporting(self, *drafts: Path) -> Iterator[None]:
        """Turns an OSError into TransferFailed, and deletes `drafts` at once because the journal may share the disk."""
        try:
            yield
        except OSError as error:
            self.delete([each.name for each in drafts])
            raise TransferFailed(f"the Constellation cannot use its --files-dir: {error.strerror}") from None


def _touched(path: Path) -> bool:
    """Marks a file as used by updating its mtime. Returns whether the file exists."""
    with suppress(FileNotFoundError):
        os.utime(path)
        return True
    return False
