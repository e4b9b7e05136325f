"""The ledger in etcd, as a numbered sequence of images, each split into parts that fit in a request.

Keys have the form PREFIX/journal/NUMBER/EPOCH/PART-of-PARTS.

An image counts once all of its parts are written. An image that a deposed leader left unfinished can never be finished,
and the next leader writes that number under its own epoch. No key is ever written with two values, so a repeated or
late request does no harm.

From time to time the ledger as of some NUMBER is encoded in the background, and stored between later writes as
PREFIX/journal/NUMBER/whole-EPOCH/PART-of-PARTS. That sorts after the images that it replaces, which are then deleted.
"""

import itertools
import math
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import structlog

from constellation.core.ledger.commits import Entry
from constellation.core.ledger.ledger import Ledger
from constellation.journal.compaction import Compaction
from constellation.journal.errors import JournalError, JournalSilent
from constellation.journal.etcd.archive import EtcdArchive
from constellation.journal.etcd.ca_store import EtcdCaStore
from constellation.journal.etcd.client import PART_BYTES, Etcd, delete, put
from constellation.journal.etcd.election import Election
from constellation.journal.growth import Growth
from constellation.journal.image import Image
from constellation.journal.interface import new_identity

_KEY = re.compile(r"/([0-9]{20})/(?:whole-)?[0-9]+/[0-9]+-of-([0-9]+)$")
log = structlog.get_logger()


class EtcdJournal:
    is_shared = True

    def __init__(self, etcd: Etcd, name: str, address: str, serves_tls: bool | None = None) -> None:
        self._etcd = etcd
        self._prefix = f"/orbit/{name}/journal"
        self._serves_tls = serves_tls
        self._tls_key = f"/orbit/{name}/tls"  # This key exists once a process has led with TLS.
        self._end = f"{self._prefix}/\x7f"
        self._source = f"the journal in etcd under /orbit/{name}"
        self.election = Election(etcd, f"/orbit/{name}", address)
        self.archive = EtcdArchive(etcd, self.election, f"/orbit/{name}")
        self.ca_store = EtcdCaStore(etcd, f"/orbit/{name}")
        self.head = new_identity(name)
        self.epoch = 0
        self._copy: Image | None = None  # The whole journal, decoded, so that a takeover need not read it.
        self._number = 0  # The number of the last image.
        self._growth, self._whole_revision = Growth(), 0
        self._compaction: Compaction | None = None
        self._upkeep: deque[Callable[[], object]] = deque()  # The requests that will store an encoded compaction.

    def try_to_lead(self, restoring: Image | None = None, before_it: Callable[[], None] = lambda: None) -> bool:
        """Catches up with the leader, and takes its place if there is none. Raises JournalSilent or Deposed."""
        self._abandon_compaction()
        self._check_tls()
        self._catch_up()
        if not self.election.campaign():
            return False
        self.epoch = self.election.epoch
        self._check_tls()
        if self._serves_tls:
            self.election.as_leader([put(self._tls_key, b"")])
        self._catch_up()
        if self._copy and restoring:
            raise JournalError(f"{self._source} already exists; delete its keys, or restore into another etcd")
        if not self._copy:
            if self._etcd.has_any(self._key(2), self._end):
                raise JournalError(f"{self._source} is damaged: its whole image is missing")
            if not restoring:
                log.warning("etcd holds no journal of this name, so a new one is started", name=self.head.name)
            before_it()
            self._write_whole(restoring or Image(self.head, 0))
        elif self._copy.was_migrated:
            self._write_whole(self._copy)
        return True

    def load(self) -> Ledger:
        return self._current.load(self._source)

    def append(self, entries: Sequence[Entry]) -> None:
        if entries:
            changes = Image.of_changes(self.head, entries)
            self._write(changes)
            self._current.add(changes)
        else:
            self.election.as_leader([])
        self._compact()

    @property
    def has_upkeep(self) -> bool:
        return bool(self._upkeep)

    def replace(self, image: Image) -> None:
        self._write_whole(image)

    def _check_tls(self) -> None:
        """Refuses plaintext if the Constellation uses TLS, because after a takeover the process would admit anyone."""
        if self._serves_tls is False and self._etcd.has_any(self._tls_key, f"{self._tls_key}\0"):
            raise JournalError(
                f"Constellation {self.head.name} is served with TLS, so this process needs --certs too; "
                f"to give up TLS, stop its processes and run `etcdctl del {self._tls_key}`"
            )

    @property
    def _current(self) -> Image:
        if self._copy is None:
            raise RuntimeError("the journal is used before it has led")
        return self._copy

    def _write(self, image: Image) -> None:
        data = image.to_bytes()
        for request in self._puts(f"{self._key(self._number + 1)}/{self.epoch}", data):
            request()
        self._number += 1
        self._growth.note(image, len(data))

    def _write_whole(self, image: Image) -> None:
        self._abandon_compaction()
        self._write(image)
        self._copy, self.head, image.was_migrated = image, image.head, False
        self._delete_before(self._key(self._number))

    def _compact(self) -> None:
        """Makes one of a compaction's requests, or all if the next is already due. That bounds the journal's length."""
        if self._growth.is_due and not (self._compaction or self._upkeep):
            self._compaction = Compaction(self._current, self._number)
            self._growth.start_from(self._current)
        is_late = self._growth.is_due
        if (compaction := self._compaction) and (data := compaction.data(None if is_late else 0)):
            self._compaction, self._growth.whole_bytes = None, len(data)
            key = f"{self._key(compaction.position)}/whole-{self.epoch}"
            self._upkeep = deque([*self._puts(key, data), partial(self._delete_before, key)])
        while self._upkeep:
            self._upkeep.popleft()()
            if not is_late:
                break

    def _abandon_compaction(self) -> None:
        if self._compaction:
            self._compaction.abandon()
        self._compaction, self._upkeep = None, deque()

    def _puts(self, key: str, data: bytes) -> Iterator[Callable[[], object]]:
        def store(part: int) -> None:
            value = data[part * PART_BYTES : (part + 1) * PART_BYTES]
            self.election.as_leader([put(f"{key}/{part:06}-of-{parts}", value)])

        parts = math.ceil(len(data) / PART_BYTES)
        return (partial(store, part) for part in range(parts))

    def _delete_before(self, key: str) -> None:
        earlier, self._whole_revision = self._whole_revision, self.election.as_leader([delete(self._key(0), key)])
        # etcd keeps deleted keys until a compaction, which lags so that a standby can finish reading.
        with suppress(JournalSilent):
            if earlier:
                self._etcd.call("kv/compaction", revision=earlier)

    def _catch_up(self) -> None:
        for number, data in self._images_from(self._number + 1):
            image = Image.from_bytes(data, self._source, self._copy)
            self._growth.note(image, len(data))
            if image.whole:
                self._copy, self.head = image, image.head
            elif self._copy and number == self._number + 1 and image.head == self.head:
                self._copy.add(image)
            else:
                raise JournalError(f"{self._source} is damaged: write {number - 1} is missing")
            self._number = number
        if self._copy and not self._etcd.has_any(self._key(self._number), self._end):
            raise JournalError(
                f"{self._source} has been deleted or has gone back in time; restore or check it, and restart"
            )

    def _images_from(self, number: int) -> Iterator[tuple[int, bytes]]:
        items = self._etcd.items(self._key(number), self._end)
        for _, group in itertools.groupby(items, key=lambda item: item.key.rpartition("/")[0]):
            parts = list(group)
            if not (key := _KEY.search(parts[0].key)):
                raise JournalError(f"{self._source} is damaged: {parts[0].key!r} is not one of its keys")
            if len(parts) == int(key[2]):
                yield int(key[1]), b"".join(part.value for part in parts)

    def _key(self, number: int) -> str:
        return f"{self._prefix}/{number:020}"
