"""Deals a scenario's nodes to several Constellations, and sends each Mission where the real plane says."""

from dataclasses import dataclass, replace

from constellation.core.cluster import Cluster
from fleet.core.plane import Plane, PlaneTiming
from orbit_api.model.hints import Question
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Proposal
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.summary import summarise
from orbit_cli.simulator.offering import Simulation, offer, prepare
from orbit_cli.simulator.scenario import Scenario

REPORT_PERIOD_S = 5.0


@dataclass(frozen=True, kw_only=True)
class FleetTerms:
    constellations: int
    refresh_every: int
    by_totals: bool = False
    intents: bool = True


def run_fleet(scenario: Scenario, policy: str, terms: FleetTerms) -> Simulation:
    count = terms.constellations
    run = prepare(scenario, policy, [scenario.nodes[first::count] for first in range(count)])
    run.hint_counts = counts = {"hints": 0, "wrong_hints": 0, "missed_hints": 0}
    clusters = run.by_name()
    plane = Plane(PlaneTiming(), started_s=0)
    hopeless: set[Mission] = set()
    for row, mission in enumerate(scenario.missions):
        refreshes, since = divmod(row, terms.refresh_every)
        now_s = refreshes * REPORT_PERIOD_S
        if not since:
            for name, cluster in clusters.items():
                _report(plane, name, cluster, now_s, by_totals=terms.by_totals)
        intent_id = str(row) if terms.intents else ""
        answer = plane.hint(Question.about([mission], intent_id=intent_id), now_s)
        if answer.hint:
            proposal = Proposal(mission, only_if_fits=True, intent_id=intent_id)
            counts["hints"] += 1
            counts["wrong_hints"] += not offer(run, clusters[answer.hint.constellation], proposal)
        else:
            # No work ever ends here, so a Mission that once fitted nowhere need not be tried again.
            sort = replace(mission, name="any")
            if sort not in hopeless and any(cluster.fits_now(mission) for cluster in run.clusters):
                counts["missed_hints"] += 1
            else:
                hopeless.add(sort)
            run.turned_away.append((mission, "no hint: " + "; ".join(each.reason for each in answer.rejections)))
    return run


def _report(plane: Plane, name: str, cluster: Cluster, now_s: float, *, by_totals: bool) -> None:
    summary = summarise(cluster.read.inventory(), Identity(name=name), sequence=0)
    plane.register(replace(summary, free_shapes=(), empty_shapes=()) if by_totals else summary, now_s)
