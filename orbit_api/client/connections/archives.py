"""Packed folders on their way to and from any kind of cluster."""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Protocol

from orbit_api.model.transfers import FilePart
from orbit_api.primitives import limits
from orbit_api.primitives.errors import TransferFailed

Fetch = Callable[[IO[bytes]], object]  # Writes an archive into the file.


class Uploadable(Protocol):
    """A packed folder that can be read in parts, as an Upload can."""

    @property
    def digest(self) -> str: ...

    @property
    def size(self) -> int: ...

    def part(self, offset: int) -> FilePart: ...


class _Spooled(NamedTuple):
    file: IO[bytes]
    digest: str
    size: int

    def part(self, offset: int) -> FilePart:
        data = os.pread(self.file.fileno(), limits.FILE_PART_BYTES, offset)
        return FilePart(digest=self.digest, size=self.size, offset=offset, data=data)


class _Parts(io.RawIOBase):
    def __init__(self, upload: Uploadable) -> None:
        self._upload = upload
        self._offset = 0
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left and self._offset < self._upload.size:
            self._left = memoryview(self._upload.part(self._offset).data)
            self._offset += len(self._left)
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
        return count


def as_stream(upload: Uploadable) -> IO[bytes]:
    return io.BufferedReader(_Parts(upload))


@contextmanager
def spooled(fetch: Fetch, digest: str) -> Iterator[Uploadable]:
    """Copies an upload from a cluster to a temporary file, so that it can be sent to another cluster."""
    with tempfile.TemporaryFile() as file:
        with _writing():
            fetch(file)
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
        if f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}" != digest:
            raise TransferFailed("its upload is missing or damaged")
        yield _Spooled(file, digest, size)


def unpack_download(fetch: Fetch, places: Mapping[str, str], folder: str | PathLike[str]) -> list[str]:
    """Unpacks each path that is a key of `places` to its value, under `folder`. Returns the paths that are missing."""
    from orbit_api.disk.unpacking import Unpacker

    wanted = {PurePosixPath(source): PurePosixPath(target) for source, target in places.items()}

    def place_of(path: PurePosixPath) -> PurePosixPath | None:
        """Where to write a path, or None if it was not requested, since a node may send anything."""
        return next((wanted[each] / path.relative_to(each) for each in (path, *path.parents) if each in wanted), None)

    with _writing(), tempfile.TemporaryFile() as archive:
        fetch(archive)
        archive.seek(0)
        Path(folder).mkdir(parents=True, exist_ok=True)
        found = {each for path in Unpacker(Path(folder)).unpack(archive, place_of) for each in (path, *path.parents)}
    return [each for each in places if PurePosixPath(each) not in found and PurePosixPath(each).parts]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TransferFailed(f"cannot write {error.filename or 'the files'}: {error.strerror}") from None
