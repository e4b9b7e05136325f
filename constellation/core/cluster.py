"""The one door to a Constellation's decisions: changes, node reports and the time go in; commits and orders come out.

It has no I/O and no clock. The server, the simulator and the benchmarks all drive this same class.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from constellation.core.changes.admission import Author, priority_of
from constellation.core.changes.clock import ShiftTimes
from constellation.core.changes.holds import Release
from constellation.core.changes.jobs import Cancel, Retry
from constellation.core.changes.missions import DeleteMission, PutMission, Scale, SetHeld
from constellation.core.changes.nodes import Cordon, DeleteNode, Drain, PutNode
from constellation.core.changes.policies import DeletePolicy, PutPolicy, SetStanding
from constellation.core.changes.versions import RestartService, Undo
from constellation.core.controllers.autoscaler.controller import Autoscaling
from constellation.core.controllers.daemons import Daemons
from constellation.core.controllers.deadlines import Deadlines
from constellation.core.controllers.liveness import Liveness
from constellation.core.controllers.retention import Retention
from constellation.core.controllers.rollouts import Rollouts
from constellation.core.controllers.runs import Runs
from constellation.core.controllers.schedules import Schedules
from constellation.core.controllers.starts import Starts
from constellation.core.intents import SettledIntents
from constellation.core.ledger.change import Change, Refuse
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.quota import check_quota
from constellation.core.moves import Moves
from constellation.core.scheduler.policies.catalogue import DEFAULT_POLICY, POLICIES
from constellation.core.scheduler.queue.order import QueueOrder
from constellation.core.scheduler.scheduler import DEFAULT_RESERVE_AFTER_S, Scheduler
from constellation.core.sizing.recommender import Recommender
from constellation.core.timing import Timing
from orbit_api.model.agents import NodeReport, Order
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, Kind, Outcome, Proposal, Ref, Refused
from orbit_api.model.reasons import cancelled
from orbit_api.model.records import Capsule, Event, Standing
from orbit_api.primitives.errors import InvalidInput

_STEP = 32
_ANYONE = Author()


class Cluster:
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
    ) -> None:
        self.ledger = ledger or Ledger()
        self.identity = identity
        self.state = self.ledger.state
        self.advance(now_s)
        self.scheduler = Scheduler(self.ledger, POLICIES[policy](), order, reserve_after_s)
        self.backlog = self.scheduler.backlog
        self.moves = Moves(self.ledger, self.scheduler, identity, has_journal=has_journal)
        self.intents = SettledIntents()
        self.timing = timing
        self.liveness = Liveness(self.ledger, timing)
        self.rollouts = Rollouts(self.ledger, self.liveness, self.scheduler.has_tried)
        self.autoscaling = Autoscaling(self.ledger, timing)
        self.recommender = Recommender(self.ledger, timing)
        self._runs = Runs(self.ledger, identity, self.liveness, self.recommender)
        self._retention = Retention(self.ledger, timing.keep_finished_s)
        self._daemons = Daemons(self.ledger)
        self.starts = Starts(self.ledger)
        self.schedules = Schedules(self.ledger)
        self._deadlines = Deadlines(self.ledger)
        self._policy = policy

    def advance(self, now_s: float) -> None:
        """Sets the time of the changes that follow. It never runs backwards."""
        self.state.now_s = max(self.state.now_s, now_s)

    def follow_clock(self, now_s: float, jump_s: float, since_s: float) -> None:
        """The clock that had been in use `since_s` was wrong. Afterwards, make a new Cluster of the ledger."""
        self.state.now_s = now_s
        self.ledger.propose(ShiftTimes(jump_s, since_s))

    def apply(self, proposals: Sequence[Proposal]) -> list[Outcome]:
        """Proposes each in order. Together they are one batch for the scheduler."""
        return list(self.apply_each(proposals))

    def apply_each(self, proposals: Sequence[Proposal], sender: Author = _ANYONE) -> Iterator[Outcome]:
        """The same, with each proposed as its outcome is asked for."""
        batch = self.ledger.index + 1
        for proposal in proposals:
            subject = f"apply {Ref.to(proposal.spec)}" if proposal.request_id else ""
            outcome = self.ledger.propose(self._change(proposal, batch, sender), proposal.request_id, subject)
            if proposal.intent_id and isinstance(proposal.spec, Mission):
                self.intents.add(proposal.intent_id, proposal.spec.key)
            yield outcome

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
        return self.ledger.propose(change, request_id, f"delete {ref}")

    def scale(
        self, key: MissionKey, module: str, replicas: int, request_id: str = "", if_version: int | None = None
    ) -> Outcome:
        subject = f"scale Mission {key} to {replicas}"
        return self.ledger.propose(Scale(key, module, replicas, if_version), request_id, subject)

    def undo(self, key: MissionKey, version: int, author: Author, request_id: str = "") -> Outcome:
        return self.ledger.propose(Undo(key, version, author), request_id, f"undo Mission {key}")

    def restart(self, key: MissionKey, author: Author, request_id: str = "") -> Outcome:
        return self.ledger.propose(RestartService(key, author), request_id, f"restart Mission {key}")

    def cordon(self, node: str, cordoned: bool = True) -> Outcome:
        return self.ledger.propose(Cordon(node, cordoned))

    def drain(self, node: str, *, evict_jobs: bool = False, if_cordoned: bool = False) -> Outcome:
        return self.ledger.propose(Drain(node, evict_jobs, if_cordoned))

    def cancel(self, key: MissionKey, user: str = "", tasks: int = 0) -> Outcome:
        """`tasks` has a bit for each task of an array to cancel, or is 0 for the whole Mission."""
        return self.ledger.propose(Cancel(key, cancelled(f"by {user or 'a client'}"), tasks))

    def retry(self, key: MissionKey, *, force: bool = False) -> Outcome:
        return self.ledger.propose(Retry(key, force))

    def hold(self, key: MissionKey) -> Outcome:
        return self.ledger.propose(SetHeld(key, held=True))

    def release(self, key: MissionKey) -> Outcome:
        return self.ledger.propose(Release(key))

    def set_standing(self, standing: Standing) -> Outcome:
        return self.ledger.propose(SetStanding(standing))

    def take_report(self, report: NodeReport, now_s: float) -> None:
        """Joins an agent's node, and passes the verdicts that its report calls for. Raises OrbitError to refuse it."""
        self.advance(now_s)
        self._runs.take(report, now_s)
        self.rollouts.note_report(report.node.name)

    def recall_report(self, report: NodeReport, heard_s: float) -> None:
        """Takes a report that this process had as a standby. It may be out of date, so it leads to no verdict."""
        self._runs.recall(report, heard_s)

    def orders(self, node: str, agent: str, only: Iterable[CapsuleKey] | None = None) -> list[Order]:
        """What a node's agent should be running: all of it, or `only` of some capsules."""
        return list(self._runs.orders(node, agent, only))

    def run_id(self, capsule: Capsule) -> str:
        """The name by which an agent knows a placed capsule."""
        return self._runs.run_id(capsule)

    def past_run_id(self, key: CapsuleKey, run: int) -> str:
        """The same, for a run that the ledger may no longer have."""
        return self._runs.id_of(key, run)

    def run_known_on(self, node: str, run_id: str) -> Capsule | None:
        """A capsule that is placed there, or that has left and may still have something to hand in."""
        return self._runs.run_known_on(node, run_id)

    def tick(self, now_s: float) -> None:
        """Call it every `timing.tick_s`, with seconds since 1970 that never run backwards, and then `step`."""
        self.advance(now_s)
        self.liveness.tick(now_s)
        self.rollouts.tick()
        self.autoscaling.tick(now_s)
        self.recommender.tick(now_s)
        self._retention.tick(now_s)
        self.starts.tick()
        self.schedules.tick(now_s)
        self._deadlines.tick(now_s)

    def step(self, now_s: float) -> bool:
        """Does a bounded piece of waiting work. Returns whether there may be more."""
        self.advance(now_s)
        # Per-node capsules come first, or other work would fill a new node before they exist.
        if self._daemons.step(_STEP) or self.autoscaling.step() or self.rollouts.step():
            return True
        if self.schedules.step() or self.starts.step(_STEP) or self._retention.prune() or self.scheduler.step(_STEP):
            return True
        return self._retention.step() or self._daemons.step(0) or self.starts.step(0)

    def settle(self, now_s: float = 0.0) -> None:
        while self.step(now_s):
            pass

    def has_tried(self, mission: MissionKey) -> bool:
        """Whether each of its capsules is placed, or Pending with a reason."""
        capsules = reversed(list(self.state.capsules_of(mission)))
        return not self.starts.is_due(mission) and all(map(self.scheduler.has_tried, capsules))

    def has_tried_ahead_of(self, proposals: Sequence[Proposal]) -> bool:
        """Whether all waiting work that has first call on room, before any of these Missions, has had its try."""
        try:
            missions = [each.spec for each in proposals if isinstance(each.spec, Mission)]
            return self.scheduler.has_tried_all_from(min(priority_of(self.state, each)[0] for each in missions))
        except Refused:  # Its PriorityClass may be among the proposals.
            return False

    def fits_now(self, mission: Mission) -> bool:
        """Whether a new Mission would be admitted and wholly placed. It changes nothing."""
        try:
            return self.scheduler.would_fit(*PutMission(mission, 0).preview(self.state, self.ledger.index + 1))
        except Refused:
            return False

    def prepare_fork(self) -> Callable[[], "Cluster"]:
        """Copies the ledger now. What it returns makes a Cluster of the copy, which is slow, in any thread."""
        return partial(Cluster, self.ledger.fork(), policy=self._policy, order=self.scheduler.order)

    def _change(self, proposal: Proposal, batch: int, sender: Author) -> Change:
        match proposal.spec:
            case Mission() as mission:
                change = PutMission(mission, batch, proposal.if_version, author=Author(proposal.user, *sender[1:]))
                return self._placed_now(change) if proposal.only_if_fits else change
            case Node() as node:
                return PutNode(node)
            case policy:
                return PutPolicy(policy)

    def _placed_now(self, change: PutMission) -> Change:
        """The change with places for all of its capsules, or a refusal. A Mission that exists is only changed.

        One that is not to start yet is refused only if it could never fit.
        """
        mission = change.mission
        if mission.key in self.state.missions:
            return change
        is_for_later = mission.dependencies or mission.held or mission.schedule or mission.waits_for_quota
        is_for_later = is_for_later or mission.key in self.state.stopping.by_mission
        is_for_later = is_for_later or (bool(self.state.restored_and_ready) and mission.is_job)
        try:
            admitted, capsules = change.preview(self.state, self.ledger.index + 1)
            placements = self.scheduler.plan_now(admitted, capsules)
        except Refused as error:
            return change if is_for_later and error.refusal.cause is Cause.NO_ROOM else Refuse(error.refusal)
        try:
            if mission.modules[0].array and not is_for_later:
                check_quota(self.state, list(map(Event, capsules)))
        except Refused as error:  # An array can queue for its quota, as other work can for room.
            return Refuse(replace(error.refusal, cause=Cause.NO_ROOM))
        return change if is_for_later else replace(change, placements=placements)
