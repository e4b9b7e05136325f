"""The order in which one Mission tries clusters.

First come the hint and its alternatives, then every other known Constellation, each only if the Mission fits there now.
Last, the Mission queues in the cluster with the shortest likely wait, among those that had no room yet. Each
Constellation checks the plane's hint itself, so a wrong plane costs only time.

Kubernetes and Slurm cannot say whether work fits now. They are tried on a hint, and otherwise as places to queue. For
queueing they rank last, unless the plane says that they have nodes that could hold the work.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from orbit_api.client.submit.dialer import Tell
from orbit_api.client.submit.discovery import merged
from orbit_api.client.submit.pool import Connections
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.hints import Answer, Hint
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Cause, Refusal
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Status
from orbit_api.model.reports import RETIRED, Health
from orbit_api.rules.constraints import Requirement
from orbit_api.rules.resources import CPU, GPU, MEMORY, highest_share
from orbit_api.rules.selectors import Selector
from orbit_api.rules.waits import likely_wait_s

_MOST_TRIED = 64


class Attempt(NamedTuple):
    endpoint: Endpoint
    only_if_fits: bool
    hinted: bool


class Destinations(NamedTuple):
    """What all routes of one submission share."""

    connections: Connections
    named: Sequence[Endpoint]
    seen: Sequence[Endpoint]
    selector: Selector
    prefer: Sequence[Requirement]
    may_queue: bool
    awaits_image_agent: bool
    tell: Tell


class Route:
    """One Mission's sequence of attempts. `why_not` returns why a cluster is ruled out for this Mission, if it is."""

    def __init__(
        self, destinations: Destinations, mission: Mission, answer: Answer | None, why_not: Callable[[Endpoint], str]
    ) -> None:
        self._why_not = why_not
        self._likely_wait_s = partial(likely_wait_s, asked=mission.total, movable=mission.movable)
        self._needs_images = any(module.names_images for module in mission.modules)
        self._destinations = destinations
        self._not_now: list[Endpoint] = []
        self._visited: set[str] = set()
        self._degraded: dict[Endpoint, str] = {}
        named = (answer.hint, *answer.alternatives, *answer.queues) if answer else ()
        self._could_hold = {hint.constellation for hint in named if hint}  # According to the plane.
        self.setbacks: dict[Endpoint, str] = {}
        self.over_quota: set[Endpoint] = set()
        self.refusals: list[Refusal] = []
        self.attempts = self._attempts(answer)

    def refused(self, endpoint: Endpoint, refusal: Refusal) -> None:
        self.setbacks[endpoint] = refusal.message
        if endpoint.external:
            self._destinations.tell(f"passing over {endpoint}: {refusal.message}")
        self.refusals.append(refusal)
        if refusal.cause is Cause.OVER_QUOTA:
            self.over_quota.add(endpoint)
        elif refusal.cause is Cause.NO_ROOM and (
            self._destinations.awaits_image_agent or refusal.reason_code is not Reason.NO_IMAGE_AGENT
        ):
            self._not_now.append(endpoint)

    def _attempts(self, answer: Answer | None) -> Iterator[Attempt]:
        destinations = self._destinations
        for hint in (answer.hint, *answer.alternatives[:3]) if answer and answer.hint else ():
            if endpoint := self._usable(self._endpoint_of(hint), hinted=True):
                yield Attempt(endpoint, only_if_fits=True, hinted=True)
        if answer:
            why = "no hinted Constellation took it" if answer.hint else answer.short_of_quota or _why_none(answer)
            destinations.tell(f"no usable hint: {why}; trying Constellations directly")

        queues = [self._endpoint_of(hint) for hint in answer.queues[:3]] if answer else []
        others = merged(destinations.named, (endpoint for endpoint in queues if endpoint.address), destinations.seen)[
            :_MOST_TRIED
        ]
        destinations.connections.probe(others)
        others[len(destinations.named) :] = sorted(others[len(destinations.named) :], key=self._utilisation)
        others.sort(key=self._unmet_preferences)
        for other in others:
            if (endpoint := self._usable(other, hinted=False)) and endpoint.external:
                self._not_now.append(endpoint)
            elif endpoint:
                yield Attempt(endpoint, only_if_fits=True, hinted=False)
        for endpoint in sorted(self._not_now, key=self._queue_rank) if destinations.may_queue else ():
            if isinstance(destinations.connections.status(endpoint), Status):
                if self._is_a_guess(endpoint) and (answer or self._not_now[1:]):
                    destinations.tell(f"warning: it is not known whether {endpoint} has nodes that could ever hold it")
                yield Attempt(endpoint, only_if_fits=False, hinted=False)
        yield from self._through_an_outage()

    def _through_an_outage(self) -> Iterator[Attempt]:
        """Attempts for the degraded clusters that the user named, which are used if no other cluster took the work."""
        for endpoint, why in self._degraded.items():
            self._destinations.tell(f"{endpoint} {why}, so work may have to wait there")
            if not endpoint.external:
                yield Attempt(endpoint, only_if_fits=True, hinted=False)
            if endpoint.external or endpoint in self._not_now:
                yield Attempt(endpoint, only_if_fits=False, hinted=False)

    def _endpoint_of(self, hint: Hint) -> Endpoint:
        known = (endpoint.address for endpoint in self._destinations.seen if endpoint.name == hint.constellation)
        return Endpoint(hint.constellation, hint.address or next(known, ""))

    def _usable(self, endpoint: Endpoint, *, hinted: bool) -> Endpoint | None:
        """The endpoint with the name that the cluster reports, or None if it is not worth trying."""
        if why := self._why_not(endpoint):
            name = status.name if isinstance(status := self._destinations.connections.status(endpoint), Status) else ""
            self.setbacks[endpoint._replace(name=endpoint.name or name)] = why
            return None
        # A remembered name may be out of date, or from a wrong plane, so accept whichever cluster is at the address.
        status = self._destinations.connections.status(endpoint if hinted else endpoint._replace(name=""))
        if isinstance(status, str):
            problem = status
        elif status.id in self._visited:
            return None
        elif not self._destinations.selector.match(status.labels):
            is_known = self._destinations.connections.knows_labels(endpoint, status)
            self.setbacks[endpoint] = f"its labels {'do not match' if is_known else 'are not known, for'} the selector"
            return None
        elif endpoint.external and not self._destinations.may_queue:
            self._visited.add(status.id)
            problem = "cannot promise to start work at once, as --now asks"
        elif status.health is not Health.HEALTHY and self._may_wait_out(endpoint, status):
            self._visited.add(status.id)
            self._degraded[Endpoint(status.name, endpoint.address)] = f"is {status.health} ({status.health_reason})"
            return None
        elif status.health is not Health.HEALTHY:
            problem = f"is {status.health} ({status.health_reason})"
        else:
            self._visited.add(status.id)
            return Endpoint(status.name, endpoint.address)
        self.setbacks[endpoint] = problem
        self._destinations.tell(f"passing over {endpoint}, which {problem}")
        return None

    def _may_wait_out(self, endpoint: Endpoint, status: Status) -> bool:
        is_named = any(each.address == endpoint.address for each in self._destinations.named)
        return is_named and self._destinations.may_queue and status.health_reason != RETIRED

    def _utilisation(self, endpoint: Endpoint) -> float:
        status = self._destinations.connections.status(endpoint._replace(name=""))
        return highest_share(status.used, status.capacity, (CPU, MEMORY, GPU)) if isinstance(status, Status) else 2

    def _unmet_preferences(self, endpoint: Endpoint) -> list[bool]:
        status = self._destinations.connections.status(endpoint._replace(name=""))
        return [not (isinstance(status, Status) and each.met_by(status.labels)) for each in self._destinations.prefer]

    def _is_a_guess(self, endpoint: Endpoint) -> bool:
        """Whether it is unknown if the cluster could ever hold the work.

        A Constellation checks this before "not now".
        """
        return bool(endpoint.external) and endpoint.name not in self._could_hold

    def _queue_rank(self, endpoint: Endpoint) -> tuple[bool, bool, float]:
        """A sort key for queueing.

        Work with an image could wait for ever where no agent runs images, so those rank last.
        """
        status = self._destinations.connections.status(endpoint)
        if not isinstance(status, Status):
            return True, True, float("inf")
        lacks_images = self._needs_images and status.agents > status.image_agents == 0
        return lacks_images, self._is_a_guess(endpoint), self._likely_wait_s(status)


def _why_none(answer: Answer) -> str:
    return (
        "no cluster that the plane lists matches the selector"
        if answer.matches_no_cluster
        else "the fleet plane sees no room"
    )
