"""A token: what a new machine or user needs to find a Constellation's enrolment port, trust it, and be let in."""

import hashlib
import re
import secrets
import ssl
from typing import NamedTuple

from orbit_api.net.callers import Role
from orbit_api.primitives.errors import InvalidInput

ROLES = (Role.NODE, Role.TEAM, Role.OPERATOR, Role.READER)
CA_PATH, ENROL_PATH = "/ca.crt", "/enrol"
ID_LENGTH = 12
_FORM = re.compile(rf"orbit-({'|'.join(ROLES)})-([0-9]{{1,5}})-([0-9a-f]{{32}})-([0-9a-f]{{32}})")


class Token(NamedTuple):
    """`role` is only information for the holder. The Constellation uses its own record of the secret."""

    role: Role
    port: int
    pin: str
    secret: str

    @classmethod
    def new(cls, role: Role, port: int, authority: bytes) -> "Token":
        return cls(role, port, pin_of(authority), secrets.token_hex(16))

    @classmethod
    def parse(cls, text: str) -> "Token":
        if not (found := _FORM.fullmatch(text.strip().lower())) or int(found[2]) > 65535:
            raise InvalidInput("is not a whole token, as `orbit token create` prints it", "--token")
        return cls(Role(found[1]), int(found[2]), found[3], found[4])

    @property
    def text(self) -> str:
        return "-".join(map(str, ("orbit", *self)))

    def __repr__(self) -> str:
        return f"Token({self.role})"


def digest_of(secret: str) -> str:
    """The hash that the Constellation stores for a token. A token's id is the start of this hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def pin_of(authority: bytes) -> str:
    """A hash of the first certificate in the PEM data. Raises ValueError."""
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(first_in(authority).decode())).hexdigest()[:32]


def first_in(pems: bytes) -> bytes:
    return b"".join(pems.partition(ssl.PEM_FOOTER.encode())[:2]) + b"\n"
