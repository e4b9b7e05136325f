"""Renews a certificate that was obtained with a token. The key is kept, so several processes may renew at once."""

import time
from contextlib import suppress
from pathlib import Path

from orbit_api.disk.atomic_write import save
from orbit_api.net.tls.certs import CERTIFICATE_FILE, Certs
from orbit_api.v1 import enrolment_pb2 as pb

_RENEW_AT_FILE = "renew-at"  # Holds seconds since 1970. A folder that was not filled with a token has no such file.


def request_if_due(certs: Certs | None) -> pb.RenewCertificateRequest | None:
    with suppress(OSError, ValueError):
        if certs and float((certs.folder / _RENEW_AT_FILE).read_bytes()) <= time.time():
            return pb.RenewCertificateRequest(certificate=certs.current().certificate)
    return None


def take_renewal(certs: Certs, reply: pb.RenewCertificateResponse) -> None:
    store_certificate(certs.folder, reply.certificate, reply.renew_in.ToTimedelta().total_seconds())


def store_certificate(folder: Path, certificate: bytes, renew_in_s: float) -> None:
    save(folder / CERTIFICATE_FILE, certificate, private=False)
    save(folder / _RENEW_AT_FILE, b"%.3f\n" % (time.time() + renew_in_s), private=False)
