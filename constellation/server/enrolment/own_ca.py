"""The CA that a Constellation creates for itself.

The CA store holds the whole CA, for standbys and backups. Each process also keeps a copy in the folder `ca`, where
`orbit certs` works as on any other CA. Issued and revoked certificates are synced between the folder and the store.
"""

import ipaddress
import json
import shutil
import socket
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil
import structlog
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from filelock import FileLock

from constellation.core.ledger.tables import put_grouped
from constellation.core.queries.provisions import NotProvided
from constellation.journal.ca_store import CaStore
from constellation.server.sealing import Keyring
from orbit_api import wire
from orbit_api.disk.atomic_write import save
from orbit_api.model.secrets import Contents, Secret
from orbit_api.net.callers import Caller, Role
from orbit_api.net.tls import authority
from orbit_api.net.tls.certs import CA_FILE, CERTIFICATE_FILE, KEY_FILE, REVOKED_FILE, Certs
from orbit_api.net.tls.revocation import lists_in, read_lists
from orbit_api.primitives.address import is_host
from orbit_api.primitives.errors import InvalidInput, OrbitError
from orbit_api.primitives.version import PROTOCOL
from orbit_api.v1 import objects_pb2

# The operator's folder and the served file are in the CA's folder.
CA_FOLDER, OPERATOR_FOLDER, SERVED_FILE = "ca", "operator", "served.json"
RENEW_AFTER = 1 / 3  # A fraction of a certificate's lifetime.
_AUTHORITY, _REVOKED, _ISSUED = "authority", "revoked", "issued."  # Names in the store.
_FILES = (CA_FILE, authority.CA_KEY_FILE)
K = TypeVar("K")

log = structlog.get_logger()


class Issued(NamedTuple):
    holder: Caller
    key: str
    serial: int
    until: datetime


class OwnCa:
    """The methods block, and raise OrbitError. `hosts` are names that clients dial, besides the machine's own."""

    def __init__(
        self, data_dir: Path, store: CaStore, name: str, hosts: Sequence[str], lifetime: timedelta, keyring: Keyring
    ) -> None:
        self.name, self.lifetime, self.store = name, lifetime, store
        self._folder, self._server = data_dir / CA_FOLDER, data_dir / "certs"
        self._hosts = hosts
        self._issued: dict[str, Issued] = {}  # By the file name of the certificate's copy.
        self._by_key: dict[str, dict[str, None]] = {}
        self._by_holder: dict[Caller, dict[str, None]] = {}
        self._passed_over: set[str] = set()
        self._revoked: set[int] = set()
        authority.make_folder(data_dir)
        self._lock = threading.RLock()
        self._file_lock = FileLock(data_dir / "ca.lock")  # A standby may be on the same machine.
        with self._file_lock:
            self._take_up(keyring)
        self.certificate = (self._folder / CA_FILE).read_bytes()
        self.share_revocations()
        self.look_after()
        self.certs = Certs(self._server)

    def note_address(self, address: str) -> None:
        """Saves the server's address, for `orbit token` on this machine."""
        save(self._folder / SERVED_FILE, json.dumps({"address": address}).encode(), private=False)

    def may_certify(self, holder: Caller, key: EllipticCurvePublicKey) -> bool:
        """Whether the key may be certified for this holder. A key has one holder, and is never reused once revoked."""
        with self._lock:
            self.share_revocations()
            known = self._among(self._by_key, authority.fingerprint(key))
            return all(each.holder == holder and each.serial not in self._revoked for each in known)

    def issue(self, holder: Caller, key: EllipticCurvePublicKey) -> bytes:
        """Issues a certificate. A recent one for the same key is returned again, so repeated requests fill no disk."""
        with self._lock:
            for each in self._among(self._by_key, authority.fingerprint(key)):
                if each.until - datetime.now(UTC) > self.lifetime * (1 - RENEW_AFTER / 2):
                    with suppress(OSError):
                        return (self._folder / authority.ISSUED / f"{each.serial:x}.crt").read_bytes()
            certificate = authority.sign(self._folder, holder, key, (), self.lifetime, is_enrolled=True)
            self.store.put(_ISSUED + authority.copy_name(certificate), pem := authority.pem_of(certificate))
            self._note(authority.copy_name(certificate), _summary(certificate))
            return pem

    def renew(self, holder: Caller, pem: bytes) -> bytes:
        """Renews a certificate that was obtained with a token. Those from `orbit certs issue` are not renewed."""
        with suppress(ValueError, KeyError), self._lock:
            certificate = x509.load_pem_x509_certificate(pem)
            key, known = certificate.public_key(), self._issued[authority.copy_name(certificate)]
            is_theirs = known == _summary(certificate) and known.holder._replace(scope=self.name) == holder._replace(
                protocol=PROTOCOL
            )
            is_due = is_theirs and self._is_valid(known) and authority.is_enrolled(certificate)
            if is_due and isinstance(key, EllipticCurvePublicKey) and self.may_certify(known.holder, key):
                return self.issue(known.holder, key)
        raise InvalidInput("is not one that this Constellation gave the caller for a token", "certificate")

    def keys_of(self, holder: Caller) -> tuple[set[str], bool]:
        """The keys of the holder's valid certificates, and whether the holder has had any certificate."""
        with self._lock:
            own = self._among(self._by_holder, holder)
            return {each.key for each in own if self._is_valid(each)}, bool(own)

    def share_revocations(self) -> None:
        """Syncs revocations with the store, so that this process denies what any process has revoked."""
        with self._lock:
            try:
                here = {entry.serial_number for each in read_lists(self._folder / REVOKED_FILE) for entry in each}
            except InvalidInput as error:
                log.warning("a damaged revocation list is made again", cause=str(error))
                (self._folder / REVOKED_FILE).unlink()
                here = set()
            if here - self._revoked:  # Local revocations apply at once, even if etcd is down.
                with self._file_lock:
                    authority.trust(self._made(self._server), [self._folder / CA_FILE, self._folder / REVOKED_FILE])
                self._revoked |= here
            stored = {entry.serial_number for each in lists_in(self.store.get(_REVOKED) or b"") for entry in each}
            if stored - here:
                authority.revoke_serials(self._folder, stored)
                self.share_revocations()
            elif here - stored:
                self.store.put(_REVOKED, (self._folder / REVOKED_FILE).read_bytes())

    def look_after(self) -> None:
        """Renews this machine's certificates, syncs all issued ones with the store, and drops long-expired ones."""
        with self._lock:
            with self._file_lock:
                self._keep_valid(self._server, Caller(Role.CONSTELLATION, self.name), [*self._hosts, *_own_hosts()])
                self._keep_valid(self._folder / OPERATOR_FOLDER, Caller(Role.OPERATOR, "head"), ())
            stored = {each.removeprefix(_ISSUED) for each in self.store.names() if each.startswith(_ISSUED)}
            copies = self._made(self._folder / authority.ISSUED)
            for name in stored - self._copies().keys():
                if pem := self.store.get(_ISSUED + name):
                    save(copies / name, pem, private=False)
            for name, issued in list(self._copies().items()):
                if issued.until + self.lifetime < datetime.now(UTC):
                    self.store.delete(_ISSUED + name)
                    (copies / name).unlink(missing_ok=True)
                    del self._issued[name]
                    put_grouped(self._by_key, issued.key, name, None, False)
                    put_grouped(self._by_holder, issued.holder, name, None, False)
                elif name not in stored:
                    self.store.put(_ISSUED + name, (copies / name).read_bytes())

    def _copies(self) -> dict[str, Issued]:
        for path in (self._folder / authority.ISSUED).glob("*.crt"):
            try:
                if path.name not in self._issued:
                    self._note(path.name, _summary(authority.certificates_in(path)[0]))
            except (InvalidInput, ValueError, KeyError):
                if path.name not in self._passed_over:
                    self._passed_over.add(path.name)
                    log.warning("this is not a certificate that the CA has issued", path=str(path))
        return self._issued

    def _note(self, name: str, issued: Issued) -> None:
        self._issued[name] = issued
        put_grouped(self._by_key, issued.key, name, None, True)
        put_grouped(self._by_holder, issued.holder, name, None, True)

    def _among(self, index: Mapping[K, Iterable[str]], key: K) -> list[Issued]:
        return [self._issued[name] for name in index.get(key, ())]

    def _is_valid(self, issued: Issued) -> bool:
        return issued.serial not in self._revoked and issued.until > datetime.now(UTC)

    def _keep_valid(self, folder: Path, holder: Caller, hosts: Sequence[str]) -> None:
        if (folder / CERTIFICATE_FILE).exists():
            held = authority.certificates_in(folder / CERTIFICATE_FILE)[0]
            is_young = held.not_valid_after_utc - datetime.now(UTC) > self.lifetime * (1 - RENEW_AFTER)
            if held.serial_number in self._revoked:
                (folder / KEY_FILE).unlink(missing_ok=True)
            elif is_young and set(hosts) <= set(authority.hosts_of(held)):
                return
        key = authority.key_in(self._made(folder)).public_key()
        certificate = authority.sign(self._folder, holder, key, list(dict.fromkeys(hosts)), self.lifetime)
        authority.trust(folder, [self._folder / CA_FILE])
        save(folder / CERTIFICATE_FILE, authority.pem_of(certificate), private=False)

    def _take_up(self, keyring: Keyring) -> None:
        """Installs the store's CA locally. An empty store first gets this machine's CA, which is created if needed."""
        if self.store.get(_AUTHORITY) is None:
            if not (self._folder / CA_FILE).exists():
                (self._folder / authority.CA_KEY_FILE).unlink(missing_ok=True)
                authority.make_authority(self._folder, self.name, authority.CA_LIFETIME)
            files = Contents({name: (self._folder / name).read_bytes() for name in _FILES})
            self.store.put_if_absent(_AUTHORITY, _encoded(keyring.seal(Secret(name="ca", data=files))))
        sealed = wire.decode(Secret, objects_pb2.Secret.FromString(self.store.get(_AUTHORITY) or b""))
        try:
            plain = keyring.unseal(sealed)
        except NotProvided:
            raise OrbitError("the Constellation's CA is encrypted, and this process lacks that --secret-key") from None
        if (resealed := keyring.seal(plain)) != sealed:
            self.store.put(_AUTHORITY, _encoded(resealed))
        if (self._folder / CA_FILE).exists() and (self._folder / CA_FILE).read_bytes() != plain.data[CA_FILE]:
            aside = self._made(self._folder.with_name(f"earlier-ca-{datetime.now(UTC):%Y%m%dT%H%M%S}"))
            for folder in filter(Path.exists, (self._folder, self._server)):
                shutil.move(folder, aside)
        for name in reversed(_FILES):
            if not (path := self._made(self._folder) / name).exists() or path.read_bytes() != plain.data[name]:
                save(path, plain.data[name], private=name != CA_FILE)

    @staticmethod
    def _made(folder: Path) -> Path:
        authority.make_folder(folder)
        return folder


def _summary(certificate: x509.Certificate) -> Issued:
    key = authority.fingerprint(certificate.public_key())
    return Issued(authority.holder_of(certificate), key, certificate.serial_number, certificate.not_valid_after_utc)


def _encoded(secret: Secret) -> bytes:
    return wire.encode(secret, objects_pb2.Secret).SerializeToString()


def _own_hosts() -> list[str]:
    """This machine's names and addresses, except link-local addresses, which change with containers and are unused."""
    families, name = (socket.AF_INET, socket.AF_INET6), socket.gethostname()
    found = (each.address for some in psutil.net_if_addrs().values() for each in some if each.family in families)
    addresses = [str(each) for each in map(ipaddress.ip_address, found) if not each.is_link_local]
    return [each for each in ("localhost", name, name.partition(".")[0], *addresses) if is_host(each)]
