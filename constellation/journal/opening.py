"""Opens the journal in etcd, which is an extra, and restores a backup into either kind of journal."""

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from constellation.core.changes.holds import MarkUnaccounted
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.journal.errors import JournalError
from constellation.journal.image import Image
from constellation.journal.interface import Journal, new_identity
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives.address import is_loopback
from orbit_api.primitives.errors import InvalidInput, OrbitError

if TYPE_CHECKING:
    from constellation.journal.etcd.journal import EtcdJournal


def open_etcd(
    members: Sequence[str],
    certs: Path | None,
    name: str,
    address: str,
    *,
    insecure: bool,
    serves_tls: bool | None = None,
) -> "EtcdJournal":
    """`address` is where this process serves, and `serves_tls` whether it uses TLS.

    Both are unset if it does not serve.
    """
    try:
        from constellation.journal.etcd.client import Etcd
        from constellation.journal.etcd.journal import EtcdJournal
    except ModuleNotFoundError:
        raise OrbitError(
            "--etcd needs the etcd extra; pip install the wheel, or '.' in a clone, with [etcd] after it"
        ) from None
    if certs:
        Certs(certs)
    elif not insecure and (remote := next((each for each in members if not is_loopback(each)), None)):
        raise InvalidInput(f"{remote} is not loopback; give --etcd-certs for TLS, or --insecure", "--etcd")
    return EtcdJournal(Etcd(members, certs), name, address, serves_tls)


def restored(head: LedgerIdentity, ledger: Ledger) -> Image:
    """Returns an image of the ledger under a new id, with its placed jobs marked as unaccounted for.

    The index jumps to the time in microseconds, which is past any index that the original or an earlier restore has
    reached. So no run is mistaken for another, and an agent can tell which restore came last.
    """
    ledger.state.now_s = (now_ns := time.time_ns()) / 1e9
    ledger.propose(MarkUnaccounted())
    index = max(ledger.index + 1, now_ns // 1000)
    return Image.of_records(new_identity(head.name, head.lineage), index, ledger.records())


def restore_in_place(journal: Journal) -> Ledger:
    journal.replace(restored(journal.head, journal.load()))
    return journal.load()


def restore_into(journal: "EtcdJournal", image: Image, with_it: Callable[[], None] = lambda: None) -> None:
    """Restores into etcd. `with_it` is called once etcd is known to hold no journal, before the image is written."""
    from constellation.journal.etcd.lease import keep_lease

    async def write() -> bool:
        renewing = asyncio.create_task(keep_lease(journal.election))  # Writing a large image takes longer than a lease.
        try:
            return await asyncio.to_thread(journal.try_to_lead, image, with_it)
        finally:
            renewing.cancel()

    try:
        if not asyncio.run(write()):
            raise JournalError(f"a process is serving {image.head.name} from this etcd; stop it first")
    finally:
        journal.election.resign()
