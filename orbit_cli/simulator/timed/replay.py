"""Drives real Constellations through a log's arrivals and the departures that follow from them.

Only this module knows a job's run time. A Constellation learns it when the job ends, as it would from an agent.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from constellation.core.cluster import Cluster
from constellation.core.ledger.commits import Changes
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api.client.files.job_logs.log import LoggedJob
from orbit_api.client.moves.one_pass import MoveResult
from orbit_api.model.keys import CapsuleKey, MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.node import DEFAULT_POD_SLOTS, Node
from orbit_api.model.proposals import Kind, Proposal, Ref
from orbit_api.rules.resources import CPU, PODS, Resources
from orbit_cli.simulator.hinting import REPORT_PERIOD_S
from orbit_cli.simulator.offering import offer, prepare
from orbit_cli.simulator.scenario import Scenario
from orbit_cli.simulator.timed.routing import Router


@dataclass(slots=True)
class Fate:
    """What became of a job. Times are for its last run, on the log's clock. `reason` says why it never ran."""

    job: LoggedJob
    constellation: str = ""
    start_s: float | None = None
    run_s: float = 0.0
    preemptions: int = 0
    reason: str = ""
    moved_from: str = ""


class Replay:
    """The scenario's own Missions are there from the start, and never end.

    With `rebalances`, every job is movable, and a rebalancing pass follows each round of reports that has changes.
    """

    def __init__(
        self, scenario: Scenario, policy: str, order: QueueOrder, constellations: int, *, rebalances: bool = False
    ) -> None:
        nodes = list(map(_with_a_slot_for_each_cpu, scenario.nodes))
        hands = [nodes[first::constellations] for first in range(constellations)]
        run = prepare(scenario, policy, hands, order)
        for number, mission in enumerate(scenario.missions):
            offer(run, run.clusters[number % constellations], Proposal(mission))
        self.clusters = run.by_name()
        self._router = Router(self.clusters)
        # Each job's fate, and the ledger index of its run, or 0 while it waits.
        self._live: dict[MissionKey, tuple[Fate, int]] = {}
        self._ends: list[tuple[float, int, MissionKey]] = []
        self._rebalances = rebalances
        self._downtimes = scenario.downtimes
        self._origin_s = 0.0  # The Constellations' clock starts at 0.
        for cluster in run.clusters:
            cluster.follow(partial(self._observe, cluster))

    def run(self, jobs: Sequence[LoggedJob], on_progress: Callable[[int], None] = lambda _: None) -> list[Fate]:
        """Returns the fates in the jobs' order. At each moment, jobs end first, then arrive, and then start."""
        fates = list(map(Fate, jobs))
        arrivals = sorted(fates, key=lambda fate: fate.job.submit_s)[::-1]
        self._origin_s = arrivals[-1].job.submit_s if arrivals else 0.0
        pass_s, downtime_s = math.inf, self._plan_downtimes()
        while arrivals or self._ends or pass_s < math.inf or (self._live and downtime_s < math.inf):
            arrives_s = arrivals[-1].job.submit_s - self._origin_s if arrivals else math.inf
            now_s = min(arrives_s, self._ends[0][0] if self._ends else math.inf, pass_s, downtime_s)
            self._router.report_if_due(now_s, arrives_s)
            for cluster in self.clusters.values():
                cluster.advance(now_s)
            while self._ends and self._ends[0][0] <= now_s:
                self._end(*heapq.heappop(self._ends)[1:])
            while arrivals and arrivals[-1].job.submit_s - self._origin_s <= now_s:
                self._arrive(arrivals.pop(), now_s)
                on_progress(len(fates) - len(arrivals))
            for cluster in self.clusters.values():
                cluster.settle(now_s)
            downtime_s = min(each.next_downtime_s for each in self.clusters.values())
            has_news = now_s < pass_s or self._rebalance(now_s)
            is_due = (
                has_news and self._rebalances and any(each.read.totals().movable for each in self.clusters.values())
            )
            pass_s = (now_s // REPORT_PERIOD_S + 1) * REPORT_PERIOD_S if is_due else math.inf
        for key, (fate, _) in self._live.items():
            cluster = self.clusters[fate.constellation]
            fate.reason = next(cluster.read.as_seen(cluster.read.capsules_of(key))).reason
        return fates

    def _plan_downtimes(self) -> float:
        """Applies the downtimes, shifted from the log's clock. Returns when to check them first."""
        shifted = [replace(each, start=each.start - timedelta(seconds=self._origin_s)) for each in self._downtimes]
        for cluster in self.clusters.values():
            cluster.apply(list(map(Proposal, shifted)))
        return 0.0 if shifted else math.inf

    def _arrive(self, fate: Fate, now_s: float) -> None:
        mission = self._with_free_name(
            replace(fate.job.mission, movable=True) if self._rebalances else fate.job.mission
        )
        self._live[mission.key] = fate, 0
        fate.constellation, fate.reason = self._router.send(mission, now_s)
        if fate.reason:
            del self._live[mission.key]

    def _rebalance(self, now_s: float) -> bool:
        """Returns whether any job moved. Records of the moves are dropped, because a log may reuse a name."""
        moves = [each for each in self._router.rebalance(now_s) if each.result is MoveResult.MOVED]
        for move in moves:
            if live := self._live.get(move.mission):
                live[0].constellation, live[0].moved_from = move.target, move.source
            self.clusters[move.source].moves.forget(move.mission)
            self.clusters[move.source].settle(now_s)
        return bool(moves)

    def _with_free_name(self, mission: Mission) -> Mission:
        """Renames a Mission whose name is in use. Logs reuse a name for a requeued job, or when ids wrap around."""
        if any(mission.key in cluster.read.missions for cluster in self.clusters.values()):
            number = sum(cluster.read.index for cluster in self.clusters.values())
            return self._with_free_name(replace(mission, name=f"{mission.name[:200]} ({number})"))
        return mission

    def _end(self, run: int, key: MissionKey) -> None:
        if self._live.get(key, (None, 0))[1] == run:  # If not, it was preempted.
            cluster = self.clusters[self._live.pop(key)[0].constellation]
            cluster.finish(CapsuleKey(*key, cluster.read.missions[key].modules[0].name, "0"))
            cluster.delete(Ref(Kind.MISSION, key.name, key.team))

    def _observe(self, cluster: Cluster, changes: Changes) -> None:
        for capsule in (each.record for each in changes.capsules if not each.deleted and not each.split_from):
            if not (live := self._live.get(capsule.mission_key)) or capsule.run == live[1]:
                continue
            fate = live[0]
            self._live[capsule.mission_key] = fate, capsule.run
            if capsule.pending:
                fate.start_s, fate.preemptions = None, fate.preemptions + 1
                continue
            job, now_s = fate.job, cluster.read.now_s
            fate.start_s = job.submit_s + (now_s - (job.submit_s - self._origin_s))
            fate.run_s = min(job.run_s, cluster.read.module_of(capsule).time_limit_s or job.run_s)
            heapq.heappush(self._ends, (now_s + fate.run_s, capsule.run, capsule.mission_key))


def _with_a_slot_for_each_cpu(node: Node) -> Node:
    """Gives a node a pod slot for each CPU, so that one-CPU replicas can fill a large node."""
    cpus = node.capacity.get(CPU, 0) // 1000
    if PODS in node.capacity or cpus <= DEFAULT_POD_SLOTS:
        return node
    return replace(node, capacity=Resources({**node.capacity, PODS: cpus}))
