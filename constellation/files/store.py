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
_LEAST_COUNTED_BYTES = 4 * limits.KIB  # So that small files are bounded in number too.
_GRACE_S = 600.0  # In which the rest of a file, or the Mission that it is for, is expected.


class StoreFull(Exception):
    """The file would take more than its team may have of the room that is left."""


class Stored(NamedTuple):
    name: str
    size_bytes: int
    idle_s: float
    was_fetched: bool


class FileStore:
    """A file appears under its name only once it is whole, and has its digest.

    With no `most_bytes`, only the disk's reserve bounds it. It knows what it holds once `expired` has been called.
    """

    is_local = True

    def __init__(self, folder: Path, most_bytes: int | None, keep_s: float) -> None:
        self.folder = folder
        self._most_bytes = most_bytes
        self.keep_s = keep_s
        self._lock, self._lock_for_small_files = threading.RLock(), threading.Lock()
        self._sizes: dict[str, int] = {}  # A file that is still coming counts at what has come.
        self._by_team = Counter[str]()
        self._by_mission: dict[str, set[str]] = {}
        self._checking: set[str] = set()

    @property
    def unsent_folder(self) -> Path:
        """Where files that were stored by other means lie."""
        return self.folder

    def reopen(self) -> None:
        """Called when its process begins to lead."""

    def names(self) -> list[str]:
        return list(self._sizes)

    def has(self, name: str) -> bool:
        return name in self._sizes

    def names_of(self, mission_part: str) -> list[str]:
        return list(self._by_mission.get(mission_part, ()))

    def write(self, name: str, part: FilePart) -> int:
        """Returns how much of the file is there. A part that does not start there is passed over."""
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
        """For the small files that say what the others are. They are not refused for room."""
        with self._reporting(partial := self.folder / (name + PARTIAL)):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock_for_small_files:
                write_whole(partial, content)
                self._commit(name, partial)
            sync_folder(self.folder)
            self._count(name, len(content))

    def put_short(self, name: str, content: bytes) -> bool:
        """For a short log. Returns whether it is stored.

        A job's end does not wait for the disk, since the node keeps its own copy for much longer than that takes.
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
        """None if there is no such file."""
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
        """For a backup. Results can be replaced meanwhile, so each that is named as the latest comes with its name."""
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
        """By deleting, the longest unused first, uploads and fetched results. Nothing that is unread goes for room.

        `in_use` has the uploads that Missions name, and the `mission_part` of each that has downloads.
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
        """None is for a file that has gone."""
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
        """It also counts the files again, since another of the Constellation's processes may share the folder."""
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
        """What is cut short is deleted at once, since the journal may be on that disk."""
        try:
            yield
        except OSError as error:
            self.delete([each.name for each in drafts])
            raise TransferFailed(f"the Constellation cannot use its --files-dir: {error.strerror}") from None


def _touched(path: Path) -> bool:
    """Whether it exists. A file's time is that of its last use."""
    with suppress(FileNotFoundError):
        os.utime(path)
        return True
    return False
