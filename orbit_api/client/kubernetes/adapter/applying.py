"""Applies one file's objects. All are checked with a dry run first, so that a refusal changes nothing."""

import base64
import copy
import hashlib
import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from orbit_api.client.connections.external import ApplyTerms
from orbit_api.client.files.diff import unified_diff
from orbit_api.client.kubernetes.adapter import marks, sets
from orbit_api.client.kubernetes.adapter.api import Api, Immutable, Resource
from orbit_api.client.kubernetes.adapter.deleting import VOLUMES, Deletion
from orbit_api.client.kubernetes.adapter.membership import Membership, membership_of
from orbit_api.client.kubernetes.adapter.ownership import after_takeover, other_owner, takeover
from orbit_api.client.kubernetes.formats.object_sets import Json, identity_of, is_workload, key_of
from orbit_api.model.advice import command_for
from orbit_api.model.proposals import Cause, Effect, Refused, refused
from orbit_api.primitives.errors import OrbitError

# The server refuses an object that refers to a missing object of these kinds, even in a dry run.
_PREREQUISITES = (*sets.FOUNDATIONS, "PriorityClass", "RuntimeClass", "ServiceAccount", "ClusterRole", "Role")
_SET_BY_SERVER = ("resourceVersion", "uid", "managedFields", "creationTimestamp", "generation")
_MARKS = (
    sets.MEMBERS_ANNOTATION,
    sets.LEFT_ANNOTATION,
    sets.USER_ANNOTATION,
    sets.REQUEST_ANNOTATION,
    sets.DIGEST_ANNOTATION,
    marks.SIGNATURE_ANNOTATION,
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"  # This annotation contains a Secret's values.
_ESTABLISHING_S = 10.0


@dataclass(eq=False)
class _Step:
    """One object: as `written` in the file, `old` in the cluster, the `body` to send, and the `new` result."""

    written: Json
    old: Json | None
    body: Json
    adopts: bool = False
    is_skipped: bool = False
    new: Json | None = None


def apply_set(api: Api, objects: Sequence[Json], user: str, terms: ApplyTerms) -> Effect:
    """Applies the objects. Raises Refused only if nothing was changed, except for creating Namespaces and CRDs."""
    steps = [_Step(each, found.live if (found := sets.find(api, each)) else None, each) for each in objects]
    steps = _own_steps(steps, adopts=terms.adopt)
    for step in steps:
        marks.check_not_moving(step.old or step.written)
    workloads = [each for each in steps if is_workload(each.written)]
    own = membership_of(api, [each.written for each in workloads], [each.old for each in steps if each.old])
    if terms.prune and own.unread:
        kinds = ", ".join(f"{kind} in {namespace}" for _, kind, namespace in own.unread[:5])
        raise refused(Cause.CONFLICT, f"--prune needs the right to list what the file has had: {kinds}")
    places = {*(sets.place_of(each.written) for each in steps), *(sets.place_of(e.live) for e in own.leftovers)}
    notes = {
        sets.MEMBERS_ANNOTATION: json.dumps(sorted({*places, *own.unread})),
        sets.LEFT_ANNOTATION: " ".join(sorted(sets.uid_of(e.live) for e in own.leftovers if is_workload(e.live))),
    }
    for step in steps:
        _mark(api, step, own.ids, notes, user, terms)
    steps.sort(key=_turn)
    deferred = [each for each in steps if not _try(api, each, steps)]
    if terms.dry_run:
        for step in steps:
            terms.show(unified_diff(sets.name_of(step.new or step.body), *_shown(step.old, step.new or step.body)))
    else:
        _carry_out(api, steps, deferred)
    is_pruned = _prune(api, own, terms)
    is_changed = is_pruned or any(_content(each.old) != _content(each.new or each.body) for each in steps)
    is_new = not any(each.old for each in workloads)
    return Effect.CREATED if is_new else Effect.CHANGED if is_changed else Effect.UNCHANGED


def _own_steps(steps: list[_Step], *, adopts: bool) -> list[_Step]:
    """The steps to apply. Another owner's Namespace or CRD is left alone if it already has all that the file says."""
    own, theirs = [], []
    for step in steps:
        owner = other_owner(step.old) if step.old else ""
        if owner and step.written["kind"] in sets.FOUNDATIONS and _is_within(_content(step.written), step.old):
            continue
        step.adopts = bool(owner)
        theirs += [f"{sets.name_of(step.old)} belongs to {owner}"] if owner and step.old else []
        own.append(step)
    if theirs and not adopts:
        more = f"; and {len(theirs) - 5} more" * bool(theirs[5:])
        raise refused(Cause.CONFLICT, f"{'; '.join(theirs[:5])}{more} (--adopt takes over)")
    return own


def _is_within(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(value in (None, {}) or _is_within(value, whole.get(key)) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_is_within, part, whole))
    return part == whole


def _prune(api: Api, own: Membership, terms: ApplyTerms) -> bool:
    leftovers = [each for each in own.leftovers if identity_of(each.live) not in terms.spared]
    if not terms.prune:
        for each in leftovers:
            flags = "--prune" + " --delete-volumes" * (each.resource.kind in VOLUMES)
            terms.tell(f"{each} has left the file, and stays; {flags} removes it")
        return False
    is_pruned, deletion = False, Deletion(api, own.ids, terms)
    for each in sorted(leftovers, key=lambda each: not is_workload(each.live)):
        try:
            for going, is_deleted, line in deletion.of(each):
                if is_deleted and terms.dry_run:
                    terms.show(unified_diff(str(going), *_shown(going.live, None)))
                terms.tell(line)
                is_pruned |= is_deleted
        except Refused as error:
            raise OrbitError(f"it was applied, but {each} was not pruned: {error}") from None
    return is_pruned


def _mark(api: Api, step: _Step, own_ids: Sequence[str], notes: Json, user: str, terms: ApplyTerms) -> None:
    written, old = step.written, step.old
    step.body = body = copy.deepcopy({key: value for key, value in written.items() if key != "status"})
    body["metadata"] = metadata = {key: value for key, value in body["metadata"].items() if key not in _SET_BY_SERVER}
    if old and "deletionTimestamp" in old["metadata"]:
        terms.tell(f"warning: {sets.name_of(old)} is being deleted; submit again once it has gone")
    others = sets.other_users(api, old, own_ids) if old and not is_workload(written) else {}
    if old and others and written["kind"] in (*VOLUMES, "Service") and own_ids[0] not in sets.set_ids_of(old):
        terms.tell(
            f"warning: {sets.name_of(old)} came with {min(others.values())}, which is not in this file and stays"
        )
    metadata["labels"] = (metadata.get("labels") or {}) | {sets.SET_PREFIX + e: "" for e in (own_ids[0], *others)}
    if not is_workload(written):
        return
    noted = old["metadata"].get("annotations", {}) if old else {}
    digest = _digest_of(written)
    metadata["labels"][sets.WORKLOAD_LABEL] = own_ids[0]
    metadata["annotations"] = (metadata.get("annotations") or {}) | {
        **notes,
        sets.USER_ANNOTATION: noted.get(sets.USER_ANNOTATION, user),
        sets.DIGEST_ANNOTATION: digest,
    }
    # A queue such as Kueue resumes a job, and writes its placement in the template. Reapplying would undo that.
    if old and (written["kind"].endswith(("Job", "JobSet")) or _is_queued(old)) and written["kind"] != "CronJob":
        step.is_skipped = noted.get(sets.DIGEST_ANNOTATION) == digest and not step.adopts
        _keep_suspension(body, old)


def as_only_member(written: Json, user: str) -> Json:
    """A workload with the marks that `apply_set` would give it, if it were new and alone in its file."""
    metadata, set_id = written["metadata"], secrets.token_hex(8)
    notes = {sets.MEMBERS_ANNOTATION: json.dumps([sets.place_of(written)]), sets.LEFT_ANNOTATION: ""}
    notes |= {sets.USER_ANNOTATION: user, sets.DIGEST_ANNOTATION: _digest_of(written)}
    marked = {
        "labels": (metadata.get("labels") or {}) | {sets.SET_PREFIX + set_id: "", sets.WORKLOAD_LABEL: set_id},
        "annotations": (metadata.get("annotations") or {}) | notes,
    }
    return {**copy.deepcopy(written), "metadata": metadata | marked}


def _digest_of(written: Json) -> str:
    return hashlib.sha256(json.dumps(_content(written), sort_keys=True).encode()).hexdigest()[:16]


def _is_queued(live: Json) -> bool:
    return sets.KUEUE_LABEL in live["metadata"].get("labels", ())


def _keep_suspension(body: Json, old: Json) -> None:
    managers = (each for each in old["metadata"].get("managedFields", ()) if "f:suspend" in str(each.get("fieldsV1")))
    if _is_queued(old) or any(not each["manager"].startswith(("orbit", "kubectl")) for each in managers):
        specs = body.get("spec") or {}, old.get("spec") or {}
        for wanted, live in (specs, (each.get("runPolicy") or {} for each in specs)):
            if isinstance(wanted, dict) and "suspend" in wanted and "suspend" in live:
                wanted["suspend"] = live["suspend"]
                # Fail if the object changes meanwhile.
                body["metadata"]["resourceVersion"] = old["metadata"]["resourceVersion"]


def _turn(step: _Step) -> tuple[int, bool]:
    kind = step.written["kind"]
    return _PREREQUISITES.index(kind) if kind in _PREREQUISITES else len(_PREREQUISITES), is_workload(step.written)


def _try(api: Api, step: _Step, steps: Sequence[_Step]) -> bool:
    """Tries a step with a dry run. Returns False if another object of the file must be created first."""
    try:
        with _explaining(step):
            resource, body = _addressed(api, step.body)
            step.new = step.old if step.is_skipped else api.apply(resource, body, dry_run=True)
            if step.old and step.new and takeover(step.old, body["apiVersion"], adopts=step.adopts):
                step.new = api.try_in_place(resource, after_takeover(step.new, adopts=step.adopts))
    except Refused as error:
        missing = (each.written for each in steps if each is not step and _is_missing_prerequisite(each))
        if any(_may_explain(each, error) for each in missing):
            return False
        raise
    return True


def _is_missing_prerequisite(step: _Step) -> bool:
    return not step.old and step.written["kind"] in _PREREQUISITES


def _may_explain(missing: Json, error: Refused) -> bool:
    if missing["kind"] == "CustomResourceDefinition":
        return error.refusal.cause is Cause.NOT_FOUND
    return "found" in error.refusal.message and missing["metadata"]["name"] in error.refusal.message.partition(": ")[2]


def _carry_out(api: Api, steps: Sequence[_Step], deferred: Sequence[_Step]) -> None:
    made: list[_Step] = []
    try:
        for step in filter(_is_missing_prerequisite, steps if deferred else ()):
            _send(api, step)
            made.append(step)
        for step in deferred:
            _await_kind(api, step.body)
            _try(api, step, ())
    except Refused:
        for step in (each for each in made if each.written["kind"] not in sets.FOUNDATIONS):
            api.delete(_addressed(api, step.body)[0], step.new or {})
        raise
    try:
        for step in (each for each in steps if each not in made):
            if is_workload(step.written):
                sets.note_kind(api, step.body)
            _send(api, step)
    except Refused as error:
        raise OrbitError(f"it was applied only in part: {error}") from None


def _send(api: Api, step: _Step) -> None:
    with _explaining(step):
        resource, body = _addressed(api, step.body)
        if step.old and step.is_skipped:
            noted = {key: body["metadata"][key] for key in ("labels", "annotations")}
            if not _is_within(noted, step.old["metadata"]):
                api.patch(resource, body, {"metadata": noted})
            return
        live = api.get(resource.path_of(body)) if step.old and takeover(step.old, "", adopts=step.adopts) else None
        if live and (patch := takeover(live, body["apiVersion"], adopts=step.adopts)):
            api.patch(resource, body, patch)
            body["metadata"].pop("resourceVersion", None)
        step.new = api.apply(resource, body)


def _addressed(api: Api, each: Json) -> tuple[Resource, Json]:
    if (resource := api.resource_of(each["apiVersion"], each["kind"])) is None:
        raise refused(Cause.NOT_FOUND, f"the cluster has no such kind in {each['apiVersion']}")
    metadata = {key: value for key, value in each["metadata"].items() if resource.is_namespaced or key != "namespace"}
    return resource, each | {"metadata": metadata}


@contextmanager
def _explaining(step: _Step) -> Iterator[None]:
    kind, name = step.written["kind"], step.written["metadata"]["name"]
    try:
        yield
    except Immutable as error:
        how = command_for("delete mission", key_of(step.written)) if is_workload(step.written) else "delete it"
        other = ", or give it a new name or a generateName" if kind in ("Job", "Pod") else ""
        raise refused(Cause.CONFLICT, f"{kind} {name} cannot be changed ({error}); {how} first{other}") from None
    except Refused as error:
        raise refused(error.refusal.cause, f"{kind} {name}: {error}") from None


def _await_kind(api: Api, each: Json) -> None:
    give_up_s = time.monotonic() + _ESTABLISHING_S
    while not api.resource_of(each["apiVersion"], each["kind"]) and time.monotonic() < give_up_s:
        time.sleep(0.1)


def _content(each: Json | None) -> Json:
    """The object without its status, and without the metadata that the server and Orbit add."""
    if each is None:
        return {}
    labels, notes = (each["metadata"].get(key) or {} for key in ("labels", "annotations"))
    metadata = {
        "name": each["metadata"]["name"],
        "labels": {k: v for k, v in labels.items() if not k.startswith((sets.SET_PREFIX, sets.WORKLOAD_LABEL))},
        "annotations": {k: v for k, v in notes.items() if k not in (*_MARKS, _LAST_APPLIED)},
    }
    rest = {key: value for key, value in each.items() if key != "status"}
    return rest | {"metadata": {key: value for key, value in metadata.items() if value}}


def _shown(old: Json | None, new: Json | None) -> tuple[Json, Json]:
    """The two sides of a diff. A Secret's values are masked, and show only whether they change."""
    before, after = _content(old), _content(new)
    if (after or before)["kind"] != "Secret":
        return before, after
    typed = {key: base64.b64encode(str(text).encode()).decode() for key, text in after.pop("stringData", {}).items()}
    was, now = before.get("data") or {}, (after.get("data") or {}) | typed
    masked = {key: "***" if was.get(key, value) == value else "*** (changed)" for key, value in now.items()}
    return before and before | {"data": dict.fromkeys(was, "***")}, after and after | {"data": masked}
