"""Works out the variables and files that a capsule gets from its team's Secrets and ConfigMaps."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from constellation.core.ledger.records import StoredCapsule
from constellation.core.ledger.state import State
from orbit_api.model.job_options import PrivateEnvironment
from orbit_api.model.payload import Payload
from orbit_api.model.secrets import Contents, Provision, Secret, ValuesRef
from orbit_api.primitives import limits
from orbit_api.primitives.errors import OrbitError
from orbit_api.primitives.frozen import FrozenMap, Labels

_ENVIRONMENT = "private environment"  # No Secret can have this key.

Unseal = Callable[[Secret], Secret]
Lookup = Callable[[ValuesRef], Mapping[str, bytes]]


class NotProvided(OrbitError):
    """The capsule cannot start until someone stores or fixes a Secret or ConfigMap that it uses."""


def provisions_for(state: State, capsule: StoredCapsule, unseal: Unseal) -> list[Provision]:
    """Returns one Provision for each of the capsule's Payloads. Raises NotProvided."""
    size_bytes = 0

    def lookup(ref: ValuesRef) -> Mapping[str, bytes]:
        nonlocal size_bytes
        values = _values(state, capsule.team, ref, unseal)
        size_bytes += sum(len(key) + len(value) for key, value in values.items())
        if size_bytes > limits.PROVISION_BYTES:
            raise NotProvided(f"its Secrets and ConfigMaps come to more than {limits.PROVISION_BYTES:,} bytes")
        return values

    job = state.missions[capsule.mission_key].template.job
    inherited = unseal(as_secret(capsule.team, job.environment)).data[_ENVIRONMENT] if job and job.environment else b""
    provisions = [
        replace(_provision(each, lookup), inherited=inherited) for each in state.module_of(capsule).all_payloads
    ]
    if size_bytes + len(inherited) * len(provisions) > limits.PROVISION_BYTES:
        raise NotProvided(f"its environments and Secrets come to more than {limits.PROVISION_BYTES:,} bytes")
    return provisions


def as_secret(team: str, environment: PrivateEnvironment) -> Secret:
    """The form in which a private environment is sealed and opened."""
    data = Contents({_ENVIRONMENT: environment.data})
    return Secret(name=_ENVIRONMENT, team=team, data=data, sealed_by=environment.sealed_by)


def as_environment(secret: Secret) -> PrivateEnvironment:
    return PrivateEnvironment(data=secret.data[_ENVIRONMENT], sealed_by=secret.sealed_by)


def _provision(payload: Payload, lookup: Lookup) -> Provision:
    """Builds a Payload's variables and files. As in Kubernetes, a single named key overrides a whole Secret's."""
    env = {}
    for source in sorted(payload.env_from, key=lambda each: bool(each.key)):
        for key, value in lookup(source).items():
            name = source.name or key if source.key else source.name + key
            if source.key or name not in payload.env:
                env[name] = _as_text(value, f"the key {key} of {source}")
    files = {
        each.path if each.key else f"{each.path}/{key}": value
        for each in payload.mounts
        for key, value in lookup(each).items()
    }
    return Provision(env=Labels(env), files=FrozenMap(files))


def _values(state: State, team: str, ref: ValuesRef, unseal: Unseal) -> Mapping[str, bytes]:
    secret = state.secrets.get(team, {}).get(ref.secret)
    found = unseal(secret) if secret else state.config_maps.get(team, {}).get(ref.config_map)
    if found and (not ref.key or ref.key in found.data):
        return {ref.key: found.data[ref.key]} if ref.key else found.data
    if ref.optional:
        return {}
    raise NotProvided(f"{ref} has no key {ref.key}" if found else f"there is no {ref} in team {team}")


def _as_text(value: bytes, what: str) -> str:
    with suppress(UnicodeDecodeError):
        if b"\0" not in value:
            return value.decode()
    raise NotProvided(f"{what} is not text, so it cannot be a variable")
