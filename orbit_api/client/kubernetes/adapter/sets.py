"""Applies a set of objects together, marked so that they can be found and deleted together.

Each has the label SET_PREFIX + the set's id, and may have those of other sets. Each workload also lists the kinds and
namespaces of its set. A namespace's ConfigMap `orbit-kinds` lists the custom kinds that its workloads have had.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.kubernetes.adapter.api import CONFIG_MAPS, WORKLOADS, Api, Forbidden, Resource
from orbit_api.client.kubernetes.formats.object_sets import Json, is_workload, key_of
from orbit_api.model.proposals import Cause, Effect, Refused, refused
from orbit_api.primitives.errors import OrbitError

WORKLOAD_LABEL = "orbit/set"
SET_PREFIX = "set.orbit/"
MEMBERS_ANNOTATION = "orbit/members"
USER_ANNOTATION = "orbit/user"
REQUEST_ANNOTATION = "orbit/request"
_KINDS_INDEX = "orbit-kinds"
_FOUNDATIONS = ("Namespace", "CustomResourceDefinition")  # Others need them first. Deleting one deletes what is in it.
_SET_BY_SERVER = ("resourceVersion", "uid", "managedFields", "creationTimestamp", "generation")
_ESTABLISHING_S = 10.0

Place = tuple[str, str, str]  # An apiVersion, a kind and a namespace.


def apply_set(api: Api, objects: Sequence[Json], user: str) -> Effect:
    """The server first tries all that it can try. Raises Refused if nothing but foundations has been changed."""
    found = {id(each): _existing(api, each) for each in objects}
    workloads = [each for each in objects if is_workload(each)]
    before = [each for workload in workloads if (each := found[id(workload)])]
    set_id = next(filter(None, map(set_id_of, before)), work_id(key_of(workloads[0])))
    places = sorted({*map(_place_of, objects), *(place for each in before for place in _members_of(each))})
    marked = [(_marked(each, set_id, places, found[id(each)], user), found[id(each)]) for each in objects]
    first, rest = ([pair for pair in marked if (pair[0]["kind"] in _FOUNDATIONS) is want] for want in (True, False))
    manager, changes = f"orbit-{set_id}", []

    for each, _ in marked:
        try:
            _apply(api, each, manager, dry_run=True)
        except Refused as error:
            if not (first and error.refusal.cause is Cause.NOT_FOUND):
                raise
    changes += [_differs(_apply(api, each, manager), old) for each, old in first]
    for each, _ in rest if first else ():
        _await_kind(api, each)
        _apply(api, each, manager, dry_run=True)
    try:
        for each in workloads:
            _note_kind(api, each)
        for each, old in sorted(rest, key=lambda pair: not is_workload(pair[0]))[::-1]:
            changes.append(_differs(_apply(api, each, manager), old))
    except Refused as error:
        raise OrbitError(f"it was applied only in part: {error}") from None
    return Effect.CREATED if not before else Effect.CHANGED if any(changes) else Effect.UNCHANGED


def delete_set(api: Api, workload: Json) -> None:
    """The workload goes last, so that a delete which is cut short can be repeated. What another set has too stays."""
    label = SET_PREFIX + set_id_of(workload)
    members = [
        (resource, each)
        for api_version, kind, namespace in _members_of(workload)
        if (resource := api.resource_of(api_version, kind))
        for each in api.list(resource, namespace, label)
    ]
    by_uid = {each["metadata"]["uid"]: (resource, each) for resource, each in members}
    for uid, (resource, each) in sorted(by_uid.items(), key=lambda item: item[0] == workload["metadata"]["uid"]):
        is_shared = sum(key.startswith(SET_PREFIX) for key in each["metadata"]["labels"]) > 1
        if uid != workload["metadata"]["uid"] and (is_shared or resource.kind in _FOUNDATIONS):
            api.patch(resource, each, {"metadata": {"labels": {label: None}}})
        else:
            api.delete(resource, each)


def workloads_in(api: Api, namespace: str, name: str) -> Iterator[Json]:
    """Those that Orbit has applied or, by name, any. Kinds that the user may not read are left out."""
    custom: list[str] = []
    with suppress(Forbidden):
        custom = [
            text for each in api.list(CONFIG_MAPS, namespace, name=_KINDS_INDEX) for text in each["data"].values()
        ]
    resources = [
        *WORKLOADS,
        *filter(None, (api.resource_of(*text.partition(" ")[::2]) for text in sorted(set(custom)))),
    ]
    refusals = []
    for resource in resources:
        try:
            listed = api.list(resource, namespace, "" if name else WORKLOAD_LABEL, name)
            yield from (each for each in listed if _is_own_work(each))
        except Forbidden as error:
            refusals.append(error)
    if len(refusals) == len(resources):
        raise OrbitError(f"{refusals[0]}{'; give --team' * (not namespace)}")


def set_id_of(workload: Json) -> str:
    """Empty if Orbit did not apply it."""
    return str(workload["metadata"].get("labels", {}).get(WORKLOAD_LABEL, ""))


def _is_own_work(each: Json) -> bool:
    """A controller may copy an object's labels to what it makes."""
    metadata = each["metadata"]
    return "deletionTimestamp" not in metadata and not any(
        o.get("controller") for o in metadata.get("ownerReferences", ())
    )


def _place_of(each: Json) -> Place:
    return each["apiVersion"], each["kind"], each["metadata"]["namespace"]


def _members_of(workload: Json) -> list[Place]:
    with suppress(ValueError, TypeError, KeyError):
        listed = json.loads(workload["metadata"]["annotations"][MEMBERS_ANNOTATION])
        return [(str(version), str(kind), str(namespace)) for version, kind, namespace in listed]
    return [_place_of(workload)]


def _marked(each: Json, set_id: str, places: Sequence[Place], old: Json | None, user: str) -> Json:
    metadata = {key: value for key, value in each["metadata"].items() if key not in _SET_BY_SERVER}
    metadata["labels"] = (metadata.get("labels") or {}) | {SET_PREFIX + set_id: ""}
    if is_workload(each):
        first_user = old["metadata"].get("annotations", {}).get(USER_ANNOTATION, user) if old else user
        marks = {MEMBERS_ANNOTATION: json.dumps(places), USER_ANNOTATION: first_user}
        metadata["labels"][WORKLOAD_LABEL] = set_id
        metadata["annotations"] = (metadata.get("annotations") or {}) | marks
    return {key: value for key, value in each.items() if key != "status"} | {"metadata": metadata}


def _existing(api: Api, each: Json) -> Json | None:
    resource = api.resource_of(each["apiVersion"], each["kind"])
    return api.get(resource.path_of(each)) if resource else None


def _apply(api: Api, each: Json, manager: str, *, dry_run: bool = False) -> Json:
    name = f"{each['kind']} {each['metadata']['name']}"
    if (resource := api.resource_of(each["apiVersion"], each["kind"])) is None:
        raise refused(Cause.NOT_FOUND, f"{name}: the cluster has no such kind in {each['apiVersion']}")
    if not resource.is_namespaced:
        each = each | {"metadata": {key: value for key, value in each["metadata"].items() if key != "namespace"}}
    try:
        return api.apply(resource, each, manager, dry_run=dry_run)
    except Refused as error:
        raise refused(error.refusal.cause, f"{name}: {error}") from None


def _await_kind(api: Api, each: Json) -> None:
    give_up_s = time.monotonic() + _ESTABLISHING_S
    while not api.resource_of(each["apiVersion"], each["kind"]) and time.monotonic() < give_up_s:
        time.sleep(0.1)


def _note_kind(api: Api, workload: Json) -> None:
    resource: Resource | None = api.resource_of(workload["apiVersion"], workload["kind"])
    if resource and resource not in WORKLOADS and resource.is_namespaced:
        key = f"{resource.plural}.{resource.api_version.partition('/')[0]}"
        metadata = {"name": _KINDS_INDEX, "namespace": workload["metadata"]["namespace"]}
        data = {key: f"{resource.api_version} {resource.kind}"}
        _apply(api, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}, f"orbit-{key}"[:128])


def _differs(new: Json, old: Json | None) -> bool:
    def written(each: Json) -> object:
        notes = {
            key: text for key, text in each["metadata"].get("annotations", {}).items() if key != REQUEST_ANNOTATION
        }
        own = each["metadata"].get("labels"), notes
        return {key: value for key, value in each.items() if key != "status"} | {"metadata": own}

    return old is None or written(new) != written(old)
