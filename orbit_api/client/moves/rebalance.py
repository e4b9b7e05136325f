"""Moves waiting work between real clusters, as `orbit rebalance` does."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from orbit_api.client.connections.addresses import External, address_of
from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.move_site import Site
from orbit_api.client.login import login_name
from orbit_api.client.moves.locate import PAUSE_S
from orbit_api.client.moves.one_pass import Move, Rebalancer
from orbit_api.client.submit.dialer import Dialer, Tell
from orbit_api.client.submit.discovery import PROBE_TIMEOUT_S, Discovery
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.hints import Answer, Hint, Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.moves import Movable
from orbit_api.primitives.errors import OrbitError, Unreachable

_TIMEOUT_S = 10.0
_UNREPORTED_S = 30.0  # Longer than Slurm's reporter takes to see a new job.


class _RealFleet:
    """`known` has the addresses at which clusters answered just now, which may be newer than a handover's."""

    def __init__(self, stack: ExitStack, planes: Sequence[str], dialer: Dialer, known: Sequence[Endpoint]) -> None:
        self._stack = stack
        self._plane = stack.enter_context(dialer.fleet(*planes))
        self._dialer = dialer
        self._known = {each.name: (each.address,) for each in known if not each.external}
        self._sites: dict[tuple[str, ...], Site] = {}

    def hint(self, question: Question) -> Answer:
        return self._plane.hint(question)

    def teams_over_budget(self) -> set[str]:
        return {each.team for each in self._plane.consumption() if each.over_budget}

    def address_of(self, hint: Hint) -> str:
        return hint.address or self._addresses.get(hint.constellation, "")

    def site(self, name: str, addresses: tuple[str, ...]) -> Site:
        is_external = any(map(External.parse, addresses))
        key = addresses if is_external else (name,)
        if key not in self._sites:
            client = self._dialer.sibling(addresses if is_external else self._known.get(name, addresses), _TIMEOUT_S)
            found = self._stack.enter_context(client).status(timeout_s=PROBE_TIMEOUT_S).name
            if found != name and not is_external:
                raise Unreachable(name, f"{client.addresses[0]} is Constellation {found}")
            self._sites[key] = client.moves
        return self._sites[key]

    def pause(self) -> None:
        time.sleep(PAUSE_S)

    @cached_property
    def _addresses(self) -> dict[str, str]:
        members = self._plane.constellations(brief=True).constellations
        return {each.summary.name: address_of(each.summary) for each in members}


class Mover:
    """Runs rebalancing passes. With no plane, it only finishes moves that have begun."""

    def __init__(self, planes: Sequence[str], dialer: Dialer) -> None:
        self._planes = planes
        self._dialer = dialer
        self._sent: list[tuple[float, str, Mission]] = []

    def one_pass(self, discovery: Discovery, *, team: str = "", dry_run: bool = False) -> Iterator[Move]:
        """Makes one pass over the clusters that `discovery` finds."""
        listed = discovery.ask_all(lambda client: client.moves.movable(team))
        with ExitStack() as stack:
            fleet = _RealFleet(stack, self._planes, self._dialer, list(listed))
            waiting: dict[Site, Sequence[Movable]] = {}
            for endpoint in (each for each in listed if listed[each]):
                try:
                    waiting[fleet.site(endpoint.name, (endpoint.address,))] = listed[endpoint]
                except OrbitError as error:
                    discovery.tell(f"warning: {error}")
            yield from self._run(fleet, waiting, discovery.tell, dry_run=dry_run)

    def move_one(self, source: ClusterClient, key: MissionKey, tell: Tell) -> list[Move]:
        """Makes a pass for one Mission. Ask the source where the Mission is afterwards."""
        with ExitStack() as stack:
            fleet = _RealFleet(stack, self._planes, self._dialer, ())
            return list(self._run(fleet, {source.moves: source.moves.movable(*key)}, tell, dry_run=False))

    def _run(
        self, fleet: _RealFleet, waiting: dict[Site, Sequence[Movable]], tell: Tell, *, dry_run: bool
    ) -> Iterator[Move]:
        self._sent, unreported = [e for e in self._sent if e[0] > time.monotonic()], dict[str, list[Mission]]()
        for _, name, mission in self._sent:
            unreported.setdefault(name, []).append(mission)
        has_image = bool(self._dialer.default_image)
        rebalancer = Rebalancer(fleet, dry_run=dry_run, has_default_image=has_image, unreported=unreported)
        yield from rebalancer.run({site: list(map(_as_this_user, works)) for site, works in waiting.items()})
        self._sent += ((time.monotonic() + _UNREPORTED_S, *each) for each in rebalancer.sent)
        if error := rebalancer.plane_error:
            said = error if isinstance(error, Unreachable) else f"said: {error}"
            tell(f"warning: no move can begin, as the fleet plane {said}")


def _as_this_user(work: Movable) -> Movable:
    """Clears `is_own` for another login's work, since several people may share a team's certificate or be operators."""
    return work if work.admitted.submitted_by in ("", login_name()) else replace(work, is_own=False)
