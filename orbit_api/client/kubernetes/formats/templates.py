"""Finds the pod templates in kinds that a hint can count and a Constellation cannot run, such as Kubeflow's jobs."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from orbit_api.client.files.validation import validated
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_range
from orbit_api.primitives.errors import InvalidInput, at, quoted

Place = tuple[str | int, ...]


class PodSet(NamedTuple):
    """Pods that run at once, from the template at `place`."""

    replicas: int
    template: Any
    place: Place


class _Cursor(NamedTuple):
    """A value within an object, and where it is. A key that is missing leads to None."""

    value: Any
    place: Place = ()

    def at(self, *keys: str) -> "_Cursor":
        if not keys:
            return self
        if not isinstance(self.value, dict | None):
            raise InvalidInput(f"must be a mapping, not {quoted(self.value)}", *self.place)
        return _Cursor((self.value or {}).get(keys[0]), (*self.place, keys[0])).at(*keys[1:])

    def names(self) -> list[str]:
        self.at("")
        return list(map(str, self.value or ()))

    def items(self) -> list["_Cursor"]:
        if not isinstance(self.value, list | None):
            raise InvalidInput(f"must be a list, not {quoted(self.value)}", *self.place)
        return [_Cursor(each, (*self.place, position)) for position, each in enumerate(self.value or ())]

    def count(self, key: str, default: int = 1) -> int:
        if (value := self.at(key).value) is None:
            return default
        with at(*self.place, key):
            check_range(count := validated(int, value), 0, limits.CAPSULES_PER_MISSION)
        return count

    def pods(self, replicas: int, key: str = "template") -> PodSet:
        return PodSet(replicas, *self.at(key))


def pod_sets_in(value: dict[str, Any], group: str, kind: str) -> list[PodSet] | None:
    """The object's pod sets, or None for an unknown kind."""
    spec = _Cursor(value).at("spec")
    if group == "kubeflow.org" and kind.endswith("Job"):
        return list(_kubeflow(spec))
    find = _KINDS.get((group, kind))
    return list(find(spec)) if find else None


def seems_to_hold_pods(value: Any, depth: int = 12) -> bool:
    if isinstance(value, dict) and not value.keys().isdisjoint(("containers", "container", "image")):
        return True
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return bool(depth) and any(seems_to_hold_pods(each, depth - 1) for each in inner)


def _replicated(spec: _Cursor) -> Iterator[PodSet]:
    if spec.at("template").value:  # A Rollout may instead refer to a Deployment, which counts for itself.
        yield spec.pods(spec.count("replicas"))


def _job(spec: _Cursor, copies: int = 1) -> Iterator[PodSet]:
    parallelism = spec.count("parallelism")
    yield spec.pods(copies * min(parallelism, spec.count("completions", parallelism)))


def _job_set(spec: _Cursor) -> Iterator[PodSet]:
    for job in spec.at("replicatedJobs").items():
        yield from _job(job.at("template", "spec"), job.count("replicas"))


def _kubeflow(spec: _Cursor) -> Iterator[PodSet]:
    for roles in (spec.at(key) for key in spec.names() if key.endswith("ReplicaSpecs")):
        yield from (roles.at(role).pods(roles.at(role).count("replicas")) for role in roles.names())


def _train_job(spec: _Cursor) -> Iterator[PodSet]:
    """A TrainJob's template is in a runtime object in the cluster, so only what the job itself states is counted."""
    if resources := (trainer := spec.at("trainer")).at("resourcesPerNode").value:
        pod = {"containers": [{"name": "node", "resources": resources}]}
        for override in spec.at("podTemplateOverrides").items():
            if any(job.at("name").value == "node" for job in override.at("targetJobs").items()):
                placing = {key: override.at("spec", key).value for key in ("nodeSelector", "affinity", "tolerations")}
                pod |= {key: value for key, value in placing.items() if value}
        yield PodSet(trainer.count("numNodes"), {"spec": pod}, trainer.place)


def _volcano(spec: _Cursor) -> Iterator[PodSet]:
    return (task.pods(task.count("replicas", 0)) for task in spec.at("tasks").items())


def _ray(spec: _Cursor) -> Iterator[PodSet]:
    if spec.value:  # A RayJob may instead use a cluster that exists.
        yield spec.at("headGroupSpec").pods(1)
    for group in spec.at("workerGroupSpecs").items():
        replicas = max(group.count("replicas", 0), group.count("minReplicas", 0)) * group.count("numOfHosts")
        yield group.pods(replicas)


def _leader_worker_set(spec: _Cursor) -> Iterator[PodSet]:
    groups, group = spec.count("replicas"), spec.at("leaderWorkerTemplate")
    yield group.pods(groups, "leaderTemplate" if group.at("leaderTemplate").value else "workerTemplate")
    yield group.pods(groups * max(group.count("size") - 1, 0), "workerTemplate")


_KINDS: dict[tuple[str, str], Callable[[_Cursor], Iterator[PodSet]]] = {
    ("", "ReplicationController"): _replicated,
    ("batch", "CronJob"): lambda spec: _job(spec.at("jobTemplate", "spec")),
    ("", "CronJob"): lambda spec: _job(spec.at("jobTemplate", "spec")),
    ("apps.openshift.io", "DeploymentConfig"): _replicated,
    ("argoproj.io", "Rollout"): _replicated,
    ("batch.volcano.sh", "Job"): _volcano,
    ("jobset.x-k8s.io", "JobSet"): _job_set,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker_set,
    ("ray.io", "RayCluster"): _ray,
    ("ray.io", "RayJob"): lambda spec: _ray(spec.at("rayClusterSpec")),
    ("ray.io", "RayService"): lambda spec: _ray(spec.at("rayClusterConfig")),
    ("trainer.kubeflow.org", "TrainJob"): _train_job,
}
