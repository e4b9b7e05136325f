"""What every driver does. `tests/constellation/agent/test_drivers.py` holds each of them to it."""

import asyncio
import re
import subprocess
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from orbit_api.model.agents import Order
from orbit_api.model.mission import Payload
from orbit_api.model.secrets import Provision
from orbit_api.model.transfers import Terminal

_REFERENCE = re.compile(r"\$\(([\w.-]+)\)")


class StartError(Exception):
    """`code` is the one that a shell would give."""

    def __init__(self, message: str, code: int = 126) -> None:
        super().__init__(message)
        self.code = code


class Pipes(NamedTuple):
    stdin: int
    stdout: int
    stderr: int


Streams = Pipes | Terminal
QUIET = Pipes(subprocess.DEVNULL, subprocess.DEVNULL, subprocess.DEVNULL)


class Child(NamedTuple):
    """It leads a session. `terminal` is the other side of its terminal, if it has one, for the caller to close."""

    pid: int
    exit_code: asyncio.Future[int]
    terminal: int | None = None


class Driver(Protocol):
    """Runs one Payload, under its limits and as a child of the keeper, which stops and reaps its processes."""

    async def start(self, streams: Streams) -> Child:
        """Its own command, afresh. Raises StartError."""

    async def enter(self, command: Sequence[str], streams: Streams) -> Child:
        """Another command beside that one, which sees the same files and variables. Raises StartError."""

    async def release(self) -> None:
        """Frees what `start` took, once its processes have ended."""


def environment(order: Order, payload: Payload, provision: Provision, streams: Streams) -> dict[str, str]:
    """The variables that the work and its client set. A driver puts its own under and over them."""
    usual = {"JOB_COMPLETION_INDEX": order.capsule.slot} if order.module.is_job else {}  # As in indexed Jobs.
    if isinstance(streams, Terminal):
        usual["TERM"] = streams.kind or "xterm"
    own = {name: expanded(value, provision.env) for name, value in payload.env.items()}
    return usual | own | provision.env


def expanded(text: str, variables: Mapping[str, str]) -> str:
    """$(NAME) is filled in here only for variables from Secrets and ConfigMaps, which no reader of a file can know."""
    return _REFERENCE.sub(lambda match: variables.get(match[1], match[0]), text) if variables else text
