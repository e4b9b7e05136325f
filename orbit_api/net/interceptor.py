"""Guards every method: checks the caller, its protocol and the number of calls at once, and converts errors.

A handler takes the request and its Caller. A method with no Rule is denied to every caller that has a role.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
import structlog
from google.protobuf.message_factory import GetMessageClass

from orbit_api.net.callers import NO_ONE, Caller, Protocols, Role, Rule
from orbit_api.net.metrics import Calls
from orbit_api.net.protocol import mismatch, protocol_in
from orbit_api.net.status import abort
from orbit_api.primitives import limits
from orbit_api.primitives.errors import Denied, OrbitError, Overloaded
from orbit_api.primitives.version import PROTOCOL, VERSION
from orbit_api.rules.sharing import most_more

Context = grpc.aio.ServicerContext[Any, Any]
Identify = Callable[..., Caller]  # Given a Context, and perhaps whether the method is public.

log = structlog.get_logger()


class OpenStreams:
    """Tracks open streams, so that the streams of a caller who has lost access can be ended, even if they are idle."""

    def __init__(self, identify: Identify) -> None:
        self._identify = identify
        self._open: dict[asyncio.Timeout, Context] = {}

    @asynccontextmanager
    async def holding(self, context: Context) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(None) as cut_off:
                self._open[cut_off] = context
                try:
                    yield
                finally:
                    del self._open[cut_off]
        except TimeoutError:
            self._identify(context)  # Raises the reason, if the stream was cut off for lost access.
            raise

    def check_callers(self) -> None:
        for cut_off, context in self._open.items():
            try:
                self._identify(context)
            except OrbitError:
                if not cut_off.expired():
                    cut_off.reschedule(0)


def guarded_handlers(
    service: Any,
    servicer: Callable[[], object],
    rules: Mapping[str, Rule],
    identify: Identify,
    calls: Calls,
    streams: OpenStreams,
) -> dict[str, "grpc.RpcMethodHandler[Any, Any]"]:
    """The service's guarded handlers. `servicer` is called for each request, so the servicer can change at run time."""
    handlers = {}
    for method in service.methods:
        guard = _Guard(method.name, servicer, rules.get(method.name, NO_ONE), identify, calls, streams)
        codecs = GetMessageClass(method.input_type).FromString, GetMessageClass(method.output_type).SerializeToString
        if not method.server_streaming:
            handlers[method.name] = grpc.unary_unary_rpc_method_handler(guard.answer, *codecs)
        elif not method.client_streaming:
            handlers[method.name] = grpc.unary_stream_rpc_method_handler(guard.stream, *codecs)
        else:
            handlers[method.name] = grpc.stream_stream_rpc_method_handler(guard.stream, *codecs)
    return handlers


class _Guard:
    def __init__(
        self,
        method: str,
        servicer: Callable[[], object],
        rule: Rule,
        identify: Identify,
        calls: Calls,
        streams: OpenStreams,
    ) -> None:
        self._method = method
        self._servicer = servicer
        self._rule = rule
        self._identify = identify
        self._calls = calls
        self._streams = streams
        self._in_flight = 0
        self._by_team: dict[Context, str] = {}  # The team of each call in flight that counts against a team.
        self._counts = Counter[str]()

    async def answer(self, request: Any, context: Context) -> Any:
        self._in_flight += 1
        began_s, outcome = time.monotonic(), "Failed"
        try:
            reply, outcome = await self._start(request, context), "OK"
            return reply
        except OrbitError as error:
            outcome = type(error).__name__
            await self._refuse(context, error)
        except asyncio.CancelledError:
            outcome = "Cancelled"
            raise
        finally:
            self._end(context)
            self._calls.note(self._method, outcome, time.monotonic() - began_s)

    async def stream(self, request: Any, context: Context) -> None:
        self._in_flight += 1
        began_s = time.monotonic()
        error: OrbitError | None = None
        try:
            async with self._streams.holding(context), aclosing(self._start(request, context)) as replies:
                async for reply in replies:
                    self._identify(context)  # The certificate may have expired since the stream began.
                    async with asyncio.timeout(limits.STALLED_STREAM_S):
                        await context.write(reply)
        except TimeoutError:
            error = Overloaded(f"the stream was not read for {limits.STALLED_STREAM_S:g}s, and is cut off")
        except OrbitError as raised:
            error = raised
        finally:
            self._end(context)  # Before the status is sent, which a stalled client may never read.
            self._calls.note(self._method, type(error).__name__ if error else "OK", time.monotonic() - began_s)
        if error:
            await self._refuse(context, error)

    def _start(self, request: Any, context: Context) -> Any:
        caller = self._identify(context, (rule := self._rule).is_public)
        self._check_role(caller, request)
        if hasattr(request, "__aiter__"):
            request = self._checked(caller, request)
        elif caller.role:
            rule.check(caller, request)
        if (protocol := protocol_in(context.invocation_metadata())) != PROTOCOL:
            if rule.protocols is Protocols.ANY:
                caller = caller._replace(protocol=protocol)
            elif protocol or rule.protocols is Protocols.OWN:
                raise mismatch(f"this server (Orbit {VERSION})", PROTOCOL, protocol)
        if self._in_flight > rule.at_once:
            raise Overloaded(f"{rule.at_once:,} {self._method} calls are in flight, which is the limit; try again")
        if team := _team_of(caller, request):
            if (held := self._counts[team]) and not most_more(held, rule.at_once - self._in_flight + 1):
                raise Overloaded(f"team {team[:253]} has {held:,} {self._method} calls in flight, its share; try again")
            self._by_team[context] = team
            self._counts[team] += 1
        return getattr(self._servicer(), self._method)(request, caller)

    def _check_role(self, caller: Caller, request: Any) -> None:
        rule = self._rule
        if (caller.role and caller.role not in rule.roles) or (caller.job and not rule.for_jobs):
            raise Denied(f"{caller} may not call {self._method}{caller.advice}")
        if caller.job and rule.for_jobs:
            rule.for_jobs(caller, request)

    def _end(self, context: Context) -> None:
        self._in_flight -= 1
        if team := self._by_team.pop(context, ""):
            self._counts[team] -= 1
            if not self._counts[team]:
                del self._counts[team]

    async def _checked(self, caller: Caller, requests: AsyncIterator[Any]) -> AsyncIterator[Any]:
        while True:
            async with asyncio.timeout(limits.STALLED_STREAM_S):
                request = await anext(requests, None)
            if request is None:
                return
            if caller.role:
                self._rule.check(caller, request)
            yield request

    async def _refuse(self, context: Context, error: OrbitError) -> None:
        if isinstance(error, Denied):
            log.warning("denied", method=self._method, peer=context.peer(), cause=str(error))
        await abort(context, error)


def _team_of(caller: Caller, request: Any) -> str:
    """The team whose share a call counts against: for an operator the team in the request, and for a node none."""
    if caller.role in (None, Role.OPERATOR):
        return str(getattr(getattr(request, "capsule", request), "team", ""))
    return caller.name if caller.role is Role.TEAM else ""
