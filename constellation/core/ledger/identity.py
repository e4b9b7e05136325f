"""What tells one ledger from another."""

from typing import NamedTuple


class LedgerIdentity(NamedTuple):
    """A restore keeps the `lineage`, by which agents know their runs, and makes a new `id`."""

    name: str = ""
    id: str = ""
    lineage: str = ""
