"""A folder of certificates, laid out as a Kubernetes TLS secret is, so that other issuers can fill it."""

import ssl
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from orbit_api.primitives.errors import InvalidInput

CA_FILE = "ca.crt"
CERTIFICATE_FILE = "tls.crt"
KEY_FILE = "tls.key"
REVOKED_FILE = "ca.crl"


class Pems(NamedTuple):
    authorities: bytes
    key: bytes
    certificate: bytes

    def __repr__(self) -> str:
        return "Pems(...)"


class Certs:
    """A folder of certificates. The files are read on each use, so the next connection uses renewed files."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder)
        self._good = self._read()
        self._check()

    def current(self) -> Pems:
        """The current files or, if they do not match one another (as during a renewal), the last good files."""
        try:
            if (pems := self._read()) != self._good:
                self._check()
                self._good = pems if pems == self._read() else self._good
        except InvalidInput:
            pass
        return self._good

    def _read(self) -> Pems:
        try:
            return Pems(*((self.folder / name).read_bytes() for name in (CA_FILE, KEY_FILE, CERTIFICATE_FILE)))
        except OSError as error:
            raise InvalidInput((error.strerror or "").lower(), source=str(error.filename)) from None

    def _check(self) -> None:
        """Raises InvalidInput for unusable files. gRPC would only fail each handshake, and not say why."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            context.load_verify_locations(self.folder / CA_FILE)
        except OSError:
            raise InvalidInput("holds no certificate in PEM form", source=str(self.folder / CA_FILE)) from None
        try:
            context.load_cert_chain(self.folder / CERTIFICATE_FILE, self.folder / KEY_FILE, password=b"")
        except OSError:
            cause = f"{CERTIFICATE_FILE} and {KEY_FILE} must be a certificate and its unencrypted key, in PEM form"
            raise InvalidInput(cause, source=str(self.folder)) from None
