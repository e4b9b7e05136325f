"""Reads manifests only for the room that they need, as a hint does. What Orbit could not run or enforce is no error."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from orbit_api.errors import InvalidInput, at
from orbit_api.files.bundle import Bundle
from orbit_api.files.kubernetes import cluster, schema
from orbit_api.files.kubernetes.manifests import WORKLOADS, Manifest, unowned
from orbit_api.files.kubernetes.templates import PodSet, pod_sets_in, seems_to_hold_pods
from orbit_api.files.kubernetes.workloads import mission_of, name_of, warnings_for
from orbit_api.files.validation import validated
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.scaling import Autoscaler


class _Target(schema.Part):
    name: str


class _Bounds(schema.Part):
    """Of a HorizontalPodAutoscaler, or of KEDA's ScaledObject."""

    scale_target_ref: _Target
    min_replicas: int = 1
    min_replica_count: int = 1


class _Scaler(schema.Object):
    spec: _Bounds


def size_manifests(manifests: list[Manifest], bundle: Bundle) -> None:
    workloads, sized = [], []
    for manifest in manifests:
        kind, document = manifest
        with document.locating():
            if kind in WORKLOADS:
                workloads.append((manifest, manifest.workload()))
            elif kind in ("HorizontalPodAutoscaler", "ScaledObject"):
                bundle.add(_autoscaler(kind, validated(_Scaler, document.value)), document.source)
            elif kind == "LimitRange":
                bundle.add(cluster.limit_range_of(validated(schema.LimitRange, document.value)), document.source)
            elif mission := _other_workload(manifest, bundle):
                sized.append((manifest, mission))
    counted = {(manifest.kind.partition(".")[0], *mission.key) for manifest, mission in sized}
    for manifest, work in unowned(workloads, bundle, counted):
        if isinstance(work, schema.Workload):
            work.spec.suspend = False  # Kueue takes Jobs suspended, and starts them later.
        with manifest.document.locating():
            sized.append((manifest, mission := mission_of(manifest.kind, work)))
        for warning in dict.fromkeys(warnings_for(work)):
            bundle.warn(warning, f"{manifest.document.source}: {manifest.kind} {mission.name}")
    positions = {id(manifest): position for position, manifest in enumerate(manifests)}
    kinds: dict[MissionKey, str] = {}
    for (kind, document), mission in sorted(sized, key=lambda each: positions[id(each[0])]):
        is_namesake = kinds.setdefault(mission.key, kind) != kind
        bundle.add(
            replace(mission, name=f"{mission.name} ({kind})"[-253:]) if is_namesake else mission, document.source
        )


def _autoscaler(kind: str, scaler: _Scaler) -> Autoscaler:
    """Only its least count matters, whatever its metrics are."""
    spec, metadata = scaler.spec, scaler.metadata
    least, name = max(spec.min_replicas, spec.min_replica_count, 1), f"{kind} {name_of(metadata)}"[:253].strip()
    with at("spec"):
        return Autoscaler(
            name=name,
            team=metadata.namespace,
            mission=spec.scale_target_ref.name,
            min_replicas=least,
            max_replicas=least,
        )


def _other_workload(manifest: Manifest, bundle: Bundle) -> Mission | None:
    """None for an object that is skipped."""
    value: dict[str, Any] = manifest.document.value
    group, kind = str(value.get("apiVersion") or "").rpartition("/")[0], manifest.kind.partition(".")[0]
    sets = pod_sets_in(value, group, kind)
    if not sets:
        bundle.skip(manifest.kind[:80])
        if sets is not None or seems_to_hold_pods(value.get("spec")):
            name = value["metadata"].get("name", "") if isinstance(value.get("metadata"), dict) else ""
            where = f"{manifest.document.source}: {kind[:80]} {str(name)[:80]}".rstrip()
            bundle.warn(f"the pods of this {kind[:80]} are not counted, so the hint leaves them out", where)
        return None
    metadata = validated(schema.Object, value).metadata
    modules = tuple(_modules(sets, metadata, f"{manifest.document.source}: {kind} {name_of(metadata)}", bundle))
    with at("metadata"):
        return Mission(name=name_of(metadata), team=metadata.namespace, modules=modules)


def _modules(sets: list[PodSet], metadata: schema.Metadata, source: str, bundle: Bundle) -> Iterator[Module]:
    for number, (replicas, template, place) in enumerate(sets):
        try:
            spec = validated(schema.WorkloadSpec, {"replicas": replicas, "template": template})
            work = schema.Workload(metadata=metadata, spec=spec)
            module = mission_of("ReplicaSet", work).modules[0]
        except InvalidInput as error:
            within = error.place[error.place.index("template") + 1 :] if "template" in error.place else ()
            raise InvalidInput(error.cause, *place, *within) from None
        for warning in dict.fromkeys(warnings_for(work)):
            bundle.warn(warning, source)
        yield replace(module, name=str(number))
