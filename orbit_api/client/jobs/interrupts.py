"""How a caller asks a long call to stop between two of its steps."""

from contextlib import AbstractContextManager, nullcontext


class Interrupts:
    """This one never asks. The command line's turns signals into requests."""

    received = 0  # The signal, once one has come.

    def check(self) -> None:
        """Raises, if the call is to stop."""

    def cutting_in(self) -> AbstractContextManager[None]:
        """Around a sleep, or a write that may block, which may be cut short by an exception."""
        return nullcontext()
