"""The Constellation gRPC service. Each handler converts, calls, waits for the journal and converts back."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

import structlog
from google.protobuf.message_factory import GetMessageClass

from constellation.core.queries.listing import Selection
from constellation.core.queries.provisions import as_environment, as_secret
from constellation.core.queries.waiting import progress_of
from constellation.core.scheduler.explain.forecast import QueueFilter
from constellation.core.sizing.memory_limit import check_risk
from constellation.journal.backups import backup_parts
from constellation.journal.ca_store import CaStore
from constellation.journal.image import Image
from constellation.server.access import (
    author_of,
    check_changes,
    check_own,
    check_owner,
    check_priority,
    check_scaled_priority,
    check_scaling,
    visible,
)
from constellation.server.archiver import Archiver
from constellation.server.rpc.agents import AgentsService, RunRef
from constellation.server.rpc.changes import audit, is_news, key_in, make
from constellation.server.runtime import Runtime
from constellation.server.sealing import Keyring
from constellation.server.stored_files import StoredFiles
from orbit_api import wire
from orbit_api.model.indexes import parse_indexes
from orbit_api.model.job_options import PrivateEnvironment
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey, new_key
from orbit_api.model.mission import Mission, with_environment
from orbit_api.model.proposals import Effect, Kind, Outcome, Proposal, Ref, label_of
from orbit_api.model.records import Event, Snapshot, Standing, Status
from orbit_api.model.scaling import Autoscaler
from orbit_api.model.secrets import Secret
from orbit_api.net.callers import Caller, Role
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_id, check_name, check_range, check_size, check_text, check_token
from orbit_api.primitives.errors import InvalidInput, at
from orbit_api.primitives.memory import bounded_cache
from orbit_api.primitives.version import PROTOCOL, VERSION
from orbit_api.reporting.inventory import Identity
from orbit_api.v1 import constellation_pb2 as pb, objects_pb2
from orbit_api.v1.agents_pb2 import LogRequest
from orbit_api.wire.proposals import read_proposals, write_outcomes

SERVICE = pb.DESCRIPTOR.services_by_name["Constellation"]
_ADVISED_AT_ONCE = 20  # How many Missions get recommendations before other calls get a turn.
_CAPSULES_A_BATCH = 10_000
_APPLIED_AT_ONCE = 50  # This many proposals take less than a turn.
_APPLY_TURN_S = 0.025  # Longer than other turns, because each pause slows admission.
_PAUSE_S = 0.002

_GIVE_VALUES = "give them under `variables`, or leave the environment out"
log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class _Guarded:
    request_id: str = ""
    if_version: int | None = None

    def __post_init__(self) -> None:
        check_id(self.request_id, "request_id")


@dataclass(frozen=True, kw_only=True)
class _DeleteArguments(_Guarded):
    ref: Ref
    force: bool = False
    keeps_files: bool = False


@dataclass(frozen=True, kw_only=True)
class _ScaleArguments(_Guarded):
    mission: str
    team: str = DEFAULT_TEAM
    module: str = ""
    replicas: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.mission, "mission")
        check_name(self.team, "team")
        check_range(self.replicas, 0, limits.CAPSULES_PER_MISSION, "replicas")


@dataclass(frozen=True, kw_only=True)
class _ReadLogArguments(RunRef):
    wait: timedelta = timedelta()
    session: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.wait.total_seconds(), 0, limits.LOG_WAIT_S, "wait")
        if self.session:
            check_token(self.session, "session")


class ConstellationService:
    def __init__(
        self,
        runtime: Runtime,
        agents: AgentsService,
        identity: Callable[[], Identity],
        max_unready_percent: int,
        keyring: Keyring,
        files: StoredFiles,
        archiver: Archiver,
    ) -> None:
        self._runtime = runtime
        self._make = partial(make, runtime)
        self._cluster = runtime.cluster
        self._read = runtime.cluster.read
        self._agents = agents
        self._identity = identity
        self._keyring = keyring
        # Cached, so that the jobs that one shell submits share one copy of their environment.
        self._sealed = bounded_cache(256)(self._seal)
        self._files = files
        self._archiver = archiver
        self.ca_store: CaStore | None = None
        self._max_unready_percent = max_unready_percent

    async def Apply(self, request: pb.ApplyRequest, caller: Caller) -> pb.ApplyResponse:
        await self._runtime.writable()
        proposals = await self._proposals(request.proposals, caller)
        if conditional := [proposal for proposal in proposals if proposal.only_if_fits]:
            await self._runtime.scheduled(partial(self._cluster.has_tried_ahead_of, conditional))
        outcomes: list[Outcome] = []
        for batch in _batches(proposals):
            if outcomes:
                await asyncio.sleep(_PAUSE_S)
            async with self._runtime.holding_scheduler() if len(batch) > _APPLIED_AT_ONCE else nullcontext():
                await self._runtime.writable()
                before, parts = self._read.index, self._cluster.apply_in_parts(batch, author_of(caller))
                async for turn in self._runtime.in_turns(parts, _APPLY_TURN_S):
                    answers = [answer for part in turn for answer in part]
                    made = zip(proposals[len(outcomes) :], answers, strict=False)
                    audit(caller, [f"{label_of(each.spec)} {a.effect}" for each, a in made if is_news(a, before)])
                    outcomes += answers
        await self._runtime.durable()
        write_outcomes(outcomes, (reply := pb.ApplyResponse()).outcomes)
        return reply

    async def DryRun(
        self, requests: AsyncIterator[pb.DryRunRequest], caller: Caller
    ) -> AsyncIterator[pb.DryRunResponse]:
        fork = await asyncio.to_thread(self._cluster.prepare_fork())
        try:
            await self._runtime.durable()
            async for request in requests:
                turns = self._runtime.in_turns(fork.apply_in_parts(await self._proposals(request.proposals, caller)))
                yield pb.DryRunResponse(
                    outcomes=[_outcome(each) async for turn in turns for part in turn for each in part]
                )
        finally:
            fork.close()

    async def Delete(self, request: pb.DeleteRequest, caller: Caller) -> pb.DeleteResponse:
        asked = wire.decode(_DeleteArguments, request)
        check_changes(caller, [(asked.ref, None)], self._read)
        is_plain = (
            asked.ref.kind is Kind.MISSION
            and not asked.request_id
            and asked.if_version is None
            and not asked.keeps_files
        )
        key = MissionKey(asked.ref.team, asked.ref.name)
        if is_plain and key not in self._read.missions and await self._delete_expired(key, caller):
            audit(caller, [f"the logs and results of {asked.ref} deleted"])
            return pb.DeleteResponse(outcome=_outcome(Outcome(Effect.DELETED, self._read.index)))
        change = partial(
            self._cluster.delete,
            asked.ref,
            asked.request_id,
            asked.if_version,
            force=asked.force,
            keeps_files=asked.keeps_files,
        )
        return pb.DeleteResponse(outcome=await self._make(change, caller, f"{asked.ref} deleted"))

    async def Scale(self, request: pb.ScaleRequest, caller: Caller) -> pb.ScaleResponse:
        asked = wire.decode(_ScaleArguments, request)
        key = MissionKey(asked.team, asked.mission)
        check_scaling(caller, key, self._read)
        change = partial(self._cluster.scale, key, asked.module, asked.replicas, asked.request_id, asked.if_version)
        return pb.ScaleResponse(outcome=await self._make(change, caller, f"Mission {key} scaled to {asked.replicas}"))

    async def Cancel(self, request: pb.CancelRequest, caller: Caller) -> pb.CancelResponse:
        check_text(request.user, "user")
        with at("tasks"):
            tasks = parse_indexes(request.tasks) if request.tasks else 0
        check_owner(caller, key := key_in(request), self._read)
        change = partial(self._cluster.cancel, key, caller.person or request.user, tasks)
        return pb.CancelResponse(outcome=await self._make(change, caller, f"Mission {key} cancelled"))

    async def Retry(self, request: pb.RetryRequest, caller: Caller) -> pb.RetryResponse:
        check_scaling(caller, key := key_in(request), self._read)
        change = partial(self._cluster.retry, key, force=request.force)
        return pb.RetryResponse(outcome=await self._make(change, caller, f"Mission {key} retried"))

    async def Hold(self, request: pb.HoldRequest, caller: Caller) -> pb.HoldResponse:
        check_owner(caller, key := key_in(request), self._read)
        change = partial(self._cluster.hold, key)
        return pb.HoldResponse(outcome=await self._make(change, caller, f"Mission {key} held"))

    async def Release(self, request: pb.ReleaseRequest, caller: Caller) -> pb.ReleaseResponse:
        check_owner(caller, key := key_in(request), self._read)
        change = partial(self._cluster.release, key)
        return pb.ReleaseResponse(outcome=await self._make(change, caller, f"Mission {key} released"))

    async def Cordon(self, request: pb.CordonRequest, caller: Caller) -> pb.CordonResponse:
        check_name(request.node, "node")
        check_text(request.reason, "reason")
        cordoned = request.cordoned or not request.HasField("cordoned")
        change, what = (
            partial(self._cluster.cordon, request.node, cordoned, request.reason),
            "cordoned" if cordoned else "uncordoned",
        )
        return pb.CordonResponse(outcome=await self._make(change, caller, f"Node {request.node} {what}"))

    async def Drain(self, request: pb.DrainRequest, caller: Caller) -> pb.DrainResponse:
        check_name(request.node, "node")
        check_text(request.reason, "reason")
        change = partial(
            self._cluster.drain,
            request.node,
            evict_jobs=request.evict_jobs,
            if_cordoned=request.if_cordoned,
            reason=request.reason,
        )
        return pb.DrainResponse(outcome=await self._make(change, caller, f"Node {request.node} drained"))

    async def SetStanding(self, request: pb.SetStandingRequest, caller: Caller) -> pb.SetStandingResponse:
        standing = wire.decode(Standing, request.standing)
        return pb.SetStandingResponse(
            outcome=await self._make(partial(self._cluster.set_standing, standing), caller, str(standing))
        )

    async def Wait(self, request: pb.WaitRequest, _: Caller) -> pb.WaitResponse:
        check_size(request.missions, limits.BATCH_OBJECTS, "missions")
        keys = dict.fromkeys(_keys_in(request.missions))
        await self._runtime.scheduled(lambda: all(map(self._cluster.has_tried, reversed(keys))))
        turns = self._runtime.in_turns(self._read.reasons(keys))
        progress = progress_of([reason async for turn in turns for reason in turn])
        await self._runtime.durable()
        return wire.encode(progress, pb.WaitResponse)

    async def Snapshot(self, request: pb.SnapshotRequest, caller: Caller) -> AsyncIterator[pb.SnapshotResponse]:
        self._cluster.advance(self._runtime.now_s())
        stored, in_turns = self._read.listing(wire.decode(Selection, request)), self._runtime.in_turns
        capsules = [each async for turn in in_turns(self._read.as_seen(stored.capsules)) for each in turn]
        missions = [each async for turn in in_turns(one.public() for one in stored.missions) for each in turn]
        snapshot = replace(stored.rest, missions=tuple(missions), capsules=tuple(capsules))
        if request.or_kept and not snapshot.missions and not snapshot.moved_missions:
            snapshot = await self._files.as_it_ended(MissionKey(request.team, request.mission)) or snapshot
        await self._runtime.durable()
        async for turn in self._runtime.in_turns(_snapshot_pages(snapshot, caller)):
            for page in turn:
                yield page

    async def ListQueue(self, request: pb.ListQueueRequest, _: Caller) -> AsyncIterator[pb.ListQueueResponse]:
        wanted = wire.decode(QueueFilter, request)
        if wanted.team and wanted.mission:
            await self._runtime.scheduled(partial(self._cluster.has_tried, MissionKey(wanted.team, wanted.mission)))
        self._cluster.advance(self._runtime.now_s())
        rows = self._read.queue(wanted)
        async for turn in self._runtime.in_turns(wire.encode(row, pb.QueuedWork) if row else None for row in rows):
            for page in wire.pages(each for each in turn if each is not None):
                await self._runtime.durable()
                yield pb.ListQueueResponse(work=page)
        await self._runtime.durable()

    async def Watch(self, request: pb.WatchRequest, caller: Caller) -> AsyncIterator[pb.WatchResponse]:
        index = request.after_index
        while True:
            if events := self._read.commit_after(index):
                await self._runtime.durable(index := index + 1)
                for page in _commit_pages(index, events, caller):
                    yield page
            else:
                await self._runtime.next_commit()

    async def GetStatus(self, _request: pb.GetStatusRequest, _: Caller) -> pb.GetStatusResponse:
        self._cluster.advance(self._runtime.now_s())
        totals, identity = self._read.totals(), self._identity()
        health, health_reason = self._read.health(self._max_unready_percent)
        status = Status(
            name=identity.name,
            id=identity.id,
            index=self._read.index,
            health=health,
            health_reason=health_reason,
            labels=identity.labels,
            standbys=identity.standbys,
            absent_standbys=identity.absent_standbys,
            protocol=PROTOCOL,
            version=VERSION,
            agents=totals.agents,
            image_agents=totals.image_agents,
            **self._read.load()._asdict(),
        )
        await self._runtime.durable()
        return wire.encode(status, pb.GetStatusResponse)

    async def ReadLog(self, request: pb.ReadLogRequest, _: Caller) -> pb.ReadLogResponse:
        asked = wire.decode(_ReadLogArguments, request)
        passed_on = LogRequest(offset=request.offset, wait=asked.wait, session=asked.session, consumes=request.consumes)
        return pb.ReadLogResponse(chunk=await self._agents.read_log(asked, passed_on))

    async def Recommend(self, request: pb.RecommendRequest, _: Caller) -> AsyncIterator[pb.RecommendResponse]:
        check_risk(request.risk_percent, "risk_percent")
        missions = self._read.measured_missions(request.team, request.mission)
        await self._runtime.durable()
        for start in range(0, len(missions), _ADVISED_AT_ONCE):
            keys, now_s = missions[start : start + _ADVISED_AT_ONCE], self._runtime.now_s()
            advice = [
                wire.encode(each, pb.Recommendation)
                for key in keys
                for each in self._read.recommendations(key, now_s, request.risk_percent)
            ]
            await self._runtime.durable()
            for page in wire.pages(advice):
                yield pb.RecommendResponse(recommendations=page)

    async def Backup(self, _request: pb.BackupRequest, caller: Caller) -> AsyncIterator[pb.BackupResponse]:
        # Listed in the same step as the ledger is read, so that each run is in one or the other.
        history = await self._archiver.segments()
        index, records = self._read.index, self._read.records()
        await self._runtime.durable()
        image = partial(Image.of_records, self._cluster.identity, index, records)
        parts = backup_parts(image, history, await self._files.each_file(), self.ca_store)
        log.info("backed up", by=str(caller), index=index)
        while (data := await asyncio.to_thread(next, parts, None)) is not None:
            yield pb.BackupResponse(data=data)

    async def _proposals(self, messages: Sequence[pb.Proposal], caller: Caller) -> tuple[Proposal, ...]:
        """Decodes and checks all of the proposals before any is applied."""
        check_size(messages, limits.BATCH_OBJECTS, "proposals")
        for position, message in enumerate(messages):
            wire.check_bytes(message, limits.OBJECT_BYTES, "proposals", position)
        turns = self._runtime.in_turns(read_proposals(messages), _APPLY_TURN_S)
        proposals = tuple([proposal async for turn in turns for proposal in turn])
        for proposal in proposals if caller.role is Role.TEAM else ():
            if isinstance(proposal.spec, Mission):
                check_priority(caller, proposal.spec, self._read)
            elif isinstance(proposal.spec, Autoscaler):
                check_scaled_priority(caller, proposal.spec.mission_key, self._read)
        if any(type(each.spec) is Secret for each in proposals):
            self._keyring.check_may_store(self._read.by_team(Secret))
            seal = self._keyring.seal
            proposals = tuple(replace(e, spec=seal(e.spec)) if type(e.spec) is Secret else e for e in proposals)
        if any(type(each.spec) is Mission and each.spec.job for each in proposals):
            proposals = tuple(map(self._with_sealed_environment, proposals))
        check_changes(caller, ((Ref.to(each.spec), each.spec) for each in proposals), self._read)
        return proposals

    def _seal(self, team: str, environment: PrivateEnvironment) -> PrivateEnvironment:
        return as_environment(self._keyring.seal(as_secret(team, environment)))

    def _with_sealed_environment(self, proposal: Proposal) -> Proposal:
        """Seals a job's environment. An environment that came from a read stands for the Mission's stored one."""
        if not (isinstance(mission := proposal.spec, Mission) and mission.job and (given := mission.job.environment)):
            return proposal
        if given.sealed_by:
            known = self._read.missions.get(mission.key)
            if not (known and known.template.job and (sealed := known.template.job.environment)):
                raise InvalidInput(
                    f"Mission {mission.key} came from a listing, which hides its variables' values; {_GIVE_VALUES}",
                    "job",
                    "environment",
                )
        else:
            self._keyring.check_may_store(self._read.by_team(Secret))
            sealed = self._sealed(mission.team, given)
        return replace(proposal, spec=with_environment(mission, sealed))

    async def _delete_expired(self, key: MissionKey, caller: Caller) -> bool:
        for admitted in kept.missions if (kept := await self._files.as_it_ended(key)) else ():
            check_own(caller, admitted)
        return await self._files.delete_expired(key)


_outcome = partial(wire.encode, message_type=objects_pb2.Outcome)


def _keys_in(refs: Iterable[objects_pb2.Ref]) -> Iterator[MissionKey]:
    for position, ref in enumerate(refs):
        check_name(name := ref.name, "missions", position, "name")
        check_name(team := ref.team or DEFAULT_TEAM, "missions", position, "team")
        yield new_key(MissionKey, (team, name))


def _batches(proposals: Sequence[Proposal]) -> Iterator[list[Proposal]]:
    """Yields one batch, or several if huge Missions would otherwise stall the scheduler and outrun the journal."""
    group: list[Proposal] = []
    capsules = 0
    for proposal in proposals:
        group.append(proposal)
        for module in proposal.spec.modules if isinstance(proposal.spec, Mission) else ():
            capsules += 1 if module.array else module.replicas
        if capsules >= _CAPSULES_A_BATCH:
            yield group
            group, capsules = [], 0
    yield group


def _snapshot_pages(snapshot: Snapshot, caller: Caller) -> Iterator[pb.SnapshotResponse]:
    yield pb.SnapshotResponse(index=snapshot.index)
    fields: Any = pb.SnapshotResponse.DESCRIPTOR.fields
    for field in fields:
        if field.message_type:
            encode = partial(wire.encode, message_type=GetMessageClass(field.message_type))
            for page in wire.pages(encode(visible(caller, each)) for each in getattr(snapshot, field.name)):
                listed: dict[str, Any] = {field.name: page}
                yield pb.SnapshotResponse(index=snapshot.index, **listed)


def _commit_pages(index: int, events: Iterable[Event], caller: Caller) -> Iterator[pb.WatchResponse]:
    shown = (replace(event, record=visible(caller, event.record)) for event in events)
    pages = wire.pages(wire.encode(event, pb.Event) for event in shown)
    page = next(pages, [])
    for following in pages:
        yield pb.WatchResponse(index=index, events=page, more=True)
        page = following
    yield pb.WatchResponse(index=index, events=page)
