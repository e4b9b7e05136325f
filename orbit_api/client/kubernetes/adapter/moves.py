"""A Kubernetes cluster as one end of a move. Every write to a Job fails if the Job has changed meanwhile."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.archives import Uploadable, spooled
from orbit_api.client.connections.external_site import (
    NOTES_KEPT_DAYS,
    ExternalSite,
    handover_in,
    handover_text,
    note_of,
    why_rests,
)
from orbit_api.client.connections.values import first_lack, values_named_by
from orbit_api.client.files.bundle import Bundle
from orbit_api.client.files.documents import Document
from orbit_api.client.kubernetes.adapter import freezing, marks, sets, status
from orbit_api.client.kubernetes.adapter.api import (
    CONFIG_MAPS,
    JOBS,
    PODS,
    SERVICE_ACCOUNTS,
    Api,
    Forbidden,
    Outdated,
)
from orbit_api.client.kubernetes.adapter.applying import as_only_member
from orbit_api.client.kubernetes.adapter.job_files import token_of
from orbit_api.client.kubernetes.adapter.marks import HANDOVER_ANNOTATION, PARALLELISM_ANNOTATION
from orbit_api.client.kubernetes.adapter.pod_files import has_files
from orbit_api.client.kubernetes.formats.manifests import manifests_in, read_manifests
from orbit_api.client.kubernetes.formats.object_sets import Json, claims_in, key_of, values_in
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable, Taken, TargetAnswer
from orbit_api.model.proposals import Cause, Refused, refused
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Handover, HandoverStage, MovedMission
from orbit_api.primitives.errors import InvalidInput, OrbitError

if TYPE_CHECKING:
    from orbit_api.client.kubernetes.adapter.client import KubernetesClient

T = TypeVar("T")
_NOTE_LABEL = "orbit/moved"  # Labels a ConfigMap that records where a Job went.
_TRIES = 8


@dataclass(frozen=True, slots=True, kw_only=True)
class MovableManifest(Movable):
    """A Job that was written for Kubernetes. Another Kubernetes cluster is sent the `manifest` itself."""

    manifest: Json
    lost_elsewhere: str

    @property
    def is_plain(self) -> bool:
        return False

    @property
    def why_only_kubernetes(self) -> str:
        return self.lost_elsewhere and f"only Kubernetes can run it as it is written ({self.lost_elsewhere})"


class KubernetesMoves(ExternalSite):
    """See Site for each method. A copy is a Job with parallelism 0, so it has no pods even if Kueue resumes it."""

    def __init__(self, client: "KubernetesClient") -> None:
        super().__init__(client)
        self._client = client
        self._sender = client.sender

    @property
    def _api(self) -> Api:
        return self._client.api

    def site_id(self) -> str:
        return self._client.cluster_id()

    def movable(self, team: str = "", mission: str = "") -> list[Movable]:
        try:
            found = self._client.workloads(team, mission, marks.MOVABLE_LABEL)
        except OrbitError as error:
            if team or type(error) is not OrbitError:
                raise
            # The user may not list all namespaces.
            found = self._client.workloads(self._api.namespace, mission, marks.MOVABLE_LABEL)
        return list(filter(None, map(self._as_movable, found)))

    def upload(self, mission: Mission, digest: str) -> AbstractContextManager[Uploadable]:
        return spooled(partial(self._sender.files.get, self._existing(mission.key), "upload"), digest)

    def begin(self, admitted: AdmittedMission, handover: Handover) -> None:
        def attempt() -> None:
            marks.check_not_moving(job := self._existing(admitted.key))
            now = self._as_movable(job, is_tried=True)
            if not now or now.admitted != admitted or now.stays:
                raise refused(Cause.CONFLICT, "it has started, or been changed")
            freezing.freeze(self._api, job, {HANDOVER_ANNOTATION: handover_text(handover)})

        _until_current(attempt)

    def decide(self, key: MissionKey, handover: Handover) -> str:
        def attempt() -> str:
            if not (found := self._with_handover(key, handover.request_id)) or found[1].is_arrival:
                return ""
            job, frozen = found
            if frozen.stage is HandoverStage.WON:
                return frozen.copy
            if not (is_clean and handover.copy and freezing.is_as_frozen(job)):
                self._resume(job, is_unstarted=is_clean and freezing.is_as_frozen(job))
                return ""
            won = handover_text(replace(frozen, stage=HandoverStage.WON, copy=handover.copy))
            notes = {HANDOVER_ANNOTATION: won, PARALLELISM_ANNOTATION: str(job["spec"]["parallelism"])}
            self._api.patch_unchanged(JOBS, job, {"metadata": {"annotations": notes}, "spec": {"parallelism": 0}})
            return handover.copy

        before = self._with_handover(key, handover.request_id)
        is_clean = bool(before and before[1].stage is HandoverStage.FROZEN and self._has_never_started(before[0]))
        return _until_current(attempt)

    def end(self, key: MissionKey, request_id: str, answer: TargetAnswer) -> None:
        def attempt() -> None:
            if not (found := self._with_handover(key, request_id)) or found[1].is_arrival:
                return
            if answer.taken is Taken.NO:
                self._resume(found[0], is_unstarted=False)
            elif answer.taken is Taken.YES:
                self._leave_note(key, found[1])
                self._api.delete(JOBS, found[0], if_unchanged=True)
                if token := token_of(found[0]):
                    self._sender.files.clean_up(self._api, key.team, token)

        _until_current(attempt)

    def notes(self, team: str, mission: str) -> Iterator[MovedMission]:
        for each in self._note_objects(team, mission):
            data = each.get("data", {})
            if (handover := handover_in(data.get("handover", ""))) and data.get("mission"):
                yield note_of(MissionKey(each["metadata"]["namespace"], data["mission"]), handover)

    def forget(self, key: MissionKey) -> None:
        for each in self._note_objects(*key):
            self._api.delete(CONFIG_MAPS, each)

    def check_could_take(self, work: Movable) -> None:
        mission = work.admitted.mission
        if self._client.workloads(*mission.key):
            raise refused(Cause.CONFLICT, "that name is taken there")
        self._api.create(JOBS, job := self._held_copy(work, "0" * 32), dry_run=True)
        if has_files(mission.modules[0]):
            self._sender.files.check_links_will_last()
        named = values_in(job["spec"]) if isinstance(work, MovableManifest) else values_named_by(mission)
        if lack := first_lack(self._client, mission.team, named):
            raise refused(Cause.CONFLICT, lack)
        with suppress(Forbidden):
            account = job["spec"]["template"]["spec"].get("serviceAccountName")
            if account and not self._api.get(SERVICE_ACCOUNTS.path(mission.team, account)):
                raise refused(Cause.CONFLICT, f"it lacks the ServiceAccount {account}")

    def stage(self, mission: Mission, upload: Uploadable, request_id: str) -> None:
        self._sender.files.put_upload(request_id, upload)

    def receive(self, work: Movable, arrival: Handover) -> str:
        mission, token = work.admitted.mission, arrival.request_id
        job = self._held_copy(work, token)
        job["metadata"]["annotations"][HANDOVER_ANNOTATION] = handover_text(arrival)
        if has_files(mission.modules[0]):
            self._sender.files.link(self._api, mission, token)
        with suppress(Forbidden):
            self.forget(mission.key)  # From now on, a note here shows that the copy was released.
        made = self._api.create(JOBS, job)
        if has_files(mission.modules[0]):
            self._sender.files.link(self._api, mission, token, made)
        return sets.uid_of(made)

    def release(self, key: MissionKey, request_id: str, copy: str) -> bool:
        def attempt() -> bool:
            if not (job := self._job(key)) or sets.uid_of(job) != copy:
                return not job and any(self.notes(*key))  # A note means that the copy was released and has moved on.
            if (arrival := marks.handover_of(job)) and arrival.is_arrival:
                self._resume(job, is_unstarted=True, more={marks.ARRIVED_ANNOTATION: handover_text(arrival)})
            return True

        return _until_current(attempt)

    def discard(self, key: MissionKey, request_id: str) -> None:
        def attempt() -> None:
            if (found := self._with_handover(key, request_id)) and found[1].is_arrival:
                self._api.delete(JOBS, found[0], if_unchanged=True)

        _until_current(attempt)
        if not (job := self._job(key)) or token_of(job) != request_id:
            self._sender.files.clean_up(self._api, key.team, request_id)

    def _has_never_started(self, job: Json) -> bool:
        return freezing.has_never_started(self._api, job)

    def _job(self, key: MissionKey) -> Json | None:
        return (
            job | {"kind": JOBS.kind, "apiVersion": JOBS.api_version}
            if (job := self._api.get(JOBS.path(*key)))
            else None
        )

    def _existing(self, key: MissionKey) -> Json:
        if job := self._job(key):
            return job
        raise refused(Cause.NOT_FOUND, f"there is no Job {key}")

    def _with_handover(self, key: MissionKey, request_id: str) -> tuple[Json, Handover] | None:
        handover = marks.handover_of(job) if (job := self._job(key)) else None
        return (job, handover) if job and handover and handover.request_id == request_id else None

    def _resume(self, job: Json, *, is_unstarted: bool, more: dict[str, str] | None = None) -> None:
        """Ends the Job's handover and lets it run. A Job that Kueue manages is left suspended, for Kueue to resume."""
        parallelism = int(marks.notes_on(job).get(PARALLELISM_ANNOTATION, job["spec"]["parallelism"]))
        spec = {"parallelism": parallelism, "suspend": sets.KUEUE_LABEL in job["metadata"].get("labels", ())}
        notes = dict.fromkeys((HANDOVER_ANNOTATION, marks.FROZEN_ANNOTATION, PARALLELISM_ANNOTATION)) | (more or {})
        notes |= freezing.unstarted_after_change(job) if is_unstarted else {}
        self._api.patch_unchanged(JOBS, job, {"metadata": {"annotations": notes}, "spec": spec})

    def _as_movable(self, workload: Json, *, is_tried: bool = False) -> Movable | None:
        """The workload as a Movable.

        None if it has started or, unless `is_tried`, the scheduler has not tried it yet.
        """
        admitted = status.admitted_of(workload)
        if admitted.handover and admitted.handover.is_arrival:
            admitted = replace(admitted, handover=replace(admitted.handover, copy=sets.uid_of(workload)))
        is_waiting = admitted.may_move and not admitted.stop_reason and (is_tried or self._waits(workload))
        if not admitted.mission.movable or not (admitted.handover or is_waiting):
            return None
        stays, is_own = _why_stays(workload, admitted), marks.is_own(workload)
        admitted = replace(admitted, version=workload["metadata"]["generation"], by_team=not is_own, id_offset=0)
        fields = {"constellation": self.identity().constellation, "stays": stays.text, "stays_code": stays.code}
        if stays or marks.MANIFEST_ANNOTATION not in marks.notes_on(workload):
            return Movable(admitted=admitted, is_own=is_own, **fields)  # type: ignore[arg-type]
        manifest = json.loads(marks.notes_on(workload)[marks.MANIFEST_ANNOTATION])
        mission, lost = _read_whole(manifest)
        admitted = replace(admitted, mission=marks.with_selector(mission or admitted.mission, workload))
        return MovableManifest(admitted=admitted, is_own=is_own, manifest=manifest, lost_elsewhere=lost, **fields)  # type: ignore[arg-type]

    def _waits(self, workload: Json) -> bool:
        """Whether the pods are unschedulable, or there are none although the controller has tried to create them."""
        if workload["kind"] != JOBS.kind or sets.KUEUE_LABEL in workload["metadata"]["labels"]:
            return workload["kind"] != JOBS.kind or bool(workload["spec"].get("suspend"))
        pods = list(self._api.list(PODS, workload["metadata"]["namespace"], freezing.pods_selector(workload)))
        reasons = [Why() if each["spec"].get("nodeName") else status.why_unscheduled(each) for each in pods]
        failures = () if pods else self._client.failures_to_create(workload["metadata"]["namespace"])
        return all(
            each and each.code is not Reason.NOT_YET_TRIED
            for each in reasons or [status.why_no_pod(workload, failures)]
        )

    def _held_copy(self, work: Movable, token: str) -> Json:
        admitted, mission = work.admitted, work.admitted.mission
        if isinstance(work, MovableManifest):
            written = marks.as_movable(work.manifest, mission.movable_to, is_alone=True, signs=work.is_own)
        else:
            expires = mission.modules[0].attached
            written = self._sender.manifest(self._api, mission, token, expires=expires, is_own=work.is_own)
        job = as_only_member(written, admitted.submitted_by)
        if "parallelism" not in job["spec"]:
            job["spec"].setdefault("completions", 1)  # As the server would, if it were given neither.
        job["metadata"]["annotations"][PARALLELISM_ANNOTATION] = str(job["spec"].get("parallelism", 1))
        job["spec"] |= {"parallelism": 0, "suspend": True}
        return job

    def _leave_note(self, key: MissionKey, handover: Handover) -> None:
        metadata = {"name": _note_name(key), "namespace": key.team, "labels": {_NOTE_LABEL: "true"}}
        data = {"mission": key.name, "handover": handover_text(handover)}
        with suppress(Refused):  # Without the note, the Job is still found by asking every cluster.
            for each in self._note_objects(key.team, ""):
                if (
                    time.time() - datetime.fromisoformat(each["metadata"]["creationTimestamp"]).timestamp()
                    > NOTES_KEPT_DAYS * 86400
                ):
                    self._api.delete(CONFIG_MAPS, each)
            self._api.apply(CONFIG_MAPS, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})

    def _note_objects(self, team: str, mission: str) -> Sequence[Json]:
        with suppress(Forbidden):
            named = f"metadata.name={_note_name(MissionKey(team, mission))}" if team and mission else ""
            listed = self._api.list(CONFIG_MAPS, team, _NOTE_LABEL, named)
            return [each for each in listed if mission in ("", each.get("data", {}).get("mission"))]
        return ()


def _until_current(attempt: Callable[[], T]) -> T:
    """Retries when the Job is outdated, since its controller writes its status at any time."""
    for _ in range(_TRIES - 1):
        with suppress(Outdated):
            return attempt()
    return attempt()


def _why_stays(workload: Json, admitted: AdmittedMission) -> Why:
    spec, notes = workload["spec"], marks.notes_on(workload)
    rules = spec.get("podFailurePolicy", {}).get("rules", ())
    causes = {
        f"a {workload['kind']} stays in its cluster": workload["kind"] != JOBS.kind
        or workload["apiVersion"] != JOBS.api_version,
        "Kueue manages it, and could start it during a move": sets.KUEUE_LABEL in workload["metadata"]["labels"]
        or "kueue" in spec.get("managedBy", ""),
        "it came with other objects in its file": not _is_whole_manifest(
            notes.get(marks.MANIFEST_ANNOTATION), workload
        ),
        "its volume claims are here": any(claims_in(workload)),
        "Orbit cannot be sure that none of its pods has run": any(each.get("action") == "Ignore" for each in rules),
        "it is tied to this cluster's nodes": spec.get("template", {}).get("spec", {}).get("nodeName"),
    }
    if spec.get("suspend") and not admitted.handover and not any(causes.values()):
        return Why(Reason.HELD, "it is suspended")
    return next((Why(Reason.NOT_MOVABLE, cause) for cause, holds in causes.items() if holds), why_rests(admitted))


def _is_whole_manifest(written: str | None, workload: Json) -> bool:
    """Whether the stored manifest can be sent on, and describes this Job. True if the Job came from no manifest."""
    with suppress(ValueError, KeyError, TypeError):
        return written is None or (
            (manifest := json.loads(written))["kind"] == JOBS.kind and key_of(manifest) == key_of(workload)
        )
    return False


def _read_whole(manifest: Json) -> tuple[Mission | None, str]:
    """The manifest as a Mission for a Constellation, and a description of what the conversion would lose."""
    try:
        read_manifests(list(manifests_in(Document(manifest, "its file"))), bundle := Bundle())
    except InvalidInput as error:
        return None, str(error)
    return next(iter(bundle.missions), None), next(iter(bundle.notes), "").rpartition(": ")[2]


def _note_name(key: MissionKey) -> str:
    return f"orbit-moved-{work_id(key)}"
