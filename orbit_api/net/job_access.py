"""A job's own credentials: a token for a socket of its node's agent, which forwards the job's calls.

The agent names the run in each call that it forwards, and the Constellation then treats the caller as that job.
"""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from orbit_api.primitives.address import THIS_JOB
from orbit_api.primitives.errors import Denied, Unreachable

ACCESS_VARIABLE = "CAPSULE_ACCESS"
TOKEN_KEY = "orbit-job-token"  # In the metadata of a job's call to its agent.
RUN_KEY = "orbit-run-bin"  # In the metadata of the agent's call to the Constellation: NODE/RUN_ID.
SOCKET = "socket"


class JobAccess(NamedTuple):
    """`token` is the run's id, a dot and a secret. The socket is in `folder`."""

    token: str
    folder: Path

    @classmethod
    def parse(cls, text: str) -> "JobAccess":
        token, _, folder = text.partition("@")
        return cls(token, Path(folder))

    @classmethod
    def own(cls) -> "JobAccess":
        if not (text := os.environ.get(ACCESS_VARIABLE)):
            raise Denied(f"{THIS_JOB} is an address only inside a job, where {ACCESS_VARIABLE} is set")
        return cls.parse(text)

    def __str__(self) -> str:
        return f"{self.token}@{self.folder}"


@cache
def socket_target(folder: Path) -> str:
    """The socket's gRPC target.

    A socket path is limited to 108 bytes, so this goes through an open folder descriptor.
    """
    try:
        return f"unix:/proc/self/fd/{os.open(folder, os.O_PATH | os.O_DIRECTORY)}/{SOCKET}"
    except OSError as error:
        raise Unreachable(THIS_JOB, f"its agent's socket in {folder} cannot be reached: {error.strerror}") from None


def value_in(metadata: Iterable[Any] | None, key: str) -> Any:
    return next((value for name, value in metadata or () if name == key), None)
