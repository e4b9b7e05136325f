"""Fills the inventory from a Kubernetes cluster's objects, counting them as kube-scheduler does."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from constellation.reporting.inventory import Inventory, health_by_nodes
from constellation.reporting.shape_cache import NodeRoom
from constellation.reporting.sources.kubernetes.objects import PodUsage, QuotaUsage
from orbit_api.model.node import Node
from orbit_api.model.reports import Health, QuotaRoom, TeamAmount
from orbit_api.rules.constraints import Constraints
from orbit_api.rules.fit import Room
from orbit_api.rules.quota import REQUESTS, QuotaAmounts
from orbit_api.rules.resources import CPU, LIMITS, MEMORY, PODS, Resources, add_to, highest_share

_ONE_POD = {PODS: 1}
_MOST_KINDS_PLACED = 200  # Each costs a pass over the nodes. Rarer kinds count only as Pending.

Sums = dict[str, dict[str, int]]


def inventory_of(
    nodes: Sequence[Node],
    pods: Iterable[PodUsage],
    quotas: Iterable[QuotaUsage],
    teams: Mapping[str, str],
    *,
    trouble: str,
    max_unready_percent: int,
) -> Inventory:
    """`teams` gives each namespace's team. `trouble` says why the view is stale, if it is."""
    on_node: Sums = {node.name: {} for node in nodes}
    in_namespace: Sums = {}
    limited: Sums = {}  # By team, then by quota key.
    pending: dict[str, int] = {}
    arriving: Counter[tuple[Resources, Constraints]] = Counter()
    for pod, count in Counter(pods).items():
        held = on_node.get(pod.node, {}) if pod.node else pending
        for sums in (held, in_namespace.setdefault(pod.namespace, {})):
            add_to(sums, pod.requests, count)
            add_to(sums, _ONE_POD, count)
        team = teams.get(pod.namespace, pod.namespace)
        add_to(limited.setdefault(team, {}), {LIMITS + name: amount for name, amount in pod.limits.items()}, count)
        if pod.constraints:
            arriving[pod.requests, pod.constraints] += count

    usable = [node for node in nodes if node.schedulable]
    for (requests, constraints), count in arriving.most_common(_MOST_KINDS_PLACED):
        needs = Resources.total([requests, _ONE_POD])
        add_to(
            pending,
            needs,
            -_anticipate([each for each in usable if not each.objection(constraints)], on_node, needs, count),
        )

    by_team: Sums = {}
    for namespace, sums in in_namespace.items():
        add_to(by_team.setdefault(teams.get(namespace, namespace), {}), sums)
    health, reason = health_by_nodes(sum(not node.ready for node in nodes), len(nodes), max_unready_percent)
    return Inventory(
        nodes={node.name: NodeRoom(node, Room.of(_free(node, on_node[node.name]))) for node in nodes},
        is_whole=True,
        capacity=Resources.total(node.allocatable for node in usable),
        used=Resources.total(on_node[node.name] for node in usable),
        pending=Resources.total([pending]),
        mission_count=0,
        quotas=tuple(_quota_rooms(quotas, in_namespace, teams)),
        teams=tuple(
            TeamAmount(team=team, amount=Resources.total([sums]), beyond_requests=Resources.total([limited[team]]))
            for team, sums in sorted(by_team.items())
        ),
        settled_intents=(),
        health=Health.DEGRADED if trouble else health,
        health_reason=trouble or reason,
        retired=False,
    )


def _anticipate(nodes: Sequence[Node], on_node: Sums, needs: Resources, count: int) -> int:
    """Takes room for pods that kube-scheduler has yet to see, on the emptiest nodes. Returns how many fit."""

    def fullness(position: int) -> tuple[float, int]:
        return highest_share(on_node[nodes[position].name], nodes[position].allocatable, (CPU, MEMORY, PODS)), position

    placed, emptiest = 0, sorted(map(fullness, range(len(nodes))))
    while emptiest and placed < count:
        _, position = heapq.heappop(emptiest)
        node = nodes[position]
        if all(on_node[node.name].get(name, 0) + n <= node.allocatable.get(name, 0) for name, n in needs.items()):
            add_to(on_node[node.name], needs)
            heapq.heappush(emptiest, fullness(position))
            placed += 1
    return placed


def _free(node: Node, requested: Mapping[str, int]) -> Resources:
    """A node can hold more than its allocatable: after it has shrunk, or with pods that named it."""
    return Resources({name: max(amount - requested.get(name, 0), 0) for name, amount in node.allocatable.items()})


def _quota_rooms(quotas: Iterable[QuotaUsage], in_namespace: Sums, teams: Mapping[str, str]) -> Iterator[QuotaRoom]:
    """A team of several namespaces is left out, as unknown: its work could go to any of them."""
    left: Sums = {}
    fullness: dict[str, float] = {}
    for quota in quotas:
        seen = in_namespace.get(quota.namespace, {})  # The quota's own count may lag.
        for key, hard in quota.hard.items():
            used = max(quota.used.get(key, 0), seen.get(key.removeprefix(REQUESTS), 0))
            keys = left.setdefault(quota.namespace, {})
            keys[key] = min(keys.get(key, hard), max(hard - used, 0))
            fullness[quota.namespace] = max(fullness.get(quota.namespace, 0), used / hard if hard else 1)
    namespaces = Counter(teams.values())
    for namespace in sorted(left, key=lambda each: -fullness[each]):
        if namespaces[team := teams.get(namespace, namespace)] <= 1:
            yield QuotaRoom(team=team, remaining=QuotaAmounts(left[namespace]))
