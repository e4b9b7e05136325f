"""Whether a cluster has the Secrets and ConfigMaps that some work names."""

from collections.abc import Collection, Iterable

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.external import ExternalClient
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Kind, Refused
from orbit_api.model.secrets import ValuesRef


def values_named_by(mission: Mission) -> list[ValuesRef]:
    """The Secret and ConfigMap references that the Mission cannot start without."""
    payloads = (each for module in mission.modules for each in module.all_payloads)
    return [ref for each in payloads for ref in (*each.env_from, *each.mounts) if not ref.optional]


def stored_keys(client: ClusterClient, team: str, ref: ValuesRef) -> Collection[str] | None:
    """The keys of a Secret or ConfigMap, or None if it is missing. If it is unreadable, assumes `ref.key` exists."""
    if isinstance(client, ExternalClient):
        try:
            return client.keys_in(team, ref)
        except Refused:
            return [ref.key] * bool(ref.key)
    snapshot = client.snapshot(Kind.SECRET if ref.secret else Kind.CONFIG_MAP, team=team)
    stored = {each.name: each.data for each in snapshot.secrets} | {
        each.name: each.data for each in snapshot.config_maps
    }
    return stored.get(ref.secret or ref.config_map)


def first_lack(client: ClusterClient, team: str, refs: Iterable[ValuesRef]) -> str:
    """Describes the first of `refs` that the cluster lacks. Empty if the cluster has them all."""
    for ref in refs:
        if (keys := stored_keys(client, team, ref)) is None or ref.key not in ("", *keys):
            what, advice = f"{ref} of team {team}", " (see `orbit secret set`)" * bool(ref.secret)
            return (f"it lacks {what}" if keys is None else f"its {what} has no key {ref.key}") + advice
    return ""
