"""What waits in a Kubernetes cluster, whoever sent it: pods that have no node, and Jobs that are suspended."""

from collections.abc import Iterator
from datetime import UTC, datetime

from orbit_api.client.kubernetes.adapter.api import JOBS, PODS, Api
from orbit_api.client.kubernetes.adapter.sets import USER_ANNOTATION
from orbit_api.client.kubernetes.adapter.status import why_no_pod, why_unscheduled
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.client.kubernetes.reporter.objects import read_job, read_pod
from orbit_api.model.keys import MAIN
from orbit_api.model.queue import QueuedWork
from orbit_api.model.reasons import Why
from orbit_api.rules.resources import Resources


def waiting_work(api: Api, namespace: str) -> Iterator[QueuedWork]:
    """Pods come first, by priority and age as in kube-scheduler. Suspended Jobs follow, with no position."""
    jobs = {(each["metadata"]["namespace"], each["metadata"]["name"]): each for each in api.list(JOBS, namespace)}
    alike: dict[tuple[str, str, Resources], list[Json]] = {}
    for pod in sorted(api.list(PODS, namespace, fields="spec.nodeName=,status.phase=Pending"), key=_turn):
        if (usage := read_pod(pod)) and "deletionTimestamp" not in pod["metadata"]:
            alike.setdefault((usage.namespace, _workload_of(pod), usage.requests), []).append(pod)
    position = 1
    for (team, name, requests), pods in alike.items():
        owner = jobs.get((team, name), pods[0])
        yield _row(position, name, owner, pods[0], requests, len(pods), why_unscheduled(pods[0]))
        position += len(pods)
    for job in sorted(jobs.values(), key=_turn):
        if (waiting := read_job(job)).pods:
            yield _row(0, job["metadata"]["name"], job, job, waiting.pod.requests, waiting.pods, why_no_pod(job, ()))


def _turn(each: Json) -> tuple[int, str]:
    return -each["spec"].get("priority", 0), each["metadata"]["creationTimestamp"]


def _workload_of(pod: Json) -> str:
    metadata = pod["metadata"]
    owner = next((each["name"] for each in metadata.get("ownerReferences", ()) if each.get("controller")), "")
    revision = metadata.get("labels", {}).get("pod-template-hash")
    return str(owner.removesuffix(f"-{revision}") or metadata["name"])


def _row(position: int, name: str, owner: Json, first: Json, requests: Resources, count: int, why: Why) -> QueuedWork:
    metadata, spec = first["metadata"], first["spec"]
    return QueuedWork(
        position=position,
        team=metadata["namespace"],
        user=owner["metadata"].get("annotations", {}).get(USER_ANNOTATION, ""),
        mission=name,
        module=MAIN,
        capsules=count,
        requests=requests.times(count),
        priority=spec.get("priority", 0),
        time_limit_s=spec.get("activeDeadlineSeconds", 0),
        waited=datetime.now(UTC) - datetime.fromisoformat(metadata["creationTimestamp"]),
        reason=why.text,
        reason_code=why.code,
    )
