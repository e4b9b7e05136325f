"""Pauses the garbage collector while recovery makes millions of lasting objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def bulk_load() -> Iterator[None]:
    """What is made inside counts as old at once. It would be searched for cycles twice on its way there."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # Into the oldest generation.
        gc.enable()
