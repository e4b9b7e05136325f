"""Takes runs from the agent and isolates them, so that a fault in one run ends only that run.

The agent sends a run's folder on standard input, with two open files: the run's FIFO, and its secrets.
"""

import asyncio
import os
import signal
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import FileIO
from pathlib import Path

import psutil

from constellation.agent.drivers.driver import StartError
from constellation.agent.drivers.reaper import Reaper
from constellation.agent.folder import KeeperCommand, RunFolder
from constellation.agent.host import Host
from constellation.agent.keeper.capsule import KeptCapsule
from constellation.agent.keeper.records import Records
from constellation.agent.processes import send
from orbit_api import wire
from orbit_api.model.secrets import Provision
from orbit_api.v1 import agents_pb2 as pb

_THREADS = 64  # This many starts or writes can hang before others must wait.
_SWEEP_AFTER_S = 0.1  # Between short jobs, a keeper is idle many times a second.


async def serve(host: Host) -> None:
    """Serves until the agent has exited and the last run has ended, or until SIGTERM has stopped all runs."""
    keeper = _Keeper(host)
    keeper.listen(socket.socket(fileno=os.dup(0)))
    await keeper.closed.wait()
    if keeper.runs:
        await asyncio.wait(keeper.runs)
    keeper.kill_strays()
    await keeper.records.close()


class _Keeper:
    def __init__(self, host: Host) -> None:
        self.closed = asyncio.Event()
        self.runs: dict[asyncio.Task[None], RunFolder] = {}
        self.records = Records()
        self._host = host
        self._reaper = Reaper()
        self._sweep: asyncio.TimerHandle | None = None
        self._requests: socket.socket | None = None
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        self._loop.add_signal_handler(signal.SIGTERM, self._stop_all)

    def listen(self, requests: socket.socket) -> None:
        self._requests = requests
        self._loop.add_reader(requests, self._receive, requests)

    def _take(self, path: Path, control: int, secrets: bytes) -> None:
        folder = RunFolder(path)
        self.runs[task := asyncio.create_task(self._keep(folder, control, secrets))] = folder
        task.add_done_callback(self._note_end)

    def _receive(self, requests: socket.socket) -> None:
        path, handles, _, _ = socket.recv_fds(requests, 8192, 2)
        if not path:
            self._close()
            return
        control, secrets = handles
        with FileIO(secrets) as file:
            self._take(Path(os.fsdecode(path)), control, os.pread(file.fileno(), os.fstat(secrets).st_size, 0))

    async def _keep(self, folder: RunFolder, control: int, secrets: bytes) -> None:
        with FileIO(control):
            try:
                provisions = wire.decode_all(
                    Provision, pb.GetSecretsResponse.FromString(secrets).provisions, "provisions"
                )
                await KeptCapsule(folder, self._host, provisions, self._reaper, self.records).run(control)
            except Exception as error:  # The run has no verdict, so the agent reports the error and tries again.
                with suppress(OSError):
                    folder.keeper_errors.write_text(
                        str(error) if isinstance(error, StartError) else traceback.format_exc()
                    )
        folder.ring()

    def _note_end(self, task: asyncio.Task[None]) -> None:
        del self.runs[task]
        if not self.runs and not self._sweep:
            self._sweep = self._loop.call_later(_SWEEP_AFTER_S, self.kill_strays)

    def kill_strays(self) -> None:
        self._sweep = None
        if not self.runs:  # Any remaining processes have lost their marks, and belong to no run.
            strays = psutil.Process().children(recursive=True)
            send((each for each in strays if each.pid != self._reaper.starter.pid), signal.SIGKILL)

    def _stop_all(self) -> None:
        self._close()
        for folder in self.runs.values():
            folder.tell(KeeperCommand.STOP)

    def _close(self) -> None:
        if self._requests:
            self._loop.remove_reader(self._requests)
            self._requests.close()
            self._requests = None
        self.closed.set()
