"""A gRPC server with mutual TLS, health, reflection and a clean stop."""

import asyncio
import resource
import signal
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from orbit_api.net.callers import Caller, Rule
from orbit_api.net.interceptor import Context, OpenStreams, guarded_handlers
from orbit_api.net.job_access import RUN_KEY, value_in
from orbit_api.net.local_accounts import Account, LocalAccounts, Place
from orbit_api.net.metrics import Calls
from orbit_api.net.reflection import CommentedPool
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives import limits
from orbit_api.primitives.address import host_of, is_loopback
from orbit_api.primitives.errors import Denied, OrbitError

_GRACE_S = 1.0
_WATCH_EVERY_S = 0.25
_OPTIONS = (
    ("grpc.so_reuseport", 0),  # Otherwise a second server silently shares the port.
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),  # Below the clients' keepalive time.
    ("grpc.keepalive_time_ms", 60_000),  # Frees the slot of a stream whose client machine has vanished.
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
)
_ANYONE = Caller()


def check_listen(address: str, *, protected: bool) -> None:
    """Raises OrbitError with the reason, which gRPC omits, if an address cannot be served.

    `protected` means that the server has TLS or --insecure.
    """
    if not protected and not is_loopback(address):
        raise OrbitError(
            f"{address} is not loopback, and plaintext lets in anyone who can reach it; "
            "give --certs for TLS, or --insecure to serve it anyway"
        )
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), int(port)), family=family).close()
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0].lower()
        raise OrbitError(f"cannot listen on {address}: {cause}") from None


class LocalAccess(NamedTuple):
    """Plaintext on loopback, where the caller's Unix account is its identity.

    `caller_for` is called for each account that is not an operator, and may raise Denied. `address` is a separate
    address for local access, on a server that also serves TLS.
    """

    caller_for: Callable[[Account], Caller]
    groups: Sequence[str] = ()
    address: str = ""


class Listener:
    """A server that is bound. `address` has its real port. It denies certificates from another Constellation's CA.

    With neither `certs` nor `local`, it lets anyone in.
    """

    def __init__(
        self, address: str, certs: Certs | None, constellation: str = "", local: LocalAccess | None = None
    ) -> None:
        self.as_job: Callable[[Caller, bytes], Caller] | None = None  # Given a caller, and the run that it names.
        self._local = local
        self._accounts = LocalAccounts(local.groups) if local else None
        _allow_many_connections()
        self._streams = OpenStreams(self._identify)
        self._watching: asyncio.Task[None] | None = None
        self._server = grpc.aio.server(options=_OPTIONS)
        self._health = health.aio.HealthServicer()
        self.calls = Calls()
        self._names: list[str] = []
        self._tls = None
        if certs:
            from orbit_api.net.tls.handshake import ServerTls  # Only a server with TLS pays for this import.

            self._tls = ServerTls(certs, constellation)
        self.address = self._bind(address, self._tls.grpc_credentials() if self._tls else None)
        self.local_address = self._bind(local.address, None) if local and local.address else self.address

    def local_caller(self, caller: Place, server: Place) -> Caller:
        """Identifies a loopback caller by its Unix account. Raises Denied."""
        if not (self._local and self._accounts):
            return _ANYONE
        account = self._accounts.of(caller, server)
        return Caller(account=account.name) if account.is_operator else self._local.caller_for(account)

    def add(self, service: Any, servicer: Callable[[], object], rules: Mapping[str, Rule]) -> None:
        handlers = guarded_handlers(service, servicer, rules, self._identify, self.calls, self._streams)
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service.full_name, handlers)])
        self._names.append(service.full_name)

    async def start(self, *, serving: bool = True) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        symbols: Any = CommentedPool()
        listed = (*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(listed, self._server, symbols)
        await self.set_serving(serving)
        await self._server.start()
        self._watching = asyncio.create_task(self._watch_revocations())

    async def set_serving(self, serving: bool) -> None:
        """Sets the health status of each named service. The server as a whole is healthy either way."""
        status = health_pb2.HealthCheckResponse.SERVING if serving else health_pb2.HealthCheckResponse.NOT_SERVING
        for name in self._names:
            await self._health.set(name, status)

    async def aclose(self) -> None:
        if self._watching:
            self._watching.cancel()
        await self._health.enter_graceful_shutdown()
        await self._server.stop(_GRACE_S)
        if self._accounts:
            self._accounts.close()

    def _bind(self, address: str, credentials: grpc.ServerCredentials | None) -> str:
        try:
            if credentials:
                return f"{host_of(address)}:{self._server.add_secure_port(address, credentials)}"
            return f"{host_of(address)}:{self._server.add_insecure_port(address)}"
        except RuntimeError:
            raise OrbitError(f"cannot listen on {address}: address already in use") from None

    async def _watch_revocations(self) -> None:
        checked: object = None
        while self._tls:
            if (revoked := self._tls.revocations.serials) is not checked:
                checked = revoked
                self._streams.check_callers()
            await asyncio.sleep(_WATCH_EVERY_S)

    def _identify(self, context: Context, is_public: bool = False) -> Caller:
        if is_public and not self._tls:
            return _ANYONE
        caller = self._sender(context)
        if self.as_job and (run := value_in(context.invocation_metadata(), RUN_KEY)) is not None:
            return self.as_job(caller, run)
        return caller

    def _sender(self, context: Context) -> Caller:
        if self._tls and (certificates := context.auth_context().get("x509_pem_cert")):
            return self._tls.caller(next(iter(certificates)))
        if not self._local:
            if self._tls:
                raise Denied("this needs a client certificate")
            return _ANYONE
        return self.local_caller(*_ends(context.peer(), self.local_address))


@lru_cache(1024)
def _ends(peer: str, bound: str) -> tuple[Place, Place]:
    """gRPC writes a peer as ipv4:127.0.0.1:5000, or as ipv6:%5B::1%5D:5000."""
    family, _, rest = unquote(peer).partition(":")
    (host, _, port), (own_host, _, own_port) = rest.rpartition(":"), bound.rpartition(":")
    if own_host.lower() == "localhost":
        own_host = "127.0.0.1" if family == "ipv4" else "::1"
    return (host.strip("[]"), int(port)), (own_host.strip("[]"), int(own_port))


def _allow_many_connections() -> None:
    """Raises the limit on open files. Each agent and reporter holds a socket, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # Some systems name a hard limit that they do not grant.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def first_failure(failure: BaseException) -> BaseException:
    return first_failure(failure.exceptions[0]) if isinstance(failure, BaseExceptionGroup) else failure


@contextmanager
def stop_signals() -> Iterator[asyncio.Event]:
    """An event that SIGTERM and Ctrl-C set."""
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    numbers = (signal.SIGTERM, signal.SIGINT)
    for number in numbers:
        loop.add_signal_handler(number, stop.set)
    try:
        yield stop
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)
