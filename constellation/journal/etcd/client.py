"""The few etcd calls that Orbit makes, through whichever member answers."""

import base64
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import requests
from etcd3gw.client import Etcd3Client
from etcd3gw.exceptions import Etcd3Exception

from constellation.journal.errors import JournalError, JournalSilent
from orbit_api.net.tls.certs import CA_FILE, CERTIFICATE_FILE, KEY_FILE
from orbit_api.primitives import limits

# etcd limits a request to 1.5 MiB and 128 operations. No transaction here has more than one part or two operations.
PART_BYTES = 512 * limits.KIB
_PAGE_BYTES = 3 * limits.MIB  # The gateway of etcd 3.4.16 passes no reply above 4 MiB.
_SAFE_KEYS, _MOST_KEYS = _PAGE_BYTES // PART_BYTES, 512
_NAMES_A_PAGE = 4000
_TIMEOUT_S = 1.5
_READ_TIMEOUT_S = 10.0  # For a full page.
_LASTING_FAULTS = ("database space exceeded", "too large", "permission denied", "user name is empty", "corrupt")
# Error messages from a misconfigured member, and what they mean. Another member may still work.
_REFUSALS = {
    "page not found": "its JSON gateway is off; start etcd with --enable-grpc-gateway=true",
    "CommonName": "with etcd's users on, its JSON gateway refuses a client certificate that has a CN",
    "HTTP request to an HTTPS": "it speaks TLS; give --etcd-certs",
}
_TLS_FAULTS = {
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not for that host, has expired, or is from no CA in ca.crt",
    "_ALERT_": "it refuses the certificate in --etcd-certs",
}


class _ReplyTooLarge(JournalError):
    pass


class KeyValue(NamedTuple):
    key: str
    value: bytes
    created: int
    lease: int


class Etcd:
    def __init__(self, addresses: Sequence[str], certs: Path | None) -> None:
        self.addresses = addresses
        self._certs = certs
        self._current = 0
        self._threads = threading.local()  # A requests session is not thread-safe.

    def call(self, path: str, timeout_s: float = _TIMEOUT_S, **body: Any) -> Any:
        """Makes a call, trying each member once. Every call that Orbit makes is safe to repeat."""
        causes, refusals = [], 0
        for _ in self.addresses:
            position = self._current
            client = self._client(position)
            client.timeout = timeout_s
            try:
                return client.post(client.get_url(path), json=body)
            except (Etcd3Exception, OSError) as error:
                said = f"{error} {getattr(error, 'detail_text', '')}".strip()
            if "larger than max" in said:
                raise _ReplyTooLarge(f"etcd refuses the journal: {said[-200:]}")
            if fault := next((each for each in _LASTING_FAULTS if each in said), None):
                raise JournalError(f"etcd refuses the journal: {fault}")
            meant = next((cause for words, cause in (_REFUSALS | _TLS_FAULTS).items() if words in said), said[-200:])
            refusals += meant in _REFUSALS.values()
            causes.append(f"{self.addresses[position]}: {meant}")
            self._current = (position + 1) % len(self.addresses)
        if refusals == len(causes):
            raise JournalError(f"etcd refuses the journal ({'; '.join(causes)})")
        raise JournalSilent(f"etcd {'cannot be used' if refusals else 'did not answer'} ({'; '.join(causes)})")

    def items(self, start: str, end: str) -> Iterator[KeyValue]:
        """Yields the items from `start` up to but excluding `end`, in order and all at one revision.

        etcd pages only by count. So each page asks for as many keys as would fill it at the previous page's sizes, and
        a page that is too large is requested again with a count that is safe at any size.
        """
        count = self.call("kv/range", key=_text(start), range_end=_text(end), count_only=True)
        revision, more, keys = count["header"]["revision"], "count" in count, _SAFE_KEYS
        while more:
            span = {"key": _text(start), "range_end": _text(end), "limit": keys, "revision": revision}
            try:
                page = self.call(
                    "kv/range", _READ_TIMEOUT_S if int(count["count"]) > limits.PROCESSES else _TIMEOUT_S, **span
                )
            except _ReplyTooLarge:
                if keys == _SAFE_KEYS:
                    raise
                keys = _SAFE_KEYS
                continue
            yield from (items := list(map(key_value_of, page.get("kvs", ()))))
            start, more = f"{items[-1].key}\0" if items else start, page.get("more", False)
            largest = max((len(each.key) + len(each.value) for each in items), default=1)
            keys = max(min(_PAGE_BYTES // largest, 4 * keys, _MOST_KEYS), _SAFE_KEYS)

    def keys(self, start: str, end: str) -> Iterator[str]:
        """Yields the keys from `start` up to but excluding `end`, in order."""
        more = True
        while more:
            span = {"key": _text(start), "range_end": _text(end), "limit": _NAMES_A_PAGE, "keys_only": True}
            page = self.call("kv/range", _READ_TIMEOUT_S, **span)
            yield from (keys := [key_value_of(each).key for each in page.get("kvs", ())])
            start, more = f"{keys[-1]}\0" if keys else start, page.get("more", False)

    def value(self, key: str) -> bytes | None:
        found = self.call("kv/range", _READ_TIMEOUT_S, key=_text(key)).get("kvs", ())
        return next((key_value_of(each).value for each in found), None)

    def has_any(self, start: str, end: str) -> bool:
        return "count" in self.call("kv/range", key=_text(start), range_end=_text(end), count_only=True)

    def transact(self, key: str, created: int, then: Sequence[Any], otherwise: Sequence[Any] = ()) -> Any:
        """Runs `then` only if the key was created at revision `created` or, if that is 0, does not exist."""
        condition = {"key": _text(key), "target": "CREATE", "result": "EQUAL", "create_revision": created}
        return self.call("kv/txn", compare=[condition], success=then, failure=otherwise)

    def _client(self, position: int) -> Etcd3Client:
        clients: dict[int, Etcd3Client] = vars(self._threads).setdefault("clients", {})
        if position not in clients:
            host, _, port = self.addresses[position].rpartition(":")
            session = requests.Session()
            session.trust_env = False  # No proxy that the environment names should see the ledger.
            if self._certs:
                session.verify = str(self._certs / CA_FILE)
                session.cert = str(self._certs / CERTIFICATE_FILE), str(self._certs / KEY_FILE)
            protocol = "https" if self._certs else "http"
            clients[position] = Etcd3Client(host.strip("[]"), int(port), protocol, api_path="/v3/", session=session)
        return clients[position]


def put(key: str, value: bytes, lease: int = 0) -> Any:
    return {"request_put": {"key": _text(key), "value": base64.b64encode(value).decode(), "lease": lease}}


def get(key: str) -> Any:
    return {"request_range": {"key": _text(key)}}


def delete(start: str, end: str) -> Any:
    return {"request_delete_range": {"key": _text(start), "range_end": _text(end)}}


def key_value_of(raw: Any) -> KeyValue:
    key, value = base64.b64decode(raw["key"]).decode(errors="replace"), base64.b64decode(raw.get("value", ""))
    return KeyValue(key, value, int(raw["create_revision"]), int(raw.get("lease", 0)))


def _text(key: str) -> str:
    return base64.b64encode(key.encode()).decode()
