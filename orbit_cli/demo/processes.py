"""Orbit's servers as child processes."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from orbit_api.primitives.errors import OrbitError

T = TypeVar("T")
ORBIT = (sys.executable, "-P", "-m", "orbit_cli")
_PATIENCE_S = 30.0


def clean_environment() -> dict[str, str]:
    """The environment without the user's ORBIT_* variables, which could point a child at their real fleet."""
    return {name: value for name, value in os.environ.items() if not name.startswith("ORBIT_")}


def wait_for(condition: Callable[[], T | None], what: str, patience_s: float = _PATIENCE_S) -> T:
    deadline_s = time.monotonic() + patience_s
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise OrbitError(f"waited {patience_s:g}s in vain for {what}")
        time.sleep(0.02)
    return result


class Server:
    """A server process, which starts at once. Reading `address` waits until the server listens."""

    patience_s = _PATIENCE_S

    def __init__(self, arguments: Sequence[str], log: Path, program: Sequence[str] = ORBIT) -> None:
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*program, *arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=clean_environment()
            )

    @property
    def address(self) -> str:
        return str(self.await_event("listening")["address"])

    def await_event(self, name: str) -> dict[str, object]:
        def logged() -> dict[str, object] | None:
            exited = self.process.poll() is not None
            found = next((event for event in self.events() if event["event"] == name), None)
            if exited and not found:
                raise OrbitError(f"a server did not start: {self.log.read_text().strip()}")
            return found

        return wait_for(logged, f"a server to log {name!r}", self.patience_s)

    def events(self) -> list[dict[str, object]]:
        lines = self.log.read_text().splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(self.patience_s)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
