"""Decides when a node is short of memory, and which capsule to evict first."""

from collections.abc import Iterable
from typing import NamedTuple

from orbit_api.model.agents import Order
from orbit_api.model.node import Node
from orbit_api.rules.envelope import Qos
from orbit_api.rules.quantity import describe_bytes
from orbit_api.rules.resources import MEMORY


class Tenant(NamedTuple):
    order: Order
    memory_bytes: int


def shortage(node: Node, available_bytes: int, tenants: Iterable[Tenant]) -> str:
    """Describes the memory shortage, or returns "" if the node has enough memory."""
    if available_bytes < node.eviction_threshold.get(MEMORY, 0):
        return f"the node had only {describe_bytes(available_bytes)} of memory left"
    used, allocatable = sum(tenant.memory_bytes for tenant in tenants), node.allocatable.get(MEMORY, 0)
    if used > allocatable:
        return f"the node's capsules used {describe_bytes(used)} of its {describe_bytes(allocatable)} of memory"
    return ""


def eviction_rank(tenant: Tenant) -> tuple[int, int, int]:
    """The sort key for eviction, lowest first: QoS class, then priority, then the most memory above the request."""
    capsule = tenant.order.capsule
    excess = tenant.memory_bytes - capsule.requests.get(MEMORY, 0)
    by_class = {Qos.BEST_EFFORT: 0, Qos.BURSTABLE: 1 if excess > 0 else 2, Qos.GUARANTEED: 3}
    return by_class[capsule.qos], tenant.order.priority, -excess
