"""The client of one Kubernetes cluster."""

import math
import re
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import IO

from orbit_api.client.connections.addresses import External
from orbit_api.client.connections.external import ApplyTerms, ExternalClient, NoAccess, not_carried
from orbit_api.client.kubernetes.adapter import deleting, logs, marks, sets, status, values
from orbit_api.client.kubernetes.adapter.api import CLAIMS, EVENTS, JOBS, NAMESPACES, PODS, SERVICES, Api, Forbidden
from orbit_api.client.kubernetes.adapter.applying import apply_set
from orbit_api.client.kubernetes.adapter.job_files import token_of
from orbit_api.client.kubernetes.adapter.moves import KubernetesMoves
from orbit_api.client.kubernetes.adapter.ownership import other_owner
from orbit_api.client.kubernetes.adapter.pod_files import has_files
from orbit_api.client.kubernetes.adapter.retrying import replace_job
from orbit_api.client.kubernetes.adapter.rollouts import KubernetesRollouts
from orbit_api.client.kubernetes.adapter.sending import Sender
from orbit_api.client.kubernetes.adapter.waiting import waiting_work
from orbit_api.client.kubernetes.connection.cluster_id import SYSTEM_NAMESPACE, cluster_id_in
from orbit_api.client.kubernetes.connection.kubeconfig import find_access
from orbit_api.client.kubernetes.formats.object_sets import Json, key_of
from orbit_api.model.execution import Execution, LogChunk
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, Effect, Kind, Outcome, Proposal, Ref, Refused, refused
from orbit_api.model.queue import QueuedWork
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState, Snapshot
from orbit_api.model.secrets import ConfigMap, Secret, ValuesRef
from orbit_api.model.status import statuses_in
from orbit_api.primitives.errors import InvalidInput, LogUnavailable, OrbitError, TransferFailed, Unreachable

_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_LOG_PAUSE_S = 0.5
_STOPPING_S = 120.0
_RENEW_EVERY_S = 300.0  # Temporary credentials last 15 minutes or more.


class KubernetesClient(ExternalClient):
    """A team is the namespace of that name. `contexts` are the user's own, tried after the contexts in `where`."""

    def __init__(
        self,
        where: External,
        kubeconfig: Path | None,
        contexts: Sequence[str],
        timeout_s: float,
        files_store: str = "",
        default_image: str = "",
        files_image: str = "",
    ) -> None:
        super().__init__(where)
        self.sender = Sender(files_store, default_image, files_image)
        self._renewed_s: dict[MissionKey, float] = {}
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
        """The context's namespace, for objects that have none."""
        return self.api.namespace

    @cached_property
    def moves(self) -> KubernetesMoves:
        return KubernetesMoves(self)

    @property
    def services(self) -> KubernetesRollouts:
        return KubernetesRollouts(self.api, self._workload, self._own_workload)

    def put(self, proposal: Proposal, terms: ApplyTerms) -> Effect:
        spec, objects = proposal.spec, terms.objects
        if objects and terms.movable_to is not None:
            objects = [marks.as_movable(each, terms.movable_to, is_alone=not objects[1:]) for each in objects]
        if objects:
            return apply_set(self.api, objects, proposal.user, terms)
        if isinstance(spec, Secret | ConfigMap):
            return values.put_values(self.api, spec, dry_run=terms.dry_run)
        if not isinstance(spec, Mission):
            raise not_carried("Kubernetes", [f"Orbit's own {Ref.to(spec).kind}"])
        return self.sender.send(self.api, spec, proposal, terms, self.workloads(*spec.key))

    def workloads(self, team: str, name: str, labels: str = sets.WORKLOAD_LABEL) -> list[Json]:
        """The workloads with these labels or, if `name` is given, any workload with that name."""
        return list(sets.workloads_in(self.api, team, name, labels)) if _are_names(team, name) else []

    def keys_in(self, team: str, ref: ValuesRef) -> Collection[str] | None:
        return values.keys_in(self.api, team, ref)

    def fetch(self, capsule: Capsule, paths: Sequence[str], archive: IO[bytes], *, from_node: bool) -> None:
        if from_node:
            self.cannot("copy other files than the downloads of work that has ended")
        if not self.sender.files.get(self._workload(*capsule.mission_key), f"results-{capsule.slot}", archive):
            raise TransferFailed(f"the downloads of {capsule.name} are not in the bucket")

    def keep_files_reachable(self, admitted: AdmittedMission) -> None:
        """Renews the Job's presigned links. Running pods see the new links too."""
        key, files = admitted.key, self.sender.files
        if has_files(admitted.modules[0]) and time.monotonic() >= self._renewed_s.get(key, -math.inf) + _RENEW_EVERY_S:
            self._renewed_s[key] = time.monotonic()
            with suppress(OrbitError):  # A user with only read access, or no bucket, continues without renewing.
                if status.should_have_pods(job := self._own_workload(*key)):
                    files.link(self.api, admitted.mission, files.own_token(job), job)

    def has_claim(self, claims: Sequence[MissionKey]) -> bool:
        """Whether the cluster has any of these volume claims (namespace and name) that the user may read."""
        with suppress(Forbidden):
            return any(self.api.get(CLAIMS.path(*each)) for each in claims)
        return False

    def has_own_service(self, services: Sequence[MissionKey]) -> bool:
        with suppress(Forbidden):
            return any(map(sets.was_applied, filter(None, (self.api.get(SERVICES.path(*each)) for each in services))))
        return False

    def own_objects(self, objects: Sequence[Json]) -> list[Json]:
        return deleting.own_objects(self.api, objects)

    def delete_objects(self, objects: Sequence[Json], terms: ApplyTerms) -> bool:
        return deleting.delete_set(self.api, objects, terms)

    def waiting_work(self, team: str) -> Iterable[QueuedWork]:
        try:
            return list(waiting_work(self.api, team)) if _are_names(team) else []
        except Forbidden as error:
            raise OrbitError(f"{error}{'; give --team' * (not team)}") from None

    def snapshot(self, *kinds: Kind, team: str = "", mission: str = "", node: str = "") -> Snapshot:
        """Has only Missions, capsules and notes of moves, or only Secrets if no other kind is asked for."""
        if kinds == (Kind.SECRET,) and _are_names(team):
            return Snapshot(index=0, secrets=tuple(values.own_secrets(self.api, team)))
        kinds = kinds or tuple(Kind)
        if not {Kind.MISSION, Kind.CAPSULE} & set(kinds) or not _are_names(team, mission):
            return Snapshot(index=0)
        found: dict[tuple[str, str], Json] = {}
        for each in sets.workloads_in(self.api, team, mission):
            if key_of(each) not in found or (sets.set_id_of(each) and not sets.set_id_of(found[key_of(each)])):
                found[key_of(each)] = each
        missions, capsules, pods = [], list[Capsule](), dict[str, list[Json]]()
        failures_in = cache(self.failures_to_create)
        for (namespace, _), workload in found.items():
            missions.append(admitted := status.admitted_of(workload))
            if Kind.CAPSULE in kinds:
                if namespace not in pods:
                    pods[namespace] = list(self.api.list(PODS, namespace, _labels_of(workload) if mission else ""))
                own = [each for each in pods[namespace] if _is_pod_of(workload, each)]
                self._pods |= {status.run_of(each): PODS.path_of(each) for each in own}
                failures = () if own or not status.should_have_pods(workload) else failures_in(namespace)
                made = status.capsules_of(admitted, workload, own, failures)
                made = self._checked_in_bucket(workload, made) if admitted.modules[0].downloads else made
                capsules += (each for each in made if node in ("", each.node))
        notes = self.moves.notes(team, mission) if Kind.MISSION in kinds and not (mission and found) else ()
        return Snapshot(
            index=0,
            missions=tuple(missions) * (Kind.MISSION in kinds),
            capsules=tuple(capsules),
            moved_missions=tuple(each for each in notes if each.key not in found),
        )

    def read_log(
        self, capsule: Capsule, offset: int = 0, *, wait_s: float = 0.0, session: str = "", consumes: bool = False
    ) -> LogChunk:
        if capsule.run not in self._pods:
            self.snapshot(Kind.CAPSULE, team=capsule.team, mission=capsule.mission)
        if not (pod := capsule.run in self._pods and self.api.get(self._pods[capsule.run])):
            raise LogUnavailable(f"capsule {capsule.name} has no pod now, and so no log")
        places = dict(self._places.get((capsule.run, offset), {}))
        pieces = logs.read_after(self.api, pod, places)
        self._places.pop((capsule.run, offset), None)
        size = sum(len(each.data) for each in pieces)
        self._places[capsule.run, offset + size] = places
        has_more = size >= logs.PART_BYTES
        has_ended = pod.get("status", {}).get("phase") in ("Succeeded", "Failed") and not has_more
        time.sleep(0 if pieces or has_ended else min(wait_s, _LOG_PAUSE_S))
        end = 2**63 if has_more else offset + size
        return LogChunk(pieces=tuple(pieces), next_offset=offset + size, ended=has_ended, end_offset=end)

    def cancel(self, mission: str, *, team: str = DEFAULT_TEAM, tasks: str = "", user: str = "") -> Outcome:
        """Sets a Job's parallelism to 0 and its deadline to the past. A queue such as Kueue would undo a suspension."""
        workload = self._own_workload(team, mission)
        if tasks or workload["apiVersion"] != JOBS.api_version or workload["kind"] != JOBS.kind:
            self.cannot("cancel single tasks" if tasks else f"cancel, but only delete, a {workload['kind']}")
        if all(each.has_ended for each in statuses_in(self.snapshot(team=team, mission=mission))):
            return Outcome(Effect.UNCHANGED, 0)
        if status.CANCELLED_ANNOTATION in workload["metadata"].get("annotations", ()):
            return Outcome(Effect.UNCHANGED, 0)
        notes = {
            status.CANCELLED_ANNOTATION: user or "a client",
            status.DEADLINE_ANNOTATION: str(workload["spec"].get("activeDeadlineSeconds", 0)),
            marks.PARALLELISM_ANNOTATION: str(workload["spec"].get("parallelism", 1)),
        }
        ending = {"activeDeadlineSeconds": 1}
        patch = self.api.patch_unchanged if _may_move(workload) else self.api.patch
        try:
            patch(JOBS, workload, {"metadata": {"annotations": notes}, "spec": ending | {"parallelism": 0}})
        except Refused:  # Kueue forbids changing the parallelism of a Job that it has partly admitted.
            patch(JOBS, workload, {"metadata": {"annotations": notes}, "spec": ending})
        return Outcome(Effect.CHANGED, 0)

    def retry(self, mission: str, *, team: str = DEFAULT_TEAM, force: bool = False) -> Outcome:
        job = self._own_workload(team, mission)
        if job["apiVersion"] != JOBS.api_version or job["kind"] != JOBS.kind:
            self.cannot(f"retry a {job['kind']}")
        ended = next(statuses_in(self.snapshot(team=team, mission=mission)), None)
        if not ended or not (ended.failed or ended.admitted.stop_reason):
            return Outcome(Effect.UNCHANGED, 0)
        pods = self.api.list(PODS, team, _labels_of(job))
        if not ended.has_ended or any(each["status"]["phase"] not in ("Succeeded", "Failed") for each in pods):
            raise refused(Cause.CONFLICT, "some of its pods have not stopped; retry it once they have")
        replace_job(self.api, job, ended, self.sender.files)
        return Outcome(Effect.CHANGED, 0)

    def scale(self, mission: str, replicas: int, *, team: str = DEFAULT_TEAM, module: str = "") -> Outcome:
        workload = self._own_workload(team, mission)
        if workload["kind"] not in ("Deployment", "StatefulSet", "ReplicaSet") or not (
            found := sets.find(self.api, workload)
        ):
            self.cannot(f"scale a {workload['kind']}")
        if replicas < workload["spec"]["replicas"] and (
            workload["spec"].get("persistentVolumeClaimRetentionPolicy", {}).get("whenScaled") == "Delete"
        ):
            raise refused(Cause.CONFLICT, "volume claims would go with its replicas; use `kubectl scale` if they may")
        self.api.patch(found.resource, workload, {"spec": {"replicas": replicas}})
        return Outcome(Effect.UNCHANGED if replicas == workload["spec"]["replicas"] else Effect.CHANGED, 0)

    def delete(self, ref: Ref) -> Outcome:
        """Deletes a Secret or a Mission. For a Mission, deletes only the workload and its files in the bucket."""
        if ref.kind is Kind.SECRET:
            values.delete_secret(self.api, ref.team, ref.name)
        elif ref.kind is not Kind.MISSION:
            self.cannot(f"delete a {ref.kind}")
        elif found := sets.find(self.api, self._own_workload(ref.team, ref.name)):
            marks.check_not_moving(found.live)
            deleting.check_keeps_volumes(self.api, found.live)
            token = token_of(found.live) and self.sender.files.own_token(found.live)
            self.api.delete(*found, if_unchanged=_may_move(found.live))
            if token:
                self._await_no_pods(found.live)
                self.sender.files.delete(self.api, ref.team, token)
        return Outcome(Effect.DELETED, 0)

    def close(self) -> None:
        super().close()
        if self._checked:
            self._checked.close()

    @property
    def api(self) -> Api:
        """The connection to the API server. The cluster's id is checked before any other request."""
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

    def _checked_in_bucket(self, job: Json, capsules: list[Capsule]) -> list[Capsule]:
        """Fails tasks whose pod is gone and whose downloads are not in the bucket. Only a pod records a failed send."""
        unproven = {each.slot for each in capsules if each.state is CapsuleState.SUCCEEDED and not each.node}
        try:
            lacking = unproven and unproven - self.sender.files.tasks_with_results(job)
        except TransferFailed:  # This user cannot read the bucket, so cannot download anything anyway.
            return capsules
        why = Why(Reason.DOWNLOAD_ERROR, "DownloadError: its downloads are not in the bucket")
        failed = {"state": CapsuleState.FAILED, "execution": Execution()}
        return [replace(each.because(why), **failed) if each.slot in lacking else each for each in capsules]  # type: ignore[arg-type]

    def _await_no_pods(self, job: Json) -> None:
        """Waits for the Job's pods to go, since a pod that is being stopped still sends its downloads."""
        give_up_s = time.monotonic() + _STOPPING_S
        while any(self.api.list(PODS, job["metadata"]["namespace"], _labels_of(job))) and time.monotonic() < give_up_s:
            time.sleep(_LOG_PAUSE_S)

    def failures_to_create(self, namespace: str) -> list[Json]:
        with suppress(Forbidden):
            return list(self.api.list(EVENTS, namespace, fields="reason=FailedCreate"))
        return []

    def _workload(self, team: str, name: str) -> Json:
        """The workload with this name. If there are several, Orbit's own is preferred."""
        if not (found := self.workloads(team, name)):
            raise refused(Cause.NOT_FOUND, f"there is no Mission {name} in team {team}")
        return min(found, key=lambda each: bool(other_owner(each)))

    def _own_workload(self, team: str, name: str) -> Json:
        if owner := other_owner(found := self._workload(team, name)):
            raise refused(
                Cause.CONFLICT, f"Orbit did not submit the {found['kind']} {team}/{name}, which belongs to {owner}"
            )
        marks.check_not_moving(found)
        return found


def _may_move(workload: Json) -> bool:
    """Whether the workload may move. If so, a change to it must fail if a move has begun since it was read."""
    return marks.MOVABLE_LABEL in workload["metadata"].get("labels", ()) and status.is_unstarted(workload)


def _are_names(*texts: str) -> bool:
    """Whether these are valid Kubernetes names. Other text would be misread in a selector."""
    return all(not text or _NAME.fullmatch(text) for text in texts)


def _labels_of(workload: Json) -> str:
    selector = workload.get("spec", {}).get("selector")
    labels = selector.get("matchLabels", {}) if isinstance(selector, dict) else {}
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _is_pod_of(workload: Json, pod: Json) -> bool:
    """Whether the pod belongs to the workload. A Deployment's pods belong to ReplicaSets that are named after it."""
    own, metadata = workload["metadata"], pod["metadata"]
    owners = metadata.get("ownerReferences", ())
    if own["uid"] in (metadata["uid"], *(each["uid"] for each in owners)):
        return True
    replica_sets = (
        each["name"] for each in owners if each["kind"] == "ReplicaSet" and workload["kind"] == "Deployment"
    )
    return any(name.rpartition("-")[0] == own["name"] for name in replica_sets)
