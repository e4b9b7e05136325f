"""Opens the journal in etcd, which is an extra, and restores a backup into either kind of journal."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from constellation.journal.base import JournalError
from constellation.journal.image import Image
from orbit_api.address import is_loopback
from orbit_api.errors import InvalidInput, OrbitError
from orbit_api.transport.tls.certs import Certs

if TYPE_CHECKING:
    from constellation.journal.etcd.journal import EtcdJournal


def open_etcd(members: Sequence[str], certs: Path | None, name: str, address: str, *, insecure: bool) -> "EtcdJournal":
    """`address` is where this process serves, if it does."""
    try:
        from constellation.journal.etcd.client import Etcd
        from constellation.journal.etcd.journal import EtcdJournal
    except ModuleNotFoundError:
        raise OrbitError("--etcd needs the etcd extra; in a clone, run: pip install '.[etcd]'") from None
    if certs:
        Certs(certs)
    elif not insecure and (remote := next((each for each in members if not is_loopback(each)), None)):
        raise InvalidInput(f"{remote} is not loopback; give --etcd-certs for TLS, or --insecure", "--etcd")
    return EtcdJournal(Etcd(members, certs), name, address)


def read_backup(path: Path) -> Image:
    """Checked in full, and with a new id."""
    try:
        image = Image.from_bytes(path.read_bytes(), path)
    except OSError as error:
        raise InvalidInput((error.strerror or "").lower(), source=str(path)) from None
    image.load(path)
    return image.restored()


def restore_into(journal: "EtcdJournal", image: Image) -> None:
    try:
        if not journal.try_to_lead(restoring=image):
            raise JournalError(f"a process is serving {image.head.name} from this etcd; stop it first")
    finally:
        journal.election.resign()
