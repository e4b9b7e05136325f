"""What this client remembers between runs: the Constellations that it saw, and where each Mission went."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from orbit_api.client.connections.addresses import External
from orbit_api.client.submit.state.migrations import FROM_FORMAT_1
from orbit_api.model.keys import MissionKey
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives.errors import OrbitError
from orbit_api.primitives.frozen import Labels

FORMAT_VERSION = 3
_SCHEMA = f"""
PRAGMA synchronous = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS constellations (
    plane TEXT NOT NULL, name TEXT NOT NULL, address TEXT NOT NULL, PRIMARY KEY (plane, address)
);
CREATE TABLE IF NOT EXISTS labels (
    plane TEXT NOT NULL, id TEXT NOT NULL, labels TEXT NOT NULL, PRIMARY KEY (plane, id)
);
CREATE TABLE IF NOT EXISTS submissions (
    team TEXT NOT NULL, mission TEXT NOT NULL, planes TEXT NOT NULL, name TEXT NOT NULL, address TEXT NOT NULL,
    request_id TEXT PRIMARY KEY, only_if_fits INTEGER NOT NULL, landed INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS by_mission ON submissions (team, mission);
{FROM_FORMAT_1}
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Endpoint(NamedTuple):
    """A cluster's name and address. The name is empty until the client has learned it."""

    name: str
    address: str

    @property
    def external(self) -> External | None:
        return External.parse(self.address)

    @property
    def flags(self) -> tuple[str, str]:
        """The words that choose this cluster on a command line."""
        if external := self.external:
            return "--kube-context" if external.kind is WorkInterface.KUBERNETES else "--slurm", external.name
        return "--constellation", self.address

    def __str__(self) -> str:
        if external := self.external:
            return f"{self.name or external.name} ({external.kind.capitalize()})"
        return f"{self.name} ({self.address})" if self.name and self.address else self.name or self.address


class SentRequest(NamedTuple):
    """A request that was or may have been sent. `landed` means that the Mission is known to be in that cluster."""

    mission: MissionKey
    endpoint: Endpoint
    request_id: str
    only_if_fits: bool
    landed: bool = False


class ClientStateError(OrbitError):
    pass


class ClientState:
    """The client's saved state. One user may work with several fleets, so entries are kept by plane.

    A submission also belongs to this fleet if it went to one of the `addresses` that a caller passes. With `dry_run`,
    changes go to a copy in memory. With `is_blank`, the state starts empty and is only in memory.
    """

    def __init__(
        self, directory: Path | None, planes: Sequence[str], *, dry_run: bool = False, is_blank: bool = False
    ) -> None:
        self._dry_run = dry_run
        self._is_blank = is_blank
        self._path = (directory or user_state_path("orbit")) / "client.sqlite"
        self._planes = planes
        self._db: sqlite3.Connection | None = None

    def exists(self) -> bool:
        return self._path.exists()

    def endpoints(self) -> list[Endpoint]:
        with self._transaction() as db:
            query = "SELECT name, address FROM constellations WHERE plane = ? ORDER BY name"
            rows = (row for plane in self._planes for row in db.execute(query, (plane,)))
            return list({row[1]: Endpoint(*row) for row in rows}.values())

    def remember(self, endpoints: Collection[Endpoint], gone: Collection[Endpoint] = ()) -> None:
        with self._transaction() as db:
            for plane in self._planes:
                rows = [(plane, *each) for each in endpoints]
                db.executemany("REPLACE INTO constellations VALUES (?, ?, ?)", rows)
                db.executemany(
                    "DELETE FROM constellations WHERE plane = ? AND address = ?",
                    [(plane, each.address) for each in gone],
                )

    def labels(self) -> dict[str, Labels]:
        """The labels that planes last gave for Kubernetes and Slurm clusters, by cluster id."""
        with self._transaction() as db:
            query = "SELECT id, labels FROM labels WHERE plane = ?"
            return {row[0]: Labels(json.loads(row[1])) for plane in self._planes for row in db.execute(query, (plane,))}

    def remember_labels(self, labels: Mapping[str, Labels]) -> None:
        with self._transaction() as db:
            rows = ((plane, key, json.dumps(dict(each))) for plane in self._planes for key, each in labels.items())
            db.executemany("REPLACE INTO labels VALUES (?, ?, ?)", rows)

    def sent_requests(
        self, missions: Iterable[MissionKey], addresses: Collection[str]
    ) -> dict[MissionKey, SentRequest]:
        with self._transaction() as db:
            return {key: found for key in missions if (found := self._find(db, key, addresses))}

    def claim(self, sent_requests: Iterable[SentRequest], addresses: Collection[str]) -> list[SentRequest]:
        """Records each request before it is sent.

        If another process recorded one first, returns that record instead.
        """
        claimed = []
        with self._transaction() as db:
            for sent in sent_requests:
                standing = self._find(db, sent.mission, addresses)
                if standing is None:
                    row = (*sent.mission, " ".join(self._planes), *sent.endpoint, *sent[2:])
                    db.execute("INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
                claimed.append(standing or sent)
        return claimed

    def settle(self, landed: Iterable[SentRequest], dropped: Iterable[SentRequest]) -> None:
        with self._transaction() as db:
            db.executemany("UPDATE submissions SET landed = 1 WHERE request_id = ?", [(e.request_id,) for e in landed])
            db.executemany("DELETE FROM submissions WHERE request_id = ?", [(each.request_id,) for each in dropped])

    def forget(self, mission: MissionKey, endpoint: Endpoint) -> None:
        sent_requests = self.sent_requests([mission], [endpoint.address]).values()
        self.settle(landed=[], dropped=[each for each in sent_requests if each.endpoint.name == endpoint.name])

    def close(self) -> None:
        if self._db:
            self._db.close()

    def _find(self, db: sqlite3.Connection, mission: MissionKey, addresses: Collection[str]) -> SentRequest | None:
        query = """SELECT planes, name, address, request_id, only_if_fits, landed FROM submissions
            WHERE team = ? AND mission = ?"""
        for planes, name, address, request_id, only_if_fits, landed in db.execute(query, mission).fetchall():
            if address in addresses or set(planes.split()) & set(self._planes):
                return SentRequest(mission, Endpoint(name, address), request_id, bool(only_if_fits), bool(landed))
        return None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._db = self._db or self._open()
            with self._db as db:
                db.execute("BEGIN IMMEDIATE")
                yield db
        except (OSError, sqlite3.Error) as error:
            raise ClientStateError(f"cannot keep notes in {self._path}: {error}; choose a --state-dir") from None

    def _open(self) -> sqlite3.Connection:
        if not self._is_blank:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(":memory:" if self._is_blank else self._path, timeout=30, isolation_level=None)
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise ClientStateError(f"{self._path} was written by a newer Orbit")
        if version < FORMAT_VERSION:
            db.executescript(_SCHEMA)
        if self._dry_run:
            with closing(db) as stored:
                stored.backup(db := sqlite3.connect(":memory:", isolation_level=None))
        return db
