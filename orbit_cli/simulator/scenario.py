"""What is simulated: a cluster, what already runs on it, and the work to offer."""

from dataclasses import dataclass, field, replace
from fractions import Fraction

from orbit_api.client.files.bundle import Bundle
from orbit_api.model.downtime import Downtime
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare, LimitRange, PriorityClass, Quota
from orbit_api.model.proposals import Ref
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Operator, Toleration
from orbit_api.rules.resources import CPU, MEMORY, Resources


@dataclass(frozen=True)
class Factors:
    """`request` scales CPU and memory requests and limits. `limit`, if given, sets limits to `limit` * requests."""

    request: Fraction = Fraction(1)
    usage: Fraction = Fraction(1)
    limit: Fraction | None = None


@dataclass(frozen=True, kw_only=True)
class Scenario:
    nodes: list[Node]
    missions: list[Mission]
    # Already on their nodes, so no quota, limit range or factor applies to them.
    bound: list[Mission] = field(default_factory=list)
    priority_classes: list[PriorityClass] = field(default_factory=list)
    policies: list[Quota | LimitRange | FairShare] = field(default_factory=list)
    downtimes: list[Downtime] = field(default_factory=list)  # Only a replay has a clock, so only a replay uses these.
    usage: dict[MissionKey, Resources] = field(default_factory=dict)

    @classmethod
    def of(cls, cluster: Bundle, workload: Bundle, *, repack: bool) -> "Scenario":
        """Combines a cluster and a workload. An object that is in both is taken from the workload."""
        specs = list({Ref.to(spec): spec for spec in (*cluster.specs, *workload.specs)}.values())
        node_bound = cluster.node_bound | workload.node_bound
        bound, missions = [], []
        for mission in (_ready_to_start(spec) for spec in specs if isinstance(spec, Mission)):
            if not all(module.node_name for module in mission.modules):
                missions.append(mission)
            elif repack and (mission.team, mission.name) not in node_bound:
                missions.append(replace(mission, modules=tuple(replace(m, node_name="") for m in mission.modules)))
            else:
                bound.append(replace(mission, modules=tuple(map(_staying, mission.modules))))
        return cls(
            nodes=[spec for spec in specs if isinstance(spec, Node)],
            priority_classes=[spec for spec in specs if isinstance(spec, PriorityClass)],
            bound=bound,
            policies=[spec for spec in specs if isinstance(spec, Quota | LimitRange | FairShare)],
            downtimes=[spec for spec in specs if isinstance(spec, Downtime)],
            missions=missions,
            usage=cluster.usage | workload.usage,
        )

    def scaled(self, factors: Factors) -> "Scenario":
        missions = self.missions
        if factors.request != 1 or factors.limit is not None:
            modules = {each: _scaled_module(each, factors) for each in {m for x in missions for m in x.modules}}
            missions = [replace(each, modules=tuple(modules[m] for m in each.modules)) for each in missions]
        return replace(self, missions=missions, usage={key: _times(n, factors.usage) for key, n in self.usage.items()})


def _ready_to_start(mission: Mission) -> Mission:
    """Removes schedules, holds and dependencies, because work that waits has no capsules and would seem to fit."""
    if not mission.is_batch:
        return mission
    return replace(mission, schedule=None, held=False, after=(), after_any=(), waits_for_quota=False)


def _staying(module: Module) -> Module:
    """Removes the constraints of a Module that is already on its node, whose labels and taints may have changed."""
    everything = Toleration(operator=Operator.EXISTS)
    return replace(module, node_selector=Labels(), node_affinity=(), tolerations=(everything,))


def _scaled_module(module: Module, factors: Factors) -> Module:
    """Scales the capsule as a whole, so that rounding cannot make its parts inconsistent."""
    requests, limits = (
        _times(module.envelope.requests, factors.request),
        _times(module.envelope.limits, factors.request),
    )
    if factors.limit is not None:
        capped = {name: n for name, n in _times(requests, factors.limit).items() if name in (CPU, MEMORY) and n}
        limits = Resources(limits | capped)
    limits = Resources({name: max(n, requests.get(name, 0)) for name, n in limits.items()})
    requests = Resources(dict.fromkeys(limits, 0) | requests)
    return replace(module, requests=requests, limits=limits, payloads=(), init_payloads=(), overhead=Resources())


def _times(amounts: Resources, factor: Fraction) -> Resources:
    return Resources(
        {name: int(n * factor + Fraction(1, 2)) if name in (CPU, MEMORY) else n for name, n in amounts.items()}
    )
