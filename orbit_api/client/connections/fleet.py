"""The client of the fleet plane."""

from collections.abc import Callable, Iterator
from os import PathLike
from typing import Any, Self, TypeVar

from orbit_api import wire
from orbit_api.model.hints import Answer, Question
from orbit_api.model.reports import Consumption, Member, Roster, Summary, TeamConsumption
from orbit_api.net.channel import close_channel, open_channel
from orbit_api.net.protocol import versioned
from orbit_api.net.status import calling
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives import limits
from orbit_api.primitives.address import DEFAULT_FLEET, parse_address
from orbit_api.primitives.errors import InvalidInput, OrbitError, Unreachable
from orbit_api.v1 import fleet_pb2 as pb
from orbit_api.v1.fleet_pb2_grpc import FleetPlaneStub

T = TypeVar("T")
_MOST_PAGES = limits.CONSTELLATIONS // 10


class FleetClient:
    """Asks one or more planes of the same fleet.

    Planes share nothing, so the client stays with one, which then knows all of its intents, and moves
    to the next only when that one fails. Each plane gets `timeout_s` to answer. `certs` is a folder, for TLS.
    """

    def __init__(self, *addresses: str, timeout_s: float = 1.0, certs: str | PathLike[str] | None = None) -> None:
        self.addresses = tuple(dict.fromkeys(map(parse_address, addresses or (DEFAULT_FLEET,))))
        self._timeout_s = timeout_s
        self._certs = Certs(certs) if certs else None
        self._channels = [open_channel(address, self._certs) for address in self.addresses]
        self._stubs = [versioned(FleetPlaneStub(channel)) for channel in self._channels]
        self._current = 0

    def hint(self, question: Question) -> Answer:
        request = wire.encode(question, pb.PlacementHintRequest)

        def ask(stub: FleetPlaneStub) -> Answer:
            return wire.decode(Answer, stub.PlacementHint(request, timeout=self._timeout_s))

        answer = self._ask(ask)
        # This plane has just started, so ask the others.
        for _ in self.addresses[1:] if answer.knows_no_cluster else ():
            self._current = (self._current + 1) % len(self.addresses)
            if not (answer := self._ask(ask)).knows_no_cluster:
                break
        return answer

    def constellations(self, *, brief: bool = False) -> Roster:
        """`brief` leaves out shapes, node classes, quotas and intents."""

        def read(stub: FleetPlaneStub) -> Roster:
            pages = list(self._pages(stub.ListConstellations, pb.ListConstellationsRequest(brief=brief)))
            members = (each for page in pages for each in page.constellations)
            return Roster(
                constellations=wire.decode_all(Member, members, "constellations"),
                warming_up=pages[0].warming_up,
                version=pages[0].version,
                missing=tuple(pages[0].missing),
            )

        return self._ask(read)

    def consumption(self, team: str = "", *, with_idle: bool = False) -> tuple[TeamConsumption, ...]:
        def read(stub: FleetPlaneStub) -> tuple[TeamConsumption, ...]:
            pages = self._pages(stub.GetConsumption, pb.GetConsumptionRequest(team=team, with_idle=with_idle))
            return wire.decode_all(TeamConsumption, (each for page in pages for each in page.teams), "teams")

        return self._ask(read)

    def register(self, summary: Summary) -> None:
        """Reports a summary for a cluster of your own. To reach several planes, use a client for each."""
        request = pb.RegisterRequest(summary=wire.encode(summary, pb.Summary))
        self._ask(lambda stub: stub.Register(request, timeout=self._timeout_s))

    def record_consumption(self, consumption: Consumption) -> None:
        request = wire.encode(consumption, pb.RecordConsumptionRequest)
        self._ask(lambda stub: stub.RecordConsumption(request, timeout=self._timeout_s))

    def close(self) -> None:
        for channel in self._channels:
            close_channel(channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, call: Callable[[FleetPlaneStub], T]) -> T:
        failures: list[OrbitError] = []
        for _ in self.addresses:
            try:
                with calling(self.addresses[self._current]):
                    return call(self._stubs[self._current])
            except OrbitError as error:
                failures.append(error)
                # Reopen the channel, which keeps the certificates that it was opened with.
                if self._certs and isinstance(error, Unreachable):
                    self._channels[self._current] = open_channel(self.addresses[self._current], self._certs)
                    self._stubs[self._current] = versioned(FleetPlaneStub(self._channels[self._current]))
                self._current = (self._current + 1) % len(self.addresses)
        silent = [failure for failure in failures if isinstance(failure, Unreachable)]
        if len(silent) < len(failures):
            raise next(failure for failure in failures if failure not in silent)
        causes = dict.fromkeys(failure.cause for failure in silent)
        raise Unreachable(", ".join(failure.address for failure in silent), "; ".join(causes))

    def _pages(self, method: Callable[..., Any], request: Any) -> Iterator[Any]:
        for _ in range(_MOST_PAGES):
            page = method(request, timeout=self._timeout_s)
            yield page
            if not page.next_page_token:
                return
            if page.next_page_token <= request.page_token:
                break
            request.page_token = page.next_page_token
        raise InvalidInput("the list does not end")
