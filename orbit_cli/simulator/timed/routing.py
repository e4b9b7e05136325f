"""Sends each job to one of the simulated Constellations as `orbit submit` would, with a real plane's hints."""

import itertools
from collections.abc import Iterator, Mapping
from functools import partial

from constellation.core.cluster import Cluster
from fleet.core.plane import Plane, PlaneTiming
from orbit_api.client.moves.one_pass import Move, Rebalancer
from orbit_api.model.hints import Question
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, Proposal
from orbit_api.model.reports import Summary
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.shape_cache import ShapeCache
from orbit_api.reporting.summary import summarise
from orbit_api.rules.waits import likely_wait_s
from orbit_cli.simulator.hinting import REPORT_PERIOD_S
from orbit_cli.simulator.timed.moving import SimulatedFleet


class Router:
    def __init__(self, clusters: Mapping[str, Cluster]) -> None:
        self._clusters = clusters
        self._sources = {
            name: (each.read.inventories(), ShapeCache()) for name, each in clusters.items() if len(clusters) > 1
        }
        self._plane = Plane(PlaneTiming(), started_s=0)
        self._reported_s = -1.0
        self._summaries: dict[str, tuple[int, Summary]] = {}
        self._intents = itertools.count()

    def report_if_due(self, now_s: float, next_arrival_s: float) -> None:
        """Sends any reports that are due, unless no job would see them. Call it before the events of `now_s`."""
        due_s = now_s // REPORT_PERIOD_S * REPORT_PERIOD_S
        if due_s > self._reported_s and next_arrival_s < due_s + REPORT_PERIOD_S:
            self._report(due_s)

    def rebalance(self, now_s: float) -> Iterator[Move]:
        """Makes one pass as `orbit rebalance` does, just after the reports of `now_s`."""
        self._report(now_s)
        fleet = SimulatedFleet(self._clusters, self._plane, now_s)
        return Rebalancer(fleet).run({site: site.movable() for site in fleet.sites.values()})

    def send(self, mission: Mission, now_s: float) -> tuple[str, str]:
        """Submits a Mission. Returns the name of the Constellation that admitted it, or "" and the reason."""
        if len(self._clusters) == 1:
            ((name, cluster),) = self._clusters.items()
            refusal = cluster.apply([Proposal(mission)])[0].refusal
            return ("", refusal.message) if refusal else (name, "")
        intent_id = str(next(self._intents))
        answer = self._plane.hint(Question.about([mission], intent_id=intent_id, movable=mission.movable), now_s)
        hints = (answer.hint, *answer.alternatives) if answer.hint else answer.queues
        not_now, reason = [], ""
        for name in dict.fromkeys([*(hint.constellation for hint in hints), *self._clusters]):
            self._clusters[name].settle(now_s)
            refusal = self._clusters[name].apply([Proposal(mission, only_if_fits=True, intent_id=intent_id)])[0].refusal
            if not refusal:
                return name, ""
            reason = refusal.message
            not_now += [name] * (refusal.cause is Cause.NO_ROOM)
        wait_s = partial(likely_wait_s, asked=mission.total, movable=mission.movable)
        for name in sorted(not_now, key=lambda name: wait_s(self._clusters[name].read.load())):
            if not self._clusters[name].apply([Proposal(mission, intent_id=intent_id)])[0].refusal:
                return name, ""
        return "", reason

    def _report(self, now_s: float) -> None:
        """A Constellation whose ledger has not changed sends its last summary again."""
        self._reported_s = now_s
        for name, (source, cache) in self._sources.items():
            (cluster := self._clusters[name]).advance(now_s)
            index, summary = self._summaries.get(name, (None, None))
            if summary is None or index != cluster.read.index:
                summary = summarise(source.take(), Identity(name=name, address=f"{name}:1"), 0, cache)
                self._summaries[name] = cluster.read.index, summary
            self._plane.register(summary, now_s)
