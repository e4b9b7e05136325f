"""Reads Kubernetes objects into a bundle, and counts those that Orbit has no use for."""

import re
import secrets
import unicodedata
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from orbit_api.client.files.bundle import Bundle
from orbit_api.client.files.documents import Document
from orbit_api.client.files.validation import validated
from orbit_api.client.kubernetes.formats import autoscalers, cluster, schema
from orbit_api.client.kubernetes.formats.cron_jobs import CronJob, scheduled_mission_of
from orbit_api.client.kubernetes.formats.secrets import values_of
from orbit_api.client.kubernetes.formats.unhonoured import Work, warnings_for
from orbit_api.client.kubernetes.formats.workloads import mission_of, name_of
from orbit_api.model.proposals import Spec
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.rules.resources import GPU

WORKLOADS = ("Pod", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job")
_OTHERS: dict[str, tuple[type[schema.Object], Callable[[Any], Spec]]] = {
    "Node": (schema.Node, cluster.node_of),
    "ResourceQuota": (schema.ResourceQuota, cluster.quota_of),
    "LimitRange": (schema.LimitRange, cluster.limit_range_of),
    "PriorityClass": (schema.PriorityClass, cluster.priority_class_of),
    "PodDisruptionBudget": (schema.PodDisruptionBudget, cluster.disruption_budget_of),
    "HorizontalPodAutoscaler": (autoscalers.HorizontalPodAutoscaler, autoscalers.autoscaler_of),
}
_VALUES = ("Secret", "ConfigMap")
_BY_LETTERS = {kind.lower(): kind for kind in (*WORKLOADS, "CronJob", *_OTHERS)}
_OWN_GROUPS = ("", "apps", "autoscaling", "batch", "extensions", "policy", "scheduling.k8s.io")
_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_VENDOR_GPU = re.compile(r"gpu|^nvidia\.com/", re.IGNORECASE)


class Manifest(NamedTuple):
    kind: str
    document: Document

    def workload(self) -> Work:
        value = self.document.value
        return validated(schema.Pod, value) if self.kind == "Pod" else validated(schema.Workload, value)

    def generate_name(self) -> str:
        """Turns generateName into a name, as the API server would.

        Doing it here, once, makes a retry create no copy.
        """
        metadata = self.document.value.get("metadata")
        if isinstance(metadata, dict) and not metadata.get("name") and isinstance(metadata.get("generateName"), str):
            metadata["name"] = metadata["generateName"][:58] + "".join(map(secrets.choice, [_NAME_LETTERS] * 5))
            return str(metadata["name"])
        if isinstance(metadata, dict):
            metadata.pop("generateName", None)
        return ""


def manifests_in(document: Document, listed_kind: str = "") -> Iterator[Manifest]:
    """The object, or a list's items. In the API server's lists, items do not name their kind."""
    value = document.value
    with document.locating():
        if not isinstance(value, dict):
            raise InvalidInput(f"must be an object with a kind, not {quoted(value)}")
        kind = value.get("kind") or listed_kind
        if not kind or not isinstance(kind, str):
            raise InvalidInput("is required", "kind")
        if kind.endswith("List") and "items" in value:
            if document.place.count("items") > 1 or not isinstance(value["items"], list | None):
                raise InvalidInput("must be a list of objects", "items")
            for position in range(len(value["items"] or ())):
                yield from manifests_in(document.child("items", position), kind.removesuffix("List"))
            return
        meant = _BY_LETTERS.get(re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).lower(), kind)
        if meant != kind:
            raise InvalidInput(f"{quoted(kind)} is not a kind; did you mean {meant}?", "kind")
        group = str(value.get("apiVersion") or "").rpartition("/")[0]
        # Another project's Job is not Kubernetes' Job.
        yield Manifest(
            f"{kind}.{group}" if group not in _OWN_GROUPS and kind.lower() in _BY_LETTERS else kind, document
        )


def read_manifests(manifests: list[Manifest], bundle: Bundle) -> None:
    workloads: list[tuple[Manifest, Work]] = []
    scheduled: dict[int, CronJob] = {}
    for manifest in manifests:
        kind, document = manifest
        with document.locating():
            if kind in WORKLOADS:
                workloads.append((manifest, manifest.workload()))
            elif kind == "CronJob":
                workloads.append((manifest, (cron_job := validated(CronJob, document.value)).job()))
                scheduled[id(manifest)] = cron_job
            elif kind in _OTHERS:
                model, convert = _OTHERS[kind]
                read = validated(model, document.value)
                if not read.metadata.name:
                    raise InvalidInput("is required", "metadata", "name")
                if isinstance(read, schema.Node):
                    _add_node(read, document.source, bundle)
                elif isinstance(read, schema.PodDisruptionBudget) and not read.spec.guards_anything:
                    bundle.warn("has no selector or no count, so it protects nothing", f"{document.source}: {kind}")
                    bundle.skip(f"empty {kind}")
                else:
                    bundle.add(convert(read), document.source)
            elif kind in _VALUES and document.value.get("apiVersion") in ("v1", None):
                bundle.add(values_of(kind, document.value), document.source)
            else:
                bundle.skip(kind[:80])
                name = metadata.get("name") if isinstance(metadata := document.value.get("metadata"), dict) else ""
                # A Namespace is only a team.
                bundle.unknown += [(kind[:80], str(name or "")[:80])] * (kind != "Namespace")
    _add_workloads(workloads, scheduled, bundle)


def _add_node(read: schema.Node, source: str, bundle: Bundle) -> None:
    source_and_name = f"{source}: Node {read.metadata.name}"
    if not read.status.capacity and not read.status.allocatable:
        bundle.warn("has no status.capacity yet, as while it joins, and is skipped", source_and_name)
        bundle.skip("Node with no capacity")
        return
    bundle.add(node := cluster.node_of(read), source)
    for name in node.allocatable if not node.allocatable.get(GPU) else ():
        if node.allocatable[name] and _VENDOR_GPU.search(name):
            bundle.warn(f"{name} is not counted as gpu; work gets it only by asking for that name", source_and_name)


def unowned(
    workloads: list[tuple[Manifest, Work]], bundle: Bundle, others: Collection[tuple[str, ...]] = ()
) -> Iterator[tuple[Manifest, Work]]:
    """Skips workloads that have finished, or whose owner is in `workloads` or `others` (kind, namespace, name)."""
    present = {*others, *((kind, work.metadata.namespace, name_of(work.metadata)) for (kind, _), work in workloads)}
    for manifest, work in workloads:
        if work.status.finished:
            bundle.skip(f"finished {manifest.kind}")
        elif any((each.kind, work.metadata.namespace, each.name) in present for each in work.metadata.owner_references):
            bundle.skip(f"{manifest.kind} whose owner is read")
        else:
            yield manifest, work


def _add_workloads(workloads: list[tuple[Manifest, Work]], scheduled: dict[int, CronJob], bundle: Bundle) -> None:
    """`scheduled` has the CronJobs among the workloads, by the `id()` of their Manifest."""
    for manifest, work in unowned(workloads, bundle):
        (kind, document), cron_job = manifest, scheduled.get(id(manifest))
        with document.locating():
            mission = scheduled_mission_of(cron_job) if cron_job else mission_of(kind, work)
        for key in cron_job.spec.unknown_keys() if cron_job else ():
            bundle.warn(f"{key[:80]} is not a field that Orbit knows, and is passed over", document.source)
        bundle.add(mission, document.source)
        if any(owner.kind in ("DaemonSet", "Node") for owner in work.metadata.owner_references):
            bundle.node_bound.add(mission.key)
        for warning in dict.fromkeys(warnings_for(kind, work)):
            bundle.warn(warning, f"{document.source}: {kind} {mission.name}")
