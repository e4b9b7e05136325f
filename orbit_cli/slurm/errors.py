"""Errors with Slurm's own words and exit codes."""

import sys

from orbit_api.primitives.errors import OrbitError

BAD_OPTION = 255  # As sbatch, srun and salloc exit.


class SlurmError(OrbitError):
    """It is shown after "PROGRAM: error: ", unless it is `bare`."""

    def __init__(self, message: str, code: int = 1, *, bare: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.words = message if bare else ""


def say(text: str) -> None:
    """On standard error. A user's words in it cannot drive the terminal."""
    print(
        "".join(each if each.isprintable() or each == "\n" else repr(each)[1:-1] for each in text),
        file=sys.stderr,
        flush=True,
    )
