"""A capsule's effective requests and limits, and its QoS class, as Kubernetes works them out."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.resources import CPU, MEMORY, Resources, add_to


class Qos(StrEnum):
    GUARANTEED = "Guaranteed"
    BURSTABLE = "Burstable"
    BEST_EFFORT = "BestEffort"


def check_within_limits(requests: Resources, limits: Resources) -> None:
    for name, request in requests.items():
        if request > limits.get(name, request):
            asked, limit = requests.spelled()[name], limits.spelled()[name]
            raise InvalidInput(f"the request, {asked}, is above the limit, {limit}", "requests", name)


def filled(requests: Resources, limits: Resources) -> Resources:
    """The requests, where each missing request defaults to its limit. A request of 0 is not missing."""
    return Resources(limits | requests) if limits else requests


def peak(main: Iterable[Resources], init: Iterable[tuple[Resources, bool]]) -> dict[str, int]:
    """The most that a capsule holds at any time. `init` is (amounts, is a sidecar), in starting order."""
    running: dict[str, int] = {}
    stages = []
    for amounts, sidecar in init:
        stage = dict(running)
        add_to(stage, amounts)
        stages.append(stage)
        if sidecar:
            running = dict(stage)
    for amounts in main:
        add_to(running, amounts)
    for stage in stages:
        running |= {name: amount for name, amount in stage.items() if amount > running.get(name, 0)}
    return running


def qos_class(parts: Sequence[tuple[Resources, Resources]]) -> Qos:
    """The class of a capsule whose parts have these (requests, limits). A zero counts as unset."""
    pairs = [(requests.get(name, 0), limits.get(name, 0)) for requests, limits in parts for name in (CPU, MEMORY)]
    if not any(request or limit for request, limit in pairs):
        return Qos.BEST_EFFORT
    return Qos.GUARANTEED if all(request == limit != 0 for request, limit in pairs) else Qos.BURSTABLE
