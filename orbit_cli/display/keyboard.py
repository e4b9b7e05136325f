"""Sends this process's standard input, and its terminal's size, to a capsule or a session in one."""

import os
import select
import shutil
import termios
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.model.records import Capsule
from orbit_api.model.transfers import Input, Terminal
from orbit_api.net.backoff import Backoff
from orbit_api.primitives import limits
from orbit_api.primitives.errors import OrbitError

_STDIN = 0
_LOOK_EVERY_S = 0.1
_HEARTBEAT_S = limits.SESSION_SILENCE_S / 6


def own_terminal() -> Terminal:
    size = shutil.get_terminal_size()
    with suppress(OSError):
        size = found if all(found := os.get_terminal_size(_STDIN)) else size
    return Terminal(rows=size.lines, columns=size.columns, kind=os.environ.get("TERM", ""))


class InputSender:
    """Sends input from a thread, while the context is entered, to the run in `capsule`. `write` may be replaced.

    With `tty`, the local terminal is raw only while the other side answers, so Ctrl-C works in a queue or an outage.
    """

    def __init__(self, client: ConstellationClient, *, reads: bool, tty: bool, session: str = "") -> None:
        self.capsule: Capsule | None = None
        self.client = client
        self.write: Callable[[Capsule, Input], int] = lambda capsule, sent: self.client.capsules.write_input(
            capsule, sent
        )
        self._reads = reads
        self._tty = tty
        self._session = session
        self._run = self._offset = 0
        self._unsent = b""
        self._has_ended = False
        # The last terminal size and end-of-input flag that were sent.
        self._told: tuple[Terminal | None, bool] | None = None
        self._told_s = 0.0
        self._cooked = termios.tcgetattr(_STDIN) if tty and os.isatty(_STDIN) else None
        self._is_raw = self._is_over = False
        self._mode = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self._send_all, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        self._set_raw(False)

    @property
    def is_lost(self) -> bool:
        """Whether the capsule restarted after taking input that cannot be read a second time."""
        capsule = self.capsule
        return bool(capsule and capsule.run not in (0, self._run) and self._offset and not self._tty)

    def _send_all(self) -> None:
        backoff = Backoff(0.02, 0.5)
        while not self._is_over:
            try:
                if (capsule := self.capsule) and capsule.holds_room and not self.is_lost:
                    self._send(capsule)
                    backoff.reset()
                    continue
            # The capsule has not started, is unreachable or has ended. The code that follows its output reports that.
            except OrbitError:
                pass
            except ValueError:  # The channel has closed, as the command ends.
                return
            self._set_raw(False)
            time.sleep(backoff.next_s())

    def _send(self, capsule: Capsule) -> None:
        if capsule.run != self._run:
            self._run, self._offset, self._told = capsule.run, 0, None
        if self._told and not self._unsent:
            self._read()
        state = own_terminal() if self._tty else None, self._has_ended
        if self._unsent or state != self._told or (self._session and time.monotonic() > self._told_s + _HEARTBEAT_S):
            sent = Input(
                session=self._session, offset=self._offset, data=self._unsent, terminal=state[0], ends=state[1]
            )
            taken = self.write(capsule, sent)
            self._unsent, self._offset = self._unsent[max(taken - self._offset, 0) :], max(taken, self._offset)
            self._told, self._told_s = state, time.monotonic()
            self._set_raw(True)

    def _read(self) -> None:
        if not self._reads or self._has_ended:
            time.sleep(_LOOK_EVERY_S)
            return
        try:
            while len(self._unsent) < limits.INPUT_BYTES and not self._has_ended:
                if not select.select([_STDIN], [], [], 0 if self._unsent else _LOOK_EVERY_S)[0]:
                    return
                self._unsent += (data := os.read(_STDIN, limits.INPUT_BYTES - len(self._unsent)))
                self._has_ended = not data
        except OSError:
            self._has_ended = True

    def _set_raw(self, raw: bool) -> None:
        with self._mode, suppress(termios.error):
            if self._cooked and (raw := raw and not self._is_over) != self._is_raw:
                self._is_raw = raw
                tty.setraw(_STDIN, termios.TCSANOW) if raw else termios.tcsetattr(
                    _STDIN, termios.TCSADRAIN, self._cooked
                )
