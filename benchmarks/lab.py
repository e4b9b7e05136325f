"""A scratch folder and real servers on loopback, all gone afterwards."""

import csv
import itertools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from orbit_cli.demo.processes import ORBIT, Server, clean_environment

ANY_PORT = ("--listen", "127.0.0.1:0")
RELEASE = "94f7bdc"


class Lab(ExitStack):
    """With `release`, its `orbit` is that of the latest release, out of this checkout's history."""

    def __init__(self, *, release: bool = False) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="orbit-bench-")))
        self._numbers = itertools.count()
        self.orbit: Sequence[str] = ORBIT
        if release:
            (tree := self.folder / "release").mkdir()
            archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
            subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
            subprocess.run([sys.executable, "-m", "compileall", "-q", tree], check=True)
            self.orbit = ("env", f"PYTHONPATH={tree}", *ORBIT)

    def start(self, *arguments: object, program: Sequence[str] = ()) -> Server:
        server = Server(list(map(str, arguments)), self.folder / f"{next(self._numbers)}.log", program or self.orbit)
        server.patience_s = 300
        self.callback(server.kill)
        return server

    def constellation(self, *flags: object) -> Server:
        """With its journal on disk. A second one of this lab takes up the first one's."""
        return self.start("constellation", "serve", "--name", "c", *ANY_PORT, "--data-dir", self.folder / "c", *flags)

    def table(self, name: str, header: str, rows: Iterable[Sequence[object]]) -> Path:
        with (path := self.folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header.split(), *rows])
        return path


def timed(*command: object) -> tuple[float, str]:
    """The seconds that a process takes, and its output. It must succeed."""
    began_s = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=clean_environment(), timeout=1800
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return time.perf_counter() - began_s, done.stdout


def peak_mib(server: Server) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[0]) / 1024
