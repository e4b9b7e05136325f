"""The client of one Kubernetes cluster."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from orbit_api.client.connections.addresses import External
from orbit_api.client.connections.external import ApplyTerms, ExternalClient, NoAccess, not_carried
from orbit_api.client.kubernetes.adapter import deleting, logs, sets, status
from orbit_api.client.kubernetes.adapter.api import CLAIMS, EVENTS, JOBS, LIMIT_RANGES, NAMESPACES, PODS, Api, Forbidden
from orbit_api.client.kubernetes.adapter.applying import apply_set
from orbit_api.client.kubernetes.adapter.ownership import other_owner
from orbit_api.client.kubernetes.adapter.translation import values_manifest, workload_manifest
from orbit_api.client.kubernetes.adapter.waiting import waiting_work
from orbit_api.client.kubernetes.connection.cluster_id import SYSTEM_NAMESPACE, cluster_id_in
from orbit_api.client.kubernetes.connection.kubeconfig import find_access
from orbit_api.client.kubernetes.formats.object_sets import Json, key_of
from orbit_api.model.admission import without_default_cpu
from orbit_api.model.execution import LogChunk
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, Effect, Kind, Outcome, Proposal, Ref, Refused, refused
from orbit_api.model.queue import QueuedWork
from orbit_api.model.records import Capsule, Snapshot
from orbit_api.model.secrets import ConfigMap, Secret
from orbit_api.model.status import statuses_in
from orbit_api.primitives.errors import InvalidInput, LogUnavailable, OrbitError, Unreachable
from orbit_api.rules.resources import CPU

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_LOG_PAUSE_S = 0.5


class KubernetesClient(ExternalClient):
    """A team is the namespace of that name. `contexts` are the user's own, to try after those that `where` names."""

    def __init__(self, where: External, kubeconfig: Path | None, contexts: Sequence[str], timeout_s: float) -> None:
        super().__init__(where)
        self._kubeconfig = kubeconfig
        self._contexts = list(dict.fromkeys(filter(None, (where.context, where.name, *(contexts if where.id else ())))))
        self._timeout_s = timeout_s
        self._checked: Api | None = None
        self._id = ""
        self._pods: dict[int, str] = {}  # The path of each run's pod.
        self._places: dict[tuple[int, int], dict[str, logs.Place]] = {}  # By run and offset.

    def cluster_id(self, timeout_s: float | None = None) -> str:
        if self._checked:
            return self._id
        failures: list[OrbitError] = []
        for context in self._contexts:
            try:
                return self._connect(context, timeout_s)
            except OrbitError as error:
                failures.append(error)
        failure = next((each for each in failures if not isinstance(each, InvalidInput)), None)
        if isinstance(failure, Unreachable):
            raise failure
        raise NoAccess(str(failure) if failure else f"you have no context for it ({failures[0]})")

    @property
    def namespace(self) -> str:
        """The context's, for objects that name none."""
        return self._api.namespace

    def put(self, proposal: Proposal, terms: ApplyTerms) -> Effect:
        spec = proposal.spec
        if terms.objects:
            return apply_set(self._api, terms.objects, proposal.user, terms)
        if isinstance(spec, Secret | ConfigMap):
            return self._put_values(values_manifest(spec), terms)
        if not isinstance(spec, Mission):
            raise not_carried("Kubernetes", [f"Orbit's own {Ref.to(spec).kind}"])
        if any(each.default_cpu for module in spec.modules for each in module.payloads) and self._gives_cpu(spec.team):
            spec = replace(spec, modules=tuple(map(without_default_cpu, spec.modules)))
        there = list(sets.workloads_in(self._api, spec.team, spec.name)) if _are_names(spec.team, spec.name) else []
        expires = proposal.if_version == 0 or any("ttlSecondsAfterFinished" in each.get("spec", ()) for each in there)
        manifest = workload_manifest(spec, expires=expires)
        for found in there:
            is_retry = found["metadata"].get("annotations", {}).get(sets.REQUEST_ANNOTATION) == proposal.request_id
            if proposal.if_version == 0 and is_retry:
                return Effect.CREATED
            if proposal.if_version == 0 or found["kind"] != manifest["kind"]:
                raise refused(Cause.CONFLICT, f"it already has a {found['kind']} {spec.key}")
        if proposal.if_version == 0:
            manifest["metadata"]["annotations"][sets.REQUEST_ANNOTATION] = proposal.request_id or "none"
        return apply_set(self._api, [*map(values_manifest, terms.values), manifest], proposal.user, terms)

    def has_claim(self, claims: Sequence[MissionKey]) -> bool:
        """Whether it has any of these volume claims, by namespace and name, that the user may read."""
        with suppress(Forbidden):
            return any(self._api.get(CLAIMS.path(*each)) for each in claims)
        return False

    def own_objects(self, objects: Sequence[Json]) -> list[Json]:
        return deleting.own_objects(self._api, objects)

    def delete_objects(self, objects: Sequence[Json], terms: ApplyTerms) -> bool:
        return deleting.delete_set(self._api, objects, terms)

    def waiting_work(self, team: str) -> Iterable[QueuedWork]:
        try:
            return list(waiting_work(self._api, team)) if _are_names(team) else []
        except Forbidden as error:
            raise OrbitError(f"{error}{'; give --team' * (not team)}") from None

    def snapshot(self, *kinds: Kind, team: str = "", mission: str = "", node: str = "") -> Snapshot:
        """It has only Missions and capsules."""
        kinds = kinds or tuple(Kind)
        if not {Kind.MISSION, Kind.CAPSULE} & set(kinds) or not _are_names(team, mission):
            return Snapshot(index=0)
        found: dict[tuple[str, str], Json] = {}
        for each in sets.workloads_in(self._api, team, mission):
            if key_of(each) not in found or (sets.set_id_of(each) and not sets.set_id_of(found[key_of(each)])):
                found[key_of(each)] = each
        missions, capsules, pods = [], list[Capsule](), dict[str, list[Json]]()
        failures_in = cache(self._failures_to_create)
        for (namespace, _), workload in found.items():
            missions.append(admitted := status.admitted_of(workload))
            if Kind.CAPSULE in kinds:
                if namespace not in pods:
                    pods[namespace] = list(self._api.list(PODS, namespace, _labels_of(workload) if mission else ""))
                own = [each for each in pods[namespace] if _is_pod_of(workload, each)]
                self._pods |= {status.run_of(each): PODS.path_of(each) for each in own}
                failures = () if own or not status.should_have_pods(workload) else failures_in(namespace)
                made = status.capsules_of(admitted, workload, own, failures)
                capsules += (each for each in made if node in ("", each.node))
        return Snapshot(index=0, missions=tuple(missions) * (Kind.MISSION in kinds), capsules=tuple(capsules))

    def read_log(
        self, capsule: Capsule, offset: int = 0, *, wait_s: float = 0.0, session: str = "", consumes: bool = False
    ) -> LogChunk:
        if capsule.run not in self._pods:
            self.snapshot(Kind.CAPSULE, team=capsule.team, mission=capsule.mission)
        if not (pod := capsule.run in self._pods and self._api.get(self._pods[capsule.run])):
            raise LogUnavailable(f"capsule {capsule.name} has no pod now, and so no log")
        places = dict(self._places.get((capsule.run, offset), {}))
        pieces = logs.read_after(self._api, pod, places)
        self._places.pop((capsule.run, offset), None)
        size = sum(len(each.data) for each in pieces)
        self._places[capsule.run, offset + size] = places
        has_more = size >= logs.PART_BYTES
        has_ended = pod.get("status", {}).get("phase") in ("Succeeded", "Failed") and not has_more
        time.sleep(0 if pieces or has_ended else min(wait_s, _LOG_PAUSE_S))
        end = 2**63 if has_more else offset + size
        return LogChunk(pieces=tuple(pieces), next_offset=offset + size, ended=has_ended, end_offset=end)

    def cancel(self, mission: str, *, team: str = DEFAULT_TEAM, tasks: str = "", user: str = "") -> Outcome:
        """It gives a Job no pods, and a deadline that has passed. A queue such as Kueue would undo a suspension."""
        workload = self._own_workload(team, mission)
        if tasks or workload["apiVersion"] != JOBS.api_version or workload["kind"] != JOBS.kind:
            self.cannot("cancel single tasks" if tasks else f"cancel, but only delete, a {workload['kind']}")
        if all(each.has_ended for each in statuses_in(self.snapshot(team=team, mission=mission))):
            return Outcome(Effect.UNCHANGED, 0)
        if status.CANCELLED_ANNOTATION in workload["metadata"].get("annotations", ()):
            return Outcome(Effect.UNCHANGED, 0)
        marks = {status.CANCELLED_ANNOTATION: user or "a client"}
        marks[status.PARALLELISM_ANNOTATION] = str(workload["spec"].get("parallelism", 1))
        ending = {"activeDeadlineSeconds": 1}
        try:
            self._api.patch(JOBS, workload, {"metadata": {"annotations": marks}, "spec": ending | {"parallelism": 0}})
        except Refused:  # Kueue fixes the count of a Job that it has admitted in part.
            self._api.patch(JOBS, workload, {"metadata": {"annotations": marks}, "spec": ending})
        return Outcome(Effect.CHANGED, 0)

    def delete(self, ref: Ref) -> Outcome:
        """Only the workload itself."""
        if ref.kind is not Kind.MISSION:
            self.cannot(f"delete a {ref.kind}")
        if found := sets.find(self._api, self._own_workload(ref.team, ref.name)):
            deleting.check_keeps_volumes(self._api, found.live)
            self._api.delete(*found)
        return Outcome(Effect.DELETED, 0)

    def close(self) -> None:
        if self._checked:
            self._checked.close()

    @property
    def _api(self) -> Api:
        """Nothing else is asked of a cluster before its id has been checked."""
        self.cluster_id()
        if self._checked is None:
            raise NoAccess("its id is not known")
        return self._checked

    def _connect(self, context: str, timeout_s: float | None) -> str:
        with ExitStack() as stack:
            stack.callback((api := Api(find_access(self._kubeconfig, context), self._timeout_s)).close)
            try:
                namespace = api.get(NAMESPACES.path(name=SYSTEM_NAMESPACE), timeout_s)
            except Refused as error:
                raise NoAccess(f"its id cannot be checked: {error}") from None
            found = cluster_id_in(namespace) if namespace else ""
            if not found or self.where.id not in ("", found):
                raise NoAccess(f"your context {context} leads to another cluster: {found}, and not {self.where.id}")
            stack.pop_all()
        self._checked, self._id = api, found
        return found

    def _gives_cpu(self, namespace: str) -> bool:
        """Whether a LimitRange has a default for it. The API server has filled that in from any bounds."""
        with suppress(Refused):
            ranges = self._api.list(LIMIT_RANGES, namespace)
            return any(
                CPU in item.get("defaultRequest", ()) for each in ranges for item in each["spec"].get("limits") or ()
            )
        return False

    def _put_values(self, manifest: Json, terms: ApplyTerms) -> Effect:
        found = sets.find(self._api, manifest)
        if found and (owner := other_owner(found.live)):
            raise refused(Cause.CONFLICT, f"{found} belongs to {owner}")
        labels = {sets.SET_PREFIX + each: "" for each in sets.set_ids_of(found.live)} if found else {}
        if resource := self._api.resource_of("v1", manifest["kind"]):
            manifest["metadata"]["labels"] = labels
            self._api.apply(resource, manifest, dry_run=terms.dry_run)
        return Effect.CHANGED if found else Effect.CREATED

    def _failures_to_create(self, namespace: str) -> list[Json]:
        with suppress(Forbidden):
            return list(self._api.list(EVENTS, namespace, fields="reason=FailedCreate"))
        return []

    def _own_workload(self, team: str, name: str) -> Json:
        why = ""
        for each in sets.workloads_in(self._api, team, name) if _are_names(team, name) else ():
            if not (owner := other_owner(each)):
                return each
            why = f"Orbit did not submit the {each['kind']} {team}/{name}, which belongs to {owner}"
        raise (
            refused(Cause.CONFLICT, why)
            if why
            else refused(Cause.NOT_FOUND, f"there is no Mission {name} in team {team}")
        )


def _are_names(*texts: str) -> bool:
    """Whether Kubernetes could have objects of these names. Others would be misread in a selector."""
    return all(not text or _NAME.fullmatch(text) for text in texts)


def _labels_of(workload: Json) -> str:
    selector = workload.get("spec", {}).get("selector")
    labels = selector.get("matchLabels", {}) if isinstance(selector, dict) else {}
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _is_pod_of(workload: Json, pod: Json) -> bool:
    """A Deployment's pods belong to its ReplicaSets, whose names start with its own."""
    own, metadata = workload["metadata"], pod["metadata"]
    owners = metadata.get("ownerReferences", ())
    if own["uid"] in (metadata["uid"], *(each["uid"] for each in owners)):
        return True
    replica_sets = (
        each["name"] for each in owners if each["kind"] == "ReplicaSet" and workload["kind"] == "Deployment"
    )
    return any(name.rpartition("-")[0] == own["name"] for name in replica_sets)
