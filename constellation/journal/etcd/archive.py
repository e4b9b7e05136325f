"""History's segments in etcd, under PREFIX/history/, where every process of the Constellation finds them."""

from constellation.journal.errors import Deposed, JournalSilent
from constellation.journal.etcd.client import Etcd, delete, put
from constellation.journal.etcd.election import Election


class EtcdArchive:
    def __init__(self, etcd: Etcd, election: Election, prefix: str) -> None:
        self._etcd = etcd
        self._election = election
        self._prefix = f"{prefix}/history/"

    def names(self) -> list[str]:
        try:
            return [key.removeprefix(self._prefix) for key in self._etcd.keys(self._prefix, f"{self._prefix}\x7f")]
        except JournalSilent as error:
            raise Deposed(str(error)) from None

    def put(self, name: str, data: bytes) -> None:
        self._election.as_leader([put(self._prefix + name, data)])

    def get(self, name: str) -> bytes | None:
        return self._etcd.value(self._prefix + name)

    def delete(self, name: str) -> None:
        self._election.as_leader([delete(key := self._prefix + name, f"{key}\0")])
