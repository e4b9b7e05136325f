"""Offers a scenario's Missions to one Constellation, each once and in order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from constellation.core.cluster import Cluster
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api.model.mission import Mission
from orbit_api.model.node import Node
from orbit_api.model.proposals import Proposal, Ref
from orbit_api.primitives.errors import OrbitError
from orbit_cli.simulator.scenario import Scenario


@dataclass
class Simulation:
    clusters: list[Cluster]
    turned_away: list[tuple[Mission, str]] = field(default_factory=list)
    hint_counts: dict[str, int] = field(default_factory=dict)

    def by_name(self) -> dict[str, Cluster]:
        return {each.identity.name: each for each in self.clusters}


def run_one(scenario: Scenario, policy: str) -> Simulation:
    run = prepare(scenario, policy, [scenario.nodes])
    for mission in scenario.missions:
        offer(run, run.clusters[0], Proposal(mission))
    return run


def prepare(
    scenario: Scenario, policy: str, hands: Sequence[Sequence[Node]], order: QueueOrder = QueueOrder.FAIR
) -> Simulation:
    """Creates a Constellation for each list of nodes in `hands`, and places the work that is bound to them."""
    names = (f"c{number + 1:0{len(str(len(hands)))}}" for number in range(len(hands)))
    run = Simulation(
        [
            Cluster(identity=LedgerIdentity(name, name), policy=policy, order=order, keeps_history=False)
            for name in names
        ]
    )
    homes = {node.name: cluster for cluster, hand in zip(run.clusters, hands, strict=True) for node in hand}
    for cluster, hand in zip(run.clusters, hands, strict=True):
        _set_up(cluster, [*map(Proposal, hand), *map(Proposal, scenario.priority_classes)])
    for mission in scenario.bound:
        offer(run, homes.get(mission.modules[0].node_name, run.clusters[0]), Proposal(mission))
    for cluster in run.clusters:
        _set_up(cluster, list(map(Proposal, scenario.policies)))
    return run


def offer(run: Simulation, cluster: Cluster, proposal: Proposal) -> bool:
    """Applies a proposal and runs the scheduler. Returns whether the proposal was admitted."""
    (outcome,) = cluster.apply([proposal])
    cluster.settle()
    if outcome.refusal and isinstance(proposal.spec, Mission):
        run.turned_away.append((proposal.spec, outcome.refusal.message))
    return not outcome.refusal


def _set_up(cluster: Cluster, proposals: list[Proposal]) -> None:
    for proposal, outcome in zip(proposals, cluster.apply(proposals), strict=True):
        if outcome.refusal:
            raise OrbitError(f"{Ref.to(proposal.spec)}: {outcome.refusal.message}")
