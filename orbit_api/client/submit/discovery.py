"""Finds the clusters of a fleet, with its plane or without, and asks each of them itself."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from orbit_api.client.connections.addresses import address_of
from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.external import NoAccess
from orbit_api.client.submit.dialer import Dialer, Tell
from orbit_api.client.submit.state.store import ClientState, ClientStateError, Endpoint
from orbit_api.model.reports import Roster
from orbit_api.primitives.address import DEFAULT_CONSTELLATION
from orbit_api.primitives.errors import OrbitError, Unreachable
from orbit_api.primitives.frozen import Labels

T = TypeVar("T")
C = TypeVar("C", bound=ClusterClient)
PROBE_TIMEOUT_S = 2.0
_AT_ONCE = 32


def endpoints_in(roster: Roster) -> list[Endpoint]:
    summaries = [member.summary for member in roster.constellations]
    return [Endpoint(each.name, at) for each in summaries for at in (address_of(each), *each.standbys) if at]


def labels_in(roster: Roster) -> dict[str, Labels]:
    """The labels of Kubernetes and Slurm clusters, by id. Unlike a Constellation, those cannot be asked for them."""
    summaries = (member.summary for member in roster.constellations)
    return {each.id: each.labels for each in summaries if Endpoint(each.name, address_of(each)).external}


def merged(*lists: Iterable[Endpoint]) -> list[Endpoint]:
    """Joins the lists, keeping only the first endpoint with each address."""
    by_address: dict[str, Endpoint] = {}
    for endpoints in lists:
        for endpoint in endpoints:
            by_address.setdefault(endpoint.address, endpoint)
    return list(by_address.values())


def in_parallel(ask: Callable[[Endpoint], T], endpoints: Sequence[Endpoint]) -> list[T | OrbitError]:
    def attempt(endpoint: Endpoint) -> T | OrbitError:
        try:
            return ask(endpoint)
        except OrbitError as error:
            return error

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(attempt, endpoints))


class NoConstellation(OrbitError):
    """There is no Constellation to ask."""


class Discovery:
    """The clusters at the named addresses, and the clusters of the fleet whose planes are given.

    After each question, `silent` has the clusters that did not answer. `left_out` also has the clusters that were not
    asked, because the user has no access or they take no work from Orbit.
    """

    def __init__(
        self, planes: Sequence[str], named: Sequence[str], state_dir: Path | None, dialer: Dialer, tell: Tell
    ) -> None:
        self.planes = planes
        self.state_dir = state_dir
        self.silent: list[Endpoint] = []
        self.left_out: list[Endpoint] = []
        self.named = named
        self.dialer = dialer
        self.tell = tell

    def ask_each(self, question: Callable[[ConstellationClient], T]) -> dict[Endpoint, T]:
        """Asks each Constellation. Warns of each that does not answer, and raises only if none answers."""
        return self._ask(question, self.dialer.constellation, with_external=False)

    def ask_all(self, question: Callable[[ClusterClient], T]) -> dict[Endpoint, T]:
        """Like `ask_each`, but also asks the Kubernetes and Slurm clusters that accept work."""
        return self._ask(question, self.dialer.cluster, with_external=True)

    def _ask(self, question: Callable[[C], T], dial: Callable[[str], C], *, with_external: bool) -> dict[Endpoint, T]:
        roster, self.silent = self._roster(), []
        members = [each.summary for each in roster.constellations] if roster else []
        listed = endpoints_in(roster) if roster else []
        named = [Endpoint("", each) for each in self.named or ([] if self.planes else [DEFAULT_CONSTELLATION])]
        known = merged(listed, self.remember(listed), named)
        endpoints = [each for each in known if with_external or not each.external]
        if not endpoints and not roster:
            why = "this works only in a Constellation" if known else "no Constellation is remembered for this plane"
            raise NoConstellation(f"{why}; name one with --constellation")

        answers, failures, spare = _ask_once_each(dial, question, endpoints)
        unlisted = (each for each in members if not address_of(each) and all(at.name != each.name for at in answers))
        self.left_out = [Endpoint(each.name, "") for each in unlisted]
        if not self.planes and len(failures) == len(endpoints) == 1:
            raise next(iter(failures.values()))
        for endpoint, error in failures.items():
            if all(endpoint.name != each.name for each in answers) and endpoint.address not in spare:
                self.left_out.append(endpoint)
                self.tell(f"warning: {endpoint} {trouble_with(error)}")
                self.silent += [endpoint] * (not isinstance(error, NoAccess))
        if roster and not roster.warming_up:
            self.remember([], gone=[endpoint for endpoint in failures if endpoint not in listed])
        if self.silent and not answers:
            raise OrbitError("no Constellation answered")
        return answers

    def _roster(self) -> Roster | None:
        if not self.planes:
            return None
        try:
            with self.dialer.fleet(*self.planes) as fleet:
                return fleet.constellations(brief=True)
        except OrbitError as error:
            said = error if isinstance(error, Unreachable) else f"said: {error}"
            self.tell(f"warning: the fleet plane {said}; asking the Constellations that were last seen")
            return None

    def remember(self, seen: Sequence[Endpoint], gone: Sequence[Endpoint] = ()) -> list[Endpoint]:
        """Adds `seen` to the saved clusters, drops `gone`, and returns all. A new or wrong plane thus removes none."""
        if not self.planes:
            return []
        try:
            with closing(ClientState(self.state_dir, self.planes)) as state:
                state.remember(seen, gone)
                return state.endpoints()
        except ClientStateError as error:
            self.tell(f"warning: {error}")
            return []


def trouble_with(error: OrbitError) -> str:
    """Describes an error in words that follow a cluster's name, such as "did not answer: ..."."""
    if isinstance(error, Unreachable):
        return f"did not answer: {error.cause}"
    return f"is out of reach: {error}" if isinstance(error, NoAccess) else f"said: {error}"


def _ask_once_each(
    dial: Callable[[str], C], question: Callable[[C], T], endpoints: Sequence[Endpoint]
) -> tuple[dict[Endpoint, T], dict[Endpoint, OrbitError], set[str]]:
    """Asks each cluster once, even if several addresses lead to it. Its answer is keyed by its first endpoint.

    Returns the answers, the failures, and the other addresses of the clusters that were reached.
    """
    spare: set[str] = set()
    askers: dict[str, Endpoint] = {}
    names: dict[Endpoint, tuple[str, str]] = {}

    def ask(endpoint: Endpoint) -> dict[str, T]:
        with dial(endpoint.address) as client:
            status = client.status(timeout_s=None if len(endpoints) == 1 else PROBE_TIMEOUT_S)
            identity = status.id if endpoint.external else f"{status.name}/{status.id}"
            names[endpoint] = identity, status.name
            spare.update(status.standbys, status.absent_standbys)
            return {identity: question(client)} if askers.setdefault(identity, endpoint) is endpoint else {}

    results = dict(zip(endpoints, in_parallel(ask, endpoints), strict=True))
    firsts = {names[each][0]: Endpoint(names[each][1], each.address) for each in endpoints[::-1] if each in names}
    answers = {
        firsts[key]: answer for each in results.values() if isinstance(each, dict) for key, answer in each.items()
    }
    return answers, {endpoint: each for endpoint, each in results.items() if isinstance(each, OrbitError)}, spare
