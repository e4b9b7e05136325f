"""The entry point to a Constellation's logic: changes, node reports and the time go in; commits and orders come out.

It has no I/O and no clock. The server, the simulator and the benchmarks all drive this same class.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from msgspec import structs

from constellation.core.changes.admission import priority_of
from constellation.core.changes.capsules import Finish
from constellation.core.changes.clock import ShiftTimes
from constellation.core.changes.holds import Release
from constellation.core.changes.jobs import Cancel, Requeue, Retry
from constellation.core.changes.missions import DeleteMission, PutMission, Reseal, Scale, SetHeld
from constellation.core.changes.nodes import Cordon, DeleteNode, Drain, PutNode
from constellation.core.changes.policies import DeletePolicy, PutPolicy, SetStanding
from constellation.core.changes.versions import RestartService, Undo
from constellation.core.components import Components
from constellation.core.controllers.notices import Notice as Notice
from constellation.core.ledger.change import Change, Refuse
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.quota import check_quota
from constellation.core.ledger.records import Author, StoredCapsule, Write
from constellation.core.moves import Moves
from constellation.core.queries.reads import Reads
from constellation.core.scheduler.placement.policies.catalogue import DEFAULT_POLICY, POLICIES
from constellation.core.scheduler.queue.order import QueueOrder
from constellation.core.scheduler.scheduler import Scheduler
from constellation.core.timing import DEFAULT_RESERVE_AFTER_S, Timing
from orbit_api.model.agents import NodeReport, Order
from orbit_api.model.job_options import PrivateEnvironment
from orbit_api.model.keys import CapsuleKey, MissionKey, new_key
from orbit_api.model.mission import Mission
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, Kind, Outcome, Proposal, Ref, Refused, label_of
from orbit_api.model.reasons import Reason, Why, cancelled
from orbit_api.model.records import Standing
from orbit_api.model.scaling import Autoscaler
from orbit_api.primitives.errors import InvalidInput

_APPLIED_AT_ONCE = 128
_ANYONE = Author()


class Cluster:
    """A Cluster's own methods make changes, and `read` answers queries. `moves` does both for work that moves."""

    def __init__(
        self,
        ledger: Ledger | None = None,
        *,
        identity: LedgerIdentity = LedgerIdentity(),
        policy: str = DEFAULT_POLICY,
        order: QueueOrder = QueueOrder.FAIR,
        reserve_after_s: float = DEFAULT_RESERVE_AFTER_S,
        timing: Timing = Timing(),
        now_s: float = 0.0,
        has_journal: bool = True,
        keeps_history: bool = True,
    ) -> None:
        self.identity = identity
        self.timing = timing
        self._ledger = ledger = ledger or Ledger()
        self._state = ledger.state
        self.advance(now_s)
        ledger.history.is_kept = keeps_history
        self._policy = policy
        self._scheduler = Scheduler(ledger, POLICIES[policy](), order, reserve_after_s)
        self._parts = Components(ledger, self._scheduler, identity, timing)
        self.read = Reads(self._parts)
        self.moves = Moves(ledger, self._scheduler, identity, has_journal=has_journal)

    def follow(self, follower: Callable[[Changes], None], *, first: bool = False) -> None:
        """Calls `follower` after commits. It must change nothing from inside that call. The journal goes `first`."""
        self._ledger.follow(follower, first=first)

    def log_with(self, on_scaling: Callable[[Autoscaler, str], None], on_fault: Callable[[str], None]) -> None:
        """Sets the callbacks for Autoscalers' scaling decisions, and for work that raises an error in the scheduler."""
        self._parts.autoscaling.on_change, self._scheduler.on_fault = on_scaling, on_fault

    def close(self) -> None:
        """Breaks the reference cycle between the ledger and its followers, so that memory is freed promptly."""
        self._ledger.drop_followers()

    def check_sound(self) -> None:
        """Raises LedgerFailed if any commit has failed."""
        self._ledger.check_sound()

    def advance(self, now_s: float) -> None:
        """Sets the time of the changes that follow. It never runs backwards."""
        self._state.now_s = max(self._state.now_s, now_s)

    def follow_clock(self, now_s: float, jump_s: float, since_s: float) -> None:
        """Shifts the times recorded since `since_s` after a clock jump. Then build a new Cluster on the ledger."""
        self._state.now_s = now_s
        self._ledger.propose(ShiftTimes(jump_s, since_s))

    def apply(self, proposals: Sequence[Proposal]) -> list[Outcome]:
        """Commits the proposals in order. Together they form one batch for the scheduler."""
        return [outcome for part in self.apply_in_parts(proposals) for outcome in part]

    def apply_in_parts(self, proposals: Sequence[Proposal], sender: Author = _ANYONE) -> Iterator[list[Outcome]]:
        """Like `apply`, but lazily yields the outcomes in parts. Followers are notified once for each part."""
        ledger, outcomes, batch = self._ledger, [], self._ledger.index + 1
        try:
            for proposal in proposals:
                spec, change = proposal.spec, self._change(proposal, batch, sender)
                subject = f"apply {label_of(spec)}" if proposal.request_id else ""
                is_small = not proposal.only_if_fits and not (type(spec) is Mission and spec.modules[1:])
                outcomes.append(ledger.propose(change, proposal.request_id, subject, in_bulk=is_small))
                if proposal.intent_id and isinstance(spec, Mission):
                    self._parts.intents.add(proposal.intent_id, spec.key)
                if not ledger.unannounced or len(outcomes) == _APPLIED_AT_ONCE:
                    ledger.announce()
                    yield outcomes
                    outcomes = []
        finally:
            ledger.announce()
        yield outcomes

    def delete(
        self,
        ref: Ref,
        request_id: str = "",
        if_version: int | None = None,
        *,
        force: bool = False,
        keeps_files: bool = False,
    ) -> Outcome:
        if ref.kind is Kind.CAPSULE:
            raise InvalidInput("a capsule belongs to its Mission; scale or delete that", "ref", "kind")
        if if_version is not None and ref.kind is not Kind.MISSION:
            raise InvalidInput("is for Missions", "if_version")
        if force and ref.kind is not Kind.NODE:
            raise InvalidInput("is for nodes", "force")
        change: Change = DeletePolicy(ref)
        if ref.kind is Kind.MISSION:
            change = DeleteMission(MissionKey(ref.team, ref.name), if_version, is_expiry=keeps_files)
        elif ref.kind is Kind.NODE:
            change = DeleteNode(ref.name, force)
        return self._ledger.propose(change, request_id, f"delete {ref}")

    def scale(
        self, key: MissionKey, module: str, replicas: int, request_id: str = "", if_version: int | None = None
    ) -> Outcome:
        subject = f"scale Mission {key} to {replicas}"
        return self._ledger.propose(Scale(key, module, replicas, if_version), request_id, subject)

    def undo(self, key: MissionKey, version: int, author: Author, request_id: str = "") -> Outcome:
        return self._ledger.propose(Undo(key, version, author), request_id, f"undo Mission {key}")

    def restart(self, key: MissionKey, author: Author, request_id: str = "") -> Outcome:
        return self._ledger.propose(RestartService(key, author), request_id, f"restart Mission {key}")

    def cordon(self, node: str, cordoned: bool = True, reason: str = "") -> Outcome:
        return self._ledger.propose(Cordon(node, cordoned, reason))

    def drain(self, node: str, *, evict_jobs: bool = False, if_cordoned: bool = False, reason: str = "") -> Outcome:
        return self._ledger.propose(Drain(node, evict_jobs, if_cordoned, reason))

    def cancel(self, key: MissionKey, user: str = "", tasks: int = 0) -> Outcome:
        """`tasks` has a bit for each task of an array to cancel, or is 0 for the whole Mission."""
        return self._ledger.propose(Cancel(key, cancelled(f"by {user or 'a client'}"), tasks))

    def retry(self, key: MissionKey, *, force: bool = False) -> Outcome:
        return self._ledger.propose(Retry(key, force))

    def requeue(self, key: MissionKey, user: str = "", tasks: int = 0) -> Outcome:
        return self._ledger.propose(Requeue(key, Why(Reason.REQUEUED, f"requeued by {user or 'a client'}"), tasks))

    def reseal(self, key: MissionKey, environment: PrivateEnvironment) -> Outcome:
        return self._ledger.propose(Reseal(key, environment))

    def take_notices(self) -> list[Notice]:
        """Returns the notices since the last call. Do not send them before the ledger is durable."""
        unsent = self._parts.notices.unsent
        return [unsent.popleft() for _ in range(len(unsent))]

    def hold(self, key: MissionKey) -> Outcome:
        return self._ledger.propose(SetHeld(key, held=True))

    def release(self, key: MissionKey) -> Outcome:
        return self._ledger.propose(Release(key))

    def set_standing(self, standing: Standing) -> Outcome:
        return self._ledger.propose(SetStanding(standing))

    def finish(self, key: CapsuleKey) -> Outcome:
        """Ends a capsule that no agent runs, as the simulator's jobs end."""
        return self._ledger.propose(Finish(key, succeeded=True))

    def note_archived(self, count: int) -> None:
        """Drops the oldest `count` records of `read.unarchived` from the journal, once they have been archived."""
        self._ledger.note_archived(count)

    def take_report(self, report: NodeReport, now_s: float) -> None:
        """Registers an agent's node, and records the results in its report. Raises OrbitError to refuse the report."""
        self.advance(now_s)
        self._parts.runs.take(report, now_s)
        self._parts.rollouts.note_report(report.node.name)

    def recall_report(self, report: NodeReport, heard_s: float) -> None:
        """Loads a report that this process received as a standby. It may be out of date, so it ends no run."""
        self._parts.runs.recall(report, heard_s)

    def orders(self, node: str, agent: str, only: Iterable[CapsuleKey] | None = None) -> list[Order]:
        """Returns what a node's agent should be running, for all capsules or `only` for some."""
        return list(self._parts.runs.orders(node, agent, only))

    def run_id(self, capsule: StoredCapsule) -> str:
        """The name by which an agent knows a placed capsule."""
        return self._parts.runs.run_id(capsule)

    def past_run_id(self, key: CapsuleKey, run: int) -> str:
        """Like `run_id`, for a run that the ledger may no longer have."""
        return self._parts.runs.id_of(key, run)

    def run_known_on(self, node: str, run_id: str) -> StoredCapsule | None:
        """Returns the run's capsule if it is on the node, or has left it but may still report a result."""
        return self._parts.runs.run_known_on(node, run_id)

    def tick(self, now_s: float) -> None:
        """Runs the timers. Call it every `timing.tick_s` with Unix time that never goes back, and then call `step`."""
        self.advance(now_s)
        self._parts.tick(now_s)

    def step(self, now_s: float) -> bool:
        """Does a bounded piece of waiting work. Returns whether there may be more."""
        self.advance(now_s)
        return self._parts.step()

    @property
    def next_downtime_s(self) -> float:
        """When the next downtime begins or ends, for a caller that steps only when something happens."""
        return self._parts.downtimes.next_s

    def settle(self, now_s: float = 0.0) -> None:
        while self.step(now_s):
            pass

    def has_tried(self, mission: MissionKey) -> bool:
        """Whether each of the Mission's capsules is placed, or Pending with a reason."""
        return self._parts.has_tried(mission)

    def has_tried_ahead_of(self, proposals: Sequence[Proposal]) -> bool:
        """Whether the scheduler has tried all waiting work that would come before any of these Missions."""
        try:
            missions = [each.spec for each in proposals if isinstance(each.spec, Mission)]
            return self._scheduler.has_tried_all_from(min(priority_of(self._state, each)[0] for each in missions))
        except Refused:  # The Mission's PriorityClass may be among the proposals.
            return False

    def fits_now(self, mission: Mission) -> bool:
        """Whether a new Mission would be admitted and wholly placed. It changes nothing."""
        try:
            return self._scheduler.would_fit(*PutMission(mission, 0).preview(self._state, self._ledger.index + 1))
        except Refused:
            return False

    def prepare_fork(self) -> Callable[[], "Cluster"]:
        """Copies the ledger now, and returns a slow function that builds a Cluster from the copy in any thread."""
        return partial(Cluster, self._ledger.fork(), policy=self._policy, order=self._scheduler.order)

    def _change(self, proposal: Proposal, batch: int, sender: Author) -> Change:
        match proposal.spec:
            case Mission() as mission:
                change = PutMission(
                    mission,
                    batch,
                    proposal.if_version,
                    (),
                    new_key(Author, (sender.login or proposal.user, *sender[1:])),
                )
                return self._placed_now(change) if proposal.only_if_fits else change
            case Node() as node:
                return PutNode(node)
            case policy:
                return PutPolicy(policy)

    def _placed_now(self, change: PutMission) -> Change:
        """Returns the change with places for all of its capsules, or a refusal.

        A change to an existing Mission is returned as it is. A Mission that is not to start yet is refused only if it
        could never fit.
        """
        mission = change.mission
        if mission.key in self._state.missions:
            return change
        self._ledger.announce()
        is_for_later = bool(mission.dependencies or mission.held or mission.schedule or mission.waits_for_quota)
        is_for_later = is_for_later or bool(mission.job and mission.job.defers)
        is_for_later = is_for_later or mission.key in self._state.stopping.by_mission
        is_for_later = is_for_later or (bool(self._state.restored_and_ready) and mission.is_job)
        try:
            admitted, capsules = change.preview(self._state, self._ledger.index + 1)
            placements = self._scheduler.plan_now(admitted, capsules)
        except Refused as error:
            return change if is_for_later and error.refusal.cause is Cause.NO_ROOM else Refuse(error.refusal)
        try:
            if mission.modules[0].array and not is_for_later:
                check_quota(self._state, list(map(Write, capsules)))
        except Refused as error:  # An array can queue for its quota, as other work can for room.
            return Refuse(replace(error.refusal, cause=Cause.NO_ROOM))
        return change if is_for_later else structs.replace(change, placements=placements)
