"""Runs a Constellation's own CA: its gRPC service, its port, and its upkeep."""

import asyncio
import math
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog

from constellation.journal.ca_store import CaStore
from constellation.server.enrolment.desk import Desk, Grant
from constellation.server.enrolment.own_ca import RENEW_AFTER, OwnCa
from constellation.server.enrolment.port import EnrolmentPort
from constellation.server.settings import Settings
from orbit_api.model.node import Node
from orbit_api.net.callers import Caller
from orbit_api.net.grpc_server import check_listen
from orbit_api.net.tls.tokens import ROLES
from orbit_api.primitives import limits
from orbit_api.primitives.address import host_of, is_host
from orbit_api.primitives.checks import check_range
from orbit_api.primitives.errors import InvalidInput, OrbitError
from orbit_api.v1 import enrolment_pb2 as pb

_PORT_OFFSET = 100
_SHARE_EVERY_S = 0.4
_LOOK_AFTER_EVERY_S = 10.0

log = structlog.get_logger()


class EnrolmentService:
    def __init__(self, settings: Settings, folder: Path, store: CaStore) -> None:
        """Loads or creates the CA, which blocks."""
        dialled = (host_of(each).strip("[]") for each in (settings.advertise, settings.listen))
        hosts = [each for each in (*dialled, socket.getfqdn()) if each not in ("0.0.0.0", "::") and is_host(each)]
        lifetime = timedelta(seconds=settings.certs_valid_s)
        self.ca = OwnCa(folder, store, settings.name, hosts, lifetime, settings.keyring)
        self._settings = settings
        self._desk = Desk(self.ca)

    async def open_port(
        self, stack: AsyncExitStack, bound: str, nodes: Callable[[], Mapping[str, Node] | None]
    ) -> None:
        """Opens the enrolment port. The default is 100 above the `bound` port or, if that is taken, any free port."""
        host, _, port = bound.rpartition(":")
        address = self._settings.enrol_listen or f"{host}:0"
        with suppress(OrbitError, OverflowError):
            if not self._settings.enrol_listen:
                check_listen(usual := f"{host}:{int(port) + _PORT_OFFSET}", protected=True)
                address = usual
        await stack.enter_async_context(EnrolmentPort(self._desk, nodes).serving(address))
        own_host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
        await asyncio.to_thread(self.ca.note_address, f"{own_host}:{port}")

    async def keep_up(self) -> None:
        looked_s, said = -math.inf, ""
        while True:
            await asyncio.sleep(_SHARE_EVERY_S)
            try:
                await asyncio.to_thread(self.ca.share_revocations)
                if time.monotonic() - looked_s > min(_LOOK_AFTER_EVERY_S, self._settings.certs_valid_s / 10):
                    looked_s = time.monotonic()
                    await asyncio.to_thread(self.ca.look_after)
                said = ""
            except (OrbitError, OSError) as error:
                if str(error) != said:
                    log.warning("cannot look after the CA for now", cause=(said := str(error)))

    async def CreateToken(self, request: pb.CreateTokenRequest, caller: Caller) -> pb.CreateTokenResponse:
        if request.role not in ROLES:
            raise InvalidInput(f"must be one of {', '.join(ROLES)}", "role")
        check_range(
            valid_s := request.valid_for.seconds + request.valid_for.nanos / 1e9, 0.001, limits.DURATION_S, "valid_for"
        )
        grant = Grant(request.role, request.name, request.user, time.time() + valid_s, request.uses)
        token = await asyncio.to_thread(self._desk.create, grant)
        log.info("changed", by=str(caller), changes=[f"Token for {grant.role} {grant.name}".strip() + " created"])
        return pb.CreateTokenResponse(token=token.text)

    async def ListTokens(self, _request: pb.ListTokensRequest, _: Caller) -> pb.ListTokensResponse:
        grants, reply = await asyncio.to_thread(self._desk.grants), pb.ListTokensResponse()
        for token_id, (grant, used) in sorted(grants.items(), key=lambda each: each[1][0].expires_s):
            info = reply.tokens.add(id=token_id, role=grant.role, name=grant.name, user=grant.user)
            info.uses, info.used = grant.uses, used
            info.expires.FromDatetime(datetime.fromtimestamp(grant.expires_s, UTC))
        return reply

    async def DeleteToken(self, request: pb.DeleteTokenRequest, caller: Caller) -> pb.DeleteTokenResponse:
        await asyncio.to_thread(self._desk.delete, request.id)
        log.info("changed", by=str(caller), changes=[f"Token {request.id} deleted"])
        return pb.DeleteTokenResponse()

    async def RenewCertificate(
        self, request: pb.RenewCertificateRequest, caller: Caller
    ) -> pb.RenewCertificateResponse:
        certificate = await asyncio.to_thread(self.ca.renew, caller, request.certificate)
        return pb.RenewCertificateResponse(certificate=certificate, renew_in=self.ca.lifetime * RENEW_AFTER)
