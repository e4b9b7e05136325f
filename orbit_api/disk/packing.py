"""Packs files into an archive that depends only on their names, contents, modes and links.

No link is followed, even a link that replaces a folder meanwhile, so root can pack what another user can write.
"""

import hashlib
import os
import stat
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from orbit_api.primitives import limits
from orbit_api.primitives.errors import TransferFailed
from orbit_api.rules.quantity import describe_bytes

Ignores = Callable[[str, bool], bool]  # Given a path within the root, and whether it is a folder.

_ENTRY_BYTES = 4 * tarfile.BLOCKSIZE  # For its headers and padding, unless its name is very long.
_NO_LINKS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class Packed(NamedTuple):
    digest: str
    size: int


class _Entry(NamedTuple):
    path: PurePosixPath
    folder: int  # The descriptor of the folder that holds the entry.
    stat: os.stat_result


def pack(
    root: Path,
    paths: Iterable[str],
    archive: IO[bytes],
    ignores: Ignores = lambda *_: False,
    more: Mapping[str, bytes] | None = None,
) -> Packed:
    """Packs `paths`, skipping missing paths, sockets, pipes and devices. Raises TransferFailed or OSError.

    `more` has further files, by path.
    """
    wanted = {PurePosixPath(each) for each in paths}
    outermost = sorted(each for each in wanted if wanted.isdisjoint(each.parents))
    _check_limits(_entries(root, outermost, ignores))
    with tarfile.open(fileobj=archive, mode="w", copybufsize=limits.MIB) as tar:  # type: ignore[call-overload]
        for entry in _entries(root, outermost, ignores):
            _add(tar, entry)
            tar.members.clear()
        for path, content in (more or {}).items():
            (member := tarfile.TarInfo(path)).size = len(content)
            tar.addfile(member, BytesIO(content))
            tar.members.clear()
    if (size := archive.tell()) > limits.ARCHIVE_BYTES:
        raise TransferFailed(f"the files grew past the limit of {describe_bytes(limits.ARCHIVE_BYTES)}")
    archive.seek(0)
    return Packed(f"sha256:{hashlib.file_digest(archive, 'sha256').hexdigest()}", size)  # type: ignore[call-overload]


def _check_limits(entries: Iterable[_Entry]) -> None:
    total, largest = 0, (0, "")
    for count, (path, _, found) in enumerate(entries, 1):
        total, largest = total + found.st_size + _ENTRY_BYTES, max(largest, (found.st_size, str(path)))
        if total > limits.ARCHIVE_BYTES:
            most, size = describe_bytes(limits.ARCHIVE_BYTES), describe_bytes(largest[0])
            raise TransferFailed(f"the files are more than the limit of {most}; {largest[1]!r} alone is {size}")
        if count > limits.ARCHIVE_ENTRIES:
            raise TransferFailed(f"there are more files than the limit of {limits.ARCHIVE_ENTRIES:,}")


def _entries(root: Path, paths: Iterable[PurePosixPath], ignores: Ignores) -> Iterator[_Entry]:
    for path in paths:
        with ExitStack() as stack:
            folder = stack.enter_context(_opened(str(root.resolve()), None))
            try:
                for name in path.parts[:-1]:
                    folder = stack.enter_context(_opened(name, folder))
            except (FileNotFoundError, NotADirectoryError):
                continue
            yield from _walk(path, folder, ignores) if path.parts else _children(path, folder, ignores)


def _walk(path: PurePosixPath, folder: int, ignores: Ignores) -> Iterator[_Entry]:
    if len(path.parts) > limits.PATH_DEPTH:
        raise TransferFailed(f"folders are nested more than {limits.PATH_DEPTH} deep")
    with suppress(FileNotFoundError), _naming(path):
        found = os.stat(path.name, dir_fd=folder, follow_symlinks=False)
        kind = stat.S_IFMT(found.st_mode)
        if kind in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK) and not ignores(str(path), kind == stat.S_IFDIR):
            yield _Entry(path, folder, found)
            if kind == stat.S_IFDIR:
                with _opened(path.name, folder) as inner:
                    yield from _children(path, inner, ignores)


def _children(path: PurePosixPath, folder: int, ignores: Ignores) -> Iterator[_Entry]:
    for name in sorted(os.listdir(folder)):
        yield from _walk(path / name, folder, ignores)


def _add(tar: tarfile.TarFile, entry: _Entry) -> None:
    path, folder, found = entry
    member = tarfile.TarInfo(str(path))
    member.mode = found.st_mode & 0o777
    with _naming(path), ExitStack() as stack:
        file = None
        if stat.S_ISLNK(found.st_mode):
            member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path.name, dir_fd=folder)
        elif stat.S_ISDIR(found.st_mode):
            member.type = tarfile.DIRTYPE
        else:
            file = stack.enter_context(open(os.open(path.name, _NO_LINKS, dir_fd=folder), "rb"))  # noqa: PTH123
            member.size = min(os.fstat(file.fileno()).st_size, found.st_size)
        opened = stack.pop_all()
    with opened:
        tar.addfile(member, file)


@contextmanager
def _opened(name: str, within: int | None) -> Iterator[int]:
    folder = os.open(name, _NO_LINKS | os.O_DIRECTORY, dir_fd=within)
    try:
        yield folder
    finally:
        os.close(folder)


@contextmanager
def _naming(path: PurePosixPath) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise TransferFailed(f"cannot read {str(path)!r}: {(error.strerror or '').lower()}") from None
