"""Deletes objects that Orbit has applied. Keeps volumes, and objects that another file still contains."""

import re
from collections.abc import Collection, Iterator, Sequence

from orbit_api.client.connections.external import ApplyTerms
from orbit_api.client.kubernetes.adapter import sets
from orbit_api.client.kubernetes.adapter.api import CLAIMS, Api
from orbit_api.client.kubernetes.adapter.membership import others_in
from orbit_api.client.kubernetes.adapter.ownership import claimant_of, other_owner
from orbit_api.client.kubernetes.formats.object_sets import Json, claims_in, is_workload
from orbit_api.model.proposals import Cause, Refused, refused

VOLUMES = ("PersistentVolumeClaim", "PersistentVolume")


def own_objects(api: Api, objects: Sequence[Json]) -> list[Json]:
    """Which of a file's objects Orbit has applied to this cluster."""
    found = ((each, sets.find(api, each)) for each in objects if each["kind"] not in sets.FOUNDATIONS)
    return [each for each, there in found if there and not other_owner(there.live)]


def delete_set(api: Api, objects: Sequence[Json], terms: ApplyTerms) -> bool:
    """Returns whether all that should be deleted was. Workloads go first, so that none runs without what it needs."""
    named = [each for each in objects if each["kind"] not in sets.FOUNDATIONS]
    found = [(each, there) for each in sorted(named, key=is_workload, reverse=True) if (there := sets.find(api, each))]
    workloads = [there.live for each, there in found if is_workload(each) and not other_owner(there.live)]
    present, own_ids, ending = {sets.uid_of(there.live) for _, there in found}, set(map(sets.set_id_of, workloads)), []
    for set_id in own_ids - {""}:
        members, _ = sets.members(api, set_id, workloads)
        # The set's other workloads may need its remaining objects.
        ending += [set_id] * (not others_in(set_id, members, present))
        for left in members:
            if sets.uid_of(left.live) not in present and left.resource.kind not in sets.FOUNDATIONS:
                terms.tell(f"{left} is not in the file now, and stays")
    is_whole, deletion = True, Deletion(api, ending, terms)
    for _, there in found:
        try:
            if owner := other_owner(there.live):
                raise refused(Cause.CONFLICT, f"it belongs to {owner}")
            for _, is_deleted, line in deletion.of(there):
                (terms.show if is_deleted else terms.tell)(line)
        except Refused as error:
            terms.tell(f"{there} not deleted: {error}")
            if is_workload(there.live) and sets.set_id_of(there.live) in ending and not other_owner(there.live):
                ending.remove(sets.set_id_of(there.live))
            is_whole = False
    return is_whole


class Deletion:
    """Deletes objects of the sets `own_ids`. Pass workloads first."""

    def __init__(self, api: Api, own_ids: Collection[str], terms: ApplyTerms) -> None:
        self._api = api
        self._own_ids = own_ids
        self._terms = terms
        self._gone: set[str] = set()

    def of(self, found: sets.Found) -> Iterator[tuple[sets.Found, bool, str]]:
        """Deletes an object, then its volume claims. Yields (object, whether deleted, message). Raises Refused."""
        api, is_dry = self._api, self._terms.dry_run
        if not self._terms.delete_volumes:
            check_keeps_volumes(api, found.live)
        for each in (found, *_claims_of(api, found.live)):
            if why := self._reason_to_keep(each):
                yield each, False, f"{each} stays, {why}"
                continue
            if not is_dry:
                api.delete(*each)
            self._gone.add(sets.uid_of(each.live))
            yield each, True, f"{each} deleted from {api.context or 'this cluster'}{' (dry run)' * is_dry}"

    def _reason_to_keep(self, found: sets.Found) -> str:
        api, metadata = self._api, found.live["metadata"]
        if found.resource.kind in VOLUMES and not self._terms.delete_volumes:
            return "with its data; --delete-volumes deletes it"
        others = {} if is_workload(found.live) else sets.other_users(api, found.live, self._own_ids)
        if others:
            if not self._terms.dry_run:
                api.patch(*found, {"metadata": {"labels": dict.fromkeys(sets.SET_PREFIX + e for e in self._own_ids)}})
            return f"since it also came with {min(others.values())}"
        if found.resource.kind != CLAIMS.kind:
            return ""
        if owner := claimant_of(found.live):
            return f"since it belongs to {owner}"
        staying = (
            e for e in sets.workloads_in(api, metadata["namespace"], labels="") if sets.uid_of(e) not in self._gone
        )
        return next((f"since {sets.name_of(e)} mounts it" for e in staying if metadata["name"] in claims_in(e)), "")


def check_keeps_volumes(api: Api, workload: Json) -> None:
    """Raises Refused if Kubernetes would delete volume claims along with the workload."""
    if any(_claims_of(api, workload)):
        policy = workload["spec"].get("persistentVolumeClaimRetentionPolicy", {})
        if policy.get("whenDeleted") == "Delete":
            raise refused(Cause.CONFLICT, "its volume claims would go with it; use `orbit delete -f --delete-volumes`")


def _claims_of(api: Api, live: Json) -> Iterator[sets.Found]:
    """The volume claims that were made from a StatefulSet's templates."""
    if live["kind"] == "StatefulSet" and (templates := live["spec"].get("volumeClaimTemplates")):
        labels = ",".join(f"{key}={value}" for key, value in live["spec"]["selector"].get("matchLabels", {}).items())
        stems = "|".join(re.escape(f"{each['metadata']['name']}-{live['metadata']['name']}") for each in templates)
        for claim in api.list(CLAIMS, live["metadata"]["namespace"], labels):
            if re.fullmatch(f"({stems})-[0-9]+", claim["metadata"]["name"]):
                yield sets.Found(CLAIMS, claim)
