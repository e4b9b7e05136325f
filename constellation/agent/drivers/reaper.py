"""Reaps a keeper's children and the orphans that they leave, and tracks which Payload each process belongs to."""

import asyncio
import ctypes
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from constellation.agent.drivers.driver import Killed
from constellation.agent.drivers.starter import Starter
from constellation.agent.marks import Mark, mark_on

libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_CHILD_SUBREAPER = 36
_REST = 3  # The pause between two scans of the process table, as a multiple of the time that a scan takes.

OnEnd = Callable[[int, int, float], None]  # Called with a process's id, exit code and CPU seconds.
ByMark = dict[Mark, list[int]]


class _Seen(NamedTuple):
    inode: int  # The inode of the process's folder in /proc, which changes when a pid is reused.
    mark: Mark | None


class Reaper:
    """`listeners` is keyed by `Mark.run`. `claimed` maps each child's pid to the mark that it was started with."""

    def __init__(self) -> None:
        self.listeners: dict[int, OnEnd] = {}
        self.claimed: dict[int, Mark] = {}
        self._seen: dict[int, _Seen] = {}
        self._loop = asyncio.get_running_loop()
        self._next_look: asyncio.Future[ByMark] | None = None
        self._rested_s = 0.0
        # Orphans now come to this process and not to init, so a daemon that detaches itself is still found.
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)
        self.starter = Starter()

    async def next_look(self) -> ByMark:
        """Waits for a scan that begins after this call. Waiters share one scan, so many capsules can stop at once."""
        if self._next_look is None:
            self._next_look = self._loop.create_future()
            self._loop.call_at(self._rested_s, self._look_for, self._next_look)
        return await asyncio.shield(self._next_look)

    def look(self) -> ByMark:
        """Scans the process table, and returns the pids for each mark. A process is read only when it is first seen."""
        self._reap()
        with os.scandir("/proc") as listed:
            inodes = {int(each.name): each.inode() for each in listed if each.name.isdigit()}
        self._seen = {pid: each for pid, each in self._seen.items() if inodes.get(pid) == each.inode}
        by_mark: ByMark = {}
        for pid in inodes:
            if mark := self._mark_of(pid, inodes):
                by_mark.setdefault(mark, []).append(pid)
        return by_mark

    def _look_for(self, waiting: asyncio.Future[ByMark]) -> None:
        began_s, self._next_look = time.thread_time(), None
        try:
            waiting.set_result(self.look())
        except OSError as error:
            waiting.set_exception(error)
        self._rested_s = self._loop.time() + _REST * (time.thread_time() - began_s)

    def _mark_of(self, pid: int, inodes: dict[int, int]) -> Mark | None:
        """Returns a process's mark.

        Its parent's mark takes precedence, because programs such as `su` reset the mark.
        """
        line, own = [], os.getpid()
        while pid in inodes and pid not in self._seen and pid != own and pid not in line:
            line.append(pid)
            pid = _parent_of(pid)
        mark = self._seen[pid].mark if pid in self._seen else None
        for each in reversed(line):
            mark = mark or self.claimed.get(each) or mark_on(each)
            if (
                mark or pid != own or each == self.starter.pid
            ):  # A child that is being started may not have marked itself yet.
                self._seen[each] = _Seen(inodes[each], mark)
        return mark

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                mark = self.claimed.pop(pid := ended.si_pid, None) or mark_on(pid)
                with suppress(ChildProcessError):  # A child that failed to start is reaped by the code that started it.
                    _, status, usage = os.wait4(pid, 0)
                    code = os.waitstatus_to_exitcode(status)
                    if mark and (listener := self.listeners.get(mark.run)):
                        listener(pid, code if code >= 0 else Killed(128 - code), usage.ru_utime + usage.ru_stime)


def _parent_of(pid: int) -> int:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return 0
