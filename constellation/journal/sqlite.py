"""The journal in a data directory.

It holds one whole image, followed by an image of the changes in each write. Images hold records' values, so a restart
never runs an old change through new rules. From time to time a new whole image is encoded in the background, and then
replaces the earlier images.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from constellation.core.ledger.commits import Entry
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.journal import migrations
from constellation.journal.ballast import Ballast
from constellation.journal.compaction import Compaction
from constellation.journal.errors import JournalError
from constellation.journal.growth import Growth
from constellation.journal.image import FORMAT_VERSION, Image, check_format, reading
from constellation.journal.interface import new_identity
from orbit_api.disk.atomic_write import sync_folder
from orbit_api.model.secrets import Secret

_APPLICATION_ID = int.from_bytes(b"ORBT")
_HEAD = """CREATE TABLE head (
    name TEXT NOT NULL, id TEXT NOT NULL, lineage TEXT NOT NULL, epoch INTEGER NOT NULL, last_index INTEGER NOT NULL
)"""
_IMAGES = "CREATE TABLE images (position INTEGER PRIMARY KEY, data BLOB NOT NULL)"
_IDLE_PATIENCE_S = 0.01  # How long an empty write waits for a compaction. A real write may arrive meanwhile.


class SqliteJournal:
    """Opening the journal makes this process the directory's only writer, and increases the epoch.

    With `restoring`, the directory must hold no journal. That image is written after `before_it` has returned.
    """

    is_shared = False

    def __init__(
        self, directory: Path, name: str, restoring: Image | None = None, before_it: Callable[[], None] = lambda: None
    ) -> None:
        self._path = directory / "journal.sqlite"
        # This file reveals lost writes: SQLite treats a damaged log as cut short by a crash, and a missing file as new.
        self._mark = directory / "last-index"
        self._image: Image | None = None  # The whole journal. Its records are shared with the ledger.
        self._position, self._growth = 0, Growth()
        self._compaction: Compaction | None = None
        self._has_old_secrets = self._lacked_room = False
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
                self._create(restoring or Image(new_identity(name), 0), fresh=not restoring)
            self._ballast = stack.enter_context(closing(Ballast(directory / "ballast")))
            self._db = stack.enter_context(closing(_connect(self._path)))
            self._check(name)
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
            with self._db:
                self._db.execute("UPDATE head SET epoch = epoch + 1")
            *head, self.epoch = self._db.execute("SELECT name, id, lineage, epoch FROM head").fetchone()
            self.head = LedgerIdentity(*head)
            self._mark_file = os.open(self._mark, os.O_WRONLY | os.O_CREAT, 0o600)
            stack.callback(os.close, self._mark_file)
            stack.callback(self._abandon_compaction)
            if self._db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                self._migrate()
            self._open = stack.pop_all()

    def load(self) -> Ledger:
        return self._read().load(self._path)

    def append(self, entries: Sequence[Entry]) -> None:
        if not entries:
            with self._reporting("write"):
                self._compact(self._image or self._read(), _IDLE_PATIENCE_S)
            return
        image, changes = self._image or self._read(), Image.of_changes(self.head, entries)
        with self._reporting("write"):
            self._write_with_room(data := changes.to_bytes(), changes.index)
            # The mark may lag the journal, but never leads it.
            os.pwrite(self._mark_file, b"%020d\n" % changes.index, 0)
            self._add(image, changes)
            self._growth.note(changes, len(data))
            self._compact(image, 0)

    def replace(self, image: Image) -> None:
        with self._reporting("write"), self._db:
            self._db.execute("UPDATE head SET id = ?", (image.head.id,))
            self._db.execute("DELETE FROM images")
            _insert(self._db, 1, image.to_bytes(), image.index)
        self.head, self._image = image.head, None
        self._abandon_compaction()

    @property
    def has_upkeep(self) -> bool:
        return self._has_old_secrets or bool(self._compaction and self._compaction.drops_secrets)

    def close(self) -> None:
        with self._open, suppress(JournalError):
            while self.has_upkeep:
                self.append(())

    def _read(self) -> Image:
        self._abandon_compaction()
        image = None
        with self._reporting("read"):
            for position, data in self._db.execute("SELECT position, CAST(data AS BLOB) FROM images ORDER BY position"):
                following = Image.from_bytes(data, self._path, image)
                if following.whole == bool(image) or (image and position != self._position + 1):
                    raise JournalError(f"{self._path} is damaged: the write before {position} is missing")
                if image:
                    self._add(image, following)
                image, self._position = image or following, position
                self._growth.note(following, len(data))
            if not image or (image.index,) != self._db.execute("SELECT last_index FROM head").fetchone():
                raise JournalError(f"{self._path} is damaged: its last write is missing")
        self._image = image
        return image

    def _add(self, image: Image, changes: Image) -> None:
        self._has_old_secrets |= not image.tables[Secret].keys().isdisjoint(changes.keys_of(Secret))
        image.add(changes)

    def _write_with_room(self, data: bytes, index: int) -> None:
        try:
            with self._db:
                _insert(self._db, self._position + 1, data, index)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL or not self._ballast.drop():
                raise
            self._write_with_room(data, index)
        else:
            self._position += 1
            self._ballast.take()

    def _compact(self, image: Image, patience_s: float) -> None:
        """Starts a compaction if one is due, and stores it once it is ready.

        A changed Secret starts one at once, to wipe the old value from the files. On a full disk, the wipe waits for
        more writes. Writes wait only if the next compaction is already due, which bounds the journal's length.
        """
        if not self._compaction and (self._growth.is_due or self._has_old_secrets):
            drops_secrets = self._has_old_secrets or self._lacked_room
            self._compaction = Compaction(image, self._position, drops_secrets=drops_secrets)
            self._growth.start_from(image)
            self._has_old_secrets = False
        if not (compaction := self._compaction):
            return
        if (data := compaction.data(None if self._growth.is_due else patience_s)) is None:
            return
        self._compaction = None
        try:
            with self._db:
                self._db.execute("DELETE FROM images WHERE position <= ?", (compaction.position,))
                self._db.execute("INSERT INTO images VALUES (?, ?)", (compaction.position, data))
            self._growth.whole_bytes, self._lacked_room = len(data), False
            if compaction.drops_secrets:
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.OperationalError as error:
            self._lacked_room = compaction.drops_secrets
            if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                raise

    def _abandon_compaction(self) -> None:
        if compaction := self._compaction:
            compaction.abandon()
            self._compaction = None

    def _create(self, image: Image, *, fresh: bool) -> None:
        """Creates the journal atomically, so that an empty file always means damage and never a fresh start."""
        if fresh and (reached := self._marked_index()):
            raise JournalError(f"{self._path} is missing, and had reached index {reached}; restore a backup")
        draft = self._path.with_suffix(".new")
        for leftover in (draft, self._mark, self._path.with_suffix(".sqlite-wal")):
            leftover.unlink(missing_ok=True)
        with closing(_connect(draft)) as db, db:
            db.executescript(f"PRAGMA application_id = {_APPLICATION_ID}; {_HEAD}")
            db.execute("INSERT INTO head VALUES (?, ?, ?, 0, 0)", image.head)
            _begin_with(db, image)
        draft.rename(self._path)
        sync_folder(self._path.parent)

    def _migrate(self) -> None:
        """Upgrades the format in one transaction, so that a crash leaves the old format intact."""
        (index,) = self._db.execute("SELECT last_index FROM head").fetchone()
        with self._db, reading(self._path):
            self._db.execute("BEGIN")
            _begin_with(self._db, Image.migrated(self.head, index, True, migrations.take_rows(self._db, self._path)))

    def _marked_index(self) -> int:
        mark = self._mark.read_bytes().strip() if self._mark.exists() else b""
        return int(mark) if mark.isdigit() and len(mark) == 20 else 0

    def _check(self, name: str) -> None:
        def one(query: str) -> Any:
            return (self._db.execute(query).fetchone() or [None])[0]

        if one("PRAGMA application_id") != _APPLICATION_ID:
            raise JournalError(f"{self._path} is empty, damaged or not an Orbit journal")
        check_format(one("PRAGMA user_version"), self._path)
        if (verdict := one("PRAGMA quick_check(1)")) != "ok":
            raise JournalError(f"{self._path} is damaged: {verdict}")
        if (owner := one("SELECT name FROM head")) != name:
            raise JournalError(f"{self._path} belongs to Constellation {owner}, not to {name}")
        if (index := one("SELECT last_index FROM head")) < (reached := self._marked_index()):
            raise JournalError(
                f"{self._path} is damaged: it ends at index {index}, and had reached {reached}; "
                f"restore a backup, or delete {self._mark} to go on without those changes"
            )

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise JournalError(f"cannot {action} the journal {self._path}: {error}") from None


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    db.execute("PRAGMA temp_store = MEMORY")  # The data directory may be the only place that can be written.
    return db


def _begin_with(db: sqlite3.Connection, image: Image) -> None:
    db.execute(_IMAGES)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    _insert(db, 1, image.to_bytes(), image.index)


def _insert(db: sqlite3.Connection, position: int, data: bytes, index: int) -> None:
    db.execute("INSERT INTO images VALUES (?, ?)", (position, data))
    db.execute("UPDATE head SET last_index = ?", (index,))
