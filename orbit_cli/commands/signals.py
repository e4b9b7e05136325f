"""Ctrl-C and other signals, for commands that must clear up after themselves.

An exception from a signal's handler may come at any line, and can leave the locks of gRPC and `threading` broken. So
a signal is only noted, and the command acts on it between its steps.
"""

import signal
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Self, TypeVar

from orbit_api.client.jobs.interrupts import Interrupts

T = TypeVar("T")
_CHECK_EVERY_S = 0.05


class Cancelled(BaseException):
    """A signal has asked the command to clear up and end. `code` is the one that a shell would give."""

    def __init__(self, number: int) -> None:
        self.code = 128 + number


class Signals(Interrupts):
    """If one comes while it is entered, the block ends with Cancelled, whatever else has gone wrong meanwhile.

    Afterwards they end the process at once, but for SIGHUP, of which a terminal that closes may send two.
    """

    def __init__(self, *numbers: int) -> None:
        self._numbers = numbers
        self._cuts_in = False

    def __enter__(self) -> Self:
        for number in self._numbers:
            signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number in set(self._numbers) - {signal.SIGHUP}:
            signal.signal(number, signal.SIG_DFL)
        self.check()

    def check(self) -> None:
        if self.received:
            raise Cancelled(self.received)

    @contextmanager
    def cutting_in(self) -> Iterator[None]:
        """For a sleep, or a write that may block. Nothing in it may take a lock."""
        try:
            self._cuts_in = True
            self.check()
            yield
        finally:
            self._cuts_in = False

    def result_of(self, future: Future[T]) -> T:
        while not wait([future], _CHECK_EVERY_S).done:
            self.check()
        return future.result()

    def _note(self, number: int, _: object) -> None:
        self.received = self.received or number
        if self._cuts_in:
            self._cuts_in = False
            self.check()
