"""Moves waiting work between real Constellations, as `orbit rebalance` does."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.moves import MovesClient
from orbit_api.client.moves.handover import Site
from orbit_api.client.moves.one_pass import Move, Rebalancer
from orbit_api.client.submit.dialer import Dialer, Tell
from orbit_api.client.submit.discovery import PROBE_TIMEOUT_S, Discovery
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.hints import Answer, Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.moves import Movable
from orbit_api.primitives.errors import OrbitError, Unreachable

_TIMEOUT_S = 10.0


class _RealFleet:
    """`known` has the addresses at which Constellations answered just now, which may be newer than a handover's."""

    def __init__(self, stack: ExitStack, planes: Sequence[str], dialer: Dialer, known: Sequence[Endpoint]) -> None:
        self._stack = stack
        self._plane = stack.enter_context(dialer.fleet(*planes))
        self._dialer = dialer
        self._known = {each.name: (each.address,) for each in known}
        self._sites: dict[str, MovesClient] = {}

    def hint(self, question: Question) -> Answer:
        return self._plane.hint(question)

    def teams_over_budget(self) -> set[str]:
        return {each.team for each in self._plane.consumption() if each.over_budget}

    def site(self, name: str, addresses: tuple[str, ...]) -> MovesClient:
        if name not in self._sites:
            client = self._dialer.constellation(*self._known.get(name, addresses), timeout_s=_TIMEOUT_S)
            if (found := self._stack.enter_context(client).status(timeout_s=PROBE_TIMEOUT_S).name) != name:
                raise Unreachable(name, f"{client.addresses[0]} is Constellation {found}")
            self._sites[name] = client.moves
        return self._sites[name]


def rebalance(discovery: Discovery, planes: Sequence[str], *, team: str = "", dry_run: bool = False) -> Iterator[Move]:
    """One pass over the Constellations that it discovers. With no plane, it only finishes moves that have begun."""
    listed = discovery.ask_each(lambda client: client.moves.movable(team))
    with ExitStack() as stack:
        fleet = _RealFleet(stack, planes, discovery.dialer, list(listed))
        waiting: dict[Site, list[Movable]] = {}
        for endpoint in (each for each in listed if listed[each]):
            try:
                waiting[fleet.site(endpoint.name, ())] = listed[endpoint]
            except OrbitError as error:
                discovery.tell(f"warning: {error}")
        yield from (rebalancer := Rebalancer(fleet, dry_run=dry_run)).run(waiting)
        _tell_of_plane(rebalancer, discovery.tell)


def move_one(source: ConstellationClient, key: MissionKey, planes: Sequence[str], dialer: Dialer, tell: Tell) -> None:
    """The same for one Mission. Where it is afterwards, its source says."""
    with ExitStack() as stack:
        rebalancer = Rebalancer(_RealFleet(stack, planes, dialer, ()))
        list(rebalancer.run({source.moves: source.moves.movable(*key)}))
        _tell_of_plane(rebalancer, tell)


def _tell_of_plane(rebalancer: Rebalancer, tell: Tell) -> None:
    if error := rebalancer.plane_error:
        tell(f"warning: no move can begin, as the fleet plane {'said: ' * (not isinstance(error, Unreachable))}{error}")
