"""What every driver does. `tests/constellation/agent/test_drivers.py` holds each of them to it."""

import asyncio
import re
import subprocess
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from orbit_api.model.agents import Order
from orbit_api.model.payload import Payload
from orbit_api.model.secrets import Provision
from orbit_api.model.transfers import Terminal
from orbit_api.model.variables import expanded

_REFERENCE = re.compile(r"\$\(([\w.-]+)\)")


class StartError(Exception):
    """`code` is the one that a shell would give."""

    def __init__(self, message: str, code: int = 126) -> None:
        super().__init__(message)
        self.code = code


class Killed(int):
    """The exit code of a process that a signal has ended: 128 plus its number, as a shell gives it."""


def signal_of(code: int | None) -> int:
    return code - 128 if isinstance(code, Killed) else 0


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

    stop_signal: int

    async def start(self, streams: Streams) -> Child:
        """Its own command, afresh. Raises StartError."""

    async def enter(self, command: Sequence[str], streams: Streams) -> Child:
        """Another command beside that one, which sees the same files and variables. Raises StartError."""

    async def release(self) -> None:
        """Frees what `start` took, once its processes have ended."""


def environment(order: Order, payload: Payload, provision: Provision, streams: Streams) -> dict[str, str]:
    """The variables that the work and its client set. A driver puts its own under and over them."""
    usual = _index_of(order)
    if isinstance(streams, Terminal):
        usual["TERM"] = streams.kind or "xterm"
    own = dict(zip(payload.env, filled(payload.env.values(), order, payload, provision), strict=True))
    return usual | own | provision.env


def filled(texts: Iterable[str], order: Order, payload: Payload, provision: Provision) -> list[str]:
    """With the variables that no reader of a file can know. Unless it `expands`, those are its provision's."""
    if payload.expands:
        known = {"CAPSULE_NAME": order.capsule.name} | _index_of(order) | provision.env
        return [expanded(each, known.get) for each in texts]
    return [_REFERENCE.sub(lambda match: provision.env.get(match[1], match[0]), each) for each in texts]


def own_words(order: Order, payload: Payload, provision: Provision) -> list[str]:
    """In Orbit's own form, the program's name is never filled in."""
    words, kept = payload.command + payload.args, bool(payload.command and not payload.expands)
    return [*words[:kept], *filled(words[kept:], order, payload, provision)]


def _index_of(order: Order) -> dict[str, str]:
    return {"JOB_COMPLETION_INDEX": order.capsule.slot} if order.module.is_job else {}  # As in indexed Jobs.
