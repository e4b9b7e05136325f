"""A keeper's handle on its starter, which `starter_process.py` describes."""

import asyncio
import marshal
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

from constellation.agent.drivers import starter_process
from constellation.agent.drivers.driver import Pipes
from constellation.agent.drivers.starter_process import CONFINING, ENTERING, OPENING, Place, Start
from constellation.agent.tasks import outlasting

_TRIES = 3
_QUEUED = 64  # Fewer requests than the starter's socket can buffer.
_ANSWER_BYTES = 64


class NotConfined(Exception):
    """The new process could not enter its cgroup, or become its user."""


class NotOpened(OSError):
    """The new process could not open a file for one of its streams."""


class Starter:
    """If the starter process is killed, the next start launches a new starter."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._nothing = os.open(os.devnull, os.O_RDWR)
        self._turns = asyncio.Semaphore(_QUEUED)
        self._launch()

    async def start(self, place: Place, start: Start, pipes: Pipes) -> int:
        """Returns a new child's pid once the child runs the program. Raises OSError or NotConfined.

        If cancelled, the call still waits for the child, so that no process appears later.
        """
        for _ in range(_TRIES):
            async with self._turns:
                answer = self._ask(marshal.dumps((tuple(place), tuple(start))), pipes)
                await outlasting([first_line := answer.begun])
            await outlasting([answer.whole])
            if not first_line.result():  # The starter died first, so nothing was started.
                continue
            pid, *failure = map(int, answer.whole.result().split())
            if not failure:
                return pid
            step, number = failure
            if step == CONFINING:
                raise NotConfined
            if step >= OPENING:
                path = next(path for stream, path, _ in start.files if stream == step - OPENING)
                raise NotOpened(number, os.strerror(number), os.fsdecode(path))
            raise OSError(number, os.strerror(number), os.fsdecode(start.directory) if step == ENTERING else None)
        raise ChildProcessError(0, "the keeper's helper process keeps dying")

    def _ask(self, request: bytes, pipes: Pipes) -> "_Answer":
        with ExitStack() as finish, ExitStack() as undo:
            finish.callback(os.close, in_memory := os.memfd_create("start"))
            os.write(in_memory, request)
            reading, writing = os.pipe()
            finish.callback(os.close, writing)
            undo.callback(os.close, reading)
            handles = [in_memory, writing, *(self._nothing if each == subprocess.DEVNULL else each for each in pipes)]
            try:
                socket.send_fds(self._requests, [b"\0"], handles)
            except ConnectionError:
                # The dead socket is kept if the launch fails, so that the next start tries again.
                dead = self._requests
                self._launch()
                dead.close()
                socket.send_fds(self._requests, [b"\0"], handles)
            undo.pop_all()
        return _Answer(reading, self._loop)

    def _launch(self) -> None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs, ExitStack() as undo:
            undo.callback(ours.close)
            process = subprocess.Popen([sys.executable, "-I", "-S", starter_process.__file__], stdin=theirs.fileno())
            undo.pop_all()
        self._requests = ours
        # Otherwise Popen would wait for the process, which is the reaper's job.
        self.pid, process.returncode = process.pid, 0


class _Answer:
    """`begun` says whether the starter took the request. `whole` is the full answer, ready after exec or a failure."""

    def __init__(self, pipe: int, loop: asyncio.AbstractEventLoop) -> None:
        self.begun: asyncio.Future[bool] = loop.create_future()
        self.whole: asyncio.Future[bytes] = loop.create_future()
        self._pipe, self._loop, self._read = pipe, loop, b""
        loop.add_reader(pipe, self._hear)

    def _hear(self) -> None:
        self._read += (data := os.read(self._pipe, _ANSWER_BYTES))
        if not self.begun.done():
            self.begun.set_result(bool(data))
        if not data:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self.whole.set_result(self._read)
