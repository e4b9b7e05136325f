"""Waits for Missions to end, through outages of their Constellations."""

import math
import time
from collections.abc import Iterator, Mapping

from orbit_api.client.jobs.mission_reader import CAPSULES_READ_PER_S, MissionReader
from orbit_api.client.submit.dialer import Tell
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_even_if_expired
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Ref
from orbit_api.model.status import MissionStatus
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import OrbitError, Overloaded, Unreachable

_MISSIONS_SEEN_PER_S = 100


class WhereaboutsUnknown(OrbitError):
    """No cluster that answered has the Mission, and some did not answer."""


def find_patiently(discovery: Discovery, ref: Ref, give_up_s: float) -> Endpoint:
    """Finds a Mission's cluster. Retries until the monotonic time `give_up_s` while some cluster does not answer."""
    while True:
        try:
            return find_even_if_expired(discovery, ref)
        except OrbitError as error:
            if not discovery.silent and not isinstance(error, Unreachable):
                raise
            if time.monotonic() >= give_up_s:
                raise WhereaboutsUnknown(str(error)) from None
            discovery.tell(f"{error}; looking again")
        time.sleep(min(1.0, max(give_up_s - time.monotonic(), 0)))


def as_they_end(
    readers: Mapping[MissionKey, MissionReader], timeout_s: float | None, tell: Tell
) -> Iterator[tuple[MissionKey, MissionStatus | None]]:
    """Yields each Mission when it ends, with None as its status if it was deleted. Stops silently at the timeout."""
    left, backoff = dict(readers), Backoff(0.05, 1.0, factor=1.5)
    give_up_s = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    while True:
        cost_s = len(left) / _MISSIONS_SEEN_PER_S
        for key, reader in list(left.items()):
            try:
                status = reader.status()
            except (Unreachable, Overloaded) as error:
                tell(f"{error}; the work goes on, and this waits for it")
                if time.monotonic() >= give_up_s:
                    return
                continue
            if status is None or status.has_ended:
                del left[key]
                yield key, status
            else:
                cost_s += len(status.capsules) / CAPSULES_READ_PER_S
                if status.admitted.mission.schedule:
                    tell(f"Mission {key} has a schedule, so it ends only if it is cancelled")
        if not left or (left_s := give_up_s - time.monotonic()) <= 0:
            return
        time.sleep(min(max(backoff.next_s(), cost_s), left_s))
