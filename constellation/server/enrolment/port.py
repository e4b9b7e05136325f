"""The second port, where a token is used. It is HTTPS, since gRPC cannot make a client's certificate optional."""

import asyncio
import json
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

import structlog
from aiohttp import web

from constellation.server.enrolment.desk import Desk
from constellation.server.enrolment.own_ca import RENEW_AFTER
from orbit_api.model.node import Node
from orbit_api.net.http_site import listening
from orbit_api.net.tls.handshake import ServerTls
from orbit_api.net.tls.tokens import CA_PATH, ENROL_PATH
from orbit_api.primitives import limits
from orbit_api.primitives.errors import Denied, InvalidInput, NameTaken, OrbitError

_REQUEST_BYTES = 16 * limits.KIB
_READ_S = 10.0
_STATUSES = {Denied: 403, InvalidInput: 403, NameTaken: 409}

log = structlog.get_logger()


class Refusals:
    """Counts each address's refused tokens. The count drops by one every few seconds."""

    def __init__(self) -> None:
        self._clear_at_s: OrderedDict[str, float] = OrderedDict()

    def has_too_many(self, peer: str) -> bool:
        return self._clear_at_s.get(peer, 0) - time.monotonic() > 60 - 60 / limits.REFUSED_TOKENS_A_MINUTE

    def note(self, peer: str) -> None:
        before_s = max(self._clear_at_s.pop(peer, 0), time.monotonic())
        self._clear_at_s[peer] = before_s + 60 / limits.REFUSED_TOKENS_A_MINUTE
        if len(self._clear_at_s) > limits.NODES:
            self._clear_at_s.popitem(last=False)


class EnrolmentPort:
    """`nodes` returns the ledger's nodes, or None while this process is not the leader."""

    def __init__(self, desk: Desk, nodes: Callable[[], Mapping[str, Node] | None]) -> None:
        self._desk = desk
        self._nodes = nodes
        self._refusals = Refusals()
        self._turn = asyncio.Lock()  # Serializes requests, so that concurrent attempts are counted too.

    @asynccontextmanager
    async def serving(self, address: str) -> AsyncIterator[None]:
        app = web.Application(client_max_size=_REQUEST_BYTES)
        app.add_routes([web.get(CA_PATH, self._authority), web.post(ENROL_PATH, self._enrol)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, keepalive_timeout=_READ_S)
        tls = ServerTls(self._desk.ca.certs).https_context()
        async with listening(runner, address, tls, "; give --enrol-listen") as port:
            self._desk.port = port
            log.info("taking tokens", port=port)
            yield

    async def _authority(self, _: web.Request) -> web.Response:
        return web.Response(body=self._desk.ca.certificate)

    async def _enrol(self, request: web.Request) -> web.Response:
        peer, ca = request.remote or "", self._desk.ca
        try:
            body = json.loads(await asyncio.wait_for(request.read(), _READ_S))
            secret, node, signed = (str(body[name]) for name in ("secret", "node", "request"))
        except (ValueError, KeyError, TypeError, RecursionError, TimeoutError):
            return web.Response(status=400, text="this is not a request to enrol")
        async with self._turn:
            if self._refusals.has_too_many(peer):
                return web.Response(status=429, text="too many tokens from this address were refused; wait a minute")
            if (nodes := self._nodes()) is None:
                return web.Response(status=503, text="it is standing by; give the leader's address too")
            has_agent = node in nodes and bool(nodes[node].agent)
            try:
                holder, certificate = await asyncio.to_thread(self._desk.enrol, secret, node, signed, has_agent)
            except OrbitError as error:
                if isinstance(error, Denied):
                    self._refusals.note(peer)
                log.warning("denied", method="enrol", peer=peer, cause=str(error))
                return web.Response(status=_STATUSES.get(type(error), 503), text=str(error))
        log.info("enrolled", holder=str(holder), peer=peer)
        renew_in_s = ca.lifetime.total_seconds() * RENEW_AFTER
        return web.json_response(
            {"constellation": ca.name, "certificate": certificate.decode(), "renew_in_s": renew_in_s}
        )
