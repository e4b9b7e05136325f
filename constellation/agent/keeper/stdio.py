"""The standard streams of a Payload or a session: its output goes to a log, and its input comes from a client."""

import asyncio
import os
import signal
import subprocess
import termios
from contextlib import suppress

from constellation.agent.drivers.driver import Child, Pipes, Streams
from constellation.agent.logs import FRAME_BYTES, LogWriter
from constellation.agent.processes import is_deaf_init
from orbit_api.disk.unpacking import Owner
from orbit_api.model.transfers import Input, Terminal
from orbit_api.primitives import limits

_PIPE_FRAMES = 128  # The most frames that the largest pipe can hold.
_END_OF_TYPING = b"\x04\x04"  # Two Ctrl-Ds, because in the middle of a line the first only sends the line.
_INTERRUPT = b"\x03"
_AWAIT_SIZE_S = 2.0
_AWAIT_READING_S = 2.0


class Stdio:
    """The streams survive restarts. With a `terminal`, all three streams are that terminal."""

    def __init__(
        self, log: LogWriter, position: int, owner: Owner | None, *, stdin: bool, terminal: Terminal | None
    ) -> None:
        self._log = log
        self._position = position
        self._owner = owner
        self._terminal = terminal
        self._loop = asyncio.get_running_loop()
        self._handles: list[int] = []
        self._sources: dict[int, bool] = {}  # Maps each output descriptor to whether it is stderr.
        self._sink: int | None = None
        self._takes_input = self.reads = stdin  # The code that starts the process clears `reads` when the process ends.
        self._unwritten = bytearray()
        self._taken = 0
        self._has_ended = False
        self._heard = asyncio.Event()
        self._drained = asyncio.Event()
        self._streams = terminal or Pipes(
            self._input_pipe() if stdin else subprocess.DEVNULL, *map(self._output_pipe, (False, True))
        )

    async def streams(self, *, awaits_client: bool = False) -> Streams:
        """The streams for a new process. Waits briefly for the client's terminal size, which programs read at start."""
        if self._terminal and awaits_client:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._heard.wait(), _AWAIT_SIZE_S)
        return self._terminal or self._streams

    def connect(self, child: Child) -> None:
        if child.terminal is not None:
            self.close()
            self._handles.append(child.terminal)
            self._listen(child.terminal, stderr=False)
            self._sink = child.terminal
            self._resize()
            self._write()

    async def take(self, sent: Input) -> int:
        """Queues input, and returns the total bytes taken so far. Takes no more while much input is unread."""
        self._heard.set()
        if self._terminal and sent.terminal:
            self._terminal = sent.terminal
            self._resize()
        if sent.data and len(self._unwritten) > limits.INPUT_BYTES:
            self._drained.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drained.wait(), _AWAIT_READING_S)
        is_next = sent.offset <= self._taken <= sent.offset + len(sent.data)
        if (
            is_next
            and self._takes_input
            and not self._has_ended
            and (not sent.data or len(self._unwritten) <= limits.INPUT_BYTES)
        ):
            self._unwritten += sent.data[self._taken - sent.offset :] + _END_OF_TYPING * (
                sent.ends and bool(self._terminal)
            )
            self._taken, self._has_ended = sent.offset + len(sent.data), sent.ends
            self._write()
            if self._terminal and _INTERRUPT in sent.data:
                self._interrupt_init()
        return self._taken

    def close(self) -> None:
        for source in self._sources:
            all(self._read(source) for _ in range(_PIPE_FRAMES))
        self._sources, self._sink = {}, None
        while self._handles:
            self._close(self._handles[-1])

    def _input_pipe(self) -> int:
        reading, self._sink = self._pipe()
        os.set_blocking(self._sink, False)
        return reading

    def _output_pipe(self, stderr: bool) -> int:
        reading, writing = self._pipe()
        self._listen(reading, stderr=stderr)
        return writing

    def _pipe(self) -> tuple[int, int]:
        self._handles += (ends := os.pipe())
        if self._owner:  # Otherwise opening /dev/stderr would be denied.
            os.fchown(ends[0], *self._owner)
        return ends

    def _listen(self, source: int, *, stderr: bool) -> None:
        os.set_blocking(source, False)
        self._sources[source] = stderr
        self._loop.add_reader(source, self._read, source)

    def _read(self, source: int) -> bool:
        try:
            data = os.read(source, FRAME_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # No process has the terminal any more.
            data = b""
        if data:
            self._log.append(self._position, self._sources[source], data)
        else:
            self._loop.remove_reader(source)
        return bool(data)

    def _write(self) -> None:
        if (sink := self._sink) is None:
            return
        try:
            del self._unwritten[: os.write(sink, self._unwritten)]
        except BlockingIOError:
            pass
        except OSError:
            self._unwritten.clear()
        if self._unwritten:
            self._loop.add_writer(sink, self._write)
            return
        self._loop.remove_writer(sink)
        self._drained.set()
        if self._has_ended and not self._terminal:
            self._sink = None
            self._close(sink)

    def _interrupt_init(self) -> None:
        """Makes Ctrl-C end a container's first process, as it would end the same program outside a container."""
        with suppress(OSError, termios.error):
            if self._sink is None or not termios.tcgetattr(self._sink)[3] & termios.ISIG:
                return
            if is_deaf_init(leader := os.tcgetpgrp(self._sink), signal.SIGINT):
                os.kill(leader, signal.SIGKILL)

    def _resize(self) -> None:
        if self._terminal and self._sink is not None:
            termios.tcsetwinsize(self._sink, (self._terminal.rows, self._terminal.columns))

    def _close(self, handle: int) -> None:
        self._loop.remove_reader(handle)
        self._loop.remove_writer(handle)
        self._handles.remove(handle)
        os.close(handle)
