"""Starts one capsule's processes as children of the keeper, and collects their exit codes."""

import asyncio
import resource
import signal
import subprocess
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from constellation.agent.drivers.driver import Child, Pipes, StartError
from constellation.agent.drivers.reaper import ByMark, Reaper
from constellation.agent.drivers.starter import NotConfined
from constellation.agent.drivers.starter_process import Place, Start, take_place
from constellation.agent.folder import RunFolder
from constellation.agent.host import Host
from constellation.agent.marks import Mark
from constellation.agent.tasks import in_thread
from orbit_api.model.agents import Order
from orbit_api.rules.envelope import Qos

_MOST_UNCLAIMED = 256
_NOTE_CPU_AFTER_S = 0.02  # Usually the run has ended by then, so the CPU time need not be written.
_USUAL_OPEN_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)
# If memory runs out before the agent evicts a capsule, the kernel kills in the same order as the agent would.
_OOM_SCORES = {Qos.BEST_EFFORT: b"1000", Qos.BURSTABLE: b"500"}


def ready_to_spawn() -> None:
    """Resets signals and raises the open file limit.

    Ignored and blocked signals survive exec, as after `nohup orbit node run &`. Python itself resets SIGPIPE and
    SIGXFSZ in children.
    """
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    resource.setrlimit(resource.RLIMIT_NOFILE, (_USUAL_OPEN_FILES[1],) * 2)  # Each capsule needs several open files.


class Spawner:
    def __init__(self, order: Order, folder: RunFolder, host: Host, reaper: Reaper) -> None:
        self._mark = Mark.of(folder.home.readlink())
        self._folder = folder
        self._reaper = reaper
        self._cgroup, self._cores = host.cgroup(order), order.cores
        self._oom_score = _OOM_SCORES.get(order.capsule.qos, b"")
        self._awaited: dict[int, asyncio.Future[int]] = {}
        self._unclaimed: dict[int, tuple[float, int]] = {}  # By pid: when the process ended, and its exit code.
        self._starts = 0
        self._may_have_processes: set[int] = set()  # Payload positions. This avoids most scans of the process table.
        self._reaped_cpu_s = 0.0
        self._noting: asyncio.TimerHandle | None = None
        reaper.listeners[self._mark.run] = self._note_end

    def close(self) -> None:
        del self._reaper.listeners[self._mark.run]
        if self._noting:
            self._noting.cancel()

    def _cgroup_of(self, position: int, leaf: str = "") -> Path | None:
        """Returns a Payload's cgroup, or the `leaf` under it, and creates the cgroup if needed."""
        if not self._cgroup:
            return None
        try:
            if not self._cgroup.of_payload(position).exists():
                self._cgroup.create()
            (path := self._cgroup.of_payload(position) / leaf).mkdir(exist_ok=True)
        except OSError as error:
            raise StartError(f"cannot set up its cgroup: {error}") from None
        return path

    async def start(self, position: int, start: Start, pipes: Pipes) -> Child:
        """Starts a program outside any container. Raises OSError or StartError."""
        return await self._spawn(position, self._reaper.starter.start(self._place(position), start, pipes))

    async def fork(
        self, position: int, command: Sequence[str], confine: Callable[[], None], leaf: str = "", **how: Any
    ) -> Child:
        """Like `start`, for a program that needs more setup than the starter can do. It costs a fork of the keeper.

        The fork is made in a thread, so that a hung file system blocks no other capsule. `confine` runs between fork
        and exec, so it must take no lock that another thread might have held.
        """
        place = self._place(position, leaf)

        def prepare() -> None:
            take_place(place)
            confine()
            resource.setrlimit(resource.RLIMIT_NOFILE, place.open_files)

        return await self._spawn(position, in_thread(partial(_fork, command, prepare, how)))

    def _place(self, position: int, leaf: str = "") -> Place:
        mark, cgroup = self._mark._replace(position=position), self._cgroup_of(position, leaf)
        return Place(mark.limit, str(cgroup or ""), self._oom_score, _USUAL_OPEN_FILES, self._cores)

    async def _spawn(self, position: int, starting: Awaitable[int]) -> Child:
        began_s = time.monotonic()
        try:
            return self.adopt(position, await starting, began_s)
        except (subprocess.SubprocessError, NotConfined):
            raise StartError("cannot enter the capsule's cgroup, or change to its user") from None
        finally:
            self._may_have_processes.add(position)
            self._starts += 1

    def adopt(self, position: int, pid: int, began_s: float) -> Child:
        """Tracks a child of the keeper that started after the monotonic time `began_s`. The child may have ended."""
        exit_code = asyncio.get_running_loop().create_future()
        ended_s, code = self._unclaimed.pop(pid, (0.0, 0))
        if ended_s >= began_s:  # An earlier exit belongs to another process with the same pid.
            exit_code.set_result(code)
        else:
            self._awaited[pid], self._reaper.claimed[pid] = exit_code, self._mark._replace(position=position)
        return Child(pid, exit_code)

    async def processes(self, positions: Collection[int]) -> list[psutil.Process]:
        """The processes of the Payloads at these positions."""
        if not (positions := self._may_have_processes.intersection(positions)):
            return []
        starts = self._starts
        found = self._among(await self._reaper.next_look(), positions)
        if not found and starts == self._starts:
            self._may_have_processes -= positions
        return found

    def processes_now(self, positions: Collection[int]) -> list[psutil.Process]:
        return self._among(self._reaper.look(), positions)

    def _among(self, by_mark: ByMark, positions: Collection[int]) -> list[psutil.Process]:
        pids = {pid for each in positions for pid in by_mark.get(self._mark._replace(position=each), ())}
        pids |= {pid for each in positions for pid in self._cgroup.members(each)} if self._cgroup else set()
        found = []
        for pid in pids:
            with suppress(psutil.Error):
                (process := psutil.Process(pid)).create_time()  # psutil caches the result for the sort below.
                found.append(process)
        # Parents first: a shell that saw its child die before it was signalled would run its next command.
        return sorted(found, key=lambda each: (each.create_time(), each.pid))

    def _note_cpu(self) -> None:
        self._noting = None
        with suppress(OSError):
            self._folder.note_reaped_cpu(self._reaped_cpu_s)

    def _note_end(self, pid: int, code: int, cpu_s: float) -> None:
        self._reaped_cpu_s += cpu_s
        self._noting = self._noting or asyncio.get_running_loop().call_later(_NOTE_CPU_AFTER_S, self._note_cpu)
        if pid not in self._awaited:
            self._unclaimed[pid] = time.monotonic(), code
            if len(self._unclaimed) > _MOST_UNCLAIMED:
                del self._unclaimed[next(iter(self._unclaimed))]
        elif not (waiting := self._awaited.pop(pid)).done():
            waiting.set_result(code)


def _fork(command: Sequence[str], prepare: Callable[[], None], how: dict[str, Any]) -> int:
    process = subprocess.Popen(command, start_new_session=True, preexec_fn=prepare, **how)
    process.returncode = 0  # Otherwise Popen would wait for the process, which is the reaper's job.
    return process.pid
