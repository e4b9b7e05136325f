"""Pauses the garbage collector while recovery makes millions of lasting objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def bulk_load() -> Iterator[None]:
    """Moves objects created inside straight to the oldest generation, which saves two scans of them for cycles."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # Into the oldest generation.
        gc.enable()
