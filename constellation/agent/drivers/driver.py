"""The interface of a driver. `tests/constellation/agent/test_drivers.py` checks each driver against it."""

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
    """A process could not be started. `code` is the exit code that a shell would give."""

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
    """A started process, which leads its own session. The caller must close `terminal`, its pty master, if any."""

    pid: int
    exit_code: asyncio.Future[int]
    terminal: int | None = None


class Driver(Protocol):
    """Runs one Payload, under its limits and as a child of the keeper, which stops and reaps its processes."""

    stop_signal: int

    async def start(self, streams: Streams) -> Child:
        """Starts the Payload's own command from scratch. Raises StartError."""

    async def enter(self, command: Sequence[str], streams: Streams) -> Child:
        """Starts another command with the same files and variables as the Payload's command. Raises StartError."""

    async def release(self) -> None:
        """Frees what `start` allocated. Call it after the Payload's processes have ended."""


def environment(order: Order, payload: Payload, provision: Provision, streams: Streams) -> dict[str, str]:
    """The variables that the work and its client set. A driver adds its own defaults and overrides."""
    usual = _index_of(order)
    if isinstance(streams, Terminal):
        usual["TERM"] = streams.kind or "xterm"
    own = dict(zip(payload.env, filled(payload.env.values(), order, payload, provision), strict=True))
    return usual | own | provision.env


def filled(texts: Iterable[str], order: Order, payload: Payload, provision: Provision) -> list[str]:
    """Substitutes the `$(NAME)` references whose values are known only at run time.

    Only the provision's variables are substituted, unless the Payload has `expands` set.
    """
    if payload.expands:
        known = {"CAPSULE_NAME": order.capsule.name} | _index_of(order) | provision.env
        return [expanded(each, known.get) for each in texts]
    return [_REFERENCE.sub(lambda match: provision.env.get(match[1], match[0]), each) for each in texts]


def own_words(order: Order, payload: Payload, provision: Provision) -> list[str]:
    """The Payload's command and arguments, substituted. The program's name is substituted only with `expands`."""
    words, kept = payload.command + payload.args, bool(payload.command and not payload.expands)
    return [*words[:kept], *filled(words[kept:], order, payload, provision)]


def _index_of(order: Order) -> dict[str, str]:
    return {"JOB_COMPLETION_INDEX": order.capsule.slot} if order.module.is_job else {}  # As in indexed Jobs.
