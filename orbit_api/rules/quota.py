"""Quota keys, and what work is charged under them."""

from collections.abc import Mapping

from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.resources import CPU, GPU, LIMITS, MEMORY, PODS, STORAGE, Resources, Unit

MISSIONS = "missions"
REQUESTS = "requests."

_COUNTS = {PODS: PODS, "count/pods": PODS, MISSIONS: MISSIONS, "count/missions": MISSIONS}
# Kubernetes charges `storage` to volume claims, which Orbit does not have.
_NOT_RESOURCES = (PODS, "storage")


class QuotaAmounts(Resources):
    """Amounts by quota key: `requests.cpu` (or `cpu`), `limits.memory`, `pods`, `missions`."""

    __slots__ = ()

    @classmethod
    def canonical_name(cls, name: str) -> str:
        if name in _COUNTS:
            return _COUNTS[name]
        for prefix in (REQUESTS, LIMITS):
            if name.startswith(prefix) and name.removeprefix(prefix) not in _NOT_RESOURCES:
                return prefix + Resources.canonical_name(name.removeprefix(prefix))
        if name in (CPU, MEMORY, STORAGE, GPU, "nvidia.com/gpu") or name.startswith("hugepages-"):
            return REQUESTS + Resources.canonical_name(name)
        raise InvalidInput(
            f"Orbit does not enforce a quota on {quoted(name)}; "
            "it enforces requests.RESOURCE, limits.RESOURCE, pods and missions"
        )

    @classmethod
    def unit(cls, name: str) -> Unit:
        return Resources.unit(name.removeprefix(REQUESTS))


@bounded_cache(8192)
def charge(requests: Resources, limits: Resources) -> QuotaAmounts:
    """What one unfinished capsule is charged against a quota."""
    return QuotaAmounts(
        {REQUESTS + name: amount for name, amount in requests.items()}
        | {LIMITS + name: amount for name, amount in limits.items()}
        | {PODS: 1}
    )


def requested(charged: Mapping[str, int]) -> Resources:
    """The requests and pod slots within a charge."""
    kept = {key.removeprefix(REQUESTS): n for key, n in charged.items() if key.startswith(REQUESTS) or key == PODS}
    return Resources.total([kept])


def beyond_requests(charged: Mapping[str, int]) -> Resources:
    """The rest of a charge: its limits and Missions, under their quota keys."""
    return Resources.total([{key: n for key, n in charged.items() if key.startswith(LIMITS) or key == MISSIONS}])


def exceeded(growth: Mapping[str, int], remaining: Mapping[str, int]) -> list[str]:
    """The quota keys that block a change. Only growth is blocked, so a team above its quota can shrink."""
    return [key for key, left in remaining.items() if growth.get(key, 0) > max(left, 0)]
