"""The interface of a journal, and its errors."""

import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Entry, Ledger
from orbit_api.errors import OrbitError

if TYPE_CHECKING:
    from constellation.journal.image import Image

# A journal is marked with the lowest format that reads it rightly, so a release keeps reading one that needs no more.
FIRST_FORMAT, FORMAT_VERSION = 1, 2


class JournalError(OrbitError):
    """The journal cannot be read or written, so the Constellation must not serve."""


class JournalSilent(OrbitError):
    """No member of etcd gave an answer. A write may or may not have been made."""


class Deposed(OrbitError):
    """This process no longer leads, or cannot be sure that it does. Its last write may or may not have been made."""


def new_identity(name: str, lineage: str = "") -> LedgerIdentity:
    return LedgerIdentity(name, secrets.token_hex(8), lineage or secrets.token_hex(8))


class Journal(Protocol):
    head: LedgerIdentity
    epoch: int  # It rises whenever a process becomes the writer.
    is_shared: bool  # Whether another process could become the writer while this one lives.

    def load(self) -> Ledger: ...

    def append(self, entries: Sequence[Entry]) -> None:
        """Blocks until the entries are durable, all or none. Even with none, it raises Deposed if it does not lead."""

    def replace(self, image: "Image") -> None:
        """Makes it hold a whole image, with that one's head, in place of all that it held."""
