"""The agent's side of its link with the Constellation. Losing it stops nothing."""

import asyncio
import itertools
import random
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import structlog

from constellation.agent.agent import Agent
from constellation.agent.store import Store
from orbit_api import limits, wire
from orbit_api.errors import Denied, NameTaken, OrbitError, Retired
from orbit_api.model.agents import Order, Welcome
from orbit_api.transport.channel import open_async_channel
from orbit_api.transport.status import calling
from orbit_api.transport.tls.certs import Certs
from orbit_api.v1 import agents_pb2 as pb
from orbit_api.v1 import objects_pb2
from orbit_api.v1.agents_pb2_grpc import AgentsStub

_TIMEOUT_S = 5.0
_RETRY_S = 1.0
_NEWS_GAP_S = 0.05  # So that a burst of news goes in one report.
_LOG_POLL_S = 0.05

log = structlog.get_logger()


class Links:
    """One link to each of a Constellation's processes. All get reports, and the leader gives orders."""

    def __init__(self, addresses: Sequence[str], certs: Certs | None, agent: Agent, store: Store) -> None:
        self.agent = agent
        self.store = store
        self.session = secrets.token_hex(8)
        self.welcome: Welcome | None = None
        self.each = [Link(address, certs, self) for address in addresses]
        self._newest = "", 0
        self._period_known = asyncio.Event()

    def tell_news(self) -> None:
        for link in self.each:
            link.news.set()

    async def sample(self) -> None:
        """Each period, jittered so that agents which started together do not stay together."""
        while True:
            self.agent.take_samples(asyncio.get_running_loop().time())
            self.tell_news()
            await self._period_known.wait()
            await asyncio.sleep(
                self.welcome.report_every.total_seconds() * random.uniform(0.85, 1) if self.welcome else 0
            )

    def take(self, welcome: Welcome) -> None:
        self.welcome = welcome
        self.store.remember(welcome.constellation)
        self.agent.keep_finished_s = welcome.keep_finished.total_seconds()
        self._period_known.set()

    def obey(self, orders: list[Order], ledger_id: str, epoch: int) -> None:
        """A leader that was frozen may wake, and send orders that its successor has long since replaced."""
        if ledger_id != self._newest[0] or epoch >= self._newest[1]:
            self._newest = ledger_id, epoch
            self.agent.obey(orders)


class Link:
    def __init__(self, address: str, certs: Certs | None, links: Links) -> None:
        self._address = address
        self._certs = certs
        self._links = links
        self._agent = links.agent
        self._channel = open_async_channel(address, certs)
        self._stub: Any = AgentsStub(self._channel)
        self._joined = asyncio.Event()
        self._ledger_id = ""
        self.standing = ""
        self._answering: set[asyncio.Task[None]] = set()
        self.news = asyncio.Event()

    async def report(self) -> None:
        """Reports whenever there is news, which each sample is. Raises Retired or NameTaken, which are final."""
        for sequence in itertools.count(1):
            self.news.clear()
            reached_leader = await self._send_report(sequence)
            await asyncio.sleep(_NEWS_GAP_S)
            # While there is no leader, each process is asked often, since any may become it.
            is_led = reached_leader or any(each.standing == "leader" for each in self._links.each)
            with suppress(TimeoutError):
                async with asyncio.timeout(None if is_led else _RETRY_S * random.uniform(0.5, 1.5)):
                    await self.news.wait()

    async def follow(self) -> None:
        """Orders are taken only from a process that has just accepted a report."""
        while True:
            await self._joined.wait()
            with suppress(OrbitError), calling(self._address):
                await self._follow_stream()
            self._joined.clear()
            self.standing = "unsure" if self.standing == "leader" else self.standing
            await asyncio.sleep(_RETRY_S * random.uniform(0.1, 0.5))
            self._links.tell_news()

    async def close(self) -> None:
        for task in self._answering:
            task.cancel()
        await self._channel.close()

    async def _send_report(self, sequence: int) -> bool:
        links = self._links
        report = self._agent.report(asyncio.get_running_loop().time())
        report = replace(
            report, session=links.session, sequence=sequence, ledger_id=links.welcome.ledger_id if links.welcome else ""
        )
        try:
            with calling(self._address):
                reply = await self._stub.Report(wire.encode(report, pb.ReportRequest), timeout=_TIMEOUT_S)
                welcome = wire.decode(Welcome, reply)
        except (Retired, NameTaken):
            raise
        except OrbitError as error:
            if isinstance(error, Denied) and not links.welcome and self._agent.is_idle:
                raise
            if self.standing != "lost":
                links.tell_news()
                log.warning("no Constellation; capsules go on", cause=str(error))
            self.standing = "lost"
            if self._certs:  # To take up renewed files. The old channel lasts as long as its calls do.
                self._channel = open_async_channel(self._address, self._certs)
                self._stub = AgentsStub(self._channel)
            return False
        if welcome.standby:
            self.standing = "standby"
            return False
        if self.standing not in ("leader", "unsure"):
            log.info("joined", constellation=welcome.constellation, address=self._address)
        self.standing, self._ledger_id = "leader", welcome.ledger_id
        links.take(welcome)
        self._joined.set()
        return True

    async def _follow_stream(self) -> None:
        orders: list[Order] = []
        request, ledger_id = (
            pb.FollowRequest(node=self._agent.node.name, agent=self._links.store.agent_id),
            self._ledger_id,
        )
        async for message in self._stub.Follow(request):
            if message.HasField("log_request"):
                self._answering.add(task := asyncio.create_task(self._answer(message.log_request)))
                task.add_done_callback(self._answering.discard)
                continue
            self._agent.forget(message.forgotten)
            orders += wire.decode_all(Order, message.orders, "orders")
            if not message.more:
                self._links.obey(orders, ledger_id, message.epoch)
                self.news.set()  # It may be that the node has been deleted.
                orders = []

    async def _answer(self, request: pb.LogRequest) -> None:
        loop = asyncio.get_running_loop()
        until_s = loop.time() + min(request.wait.ToTimedelta().total_seconds(), limits.LOG_WAIT_S)
        try:
            while True:
                chunk = self._agent.read_log(request.run_id, request.offset)
                if chunk.pieces or chunk.ended or loop.time() >= until_s:
                    break
                await asyncio.sleep(_LOG_POLL_S)
            answer = pb.SendLogRequest(id=request.id, chunk=wire.encode(chunk, objects_pb2.LogChunk))
        except (OrbitError, OSError) as error:
            answer = pb.SendLogRequest(id=request.id, error=str(error))
        answer.node = self._agent.node.name
        with suppress(OrbitError), calling(self._address):
            await self._stub.SendLog(answer, timeout=_TIMEOUT_S)
