"""What the reporter keeps of each API server object: only what it needs for counting."""

import copy
import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import structlog

from orbit_api.client.files.validation import validated
from orbit_api.client.kubernetes.formats import schema
from orbit_api.client.kubernetes.formats.cluster import limit_range_of, node_of
from orbit_api.client.kubernetes.formats.workloads import affinity_terms
from orbit_api.model.node import Node
from orbit_api.model.policy import LimitRange
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Constraints
from orbit_api.rules.envelope import peak
from orbit_api.rules.quantity import parse_quantity
from orbit_api.rules.quota import QuotaAmounts
from orbit_api.rules.resources import DEVICE_MILLI, GPU, PODS, Resources, Unit

Json = dict[str, Any]

log = structlog.get_logger()


class PodUsage(NamedTuple):
    """`node` is where the pod holds resources, if anywhere. `constraints` is set only while it waits for a node.

    `is_unschedulable` means that kube-scheduler found no room for the pod, so only new nodes will take it.
    """

    namespace: str
    node: str
    requests: Resources
    constraints: Constraints | None
    limits: Resources = Resources()
    is_unschedulable: bool = False


class SuspendedJob(NamedTuple):
    """The pods that a Job will create at once when a user, or a queue such as Kueue, resumes it."""

    pod: PodUsage
    pods: int


class KubeNode(NamedTuple):
    """`node` is limited in its number of GPUs, and time slicing can exceed that. `allocatable` has the full number."""

    node: Node
    allocatable: Resources


class QuotaUsage(NamedTuple):
    namespace: str
    hard: QuotaAmounts
    used: QuotaAmounts


def read_pod(pod: Json) -> PodUsage | None:
    spec, status = pod["spec"], pod.get("status", {})
    if status.get("phase") in ("Succeeded", "Failed"):
        return None
    node = spec.get("nodeName") or status.get("nominatedNodeName", "")
    judged = any(each["type"] == "PodScheduled" and each["status"] == "False" for each in status.get("conditions", ()))
    is_waiting = not (node or spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"])
    namespace, constraints = sys.intern(pod["metadata"]["namespace"]), _constraints(spec) if is_waiting else None
    return PodUsage(namespace, sys.intern(node), _requests(spec, status), constraints, _limits(spec), judged)


def read_job(job: Json) -> SuspendedJob:
    """A Job that is not suspended counts as 0 pods, and shows only that its namespace has work."""
    namespace = sys.intern(job["metadata"]["namespace"])
    spec, status = job["spec"], job.get("status", {})
    verdicts = (each for each in status.get("conditions") or () if each["type"] in ("Complete", "Failed"))
    if (
        not spec.get("suspend")
        or "deletionTimestamp" in job["metadata"]
        or any(e["status"] == "True" for e in verdicts)
    ):
        return SuspendedJob(PodUsage(namespace, "", Resources(), None, Resources()), 0)
    parallelism = spec.get("parallelism", 1)
    count = min(parallelism, spec.get("completions", parallelism) - status.get("succeeded", 0))
    pod = copy.deepcopy(spec["template"]["spec"])
    # The server defaults requests to limits only in a pod, not in a template.
    for container in (*pod["containers"], *pod.get("initContainers", ())):
        resources = container.setdefault("resources", {})
        resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
    usage = PodUsage(namespace, "", _requests(pod, {}), None, _limits(pod))
    return SuspendedJob(usage, max(count, 0))


def read_node(node: Json, more_labels: Mapping[str, str] = Labels()) -> KubeNode | None:
    node["metadata"]["labels"] = {**(node["metadata"].get("labels") or {}), **more_labels}
    node.setdefault("status", {}).setdefault("allocatable", {}).setdefault(PODS, "0")  # Orbit would assume 110.
    status = {key: node["status"].get(key) or {} for key in ("capacity", "allocatable")}
    gpu_milli = _amounts(Resources, status["capacity"] | status["allocatable"]).get(GPU, 0)
    if has_too_many := gpu_milli > limits.GPUS_PER_NODE * DEVICE_MILLI:
        status = {key: each | {"nvidia.com/gpu": str(limits.GPUS_PER_NODE)} for key, each in status.items()}
    try:
        needed = {"metadata": {key: node["metadata"].get(key) for key in ("name", "labels")}, "spec": node.get("spec")}
        conditions = {"conditions": node["status"].get("conditions")}
        read = node_of(validated(schema.Node, needed | {"status": status | conditions}))
    except InvalidInput as error:
        _warn_once("node", node["metadata"]["name"], str(error))
        return None
    return KubeNode(read, Resources(read.allocatable | {GPU: gpu_milli}) if has_too_many else read.allocatable)


def read_limit_range(limit_range: Json) -> LimitRange | None:
    """Reads a LimitRange, whose team is its namespace. None if it is invalid."""
    try:
        return limit_range_of(validated(schema.LimitRange, limit_range))
    except InvalidInput as error:
        _warn_once("LimitRange", limit_range["metadata"]["name"], str(error))
        return None


def read_quota(quota: Json) -> QuotaUsage | None:
    """None for a quota with scopes, which applies to only some pods that a question cannot identify."""
    spec = quota.get("spec", {})
    if spec.get("scopes") or spec.get("scopeSelector"):
        return None
    hard, used = (_amounts(QuotaAmounts, each) for each in (spec.get("hard"), quota.get("status", {}).get("used")))
    return QuotaUsage(quota["metadata"]["namespace"], QuotaAmounts(hard), QuotaAmounts(used))


def _requests(spec: Json, status: Json) -> Resources:
    statuses = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
    held = {each["name"]: each for each in statuses if each.get("resources")}
    is_infeasible = status.get("resize") == "Infeasible" or any(
        (each["type"], each.get("reason")) == ("PodResizePending", "Infeasible")
        for each in status.get("conditions", ())
    )

    def of(container: Json) -> Resources:
        """A container's requests. During an in-place resize it holds the larger size, unless that is infeasible."""
        asked = _amounts(Resources, container.get("resources", {}).get("requests"))
        if (now := held.get(container["name"])) is None:
            return asked
        sizes = [
            _amounts(Resources, each) for each in (now["resources"].get("requests"), now.get("allocatedResources"))
        ]
        sizes += [] if is_infeasible else [asked]
        return Resources({name: max(each.get(name, 0) for each in sizes) for size in sizes for name in size})

    init = ((of(each), each.get("restartPolicy") == "Always") for each in spec.get("initContainers", ()))
    whole = peak(map(of, spec["containers"]), init) | _amounts(Resources, spec.get("resources", {}).get("requests"))
    return _shared(Resources.total([whole, _amounts(Resources, spec.get("overhead"))]))


def _limits(spec: Json) -> Resources:
    def of(part: Json) -> Resources:
        return _amounts(Resources, part.get("resources", {}).get("limits"))

    init = ((of(each), each.get("restartPolicy") == "Always") for each in spec.get("initContainers", ()))
    whole = peak(map(of, spec["containers"]), init) | of(spec)
    overhead = {name: amount for name, amount in _amounts(Resources, spec.get("overhead")).items() if whole.get(name)}
    return _shared(Resources.total([whole, overhead]))


def _constraints(spec: Json) -> Constraints:
    try:
        pod = validated(
            schema.PodSpec,
            {key: spec.get(key) for key in ("nodeSelector", "affinity", "tolerations")} | {"containers": []},
        )
        terms = affinity_terms(pod.affinity.node_affinity)
        return Constraints(node_selector=pod.node_selector, node_affinity=terms, tolerations=tuple(pod.tolerations))
    except InvalidInput:
        return Constraints()


def _amounts(kind: type[Resources], spelled: Json | None) -> Resources:
    return _lenient(kind, tuple(spelled.items())) if spelled else Resources()


@lru_cache(maxsize=8192)
def _lenient(kind: type[Resources], items: tuple[tuple[str, str], ...]) -> Resources:
    """Parses amounts that a file would be refused for, such as 400m of memory. Unknown keys are left out."""
    amounts = {}
    for given, text in items:
        with suppress(InvalidInput):
            unit = kind.unit(name := kind.canonical_name(given))
            amounts[name] = min(math.ceil(parse_quantity(text) * (1000 if unit is Unit.MILLI else 1)), unit.value)
    return Resources(amounts)


@lru_cache(maxsize=8192)
def _shared(requests: Resources) -> Resources:
    """Interns the value, so that identical replicas share one object."""
    return requests


@lru_cache(maxsize=8192)
def _warn_once(kind: str, name: str, cause: str) -> None:
    log.warning(f"a {kind} is left out", name=name, cause=cause)
