"""The commands' exit codes. Below the commands, outcomes are typed values."""

from enum import IntEnum

from orbit_api.primitives.errors import OrbitError


class Exit(IntEnum):
    ERROR = 1
    NO_ROOM = 3
    OVER_BUDGET = 4
    NO_PLANE = 5
    OUTCOME_UNKNOWN = 6
    TIMED_OUT = 124  # As `timeout` exits.
    NOT_RUN = 125  # `orbit run` leaves the low codes to the command.


class CommandFailed(OrbitError):
    """An error with an exit code other than 1."""

    def __init__(self, message: str, code: Exit) -> None:
        super().__init__(message)
        self.code = code
