"""Names each field of a workload that would change where or how it runs in Kubernetes, and does not here."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from orbit_api.client.kubernetes.formats import schema
from orbit_api.client.kubernetes.formats.running import PROBES, sleep_in
from orbit_api.client.kubernetes.formats.variables import variable_for
from orbit_api.client.kubernetes.formats.workloads import anti_affinity
from orbit_api.primitives.frozen import Labels

# Fields that Orbit does not read, with the values at which that makes no difference. Most are Kubernetes' defaults.
_HARMLESS: dict[str, tuple[object, ...]] = {
    "automountServiceAccountToken": (False,),
    "completionMode": ("NonIndexed", "Indexed"),
    "dnsPolicy": ("ClusterFirst", "Default", "ClusterFirstWithHostNet"),
    "hostIP": ("0.0.0.0",),
    "hostUsers": (True,),
    "imagePullPolicy": ("IfNotPresent", "Always"),
    "managedBy": ("kubernetes.io/job-controller",),
    "os": ({"name": "linux"},),
    "podManagementPolicy": ("Parallel",),
    "podReplacementPolicy": ("TerminatingOrFailed",),
    "serviceAccountName": ("default",),
    "successThreshold": (1,),
}
_NO_BEARING = {
    *("enableServiceLinks", "manualSelector", "persistentVolumeClaimRetentionPolicy", "readOnly", "resizePolicy"),
    *("revisionHistoryLimit", "selector", "serviceAccount", "terminationMessagePath", "terminationMessagePolicy"),
}
_CLAIMS = {"persistentVolumeClaim", "ephemeral"}

Work = schema.Pod | schema.Workload


def warnings_for(kind: str, work: Work) -> Iterator[str]:
    """The warnings for work that a Constellation will run."""
    yield from _placement_warnings(work, {})
    pod = work.spec if isinstance(work, schema.Pod) else work.spec.template.spec
    for container in (*pod.containers, *pod.init_containers):
        sources = (each.value_from for each in container.env if not variable_for(each.value_from))
        for source in (key for each in sources for key in each.model_extra or ()):
            yield f"valueFrom.{source[:80]} is not honoured, so its container runs without that variable"
    fields = dict.fromkeys(
        [*(() if isinstance(work, schema.Pod) else _workload_fields(kind, work.spec)), *_pod_fields(pod)]
    )
    if names := [each[:80] for each in fields]:
        verb = "are" if names[1:] else "is"
        yield f"{', '.join(names[:40])} {verb} not honoured, so it may run otherwise than in Kubernetes"


def hint_warnings_for(work: Work) -> Iterator[str]:
    """The warnings for work that is only sized for a hint. A plane knows nothing of ports."""
    pod = work.spec if isinstance(work, schema.Pod) else work.spec.template.spec
    ports = [port for container in (*pod.containers, *pod.init_containers) for port in container.ports]
    return _placement_warnings(
        work, {"hostPort": any(port.host_port for port in ports), "hostNetwork": pod.host_network and ports}
    )


def _placement_warnings(work: Work, more: Mapping[str, object]) -> Iterator[str]:
    parts: list[schema.Watched]
    if isinstance(work, schema.Pod):
        pod, own_labels, parts = work.spec, None, []
    else:
        pod, own_labels, parts = work.spec.template.spec, work.spec.template.metadata.labels, [work.spec]
        if work.spec.volume_claim_templates:
            yield _unhonoured("volumeClaimTemplates")
    for part in (*parts, pod, *pod.containers, *pod.init_containers):
        yield from (f"{key[:80]} is not a field that Orbit knows, and is passed over" for key in part.unknown_keys())
    if not pod.node_name:
        fields = _placement_fields(pod, work.metadata.namespace, own_labels) | dict(more)
        yield from (_unhonoured(field) for field, present in fields.items() if present)


def _unhonoured(field: str) -> str:
    return f"{field} is not honoured, so placement may differ from Kubernetes'"


def _placement_fields(pod: schema.PodSpec, namespace: str, own_labels: Labels | None) -> dict[str, object]:
    spreads, affinity = pod.topology_spread_constraints, pod.affinity

    def of_others(terms: list[schema.PodTerm] | list[schema.TopologySpread]) -> bool:
        return any(
            own_labels is None or not t.selects(namespace, own_labels) or t.reaches_beyond(namespace) for t in terms
        )

    return {
        "podAffinity": any(affinity.pod_affinity.values()),
        "podAntiAffinity towards other workloads' pods": of_others([term for term, _ in anti_affinity(pod)]),
        "topologySpreadConstraints over other workloads' pods": of_others(spreads),
        "topologySpreadConstraints.minDomains": any(each.min_domains > 1 for each in spreads),
        "topologySpreadConstraints.nodeAffinityPolicy": any(e.node_affinity_policy != "Honor" for e in spreads),
        "topologySpreadConstraints.nodeTaintsPolicy": any(e.node_taints_policy != "Ignore" for e in spreads),
        "nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution": (
            affinity.node_affinity.preferred_during_scheduling_ignored_during_execution
        ),
        "persistentVolumeClaim": any(_CLAIMS & (v.model_extra or {}).keys() for v in pod.volumes),
        "resourceClaims": pod.resource_claims,
        "runtimeClassName": pod.runtime_class_name,
        "schedulerName": pod.scheduler_name not in ("", "default-scheduler"),
        "schedulingGates": pod.scheduling_gates,
    }


def _workload_fields(kind: str, spec: schema.WorkloadSpec) -> Iterator[str]:
    yield from _unread(spec)
    update = spec.update_strategy
    for name, strategy in (("strategy", spec.strategy), ("updateStrategy", update)):
        yield from (*_unread(strategy, f"{name}."), *_unread(strategy.rolling_update, "rollingUpdate.", harmless=()))
        if strategy.type not in ("", "RollingUpdate", "Recreate" * (name == "strategy")):
            yield f"{name}.type {strategy.type}"
    fields = {
        "rollingUpdate.partition": update.rolling_update.partition,
        "rollingUpdate.maxSurge": update.rolling_update.max_surge not in (None, "0", "0%"),
        "podManagementPolicy OrderedReady": (
            kind == "StatefulSet" and spec.replicas > 1 and "podManagementPolicy" not in (spec.model_extra or ())
        ),
    }
    yield from filter(fields.get, fields)


def _pod_fields(pod: schema.PodSpec) -> Iterator[str]:
    yield from _unread(pod)
    yield from _unread(pod.security_context, "securityContext.")
    named = () if pod.node_name else _CLAIMS  # Claims are already named among the fields that affect placement.
    yield from (f"volumes.{kind}" for each in pod.volumes for kind in each.model_extra or () if kind not in named)
    for container in (*pod.containers, *pod.init_containers):
        yield from _unread(container)
        yield from _unread(container.security_context, "securityContext.")
        yield from _unread(container.lifecycle, "lifecycle.")
        if container.lifecycle.pre_stop and sleep_in(container.lifecycle.pre_stop) is None:
            yield "lifecycle.preStop"
        for mount in container.volume_mounts:
            yield from _unread(mount, "volumeMounts.")
        for port in container.ports:
            yield from _unread(port, "ports.")
        if any(each.host_port not in (0, each.container_port) for each in container.ports):
            yield "hostPort (other than its containerPort)"
        for kind in PROBES:
            if probe := getattr(container, f"{kind}_probe"):
                yield from (f"{kind}Probe.{each}" for each in _probe_fields(probe))


def _probe_fields(probe: schema.Probe) -> Iterator[str]:
    yield from _unread(probe)
    if probe.grpc:
        yield "grpc (it only connects)"
    if probe.http_get and probe.http_get.scheme != "HTTP":
        yield "httpGet.scheme (it only connects)"
    for name, action in (("httpGet.", probe.http_get), ("tcpSocket.", probe.tcp_socket)):
        yield from _unread(action, name) if action else ()


def _unread(part: BaseModel, prefix: str = "", harmless: tuple[object, ...] = (False, 0)) -> Iterator[str]:
    """The fields that are set and that Orbit ignores. Unknown keys are left out, since they get their own warning."""
    unknown = part.unknown_keys() if isinstance(part, schema.Watched) else ()
    for key, value in (part.model_extra or {}).items():
        usual = _HARMLESS.get(key, harmless)
        is_harmless = value in (None, "", [], {}, *usual) or str(value).lower() in map(str.lower, map(str, usual))
        if not (is_harmless or key in _NO_BEARING or key in unknown):
            yield prefix + key
