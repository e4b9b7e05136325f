"""The gRPC service for jobs by their ids, and for what is done inside one that runs."""

from collections.abc import AsyncIterator, Iterable, Iterator

import structlog

from constellation.server.access import check_owner, check_running, check_scaling
from constellation.server.archiver import Archiver
from constellation.server.rpc.agents import AgentsService, RunRef
from constellation.server.rpc.changes import key_in, make
from constellation.server.runtime import Runtime
from orbit_api import wire
from orbit_api.model.control import Control, Signal, StepRequest, Tunnel
from orbit_api.model.history import EndedRun, HistoryFilter
from orbit_api.model.indexes import parse_indexes
from orbit_api.model.jobs import JobFilter, JobRecord
from orbit_api.model.proposals import Outcome
from orbit_api.net.callers import Caller, Role
from orbit_api.primitives.errors import TransferFailed, at
from orbit_api.v1 import history_pb2, jobs_pb2 as pb
from orbit_api.v1.agents_pb2 import RunRequest

SERVICE = pb.DESCRIPTOR.services_by_name["Jobs"]

log = structlog.get_logger()


class JobsService:
    def __init__(self, runtime: Runtime, agents: AgentsService, archiver: Archiver) -> None:
        self._runtime = runtime
        self._cluster = runtime.cluster
        self._read = runtime.cluster.read
        self._agents = agents
        self._archiver = archiver

    async def ListJobs(self, request: pb.ListJobsRequest, _: Caller) -> AsyncIterator[pb.ListJobsResponse]:
        self._cluster.advance(self._runtime.now_s())
        listing = self._read.jobs(wanted := wire.decode(JobFilter, request.filter))
        async for page in self._pages(listing.live()):
            yield page
        if wanted.from_history and not wanted.only_unended:
            ids, names = frozenset(wanted.ids), frozenset(wanted.names)
            async for runs in self._archiver.read(HistoryFilter(since_s=wanted.since_s), ids, names):
                found = (e for e in runs if e.ended_s >= wanted.since_s and _may_pass(e, wanted, ids, names))
                async for page in self._pages(listing.past(wire.decode_each(EndedRun, found, "runs"))):
                    yield page
            async for page in self._pages(listing.rest()):
                yield page
        await self._runtime.durable()

    async def GetCaller(self, _request: pb.GetCallerRequest, caller: Caller) -> pb.GetCallerResponse:
        is_operator = caller.role in (None, Role.OPERATOR)
        own = [caller.name, *caller.more_teams] if caller.role is Role.TEAM else []
        reply = pb.GetCallerResponse(
            constellation=self._cluster.identity.name,
            user=caller.user if caller.user != caller.name or caller.account else "",
            teams=self._read.teams() if is_operator else own,
            is_operator=is_operator,
        )
        await self._runtime.durable()
        return reply

    async def Requeue(self, request: pb.RequeueRequest, caller: Caller) -> pb.RequeueResponse:
        def requeue() -> Outcome:
            outcome = self._cluster.requeue(key, caller.person or caller.account, tasks)
            return self._cluster.hold(key) if request.holds and not outcome.refusal else outcome

        with at("tasks"):
            tasks = parse_indexes(request.tasks) if request.tasks else 0
        key = key_in(request)
        (check_owner if caller.job else check_scaling)(caller, key, self._read)
        return pb.RequeueResponse(outcome=await make(self._runtime, requeue, caller, f"Mission {key} requeued"))

    async def Control(self, request: pb.ControlRequest, caller: Caller) -> pb.ControlResponse:
        what, ref = wire.decode(Control, request.control).what, wire.decode(RunRef, request.capsule)
        run = await self._agents.located(ref)
        check_owner(caller, run.mission, self._read)
        check_running(caller, ref.key, run.node, self._read)
        if not run.capsule or run.capsule.finished or run.mission not in self._read.missions:
            raise TransferFailed("it has ended")
        if not caller.job and (isinstance(what, Signal | StepRequest) or (isinstance(what, Tunnel) and what.port)):
            doing = f"port {what.port}" if isinstance(what, Tunnel) else f"{type(what).__name__} {what.name}"
            log.info("reaching in", by=str(caller), capsule="/".join(ref.key), what=doing)
        reply = await self._agents.ask(run, RunRequest(control=request.control))
        return pb.ControlResponse(result=reply.result)

    async def _pages(self, rows: Iterator[JobRecord | None]) -> AsyncIterator[pb.ListJobsResponse]:
        async for turn in self._runtime.in_turns(wire.encode(row, pb.JobRecord) if row else None for row in rows):
            for page in wire.pages(each for each in turn if each is not None):
                await self._runtime.durable()
                yield pb.ListJobsResponse(jobs=page)


def _may_pass(run: history_pb2.EndedRun, wanted: JobFilter, ids: Iterable[int], names: frozenset[str]) -> bool:
    """Whether a run may match the filter. It tests the message, because decoding would take ten times as long."""
    job = run.job
    return (
        bool(job.id)
        and (not names or run.mission in names or job.name in names)
        and (not wanted.users or (job.account or run.user) in wanted.users)
        and (not wanted.ids or job.id in ids or (job.is_array and any(0 < e - job.id <= job.task_ids for e in ids)))
    )
