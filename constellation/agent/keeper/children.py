"""Starts a capsule's processes, gathers their output, reaps them, and leaves none behind."""

import asyncio
import ctypes
import os
import shutil
import signal
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from constellation.agent import cgroups
from constellation.agent.folder import RunFolder
from constellation.agent.host import PAYLOAD_VARIABLE, Host
from constellation.agent.logs import FRAME_BYTES, LogWriter
from constellation.agent.processes import identity, send, variable_of, with_descendants
from orbit_api.backoff import Backoff
from orbit_api.errors import quoted
from orbit_api.model.agents import Order
from orbit_api.model.mission import Payload
from orbit_api.rules.envelope import Qos

_PR_SET_CHILD_SUBREAPER = 36
_KILL_PATIENCE_S = 10.0  # A process that is stuck in the kernel cannot be waited for for ever.
_PIPE_FRAMES = 128  # As many as the largest pipe holds.
# If the kernel runs out of memory before the agent has evicted, it follows the same order.
_OOM_SCORES = {Qos.BEST_EFFORT: "1000", Qos.BURSTABLE: "500"}


class StartError(Exception):
    """`code` is the one that a shell would give."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class Child(NamedTuple):
    pid: int
    exit_code: asyncio.Future[int]


class Children:
    """The keeper has no threads, which is what makes Python code between fork and exec safe."""

    def __init__(self, order: Order, folder: RunFolder, host: Host) -> None:
        self._order = order
        self._host = host
        self._home = folder.home.readlink()
        self._account = account = host.account()
        self._groups = os.getgrouplist(account.pw_name, account.pw_gid) if account else []
        self._log = LogWriter(folder.log, host.log_bytes)
        self._loop = asyncio.get_running_loop()
        self._running: dict[int, tuple[subprocess.Popen[bytes], asyncio.Future[int]]] = {}
        self._sessions: dict[str, int] = {}
        self._leaders: dict[str, str] = {}
        self._leaders_file = folder.leaders
        self._readers: list[partial[bool]] = []
        self._outputs = {
            payload.name: (self._pipe(position, stderr=False), self._pipe(position, stderr=True))
            for position, payload in enumerate(order.module.all_payloads)
        }
        # Orphans now come to this process and not to init, so a daemon that detaches itself is still found.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)

    def start(self, payload: Payload) -> Child:
        child = self._spawn(payload, payload.command, *self._outputs[payload.name])
        self._sessions[payload.name] = child.pid
        self._leaders[payload.name] = identity(psutil.Process(child.pid))
        with suppress(OSError):
            self._leaders_file.write_text(" ".join(self._leaders.values()))
        return child

    def start_probe(self, payload: Payload, command: Sequence[str]) -> Child:
        return self._spawn(payload, command, subprocess.DEVNULL, subprocess.DEVNULL)

    async def stop(self, payloads: Collection[str] | None = None, grace_s: float = 0.0) -> None:
        """SIGTERM, and after the grace SIGKILL, to every process of these Payloads or, by default, of the capsule."""
        kill_at_s, backoff = self._loop.time() + grace_s, Backoff(0.01, 0.25)
        if grace_s > 0:
            send(self._processes(payloads), signal.SIGTERM)
        while (left := self._processes(payloads)) and self._loop.time() < kill_at_s + _KILL_PATIENCE_S:
            if self._loop.time() >= kill_at_s:
                send(left, signal.SIGKILL)
            await asyncio.sleep(backoff.next_s())

    def kill(self, payloads: Collection[str] | None = None) -> None:
        send(self._processes(payloads), signal.SIGKILL)

    def flush(self) -> None:
        for read in self._readers:
            all(read() for _ in range(_PIPE_FRAMES))

    def _processes(self, payloads: Collection[str] | None) -> list[psutil.Process]:
        """A stray that has left its session and cleared its environment is known only by its cgroup, or by default."""
        cgroup, all_payloads = self._host.cgroup(self._order), self._order.module.all_payloads
        names = {each.name for each in all_payloads} if payloads is None else set(payloads)
        whole = names >= self._sessions.keys()
        positions = [position for position, each in enumerate(all_payloads) if each.name in names]
        members = {pid for position in positions for pid in cgroup.members(position)} if cgroup else set()

        def belongs(process: psutil.Process) -> bool:
            with suppress(ProcessLookupError):
                in_session = os.getsid(process.pid) in map(self._sessions.get, names)
                return whole or in_session or process.pid in members or variable_of(process, PAYLOAD_VARIABLE) in names
            return False

        return with_descendants(filter(belongs, psutil.Process().children()))

    def _spawn(self, payload: Payload, command: Sequence[str], stdout: int, stderr: int) -> Child:
        environment = self._host.environment(self._order, payload, self._home)
        directory, cgroup = self._home / payload.working_dir, self._host.cgroup(self._order)
        own_cgroup = cgroup.of_payload(self._order.module.all_payloads.index(payload)) if cgroup else None
        try:
            if cgroup and own_cgroup and not own_cgroup.exists():
                cgroup.create()
        except OSError as error:
            raise StartError(f"cannot set up its cgroup: {error}", 126) from None
        try:
            process = subprocess.Popen(
                command,
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=partial(self._confine, own_cgroup),
            )
        except OSError as error:
            raise self._why_not(error, command[0], directory, environment["PATH"]) from None
        except subprocess.SubprocessError:
            raise StartError("cannot enter the capsule's cgroup, or change to its user", 126) from None
        self._running[process.pid] = process, self._loop.create_future()
        return Child(process.pid, self._running[process.pid][1])

    def _confine(self, cgroup: Path | None) -> None:
        # Ignored and blocked signals pass through exec, as from `nohup orbit node run &`.
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        if cgroup:
            cgroups.join(cgroup)
        if score := _OOM_SCORES.get(self._order.capsule.qos):
            with suppress(OSError):
                Path("/proc/self/oom_score_adj").write_text(score)
        if self._account:
            os.setgroups(self._groups)
            os.setgid(self._account.pw_gid)
            os.setuid(self._account.pw_uid)

    def _why_not(self, error: OSError, program: str, directory: Path, search_path: str) -> StartError:
        cause = (error.strerror or "").lower()
        if not os.path.isdir(directory) or error.filename == directory:  # noqa: PTH112 (it never raises)
            return StartError(f"cannot enter the working directory {quoted(str(directory))}: {cause}", 126)
        # A folder on PATH that the user may not search makes every missing command "permission denied".
        exists = os.path.exists(directory / program) if "/" in program else shutil.which(program, path=search_path)  # noqa: PTH110
        if not exists:
            return StartError(f"command not found: {quoted(program)}", 127)
        whom = f" to user {self._host.user} (see `orbit node run --user`)" if self._host.user else ""
        return StartError(f"cannot run {quoted(program)}: {cause}{whom * isinstance(error, PermissionError)}", 126)

    def _pipe(self, position: int, *, stderr: bool) -> int:
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        if self._account:  # Or opening /dev/stderr would be denied.
            os.fchown(writing, self._account.pw_uid, self._account.pw_gid)
        self._readers.append(partial(self._read, reading, position, stderr))
        self._loop.add_reader(reading, self._readers[-1])
        return writing

    def _read(self, pipe: int, position: int, stderr: bool) -> bool:
        try:
            self._log.append(position, stderr, os.read(pipe, FRAME_BYTES))
        except BlockingIOError:
            return False
        return True

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if reaped[0] in self._running:
                    process, waiting = self._running.pop(reaped[0])
                    process.returncode = code = os.waitstatus_to_exitcode(reaped[1])
                    if not waiting.done():
                        waiting.set_result(code if code >= 0 else 128 - code)
