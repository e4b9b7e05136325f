"""The gRPC service for rollouts and endpoints."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from constellation.core.ledger.records import Author
from constellation.core.queries.services import EndpointFilter
from constellation.server.access import author_of, check_scaling, visible_version
from constellation.server.rpc.changes import key_in, make
from constellation.server.runtime import Runtime
from orbit_api import wire
from orbit_api.model.keys import MissionKey
from orbit_api.model.services import ServiceEndpoint
from orbit_api.net.callers import Caller
from orbit_api.primitives.checks import check_id, check_text
from orbit_api.v1 import objects_pb2, services_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["Services"]


class ServicesService:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._cluster = runtime.cluster

    async def GetRollout(self, request: pb.GetRolloutRequest, _: Caller) -> pb.GetRolloutResponse:
        self._cluster.advance(self._runtime.now_s())
        statuses = self._cluster.read.rollout(key_in(request))
        await self._runtime.durable()
        return pb.GetRolloutResponse(modules=[wire.encode(each, pb.RolloutStatus) for each in statuses])

    async def ListVersions(
        self, request: pb.ListVersionsRequest, caller: Caller
    ) -> AsyncIterator[pb.ListVersionsResponse]:
        admitted = self._cluster.read.missions.get(key := key_in(request))
        await self._runtime.durable()
        for version in (*admitted.past_versions, admitted.current_version) if admitted else ():
            message = wire.encode(visible_version(caller, key.team, version), objects_pb2.ServiceVersion)
            yield pb.ListVersionsResponse(version=message)

    async def UndoRollout(self, request: pb.UndoRolloutRequest, caller: Caller) -> pb.UndoRolloutResponse:
        key, author = self._checked(request, caller)
        change = partial(self._cluster.undo, key, request.to_version, author, request.request_id)
        return pb.UndoRolloutResponse(outcome=await make(self._runtime, change, caller, f"Mission {key} rolled back"))

    async def RestartService(self, request: pb.RestartServiceRequest, caller: Caller) -> pb.RestartServiceResponse:
        key, author = self._checked(request, caller)
        change = partial(self._cluster.restart, key, author, request.request_id)
        return pb.RestartServiceResponse(outcome=await make(self._runtime, change, caller, f"Mission {key} restarted"))

    async def ListEndpoints(
        self, request: pb.ListEndpointsRequest, _: Caller
    ) -> AsyncIterator[pb.ListEndpointsResponse]:
        found = await self.endpoints(wire.decode(EndpointFilter, request))
        pages = wire.pages(wire.encode(each, pb.ServiceEndpoint) for each in found)
        async for turn in self._runtime.in_turns(pages):
            for page in turn:
                yield pb.ListEndpointsResponse(endpoints=page)

    async def endpoints(self, wanted: EndpointFilter) -> list[ServiceEndpoint]:
        turns = self._runtime.in_turns(self._cluster.read.endpoints(wanted))
        found = [each async for turn in turns for each in turn if each]
        await self._runtime.durable()
        return found

    def _checked(self, request: Any, caller: Caller) -> tuple[MissionKey, Author]:
        check_id(request.request_id, "request_id")
        check_text(request.user, "user")
        check_scaling(caller, key := key_in(request), self._cluster.read)
        return key, author_of(caller, request.user)
