"""Trades a token for a certificate. The key is made here, and only its public half is sent."""

import http.client
import json
import shutil
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from orbit_api.disk.atomic_write import save
from orbit_api.net.callers import Caller
from orbit_api.net.tls.authority import key_in, make_folder
from orbit_api.net.tls.certs import CA_FILE, CERTIFICATE_FILE, KEY_FILE
from orbit_api.net.tls.identity import caller_of
from orbit_api.net.tls.renewal import store_certificate
from orbit_api.net.tls.tokens import CA_PATH, ENROL_PATH, Token, digest_of, first_in, pin_of
from orbit_api.primitives import limits
from orbit_api.primitives.address import host_of
from orbit_api.primitives.errors import Denied, NameTaken, OrbitError, Overloaded, Unreachable

_TIMEOUT_S = 10.0
_TURN_S = 300.0  # Many machines may be enrolling at once, one at a time.
_REPLY_BYTES = 64 * limits.KIB
_TOKEN_FILE = "token-digest"  # Holds the digest of the token that the folder's certificate was obtained with.
_REFUSALS = {403: Denied, 409: NameTaken, 429: Overloaded}


class Enrolled(NamedTuple):
    constellation: str
    holder: Caller


def came_by(folder: Path, token: Token) -> bool:
    with suppress(OSError):
        return (folder / _TOKEN_FILE).read_text() == digest_of(token.secret)
    return False


def is_from_its_ca(folder: Path, token: Token) -> bool:
    """Whether the folder has a certificate, and the CA that the token pins."""
    with suppress(OSError, ValueError):
        return (folder / CERTIFICATE_FILE).exists() and pin_of((folder / CA_FILE).read_bytes()) == token.pin
    return False


def enrol(addresses: Sequence[str], token: Token, folder: Path, node: str = "") -> Enrolled:
    """Gets a certificate and writes the folder for --certs. On OrbitError, the folder keeps its earlier contents.

    The new key is saved first, so that an attempt whose reply was lost can be repeated without using the token twice.
    """
    make_folder(pending := folder / f"pending-{digest_of(token.secret)[:16]}")
    key = key_in(pending)
    request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, hashes.SHA256())
    body = {"secret": token.secret, "node": node, "request": request.public_bytes(serialization.Encoding.PEM).decode()}
    troubles = []
    for host in dict.fromkeys(map(host_of, addresses)):
        try:
            authority, answer = _ask(host, token, body)
        except Unreachable as error:
            troubles.append(error)
            continue
        except OrbitError:
            shutil.rmtree(pending)
            raise
        if not is_from_its_ca(folder, token):  # Otherwise keep the CA file, which may list further trusted CAs.
            save(folder / CA_FILE, authority, private=False)
        save(folder / KEY_FILE, (pending / KEY_FILE).read_bytes(), private=True)
        store_certificate(folder, certificate := answer["certificate"].encode(), answer["renew_in_s"])
        save(folder / _TOKEN_FILE, digest_of(token.secret).encode(), private=True)
        shutil.rmtree(pending)
        return Enrolled(answer["constellation"], caller_of(certificate, b""))
    raise troubles[0]


def _ask(host: str, token: Token, body: dict[str, str]) -> tuple[bytes, Any]:
    """The secret is sent only to a server whose certificate is from the CA that the token pins."""
    address, unchecked = f"{host}:{token.port}", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    try:
        authority = first_in(_exchange(address, unchecked, CA_PATH)[1])
        if pin_of(authority) != token.pin:
            raise ValueError
        status, reply = _exchange(address, ssl.create_default_context(cadata=authority.decode()), ENROL_PATH, body)
        if status == 200:
            return authority, json.loads(reply)
    except ssl.SSLCertVerificationError as error:
        advice = "; dial it by its own name, or serve it with --advertise" * ("mismatch" in error.verify_message)
        raise Unreachable(address, f"its certificate is refused: {error.verify_message}{advice}") from None
    except (ValueError, ssl.SSLError, http.client.HTTPException):
        raise Unreachable(address, "it is not the Constellation that made this token") from None
    except OSError as error:
        raise Unreachable(address, f"{error.strerror or error}; tokens are used on this second port".lower()) from None
    words = reply.decode(errors="replace").strip()[:500]
    raise _REFUSALS[status](words) if status in _REFUSALS else Unreachable(address, words)


def _exchange(address: str, context: ssl.SSLContext, path: str, body: object = None) -> tuple[int, bytes]:
    with closing(http.client.HTTPSConnection(address, timeout=_TIMEOUT_S, context=context)) as connection:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        connection.sock.settimeout(_TURN_S if body else _TIMEOUT_S)
        reply = connection.getresponse()
        return reply.status, reply.read(_REPLY_BYTES)
