"""Sends the protocol version with each call, and builds the error for a peer with a different version."""

from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar

from orbit_api.primitives.errors import InvalidInput, Unsupported
from orbit_api.primitives.version import PROTOCOL

S = TypeVar("S")
_KEY = "orbit-protocol"
VERSIONED = _KEY, str(PROTOCOL)


def versioned(stub: S, *more: tuple[str, str]) -> S:
    """The stub, with the version and any `more` in the metadata of all its calls."""
    for name, method in vars(stub).items():
        setattr(stub, name, partial(method, metadata=(VERSIONED, *more)))
    return stub


def protocol_in(metadata: Iterable[Any] | None) -> int:
    for key, value in metadata or ():
        if key == _KEY:
            if not (value.isdecimal() and len(value) < 10):
                raise InvalidInput("must be a whole number", _KEY)
            return int(value)
    return 0


def mismatch(server: str, server_protocol: int, caller_protocol: int) -> Unsupported:
    older = "the server" if server_protocol < caller_protocol else "the caller"
    return Unsupported(
        f"{server} speaks protocol {server_protocol}, and the caller {caller_protocol}; upgrade Orbit on {older}"
    )
