"""The labels and annotations by which the objects of one file, called a set, are found again.

Each object has the label SET_PREFIX + the set's id, and an object that several files share has a label for each set. A
workload also lists the kinds and namespaces of its set, and the set's workloads that have left its file. A namespace's
ConfigMap `orbit-kinds` lists the custom kinds of its workloads.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from orbit_api.client.kubernetes.adapter.api import (
    CONFIG_MAPS,
    FILE_MANAGER,
    MANAGER,
    WORKLOADS,
    Api,
    Forbidden,
    Resource,
)
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.primitives.errors import OrbitError

WORKLOAD_LABEL = "orbit/set"
SET_PREFIX = "set.orbit/"
MEMBERS_ANNOTATION = "orbit/members"
LEFT_ANNOTATION = "orbit/left"
USER_ANNOTATION = "orbit/user"
REQUEST_ANNOTATION = "orbit/request"
DIGEST_ANNOTATION = "orbit/digest"
KUEUE_LABEL = "kueue.x-k8s.io/queue-name"
FOUNDATIONS = ("Namespace", "CustomResourceDefinition")  # Deleting one of these would delete everything in it.
_KINDS_INDEX = "orbit-kinds"

Place = tuple[str, str, str]  # An apiVersion, a kind and a namespace.


class Found(NamedTuple):
    """An object as the cluster has it."""

    resource: Resource
    live: Json

    def __str__(self) -> str:
        return name_of(self.live)


def name_of(each: Json) -> str:
    metadata = each["metadata"]
    return f"{each['kind']} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}"


def uid_of(live: Json) -> str:
    return str(live["metadata"]["uid"])


def find(api: Api, each: Json) -> Found | None:
    resource = api.resource_of(each["apiVersion"], each["kind"])
    return Found(resource, live) if resource and (live := api.get(resource.path_of(each))) else None


def workloads_in(api: Api, namespace: str, name: str = "", labels: str = WORKLOAD_LABEL) -> Iterator[Json]:
    """The workloads that Orbit applied or, with `name`, any of that name. Skips kinds that the user may not read."""
    custom: list[str] = []
    with suppress(Forbidden):
        indexes = api.list(CONFIG_MAPS, namespace, fields=f"metadata.name={_KINDS_INDEX}")
        custom = [text for each in indexes for text in each["data"].values()]
    resources = [
        *WORKLOADS,
        *filter(None, (api.resource_of(*text.partition(" ")[::2]) for text in sorted(set(custom)))),
    ]
    refusals = []
    for resource in resources:
        try:
            listed = api.list(resource, namespace, "" if name else labels, f"metadata.name={name}" * bool(name))
            yield from filter(_stands_alone, listed)
        except Forbidden as error:
            refusals.append(error)
    if len(refusals) == len(resources):
        raise OrbitError(f"{refusals[0]}{'; give --team' * (not namespace)}")


def note_kind(api: Api, workload: Json) -> None:
    resource = api.resource_of(workload["apiVersion"], workload["kind"])
    if resource and resource not in WORKLOADS and resource.is_namespaced:
        key = f"{resource.plural}.{resource.api_version.partition('/')[0]}"
        metadata = {"name": _KINDS_INDEX, "namespace": workload["metadata"]["namespace"]}
        data = {key: f"{resource.api_version} {resource.kind}"}
        index = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        api.apply(CONFIG_MAPS, index, f"{MANAGER}-{key}"[:128])


def set_id_of(workload: Json) -> str:
    """The id of the workload's set. Empty if Orbit did not apply the workload."""
    return str(workload["metadata"].get("labels", {}).get(WORKLOAD_LABEL, ""))


def set_ids_of(each: Json) -> list[str]:
    return [key.removeprefix(SET_PREFIX) for key in each["metadata"].get("labels", ()) if key.startswith(SET_PREFIX)]


def other_users(api: Api, live: Json, own_ids: Collection[str]) -> dict[str, str]:
    """The other sets that contain this object and still have a workload, as {set id: the name of one workload}."""
    if not (ids := [each for each in set_ids_of(live) if each not in own_ids]):
        return {}
    for namespace in dict.fromkeys(("", live["metadata"].get("namespace", ""))):
        try:
            found = workloads_in(api, namespace, labels=f"{WORKLOAD_LABEL} in ({','.join(ids)})")
            return {set_id_of(each): name_of(each) for each in found}
        except OrbitError as error:
            if type(error) is not OrbitError:
                raise
    return dict.fromkeys(ids, "another file")  # The user may not list workloads.


def members(api: Api, set_id: str, workloads: Iterable[Json]) -> tuple[list[Found], list[Place]]:
    """The set's objects in the places that the workloads list, and the places that the user may not read.

    Objects that Orbit never applied are skipped, since a controller or a user may have copied the label to them.
    """
    found, unread = dict[str, Found](), []
    for place in sorted({place for each in workloads for place in _places_of(each)}):
        try:
            if resource := api.resource_of(*place[:2]):
                listed = filter(_stands_alone, api.list(resource, place[2], SET_PREFIX + set_id))
                found |= {uid_of(each): Found(resource, each) for each in listed if was_applied(each)}
        except Forbidden:
            unread.append(place)
    return list(found.values()), unread


def was_applied(live: Json) -> bool:
    """Whether Orbit applied the object."""
    return any(map(is_orbits_file, live["metadata"].get("managedFields", ())))


def is_orbits_file(entry: Json) -> bool:
    """Whether a managedFields entry holds fields from an Orbit file. Release 0.2.0 had a manager for each set."""
    name = entry["manager"]
    return bool(name == FILE_MANAGER or (name.partition("-")[0] == MANAGER and entry["operation"] == "Apply"))


def place_of(each: Json) -> Place:
    return each["apiVersion"], each["kind"], each["metadata"].get("namespace", "")


def left_behind_by(workload: Json) -> set[str]:
    return set(workload["metadata"].get("annotations", {}).get(LEFT_ANNOTATION, "").split())


def _places_of(workload: Json) -> list[Place]:
    with suppress(ValueError, TypeError, KeyError):
        listed = json.loads(workload["metadata"]["annotations"][MEMBERS_ANNOTATION])
        return [(str(version), str(kind), str(namespace)) for version, kind, namespace in listed]
    return [place_of(workload)]


def _stands_alone(each: Json) -> bool:
    metadata = each["metadata"]
    return "deletionTimestamp" not in metadata and not any(
        o.get("controller") for o in metadata.get("ownerReferences", ())
    )
