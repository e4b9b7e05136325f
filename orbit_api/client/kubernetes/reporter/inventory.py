"""Fills the inventory from a Kubernetes cluster's objects, counting them as kube-scheduler does."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from orbit_api.client.kubernetes.reporter.objects import KubeNode, PodUsage, QuotaUsage, SuspendedJob
from orbit_api.client.kubernetes.reporter.pools import NodePool, left_to_add
from orbit_api.model.features import Feature
from orbit_api.model.policy import LimitRange
from orbit_api.model.reports import QuotaRoom, TeamAmount
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import Labels
from orbit_api.reporting.inventory import Inventory, NodeRoom, health_by_nodes
from orbit_api.rules.constraints import Constraints
from orbit_api.rules.fit import Room
from orbit_api.rules.quota import REQUESTS, QuotaAmounts
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, LIMITS, MEMORY, PODS, Resources, add_to, highest_share

_ONE_POD = {PODS: 1}
_MOST_KINDS_PLACED = 200  # Each costs a pass over the nodes. Rarer kinds count only as Pending.

# Prefixes of node labels on EKS, GKE and AKS, which run the ExtendedResourceToleration admission plugin.
_PROVIDERS = (
    "eks.amazonaws.com/",
    "alpha.eksctl.io/",
    "karpenter.k8s.aws/",
    "cloud.google.com/gke-",
    "kubernetes.azure.com/",
)

T = TypeVar("T")
Sums = dict[str, dict[str, int]]


class Objects(NamedTuple):
    """What the reporter holds of the cluster. `teams` gives each namespace's team."""

    nodes: Sequence[KubeNode]
    pods: Iterable[PodUsage]
    quotas: Iterable[QuotaUsage]
    limit_ranges: Iterable[LimitRange]
    teams: Mapping[str, str]
    suspended: Iterable[SuspendedJob] = ()


def inventory_of(objects: Objects, pools: Sequence[NodePool], max_unready_percent: int) -> Inventory:
    nodes, pods, quotas, limit_ranges, teams, suspended = objects
    counts = Counter(pods)
    in_quota = _by_namespace(counts)
    for job in suspended:
        counts[job.pod] += job.pods
    on_node: Sums = {node.name: {} for node, _ in nodes}
    limited: Sums = {}  # By team, then by quota key.
    pending: dict[str, int] = {}
    arriving, waiting = Counter[tuple[Resources, Constraints]](), Counter[tuple[Resources, Constraints]]()
    for pod, count in counts.items():
        held = on_node.get(pod.node, {}) if pod.node else pending
        add_to(held, {**pod.requests, **_ONE_POD}, count)
        team = teams.get(pod.namespace, pod.namespace)
        add_to(limited.setdefault(team, {}), {LIMITS + name: amount for name, amount in pod.limits.items()}, count)
        if pod.constraints:
            (waiting if pod.is_unschedulable else arriving)[
                Resources.total([pod.requests, _ONE_POD]), pod.constraints
            ] += count

    usable = [each for each in nodes if each.node.schedulable]
    for (needs, constraints), count in arriving.most_common(_MOST_KINDS_PLACED):
        placed = _anticipate([each for each in usable if not each.node.objection(constraints)], on_node, needs, count)
        add_to(pending, needs, -placed)
        waiting[needs, constraints] += count - placed

    by_team: Sums = {}
    for namespace, sums in _by_namespace(counts).items():
        add_to(by_team.setdefault(teams.get(namespace, namespace), {}), sums)
    health, reason = health_by_nodes(sum(not node.ready for node, _ in nodes), len(nodes), max_unready_percent)
    ranges: dict[str, tuple[LimitRange, ...]] = {}
    for each in limit_ranges:
        ranges[each.team] = (*ranges.get(each.team, ()), each)
    relabelled = sorted((namespace, team) for namespace, team in teams.items() if team != namespace)
    return Inventory(
        nodes={each.node.name: NodeRoom(each.node, _room(each, on_node[each.node.name])) for each in nodes},
        is_whole=True,
        capacity=Resources.total(each.allocatable for each in usable),
        used=Resources.total(on_node[each.node.name] for each in usable),
        pending=Resources.total([pending]),
        mission_count=0,
        quotas=tuple(
            QuotaRoom(team=name, remaining=left) for name, left in _by_name(_quotas_left(quotas, in_quota), teams)
        ),
        limit_ranges=dict(_by_name(ranges, teams)),
        teams=tuple(
            TeamAmount(team=team, amount=Resources.total([sums]), beyond_requests=Resources.total([limited[team]]))
            for team, sums in sorted(by_team.items())
        ),
        namespaces=Labels(relabelled[: limits.TEAMS]),
        pools=tuple(left_to_add(pools, [node for node, _ in nodes], waiting)),
        whole_gpus_only=True,
        cannot_run=(Feature.PLAIN_COMMANDS, Feature.GANGS, Feature.GPU_SHARES),
        tolerates_extended_resources=any(key.startswith(_PROVIDERS) for key in _label_keys(nodes, pools)),
        settled_intents=(),
        health=health,
        health_reason=reason,
        retired=False,
    )


def _by_namespace(pods: Mapping[PodUsage, int]) -> Sums:
    sums: Sums = {}
    for pod, count in pods.items():
        add_to(sums.setdefault(pod.namespace, {}), {**pod.requests, **_ONE_POD}, count)
    return sums


def _label_keys(nodes: Sequence[KubeNode], pools: Sequence[NodePool]) -> set[str]:
    return set[str]().union(*(node.labels for node, _ in nodes), *(pool.labels for pool in pools))


def _anticipate(nodes: Sequence[KubeNode], on_node: Sums, needs: Resources, count: int) -> int:
    """Takes room for pods that kube-scheduler has yet to see, on the emptiest nodes. Returns how many fit."""

    def fullness(position: int) -> tuple[float, int]:
        node, allocatable = nodes[position]
        return highest_share(on_node[node.name], allocatable, (CPU, MEMORY, PODS)), position

    placed, emptiest = 0, sorted(map(fullness, range(len(nodes))))
    while emptiest and placed < count:
        _, position = heapq.heappop(emptiest)
        node, allocatable = nodes[position]
        if all(on_node[node.name].get(name, 0) + n <= allocatable.get(name, 0) for name, n in needs.items()):
            add_to(on_node[node.name], needs)
            heapq.heappush(emptiest, fullness(position))
            placed += 1
    return placed


def _room(each: KubeNode, requested: Mapping[str, int]) -> Room:
    """The node's free room, never negative. A node can be overfull after it shrinks, or with pods that named it."""
    free = {name: max(amount - requested.get(name, 0), 0) for name, amount in each.allocatable.items()}
    if GPU in free:
        free[GPU] = min(free[GPU], limits.GPUS_PER_NODE * DEVICE_MILLI)
    return Room.of(Resources(free))


def _quotas_left(quotas: Iterable[QuotaUsage], in_namespace: Sums) -> dict[str, QuotaAmounts]:
    """The remaining quota by namespace, fullest first."""
    left: Sums = {}
    fullness: dict[str, float] = {}
    for quota in quotas:
        seen = in_namespace.get(quota.namespace, {})  # The quota's own count may lag.
        for key, hard in quota.hard.items():
            used = max(quota.used.get(key, 0), seen.get(key.removeprefix(REQUESTS), 0))
            keys = left.setdefault(quota.namespace, {})
            keys[key] = min(keys.get(key, hard), max(hard - used, 0))
            fullness[quota.namespace] = max(fullness.get(quota.namespace, 0), used / hard if hard else 1)
    return {namespace: QuotaAmounts(left[namespace]) for namespace in sorted(left, key=lambda each: -fullness[each])}


def _by_name(by_namespace: Mapping[str, T], teams: Mapping[str, str]) -> Iterator[tuple[str, T]]:
    """Yields each value under its namespace and its team, since a question may name either.

    A team with several namespaces is left out, because its work could go to any of them.
    """
    namespaces = Counter(teams.values())
    for namespace, value in by_namespace.items():
        yield namespace, value
        if (team := teams.get(namespace)) and team not in teams and namespaces[team] == 1:
            yield team, value
