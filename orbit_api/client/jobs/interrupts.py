"""How a caller asks a long call to stop between two of its steps."""

from contextlib import AbstractContextManager, nullcontext


class Interrupts:
    """The base class never interrupts. The command line's subclass turns signals into requests to stop."""

    received = 0  # The signal's number, once a signal has arrived.

    def check(self) -> None:
        """Raises an exception if the call should stop."""

    def cutting_in(self) -> AbstractContextManager[None]:
        """A context for a sleep or a blocking write, in which an interrupt may raise an exception at once."""
        return nullcontext()
