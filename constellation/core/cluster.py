"""A Constellation's decisions in one piece: the ledger and the loops that follow it.

It has no I/O and no clock. The server, the simulator and the benchmarks all drive this same class.
"""

from collections.abc import Callable, Sequence
from functools import partial

from constellation.core.controllers.autoscaler.controller import Autoscaling
from constellation.core.controllers.daemons import Daemons
from constellation.core.controllers.liveness import Liveness
from constellation.core.controllers.retention import Retention
from constellation.core.controllers.rollouts import Rollouts
from constellation.core.intents import SettledIntents
from constellation.core.ledger.change import Change
from constellation.core.ledger.ledger import Ledger
from constellation.core.ledger.missions import DeleteMission, PutMission, Scale
from constellation.core.ledger.nodes import Cordon, DeleteNode, Drain, PutNode
from constellation.core.ledger.policies import DeletePolicy, PutPolicy, SetStanding
from constellation.core.observations import Observations
from constellation.core.scheduler.policies.catalogue import DEFAULT_POLICY, POLICIES
from constellation.core.scheduler.scheduler import DEFAULT_RESERVE_AFTER_S, Scheduler
from constellation.core.sizing.recommender import Recommender
from constellation.core.timing import Timing
from orbit_api.errors import InvalidInput
from orbit_api.model.mission import Mission
from orbit_api.model.node import Node
from orbit_api.model.proposals import Kind, Outcome, Proposal, Ref, Refused
from orbit_api.model.records import MissionKey, Standing

_STEP = 32


class Cluster:
    def __init__(
        self,
        ledger: Ledger | None = None,
        *,
        policy: str = DEFAULT_POLICY,
        reserve_after_s: float = DEFAULT_RESERVE_AFTER_S,
        timing: Timing = Timing(),
    ) -> None:
        self.ledger = ledger or Ledger()
        self.state = self.ledger.state
        self.scheduler = Scheduler(self.ledger, POLICIES[policy](), reserve_after_s)
        self.intents = SettledIntents()
        self.timing = timing
        self.observations = Observations(self.ledger)
        self.liveness = Liveness(self.ledger, timing)
        self.rollouts = Rollouts(self.ledger, self.observations)
        self.autoscaling = Autoscaling(self.ledger, self.observations, timing)
        self.recommender = Recommender(self.ledger)
        self._retention = Retention(self.ledger, timing.keep_finished_s)
        self._daemons = Daemons(self.ledger)
        self._policy = policy

    def apply(self, proposals: Sequence[Proposal]) -> list[Outcome]:
        """Proposes each in order. Together they are one batch for the scheduler."""
        batch = self.ledger.index + 1
        outcomes = []
        for proposal in proposals:
            subject = f"apply {Ref.to(proposal.spec)}" if proposal.request_id else ""
            outcomes.append(self.ledger.propose(self._change(proposal, batch), proposal.request_id, subject))
            if proposal.intent_id and isinstance(proposal.spec, Mission):
                self.intents.add(proposal.intent_id, (proposal.spec.team, proposal.spec.name))
        return outcomes

    def delete(self, ref: Ref, request_id: str = "", if_version: int | None = None) -> Outcome:
        if ref.kind is Kind.CAPSULE:
            raise InvalidInput("a capsule belongs to its Mission; scale or delete that", "ref", "kind")
        if if_version is not None and ref.kind is not Kind.MISSION:
            raise InvalidInput("is for Missions", "if_version")
        change: Change = DeletePolicy(ref)
        if ref.kind is Kind.MISSION:
            change = DeleteMission((ref.team, ref.name), if_version)
        elif ref.kind is Kind.NODE:
            change = DeleteNode(ref.name)
        return self.ledger.propose(change, request_id, f"delete {ref}")

    def scale(
        self, key: MissionKey, module: str, replicas: int, request_id: str = "", if_version: int | None = None
    ) -> Outcome:
        subject = f"scale Mission {key[0]}/{key[1]} to {replicas}"
        return self.ledger.propose(Scale(key, module, replicas, if_version), request_id, subject)

    def cordon(self, node: str, cordoned: bool = True) -> Outcome:
        return self.ledger.propose(Cordon(node, cordoned))

    def drain(self, node: str, *, evict_jobs: bool = False) -> Outcome:
        return self.ledger.propose(Drain(node, evict_jobs))

    def set_standing(self, standing: Standing) -> Outcome:
        return self.ledger.propose(SetStanding(standing))

    def tick(self, now_s: float) -> None:
        """Call it every `timing.tick_s`, with seconds since 1970 that never run backwards, and then `step`."""
        self.liveness.tick(now_s)
        self.rollouts.tick()
        self.autoscaling.tick(now_s)
        self._retention.tick(now_s)

    def step(self, now_s: float) -> bool:
        """Does a bounded piece of waiting work. Returns whether there may be more."""
        # Per-node capsules come first, or other work would fill a new node before they exist.
        if self._daemons.step(_STEP) or self.autoscaling.step() or self.rollouts.step():
            return True
        if self.scheduler.step(now_s, _STEP):
            return True
        return self._retention.step() or self._daemons.step(0)

    def settle(self, now_s: float = 0.0) -> None:
        while self.step(now_s):
            pass

    def has_tried(self, mission: MissionKey) -> bool:
        """Whether each of its capsules is placed, or Pending with a reason."""
        return all(map(self.scheduler.has_tried, reversed(list(self.state.capsules_of(mission)))))

    def fits_now(self, mission: Mission) -> bool:
        """Whether a new Mission would be admitted and wholly placed. It changes nothing."""
        try:
            PutMission(mission, 0, plan_now=self.scheduler.plan_now).decide(self.state, self.ledger.index + 1)
        except Refused:
            return False
        return True

    def prepare_fork(self) -> Callable[[], "Cluster"]:
        """Copies the ledger now. What it returns makes a Cluster of the copy, which is slow, in any thread."""
        return partial(Cluster, self.ledger.fork(), policy=self._policy)

    def _change(self, proposal: Proposal, batch: int) -> Change:
        match proposal.spec:
            case Mission() as mission:
                plan_now = self.scheduler.plan_now if proposal.only_if_fits else None
                return PutMission(mission, batch, proposal.if_version, plan_now)
            case Node() as node:
                return PutNode(node)
            case policy:
                return PutPolicy(policy)
