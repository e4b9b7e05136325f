"""Waits for all of a keeper's children, and for every orphan that they leave."""

import asyncio
import ctypes
import os
import signal
from collections.abc import Callable
from contextlib import suppress

from constellation.agent.marks import Mark, mark_on

libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_CHILD_SUBREAPER = 36

OnEnd = Callable[[int, int, float], None]  # Given a process's id, its exit code and its seconds of CPU.


class Reaper:
    """`listeners` are by the run in a mark."""

    def __init__(self) -> None:
        self.listeners: dict[int, OnEnd] = {}
        self.expected: dict[int, OnEnd] = {}  # By process id, since a process may have changed its own mark.
        self._marks: dict[tuple[int, int], Mark | None] = {}
        # Orphans now come to this process and not to init, so a daemon that detaches itself is still found.
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    def marked(self) -> dict[int, Mark]:
        """Every process that has a mark, by its id. Each is read only once, as an id's folder is new with each use."""
        self._reap()
        with os.scandir("/proc") as listed:
            processes = [(int(each.name), each.inode()) for each in listed if each.name.isdigit()]
        marks = {each: self._marks[each] if each in self._marks else mark_on(each[0]) for each in processes}
        # One that is being started may have yet to mark itself.
        self._marks = {
            each: mark for each, mark in marks.items() if mark or each in self._marks or not _is_child(each[0])
        }
        return {pid: mark for (pid, _), mark in marks.items() if mark}

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                mark = mark_on(pid := ended.si_pid)
                with suppress(ChildProcessError):  # One that could not be started is waited for by what started it.
                    _, status, usage = os.wait4(pid, 0)
                    code = os.waitstatus_to_exitcode(status)
                    if listener := self.expected.pop(pid, None) or (mark and self.listeners.get(mark.run)):
                        listener(pid, code if code >= 0 else 128 - code, usage.ru_utime + usage.ru_stime)


def _is_child(pid: int) -> bool:
    with suppress(ChildProcessError):
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False
