"""Finds a capsule's processes, including those that have detached."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from constellation.agent.host import HOME_VARIABLE
from constellation.agent.marks import Mark, mark_on


def variable_of(process: psutil.Process, name: str) -> str:
    try:
        return process.environ().get(name, "")
    except psutil.Error:
        return ""


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def with_descendants(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process, *process.children(recursive=True)]
    return found


def is_deaf_init(pid: int, number: int) -> bool:
    """Whether the kernel would drop the signal, because the process is a container's PID 1 with no handler for it."""
    with suppress(OSError):
        status = dict(
            line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text("latin-1").split("\n") if line
        )
        handled = int(status["SigCgt"], 16) | int(status["SigIgn"], 16) | int(status["SigBlk"], 16)
        return status["NSpid"].split()[1:][-1:] == ["1"] and not handled >> (number - 1) & 1
    return False


def identity(process: psutil.Process) -> str:
    """Identifies a process by pid and start time, because a pid alone can be reused."""
    return f"{process.pid}@{process.create_time():.2f}"


def orphans(home: Path, known: Collection[str]) -> list[psutil.Process]:
    """The processes that a killed keeper left: those found by mark, identity or scratch folder, and their sessions."""
    sessions: dict[int, list[psutil.Process]] = {}
    marked, run = set(), Mark.of(home).run
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if process.status() != psutil.STATUS_ZOMBIE:
                sessions.setdefault(session := os.getsid(process.pid), []).append(process)
                is_marked = (mark := mark_on(process.pid)) and mark.run == run
                if is_marked or identity(process) in known or variable_of(process, HOME_VARIABLE) == str(home):
                    marked.add(session)
    # Each Payload starts its own session, so these sessions contain no unrelated process.
    return with_descendants(process for session in marked for process in sessions[session])


class ProcessTable:
    """Finds each keeper's processes. A keeper adopts its orphans, so its processes are exactly its descendants."""

    def __init__(self) -> None:
        self._foreign: set[int] = set()
        self._keepers: set[int] = set()

    def under(self, keepers: Collection[int]) -> dict[int, list[list[psutil.Process]]]:
        """For each keeper, a tree of processes for each of its children, with that child first."""
        pids = set(psutil.pids())
        self._foreign = self._foreign & pids if self._keepers.issuperset(keepers) else set()
        self._keepers = set(keepers)
        children: dict[int, list[psutil.Process]] = {}
        for pid in pids - self._foreign:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                children.setdefault(process.ppid(), []).append(process)
        # Each scan identifies one more generation of unrelated processes, which later scans skip.
        self._foreign |= {
            each.pid for parent, group in children.items() if parent in self._foreign or not parent for each in group
        } - self._keepers

        found = {keeper: [[top] for top in children.pop(keeper, ())] for keeper in keepers}
        for tree in (each for trees in found.values() for each in trees):
            for process in tree:
                tree += children.pop(process.pid, ())
        return found
