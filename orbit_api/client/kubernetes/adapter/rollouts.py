"""The rollouts of Deployments, StatefulSets and DaemonSets, by the rules of `kubectl rollout`."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from orbit_api.client.connections.rollouts import Rollouts
from orbit_api.client.kubernetes.adapter import sets, status
from orbit_api.client.kubernetes.adapter.api import FILE_MANAGER, STRATEGIC, Api, Resource
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.keys import DEFAULT_TEAM, MAIN
from orbit_api.model.proposals import Cause, Effect, Outcome, refused
from orbit_api.model.reasons import Reason
from orbit_api.model.services import RolloutStatus, ServiceVersion
from orbit_api.primitives.errors import Unsupported

KINDS = ("Deployment", "StatefulSet", "DaemonSet")
_REPLICA_SETS = Resource("apps/v1", "ReplicaSet", "replicasets")
_REVISIONS = Resource("apps/v1", "ControllerRevision", "controllerrevisions")


class _Revision(NamedTuple):
    number: int
    template: Json
    made_s: float


class KubernetesRollouts(Rollouts):
    """`find` returns the workload with a team and name, or raises Refused.

    `find_own` requires that Orbit applied it.
    """

    def __init__(self, api: Api, find: Callable[[str, str], Json], find_own: Callable[[str, str], Json]) -> None:
        self._api = api
        self._find = find
        self._find_own = find_own

    def rollout(self, mission: str, *, team: str = DEFAULT_TEAM) -> list[RolloutStatus]:
        workload = _checked(self._find(team, mission))
        seen, kind = workload.get("status", {}), workload["kind"]
        is_observed = seen.get("observedGeneration", 0) >= workload["metadata"]["generation"]
        if kind == "DaemonSet":
            wanted, total = seen.get("desiredNumberScheduled", 0), seen.get("currentNumberScheduled", 0)
            updated, available = seen.get("updatedNumberScheduled", 0), seen.get("numberAvailable", 0)
        else:
            wanted, total, updated = (
                workload["spec"]["replicas"],
                seen.get("replicas", 0),
                seen.get("updatedReplicas", 0),
            )
            available = seen.get("availableReplicas" if kind == "Deployment" else "readyReplicas", 0)
        strategy = workload["spec"].get("updateStrategy", {})
        kept = wanted if strategy.get("type") == "OnDelete" else strategy.get("rollingUpdate", {}).get("partition", 0)
        waits = {
            "waiting for its controller": not is_observed,
            f"{updated} of {wanted} replicas are updated": updated < wanted - kept,
            f"{total - updated} old replicas have yet to stop": total > updated and not kept,
            f"{available} of {wanted} replicas are available": available < wanted,
        }
        waiting_for = next((text for text, holds in waits.items() if holds), "")
        is_late = any(each.get("reason") == "ProgressDeadlineExceeded" for each in seen.get("conditions") or ())
        found = RolloutStatus(
            module=MAIN,
            version=max((each.number for each in self._revisions(workload)), default=0) if is_observed else 0,
            replicas=wanted,
            updated=updated,
            available=min(available, updated) if not kept else available,
            old=max(total - updated, 0),
            waiting_for=waiting_for,
            has_failed=is_observed and is_late and bool(waiting_for),
            waiting_code=Reason.EXTERNAL if waiting_for else Reason.UNSPECIFIED,
        )
        return [found]

    def versions(self, mission: str, *, team: str = DEFAULT_TEAM) -> list[ServiceVersion]:
        revisions = self._revisions(workload := _checked(self._find(team, mission)))
        return [
            ServiceVersion(
                number=each.number,
                modules=status.admitted_of(workload | {"spec": workload["spec"] | {"template": each.template}}).modules,
                replaced_s=max(later.made_s, each.made_s) if later else 0.0,
            )
            for each, later in zip(revisions, [*revisions[1:], None], strict=False)
        ]

    def undo(self, mission: str, *, team: str = DEFAULT_TEAM, to_version: int = 0, user: str = "") -> Outcome:
        revisions = self._revisions(workload := _checked(self._find_own(team, mission)))
        if (
            workload.get("status", {}).get("observedGeneration", 0) < workload["metadata"]["generation"]
            or not revisions
        ):
            raise refused(Cause.CONFLICT, "its controller has yet to see its last change; try again")
        *earlier, current = revisions
        if to_version == current.number:
            return Outcome(Effect.UNCHANGED, 0)
        if not (found := [each for each in earlier if to_version in (0, each.number)]):
            kept = ", ".join(str(each.number) for each in earlier)
            lacks = f"no version {to_version}; its earlier ones are {kept}" if kept else "no earlier version"
            raise refused(Cause.NOT_FOUND, f"Mission {team}/{mission} has {lacks}")
        return self._change(workload, found[-1].template | {"$patch": "replace"})

    def restart(self, mission: str, *, team: str = DEFAULT_TEAM, user: str = "") -> Outcome:
        mark = {"kubectl.kubernetes.io/restartedAt": datetime.now(UTC).isoformat()}
        workload = _checked(self._find_own(team, mission))
        return self._change(workload, {"metadata": {"annotations": mark}}, "orbit")

    def _change(self, workload: Json, template: Json, manager: str = FILE_MANAGER) -> Outcome:
        if workload["spec"].get("paused"):
            raise refused(Cause.CONFLICT, "its rollout is paused; `kubectl rollout resume` goes on with it")
        if found := sets.find(self._api, workload):
            self._api.patch(found.resource, workload, {"spec": {"template": template}}, manager, STRATEGIC)
        return Outcome(Effect.CHANGED, 0)

    def _revisions(self, workload: Json) -> list[_Revision]:
        """The workload's revisions, earliest first."""
        resource = _REPLICA_SETS if workload["kind"] == "Deployment" else _REVISIONS
        labels = ",".join(
            f"{key}={value}" for key, value in workload["spec"]["selector"].get("matchLabels", {}).items()
        )
        listed = self._api.list(resource, workload["metadata"]["namespace"], labels)
        own = (
            each
            for each in listed
            if any(o["uid"] == sets.uid_of(workload) for o in each["metadata"].get("ownerReferences", ()))
        )
        return sorted(map(_revision_in, own), key=lambda each: each.number)


def _checked(workload: Json) -> Json:
    if workload["kind"] not in KINDS or workload["apiVersion"] != "apps/v1":
        raise Unsupported(f"Orbit does not know how a {workload['kind']} of {workload['apiVersion']} rolls out")
    return workload


def _revision_in(each: Json) -> _Revision:
    made_s = datetime.fromisoformat(each["metadata"]["creationTimestamp"]).timestamp()
    if each["kind"] == _REVISIONS.kind:
        template = {key: value for key, value in each["data"]["spec"]["template"].items() if key != "$patch"}
        return _Revision(each["revision"], template, made_s)
    each["spec"]["template"]["metadata"]["labels"].pop("pod-template-hash", None)
    number = each["metadata"].get("annotations", {}).get(status.REVISION_ANNOTATION, "0")
    return _Revision(int(number) if number.isdecimal() else 0, each["spec"]["template"], made_s)
