"""Writes a file whole or not at all."""

import os
import tempfile
from pathlib import Path

from orbit_api.errors import OrbitError


def save(path: Path, content: bytes, *, private: bool) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".orbit-") as scratch:
            draft = Path(scratch, "draft")
            with draft.open("wb") as file:
                os.fchmod(file.fileno(), 0o600 if private else 0o644)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise OrbitError(f"cannot write {path}: {(error.strerror or '').lower()}") from None


def sync_folder(path: Path) -> None:
    """Makes the names in it outlast a power cut."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
