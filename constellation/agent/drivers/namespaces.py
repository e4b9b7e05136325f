"""The user and mount namespaces in which runc runs, with no privilege on the machine.

On its own, runc could neither put a writable layer over an image nor map any user but root. So a keeper first creates
these namespaces, mounts what the container needs in one folder (the stage), and binds that folder to STAGE, where runc
can reach it as any user.
"""

import ctypes
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from constellation.agent.drivers.driver import StartError
from constellation.agent.drivers.reaper import libc
from constellation.agent.host import groups_of
from orbit_api.disk.unpacking import Owner

STAGE = Path("/dev/shm")  # Any folder that every machine has would do. Only runc sees the mount over it.
# Folders in the stage: the image, its writable overlay, and runc's state.
IMAGE, ROOTFS, STATE = "image", "rootfs", "state"
BUNDLE = "bundle"  # Also in the stage: a tmpfs that only these namespaces can see.

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_RECURSIVE_BIND, _RECURSIVE_SLAVE = 0x5000, 0x84000
_UPPER, _WORK = "upper", "work"
_SPARE_ID = 65533  # An id that no system assigns. The container's root maps to it if the container's user is not root.


def make_stage(stage: Path, owner: Owner | None, binds: Mapping[str, Path]) -> None:
    """Creates the stage folder, with a mount point for each of `binds` and folders for the container's changes."""
    stage.mkdir()
    stage.chmod(0o711)
    for name in (_UPPER, _WORK, ROOTFS, STATE, BUNDLE):
        (stage / name).mkdir()
        (stage / name).chmod(0o755 if name == _UPPER else 0o700)  # _UPPER becomes the container's root folder.
        if owner:
            os.chown(stage / name, *owner)
    for name, source in binds.items():
        (stage / name).mkdir() if source.is_dir() else (stage / name).touch()


class Namespaces:
    """Maps `owner`, or else this process's user, to the user `inside`. Only root can map to a user other than root."""

    def __init__(self, owner: Owner | None, inside: Owner, stage: Path, binds: Mapping[str, Path]) -> None:
        """Mounts each of `binds` under its name in the stage. `binds` must include IMAGE. Raises StartError."""
        self._groups = groups_of(owner) if owner else None
        ours, theirs = socket.socketpair()
        if not (pid := os.fork()):
            ours.close()
            self._set_up(theirs, stage, binds)
        theirs.close()
        try:
            with ours:
                _await_step(ours)
                _map_ids(pid, owner or Owner(os.geteuid(), os.getegid()), inside)
                ours.send(b".")
                _await_step(ours)
                self._handles = [os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("user", "mnt")]
        except OSError as error:
            raise StartError(f"cannot make the container's namespaces: {error}") from None
        finally:
            os.waitpid(pid, 0)

    def enter(self) -> None:
        """Enters the namespaces as their root. Call it in a process that is about to exec runc."""
        self._take_groups()
        for handle in self._handles:
            _check("setns", libc.setns(handle, 0))
        _become_root()

    def close(self) -> None:
        """Releases the namespaces, and with them their mounts."""
        while self._handles:
            os.close(self._handles.pop())

    def _take_groups(self) -> None:
        if self._groups is not None:
            os.setgroups(self._groups)

    def _set_up(self, parent: socket.socket, stage: Path, binds: Mapping[str, Path]) -> NoReturn:
        try:
            self._take_groups()
            if is_root := os.geteuid() == 0:  # Root can reach any path now, but not from inside the new user namespace.
                _check("unshare", libc.unshare(_NEW_MOUNTS))
                _show_stage(stage, binds)
            _check("unshare", libc.unshare(_NEW_USERS | _NEW_MOUNTS))
            parent.send(b".")
            parent.recv(1)
            _become_root()
            if not is_root:
                _show_stage(stage, binds)
            layers = f"lowerdir={STAGE / IMAGE},upperdir={STAGE / _UPPER},workdir={STAGE / _WORK},userxattr"
            _mount("overlay", STAGE / ROOTFS, "overlay", 0, layers)
            _mount("tmpfs", STAGE / BUNDLE, "tmpfs", 0, "mode=700")
            parent.send(b".")
            parent.recv(1)
        except OSError as error:
            with suppress(OSError):
                parent.send(str(error).encode(errors="replace"))
        finally:
            os._exit(0)


def _await_step(child: socket.socket) -> None:
    if (said := child.recv(4096)) != b".":
        raise OSError(said.decode())


def _map_ids(pid: int, outside: Owner, inside: Owner) -> None:
    # The user keeps its groups, which the operator's mounts may need.
    Path(f"/proc/{pid}/setgroups").write_text("deny")
    for name, inner, outer in zip(("uid_map", "gid_map"), inside, outside, strict=True):
        Path(f"/proc/{pid}/{name}").write_text(f"{inner} {outer} 1\n" + f"0 {_SPARE_ID} 1\n" * bool(inner))


def _become_root() -> None:
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)


def _show_stage(stage: Path, binds: Mapping[str, Path]) -> None:
    _mount("", "/", "", _RECURSIVE_SLAVE)  # So that these mounts do not propagate to the machine.
    for name, source in binds.items():
        _mount(source, stage / name, "", _RECURSIVE_BIND)
    _mount(stage, STAGE, "", _RECURSIVE_BIND)


def _mount(source: str | Path, target: str | Path, kind: str, flags: int, options: str = "") -> None:
    texts = map(os.fsencode, (source, target, kind))
    _check(f"mounting {source}", libc.mount(*texts, ctypes.c_ulong(flags), options.encode()))


def _check(what: str, result: int) -> None:
    if result:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")
