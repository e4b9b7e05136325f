"""The gRPC service that agents call. No order leaves before the placement that it rests on is durable."""

from collections.abc import AsyncIterator
from datetime import timedelta

import structlog

from constellation.server.agent_streams import AgentStreams
from constellation.server.runtime import Runtime
from orbit_api import features, limits, wire
from orbit_api.checks import check_name
from orbit_api.errors import InvalidInput, LogUnavailable
from orbit_api.model.agents import NodeReport, Welcome
from orbit_api.model.keys import CapsuleKey
from orbit_api.transport.callers import Caller
from orbit_api.v1 import agents_pb2 as pb
from orbit_api.v1.objects_pb2 import LogChunk

SERVICE = pb.DESCRIPTOR.services_by_name["Agents"]

log = structlog.get_logger()


class AgentsService:
    def __init__(self, runtime: Runtime, epoch: int) -> None:
        cluster = runtime.cluster
        self._runtime = runtime
        self._state = cluster.state
        self._epoch = epoch
        self._cluster = cluster
        self._streams = AgentStreams(cluster.ledger)
        self._welcome = Welcome(
            constellation=cluster.identity.name,
            ledger_id=cluster.identity.id,
            report_every=timedelta(seconds=cluster.timing.collect_every_s),
            keep_finished=timedelta(seconds=cluster.timing.keep_finished_s),
            features=features.SUPPORTED,
        )

    async def Report(self, request: pb.ReportRequest, caller: Caller) -> pb.ReportResponse:
        wire.check_bytes(request.node, limits.OBJECT_BYTES, "node")
        report, name = wire.decode(NodeReport, request), self._welcome.constellation
        if report.constellation not in ("", name):
            raise InvalidInput(
                f"this is Constellation {name}, and the node runs work of {report.constellation} (see --data-dir)"
            )
        before = self._state.nodes.get(report.node.name)
        try:
            self._cluster.take_report(report, self._runtime.now_s())
        finally:
            await self._runtime.durable()  # A refusal is an answer too, and this one makes the agent stop its work.
        if self._state.nodes.get(report.node.name) is not before:
            log.info("changed", by=str(caller), changes=[f"Node {report.node.name} joined or changed"])
        return wire.encode(self._welcome, pb.ReportResponse)

    async def Follow(self, request: pb.FollowRequest, _: Caller) -> AsyncIterator[pb.FollowResponse]:
        check_name(request.node, "node")
        node = self._state.nodes.get(request.node)
        if not node or not node.agent or node.agent != request.agent:
            raise InvalidInput(f"this agent has not joined as node {request.node}")
        with self._streams.connect(request.node) as stream:
            while True:
                stream.awake.clear()
                if stream.orders_due:
                    stream.orders_due = False
                    orders = self._cluster.orders(request.node, request.agent)
                    forgotten = list(map(self._cluster.run_id, stream.forgotten))
                    stream.forgotten.clear()
                    await self._runtime.durable()
                    pages = list(wire.pages(wire.encode(order, pb.Order) for order in orders)) or [[]]
                    for page in pages[:-1]:
                        yield pb.FollowResponse(orders=page, more=True)
                    yield pb.FollowResponse(orders=pages[-1], forgotten=forgotten, epoch=self._epoch)
                while stream.unsent:
                    yield pb.FollowResponse(log_request=stream.unsent.popitem()[1])
                await stream.awake.wait()

    async def SendLog(self, request: pb.SendLogRequest, _: Caller) -> pb.SendLogResponse:
        self._streams.deliver(request)
        return pb.SendLogResponse()

    def close(self) -> None:
        self._streams.wake_all()

    async def read_log(self, key: CapsuleKey, run: int, offset: int, wait: timedelta) -> LogChunk:
        capsule = self._state.capsule(key)
        node = self._state.nodes.get(capsule.node) if capsule else None
        await self._runtime.durable()
        if capsule is None:
            raise LogUnavailable("there is no such capsule")
        if capsule.pending or run not in (0, capsule.run):
            raise LogUnavailable(f"capsule {capsule.name} {'has moved' if run else 'is Pending'}")
        if node is None:
            raise LogUnavailable(f"the log was on node {capsule.node}, which has been deleted")
        if not node.agent:
            raise LogUnavailable(f"node {node.name} has no agent, so it runs nothing")
        return await self._streams.fetch_log(node.name, self._cluster.run_id(capsule), offset, wait)
