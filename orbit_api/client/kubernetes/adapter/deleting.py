"""Deletes objects that Orbit has applied. Volumes, and what another file still has, stay."""

import re
from collections.abc import Collection, Iterator, Sequence

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.external import ApplyTerms
from orbit_api.client.kubernetes.adapter import sets
from orbit_api.client.kubernetes.adapter.api import CLAIMS, Api
from orbit_api.client.kubernetes.adapter.ownership import other_owner
from orbit_api.client.kubernetes.formats.object_sets import Json, is_workload, lasting_key_of
from orbit_api.model.proposals import Refused

VOLUMES = ("PersistentVolumeClaim", "PersistentVolume")


def own_objects(api: Api, objects: Sequence[Json]) -> list[Json]:
    """Those of a file's that Orbit has applied here."""
    found = ((each, sets.find(api, each)) for each in objects if each["kind"] not in sets.FOUNDATIONS)
    return [each for each, there in found if there and not other_owner(there.live, each)]


def delete_set(api: Api, objects: Sequence[Json], terms: ApplyTerms) -> bool:
    """Returns whether all of it went, that was to go. Workloads go first, so that none runs without what it needs."""
    named = [each for each in objects if each["kind"] not in sets.FOUNDATIONS]
    found = [(each, there) for each in sorted(named, key=is_workload, reverse=True) if (there := sets.find(api, each))]
    workloads = [there.live for each, there in found if is_workload(each)]
    own_ids = {*map(sets.set_id_of, workloads), *(work_id(lasting_key_of(e)) for e in objects if is_workload(e))}
    is_whole, present = True, {there.live["metadata"]["uid"] for _, there in found}
    for each, there in found:
        try:
            if owner := other_owner(there.live, each):
                terms.tell(f"{there} not deleted: it belongs to {owner}")
                is_whole = False
                continue
            for going in (there, *_claims_of(api, there.live)):
                is_deleted, line = delete_found(api, going, own_ids, terms)
                (terms.show if is_deleted else terms.tell)(line)
        except Refused as error:
            terms.tell(f"{there} not deleted: {error}")
            is_whole = False
    places = sorted({place for each in workloads for place in sets.places_of(each)})
    for left in (
        each for set_id in set(map(sets.set_id_of, workloads)) - {""} for each in sets.members(api, set_id, places)
    ):
        if left.live["metadata"]["uid"] not in present and left.resource.kind not in sets.FOUNDATIONS:
            terms.tell(f"{left} is not in the file now, and stays")
    return is_whole


def delete_found(api: Api, found: sets.Found, own_ids: Collection[str], terms: ApplyTerms) -> tuple[bool, str]:
    """Returns whether it went, and a line that says so."""
    if found.resource.kind in VOLUMES and not terms.delete_volumes:
        return False, f"{found} stays, with its data; --delete-volumes deletes it"
    if others := sets.other_users(api, found.live, own_ids):
        if not terms.dry_run:
            labels = dict.fromkeys(sets.SET_PREFIX + each for each in own_ids if each)
            api.patch(found.resource, found.live, {"metadata": {"labels": labels}})
        return False, f"{found} stays, since it also came with {min(others.values())}"
    if not terms.dry_run:
        api.delete(found.resource, found.live)
    return True, f"{found} deleted from {api.context or 'this cluster'}{' (dry run)' * terms.dry_run}"


def _claims_of(api: Api, live: Json) -> Iterator[sets.Found]:
    """Those that were made from a StatefulSet's templates."""
    if live["kind"] == "StatefulSet" and (templates := live["spec"].get("volumeClaimTemplates")):
        labels = ",".join(f"{key}={value}" for key, value in live["spec"]["selector"].get("matchLabels", {}).items())
        stems = "|".join(re.escape(f"{each['metadata']['name']}-{live['metadata']['name']}") for each in templates)
        for claim in api.list(CLAIMS, live["metadata"]["namespace"], labels):
            if re.fullmatch(f"({stems})-[0-9]+", claim["metadata"]["name"]):
                yield sets.Found(CLAIMS, claim)
