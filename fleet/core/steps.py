"""Work that can be paused, so that a long search keeps no other call waiting."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]  # A generator that yields wherever it may be paused, and returns its result.


def finished(steps: Steps[T]) -> T:
    """Runs the steps without pausing, and returns the result."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result
