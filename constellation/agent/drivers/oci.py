"""Writes the OCI runtime configuration of a container, by Kubernetes' rules for an image's defaults."""

import json
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from constellation.agent.drivers.driver import StartError
from constellation.agent.image_layers import within
from orbit_api.disk.unpacking import Owner
from orbit_api.model.payload import Payload
from orbit_api.model.transfers import Terminal
from orbit_api.primitives.errors import quoted

Json = dict[str, Any]

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The default capabilities of container runtimes. They apply only within the container's own user namespace.
_CAPABILITIES = [
    f"CAP_{name}"
    for name in "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETFCAP SETGID SETPCAP SETUID SYS_CHROOT".split()  # noqa: SIM905
]
_KERNEL_MOUNTS: list[Json] = [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", "mode=755", "size=64m"]},
    {"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": ["newinstance", "ptmxmode=0666"]},
    {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["nosuid", "nodev", "mode=1777"]},
    {"destination": "/sys", "type": "bind", "source": "/sys", "options": ["rbind", "rro"]},
]
_MOST_ACCOUNT_BYTES = 1024 * 1024


class User(NamedTuple):
    ids: Owner
    home: str


@dataclass
class Edits:
    """What is added to a container: its mounts, and for its devices also variables and hooks."""

    mounts: list[Json] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    hooks: dict[str, list[Json]] = field(default_factory=dict)

    def bind(self, source: object, destination: object, *, read_only: bool) -> None:
        options = ["rbind", *["rro"] * read_only]
        self.mounts.append({"destination": str(destination), "type": "bind", "source": str(source), "options": options})


class UnpackedImage:
    """An entry of the agent's cache: a root file system, and the image's configuration."""

    def __init__(self, folder: Path) -> None:
        self.rootfs = folder / "rootfs"
        self._config: Json = json.loads((folder / "config.json").read_bytes()).get("config") or {}
        lists = [self._config.get(name) or [] for name in ("Env", "Entrypoint", "Cmd")]
        lists.append([self._config.get(name) or "" for name in ("User", "WorkingDir", "StopSignal")])
        if not all(isinstance(each, list) and all(isinstance(word, str) for word in each) for each in lists):
            raise TypeError("a field that must be text is not")

    @property
    def working_dir(self) -> str:
        return self._config.get("WorkingDir") or "/"

    @property
    def env(self) -> dict[str, str]:
        return {"PATH": _PATH} | variables_in(self._config.get("Env") or ())

    @property
    def stop_signal(self) -> int:
        """Parses the image's StopSignal, such as SIGQUIT, quit, 3 or SIGRTMIN+3. Raises ValueError."""
        text = self._config.get("StopSignal") or "SIGTERM"
        name, offset = re.split("(?=[+-])|$", f"SIG{text.upper().removeprefix('SIG')}", maxsplit=1)
        number = int(text) if text.isdecimal() else signal.Signals.__members__.get(name, -999) + int(offset or 0)
        if not 0 < number < signal.NSIG:
            raise ValueError(f"its StopSignal {quoted(text)} is not a signal")
        return number

    def command(self, payload: Payload, own: list[str]) -> list[str]:
        """The command to run. A Payload's `command` replaces the entrypoint and Cmd; `args` alone replace only Cmd."""
        if payload.command:
            return own
        entrypoint = self._config.get("Entrypoint") or []
        if words := [*(entrypoint if entrypoint != [""] else ()), *(own or self._config.get("Cmd") or ())]:
            return words
        raise StartError(f"the image {quoted(payload.image)} has no entrypoint, so it needs a command")

    def user(self, payload: Payload) -> User:
        """Resolves the USER[:GROUP] to run as. Each part is a number, or a name in the image."""
        in_image = self._config.get("User") or "0"
        name, _, group = (payload.run_as or in_image).partition(":")
        name = name or in_image.partition(":")[0] or "0"
        account = next((row for row in self._rows("passwd", 6) if name in (row[0], row[2])), None)
        listed = next((row for row in self._rows("group", 3) if row[0] == group), None)
        uid, gid = account[2] if account else name, listed[2] if listed else group or (account[3] if account else "0")
        if not all(each.isdecimal() and int(each) < 2**32 - 1 for each in (uid, gid)):
            raise StartError(f"the image has no user {quoted(f'{name}:{group}'.rstrip(':'))}")
        return User(Owner(int(uid), int(gid)), account[5] if account else "/root" if uid == "0" else "/")

    def _rows(self, name: str, least_fields: int) -> list[list[str]]:
        if not (path := within(self.rootfs, PurePosixPath("etc", name))).is_file():
            return []
        with path.open(errors="replace") as file:
            rows = [line.split(":") for line in file.read(_MOST_ACCOUNT_BYTES).splitlines()]
        return [row for row in rows if len(row) >= least_fields]


def variables_in(assignments: Sequence[str]) -> dict[str, str]:
    return {name: value for name, _, value in (each.partition("=") for each in assignments) if name}


def process_of(
    command: Sequence[str], env: Mapping[str, str], cwd: str, user: Owner, terminal: Terminal | None
) -> Json:
    held = [] if user.uid else _CAPABILITIES
    size = {"consoleSize": {"height": terminal.rows, "width": terminal.columns}} if terminal else {}
    return size | {
        "terminal": bool(terminal),
        "user": user._asdict(),
        "args": list(command),
        "env": [f"{name}={value}" for name, value in env.items()],
        "cwd": cwd,
        "capabilities": {"bounding": _CAPABILITIES, "effective": held, "permitted": held},
        "noNewPrivileges": True,
    }


def config_of(process: Json, rootfs: Path, edits: Edits) -> Json:
    """The container's configuration. The container shares the machine's network and host name, as a process does."""
    return {
        "ociVersion": "1.0.2",
        "root": {"path": str(rootfs)},
        "process": process,
        "mounts": _KERNEL_MOUNTS + edits.mounts,
        "hooks": edits.hooks,
        "linux": {"namespaces": [{"type": each} for each in ("pid", "ipc", "mount")]},
    }
