"""Writes a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from orbit_api.primitives.errors import OrbitError


def write_whole(path: Path, content: bytes, *, private: bool = True) -> None:
    """After a crash or a power cut, the file holds this content or what it held before. Raises OSError."""
    with writing_whole(path, private=private) as file:
        file.write(content)


@contextmanager
def writing_whole(path: Path, *, private: bool = True) -> Iterator[IO[bytes]]:
    """Like `write_whole`, for content that comes in parts. The file's `name` is the temporary file's."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".orbit-")
    try:
        with open(draft, "wb", opener=lambda *_: handle) as file:
            os.fchmod(handle, 0o600 if private else 0o644)
            yield file
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def save(path: Path, content: bytes, *, private: bool) -> None:
    """Like `write_whole`, but raises OrbitError with a message for the user."""
    try:
        write_whole(path, content, private=private)
    except OSError as error:
        raise OrbitError(f"cannot write {path}: {(error.strerror or '').lower()}") from None


def sync_folder(path: Path) -> None:
    """Flushes the folder's entries to disk, so that they survive a power cut."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
