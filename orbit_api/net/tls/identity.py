"""Reads a role and a name from a certificate that TLS has already verified."""

import time
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache

import structlog
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.x509.oid import NameOID

from orbit_api.net.callers import ROLE_PREFIX, Caller, Role
from orbit_api.net.tls.certs import CERTIFICATE_FILE, Certs
from orbit_api.net.tls.revocation import Revocations, Serial
from orbit_api.primitives.errors import Denied, InvalidInput, OrbitError

# In a CA's O, this limits the CA to the Constellation that its OU names.
SCOPE_MARK = f"{ROLE_PREFIX}constellation-ca"

log = structlog.get_logger()


class Expired(OrbitError):
    """A connection has outlived its certificate. The client then reconnects with its current files."""


def caller_of(certificate: bytes, authorities: bytes, revoked: Container[Serial] = ()) -> Caller:
    caller, until_s, serial = _read(certificate, authorities)
    if serial in revoked:
        raise Denied(f"the certificate of {caller} has been revoked")
    if time.time() > until_s:
        raise Expired(f"the certificate of {caller} has expired")
    return caller


def check_own(certs: Certs, role: Role, constellation: str = "") -> None:
    """Raises InvalidInput for a certificate that a server should not start with."""
    pems, source = certs.current(), str(certs.folder / CERTIFICATE_FILE)
    revoked = Revocations(certs.folder).serials
    try:
        holder = caller_of(pems.certificate, b"", revoked)
    except OrbitError as error:
        raise InvalidInput(str(error), source=source) from None
    if holder.role is not role:
        raise InvalidInput(f"is for {holder}; this server needs one issued with --role {role}", source=source)
    if constellation and holder.name != constellation:
        log.warning(f"its certificate is for {holder}, so planes will deny the reports of {constellation}")


@lru_cache(maxsize=131_072)
def _read(pem: bytes, authorities: bytes) -> tuple[Caller, float, Serial]:
    certificate = x509.load_pem_x509_certificate(pem)
    marks, names = _values(certificate, NameOID.ORGANIZATION_NAME), _values(certificate, NameOID.COMMON_NAME)
    roles = [role for role in Role if ROLE_PREFIX + role in marks]
    if len(roles) != 1 or len(names) != 1:
        raise Denied(f"a certificate needs one CN, and one O of {', '.join(ROLE_PREFIX + role for role in Role)}")
    scope, users = _scope(certificate, authorities) if authorities else "", _values(certificate, NameOID.USER_ID)
    caller = Caller(roles[0], names[0], scope, users[0] if len(users) == 1 else "")
    return caller, certificate.not_valid_after_utc.timestamp(), Serial.of(certificate)


def _scope(certificate: x509.Certificate, authorities: bytes) -> str:
    scopes = _scopes(authorities)
    for authority, scope in scopes if any(scope for _, scope in scopes) else ():
        with suppress(ValueError, TypeError, InvalidSignature):
            certificate.verify_directly_issued_by(authority)
            return scope
    # Otherwise a Constellation's CA could escape its scope through an intermediate.
    if any(scope for _, scope in scopes):
        raise Denied("where a Constellation's own CA is trusted, each certificate's direct issuer must be in ca.crt")
    return ""


@lru_cache(maxsize=2)
def _scopes(authorities: bytes) -> list[tuple[x509.Certificate, str]]:
    """Each CA with its scope. Scoped CAs come first, in case one key is listed both with and without a scope."""
    scoped = [
        (each, "/".join(_values(each, NameOID.ORGANIZATIONAL_UNIT_NAME)) or "/")
        if SCOPE_MARK in _values(each, NameOID.ORGANIZATION_NAME)
        else (each, "")
        for each in x509.load_pem_x509_certificates(authorities)
    ]
    return sorted(scoped, key=lambda pair: not pair[1])


def _values(certificate: x509.Certificate, oid: x509.ObjectIdentifier) -> list[str]:
    return [str(each.value) for each in certificate.subject.get_attributes_for_oid(oid)]
