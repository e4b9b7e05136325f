"""Uploads, results and logs in a bucket, so that any of the Constellation's processes has them."""

import io
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from constellation.files.names import KINDS, kind_in
from constellation.files.store import PARTIAL, FileStore, Stored
from orbit_api.disk.atomic_write import writing_whole
from orbit_api.disk.space import FOR_THE_JOURNAL
from orbit_api.model.transfers import FilePart
from orbit_api.net.bucket import Bucket
from orbit_api.primitives.errors import TransferFailed, Unreachable

T = TypeVar("T")
_USED, _FETCHED = ".used", ".fetched"  # Suffixes of empty marker objects, because a bucket records no time of last use.
_CACHED_S = 600.0
_LOCKS = 64


class BucketStore(FileStore):
    """A file counts as stored once the bucket has it. `folder` holds only incoming and recently used files.

    Files in the `earlier` folder, from before there was a bucket or from a restore, are moved into the bucket. While
    the bucket does not answer, the methods raise Unreachable, and agents and clients retry.
    """

    is_local = False

    def __init__(self, bucket: Bucket, earlier: Path, most_bytes: int | None, keep_s: float) -> None:
        super().__init__(earlier / "cache", most_bytes, keep_s)
        self._bucket = bucket
        self._earlier = earlier
        self._marked_s: dict[str, float] = {}
        self._name_locks = [threading.RLock() for _ in range(_LOCKS)]
        self._changed: set[str] = set()  # The names that changed since the current listing began.
        self._listing = threading.Lock()

    @property
    def unsent_folder(self) -> Path:
        return self._earlier

    def reopen(self) -> None:
        """Clears the cache, because another process may have led since this process last did."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self._marked_s.clear()

    def write(self, name: str, part: FilePart) -> int:
        if self.has(name):
            self.keep([name])
            return part.size
        return super().write(name, part)

    def using(self, name: str, use: Callable[[IO[bytes]], T]) -> T | None:
        with self._holding(name), self._reporting():
            if not self.has(name) or not self._cache(name):
                return None
            self.keep([name])
            return super().using(name, use)

    def keep(self, names: Collection[str]) -> None:
        for name in names:
            if self.has(name) and time.time() - self._marked_s.get(name, 0) > self.keep_s / 30:
                self._mark(name + _USED)
                self._marked_s[name] = time.time()

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            with self._holding(name):
                if not name.endswith(PARTIAL):
                    with _patiently():
                        self._bucket.delete((name, name + _USED, name + _FETCHED))
                    self._changed.add(name)
                    self._marked_s.pop(name, None)
                super().delete([name])

    def _commit(self, name: str, draft: Path) -> None:
        with self._holding(name), _patiently(), draft.open("rb") as file:
            self._bucket.put(name, file)
            self._changed.add(name)
            self._marked_s[name] = time.time()
            super()._commit(name, draft)

    def _opened(self, name: str) -> IO[bytes]:
        with self._holding(name):
            is_spare = not (self.folder / name).exists()
            self._cache(name)
            file = super()._opened(name)
            if is_spare:  # A backup may read more than the disk can hold.
                (self.folder / name).unlink()
            return file

    def _note_fetched(self, name: str, file: IO[bytes]) -> None:
        self._mark(name + _FETCHED)

    def _room_for(self, name: str) -> int:
        """The disk limits the size of one file. Only --files-size limits the total."""
        on_disk = FOR_THE_JOURNAL.room_on(self.folder)
        return (
            on_disk
            if self._most_bytes is None
            else min(on_disk, self._share_of(name, self._most_bytes - self._by_team.total()))
        )

    def _list(self) -> list[Stored]:
        with self._listing, _patiently():
            self._move_earlier_files()
            self._changed.clear()
            objects = {each.name: each for each in self._bucket.list()}
            found = [each for each in self._list_cache() if each.name.endswith(PARTIAL)]
            for name in {*self.names(), *objects}:
                with self._holding(name):
                    if kind_in(name) in KINDS and "." not in name and name not in self._changed:
                        self._count(name, objects[name].size_bytes if name in objects else None)
                        if name in objects:
                            used_s = max(e.written_s for e in (objects[name], objects.get(name + _USED)) if e)
                            # The last use may be up to `keep_s / 30` later than its marker.
                            idle_s = time.time() - used_s - self.keep_s / 30
                            found.append(Stored(name, objects[name].size_bytes, idle_s, name + _FETCHED in objects))
            return found

    def _list_cache(self) -> Iterator[Stored]:
        """Lists the cached files, and deletes those that have not been used recently."""
        for path in list(self.folder.glob("*-*")):
            with self._holding(path.name), suppress(FileNotFoundError):
                idle_s = time.time() - (info := path.stat()).st_mtime
                if idle_s > _CACHED_S and not path.name.endswith(PARTIAL):
                    path.unlink()
                yield Stored(path.name, info.st_size, idle_s, was_fetched=False)

    def _move_earlier_files(self) -> None:
        for path in (each for each in self._earlier.glob("*-*") if kind_in(each.name) in KINDS and each.is_file()):
            if not path.name.endswith(PARTIAL) and path.name.count("-") > 1:
                with path.open("rb") as file:
                    self._bucket.put(path.name, file)
                path.unlink()

    def _cache(self, name: str) -> bool:
        """Fetches a file into the cache if needed. Returns whether the file exists."""
        if not (path := self.folder / name).exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileNotFoundError), writing_whole(path) as file, _patiently():
                if not self._bucket.get(name, file):
                    raise FileNotFoundError
        return path.exists()

    def _mark(self, name: str) -> None:
        with _patiently():
            self._bucket.put(name, io.BytesIO())

    def _holding(self, name: str) -> threading.RLock:
        return self._name_locks[hash(name) % _LOCKS]


@contextmanager
def _patiently() -> Iterator[None]:
    try:
        yield
    except TransferFailed as error:
        raise Unreachable("the Constellation's --files-store", str(error)) from None
