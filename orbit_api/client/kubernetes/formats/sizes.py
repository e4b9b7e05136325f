"""Reads manifests only for the resources that they need, for a hint. Fields that Orbit cannot run are not errors."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from orbit_api.client.files.bundle import Bundle
from orbit_api.client.files.validation import validated
from orbit_api.client.kubernetes.formats import cluster, schema
from orbit_api.client.kubernetes.formats.manifests import WORKLOADS, Manifest, unowned
from orbit_api.client.kubernetes.formats.templates import PodSet, pod_sets_in, seems_to_hold_pods
from orbit_api.client.kubernetes.formats.unhonoured import hint_warnings_for
from orbit_api.client.kubernetes.formats.workloads import mission_of, name_of
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.scaling import Autoscaler
from orbit_api.primitives.errors import InvalidInput, at

_Names = dict[MissionKey, dict[str, str]]  # Mission names, by the workload's own key and then its kind.


class _Target(schema.Part):
    name: str
    kind: str = ""


class _Bounds(schema.Part):
    """The spec of a HorizontalPodAutoscaler, or of KEDA's ScaledObject."""

    scale_target_ref: _Target
    min_replicas: int = 1
    min_replica_count: int = 1


class _Scaler(schema.Object):
    spec: _Bounds


def size_manifests(manifests: list[Manifest], bundle: Bundle) -> None:
    workloads, sized, scalers = [], [], []
    for manifest in manifests:
        kind, document = manifest
        with document.locating():
            if kind in WORKLOADS:
                workloads.append((manifest, manifest.workload()))
            elif kind in ("HorizontalPodAutoscaler", "ScaledObject"):
                scalers.append((manifest, validated(_Scaler, document.value)))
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
        for warning in dict.fromkeys(hint_warnings_for(work)):
            bundle.warn(warning, f"{manifest.document.source}: {manifest.kind} {mission.name}")
    positions = {id(manifest): position for position, manifest in enumerate(manifests)}
    names = _add_missions(sorted(sized, key=lambda each: positions[id(each[0])]), bundle)
    for manifest, scaler in scalers:
        _add_autoscaler(manifest, scaler, names, bundle)


def _add_missions(sized: list[tuple[Manifest, Mission]], bundle: Bundle) -> _Names:
    """Adds the Missions. If workloads share a name, all but the first get their kind as a suffix."""
    names: _Names = {}
    for manifest, mission in sized:
        by_kind, kind = names.setdefault(mission.key, {}), manifest.kind.partition(".")[0]
        name = by_kind.setdefault(kind, f"{mission.name}.{kind.lower()}"[-253:] if by_kind else mission.name)
        bundle.add(replace(mission, name=name), manifest.document.source)
    return names


def _add_autoscaler(manifest: Manifest, scaler: _Scaler, names: _Names, bundle: Bundle) -> None:
    """Adds an Autoscaler with only the minimum replica count, since a hint does not depend on metrics."""
    spec, team, target = scaler.spec, scaler.metadata.namespace, scaler.spec.scale_target_ref
    by_kind = names.get(MissionKey(team, target.name), {})
    if target.kind and target.kind not in by_kind:
        return
    least = max(spec.min_replicas, spec.min_replica_count, 1)
    with manifest.document.locating(), at("spec"):
        autoscaler = Autoscaler(
            name=f"{manifest.kind} {name_of(scaler.metadata)}"[:253].strip(),
            team=team,
            mission=by_kind.get(target.kind, target.name),
            min_replicas=least,
            max_replicas=least,
        )
    bundle.add(autoscaler, manifest.document.source)


def _other_workload(manifest: Manifest, bundle: Bundle) -> Mission | None:
    """A Mission for a kind that a Constellation cannot run, or None if the object is skipped."""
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
    source = f"{manifest.document.source}: {kind} {name_of(metadata)}"
    modules = tuple(_modules(_alike_together(sets), metadata, source, bundle))
    if sum(any(rule.required for rule in each.spread) for each in modules) > 1:
        bundle.warn("the hint spreads the pods of each role apart from each other, but not from other roles", source)
    with at("metadata"):
        return Mission(name=name_of(metadata), team=metadata.namespace, modules=modules)


def _alike_together(sets: list[PodSet]) -> list[PodSet]:
    """Merges roles that have the same template, since a spread rule sees their pods as replicas of each other."""
    together: dict[str, PodSet] = {}
    for each in sets:
        first = together.setdefault(text := repr(each.template), each._replace(replicas=0))
        together[text] = first._replace(replicas=first.replicas + each.replicas)
    return list(together.values())


def _modules(sets: list[PodSet], metadata: schema.Metadata, source: str, bundle: Bundle) -> Iterator[Module]:
    for number, (replicas, template, place) in enumerate(sets):
        try:
            spec = validated(schema.WorkloadSpec, {"replicas": replicas, "template": template})
            work = schema.Workload(metadata=metadata, spec=spec)
            module = mission_of("ReplicaSet", work).modules[0]
        except InvalidInput as error:
            within = error.place[error.place.index("template") + 1 :] if "template" in error.place else ()
            raise InvalidInput(error.cause, *place, *within) from None
        for warning in dict.fromkeys(hint_warnings_for(work)):
            bundle.warn(warning, source)
        yield replace(module, name=str(number))
