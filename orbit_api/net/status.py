"""Converts between Orbit's errors and gRPC's status codes. No other module does."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import grpc

from orbit_api.primitives.address import is_loopback, parse_address
from orbit_api.primitives.errors import (
    AgentSilent,
    Denied,
    HistoryGone,
    InvalidInput,
    LogUnavailable,
    NameTaken,
    NotLeader,
    OrbitError,
    Overloaded,
    Retired,
    TransferFailed,
    Unreachable,
    Unsupported,
)

_LEADER_KEY = "orbit-leader"  # In the trailing metadata of a standby's UNAVAILABLE.
_ERROR_KEY = "orbit-error"  # The error's name, since some share their codes with other failures.
_CODES: dict[type[OrbitError], grpc.StatusCode] = {
    InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    Denied: grpc.StatusCode.PERMISSION_DENIED,
    NameTaken: grpc.StatusCode.ALREADY_EXISTS,
    HistoryGone: grpc.StatusCode.OUT_OF_RANGE,
    Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    LogUnavailable: grpc.StatusCode.FAILED_PRECONDITION,
    Retired: grpc.StatusCode.NOT_FOUND,
    TransferFailed: grpc.StatusCode.ABORTED,
    AgentSilent: grpc.StatusCode.FAILED_PRECONDITION,
    Unsupported: grpc.StatusCode.UNIMPLEMENTED,
}
_ERRORS = {code: error for error, code in _CODES.items() if error not in (AgentSilent, Unsupported)}
_NAMED = {(_ERROR_KEY, error.__name__): error for error in _CODES}
_PLAIN_WORDS = {
    grpc.StatusCode.DEADLINE_EXCEEDED: "no reply in time",
    grpc.StatusCode.UNIMPLEMENTED: "it is another kind of server",
}
_OWN_WORDS = "orbit: "
# Patterns in gRPC's messages about failed connections, and what each means.
_CONNECTION_FAULTS = {
    "WRONG_VERSION_NUMBER": "it does not speak TLS, and --certs was given",
    "(?i)hostname verification|peer name": "its certificate is not for that host",
    "certificate has expired": "its certificate has expired",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is from no CA in ca.crt",
    "(?i)failed to connect.*(socket closed|reset by peer|handshake|alert|broken pipe)": (
        "it closed the connection; if it uses TLS, it needs --certs that it trusts and that have not expired, "
        "or a token"
    ),
}


async def abort(context: grpc.aio.ServicerContext[Any, Any], error: OrbitError) -> None:
    if code := _CODES.get(type(error)):
        await context.abort(code, str(error)[:2000], ((_ERROR_KEY, type(error).__name__),))
    trailers = ((_LEADER_KEY, error.leader),) if isinstance(error, NotLeader) else ()
    await context.abort(grpc.StatusCode.UNAVAILABLE, f"{_OWN_WORDS}{error}"[:2000], trailers)


def error_of(address: str, failure: grpc.RpcError) -> OrbitError:
    code, details = failure.code(), (failure.details() or "")[:2000]
    trailers: Any = failure.trailing_metadata() or ()
    if error := next(filter(None, map(_NAMED.get, map(tuple, trailers))), _ERRORS.get(code)):
        return error(details[:500])
    if code is not grpc.StatusCode.UNAVAILABLE:
        return Unreachable(address, _PLAIN_WORDS.get(code) or f"{code.name}: {details[:500]}")
    for key, leader in trailers:
        if key == _LEADER_KEY:
            with suppress(InvalidInput):
                return NotLeader(parse_address(leader))
            return NotLeader("")
    if details.startswith(_OWN_WORDS):
        return Unreachable(address, details.removeprefix(_OWN_WORDS)[:500])
    causes = (cause for pattern, cause in _CONNECTION_FAULTS.items() if re.search(pattern, details))
    return Unreachable(address, next(causes, "no connection") + _proxy_note(address))


def _proxy_note(address: str) -> str:
    variable = next(filter(os.environ.get, ("grpc_proxy", "https_proxy", "http_proxy")), None)
    return f" ({variable} is set; no_proxy exempts a host)" if variable and not is_loopback(address) else ""


@contextmanager
def calling(address: str) -> Iterator[None]:
    """Turns a failed call back into the error that the server raised, or into Unreachable."""
    try:
        yield
    except grpc.RpcError as failure:
        raise error_of(address, failure) from None
    except InvalidInput as error:
        raise Unreachable(address, f"its reply makes no sense ({error})") from None
