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
    """Layers do write through links, such as /lib to usr/lib. Those are followed as if the root were `/`."""

    def add_layer(self, layer: IO[bytes]) -> None:
        """A whiteout hides only what lower layers hold, wherever it stands in its own."""
        own: set[Path] = set()  # What this layer has made so far, and the folders above that.
        for path, member, content in self.members(layer):
            if path.name.startswith(_WHITEOUT):
                self._white_out(path, own)
            if path.name.startswith(_WHITEOUT) or not path.parts:
                continue
            if member.isdir() and ((target := self.folder(path.parent) / path.name).is_symlink() or target.is_file()):
                self.clear(target)
            above = made = self.put(path, member, content)
            while above not in own and above != self.root:
                own.add(above)
                above = above.parent
            if member.isdir():
                made.chmod(member.mode & 0o1777 | 0o700)
            elif member.isreg():
                os.utime(
                    made, (mtime := min(max(member.mtime, 0), 2**33), mtime)
                )  # Python's bytecode is checked by it.

    def _white_out(self, marker: PurePosixPath, own: set[Path]) -> None:
        folder, name = within(self.root, marker.parent), marker.name.removeprefix(_WHITEOUT)
        if not folder.is_dir() or name in ("", ".", ".."):
            return
        hidden = list(folder.iterdir()) if marker.name == _OPAQUE else [folder / name]
        while hidden:
            if (each := hidden.pop()) not in own:
                self.clear(each)
            elif each.is_dir() and not each.is_symlink():
                hidden += each.iterdir()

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
    """Where a path leads for a process whose root this is. The result has no link in it."""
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
