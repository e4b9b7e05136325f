"""Errors with Slurm's own words and exit codes."""

import sys

from orbit_api.primitives.errors import OrbitError

BAD_OPTION = 255  # The exit code of sbatch, srun and salloc for a bad option.


class SlurmError(OrbitError):
    """It is shown after "PROGRAM: error: ", unless it is `bare`."""

    def __init__(self, message: str, code: int = 1, *, bare: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.words = message if bare else ""


def say(text: str) -> None:
    """Prints to standard error, with control characters escaped so that a user's text cannot control the terminal."""
    print(
        "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text),
        file=sys.stderr,
        flush=True,
    )
