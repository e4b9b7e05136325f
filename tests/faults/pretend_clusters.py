"""Kubernetes and Slurm as the simulation of moves needs them. tests/everywhere holds the real ones to the same rules.

The Kubernetes is an API server with a Job controller and a scheduler, under Orbit's real adapter. The Slurm is a model
of the adapter's scripts, in which each line that changes something is one step.
"""

import copy
import itertools
from dataclasses import dataclass, field, replace

from orbit_api import Cause
from orbit_api.client.connections.addresses import External
from orbit_api.client.connections.external import as_admitted
from orbit_api.client.connections.external_site import note_of, with_move
from orbit_api.client.kubernetes.adapter.api import JOBS, PODS, Outdated
from orbit_api.client.kubernetes.adapter.applying import as_only_member
from orbit_api.client.kubernetes.adapter.client import KubernetesClient
from orbit_api.client.kubernetes.adapter.status import admitted_of
from orbit_api.model.moves import Movable, Opening, Taken
from orbit_api.model.proposals import refused
from orbit_api.model.records import HandoverStage, Snapshot
from orbit_api.model.reports import WorkInterface

CREATED = "2026-01-01T00:00:00+00:00"
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def merged(value, changes):
    if not isinstance(changes, dict):
        return changes
    both = (value or {}) | {key: merged((value or {}).get(key), each) for key, each in changes.items()}
    return {key: each for key, each in both.items() if each is not None}


class PretendKubernetes:
    """`on_start` is told the name of a Job when a pod of it is bound. It has room for two pods."""

    def __init__(self, name, on_start):
        self.name, self._on_start, self.forgotten_before = name, on_start, 0
        self.objects, self._pod_events, self.version = {}, [], 0

    def get(self, path, timeout_s=None):
        return copy.deepcopy(self.objects.get(path))

    def list(self, resource, namespace, labels="", fields=""):
        def has(each):
            terms = (term.partition("=") for term in filter(None, labels.split(",")))
            own = each["metadata"].get("labels", {})
            is_named = fields in ("", f"metadata.name={each['metadata']['name']}")
            return is_named and all(key in own and value in ("", own[key]) for key, _, value in terms)

        return copy.deepcopy([each for each in self.objects.values() if each["kind"] == resource.kind and has(each)])

    def list_now(self, resource, namespace, labels):
        return self.list(resource, namespace, labels), str(self.version)

    def changes_since(self, resource, namespace, labels, version):
        own = (
            e
            for at, e in self._pod_events
            if at > int(version) and labels == f"job={e['object']['metadata']['labels']['job']}"
        )
        return None if int(version) < self.forgotten_before else list(own)

    def create(self, resource, each, *, dry_run=False):
        if resource.path_of(each) in self.objects:
            raise Outdated(refused(Cause.CONFLICT, "it already exists").refusal)
        uid = f"{self.name}-{self.version}"
        fields = {"uid": uid, "generation": 1, "creationTimestamp": CREATED}
        made = merged(each, {"metadata": fields | {"managedFields": [{"manager": "orbit", "operation": "Apply"}]}})
        made = merged(made, {"spec": {"selector": {"matchLabels": {"job": uid}}}}) if resource is JOBS else made
        return made if dry_run else self._store(resource, made)

    def apply(self, resource, each):
        self.objects.pop(resource.path_of(each), None)
        return self.create(resource, each)

    def patch(self, resource, each, changes):
        if not (live := self.objects.get(resource.path_of(each))):
            raise refused(Cause.NOT_FOUND, "it is not there")
        after = merged(live, changes)
        after["metadata"] = after["metadata"] | {
            "generation": live["metadata"]["generation"] + (after.get("spec") != live.get("spec"))
        }
        return self._store(resource, after)

    def patch_unchanged(self, resource, each, changes):
        self._check_unchanged(resource, each)
        return self.patch(resource, each, changes)

    def delete(self, resource, each, *, if_unchanged=False):
        if if_unchanged:
            self._check_unchanged(resource, each)
        if self.objects.get(resource.path_of(each), each)["metadata"]["uid"] == each["metadata"]["uid"]:
            gone, self.version = self.objects.pop(resource.path_of(each), None), self.version + 1
            self._pod_events += [(self.version, {"type": "DELETED", "object": gone})] * bool(gone and resource is PODS)

    def submit(self, mission):
        sender = client_of(self).sender
        self.create(JOBS, as_only_member(sender.manifest(self, mission, "", expires=False), ""))

    def step(self, random):
        """Its controller looks at one Job, and its scheduler at one pod."""
        if jobs := self.list(JOBS, "default"):
            self._control(random.choice(jobs))
        if pods := [each for each in self.list(PODS, "default") if not each["spec"].get("nodeName")]:
            self._schedule(random.choice(pods))

    def finish_one(self):
        for pod in self._running()[:1]:
            self.delete(PODS, pod)
            for job in self.list(JOBS, "default"):
                if job["metadata"]["uid"] == pod["metadata"]["labels"]["job"]:
                    self.patch(JOBS, job, {"status": {"succeeded": 1}})

    def _control(self, job):
        uid, spec, status = job["metadata"]["uid"], job["spec"], job.get("status", {})
        pods = self.list(PODS, "default", f"job={uid}")
        if spec.get("suspend") or not spec["parallelism"] or status.get("succeeded"):
            for pod in pods:
                self.delete(PODS, pod)  # As in Kubernetes, it is not counted as having failed.
        elif not pods:
            metadata = {
                "name": f"pod-{self.version}",
                "namespace": "default",
                "labels": {"job": uid, "of": job["metadata"]["name"]},
            }
            self.create(PODS, {"kind": "Pod", "metadata": metadata, "spec": {}})
        if (conditions := [{"type": "Suspended", "status": str(bool(spec.get("suspend")))}]) != status.get(
            "conditions"
        ):
            self.patch(JOBS, job, {"status": {"conditions": conditions}})

    def _schedule(self, pod):
        if len(self._running()) < 2:
            self.patch(PODS, pod, {"spec": {"nodeName": "n"}})
            self._on_start(pod["metadata"]["labels"]["of"], pod["metadata"]["labels"]["job"])
        elif "status" not in pod:
            self.patch(PODS, pod, {"status": UNSCHEDULABLE})

    def _running(self):
        return [each for each in self.list(PODS, "default") if each["spec"].get("nodeName")]

    def _check_unchanged(self, resource, each):
        live = self.objects.get(resource.path_of(each), each)
        if live["metadata"]["resourceVersion"] != each["metadata"]["resourceVersion"]:
            raise Outdated(refused(Cause.CONFLICT, "it has changed").refusal)

    def _store(self, resource, each):
        self.version, kind = self.version + 1, "MODIFIED" if resource.path_of(each) in self.objects else "ADDED"
        self.objects[resource.path_of(each)] = stored = merged(
            each, {"metadata": {"resourceVersion": str(self.version)}}
        )
        self._pod_events += [(self.version, {"type": kind, "object": stored})] * (resource is PODS)
        if resource is JOBS:
            self._collect_pods()
        return copy.deepcopy(stored)

    def _collect_pods(self):
        uids = {each["metadata"]["uid"] for each in self.objects.values()}
        self.objects = {
            path: e for path, e in self.objects.items() if e["kind"] != "Pod" or e["metadata"]["labels"]["job"] in uids
        }


class _Client(KubernetesClient):
    def cluster_id(self, timeout_s=None):
        return self.where.name

    def workloads(self, team, name, labels=""):
        return list(self.api.list(JOBS, team, "", f"metadata.name={name}" * bool(name)))

    def failures_to_create(self, namespace):
        return []

    def snapshot(self, *kinds, team, mission):
        missions = tuple(map(admitted_of, self.workloads(team, mission)))
        return Snapshot(
            index=0, missions=missions, moved_missions=() if missions else tuple(self.moves.notes(team, mission))
        )

    def cancel(self, name):
        job = self._own_workload("default", name)
        changes = {"metadata": {"annotations": {"orbit/cancelled-by": "a client"}}, "spec": {"parallelism": 0}}
        self.api.patch_unchanged(JOBS, job, changes)


def client_of(api, name=""):
    client = _Client(External(WorkInterface.KUBERNETES, name or api.name), None, (), 1)
    client._checked = api
    return client


@dataclass
class Folder:
    mission: object
    job: int
    state: str = "PENDING"  # The job's. It may also be HELD, RUNNING or ENDED.
    claim: object = None  # The job's id, or the handover that has won.
    verdicts: dict = field(default_factory=dict)
    arrival: object = None
    arrived: object = None
    gate: str = ""
    is_cancelled: bool = False


class PretendSlurm:
    """It has room for two jobs."""

    def __init__(self, name, on_start):
        self.name, self._on_start, self.folders, self.notes, self.ids = name, on_start, {}, {}, itertools.count(1)

    def submit(self, mission):
        self.folders[mission.key] = Folder(mission, next(self.ids))

    def step(self, random):
        waiting = [each for each in self.folders.values() if each.state == "PENDING"]
        if waiting and sum(each.state == "RUNNING" for each in self.folders.values()) < 2:
            folder = random.choice(waiting)
            if not (folder.arrival or folder.arrived) or folder.gate == "released":
                folder.claim = folder.claim or folder.job
            folder.state = "RUNNING" if folder.claim == folder.job else "ENDED"
            if folder.state == "RUNNING":
                self._on_start(folder.mission.name, f"{self.name}-{folder.job}")

    def finish_one(self):
        for folder in [each for each in self.folders.values() if each.state == "RUNNING"][:1]:
            folder.state = "ENDED"


class SlurmScripts:
    """A client of a PretendSlurm. `between` is called between two lines, where a client may die."""

    kind = WorkInterface.SLURM

    def __init__(self, slurm, between):
        self._slurm, self._between = slurm, between

    def identity(self):
        name = self._slurm.name
        return Opening(constellation=name, ledger_id=name, index=0, standbys=(f"slurm:///{name}",))

    def snapshot(self, key):
        folder, note = self._slurm.folders.get(key), self._slurm.notes.get(key)
        notes = (note_of(key, note),) if note and not folder else ()
        return Snapshot(index=0, missions=(self._admitted(folder),) if folder else (), moved_missions=notes)

    def movable(self, team="", mission=""):
        folders = (each for each in self._slurm.folders.values() if mission in ("", each.mission.name))
        listed = (
            self._admitted(each)
            for each in folders
            if each.arrival or (each.claim != each.job and (each.claim or each.state == "PENDING"))
        )
        return [Movable(admitted=each, constellation=self._slurm.name, is_own=True) for each in listed]

    def offer(self, work):
        return replace(self.identity(), objection="that name is taken" * (work.admitted.key in self._slurm.folders))

    def begin(self, admitted, handover):
        if admitted not in (each.admitted for each in self.movable(*admitted.key)) or admitted.handover:
            raise refused(Cause.CONFLICT, "it has started")

    def decide(self, key, handover):
        if not (folder := self._slurm.folders.get(key)) or folder.job != handover.index:
            return ""
        wanted = replace(handover, stage=HandoverStage.WON) if handover.copy and folder.state == "PENDING" else None
        self._between()
        verdict = folder.verdicts.setdefault(handover.request_id, wanted)
        self._between()
        folder.claim = folder.claim or verdict
        folder.state = "HELD" if folder.claim not in (None, folder.job) and folder.state == "PENDING" else folder.state
        return folder.claim.copy if getattr(folder.claim, "request_id", "") == handover.request_id else ""

    def end(self, key, request_id, answer):
        folder = self._slurm.folders.get(key)
        if folder and getattr(folder.claim, "request_id", "") == request_id and answer.taken is Taken.YES:
            self._slurm.notes[key] = folder.claim
            self._between()
            self._remove(folder)

    def receive(self, work, arrival):
        if (key := work.admitted.key) in self._slurm.folders:
            raise refused(Cause.CONFLICT, "that name is taken")
        self._slurm.notes.pop(key, None)
        self._slurm.folders[key] = folder = Folder(
            work.admitted.mission, next(self._slurm.ids), "HELD", arrival=arrival
        )
        return str(folder.job)

    def release(self, key, request_id, copy):
        if not (folder := self._slurm.folders.get(key)) or str(folder.job) != copy:
            return not folder and key in self._slurm.notes
        if arrival := folder.arrival:
            folder.gate = folder.gate or "released"
            if folder.gate != "released":
                return False
            self._between()
            folder.state = "PENDING" if folder.state == "HELD" else folder.state
            self._between()
            folder.arrival, folder.arrived = None, arrival
        return True

    def discard(self, key, request_id):
        if (folder := self._slurm.folders.get(key)) and folder.arrival and folder.arrival.request_id == request_id:
            folder.gate = folder.gate or "discarded"
            self._between()
            if folder.gate == "discarded":
                self._remove(folder)

    def cancel(self, key):
        if not (folder := self._slurm.folders.get(key)):
            raise refused(Cause.NOT_FOUND, "it is not there")
        folder.claim = folder.claim or (None if folder.arrival else folder.job)
        if folder.claim != folder.job or folder.arrival:
            raise refused(Cause.CONFLICT, "it is moving")
        folder.state, folder.is_cancelled = "ENDED", True

    def _remove(self, folder):
        folder.state = "ENDED"
        self._between()
        if self._slurm.folders.get(folder.mission.key) is folder:
            del self._slurm.folders[folder.mission.key]

    def _admitted(self, folder):
        admitted = replace(as_admitted(folder.mission, "", None), version=folder.job, id_offset=0)
        won = folder.claim if folder.claim != folder.job else None
        return with_move(
            admitted, won or (folder.arrival and replace(folder.arrival, copy=str(folder.job))), folder.arrived
        )
