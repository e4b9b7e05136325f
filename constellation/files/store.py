"""Uploads and results, kept in a folder beside the ledger. Its methods block, and may be called from any thread."""

import hashlib
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from orbit_api.model.transfers import FilePart
from orbit_api.primitives import limits
from orbit_api.primitives.errors import TransferFailed
from orbit_api.rules.quantity import describe_bytes

_UPLOAD, _RESULTS, _PARTIAL = "upload-", "results-", ".part"
_LEAST_COUNTED_BYTES = 64 * limits.KIB  # So that small files are bounded in number too.
_GRACE_S = 600.0  # In which the rest of a file, or the Mission that it is for, is expected.


class StoreFull(Exception):
    """The file would take the store past its size."""


class _Stored(NamedTuple):
    name: str
    size_bytes: int
    idle_s: float


def upload_name(team: str, digest: str) -> str:
    """Each team has its own, so that knowing a digest does not give another team's files."""
    return f"{_UPLOAD}{hashlib.sha256(team.encode()).hexdigest()[:16]}-{digest.removeprefix('sha256:')}"


def results_name(run_id: str) -> str:
    return _RESULTS + run_id


class FileStore:
    """A file appears under its name only once it is whole, has its digest and is on the disk."""

    def __init__(self, folder: Path, most_bytes: int, keep_s: float) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self.keep_s = keep_s
        self._lock = threading.Lock()
        self._sizes: dict[str, int] = {}  # A file that is still coming counts at its whole size.
        self._checking: set[str] = set()

    def write(self, name: str, part: FilePart) -> int:
        """Returns how much of the file is there. A part that does not start there is passed over."""
        whole, partial = self._folder / name, self._folder / (name + _PARTIAL)
        with self._reporting(partial):
            with self._lock:
                if _touched(whole):
                    return part.size
                if name in self._checking:
                    return part.offset
                stored = self._append(name, partial, part)
                if stored < part.size:
                    return stored
                self._checking.add(name)
            try:
                self._check(partial, part)
                partial.replace(whole)
            finally:
                self._checking.remove(name)
            return stored

    def read(self, name: str, offset: int) -> FilePart | None:
        with self._reporting(), suppress(FileNotFoundError), (self._folder / name).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            os.utime(file.fileno())
            file.seek(offset := min(offset, size))
            return FilePart(size=size, offset=offset, data=file.read(limits.FILE_PART_BYTES))
        return None

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            with suppress(OSError):
                (self._folder / name).unlink()
            self._sizes.pop(name.removesuffix(_PARTIAL), None)

    def expired(self) -> list[str]:
        """It also counts the files again, since another of the Constellation's processes may share the folder."""
        with self._lock:
            files = self._list()
            sizes = {each.name.removesuffix(_PARTIAL): each.size_bytes for each in files}
            self._sizes = {name: max(size, self._sizes.get(name, 0)) for name, size in sizes.items()}
        return [e.name for e in files if e.idle_s > (_GRACE_S if e.name.endswith(_PARTIAL) else self.keep_s)]

    def keep(self, names: Collection[str]) -> None:
        for name in names:
            _touched(self._folder / name)

    def make_room(self, size_bytes: int, in_use: Collection[str]) -> None:
        """By deleting uploads that nothing uses, the longest unused first. Results are never deleted for room."""
        for each in sorted(self._list(), key=lambda each: -each.idle_s):
            if sum(self._sizes.copy().values()) + size_bytes <= self._most_bytes or each.idle_s < _GRACE_S:
                return
            if each.name.startswith(_UPLOAD) and each.name not in in_use:
                self.delete([each.name])

    def _append(self, name: str, partial: Path, part: FilePart) -> int:
        if part.size > self._sizes.get(name, -1):
            used = sum(self._sizes.copy().values()) - self._sizes.get(name, 0)
            if used + part.size > self._most_bytes:
                size, left = (describe_bytes(each) for each in (part.size, max(self._most_bytes - used, 0)))
                raise StoreFull(f"the files are {size}, and the Constellation has {left} left of its --files-size")
            self._sizes[name] = max(part.size, _LEAST_COUNTED_BYTES)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with partial.open("ab") as file:
            if file.tell() == part.offset:
                file.write(part.data)
            return file.tell()

    def _check(self, partial: Path, part: FilePart) -> None:
        with partial.open("rb") as file:
            os.fsync(file.fileno())
            digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        if digest != part.digest:
            self.delete([partial.name])
            raise TransferFailed("the files were damaged on their way, or changed while they were sent")

    def _list(self) -> list[_Stored]:
        found = []
        for path in (*self._folder.glob(f"{_UPLOAD}*"), *self._folder.glob(f"{_RESULTS}*")):
            with suppress(FileNotFoundError):
                stat = path.stat()
                found.append(_Stored(path.name, max(stat.st_size, _LEAST_COUNTED_BYTES), time.time() - stat.st_mtime))
        return found

    @contextmanager
    def _reporting(self, *drafts: Path) -> Iterator[None]:
        """What a full disk has cut short is deleted at once, since the journal may be on that disk."""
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
