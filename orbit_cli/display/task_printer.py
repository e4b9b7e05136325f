"""Writes the output of a step's tasks a whole line at a time, so that their lines do not mix."""

import sys
from typing import IO

from orbit_api.client.jobs.step import TaskOutput

_LONGEST_LINE = 65536


class TaskPrinter:
    """With `labels`, each line starts with its task's number. `streams` are for standard output and standard error."""

    def __init__(
        self, tasks: int, *, labels: bool, is_raw: bool = False, streams: tuple[IO[bytes], IO[bytes]] | None = None
    ) -> None:
        self._width = len(str(tasks - 1)) if labels else 0
        self._is_raw = (is_raw or tasks == 1) and not labels
        self._streams = streams or (sys.stdout.buffer, sys.stderr.buffer)
        self._unfinished: dict[tuple[int, bool], bytes] = {}

    def print(self, output: TaskOutput) -> None:
        task, stderr, data = output
        data = self._unfinished.pop((task, stderr), b"") + data
        end = len(data) if self._is_raw else data.rfind(b"\n") + 1
        end = len(data) if len(data) - end > _LONGEST_LINE else end
        if data[end:]:
            self._unfinished[task, stderr] = data[end:]
        self._write(task, stderr, data[:end])

    def finish(self, task: int) -> None:
        for stderr in (False, True):
            self._write(task, stderr, self._unfinished.pop((task, stderr), b""))

    def close(self) -> None:
        for task, _ in list(self._unfinished):
            self.finish(task)

    def _write(self, task: int, stderr: bool, data: bytes) -> None:
        if self._width and data:
            label = b"%*d: " % (self._width, task)
            data = b"".join(label + line + b"\n" for line in data.removesuffix(b"\n").split(b"\n"))
        self._streams[stderr].write(data)
        self._streams[stderr].flush()
