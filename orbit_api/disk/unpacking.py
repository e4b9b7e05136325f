"""Unpacks an untrusted archive, and writes nothing outside the target folder.

Links are created as they are in the archive, wherever they point, and are never written through. tarfile's own filters
would refuse such links, which are common in projects and images. No one else may write in the folder meanwhile.
"""

import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from orbit_api.primitives import limits
from orbit_api.primitives.errors import TransferFailed
from orbit_api.rules.quantity import describe_bytes

Rename = Callable[[PurePosixPath], PurePosixPath | None]


class Owner(NamedTuple):
    uid: int
    gid: int


class Unpacker:
    """If `owner` is given, it owns everything that is created. Methods raise TransferFailed or OSError."""

    def __init__(self, root: Path, owner: Owner | None = None, most_bytes: int = limits.ARCHIVE_BYTES) -> None:
        self.root = root
        self._owner = owner
        self._most_bytes = self._left_bytes = most_bytes
        self._last_folder: tuple[PurePosixPath, Path] | None = None

    def unpack(self, archive: IO[bytes], rename: Rename = lambda path: path) -> list[PurePosixPath]:
        """`rename` gives each member's place, or None to leave it out. Returns the members that were unpacked."""
        unpacked, folders = [], []
        for path, member, content in self.members(archive):
            if (target := rename(path)) is not None and (target.parts or not member.isdir()):
                made = self.put(target, member, content)
                folders += [(made, member.mode & 0o777)] * member.isdir()
            unpacked += [path] * (target is not None)
        for folder, mode in reversed(folders):  # Set modes last, since a folder may be read-only.
            folder.chmod(mode)
        return unpacked

    def members(self, archive: IO[bytes]) -> Iterator[tuple[PurePosixPath, tarfile.TarInfo, IO[bytes] | None]]:
        """Yields the archive's members, skipping devices and pipes."""
        try:
            with tarfile.open(fileobj=archive, mode="r:") as tar:
                while member := tar.next():
                    tar.members.clear()  # type: ignore[attr-defined]
                    self._left_bytes -= max(member.size, 0) + tarfile.BLOCKSIZE
                    if self._left_bytes < 0:
                        raise TransferFailed(f"it unpacks to more than {describe_bytes(self._most_bytes)}")
                    if not member.isdev():
                        yield self.path_of(member.name), member, tar.extractfile(member) if member.isreg() else None
        except (tarfile.TarError, RecursionError) as error:
            raise TransferFailed(f"the archive is damaged: {error}") from None

    def path_of(self, name: str) -> PurePosixPath:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or "\0" in name or len(path.parts) > limits.PATH_DEPTH:
            raise TransferFailed(f"the archive has {name[:200]!r}, which is outside its folder or nested too deeply")
        return path

    def put(self, path: PurePosixPath, member: tarfile.TarInfo, content: IO[bytes] | None) -> Path:
        if not path.parts:
            raise TransferFailed("the archive has a file in place of its own folder")
        if member.isdir():
            return self.folder(path)
        target = self.folder(path.parent) / path.name
        self.clear(target)
        if content:
            with target.open("xb") as file:
                os.fchmod(file.fileno(), member.mode & 0o777)
                try:
                    shutil.copyfileobj(content, file, limits.MIB)
                except tarfile.TarError as error:
                    raise TransferFailed(f"the archive is damaged: {error}") from None
        elif member.issym() and member.linkname and "\0" not in member.linkname:
            target.symlink_to(member.linkname)
        elif member.islnk():
            source = self.path_of(member.linkname)
            os.link(self.folder(source.parent) / source.name, target, follow_symlinks=False)
        else:
            raise TransferFailed(f"the archive has {member.name[:200]!r}, which is no file, folder or link")
        self._give(target)
        return target

    def folder(self, path: PurePosixPath) -> Path:
        """A real folder within the root, made if it is missing."""
        if self._last_folder and self._last_folder[0] == path:
            return self._last_folder[1]
        folder = self.root
        for name in path.parts:
            folder = self.enter(folder, name)
        self._last_folder = path, folder
        return folder

    def enter(self, folder: Path, name: str) -> Path:
        if (inner := folder / name).is_symlink():
            raise TransferFailed(f"{str(inner.relative_to(self.root))!r} is a link, which is not written through")
        if not inner.is_dir():
            inner.mkdir()
            self._give(inner)
        return inner

    def clear(self, target: Path) -> None:
        """Removes any file or link at `target`, to make way for a new one. Never deletes a folder."""
        target.unlink(missing_ok=True)

    def _give(self, path: Path) -> None:
        if self._owner:
            os.chown(path, *self._owner, follow_symlinks=False)
