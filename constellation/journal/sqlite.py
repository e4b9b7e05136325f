"""The journal in a data directory.

It stores each record's latest value and not the changes that led there. The table is therefore always
its own snapshot, with SQLite's write-ahead log as the only log, and a restart reads live state and no
history. It also never runs an old change through new rules.
"""

import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Entry, Ledger
from constellation.journal.ballast import Ballast
from constellation.journal.errors import JournalError
from constellation.journal.image import Image
from constellation.journal.interface import new_identity
from constellation.journal.migrations import migrated
from constellation.journal.rows import FORMAT_VERSION, RowKey, ledger_of
from orbit_api.disk.atomic_write import sync_folder

_APPLICATION_ID = int.from_bytes(b"ORBT")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE head (
    name TEXT NOT NULL, id TEXT NOT NULL, lineage TEXT NOT NULL, epoch INTEGER NOT NULL, last_index INTEGER NOT NULL
);
CREATE TABLE records (
    position INTEGER PRIMARY KEY, -- Keeps the order of creation, on which first-fit and the queue rest.
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    crc INTEGER NOT NULL,
    UNIQUE (kind, key)
);
"""
_PUT = """
INSERT INTO records (kind, key, value, crc) VALUES {}
ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value, crc = excluded.crc
"""
_DELETE = """
DELETE FROM records WHERE position IN (
    SELECT position FROM (VALUES {}) CROSS JOIN records ON kind = column1 AND key = column2
)
"""
# Each statement gives up the interpreter's lock, and then waits milliseconds for a busy scheduler to hand it back.
_ROWS_AT_ONCE = 4096


class SqliteJournal:
    """Opening it makes this process the directory's only writer, and raises the epoch.

    With `restoring`, the directory must hold no journal, and gets that one once `before_it` has returned.
    """

    is_shared = False

    def __init__(
        self, directory: Path, name: str, restoring: Image | None = None, before_it: Callable[[], None] = lambda: None
    ) -> None:
        self._path = directory / "journal.sqlite"
        # SQLite takes a damaged log for one that a crash cut short, and a missing file for a new one.
        self._mark = directory / "last-index"
        with self._reporting("open"), ExitStack() as stack:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(directory / "lock", thread_local=False, blocking=False))
            except Timeout:
                raise JournalError(f"the data directory {directory} is in use by another process") from None
            if restoring and self._path.exists():
                raise JournalError(f"{directory} already holds a journal; restore into an empty directory")
            if not self._path.exists():
                before_it()
                self._create(restoring or Image(new_identity(name), 0, {}), fresh=not restoring)
            self._ballast = stack.enter_context(closing(Ballast(directory / "ballast")))
            self._db = stack.enter_context(closing(_connect(self._path)))
            self._check(name)
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            with self._db:
                self._db.execute("UPDATE head SET epoch = epoch + 1")
            *head, self.epoch = self._db.execute("SELECT name, id, lineage, epoch FROM head").fetchone()
            self.head = LedgerIdentity(*head)
            self._mark_file = os.open(self._mark, os.O_WRONLY | os.O_CREAT, 0o600)
            stack.callback(os.close, self._mark_file)
            if self._db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                self._migrate()
            self._open = stack.pop_all()

    def load(self) -> Ledger:
        with self._reporting("read"):
            (index,) = self._db.execute("SELECT last_index FROM head").fetchone()
            kinds, value = self._kinds(), itemgetter(1)
            return ledger_of(index, lambda kind: map(value, self._read(kind)) if kind in kinds else (), self._path)

    def append(self, entries: Sequence[Entry]) -> None:
        if entries:
            with self._reporting("write"):
                self._write_with_room(Image.of_changes(self.head, entries))
                os.pwrite(self._mark_file, b"%020d\n" % entries[-1].commit.index, 0)  # It may lag, and never lead.

    def replace(self, image: Image) -> None:
        with self._reporting("write"):
            self._db.execute("UPDATE head SET id = ?", (image.head.id,))  # This begins the transaction.
            self._db.execute("DELETE FROM records")
            _write(self._db, image)
        self.head = image.head

    def close(self) -> None:
        self._open.close()

    def _write_with_room(self, image: Image) -> None:
        try:
            _write(self._db, image)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL or not self._ballast.drop():
                raise
            self._write_with_room(image)
        else:
            self._ballast.take()

    def _create(self, image: Image, *, fresh: bool) -> None:
        """It appears whole or not at all, so that an empty file is always damage and never a fresh start."""
        if fresh and (reached := self._marked_index()):
            raise JournalError(f"{self._path} is missing, and had reached index {reached}; restore a backup")
        draft = self._path.with_suffix(".new")
        for leftover in (draft, self._mark, self._path.with_suffix(".sqlite-wal")):
            leftover.unlink(missing_ok=True)
        with closing(_connect(draft)) as db:
            db.executescript(_SCHEMA)
            db.execute("INSERT INTO head VALUES (?, ?, ?, 0, 0)", image.head)
            _write(db, image)
        draft.rename(self._path)
        sync_folder(self._path.parent)

    def _migrate(self) -> None:
        """In one transaction, so that a crash leaves the old format whole."""
        (index,) = self._db.execute("SELECT last_index FROM head").fetchone()
        rows = {RowKey(kind, key): value for kind in self._kinds() for key, value in self._read(kind)}
        image = Image(self.head, index, migrated(rows, self._path))
        self._db.execute("DELETE FROM records")  # This begins the transaction.
        self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        _write(self._db, image)

    def _marked_index(self) -> int:
        mark = self._mark.read_bytes().strip() if self._mark.exists() else b""
        return int(mark) if mark.isdigit() and len(mark) == 20 else 0

    def _check(self, name: str) -> None:
        def one(query: str) -> Any:
            return (self._db.execute(query).fetchone() or [None])[0]

        if one("PRAGMA application_id") != _APPLICATION_ID:
            raise JournalError(f"{self._path} is empty, damaged or not an Orbit journal")
        if (version := one("PRAGMA user_version")) > FORMAT_VERSION:
            raise JournalError(
                f"{self._path} has format {version}, and this Orbit reads up to {FORMAT_VERSION}; upgrade Orbit"
            )
        if (verdict := one("PRAGMA quick_check(1)")) != "ok":
            raise JournalError(f"{self._path} is damaged: {verdict}")
        if (owner := one("SELECT name FROM head")) != name:
            raise JournalError(f"{self._path} belongs to Constellation {owner}, not to {name}")
        if (index := one("SELECT last_index FROM head")) < (reached := self._marked_index()):
            raise JournalError(
                f"{self._path} is damaged: it ends at index {index}, and had reached {reached}; "
                f"restore a backup, or delete {self._mark} to go on without those changes"
            )

    def _kinds(self) -> set[str]:
        return {kind for (kind,) in self._db.execute("SELECT DISTINCT kind FROM records NOT INDEXED")}

    def _read(self, kind: str) -> Iterator[tuple[str, bytes]]:
        query = "SELECT key, value, crc FROM records NOT INDEXED WHERE kind = ? ORDER BY position"
        for key, value, crc in self._db.execute(query, (kind,)):
            if not isinstance(value, bytes) or zlib.crc32(value) != crc:
                raise JournalError(f"{self._path} is damaged: {kind} {key} fails its checksum")
            yield key, value

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise JournalError(f"cannot {action} the journal {self._path}: {error}") from None


def _connect(path: Path) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < (3, 24):  # For ON CONFLICT.
        raise JournalError(f"a data directory needs SQLite 3.24 or later, and Python has {sqlite3.sqlite_version}")
    db = sqlite3.connect(path, check_same_thread=False)
    db.execute("PRAGMA temp_store = MEMORY")  # The data directory may be the only place that can be written.
    return db


def _write(db: sqlite3.Connection, image: Image) -> None:
    with db:
        _execute_for_all(db, _DELETE, list(image.deleted))
        _execute_for_all(db, _PUT, [(*row, value, zlib.crc32(value)) for row, value in image.rows.items()])
        db.execute("UPDATE head SET last_index = ?", (image.index,))


def _execute_for_all(db: sqlite3.Connection, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
    """In runs whose lengths are powers of two, so that a few prepared statements serve for any number."""
    done = 0
    while left := len(rows) - done:
        allowed = db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) // len(rows[0])  # 999 variables before 3.32.
        count = 1 << min(left, allowed, _ROWS_AT_ONCE).bit_length() - 1
        places = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * count)
        db.execute(statement.format(places), list(chain.from_iterable(rows[done : done + count])))
        done += count
