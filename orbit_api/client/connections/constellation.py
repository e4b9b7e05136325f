"""The client of one Constellation."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial
from io import BytesIO
from operator import methodcaller
from os import PathLike
from typing import IO, Any, Self

from orbit_api import wire
from orbit_api.client.connections.any_cluster import Siblings
from orbit_api.client.connections.capsules import CapsuleClient
from orbit_api.client.connections.history import HistoryClient
from orbit_api.client.connections.jobs import JobsClient
from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.client.connections.moves import MovesClient
from orbit_api.client.connections.services import ServicesClient
from orbit_api.client.connections.tokens import TokensClient
from orbit_api.model.execution import LogChunk
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Opening
from orbit_api.model.new_work import check_new_work
from orbit_api.model.proposals import Kind, Outcome, Proposal, Ref, Spec
from orbit_api.model.queue import QueuedWork
from orbit_api.model.records import Capsule, Commit, Event, Progress, Snapshot, Standing, Status
from orbit_api.model.scaling import Recommendation
from orbit_api.net.protocol import mismatch
from orbit_api.net.status import calling
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives import limits
from orbit_api.primitives.address import DEFAULT_CONSTELLATION, THIS_JOB, parse_address
from orbit_api.primitives.errors import InvalidInput, Overloaded
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.primitives.version import PROTOCOL
from orbit_api.v1 import constellation_pb2 as pb, objects_pb2
from orbit_api.wire.proposals import apply_requests, read_outcomes


class ConstellationClient:
    """Give the addresses of one Constellation's processes, or any one of them: the client finds the leader.

    Every method raises Unreachable when the Constellation does not answer within `timeout_s`. `apply` returns its
    refusals, because each object stands alone. The other changes raise Refused. `certs` is a folder, for TLS.
    """

    def __init__(self, *addresses: str, timeout_s: float = 30.0, certs: str | PathLike[str] | None = None) -> None:
        self.addresses = tuple(dict.fromkeys(map(parse_address, addresses or (DEFAULT_CONSTELLATION,))))
        self._timeout_s = timeout_s
        self._finder = LeaderFinder(
            self.addresses, Certs(certs) if certs and THIS_JOB not in self.addresses else None, timeout_s
        )
        self.capsules = CapsuleClient(self._finder)
        self.history = HistoryClient(self._finder)
        self.jobs = JobsClient(self._finder)
        self.moves = MovesClient(self._finder, self.capsules, self._identity)
        self.services = ServicesClient(self._finder)
        self.tokens = TokensClient(self._finder)
        self.sibling = Siblings(lambda others: ConstellationClient(*others, timeout_s=timeout_s, certs=certs))

    def _identity(self) -> Opening:
        status = self.status()
        addresses = tuple(dict.fromkeys((*self.addresses, *status.standbys)))[: limits.PROCESSES]
        return Opening(constellation=status.name, ledger_id=status.id, index=status.index, standbys=addresses)

    def apply(
        self,
        items: Iterable[Spec | Proposal],
        *,
        dry_run: bool = False,
        on_progress: Callable[[int], None] | None = None,
    ) -> list[Outcome]:
        """Creates or changes objects in order, and returns an outcome for each.

        `on_progress` is called with the number of objects answered so far.
        """
        batches = apply_requests(map(_checked, items))  # All are checked before any is sent.
        outcomes: list[Outcome] = []

        def take(reply: pb.ApplyResponse | pb.DryRunResponse, batch: pb.ApplyRequest) -> None:
            if len(reply.outcomes) != len(batch.proposals):
                raise InvalidInput("it does not have an outcome for each object")
            outcomes.extend(read_outcomes(reply.outcomes))
            if on_progress:
                on_progress(len(outcomes))

        def rehearse(stub: Any) -> None:
            requests = (pb.DryRunRequest(proposals=batch.proposals) for batch in batches)
            replies = stub.DryRun(requests, timeout=self._timeout_s * (len(batches) + 1))
            for batch in batches:
                take(next(replies, pb.DryRunResponse()), batch)

        def send(stub: Any, batch: pb.ApplyRequest) -> None:
            take(stub.Apply(batch, timeout=self._timeout_s), batch)

        for step in [rehearse] if dry_run else [partial(send, batch=batch) for batch in batches]:
            self._finder.call(step)
        return outcomes

    def delete(self, ref: Ref, *, request_id: str = "", if_version: int | None = None, force: bool = False) -> Outcome:
        """Deletes an object. For a node that is not reporting, `force` asserts that its jobs are no longer running."""
        target = wire.encode(ref, objects_pb2.Ref)
        request = pb.DeleteRequest(ref=target, request_id=request_id, if_version=if_version, force=force)
        return self._finder.change("Delete", request)

    def expire(self, mission: str, *, team: str = DEFAULT_TEAM, if_version: int | None = None) -> Outcome:
        """Removes a Mission to free its name. Its logs and results are kept, as they are after --keep-finished."""
        target = wire.encode(Ref(Kind.MISSION, mission, team), objects_pb2.Ref)
        return self._finder.change("Delete", pb.DeleteRequest(ref=target, if_version=if_version, keeps_files=True))

    def scale(
        self,
        mission: str,
        replicas: int,
        *,
        team: str = DEFAULT_TEAM,
        module: str = "",
        request_id: str = "",
        if_version: int | None = None,
    ) -> Outcome:
        """`module` may be left out when the Mission has only one."""
        request = pb.ScaleRequest(
            mission=mission, team=team, module=module, replicas=replicas, request_id=request_id, if_version=if_version
        )
        return self._finder.change("Scale", request)

    def cordon(self, node: str, *, reason: str = "") -> Outcome:
        return self._finder.change("Cordon", pb.CordonRequest(node=node, reason=reason))

    def uncordon(self, node: str) -> Outcome:
        return self._finder.change("Cordon", pb.CordonRequest(node=node, cordoned=False))

    def drain(self, node: str, *, evict_jobs: bool = False, if_cordoned: bool = False, reason: str = "") -> Outcome:
        """Cordons the node and moves its work. Jobs that are running stay, unless `evict_jobs`.

        With `if_cordoned` it is refused if someone has uncordoned the node.
        """
        return self._finder.change(
            "Drain", pb.DrainRequest(node=node, evict_jobs=evict_jobs, if_cordoned=if_cordoned, reason=reason)
        )

    def cancel(self, mission: str, *, team: str = DEFAULT_TEAM, tasks: str = "", user: str = "") -> Outcome:
        """Cancels a Mission, or only array `tasks` such as "3,7-9", and keeps its record and logs.

        `user` is who asks.
        """
        return self._finder.change("Cancel", pb.CancelRequest(mission=mission, team=team, tasks=tasks, user=user))

    def retry(self, mission: str, *, team: str = DEFAULT_TEAM, force: bool = False) -> Outcome:
        """Reruns failed or cancelled capsules.

        With `force`, also capsules that may still be running on a silent node.
        """
        return self._finder.change("Retry", pb.RetryRequest(mission=mission, team=team, force=force))

    def hold(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome:
        """Prevents more of the Mission's capsules from starting. Running capsules continue."""
        return self._finder.change("Hold", pb.HoldRequest(mission=mission, team=team))

    def release(self, mission: str, *, team: str = DEFAULT_TEAM) -> Outcome:
        """Lets a held Mission start, whether a user or a restore held it."""
        return self._finder.change("Release", pb.ReleaseRequest(mission=mission, team=team))

    def set_standing(self, standing: Standing) -> Outcome:
        request = pb.SetStandingRequest(standing=wire.encode(standing, objects_pb2.Standing))
        return self._finder.change("SetStanding", request)

    def wait(self, missions: Iterable[Ref | Mission]) -> Progress:
        """Returns once each capsule of these Missions is placed, or is Pending with a reason."""
        placed = 0
        pending, by_code = Counter[str](), Counter[str]()
        for batch in wire.pages(
            objects_pb2.Ref(kind=objects_pb2.KIND_MISSION, name=each.name, team=each.team) for each in missions
        ):
            reply = self._finder.call(methodcaller("Wait", pb.WaitRequest(missions=batch)))
            placed += reply.placed
            pending.update(dict(reply.pending))
            by_code.update(dict(reply.pending_by_code))
        return Progress(placed=placed, pending=FrozenMap(pending), pending_by_code=FrozenMap(by_code))

    def snapshot(self, *kinds: Kind, team: str = "", mission: str = "", node: str = "") -> Snapshot:
        """The ledger at one index: every kind unless some are named, narrowed by the filters."""
        names = [f"KIND_{kind.name}" for kind in kinds]
        return self._snapshot(pb.SnapshotRequest(kinds=names, team=team, mission=mission, node=node))

    def kept(self, mission: str, *, team: str = DEFAULT_TEAM) -> Snapshot:
        """A Mission and its capsules.

        An expired Mission is returned as it ended, while its logs or results are kept.
        """
        kinds = "KIND_MISSION", "KIND_CAPSULE"
        return self._snapshot(pb.SnapshotRequest(kinds=kinds, team=team, mission=mission, or_kept=True))

    def _snapshot(self, request: pb.SnapshotRequest) -> Snapshot:
        def read(stub: Any) -> Snapshot:
            whole = pb.SnapshotResponse()
            for page in stub.Snapshot(request, timeout=self._timeout_s):
                whole.MergeFrom(page)
            return wire.decode(Snapshot, whole)

        return self._finder.call(read)

    def queue(self, *, team: str = "", user: str = "", mission: str = "", limit: int = 0) -> list[QueuedWork]:
        """The waiting work, in the order in which it will be tried. `limit` is the most rows, or 0 for all."""
        request = pb.ListQueueRequest(team=team, user=user, mission=mission, limit=limit)
        return self._finder.collect("ListQueue", request, "work", QueuedWork, is_long=not limit)

    def watch(self, after_index: int) -> Iterator[Commit]:
        """Yields every commit after an index, in order and for ever.

        The server disconnects a watcher that stops reading. This method then resumes from its last commit, or raises
        HistoryGone if that commit is too old.
        """
        while True:
            resumed_from, events = after_index, list[Event]()
            stream, first = self._finder.call(partial(_open_watch, after_index=after_index))
            try:
                with calling(", ".join(self.addresses)):
                    for reply in itertools.chain([first], stream):
                        events += wire.decode_all(Event, reply.events, "events")
                        if not reply.more:
                            yield Commit(after_index := reply.index, tuple(events))
                            events = []
            except Overloaded:
                if after_index == resumed_from:
                    raise
            finally:
                stream.cancel()

    def status(self, *, timeout_s: float | None = None) -> Status:
        """The Constellation's status. The client also learns the standbys' addresses from the reply."""
        patience_s = timeout_s or self._timeout_s
        status = self._finder.call(
            lambda stub: wire.decode(Status, stub.GetStatus(pb.GetStatusRequest(), timeout=patience_s)), patience_s
        )
        if status.protocol != PROTOCOL:
            raise mismatch(f"Constellation {status.name} (Orbit {status.version})", status.protocol, PROTOCOL)
        self._finder.learn(status.standbys, status.name)
        return status

    def read_log(
        self, capsule: Capsule, offset: int = 0, *, wait_s: float = 0.0, session: str = "", consumes: bool = False
    ) -> LogChunk:
        """Reads output of the capsule's run or a session, from 0 or a chunk's `next_offset`. Raises LogUnavailable.

        The reader that the node spools output for sets `consumes`, which lets the node drop the output before `offset`.
        """
        request = pb.ReadLogRequest(
            team=capsule.team,
            mission=capsule.mission,
            module=capsule.module,
            slot=capsule.slot,
            run=capsule.run,
            node=capsule.node,
            offset=offset,
            wait=timedelta(seconds=wait_s),
            session=session,
            consumes=consumes,
        )
        timeout_s = self._timeout_s + wait_s
        return self._finder.call(lambda stub: wire.decode(LogChunk, stub.ReadLog(request, timeout=timeout_s).chunk))

    def recommend(self, *, team: str = "", mission: str = "", risk_percent: float = 0.0) -> list[Recommendation]:
        """Resource advice for each Module that runs, or has run, on a node with an agent. Changes nothing.

        `risk_percent` is the percentage of days on which a memory limit may be exceeded, or 0 for the default.
        """
        request = pb.RecommendRequest(team=team, mission=mission, risk_percent=risk_percent)
        return self._finder.collect("Recommend", request, "recommendations", Recommendation)

    def backup(self) -> bytes:
        """The ledger at one index, its history and its files, as `orbit constellation restore` reads them."""
        self.backup_to(whole := BytesIO())
        return whole.getvalue()

    def backup_to(self, file: IO[bytes]) -> None:
        """Like `backup`, but streams to a file. There is no timeout."""
        self._finder.call(lambda stub: file.writelines(part.data for part in stub.Backup(pb.BackupRequest())))

    def close(self) -> None:
        self._finder.close()
        self.sibling.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open_watch(stub: Any, after_index: int) -> tuple[Any, pb.WatchResponse]:
    """Opens a watch and reads its first message, since only that shows whether the server is the leader."""
    stream = stub.Watch(pb.WatchRequest(after_index=after_index))
    if (first := next(stream, None)) is None:
        raise InvalidInput("the watch ended")
    return stream, first


def _checked(item: Spec | Proposal) -> Proposal:
    proposal = item if isinstance(item, Proposal) else Proposal(item)
    if isinstance(proposal.spec, Mission):
        check_new_work(proposal.spec)
    return proposal


def check_sendable(spec: Spec) -> None:
    """Raises InvalidInput if `apply` would."""
    apply_requests([_checked(spec)])
