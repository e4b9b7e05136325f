"""A server's side of the TLS handshake, for gRPC and HTTPS. Each connection uses the files as they are then."""

import ssl
from typing import Any

import grpc
import structlog

from orbit_api.net.callers import Caller
from orbit_api.net.tls.certs import CA_FILE, CERTIFICATE_FILE, KEY_FILE, Certs
from orbit_api.net.tls.identity import caller_of
from orbit_api.net.tls.revocation import Revocations

log = structlog.get_logger()


class ServerTls:
    """One server's TLS state. It denies certificates from the CA of a Constellation other than `constellation`."""

    def __init__(self, certs: Certs, constellation: str = "") -> None:
        self._certs = certs
        self._constellation = constellation
        self._pems = certs.current()
        self._authorities = self._pems.authorities
        self.revocations = Revocations(certs.folder)
        self._https: ssl.SSLContext | None = None

    def grpc_credentials(self) -> grpc.ServerCredentials:
        def configuration() -> Any:
            pems = self._pems
            return grpc.ssl_server_certificate_configuration([(pems.key, pems.certificate)], pems.authorities)

        def before_each_handshake() -> Any:
            return configuration() if self._renew() else None  # None keeps what gRPC has.

        return grpc.dynamic_ssl_server_credentials(
            configuration(), before_each_handshake, require_client_authentication=True
        )

    def https_context(self) -> ssl.SSLContext:
        """A client certificate is optional here, because health checks have none."""
        if self._renew() or not self._https:
            folder = self._certs.folder
            self._https = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / CA_FILE)
            self._https.load_cert_chain(folder / CERTIFICATE_FILE, folder / KEY_FILE)
            self._https.verify_mode = ssl.CERT_OPTIONAL
            # Called on each handshake, which is when renewed files are loaded.
            self._https.sni_callback = lambda connection, *_: setattr(connection, "context", self.https_context())
        return self._https

    def caller(self, certificate: bytes) -> Caller:
        """Who holds a certificate, in PEM form, that a handshake has verified. Raises OrbitError to refuse it."""
        caller = caller_of(certificate, self._authorities, self.revocations.serials)
        caller.must_count_in(self._constellation)
        return caller

    def _renew(self) -> bool:
        """Reloads the files if they have changed, and returns whether they had."""
        if (pems := self._certs.current()) == self._pems:
            return False
        log.info("certificates renewed")
        self._pems = pems
        if pems.authorities not in self._authorities:  # A CA that is dropped keeps its scope on open connections.
            self._authorities += b"\n" + pems.authorities
        return True
