"""Nodes, ResourceQuotas, LimitRanges, PriorityClasses and PodDisruptionBudgets."""

from orbit_api.client.kubernetes.formats import schema
from orbit_api.model.node import Node
from orbit_api.model.policy import Bounds, LimitRange, PriorityClass, Quota
from orbit_api.model.services import DisruptionBudget
from orbit_api.primitives.errors import InvalidInput, at
from orbit_api.rules.constraints import Operator, Requirement
from orbit_api.rules.resources import Resources

GPU_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "alibabacloud.com/gpu-card-model",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
)
_CORDON_TAINT = "node.kubernetes.io/unschedulable"


def node_of(node: schema.Node) -> Node:
    status, labels = node.status, node.metadata.labels
    if not status.capacity and not status.allocatable:
        raise InvalidInput("needs capacity or allocatable", "status")
    allocatable = status.capacity | status.allocatable
    capacity = {name: max(amount, status.capacity.get(name, 0)) for name, amount in allocatable.items()}
    cordoned = node.spec.unschedulable
    return Node(
        name=node.metadata.name,
        capacity=Resources(capacity),
        # A Kubernetes Node does not break down the gap between capacity and allocatable.
        system_reserved=Resources.total([{name: capacity[name] - allocatable[name] for name in capacity}]),
        gpu_model=next((labels[key] for key in GPU_MODEL_LABELS if key in labels), ""),
        labels=labels,
        # Kubernetes mirrors a cordon in a taint, which would outlast `orbit uncordon`.
        taints=tuple(taint for taint in node.spec.taints if not (cordoned and taint.key == _CORDON_TAINT)),
        cordoned=cordoned,
        ready=all(condition.holds for condition in status.conditions if condition.type == "Ready"),
    )


def quota_of(quota: schema.ResourceQuota) -> Quota:
    for field, scopes in (("scopes", quota.spec.scopes), ("scopeSelector", quota.spec.scope_selector)):
        if scopes:
            raise InvalidInput("Orbit does not enforce scoped quotas", "spec", field)
    return Quota(team=quota.metadata.namespace, name=quota.metadata.name, hard=quota.spec.hard)


def limit_range_of(limit_range: schema.LimitRange) -> LimitRange:
    limits = {limit.type: limit for limit in limit_range.spec.limits}
    if len(limits) < len(limit_range.spec.limits):
        raise InvalidInput("has one type twice", "spec", "limits")
    container, pod = (limits.get(each) or schema.Limit(type=each) for each in ("Container", "Pod"))
    with at("spec", "limits"):
        payload, capsule = (Bounds(min=e.min, max=e.max, max_ratio=e.max_limit_request_ratio) for e in (container, pod))
    return LimitRange(
        team=limit_range.metadata.namespace,
        name=limit_range.metadata.name,
        default_requests=container.default_request,
        default_limits=container.default,
        payload=payload,
        capsule=capsule,
    )


def priority_class_of(priority: schema.PriorityClass) -> PriorityClass:
    return PriorityClass(
        name=priority.metadata.name,
        value=priority.value,
        global_default=priority.global_default,
        preempts=priority.preemption_policy != "Never",
    )


def disruption_budget_of(budget: schema.PodDisruptionBudget) -> DisruptionBudget:
    spec, selector = budget.spec, budget.spec.selector or schema.Selector()
    equal = (Requirement(key, Operator.IN, (value,)) for key, value in selector.match_labels.items())
    with at("spec"):
        return DisruptionBudget(
            team=budget.metadata.namespace,
            name=budget.metadata.name,
            selector=(requirements := (*equal, *selector.match_expressions)),
            every_service=not requirements,
            min_available=spec.min_available,
            max_unavailable=spec.max_unavailable,
        )
