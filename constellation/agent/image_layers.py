"""Lays an image's layers over one another, as the OCI image specification says."""

import os
import shutil
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from orbit_api.disk.unpacking import Unpacker
from orbit_api.primitives.errors import TransferFailed

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"
_MOST_LINKS = 40  # In one path, as in Linux.


class LayerUnpacker(Unpacker):
    """Layers may write through links, such as /lib to usr/lib. Links are followed as if the unpack root were `/`."""

    def add_layer(self, layer: IO[bytes]) -> None:
        """Unpacks one layer. Whiteouts are applied first, because they hide only the files of lower layers."""
        left_bytes, paths = self._left_bytes, {path for path, _, _ in self.members(layer)}
        for marker in sorted(
            (each for each in paths if each.name.startswith(_WHITEOUT)), key=lambda each: len(each.parts)
        ):
            replaced = (
                within(self.root, each.parent) / each.name for each in reversed(marker.parents) if each in paths
            )
            if not any(map(Path.is_symlink, replaced)):
                self._white_out(marker)
        self._left_bytes = left_bytes
        layer.seek(0)
        for path, member, content in self.members(layer):
            if path.name.startswith(_WHITEOUT) or not path.parts:
                continue
            if member.isdir() and ((target := self.folder(path.parent) / path.name).is_symlink() or target.is_file()):
                self.clear(target)
            made = self.put(path, member, content)
            if member.isdir():
                made.chmod(member.mode & 0o1777 | 0o700)
            elif member.isreg():
                mtime = min(max(member.mtime, 0), 2**33)
                os.utime(made, (mtime, mtime))  # Python validates cached bytecode by mtime.

    def _white_out(self, marker: PurePosixPath) -> None:
        folder, name = within(self.root, marker.parent), marker.name.removeprefix(_WHITEOUT)
        if folder.is_dir() and name not in ("", ".", ".."):
            for each in list(folder.iterdir()) if marker.name == _OPAQUE else [folder / name]:
                self.clear(each)

    def path_of(self, name: str) -> PurePosixPath:
        return super().path_of(name.lstrip("/"))

    def enter(self, folder: Path, name: str) -> Path:
        inner = within(self.root, folder.relative_to(self.root) / name)
        folder = self.root
        for each in inner.relative_to(self.root).parts:
            folder = super().enter(folder, each)
        return folder

    def clear(self, target: Path) -> None:
        if target.is_symlink():
            self._last_folder = None
        elif target.is_dir():
            self._last_folder = None
            shutil.rmtree(target)
        super().clear(target)


def within(root: Path, path: PurePath) -> Path:
    """Resolves a path as a process with this root would. The result contains no links."""
    reached, ahead, links = list[str](), list(reversed(path.parts)), 0
    while ahead:
        if (name := ahead.pop()).startswith("/"):
            reached.clear()
        elif name == "..":
            del reached[-1:]
        elif (step := root.joinpath(*reached, name)).is_symlink():
            if (links := links + 1) > _MOST_LINKS:
                raise TransferFailed(f"the links in {str(path)[:200]!r} form a loop")
            ahead += reversed(step.readlink().parts)
        else:
            reached.append(name)
    return root.joinpath(*reached)
