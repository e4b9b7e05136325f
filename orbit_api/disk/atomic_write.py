"""Writes a file whole or not at all."""

import os
import tempfile
from pathlib import Path

from orbit_api.primitives.errors import OrbitError


def write_whole(path: Path, content: bytes, *, private: bool = True) -> None:
    """After a crash or a power cut, the file holds this content or what it held before. Raises OSError."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".orbit-")
    try:
        with os.fdopen(handle, "wb") as file:
            os.fchmod(handle, 0o600 if private else 0o644)
            file.write(content)
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def save(path: Path, content: bytes, *, private: bool) -> None:
    """The same, with an error for a user to read."""
    try:
        write_whole(path, content, private=private)
    except OSError as error:
        raise OrbitError(f"cannot write {path}: {(error.strerror or '').lower()}") from None


def sync_folder(path: Path) -> None:
    """Makes the names in it outlast a power cut."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
