"""The agent's side of its link with the Constellation. Capsules keep running if the link is lost."""

import asyncio
import itertools
import random
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from typing import Any

import structlog

from constellation.agent.agent import Agent
from constellation.agent.answers import Answers
from constellation.agent.leader import Leader
from constellation.agent.orders import OrderStream, supersedes
from constellation.agent.store import Store
from orbit_api import wire
from orbit_api.model.agents import NodeReport, RunReport, Welcome
from orbit_api.net.channel import open_async_channel
from orbit_api.net.protocol import versioned
from orbit_api.net.status import calling
from orbit_api.net.tls.certs import Certs
from orbit_api.net.tls.renewal import request_if_due, take_renewal
from orbit_api.primitives.errors import Denied, InvalidInput, NameTaken, OrbitError, Retired
from orbit_api.v1 import agents_pb2 as pb
from orbit_api.v1.agents_pb2_grpc import AgentsStub
from orbit_api.v1.enrolment_pb2_grpc import EnrolmentStub

_TIMEOUT_S = 5.0
_RETRY_S = 1.0
_RENEW_AGAIN_S = 60.0
# Even unchanged runs add to a report's cost, so a busy node waits longer and batches more news in each report.
_GAP_FOR_EACH_RUN_S, _LONGEST_GAP_S = 0.0002, 0.05

log = structlog.get_logger()


class Links:
    """One link to each of a Constellation's processes. All get reports, and the leader gives orders."""

    def __init__(
        self,
        addresses: Sequence[str],
        certs: Certs | None,
        agent: Agent,
        store: Store,
        answers: Answers,
        leader: Leader,
    ) -> None:
        self.answers = answers
        self.leader = leader
        self.turn_due = asyncio.Event()
        self.agent = agent
        self.store = store
        self.session = secrets.token_hex(8)
        self.welcome: Welcome | None = None
        self.round = 0  # The first report of a round is complete. Each sample begins a round, as do some orders.
        self.each = [Link(address, certs, self) for address in addresses]
        self._period_known = asyncio.Event()

    def tell_news(self) -> None:
        for link in self.each:
            link.news.set()

    async def sample(self) -> None:
        """Samples usage once per period, with jitter so that agents that started together drift apart."""
        while True:
            self.agent.take_samples(asyncio.get_running_loop().time())
            self.round += 1
            self.tell_news()
            await self._period_known.wait()
            await asyncio.sleep(
                self.welcome.report_every.total_seconds() * random.uniform(0.85, 1) if self.welcome else 0
            )

    def take(self, welcome: Welcome) -> None:
        self.welcome = welcome
        self.store.remember(welcome.constellation)
        self.agent.kept.keep_s = welcome.keep_finished.total_seconds()
        self.agent.kept.keep_logs_s = welcome.keep_files.total_seconds()
        self._period_known.set()

    def retire(self, report: NodeReport) -> None:
        """Stops the work of a deleted node. Reports continue until the work has stopped and can start elsewhere."""
        if not self.agent.is_retired:
            log.info("the node was deleted; stopping its capsules")
            self.tell_news()
        self.agent.is_retired = True
        self.agent.obey([])
        self.agent.note_heard(report)

    def obey(self, stream: OrderStream, last: pb.FollowResponse) -> None:
        obeyed = self.store.obeyed
        if supersedes(stream.position, obeyed):
            self.store.note_orders(stream.position)
            self.agent.forget(last.forgotten, last.superseded)
            if self.agent.obey(stream.orders.values()):
                self.round += 1
                self.tell_news()
            self.turn_due.set()
        elif stream.position.epoch < obeyed.epoch:
            log.warning("ignoring the orders of an earlier leader", epoch=stream.position.epoch, latest=obeyed.epoch)


class LinkState(Enum):
    """What an agent knows of one process of its Constellation."""

    UNTRIED = auto()
    LEADER = auto()
    UNSURE = auto()  # It was the leader, and its stream of orders has ended.
    STANDBY = auto()
    LOST = auto()


class Link:
    def __init__(self, address: str, certs: Certs | None, links: Links) -> None:
        self._address = address
        self._certs = certs
        self._links = links
        self._agent = links.agent
        self._pems = certs and certs.current()
        self._channel = open_async_channel(address, certs)
        self._stub: Any = versioned(AgentsStub(self._channel))
        self._joined = asyncio.Event()
        self._ledger_id = ""
        self._told: dict[str, RunReport] = {}  # The running runs as the leader knows them from the last report.
        self._told_in_round = 0
        self._renew_from_s = 0.0
        self.state, self._trouble = LinkState.UNTRIED, ""
        self._answering: set[asyncio.Task[None]] = set()
        self.news = asyncio.Event()

    async def report(self) -> None:
        """Reports after each sample or other news. Raises Retired or NameTaken, which are final."""
        for sequence in itertools.count(1):
            self.news.clear()
            reached_leader = await self._send_report(sequence)
            await asyncio.sleep(
                min(self._agent.run_count * _GAP_FOR_EACH_RUN_S, _LONGEST_GAP_S) if reached_leader else _LONGEST_GAP_S
            )
            # While there is no leader, each process is asked often, because any of them may become the leader.
            is_led = reached_leader or any(each.state is LinkState.LEADER for each in self._links.each)
            with suppress(TimeoutError):
                async with asyncio.timeout(None if is_led else _RETRY_S * random.uniform(0.5, 1.5)):
                    await self.news.wait()

    async def follow(self) -> None:
        """Orders are taken only from a process that has just accepted a report."""
        while True:
            await self._joined.wait()
            # In a task of its own, because closing a channel cancels whatever is reading from it.
            async with asyncio.TaskGroup() as group:
                group.create_task(self._follow_stream())
            self._joined.clear()
            self.state = LinkState.UNSURE if self.state is LinkState.LEADER else self.state
            await asyncio.sleep(_RETRY_S * random.uniform(0.1, 0.5))
            self._links.tell_news()

    async def close(self) -> None:
        for task in self._answering:
            task.cancel()
        await self._channel.close()

    async def _send_report(self, sequence: int) -> bool:
        links = self._links
        running, told, self._told, this_round = self._agent.running(), self._told, {}, links.round
        told = told if this_round == self._told_in_round else {}
        unchanged = {run_id: None for run_id, now in running.items() if (was := told.get(run_id)) is now or was == now}
        report = self._agent.report(asyncio.get_running_loop().time(), unchanged)
        report = replace(
            report, session=links.session, sequence=sequence, ledger_id=links.welcome.ledger_id if links.welcome else ""
        )
        try:
            with calling(self._address):
                reply = await self._stub.Report(wire.encode(report, pb.ReportRequest), timeout=_TIMEOUT_S)
                welcome = wire.decode(Welcome, reply)
        except Retired:
            if report.retired:
                raise
            links.retire(report)
            return True
        except NameTaken:
            raise
        except OrbitError as error:
            if isinstance(error, Denied) and not links.welcome and self._agent.is_idle:
                raise
            await self._note_failure(error)
            return False
        if welcome.standby:
            self.state = LinkState.STANDBY
            return False
        if self.state not in (LinkState.LEADER, LinkState.UNSURE):
            log.info("joined", constellation=welcome.constellation, address=self._address)
        self.state, self._ledger_id = LinkState.LEADER, welcome.ledger_id
        links.leader.address, links.leader.channel, links.leader.stub = self._address, self._channel, self._stub
        if welcome.remembers:
            self._told, self._told_in_round = running, this_round
        links.take(welcome)
        self._agent.note_heard(report, welcome.logs_refused)
        self._joined.set()
        await self._renew_if_due()
        return True

    async def _renew_if_due(self) -> None:
        """Renews the certificate if due. The channel uses the old certificate until it is refused, and then reopens."""
        now_s = asyncio.get_running_loop().time()
        if self._certs and now_s >= self._renew_from_s and (request := request_if_due(self._certs)):
            try:
                with calling(self._address):
                    reply = await versioned(EnrolmentStub(self._channel)).RenewCertificate(request, timeout=_TIMEOUT_S)
                take_renewal(self._certs, reply)
                log.info("certificate renewed")
            except OrbitError as error:
                self._renew_from_s = now_s + _RENEW_AGAIN_S
                log.warning("cannot renew the certificate for now", cause=str(error))

    async def _note_failure(self, error: OrbitError) -> None:
        if self.state is not LinkState.LOST:
            self._links.tell_news()
        if self.state is not LinkState.LOST or str(error) != self._trouble:
            log.warning("no Constellation; capsules go on", cause=str(error))
        self.state, self._trouble = LinkState.LOST, str(error)
        if self._certs and (pems := self._certs.current()) != self._pems:  # A channel never reloads certificates.
            await self._channel.close()
            self._pems, self._channel = pems, open_async_channel(self._address, self._certs)
            self._stub = versioned(AgentsStub(self._channel))

    async def _follow_stream(self) -> None:
        stream = OrderStream()
        request = pb.FollowRequest(
            node=self._agent.node.name, agent=self._links.store.agent_id, ledger_id=self._ledger_id
        )
        with suppress(OrbitError), calling(self._address):
            async for message in self._stub.Follow(request):
                if message.HasField("log_request") or message.HasField("run_request"):
                    self._answering.add(task := asyncio.create_task(self._answer(message)))
                    task.add_done_callback(self._answering.discard)
                elif self._completes(stream, message):
                    if stream.lists > 1 and stream.position.ledger_id != self._links.store.obeyed.ledger_id:
                        return  # Another ledger has given orders since, so this ledger must accept a new report first.
                    self._links.obey(stream, message)
                    # The node may have been deleted, or the ledger may be asking about a run.
                    if not message.only_changes:
                        self._links.round += 1
                        self.news.set()

    def _completes(self, stream: OrderStream, message: pb.FollowResponse) -> bool:
        try:
            return stream.take(message)
        except InvalidInput as error:
            log.error("cannot read its orders, and starts nothing new", cause=str(error))
            raise

    async def _answer(self, message: pb.FollowResponse) -> None:
        with suppress(OrbitError), calling(self._address):
            if message.HasField("log_request"):
                await self._stub.SendLog(await self._links.answers.log(message.log_request), timeout=_TIMEOUT_S)
            else:
                await self._stub.Reply(await self._links.answers.run(message.run_request), timeout=_TIMEOUT_S)
