"""Suspends a Job that waits, and finds out whether any of its pods was ever given a node."""

import time
from collections import Counter
from collections.abc import Callable

from orbit_api.client.kubernetes.adapter.api import JOBS, PODS, Api
from orbit_api.client.kubernetes.adapter.marks import FROZEN_ANNOTATION, UNSTARTED_ANNOTATION, notes_on
from orbit_api.client.kubernetes.adapter.status import is_unstarted
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.proposals import Cause, refused

_LOOKS, _PAUSE_S = 50, 0.2


def pods_selector(job: Json) -> str:
    return ",".join(f"{key}={value}" for key, value in job["spec"]["selector"]["matchLabels"].items())


def freeze(api: Api, job: Json, notes: dict[str, str]) -> None:
    """Suspends the Job, and records the resourceVersion from which any client can watch its pods.

    Raises Refused if the Job has started, or Outdated if it has changed.
    """
    pods, version = api.list_now(PODS, job["metadata"]["namespace"], pods_selector(job))
    if not is_unstarted(job) or job["spec"].get("suspend") or _is_confirmed(job) or any(map(_is_bound, pods)):
        raise refused(Cause.CONFLICT, "it has started, or been changed")
    frozen = {FROZEN_ANNOTATION: f"{job['metadata']['generation'] + 1} {len(pods)} {version}"}
    api.patch_unchanged(JOBS, job, {"metadata": {"annotations": notes | frozen}, "spec": {"suspend": True}})


def has_never_started(api: Api, job: Json, pause: Callable[[float], None] = time.sleep) -> bool:
    """Whether a frozen Job never started, once its controller confirms the suspension. Any gap counts as a start."""
    namespace, labels, frozen = (
        job["metadata"]["namespace"],
        pods_selector(job),
        notes_on(job).get(FROZEN_ANNOTATION, ""),
    )
    for _ in range(_LOOKS):
        if (
            not (now := api.get(JOBS.path_of(job)))
            or notes_on(now).get(FROZEN_ANNOTATION) != frozen
            or not is_as_frozen(now)
        ):
            return False
        # List the pods after reading the Job: once it is confirmed, no more are created.
        pods, _ = api.list_now(PODS, namespace, labels)
        if any(map(_is_bound, pods)) or any(now.get("status", {}).get(key) for key in ("succeeded", "failed")):
            return False
        if _is_confirmed(now) and not pods:
            _, count, version = frozen.split(" ", 2)
            if (events := api.changes_since(PODS, namespace, labels, version)) is None:
                return False
            if any(_is_bound(each["object"]) for each in events):
                return False
            kinds = Counter(each["type"] for each in events)
            if kinds["DELETED"] == kinds["ADDED"] + int(count):  # If not, the watch lags behind the list.
                return True
        pause(_PAUSE_S)
    return False


def is_as_frozen(job: Json) -> bool:
    """Whether no one has changed the Job since it was frozen, for example by resuming it."""
    return str(job["metadata"]["generation"]) == notes_on(job).get(FROZEN_ANNOTATION, "").partition(" ")[0]


def unstarted_after_change(job: Json) -> dict[str, str]:
    """The annotation to add with a change to the Job's spec, so that the Job stays movable."""
    return {UNSTARTED_ANNOTATION: str(job["metadata"]["generation"] + 1)}


def _is_confirmed(job: Json) -> bool:
    conditions = job.get("status", {}).get("conditions") or ()
    return any(each["type"] == "Suspended" and each["status"] == "True" for each in conditions)


def _is_bound(pod: Json) -> bool:
    return bool(pod["spec"].get("nodeName"))
