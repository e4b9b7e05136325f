"""A backup: one zip file with the ledger, history, uploads, results, logs, and the Constellation's own CA, if any."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO

from constellation.journal.ca_store import TOKEN, USE, CaStore
from constellation.journal.errors import JournalError
from constellation.journal.history.archive import Archive
from constellation.journal.image import Image
from orbit_api.disk.atomic_write import writing_whole
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput

_LEDGER, _HISTORY, _FILES, _CA = "ledger", "history", "files", "ca"
_NAME = re.compile(r"[0-9a-z][0-9a-z.-]*")


def backup_parts(
    ledger: Callable[[], Image],
    history: Iterable[tuple[str, bytes]],
    files: Iterable[tuple[str, IO[bytes]]],
    ca: CaStore | None,
) -> Iterator[bytes]:
    """Yields the zip file in parts. Advancing the iterator blocks."""

    def members() -> Iterator[tuple[str, IO[bytes]]]:
        yield _LEDGER, BytesIO(ledger().to_bytes())
        yield from ((f"{_HISTORY}/{name}", BytesIO(data)) for name, data in history)
        yield from ((f"{_FILES}/{name}", file) for name, file in files)
        for name in ca.names() if ca else ():
            if ca and (value := ca.get(name)) is not None:
                yield f"{_CA}/{name}", BytesIO(value)

    sink = _Sink()
    with zipfile.ZipFile(sink, "w") as archive:  # type: ignore[call-overload]
        for name, content in members():
            with archive.open(name, "w", force_zip64=True) as member:
                while data := content.read(limits.PAGE_BYTES):
                    member.write(data)
                    yield from sink.pages(least_bytes=limits.PAGE_BYTES)
    yield from sink.pages(least_bytes=1)


class Backup:
    """A backup file, verified when it is opened. A backup in format 1 or 2 contains only the ledger."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reading(), path.open("rb") as file:
            self._is_whole = file.read(2) == b"PK"
            if not self._is_whole:
                self.image = Image.from_bytes(path.read_bytes(), path)
                return
            with zipfile.ZipFile(file) as archive:
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(f"{damaged} fails its checksum")
                self.image = Image.from_bytes(archive.read(_LEDGER), path)

    def restore_history(self, archive: Archive) -> None:
        for name, content in self._members(_HISTORY):
            archive.put(name, content.read())

    def restore_ca(self, store: CaStore) -> None:
        """Restores the CA without its tokens, which may have been used up or deleted since the backup."""
        for name, content in self._members(_CA):
            if not name.startswith((TOKEN, USE)):
                store.put(name, content.read())

    def restore_files(self, folder: Path) -> None:
        for name, content in self._members(_FILES):
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with writing_whole(folder / name) as file:
                    shutil.copyfileobj(content, file, limits.MIB)
            except OSError as error:
                raise JournalError(f"cannot write {folder / name}: {error.strerror}") from None

    def _members(self, kind: str) -> Iterator[tuple[str, IO[bytes]]]:
        if not self._is_whole:
            return
        with self._reading(), zipfile.ZipFile(self._path) as archive:
            for member in archive.namelist():
                if _NAME.fullmatch(name := member.removeprefix(f"{kind}/")) and name != member:
                    with archive.open(member) as content:
                        yield name, content

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InvalidInput((error.strerror or "").lower(), source=str(self._path)) from None
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, NotImplementedError) as error:
            raise JournalError(f"{self._path} is damaged, cut short or not an Orbit backup: {error}") from None


class _Sink:
    """A write-only buffer, which zipfile treats as a pipe."""

    def __init__(self) -> None:
        self._data = bytearray()

    def write(self, data: bytes) -> int:
        self._data += data
        return len(data)

    def flush(self) -> None:
        """Does nothing, because `pages` takes the data as it is needed."""

    def pages(self, least_bytes: int) -> Iterator[bytes]:
        while len(self._data) >= least_bytes:
            yield bytes(self._data[: limits.PAGE_BYTES])
            del self._data[: limits.PAGE_BYTES]
