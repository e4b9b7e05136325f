"""A workload and its pods, as a Mission and its capsules."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from orbit_api.client.connections.external import as_admitted, capsule_of
from orbit_api.client.files.bundle import Bundle
from orbit_api.client.files.documents import Document
from orbit_api.client.kubernetes.adapter.sets import SET_PREFIX, USER_ANNOTATION, WORKLOAD_LABEL
from orbit_api.client.kubernetes.formats.manifests import manifests_in, read_manifests
from orbit_api.client.kubernetes.formats.object_sets import Json, key_of
from orbit_api.client.kubernetes.formats.sizes import size_manifests
from orbit_api.model.execution import Execution
from orbit_api.model.mission import Mission, Module, Restart
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels

CANCELLED_ANNOTATION = "orbit/cancelled-by"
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
_TIMED_OUT = 124  # As a Constellation's agent reports it.


def admitted_of(workload: Json) -> AdmittedMission:
    annotations = workload["metadata"].get("annotations", {})
    return as_admitted(
        _mission_of(workload), annotations.get(USER_ANNOTATION, ""), annotations.get(CANCELLED_ANNOTATION)
    )


def run_of(pod: Json) -> int:
    return zlib.crc32(pod["metadata"]["uid"].encode()) + 1


def capsules_of(admitted: AdmittedMission, workload: Json, pods: Sequence[Json]) -> list[Capsule]:
    """One for each replica, with or without a pod. A pod that failed counts only once it will not be replaced."""
    mission = admitted.mission
    if mission.schedule:
        return []
    verdict, why = _verdict_on(workload)
    if admitted.stop_reason:
        verdict, why = CapsuleState.FAILED, admitted.why_stopped
    by_slot = _by_slot(workload, pods)
    counts = {
        each: 0 if each.per_node else each.indexes.bit_count() or each.completions or each.replicas
        for each in mission.modules
    }
    modules = [module for module, count in counts.items() for _ in range(count)]
    capsules = []
    for slot in sorted({*range(len(modules)), *by_slot}):
        module, pod = modules[slot] if slot < len(modules) else mission.modules[0], by_slot.get(slot)
        capsule = capsule_of(mission, module, str(slot), **_seen_of(pod) if pod else {"why": _why_no_pod(workload)})
        if verdict and not capsule.finished:
            capsule = replace(capsule.because(why), state=verdict)
        elif capsule.state is CapsuleState.FAILED and verdict is not CapsuleState.FAILED and workload["kind"] != "Pod":
            capsule = replace(capsule, state=verdict or CapsuleState.PLACED)
        capsules.append(capsule)
    return capsules


def _mission_of(workload: Json) -> Mission:
    """As a file of it would be read or, failing that, with as much as can be told."""
    team, name = key_of(workload)
    own = {
        k: v
        for k, v in workload["metadata"].get("labels", {}).items()
        if not k.startswith((SET_PREFIX, WORKLOAD_LABEL))
    }
    spec = {key: value for key, value in workload.get("spec", {}).items() if key != "suspend"}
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
    return replace(mission, modules=modules, labels=Labels(own))


def _verdict_on(workload: Json) -> tuple[CapsuleState | None, Why]:
    for each in workload.get("status", {}).get("conditions") or ():
        if each.get("status") == "True" and (state := _VERDICTS.get(each.get("type"))):
            return state, _told(each) if state is CapsuleState.FAILED else Why(Reason.COMPLETED)
    return None, Why()


def _by_slot(workload: Json, pods: Sequence[Json]) -> dict[int, Json]:
    """A pod that replaces another takes its slot."""
    by_age = sorted(pods, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))
    by_slot: dict[int, Json] = {}
    for pod in sorted(by_age, key=lambda pod: _phase(pod) != "Failed"):
        if "deletionTimestamp" in pod["metadata"] and _phase(pod) != "Succeeded":
            continue
        index = pod["metadata"].get("annotations", {}).get(_INDEX_ANNOTATION, "")
        failed = next((slot for slot, each in by_slot.items() if _phase(each) == "Failed"), len(by_slot))
        by_slot[int(index) if index.isdecimal() and workload["kind"] == "Job" else failed] = pod
    return by_slot


def _seen_of(pod: Json) -> Json:
    """As arguments of `capsule_of`."""
    status, node, phase = pod.get("status", {}), pod["spec"].get("nodeName", ""), _phase(pod)
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    if not node:
        untried = Why(Reason.NOT_YET_TRIED, "its pod has not been scheduled yet")
        return {"why": _told(conditions.get("PodScheduled", {})) or untried}
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    states = {
        kind: [c["state"][kind] for c in containers if kind in c.get("state", {})]
        for kind in ("waiting", "running", "terminated")
    }
    culprit: Json = next((each for each in states["terminated"] if each.get("exitCode")), {})
    has_ended = phase in ("Succeeded", "Failed")
    code = (
        _TIMED_OUT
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


def _why_no_pod(workload: Json) -> Why:
    conditions = workload.get("status", {}).get("conditions") or ()
    failures = (_told(each) for each in conditions if each.get("type") == "ReplicaFailure")
    if workload.get("spec", {}).get("suspend"):
        return next(failures, Why(Reason.EXTERNAL, "it is suspended"))
    return next(failures, Why(Reason.NOT_YET_TRIED, "it has no pod yet"))


def _phase(pod: Json) -> str:
    return str(pod.get("status", {}).get("phase", ""))


def _times(states: Sequence[Json], key: str) -> list[datetime]:
    return [datetime.fromisoformat(each[key]) for each in states if each.get(key)]


def _told(condition: Json) -> Why:
    text = ": ".join(filter(None, (condition.get("reason"), condition.get("message"))))[:500]
    return Why(_CODES.get(condition.get("reason", ""), Reason.EXTERNAL), text) if text else Why()
