"""A simulation's results. A figure that depends on usage is None unless every placed capsule's usage is known."""

from collections.abc import Iterable
from dataclasses import dataclass

from constellation.core.ledger.records import StoredCapsule
from orbit_api.model.mission import Mission
from orbit_api.model.records import Capsule
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_cli.simulator.offering import Simulation
from orbit_cli.simulator.scenario import Scenario


@dataclass(frozen=True)
class NodeFigures:
    name: str
    allocatable: Resources
    reserved: Resources
    used: Resources  # Without the resources whose usage is unknown.


@dataclass(frozen=True)
class Placed:
    name: str
    team: str
    node: str
    gpus: tuple[int, ...]


@dataclass(frozen=True)
class Unplaced:
    name: str
    team: str
    capsules: int
    reason: str


@dataclass(frozen=True)
class Figures:
    totals: dict[str, int | float | None]
    nodes: list[NodeFigures]
    placements: list[Placed]
    not_placed: list[Unplaced]


def figures_of(run: Simulation, scenario: Scenario) -> Figures:
    placed: list[Capsule] = []
    placements: list[Placed] = []
    not_placed = [Unplaced(each.name, each.team, _size(each), reason) for each, reason in run.turned_away]
    for cluster in run.clusters:
        read = cluster.read
        for key in read.missions:
            for capsule in (capsules := list(read.as_seen(read.capsules_of(key)))):
                name = capsule.mission if len(capsules) == 1 else capsule.name
                if capsule.pending:
                    not_placed.append(Unplaced(name, capsule.team, 1, capsule.reason))
                else:
                    placed.append(capsule)
                    placements.append(Placed(name, capsule.team, capsule.node, capsule.gpus))

    def usage(capsule: Capsule | StoredCapsule, name: str) -> int:
        return scenario.usage[capsule.mission_key][name]

    def known(name: str) -> bool:
        given = any(name in amounts for amounts in scenario.usage.values())
        return given and all(name in scenario.usage.get(capsule.mission_key, ()) for capsule in placed)

    def over_limit(name: str) -> int | None:
        return sum(0 < c.limits.get(name, 0) < usage(c, name) for c in placed) if name in measured else None

    measured = [name for name in (CPU, MEMORY) if known(name)]
    nodes = [
        NodeFigures(
            name,
            node.allocatable,
            cluster.read.node_usage(name).requested,
            Resources({r: sum(usage(c, r) for c in cluster.read.capsules_on(name)) for r in measured}),
        )
        for cluster in run.clusters
        for name, node in cluster.read.nodes.items()
    ]
    gpu_milli = sum(node.allocatable.get(GPU, 0) for node in nodes)
    totals: dict[str, int | float | None] = {
        "placed": len(placed),
        "unplaced": sum(each.capsules for each in not_placed),
        "gpu_allocated_percent": round(100 * sum(c.requests.get(GPU, 0) for c in placed) / (gpu_milli or 1), 4),
        "unreserved_cpu_milli": _excess((n.allocatable.get(CPU, 0), n.reserved.get(CPU, 0)) for n in nodes),
        "wasted_cpu_milli": None,
        "contended_cpu_milli": None,
        "throttled": over_limit(CPU),
        "oom_killed": over_limit(MEMORY),
    }
    if CPU in measured:
        totals["wasted_cpu_milli"] = _excess((c.requests.get(CPU, 0), usage(c, CPU)) for c in placed)
        totals["contended_cpu_milli"] = _excess((n.used[CPU], n.allocatable.get(CPU, 0)) for n in nodes)
    return Figures(totals | run.hint_counts, nodes, placements, not_placed)


def _excess(pairs: Iterable[tuple[int, int]]) -> int:
    return sum(max(more - less, 0) for more, less in pairs)


def _size(mission: Mission) -> int:
    return sum(module.replicas for module in mission.modules)
