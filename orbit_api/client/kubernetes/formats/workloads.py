"""A Pod, or any workload with a pod template, as a Mission of one Module."""

from collections.abc import Iterator
from typing import Any

from orbit_api.client.kubernetes.formats import schema
from orbit_api.client.kubernetes.formats.running import (
    lifetime_of,
    ports_of,
    probes_of,
    user_of,
)
from orbit_api.client.kubernetes.formats.secrets import mounts_of, sources_of
from orbit_api.client.kubernetes.formats.variables import words_and_variables
from orbit_api.model.mission import Mission, Module, Restart, Spread
from orbit_api.model.payload import Payload
from orbit_api.primitives.errors import InvalidInput, at
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import HOSTNAME, AffinityTerm, Operator, Requirement, Toleration

GANG_ANNOTATION = "orbit/gang"
_REVISION_LABELS = {"pod-template-hash", "controller-revision-hash"}
# Kubernetes gives these to every DaemonSet's pods.
_DAEMON_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{trouble}", Operator.EXISTS)
    for trouble in ("not-ready", "unreachable", "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")
)


def mission_of(kind: str, work: schema.Pod | schema.Workload) -> Mission:
    if isinstance(work, schema.Pod):
        pod, labels, replicas, place = work.spec, work.metadata.labels, 1, ["spec"]
    else:
        template, place = work.spec.template, ["spec", "template", "spec"]
        pod, labels, replicas = template.spec, template.metadata.labels, _replicas(kind, work.spec)
    job = work.spec if kind == "Job" and isinstance(work, schema.Workload) else None
    is_indexed = job is not None and (job.model_extra or {}).get("completionMode") == "Indexed"
    with at(*place):
        if not pod.containers:
            raise InvalidInput("must not be empty", "containers")
        ports = ports_of(pod)
        init_payloads = _payloads(pod, pod.init_containers, "initContainers", ports, is_indexed)
        payloads = _payloads(pod, pod.containers, "containers", ports, is_indexed)
    try:
        module = Module(
            replicas=replicas,
            per_node=kind == "DaemonSet",
            requests=pod.resources.requests,
            limits=pod.resources.limits,
            payloads=payloads,
            init_payloads=init_payloads,
            overhead=pod.overhead,
            node_name=pod.node_name,
            node_selector=pod.node_selector,
            node_affinity=affinity_terms(pod.affinity.node_affinity),
            tolerations=(*pod.tolerations, *(_DAEMON_TOLERATIONS if kind == "DaemonSet" else ())),
            spread=tuple(_spread(pod, work.metadata.namespace, labels)) if kind != "Pod" else (),
            **lifetime_of(kind, pod, None if isinstance(work, schema.Pod) else work.spec),
        )
    except InvalidInput as error:
        raise error.within(*(["spec"] if error.place == ("replicas",) else place)) from None
    with at("metadata"):
        return Mission(
            name=name_of(work.metadata),
            team=work.metadata.namespace,
            modules=(module,),
            priority_class=pod.priority_class_name,
            priority=pod.priority,
            preempts=None if pod.preemption_policy is None else pod.preemption_policy != "Never",
            gang=str(work.metadata.annotations.get(GANG_ANNOTATION)).lower() == "true",
            labels=work.metadata.labels,
            deadline_s=job.active_deadline_seconds if job and module.is_job and not job.suspend else 0,
        )


def name_of(metadata: schema.Metadata) -> str:
    return metadata.name or metadata.generate_name.rstrip("-")


def _replicas(kind: str, spec: schema.WorkloadSpec) -> int:
    if kind != "Job":
        return 1 if kind == "DaemonSet" else spec.replicas
    if spec.suspend:
        return 0
    return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)


def _payloads(
    pod: schema.PodSpec,
    containers: list[schema.Container],
    field: str,
    ports: Iterator[dict[str, Any]],
    is_indexed: bool,
) -> tuple[Payload, ...]:
    payloads = []
    for position, container in enumerate(containers):
        try:
            payload = Payload(
                name=container.name,
                requests=container.resources.requests,
                limits=container.resources.limits,
                image=container.image,
                **words_and_variables(container, is_indexed=is_indexed),
                env_from=tuple(sources_of(container)),
                mounts=tuple(mounts_of(container, pod.volumes)),
                run_as=user_of(container, pod),
                **probes_of(container),
                **next(ports),
                working_dir=container.working_dir,
                sidecar=field == "initContainers" and container.restart_policy is Restart.ALWAYS,
            )
        except InvalidInput as error:
            raise error.within(field, position, *["resources"] * ("requests" in error.place)) from None
        payloads.append(payload)
    return tuple(payloads)


def affinity_terms(affinity: schema.NodeAffinity) -> tuple[AffinityTerm, ...]:
    required = affinity.required_during_scheduling_ignored_during_execution
    if required is None:
        return ()
    # The only field that Kubernetes matches is the node's name, which is also its hostname label by default.
    terms = [
        (*term.match_expressions, *(Requirement(HOSTNAME, each.operator, each.values) for each in term.match_fields))
        for term in required.node_selector_terms
    ]
    return tuple(map(AffinityTerm, terms or [()]))


def _spread(pod: schema.PodSpec, namespace: str, own_labels: Labels) -> Iterator[Spread]:
    for each in pod.topology_spread_constraints:
        if each.selects(namespace, own_labels):
            required = each.when_unsatisfiable == "DoNotSchedule"
            yield Spread(key=each.topology_key, max_skew=each.max_skew, required=required)
    for term, required in anti_affinity(pod):
        if term.selects(namespace, own_labels):
            per_revision = not _REVISION_LABELS.isdisjoint(term.match_label_keys)
            yield Spread(key=term.topology_key, at_most=1, required=required, per_revision=per_revision)


def anti_affinity(pod: schema.PodSpec) -> list[tuple[schema.PodTerm, bool]]:
    """Each term, and whether it is required."""
    anti = pod.affinity.pod_anti_affinity
    return [(term, True) for term in anti.required_during_scheduling_ignored_during_execution] + [
        (each.pod_affinity_term, False) for each in anti.preferred_during_scheduling_ignored_during_execution
    ]
