"""Runs a Payload's command on the machine itself."""

import os
import re
import shutil
import signal
import termios
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from constellation.agent.drivers.driver import Child, Pipes, StartError, Streams, environment, own_words
from constellation.agent.drivers.setting import Setting
from constellation.agent.drivers.starter import NotOpened
from constellation.agent.drivers.starter_process import Start
from constellation.agent.host import capsule_variables, groups_of
from orbit_api.disk.unpacking import Unpacker
from orbit_api.model.job_options import Streams as StreamFiles, unpack_variables
from orbit_api.model.transfers import Terminal
from orbit_api.primitives.errors import TransferFailed, quoted

_OWN_TMPDIR = "CAPSULE_TMPDIR"  # Shows that an inherited TMPDIR was set by a capsule, and not by the user.


class Launch(NamedTuple):
    """The settings that may differ between the processes of one Payload.

    `inherited` holds variables in the form of `pack_variables`. `own` holds a step task's variables, which replace the
    Payload's. `is_again` marks a restart, which by default does not truncate output files. `gpus` holds the positions
    of the capsule's GPUs that the process sees, or None for all.
    """

    inherited: bytes
    working_dir: str
    umask: int | None = None
    files: StreamFiles | None = None
    is_again: bool = False
    own: dict[str, str] | None = None
    gpus: Sequence[int] | None = None


class ProcessDriver:
    """Create the driver before any of the capsule's processes run, because it writes to the scratch folder."""

    def __init__(self, setting: Setting) -> None:
        self.stop_signal: int = signal.SIGTERM
        self._setting = setting
        self._account = setting.host.account(setting.order)
        self._groups = groups_of(setting.owner) if setting.owner else []
        self._temporary = setting.folder.make_private(f"tmp-{setting.position}", Path(setting.host.work_dir), 0o700)
        setting.give(self._temporary)
        self._script, payload = self._write_script(), setting.payload
        self._usual = Launch(setting.provision.inherited, payload.working_dir, payload.umask)
        try:
            self._link_secret_files()
        except (OSError, TransferFailed) as error:
            raise StartError(f"cannot make its files from Secrets and ConfigMaps: {error}") from None

    async def start(self, streams: Streams) -> Child:
        setting = self._setting
        words, files = own_words(setting.order, setting.payload, setting.provision), setting.payload.streams
        if self._script:
            words = [*_interpreter_of(setting.payload.script), str(self._script), *words[1:]]
        is_again = bool(setting.order.capsule.attempts or setting.restarts())
        return await self.launch(words, streams, self._usual._replace(files=files, is_again=is_again))

    async def enter(self, command: Sequence[str], streams: Streams) -> Child:
        return await self.launch(command, streams, self._usual)

    async def launch(self, command: Sequence[str], streams: Streams, how: Launch) -> Child:
        """Starts a process with the given settings. Raises StartError."""
        setting, variables = self._setting, self._variables(streams, how)
        directory = setting.home / how.working_dir
        with ExitStack() as undo, ExitStack() as finish:
            terminal = None
            if isinstance(streams, Terminal):
                terminal, streams = self._open_terminal(streams)
                undo.callback(os.close, terminal)
                finish.callback(os.close, streams.stdin)
            start = Start(
                programs=_paths_of(command[0], variables["PATH"]),
                words=list(map(os.fsencode, command)),
                variables={os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
                directory=bytes(directory),
                account=(*setting.owner, self._groups) if setting.owner else None,
                # Enter a user's folder as that user, because root's access to it may differ either way.
                enters_as_user=bool((self._account or setting.order.module.account) and how.working_dir),
                has_terminal=terminal is not None,
                files=_files_of(how),
                umask=-1 if how.umask is None else how.umask,
            )
            try:
                child = await setting.spawner.start(setting.position, start, streams)
            except NotOpened as error:
                raise StartError(f"cannot open {quoted(error.filename)}: {(error.strerror or '').lower()}") from None
            except OSError as error:
                raise self._why_not(error, command[0], directory, variables["PATH"]) from None
            undo.pop_all()
        return child._replace(terminal=terminal)

    async def release(self) -> None:
        """Does nothing, because a process holds nothing after it has ended."""

    def _variables(self, streams: Streams, how: Launch) -> dict[str, str]:
        setting = self._setting
        order, payload, devices = setting.order, setting.payload, setting.host.devices(setting.order)
        devices = devices if how.gpus is None else [devices[each] for each in how.gpus if 0 <= each < len(devices)]
        inherited = {os.fsdecode(name): os.fsdecode(value) for name, value in unpack_variables(how.inherited).items()}
        if inherited.get("TMPDIR") == inherited.get(_OWN_TMPDIR):  # This TMPDIR belongs to another capsule.
            inherited.pop("TMPDIR", None)
        return (
            {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(setting.home)}
            | ({} if inherited else {"LANG": "C.UTF-8"})
            | {"TMPDIR": str(self._temporary)}
            | setting.host.user_variables(order)
            | inherited
            | (environment(order, payload, setting.provision, streams) if how.own is None else how.own)
            | ({_OWN_TMPDIR: str(self._temporary)} if inherited or order.module.allocation else {})
            | (self._of_allocation(devices, is_task=how.own is not None) if order.module.allocation else {})
            | capsule_variables(order, payload, setting.home, devices, setting.restarts())
        )

    def _of_allocation(self, devices: Sequence[str], *, is_task: bool) -> dict[str, str]:
        """The Slurm variables whose values only the node knows."""
        uid, gid = self._setting.owner or (os.geteuid(), os.getegid())
        variables = {"SLURM_JOB_UID": str(uid), "SLURM_JOB_GID": str(gid), "SLURM_TASK_PID": ""}
        if devices:
            variables[f"SLURM_{'STEP' if is_task else 'JOB'}_GPUS"] = ",".join(devices)
            variables["SLURM_GPUS_ON_NODE"] = str(len(devices))
        return variables

    def _write_script(self) -> Path | None:
        setting = self._setting
        if not setting.payload.script:
            return None
        path = setting.folder.make_private(f"script-{setting.position}", Path(setting.host.work_dir)) / "slurm_script"
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o500), "wb") as file:  # noqa: PTH123
            file.write(setting.payload.script)
        setting.give(path)
        return path

    def _link_secret_files(self) -> None:
        """Links Secret and ConfigMap files into the scratch folder, even if their paths start with a slash."""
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


def _interpreter_of(script: bytes) -> list[str]:
    """Parses the `#!` line as the kernel does. The script is not run directly, as its folder may be mounted noexec."""
    words = os.fsdecode(script.partition(b"\n")[0][2:]).strip(" \t")
    return re.split("[ \t]+", words, maxsplit=1) if words else ["/bin/sh"]


def _files_of(how: Launch) -> list[tuple[int, bytes, int]]:
    """The files to open as streams. Output is always appended, so processes that share a file do not overwrite it."""
    if not (files := how.files):
        return []
    appends = how.is_again if files.append is None else files.append
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if appends else os.O_TRUNC)
    opened = [(1, os.fsencode(files.output), flags)] if files.output else []
    if files.error or files.output:
        opened.append((2, b"" if files.error in ("", files.output) else os.fsencode(files.error), flags))
    return opened + [(0, os.fsencode(files.input), os.O_RDONLY)] * bool(files.input)


def _paths_of(program: str, search_path: str) -> list[bytes]:
    """The paths to try for a program.

    Only the new process tries them, so a hung file system blocks no other capsule.
    """
    folders = [""] if "/" in program else search_path.split(os.pathsep)
    return [os.fsencode(f"{folder}/{program}" if folder else program) for folder in folders]
