"""Runs a Payload's command on the machine itself."""

import os
import shutil
import signal
import termios
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from constellation.agent.drivers.driver import Child, Pipes, StartError, Streams, environment, own_words
from constellation.agent.drivers.setting import Setting
from constellation.agent.drivers.starter_process import Start
from constellation.agent.host import capsule_variables, groups_of
from orbit_api.disk.unpacking import Unpacker
from orbit_api.model.transfers import Terminal
from orbit_api.primitives.errors import TransferFailed, quoted


class ProcessDriver:
    """Make it before any of the capsule's processes run, since it writes in the scratch folder."""

    def __init__(self, setting: Setting) -> None:
        self.stop_signal: int = signal.SIGTERM
        self._setting = setting
        self._account = setting.host.account(setting.order)
        self._groups = groups_of(setting.owner) if setting.owner else []
        self._temporary = setting.folder.make_private(f"tmp-{setting.position}", Path(setting.host.work_dir), 0o700)
        setting.give(self._temporary)
        try:
            self._link_secret_files()
        except (OSError, TransferFailed) as error:
            raise StartError(f"cannot make its files from Secrets and ConfigMaps: {error}") from None

    async def start(self, streams: Streams) -> Child:
        setting = self._setting
        return await self.enter(own_words(setting.order, setting.payload, setting.provision), streams)

    async def enter(self, command: Sequence[str], streams: Streams) -> Child:
        setting, variables = self._setting, self._variables(streams)
        directory = setting.home / setting.payload.working_dir
        with ExitStack() as undo, ExitStack() as finish:
            terminal = None
            if isinstance(streams, Terminal):
                terminal, streams = self._open_terminal(streams)
                undo.callback(os.close, terminal)
                finish.callback(os.close, streams.stdin)
            # A user's own folder is entered as that user: root may be shut out of it, or let in where they are not.
            as_user = directory if self._account and setting.payload.working_dir else None
            start = Start(
                programs=_paths_of(command[0], variables["PATH"]),
                words=list(map(os.fsencode, command)),
                variables={os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
                directory=bytes(directory),
                account=(*setting.owner, self._groups) if setting.owner else None,
                enters_as_user=as_user is not None,
                has_terminal=terminal is not None,
            )
            try:
                child = await setting.spawner.start(setting.position, start, streams)
            except OSError as error:
                raise self._why_not(error, command[0], directory, variables["PATH"]) from None
            except StartError as error:
                raise StartError(f"{error}, or enter {quoted(str(as_user))} as them") if as_user else error from None
            undo.pop_all()
        return child._replace(terminal=terminal)

    async def release(self) -> None:
        """A process holds nothing once it has ended."""

    def _variables(self, streams: Streams) -> dict[str, str]:
        setting = self._setting
        order, payload = setting.order, setting.payload
        return (
            {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(setting.home), "LANG": "C.UTF-8"}
            | {"TMPDIR": str(self._temporary)}
            | setting.host.user_variables(order)
            | environment(order, payload, setting.provision, streams)
            | capsule_variables(order, payload, setting.home, setting.host.devices(order), setting.restarts())
        )

    def _link_secret_files(self) -> None:
        """Outside a container, even a path that starts with a slash is in the scratch folder."""
        scratch = Unpacker(self._setting.home, self._setting.owner)
        for name, file in self._setting.secret_files.items():
            path = PurePosixPath(name.lstrip("/"))
            scratch.clear(link := scratch.folder(path.parent) / path.name)
            link.symlink_to(file)

    def _open_terminal(self, terminal: Terminal) -> tuple[int, Pipes]:
        master, slave = os.openpty()
        termios.tcsetwinsize(master, (terminal.rows, terminal.columns))
        if self._setting.owner:
            os.fchown(slave, *self._setting.owner)
        return master, Pipes(slave, slave, slave)

    def _why_not(self, error: OSError, program: str, directory: Path, search_path: str) -> StartError:
        cause, setting = (error.strerror or "").lower(), self._setting
        user = "" if self._account else setting.host.user_variables(setting.order).get("USER", "")
        if not os.path.isdir(directory) or error.filename == str(directory):  # noqa: PTH112 (it never raises)
            return StartError(f"cannot enter the working directory {quoted(str(directory))}: {cause}")
        # A folder on PATH that the user may not search makes every missing command "permission denied".
        exists = os.path.exists(directory / program) if "/" in program else shutil.which(program, path=search_path)  # noqa: PTH110
        if not exists:
            return StartError(f"command not found: {quoted(program)}", 127)
        if os.path.isfile(path := directory / program) and not path.stat().st_mode & 0o111:  # noqa: PTH113
            return StartError(f"cannot run {quoted(program)}: {cause}, as it is not executable")
        whom = f" to user {user} (see `orbit node run --user`)" if user else ""
        return StartError(f"cannot run {quoted(program)}: {cause}{whom * isinstance(error, PermissionError)}")


def _paths_of(program: str, search_path: str) -> list[bytes]:
    """Where it may be. Only the new process looks, so that a file system which hangs holds up no other capsule."""
    folders = [""] if "/" in program else search_path.split(os.pathsep)
    return [os.fsencode(f"{folder}/{program}" if folder else program) for folder in folders]
