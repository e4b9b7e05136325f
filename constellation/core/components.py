"""Builds a Constellation's scheduler and controllers around its ledger. Only the Cluster and its queries see them."""

from constellation.core.controllers.autoscaler.controller import Autoscaling
from constellation.core.controllers.daemons import Daemons
from constellation.core.controllers.deadlines import Deadlines
from constellation.core.controllers.downtimes import Downtimes
from constellation.core.controllers.liveness import Liveness
from constellation.core.controllers.notices import Notices
from constellation.core.controllers.retention import Retention
from constellation.core.controllers.rollouts import Rollouts
from constellation.core.controllers.runs import Runs
from constellation.core.controllers.schedules import Schedules
from constellation.core.controllers.sick_nodes import SickNodes
from constellation.core.controllers.starts import Starts
from constellation.core.intents import SettledIntents
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.ledger.ledger import Ledger
from constellation.core.scheduler.scheduler import Scheduler
from constellation.core.sizing.recommender import Recommender
from constellation.core.timing import Timing
from orbit_api.model.keys import MissionKey

_STEP = 32


class Components:
    def __init__(self, ledger: Ledger, scheduler: Scheduler, identity: LedgerIdentity, timing: Timing) -> None:
        self.ledger = ledger
        self.state = ledger.state
        self.scheduler = scheduler
        self.intents = SettledIntents()
        self.liveness = Liveness(ledger, timing)
        self.rollouts = Rollouts(ledger, self.liveness, scheduler.has_tried)
        self.autoscaling = Autoscaling(ledger, timing)
        self.recommender = Recommender(ledger, timing)
        self.sick_nodes = SickNodes(ledger)
        self.downtimes = Downtimes(ledger)
        self.runs = Runs(ledger, identity, self.liveness, self.recommender, self.sick_nodes, scheduler.has_other_node)
        self.retention = Retention(ledger, timing.keep_finished_s)
        self.daemons = Daemons(ledger)
        self.starts = Starts(ledger)
        self.schedules = Schedules(ledger)
        self.deadlines = Deadlines(ledger)
        self.notices = Notices(ledger)

    def tick(self, now_s: float) -> None:
        self.liveness.tick(now_s)
        self.sick_nodes.tick(now_s)
        self.rollouts.tick()
        self.autoscaling.tick(now_s)
        self.recommender.tick(now_s)
        self.retention.tick(now_s)
        self.starts.tick()
        self.schedules.tick(now_s)
        self.deadlines.tick(now_s)

    def step(self) -> bool:
        if self.downtimes.step(_STEP):
            return True
        # Per-node capsules come first, or other work would fill a new node before they exist.
        if self.daemons.step(_STEP) or self.autoscaling.step() or self.rollouts.step():
            return True
        if self.schedules.step() or self.starts.step(_STEP) or self.retention.prune() or self.scheduler.step(_STEP):
            return True
        return self.retention.step() or self.daemons.step(0) or self.starts.step(0)

    def has_tried(self, mission: MissionKey) -> bool:
        """Whether each of the Mission's capsules is placed, or Pending with a reason."""
        records = self.state.capsules.get(mission, {})
        return not self.starts.is_due(mission) and all(map(self.scheduler.has_tried, reversed(records)))
