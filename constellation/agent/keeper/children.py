"""A capsule's processes: it starts them through each Payload's driver, and leaves none behind."""

import asyncio
import json
import signal
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from constellation.agent.drivers.driver import QUIET, Child, Driver, StartError, Streams
from constellation.agent.drivers.image import ImageDriver
from constellation.agent.drivers.process import Launch, ProcessDriver
from constellation.agent.drivers.reaper import Reaper
from constellation.agent.drivers.setting import Setting
from constellation.agent.drivers.spawning import Spawner
from constellation.agent.folder import RunFolder
from constellation.agent.host import Host
from constellation.agent.keeper.stdio import Stdio
from constellation.agent.logs import LogWriter
from constellation.agent.processes import is_deaf_init, send
from constellation.agent.tasks import in_thread
from orbit_api.model.agents import Order
from orbit_api.model.job_options import Streams as StreamFiles
from orbit_api.model.payload import Payload
from orbit_api.model.secrets import Provision
from orbit_api.model.transfers import Terminal
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import quoted

_KILL_PATIENCE_S = 10.0  # A process that is stuck in the kernel may never exit.
_TELL_PATIENCE_S = 2.0


class Children:
    """`warnings` lists the ways in which the capsule does not run as it requested."""

    def __init__(self, order: Order, folder: RunFolder, host: Host, reaper: Reaper) -> None:
        self._order = order
        self._folder = folder
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._spawner = Spawner(order, folder, host, reaper)
        self._drivers: dict[str, Driver] = {}
        self._first_pids: dict[str, int] = {}
        self.owner = host.owner(order)
        self.log = LogWriter(folder.log, host.log_size(attached=order.module.attached))
        self.stdio = {
            each.name: Stdio(
                self.log, position, self.owner, stdin=each.stdin, terminal=Terminal() if each.tty else None
            )
            for position, each in enumerate(order.module.all_payloads)
        }
        self.restarts = 0
        self.warnings: dict[str, None] = {}
        if host.user_accounts and order.user and not host.account(order) and not order.module.account:
            self.warnings[f"it does not run as {quoted(order.user)}, who has no ordinary account on the node"] = None

    def choose_drivers(self, provisions: Sequence[Provision]) -> None:
        """Creates each Payload's driver. Raises StartError."""
        if (account := self._order.module.account) not in ("", self._host.account_name(self._order)):
            raise StartError(f"it is to run as {quoted(account)}, who has no ordinary account on the node")
        images = json.loads(self._folder.images.read_bytes()) if self._host.runs_in_images(self._order) else {}
        for position, payload in enumerate(self._order.module.all_payloads):
            setting = Setting(
                order=self._order,
                position=position,
                provision=provisions[position] if provisions else Provision(),
                folder=self._folder,
                host=self._host,
                owner=self.owner,
                spawner=self._spawner,
                restarts=lambda: self.restarts,
            )
            try:
                self._drivers[payload.name] = self._driver(setting, images.get(payload.image))
            except OSError as error:
                raise StartError(f"cannot set up Payload {payload.name}: {error.strerror}") from None

    async def start(self, payload: Payload) -> Child:
        stdio = self.stdio[payload.name]
        with _as_start_error():
            child = await self._drivers[payload.name].start(await stdio.streams(awaits_client=True))
        stdio.connect(child)
        self._first_pids[payload.name] = child.pid
        return child

    async def enter(self, payload: Payload, command: Sequence[str], streams: Streams) -> Child:
        with _as_start_error():
            return await self._drivers[payload.name].enter(command, streams)

    async def launch(self, command: Sequence[str], streams: Streams, how: Launch) -> Child:
        """Starts another process in an allocation. The allocation's single Payload must not run in an image."""
        (driver,) = self._drivers.values()
        if not isinstance(driver, ProcessDriver):
            raise StartError("it runs in an image")
        with _as_start_error():
            return await driver.launch(command, streams, how)

    async def processes(self) -> list[psutil.Process]:
        return await self._spawner.processes(self._positions(None))

    async def tell_user(self, line: str) -> None:
        """Appends a line to an allocation's stderr file, as the job's user. Gives up if the write hangs."""
        payload = self._order.module.payloads[0]
        if (files := payload.streams) and (path := files.error or files.output):
            how = Launch(b"", payload.working_dir, payload.umask, StreamFiles(output=path, append=True))
            telling = asyncio.create_task(self.launch(["/bin/sh", "-c", 'printf "%s\\n" "$0"', line], QUIET, how))
            telling.add_done_callback(lambda task: task.cancelled() or task.exception())
            if (await asyncio.wait([telling], timeout=_TELL_PATIENCE_S))[0] and not telling.exception():
                await asyncio.wait([telling.result().exit_code], timeout=_TELL_PATIENCE_S)

    async def clear_up_after(self, payload: Payload) -> None:
        await self.stop([payload.name])
        await self._drivers[payload.name].release()

    async def stop(self, payloads: Collection[str] | None = None, grace_s: float = 0.0) -> None:
        """Sends SIGTERM, then SIGKILL after `grace_s`, to every process of these Payloads (by default, all)."""
        positions = self._positions(payloads)
        kill_at_s, backoff = self._loop.time() + grace_s, Backoff(0.01, 0.25)
        if grace_s > 0:
            await self._ask_to_stop(positions)
        while (left := await self._spawner.processes(positions)) and self._loop.time() < kill_at_s + _KILL_PATIENCE_S:
            if self._loop.time() >= kill_at_s:
                send(left, signal.SIGKILL)
            await asyncio.sleep(backoff.next_s())

    def kill(self, payloads: Collection[str] | None = None) -> None:
        send(self._spawner.processes_now(self._positions(payloads)), signal.SIGKILL)

    async def close(self) -> None:
        """Cleans up after all processes have stopped.

        Secret files and TMPDIR are deleted now, before the scratch folder.
        """
        with closing(self._spawner):
            for stdio in self.stdio.values():
                stdio.close()
            for driver in self._drivers.values():
                await driver.release()
            if not self._folder.remove_private_if_empty():
                await in_thread(self._folder.remove_private)

    async def _ask_to_stop(self, positions: list[int]) -> None:
        """Sends the stop signals.

        An image's StopSignal goes only to its first process, as it would likely kill others.
        """
        odd = {name: each.stop_signal for name, each in self._drivers.items() if each.stop_signal != signal.SIGTERM}
        everyone = await self._spawner.processes(positions)
        asked = dict.fromkeys(everyone, int(signal.SIGTERM))
        for name, number in odd.items():
            for each in set(await self._spawner.processes(self._positions([name]))) & asked.keys():
                asked[each] = number if each.pid == self._first_pids.get(name) else 0
        for process, number in asked.items():
            if number:
                send([process], signal.SIGKILL if is_deaf_init(process.pid, number) else number)

    def _driver(self, setting: Setting, image: str | None) -> Driver:
        payload = setting.payload
        if image:
            driver = ImageDriver(setting, Path(image))
            self.warnings |= dict.fromkeys(filter(None, [driver.warning]))
            return driver
        if payload.runs_only_in_image:
            raise StartError(f"this node runs no images, and Payload {payload.name} needs {quoted(payload.image)}")
        if not payload.command:
            raise StartError(f"Payload {payload.name} has no command")
        if payload.image:
            self.warnings[f"the image {quoted(payload.image)} is not used, as the node's agent has --ignore-images"] = (
                None
            )
        return ProcessDriver(setting)

    def _positions(self, payloads: Collection[str] | None) -> list[int]:
        return [position for position, name in enumerate(self.stdio) if payloads is None or name in payloads]


@contextmanager
def _as_start_error() -> Iterator[None]:
    """Turns an OSError, such as running out of terminals or open files, into a StartError."""
    try:
        yield
    except OSError as error:
        raise StartError(f"cannot start it: {error.strerror}") from None
