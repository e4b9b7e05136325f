"""A workload and its pods, as a Mission and its capsules."""

import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from orbit_api.client.connections.external import as_admitted, capsule_of
from orbit_api.client.connections.external_site import handover_in, with_move
from orbit_api.client.files.bundle import Bundle
from orbit_api.client.files.documents import Document
from orbit_api.client.kubernetes.adapter import marks
from orbit_api.client.kubernetes.adapter.pod_files import FAULTS
from orbit_api.client.kubernetes.adapter.sets import KUEUE_LABEL, SET_PREFIX, USER_ANNOTATION, WORKLOAD_LABEL, set_id_of
from orbit_api.client.kubernetes.formats.manifests import manifests_in, read_manifests
from orbit_api.client.kubernetes.formats.object_sets import Json, key_of
from orbit_api.client.kubernetes.formats.sizes import size_manifests
from orbit_api.model.execution import TIMED_OUT, Execution
from orbit_api.model.indexes import parse_indexes
from orbit_api.model.mission import Mission, Module, Restart
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState
from orbit_api.model.status import why_held
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels

CANCELLED_ANNOTATION = "orbit/cancelled-by"
DEADLINE_ANNOTATION = "orbit/deadline"  # The deadline before the Job was cancelled.
ATTACHED_ANNOTATION = "orbit/attached"
REVISION_ANNOTATION = "deployment.kubernetes.io/revision"
_INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"
_VERDICTS = {
    **dict.fromkeys(("Complete", "Completed", "Succeeded"), CapsuleState.SUCCEEDED),
    "Failed": CapsuleState.FAILED,
}
_SAME_NAMES = Reason.ERROR, Reason.OOM_KILLED, Reason.DEADLINE_EXCEEDED, Reason.EVICTED, Reason.START_ERROR
_CODES = {
    **{each.value: each for each in (*_SAME_NAMES, Reason.ERR_IMAGE_PULL, Reason.CRASH_LOOP_BACK_OFF)},
    "ImagePullBackOff": Reason.ERR_IMAGE_PULL,
    "ContainerCreating": Reason.PREPARING,
    "PodInitializing": Reason.INITIALIZING,
    "BackoffLimitExceeded": Reason.ERROR,
}


def admitted_of(workload: Json) -> AdmittedMission:
    """The workload as an AdmittedMission. Its version is 0 if Orbit did not apply the workload."""
    annotations = workload["metadata"].get("annotations", {})
    # It may have succeeded before a cancel took effect.
    has_succeeded = _verdict_on(workload)[0] is CapsuleState.SUCCEEDED
    cancelled_by = None if has_succeeded else annotations.get(CANCELLED_ANNOTATION)
    admitted = as_admitted(_mission_of(workload), annotations.get(USER_ANNOTATION, ""), cancelled_by)
    created = workload["metadata"].get("creationTimestamp")
    admitted = replace(
        admitted,
        submitted_s=datetime.fromisoformat(created).timestamp() if created else 0.0,
        may_move=admitted.mission.movable and is_unstarted(workload),
        service_version=int(version) if (version := annotations.get(REVISION_ANNOTATION, "")).isdecimal() else 0,
    )
    admitted = with_move(
        admitted, marks.handover_of(workload), handover_in(annotations.get(marks.ARRIVED_ANNOTATION, ""))
    )
    return admitted if set_id_of(workload) else replace(admitted, version=0)


def is_unstarted(workload: Json) -> bool:
    """Whether the Job shows no sign of a start.

    Suspending a Job deletes its pods, so others' changes count as a start.
    """
    seen = workload.get("status", {})
    counts = (seen.get(key) for key in ("succeeded", "failed", "ready", "uncountedTerminatedPods", "completedIndexes"))
    generation = marks.notes_on(workload).get(marks.UNSTARTED_ANNOTATION, "1")
    return str(workload["metadata"].get("generation")) == generation and not (any(counts) or _verdict_on(workload)[0])


def should_have_pods(workload: Json) -> bool:
    return workload["kind"] != "CronJob" and not (_verdict_on(workload)[0] or workload.get("spec", {}).get("suspend"))


def run_of(pod: Json) -> int:
    return zlib.crc32(pod["metadata"]["uid"].encode()) + 1


def capsules_of(
    admitted: AdmittedMission, workload: Json, pods: Sequence[Json], failures: Sequence[Json]
) -> list[Capsule]:
    """A capsule for each replica, with or without a pod. `failures` are the namespace's FailedCreate events.

    The workload's status decides how each replica ended, since pods are retried, evicted and garbage-collected.
    """
    mission = admitted.mission
    if mission.schedule:
        return []
    verdict, why = _verdict_on(workload)
    if admitted.stop_reason:
        verdict, why = CapsuleState.FAILED, admitted.why_stopped
    by_slot = _by_slot(workload, pods, keeps_stopping=verdict is CapsuleState.FAILED)
    counts = {
        each: 0 if each.per_node else each.indexes.bit_count() or each.completions or each.replicas
        for each in mission.modules
    }
    modules = [module for module, count in counts.items() for _ in range(count)]
    slots = sorted({*range(len(modules)), *by_slot})
    ends = _ends_in_status(workload, slots, by_slot, verdict)
    no_pod, capsules = {"why": why_held(admitted) if admitted.handover else why_no_pod(workload, failures)}, []
    for slot in slots:
        module, pod = modules[slot] if slot < len(modules) else mission.modules[0], by_slot.get(slot)
        capsule = capsule_of(mission, module, str(slot), **_seen_of(pod) if pod else no_pod)
        capsules.append(capsule if workload["kind"] == "Pod" else _ended_as(capsule, ends.get(slot, verdict), why))
    return capsules


def _ends_in_status(
    workload: Json, slots: Sequence[int], by_slot: Mapping[int, Json], verdict: CapsuleState | None
) -> dict[int, CapsuleState]:
    """The end state of each replica that a Job's status has counted. Empty if the whole Job has succeeded."""
    status = workload.get("status", {})
    if workload["kind"] != "Job" or verdict is CapsuleState.SUCCEEDED:
        return {}
    if workload["spec"].get("completionMode") == "Indexed":
        won, lost = (
            parse_indexes(status[key]) if status.get(key) else 0 for key in ("completedIndexes", "failedIndexes")
        )
        succeeded, failed = ([slot for slot in slots if bits >> slot & 1] for bits in (won, lost))
    else:
        phases = {slot: _phase(pod) for slot, pod in by_slot.items()}
        likeliest = sorted(slots, key=lambda slot: {"Succeeded": 0, None: 1, "Failed": 2}.get(phases.get(slot), 3))
        succeeded, failed = likeliest[: status.get("succeeded", 0)], []
    if verdict and len(succeeded) == len(slots):  # The Job still failed, as when a pod exits 0 at the deadline.
        succeeded = succeeded[:-1]
    return dict.fromkeys(succeeded, CapsuleState.SUCCEEDED) | dict.fromkeys(failed, CapsuleState.FAILED)


def _ended_as(capsule: Capsule, end: CapsuleState | None, why: Why) -> Capsule:
    """The capsule with the end state that the workload's status gives it. `why` is why the whole workload ended."""
    if end is None:
        return replace(capsule, state=CapsuleState.PLACED) if capsule.finished else capsule
    if capsule.reason_code is Reason.DOWNLOAD_ERROR:  # Kubernetes does not count a sidecar's failure.
        return capsule
    is_timed_out = end is CapsuleState.FAILED and why.code is Reason.DEADLINE_EXCEEDED
    if end is CapsuleState.FAILED and capsule.state is CapsuleState.RUNNING:
        return replace(capsule.because(why), state=CapsuleState.STOPPING)
    if capsule.state is end and not is_timed_out:
        return capsule
    code = 0 if end is CapsuleState.SUCCEEDED else TIMED_OUT if is_timed_out else None
    why = Why(Reason.COMPLETED) if end is CapsuleState.SUCCEEDED else why or Why(Reason.ERROR, "Error: its pod is gone")
    execution = replace(capsule.execution or Execution(), exit_code=code, ready=False)
    return replace(capsule.because(why), state=end, execution=execution)


def _mission_of(workload: Json) -> Mission:
    """The workload as a Mission, as its manifest would be read or, failing that, with as much as can be determined."""
    team, name = key_of(workload)
    if marks.MANIFEST_ANNOTATION not in marks.notes_on(workload) and (definition := marks.definition_of(workload)):
        return definition
    own = {
        k: v
        for k, v in workload["metadata"].get("labels", {}).items()
        if not k.startswith((SET_PREFIX, WORKLOAD_LABEL, marks.MOVABLE_LABEL))
    }
    spec = {key: value for key, value in workload.get("spec", {}).items() if key != "suspend"}
    notes = workload["metadata"].get("annotations", {})
    spec |= {"parallelism": notes[marks.PARALLELISM_ANNOTATION]} if marks.PARALLELISM_ANNOTATION in notes else {}
    plain = {**workload, "metadata": {"name": name, "namespace": team}, "spec": spec, "status": {}}
    mission = Mission(name=name, team=team, modules=(Module(),))
    for read in (size_manifests, read_manifests):
        with suppress(InvalidInput):
            read(list(manifests_in(Document(plain, ""))), bundle := Bundle())
            mission = next(iter(bundle.missions), mission)
    modules = mission.modules
    if workload["kind"].endswith("Job") and not mission.is_job:
        modules = tuple(replace(each, restart=Restart.NEVER) for each in modules)
    if spec.get("completionMode") == "Indexed" and spec.get("completions") and not mission.gang:
        with suppress(InvalidInput):
            modules = (replace(modules[0], completions=0, array=f"0-{spec['completions'] - 1}"),)
    modules = tuple(replace(each, attached=True) for each in modules) if ATTACHED_ANNOTATION in notes else modules
    return marks.with_selector(replace(mission, modules=modules, labels=Labels(own)), workload)


def _verdict_on(workload: Json) -> tuple[CapsuleState | None, Why]:
    for each in workload.get("status", {}).get("conditions") or ():
        if each.get("status") == "True" and (state := _VERDICTS.get(each.get("type"))):
            return state, _told(each) if state is CapsuleState.FAILED else Why(Reason.COMPLETED)
    return None, Why()


def _by_slot(workload: Json, pods: Sequence[Json], *, keeps_stopping: bool) -> dict[int, Json]:
    """A pod that replaces another takes its slot."""
    by_age = sorted(pods, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))
    by_slot: dict[int, Json] = {}
    for pod in sorted(by_age, key=lambda pod: _phase(pod) != "Failed"):
        if "deletionTimestamp" in pod["metadata"] and _phase(pod) not in ("Succeeded", "Running" * keeps_stopping):
            continue
        index = pod["metadata"].get("annotations", {}).get(_INDEX_ANNOTATION, "")
        failed = next((slot for slot, each in by_slot.items() if _phase(each) == "Failed"), len(by_slot))
        by_slot[int(index) if index.isdecimal() and workload["kind"] == "Job" else failed] = pod
    return by_slot


def _seen_of(pod: Json) -> Json:
    """A pod's state, as keyword arguments for `capsule_of`."""
    status, node, phase = pod.get("status", {}), pod["spec"].get("nodeName", ""), _phase(pod)
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    if not node:
        return {"why": why_unscheduled(pod)}
    sidecars = {each["name"] for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy") == "Always"}
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    if fault := next(filter(None, map(_fault_of, containers if phase in ("Succeeded", "Failed") else ())), None):
        return {"state": CapsuleState.FAILED, "node": node, "run": run_of(pod), "why": fault, "execution": Execution()}
    containers = [each for each in containers if each["name"] not in sidecars or "waiting" in each.get("state", ())]
    states = {
        kind: [c["state"][kind] for c in containers if kind in c.get("state", {})]
        for kind in ("waiting", "running", "terminated")
    }
    culprit: Json = next((each for each in states["terminated"] if each.get("exitCode") and phase != "Succeeded"), {})
    has_ended = phase in ("Succeeded", "Failed")
    code = (
        TIMED_OUT
        if status.get("reason") == "DeadlineExceeded"
        else culprit.get("exitCode", 0 if phase == "Succeeded" else None)
    )
    execution = Execution(
        started_at=min(_times((*states["running"], *states["terminated"]), "startedAt"), default=None),
        finished_at=max(_times(states["terminated"], "finishedAt"), default=None) if has_ended else None,
        exit_code=code if has_ended else None,
        restarts=sum(each.get("restartCount", 0) for each in containers),
        ready=conditions.get("Ready", {}).get("status") == "True",
    )
    ending = Why(Reason.COMPLETED if phase == "Succeeded" else Reason.ERROR)
    if culprit:
        ending = _told({"reason": culprit.get("reason") or "Error", "message": f"exit code {culprit['exitCode']}"})
    why = _told(status) or (ending if has_ended else next(filter(None, map(_told, states["waiting"])), Why()))
    state = CapsuleState(phase) if phase in ("Running", "Succeeded", "Failed") else CapsuleState.PLACED
    return {"state": state, "node": node, "run": run_of(pod), "why": why, "execution": execution}


def _fault_of(container: Json) -> Why:
    """Why a helper container that copies files failed. Empty for any other container."""
    ending, code = container.get("state", {}).get("terminated", {}), FAULTS.get(container["name"])
    if not code or not ending.get("exitCode"):
        return Why()
    said = "; ".join(list(dict.fromkeys(ending.get("message", "").strip().splitlines()))[-2:])
    return Why(code, f"{code}: {said or 'the files were not copied in time'}"[:500])


def why_unscheduled(pod: Json) -> Why:
    verdicts = (_told(each) for each in pod.get("status", {}).get("conditions", ()) if each["type"] == "PodScheduled")
    return next(verdicts, Why()) or Why(Reason.NOT_YET_TRIED, "its pod has not been scheduled yet")


def why_no_pod(workload: Json, failures: Sequence[Json]) -> Why:
    conditions = workload.get("status", {}).get("conditions") or ()
    own = [each for each in failures if each["involvedObject"].get("uid") == workload["metadata"]["uid"]]
    own.sort(key=lambda each: each.get("lastTimestamp") or "", reverse=True)
    causes = map(_told, (*(each for each in conditions if each.get("type") == "ReplicaFailure"), *own))
    if workload.get("spec", {}).get("suspend"):
        queue = workload["metadata"].get("labels", {}).get(KUEUE_LABEL)
        return Why(Reason.EXTERNAL, "it is suspended" + (f", and waits in Kueue's queue {queue}" if queue else ""))
    return next(causes, Why(Reason.NOT_YET_TRIED, "it has no pod yet"))


def _phase(pod: Json) -> str:
    return str(pod.get("status", {}).get("phase", ""))


def _times(states: Sequence[Json], key: str) -> list[datetime]:
    return [datetime.fromisoformat(each[key]) for each in states if each.get(key)]


def _told(condition: Json) -> Why:
    text = ": ".join(filter(None, (condition.get("reason"), condition.get("message"))))[:500]
    return Why(_CODES.get(condition.get("reason", ""), Reason.EXTERNAL), text) if text else Why()
