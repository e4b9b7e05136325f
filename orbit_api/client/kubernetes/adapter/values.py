"""Secrets and ConfigMaps that are sent on their own, and not with a file."""

from collections.abc import Collection, Iterator

from orbit_api.client.kubernetes.adapter import sets
from orbit_api.client.kubernetes.adapter.api import CONFIG_MAPS, SECRETS, Api
from orbit_api.client.kubernetes.adapter.job_files import LINKS_LABEL
from orbit_api.client.kubernetes.adapter.ownership import other_owner
from orbit_api.client.kubernetes.adapter.translation import values_manifest
from orbit_api.client.kubernetes.formats.object_sets import Json, key_of
from orbit_api.model.proposals import Cause, Effect, refused
from orbit_api.model.secrets import WITHHELD, ConfigMap, Contents, Secret, ValuesRef


def put_values(api: Api, values: Secret | ConfigMap, *, dry_run: bool) -> Effect:
    found = _own(api, manifest := values_manifest(values))
    manifest["metadata"]["labels"] = (
        {sets.SET_PREFIX + each: "" for each in sets.set_ids_of(found.live)} if found else {}
    )
    api.apply(SECRETS if isinstance(values, Secret) else CONFIG_MAPS, manifest, dry_run=dry_run)
    return Effect.CHANGED if found else Effect.CREATED


def delete_secret(api: Api, team: str, name: str) -> None:
    if not (found := _own(api, values_manifest(Secret(name=name, team=team)))):
        raise refused(Cause.NOT_FOUND, f"there is no Secret {name} in team {team}")
    api.delete(*found)


def keys_in(api: Api, team: str, ref: ValuesRef) -> Collection[str] | None:
    found = api.get((SECRETS if ref.secret else CONFIG_MAPS).path(team, ref.secret or ref.config_map))
    return None if found is None else [*found.get("data", ()), *found.get("binaryData", ())]


def own_secrets(api: Api, team: str) -> Iterator[Secret]:
    """The Secrets that Orbit has applied, without their values."""
    for each in filter(sets.was_applied, api.list(SECRETS, team, f"!{LINKS_LABEL}", "type=Opaque")):
        (namespace, name), data = key_of(each), Contents(dict.fromkeys(each.get("data", ()), b""))
        yield Secret(name=name, team=namespace, data=data, sealed_by=WITHHELD)


def _own(api: Api, manifest: Json) -> sets.Found | None:
    if (found := sets.find(api, manifest)) and (owner := other_owner(found.live)):
        raise refused(Cause.CONFLICT, f"{found} belongs to {owner}")
    return found
