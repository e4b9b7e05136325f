"""Revoked certificates: a folder's `ca.crl` holds one X.509 revocation list for each CA.

Like `ca.crt`, the file is trusted because of where it is, so a list needs no signature check and never expires.
"""

import re
import time
from pathlib import Path
from typing import NamedTuple

import structlog
from cryptography import x509

from orbit_api.net.tls.certs import REVOKED_FILE
from orbit_api.primitives.errors import InvalidInput

LOOK_EVERY_S = 0.5
_LIST = re.compile(rb"-----BEGIN X509 CRL-----.*?-----END X509 CRL-----", re.DOTALL)

log = structlog.get_logger()


class Serial(NamedTuple):
    """Identifies one certificate across all CAs."""

    issuer: str
    number: int

    @classmethod
    def of(cls, certificate: x509.Certificate) -> "Serial":
        return cls(certificate.issuer.rfc4514_string(), certificate.serial_number)


def holds_lists(content: bytes) -> bool:
    return bool(_LIST.search(content))


def lists_in(content: bytes) -> list[x509.CertificateRevocationList]:
    return list(map(x509.load_pem_x509_crl, _LIST.findall(content)))


def read_lists(path: Path) -> list[x509.CertificateRevocationList]:
    """The revocation lists in a file. Empty if the file does not exist."""
    try:
        if lists := lists_in(path.read_bytes()):
            return lists
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InvalidInput((error.strerror or "").lower(), source=str(path)) from None
    except ValueError:
        pass
    raise InvalidInput("is not a revocation list in PEM form", source=str(path))


class Revocations:
    """The revocations in a folder's file. If the file turns invalid, as in mid-copy, the last good list stays."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / REVOKED_FILE
        self._version, self._looked_s = self._version_now(), time.monotonic()
        self._serials = self._read()

    @property
    def serials(self) -> frozenset[Serial]:
        """The revoked certificates. Returns the same object until the file changes."""
        if time.monotonic() - self._looked_s >= LOOK_EVERY_S:
            before, self._version, self._looked_s = self._version, self._version_now(), time.monotonic()
            if self._version != before:
                try:
                    self._serials = self._read()
                    log.info("revocations taken up", certificates=len(self._serials))
                except InvalidInput as error:
                    log.error("cannot load the new revocation list; the old list still applies", cause=str(error))
        return self._serials

    def _version_now(self) -> object:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_size, stat.st_ctime_ns

    def _read(self) -> frozenset[Serial]:
        lists = [(crl.issuer.rfc4514_string(), crl) for crl in read_lists(self._path)]
        return frozenset(Serial(issuer, entry.serial_number) for issuer, crl in lists for entry in crl)
