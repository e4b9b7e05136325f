"""The interface of a journal."""

import secrets
from collections.abc import Sequence
from typing import Protocol

from constellation.core.ledger.commits import Entry
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.journal.image import Image


def new_identity(name: str, lineage: str = "") -> LedgerIdentity:
    return LedgerIdentity(name, secrets.token_hex(8), lineage or secrets.token_hex(8))


class Journal(Protocol):
    head: LedgerIdentity
    epoch: int  # Increases whenever a process becomes the writer.
    is_shared: bool  # Whether another process could become the writer while this one lives.

    @property
    def has_upkeep(self) -> bool:
        """Whether the journal has maintenance that must not wait for the next write. Each `append` does some."""

    def load(self) -> Ledger: ...

    def append(self, entries: Sequence[Entry]) -> None:
        """Blocks until the entries are durable, all or none. Raises Deposed if not leading, even with no entries."""

    def replace(self, image: Image) -> None:
        """Replaces all of the journal's contents, including its head, with a whole image."""
