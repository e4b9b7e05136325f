"""Empties a folder that another user can write, and follows none of their links."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath


def clear_except(root: Path, kept: Collection[PurePosixPath]) -> None:
    """Deletes everything in `root`, except each top-level entry that is or contains a `kept` path."""
    names = {each.parts[0] if each.parts else "" for each in kept}
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for name in () if "" in names else set(os.listdir(folder)) - names:  # noqa: PTH208 (by its descriptor)
            shutil.rmtree(name, ignore_errors=True, dir_fd=folder)
            with suppress(OSError):
                os.unlink(name, dir_fd=folder)
    finally:
        os.close(folder)
