"""A `CaStore` in etcd, under PREFIX/enrolment/. Standbys write to it too, as when a certificate is revoked there."""

from constellation.journal.etcd.client import Etcd, delete, put


class EtcdCaStore:
    def __init__(self, etcd: Etcd, prefix: str) -> None:
        self._etcd = etcd
        self._prefix = f"{prefix}/enrolment/"

    def names(self) -> list[str]:
        return [each.removeprefix(self._prefix) for each in self._etcd.keys(self._prefix, self._prefix + "\x7f")]

    def get(self, name: str) -> bytes | None:
        return self._etcd.value(self._prefix + name)

    def put(self, name: str, value: bytes) -> None:
        self._etcd.call("kv/put", **put(self._prefix + name, value)["request_put"])

    def put_if_absent(self, name: str, value: bytes) -> None:
        self._etcd.transact(self._prefix + name, 0, [put(self._prefix + name, value)])

    def delete(self, name: str) -> None:
        self._etcd.call("kv/deleterange", **delete(key := self._prefix + name, f"{key}\0")["request_delete_range"])
