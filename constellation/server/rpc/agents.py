"""The gRPC service that agents call. An order is sent only after its placement is durable."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

import structlog

from constellation.core.ledger.identity import OtherLedger, WentBack, check_follows_on
from constellation.core.ledger.records import StoredCapsule
from constellation.core.queries.provisions import NotProvided
from constellation.server.rpc.agent_streams import AgentStream, AgentStreams
from constellation.server.runtime import Runtime
from constellation.server.settings import Settings
from constellation.server.stored_files import StoredFiles
from orbit_api import wire
from orbit_api.model.agents import LedgerPosition, NodeReport, Welcome
from orbit_api.model.keys import DEFAULT_TEAM, MAIN, CapsuleKey, MissionKey
from orbit_api.model.node import Node, upgrade_advice
from orbit_api.model.transfers import FilePart
from orbit_api.net.callers import Caller
from orbit_api.net.local_accounts import own_account
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_name, check_text
from orbit_api.primitives.errors import InvalidInput, LogUnavailable, TransferFailed
from orbit_api.primitives.version import PROTOCOL
from orbit_api.rules.constraints import Ability
from orbit_api.v1 import agents_pb2 as pb, capsules_pb2
from orbit_api.v1.objects_pb2 import LogChunk

SERVICE = pb.DESCRIPTOR.services_by_name["Agents"]

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class RunRef:
    mission: str
    team: str = DEFAULT_TEAM
    module: str = MAIN
    slot: str = "0"
    run: int = 0
    node: str = ""

    def __post_init__(self) -> None:
        check_name(self.mission, "mission")
        check_text(self.node, "node")
        for name in ("team", "module", "slot"):  # With a slash, these fields could name another team's run.
            check_name(getattr(self, name), name)

    @property
    def key(self) -> CapsuleKey:
        return CapsuleKey(self.team, self.mission, self.module, self.slot)


class Located(NamedTuple):
    """A run and its node. `capsule` is None if the run is only in history."""

    id: str
    mission: MissionKey
    node: str
    capsule: StoredCapsule | None


def report_from(request: pb.ReportRequest, caller: Caller, operators_account: str = "") -> NodeReport:
    if request.account and request.account == operators_account:
        request.node.abilities.append(Ability.OPERATORS_ONLY)
    wire.check_bytes(request.node, limits.OBJECT_BYTES, "node")
    request.node.agent_protocol = caller.protocol
    return wire.decode(NodeReport, request)


class AgentsService:
    def __init__(self, runtime: Runtime, start: LedgerPosition, settings: Settings, files: StoredFiles) -> None:
        """`start` is where this term began."""
        cluster = runtime.cluster
        self._runtime = runtime
        self._read = cluster.read
        self._start = start
        self._replaces = settings.replaces_ledgers
        self._operators_account = own_account() if settings.knows_accounts else ""
        self._files = files
        self._keyring = settings.keyring
        self._other_ledger = ""
        self._cluster = cluster
        self._streams = AgentStreams(cluster)
        self._welcome = Welcome(
            constellation=cluster.identity.name,
            ledger_id=cluster.identity.id,
            report_every=timedelta(seconds=cluster.timing.collect_every_s),
            keep_finished=timedelta(seconds=cluster.timing.keep_finished_s),
            keep_files=timedelta(seconds=files.keep_s),
            remembers=True,
        )

    async def Report(self, request: pb.ReportRequest, caller: Caller) -> pb.ReportResponse:
        report, name = report_from(request, caller, self._operators_account), self._welcome.constellation
        if report.constellation not in ("", name):
            raise InvalidInput(
                f"this is Constellation {name}, and the node runs work of {report.constellation} (see --data-dir)"
            )
        await self._check_follows_on(report)
        refused = await self._keep_logs(report)
        before = self._read.nodes.get(report.node.name)
        try:
            self._cluster.take_report(report, self._runtime.now_s())
        finally:
            # Even a refusal must wait for the journal, because it makes the agent stop its work.
            await self._runtime.durable()
        if self._read.nodes.get(report.node.name) is not before:
            log.info("changed", by=str(caller), changes=[f"Node {report.node.name} joined or changed"])
        return wire.encode(replace(self._welcome, logs_refused=refused), pb.ReportResponse)

    async def Follow(self, request: pb.FollowRequest, caller: Caller) -> AsyncIterator[pb.FollowResponse]:
        check_name(request.node, "node")
        node = self._read.nodes.get(request.node)
        if not node or not node.agent or node.agent != request.agent:
            raise InvalidInput(f"this agent has not joined as node {request.node}")
        if request.ledger_id not in ("", self._start.ledger_id):
            raise InvalidInput("this is not the ledger that took the agent's report")
        with self._streams.connect(request.node) as stream:
            while True:
                stream.awake.clear()
                if stream.all_due or stream.due:
                    messages = self._next_orders(stream, request, caller)
                    await self._runtime.durable()
                    for message in messages:
                        yield message
                while stream.unsent:
                    yield stream.unsent.pop(next(iter(stream.unsent)))
                await stream.awake.wait()

    async def SendLog(self, request: pb.SendLogRequest, _: Caller) -> pb.SendLogResponse:
        self._streams.deliver(request)
        return pb.SendLogResponse()

    async def Reply(self, request: pb.ReplyRequest, _: Caller) -> pb.ReplyResponse:
        self._streams.deliver(request)
        return pb.ReplyResponse()

    async def GetUpload(self, request: pb.GetUploadRequest, _: Caller) -> pb.GetUploadResponse:
        here = (each for each in self._read.capsules_on(request.node) if each.team == request.team)
        if not request.digest or all(self._read.module_of(each).upload != request.digest for each in here):
            await self._runtime.durable()
            raise TransferFailed("no capsule on this node has that upload")
        part = await self._files.get_upload(request.team, request.digest, request.offset)
        return pb.GetUploadResponse(part=wire.encode(part, capsules_pb2.FilePart))

    async def PutResults(self, request: pb.PutResultsRequest, _: Caller) -> pb.PutResultsResponse:
        await self._runtime.durable()
        part = wire.decode(FilePart, request.part)
        if not (ran := self._cluster.run_known_on(request.node, request.run_id)) or self._is_deleted(ran):
            await self._runtime.durable()
            if not ran:
                raise TransferFailed("the Constellation no longer knows that run")
            return pb.PutResultsResponse(stored=part.size)
        if request.is_log:
            return pb.PutResultsResponse(stored=await self._files.put_log(ran, part))
        return pb.PutResultsResponse(stored=await self._files.put_results(ran, part, is_lacking=request.is_lacking))

    async def GetEarlierResults(self, request: pb.GetEarlierResultsRequest, _: Caller) -> pb.GetEarlierResultsResponse:
        await self._runtime.durable()
        part = await self._files.get_earlier_results(self._run_on(request.node, request.run_id), request.offset)
        return pb.GetEarlierResultsResponse(part=wire.encode(part, capsules_pb2.FilePart))

    async def GetSecrets(self, request: pb.GetSecretsRequest, _: Caller) -> pb.GetSecretsResponse:
        try:
            provisions = self._read.provisions(self._run_on(request.node, request.run_id), self._keyring.unseal)
            answer = pb.GetSecretsResponse(provisions=[wire.encode(each, pb.Provision) for each in provisions])
        except NotProvided as error:
            answer = pb.GetSecretsResponse(missing=str(error))
        await self._runtime.durable()
        return answer

    def close(self) -> None:
        self._streams.wake_all()

    async def located(self, ref: RunRef) -> Located:
        """Finds the requested run's node. Raises LogUnavailable if the run is not and never was on a node."""
        capsule, mission = self._read.capsule(ref.key), ref.key.mission_key
        stopping = [each.shown for each in self._read.stopping_runs(ref.key) if ref.run in (0, each.capsule.run)]
        capsule = stopping[-1] if stopping and (ref.run or not (capsule and capsule.holds_room)) else capsule
        await self._runtime.durable()
        if capsule and capsule.node and ref.run in (0, capsule.run):
            return Located(self._cluster.run_id(capsule), mission, capsule.node, capsule)
        if ref.node and ref.run:
            return Located(self._cluster.past_run_id(ref.key, ref.run), mission, ref.node, None)
        if capsule is None:
            raise LogUnavailable("there is no such capsule")
        why = "has moved" if ref.run else "is Pending" if capsule.pending else "never started"
        raise LogUnavailable(f"capsule {capsule.name} {why}")

    async def read_log(self, ref: RunRef, request: pb.LogRequest) -> LogChunk:
        run = await self.located(ref)
        if not request.session and (chunk := await self._files.get_log(run.mission, run.id, request.offset)):
            return wire.encode(chunk, LogChunk)
        self._node_of(run)
        request.run_id = run.id
        message, wait_s = pb.FollowResponse(log_request=request), request.wait.ToTimedelta().total_seconds()
        answer: pb.SendLogRequest = await self._streams.ask(run.node, ref.team, message, wait_s)
        return answer.chunk

    async def ask(self, run: Located, request: pb.RunRequest) -> pb.ReplyRequest:
        if (node := self._node_of(run)).needs_upgrade:
            raise TransferFailed(f"it is on node {node.name}, and {upgrade_advice(node)}")
        request.run_id = run.id
        message = pb.FollowResponse(run_request=request)
        reply: pb.ReplyRequest = await self._streams.ask(run.node, run.mission.team, message, limits.LOG_WAIT_S)
        return reply

    def _node_of(self, run: Located) -> Node:
        """Returns the run's node. Raises LogUnavailable if the node was deleted or has no agent."""
        if (node := self._read.nodes.get(name := run.node)) is None:
            raise LogUnavailable(f"the log was on node {name}, which has been deleted")
        if not node.agent:
            raise LogUnavailable(f"node {name} has no agent, so it runs nothing")
        return node

    async def _keep_logs(self, report: NodeReport) -> tuple[str, ...]:
        """Stores a report's logs, before their jobs are recorded as ended. Returns the runs whose logs were refused."""
        known = {run: self._cluster.run_known_on(report.node.name, run.run_id) for run in report.runs if run.log}
        logs = {ran: run.log for run, ran in known.items() if ran and not self._is_deleted(ran)}
        refused = await self._files.put_short_logs(logs) if logs else []
        return tuple(run.run_id for run, ran in known.items() if not ran or ran in refused)

    def _is_deleted(self, ran: StoredCapsule) -> bool:
        return (admitted := self._read.missions.get(ran.mission_key)) is None or ran.run < admitted.created

    def _run_on(self, node: str, run_id: str) -> StoredCapsule:
        if (capsule := self._cluster.run_known_on(node, run_id)) and self._read.holds(capsule):
            return capsule
        raise LogUnavailable("that run is not on this node")

    async def _check_follows_on(self, report: NodeReport) -> None:
        try:
            check_follows_on(report, self._start, self._replaces)
        except OtherLedger as error:
            if report.obeyed.ledger_id != self._other_ledger:
                self._other_ledger = report.obeyed.ledger_id
                log.warning("agents follow another ledger, and are refused", cause=str(error))
            raise
        except WentBack as error:
            # A deposed leader is also behind its agents, and learns here that it was deposed.
            await self._runtime.durable()
            self._runtime.close(error)
            raise

    def _next_orders(self, stream: AgentStream, request: pb.FollowRequest, caller: Caller) -> list[pb.FollowResponse]:
        """The orders that changed since the last list, or all orders at first and for an agent on another protocol."""
        only_changes = not stream.all_due and caller.protocol == PROTOCOL
        orders = self._cluster.orders(request.node, request.agent, stream.due if only_changes else None)
        before = {
            stream.sent.pop(key) for key in list(stream.due if only_changes else stream.sent) if key in stream.sent
        }
        stream.sent |= {order.capsule.key: order.run_id for order in orders}
        *pages, last = list(wire.pages(wire.encode(order, pb.Order) for order in orders)) or [[]]
        ending = pb.FollowResponse(
            orders=last,
            forgotten=[self._cluster.run_id(each) for each in stream.forgotten if self._is_deleted(each)],
            superseded=[self._cluster.run_id(each) for each in stream.forgotten if not self._is_deleted(each)],
            only_changes=only_changes,
            withdrawn=sorted(before - {order.run_id for order in orders}) if only_changes else (),
            position=wire.encode(replace(self._start, index=self._read.index), pb.LedgerPosition),
        )
        stream.all_due, stream.due = False, {}
        stream.forgotten.clear()
        return [*(pb.FollowResponse(orders=page, more=True) for page in pages), ending]
