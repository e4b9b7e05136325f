"""Calls runc for one container. runc exits once the container's process has started, and the keeper adopts it."""

import asyncio
import itertools
import json
import os
import re
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from constellation.agent.drivers.driver import QUIET, Child, Pipes, StartError, Streams
from constellation.agent.drivers.namespaces import BUNDLE, STAGE, STATE, Namespaces
from constellation.agent.drivers.oci import Json
from constellation.agent.drivers.setting import Setting
from orbit_api.primitives.errors import quoted

PROGRAM = "runc"  # The name of runc in the stage.

_NOT_FOUND = re.compile(r'exec: ".*(executable file not found|no such file or directory)')


class Runc:
    """The configuration may hold secrets, so it is passed in memory."""

    def __init__(self, setting: Setting, stage: Path, namespaces: Namespaces) -> None:
        self._setting = setting
        self._stage = stage
        self._namespaces = namespaces
        self._id = f"orbit-{setting.order.run_id}-{setting.position}"
        self._numbers = itertools.count()

    async def run(self, config: Json, streams: Streams) -> Child:
        def enter() -> None:
            self._namespaces.enter()
            (STAGE / BUNDLE / "config.json").write_text(json.dumps(config))  # Hooks read it there too.

        # runc gives a container all cores, so a pinned container is created, then pinned, and only then started.
        verb = ("create",) if self._setting.order.cores else ("run", "--detach")
        arguments = (*verb, "--no-new-keyring", "--bundle", str(STAGE / BUNDLE))
        child = await self._start(arguments, enter, streams, config["process"]["args"][0])
        if "create" in verb and await (await self._call(("start",), self._namespaces.enter, QUIET)).exit_code:
            raise StartError("runc made its container, and could not start it")
        return child

    async def exec(self, process: Json, streams: Streams) -> Child:
        with _in_memory(process) as handle:
            arguments = ("exec", "--detach", "--process", f"/proc/self/fd/{handle}")
            return await self._start(arguments, self._namespaces.enter, streams, process["args"][0], handle)

    async def delete(self) -> None:
        with suppress(OSError, StartError):
            await (await self._call(("delete", "--force"), self._namespaces.enter, QUIET)).exit_code

    async def _start(
        self, arguments: Sequence[str], enter: Callable[[], None], streams: Streams, program: str, *handles: int
    ) -> Child:
        pid_file, began_s = Path(STATE, f"{next(self._numbers)}.pid"), time.monotonic()
        with ExitStack() as stack:
            said = stack.enter_context(open(os.memfd_create("log"), "rb"))  # noqa: PTH123, ASYNC230 (it is memory)
            arguments = ("--log", f"/proc/self/fd/{said.fileno()}", "--log-format", "json", *arguments)
            arguments += ("--pid-file", str(STAGE / pid_file))
            if console := None if isinstance(streams, Pipes) else stack.enter_context(self._console(pid_file.stem)):
                arguments += ("--console-socket", str(STAGE / f"{pid_file.stem}.sock"))
            try:
                call = await self._call(
                    arguments, enter, streams if isinstance(streams, Pipes) else QUIET, *handles, said.fileno()
                )
                if await asyncio.shield(call.exit_code):
                    raise _why_not(said.read(), program)
                with open(os.open(self._stage / pid_file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:  # noqa: PTH123, ASYNC230
                    child = self._setting.spawner.adopt(self._setting.position, int(file.read(20)), began_s)
                (self._stage / pid_file).unlink()
                with suppress(OSError):
                    if cores := self._setting.order.cores:
                        os.sched_setaffinity(child.pid, cores)
                return child._replace(terminal=_terminal_from(console)) if console else child
            except OSError as error:
                raise StartError(f"cannot run runc: {error.strerror}") from None

    async def _call(self, arguments: Sequence[str], enter: Callable[[], None], pipes: Pipes, *handles: int) -> Child:
        """Runs runc in a leaf of the Payload's cgroup, because runc creates any cgroup next to its own."""
        spawner, usual = self._setting.spawner, ("--root", str(STAGE / STATE), "--rootless", "true")
        return await spawner.fork(
            self._setting.position,
            [str(STAGE / PROGRAM), *usual, *arguments, self._id],
            enter,
            leaf="runc",
            env={"PATH": os.environ.get("PATH", os.defpath)},
            pass_fds=handles,
            **pipes._asdict(),
        )

    @contextmanager
    def _console(self, name: str) -> Iterator[socket.socket]:
        """Yields the socket to which runc sends the terminal that it creates."""
        stage, path = os.open(self._stage, os.O_PATH), self._stage / f"{name}.sock"
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as listener:
                listener.bind(f"/proc/self/fd/{stage}/{path.name}")
                self._setting.give(path)
                listener.listen()
                yield listener
        finally:
            os.close(stage)
            path.unlink(missing_ok=True)


@contextmanager
def _in_memory(value: Json) -> Iterator[int]:
    with open(os.memfd_create("config"), "w") as file:  # noqa: PTH123
        json.dump(value, file)
        file.flush()
        yield file.fileno()


def _terminal_from(listener: socket.socket) -> int:
    with listener.accept()[0] as connection:
        _, (terminal,), _, _ = socket.recv_fds(connection, 4096, 1, socket.MSG_DONTWAIT)
    os.set_inheritable(terminal, False)
    return terminal


def _why_not(log: bytes, program: str) -> StartError:
    said = next(
        (json.loads(line)["msg"] for line in reversed(log.splitlines()) if b'"error"' in line), "it gave no reason"
    )
    if _NOT_FOUND.search(said):
        return StartError(f"command not found in its image: {quoted(program)}", 127)
    return StartError(" ".join(said.rpartition("during container init:")[2].split()))
