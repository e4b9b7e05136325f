"""Finds which of a Constellation's processes leads, and sends calls there."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.message import Message

from orbit_api import wire
from orbit_api.model.proposals import Outcome, Refused
from orbit_api.net.channel import close_channel, open_channel
from orbit_api.net.job_access import TOKEN_KEY, JobAccess
from orbit_api.net.protocol import versioned
from orbit_api.net.status import calling, error_of
from orbit_api.net.tls.certs import Certs, Pems
from orbit_api.net.tls.renewal import request_if_due, take_renewal
from orbit_api.primitives import limits
from orbit_api.primitives.address import THIS_JOB
from orbit_api.primitives.errors import InvalidInput, NotLeader, OrbitError, Unreachable
from orbit_api.v1.capsules_pb2_grpc import CapsulesStub
from orbit_api.v1.constellation_pb2 import GetStatusRequest
from orbit_api.v1.constellation_pb2_grpc import ConstellationStub
from orbit_api.v1.enrolment_pb2_grpc import EnrolmentStub
from orbit_api.v1.history_pb2_grpc import HistoryStub
from orbit_api.v1.jobs_pb2_grpc import JobsStub
from orbit_api.v1.moves_pb2_grpc import MovesStub
from orbit_api.v1.services_pb2_grpc import ServicesStub

T = TypeVar("T")
_ASK_AGAIN_S = 0.2
_LONG_LIST_PATIENCE = 10
_LOOK_AT_CERTS_EVERY_S, _RENEW_PATIENCE_S = 60.0, 2.0


class _Stub(ConstellationStub, CapsulesStub, EnrolmentStub, HistoryStub, JobsStub, MovesStub, ServicesStub):
    def __init__(self, channel: grpc.Channel) -> None:
        ConstellationStub.__init__(self, channel)
        CapsulesStub.__init__(self, channel)
        EnrolmentStub.__init__(self, channel)
        HistoryStub.__init__(self, channel)
        JobsStub.__init__(self, channel)
        MovesStub.__init__(self, channel)
        ServicesStub.__init__(self, channel)


class _Link(NamedTuple):
    channel: grpc.Channel
    stub: _Stub
    pems: Pems | None


class LeaderFinder:
    """A call is retried only after a standby has rejected it, so no call takes effect twice."""

    def __init__(self, addresses: Sequence[str], certs: Certs | None, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._given = addresses
        self._known = dict.fromkeys(addresses)
        self._certs = certs
        self._links: dict[str, _Link] = {}
        self._replaced: dict[str, _Link] = {}
        self._leader = "" if addresses[1:] else addresses[0]
        self._name = ""
        self._finding = threading.Lock()
        self._looked_at_certs_s = -math.inf

    def ask(self, method: str, request: Message, timeout_s: float = 0.0) -> Any:
        return self.call(lambda stub: getattr(stub, method)(request, timeout=timeout_s or self.timeout_s))

    def change(self, method: str, request: Message) -> Outcome:
        """Makes a call that changes the ledger. Raises Refused if its outcome is a refusal."""
        outcome = self.call(
            lambda stub: wire.decode(Outcome, getattr(stub, method)(request, timeout=self.timeout_s).outcome)
        )
        if outcome.refusal:
            raise Refused(outcome.refusal)
        return outcome

    def collect(self, method: str, request: Message, field: str, kind: type[T], *, is_long: bool = False) -> list[T]:
        """Makes a streaming call, and returns the items in `field` of all its pages."""

        def read(stub: Any) -> list[T]:
            pages = getattr(stub, method)(request, timeout=self.timeout_s * (_LONG_LIST_PATIENCE if is_long else 1))
            return list(wire.decode_each(kind, (each for page in pages for each in getattr(page, field)), field))

        return self.call(read)

    def call(self, use: Callable[[Any], T], patience_s: float = 0.0) -> T:
        deadline_s = time.monotonic() + (patience_s or self.timeout_s)
        while True:
            with self._finding:
                address = self._leader = self._leader or self._find(deadline_s)
            try:
                with calling(address):
                    result = use(self._link(address).stub)
                self._renew_if_due(address)
                return result
            except NotLeader as error:
                self._leader = ""
                self.learn([error.leader])
            except Unreachable:
                self._leader = address if len(self._known) == 1 else ""
                self._take_new_certs(address)
                raise

    def learn(self, addresses: Iterable[str], name: str = "") -> None:
        """Remembers more addresses.

        Once `name` is known, an address that now serves another Constellation is not used.
        """
        self._name = self._name or name
        self._known |= dict.fromkeys(filter(None, () if THIS_JOB in self._given else addresses))
        for address in [each for each in self._known if each not in self._given][: -limits.PROCESSES]:
            del self._known[address]

    def close(self) -> None:
        for link in (*self._links.values(), *self._replaced.values()):
            close_channel(link.channel)

    def _find(self, deadline_s: float) -> str:
        """Finds the leader.

        Asks all addresses at once, so a hung process delays nothing. Waits for a standby's takeover.
        """
        answers: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        asking: dict[str, Any] = {}
        troubles: dict[str, OrbitError] = {}
        leaders: dict[str, str] = {}
        try:
            while not leaders and (left_s := deadline_s - time.monotonic()) > 0:
                for address in self._known.keys() - asking.keys():
                    get_status = ConstellationStub(self._link(address).channel).GetStatus  # Sends no protocol version.
                    asking[address] = get_status.future(GetStatusRequest(), timeout=left_s)
                    asking[address].add_done_callback(lambda call, address=address: answers.put((address, call)))
                round_ends_s = time.monotonic() + _ASK_AGAIN_S
                with suppress(queue.Empty):
                    while asking:
                        address, call = answers.get(timeout=max(round_ends_s - time.monotonic(), 0))
                        del asking[address]
                        self._take(address, call, leaders, troubles)
                if not leaders and not asking and not any(isinstance(each, NotLeader) for each in troubles.values()):
                    break
                time.sleep(0 if leaders else max(round_ends_s - time.monotonic(), 0))
        finally:
            for call in asking.values():
                call.cancel()
        if len(leaders) > 1:
            raise InvalidInput(f"{' and '.join(leaders.values())} are different Constellations; name only one")
        return next(iter(leaders.values()), "") or self._give_up(troubles)

    def _take(self, address: str, call: Any, leaders: dict[str, str], troubles: dict[str, OrbitError]) -> None:
        if failure := call.exception():
            troubles[address] = trouble = error_of(address, failure)
            if isinstance(trouble, NotLeader):
                self.learn([trouble.leader])
            else:
                self._take_new_certs(address)
        elif self._name in ("", call.result().name):
            leaders[call.result().name] = address
        else:
            troubles[address] = Unreachable(address, f"it is now Constellation {call.result().name}")

    def _give_up(self, troubles: dict[str, OrbitError]) -> str:
        for trouble in troubles.values():
            if not isinstance(trouble, Unreachable | NotLeader):
                raise trouble
        causes = [
            each.cause if isinstance(each, Unreachable) else "no process leads now; try again shortly"
            for each in troubles.values()
        ]
        raise Unreachable(", ".join(self._given), "; ".join(dict.fromkeys(causes)) or "no reply in time")

    def _link(self, address: str) -> _Link:
        if address not in self._links:
            pems = self._certs.current() if self._certs else None
            channel = open_channel(address, self._certs)
            token = [(TOKEN_KEY, JobAccess.own().token)] if address == THIS_JOB else []
            self._links[address] = _Link(channel, versioned(_Stub(channel), *token), pems)
        return self._links[address]

    def _renew_if_due(self, address: str) -> None:
        """Renews the certificate if that is due. A failure is ignored, since two thirds of its lifetime remain."""
        if self._certs and time.monotonic() - self._looked_at_certs_s > _LOOK_AT_CERTS_EVERY_S:
            self._looked_at_certs_s = time.monotonic()
            with suppress(OrbitError), calling(address):
                if request := request_if_due(self._certs):
                    stub = self._link(address).stub
                    take_renewal(self._certs, stub.RenewCertificate(request, timeout=_RENEW_PATIENCE_S))
                    self._take_new_certs(address)

    def _take_new_certs(self, address: str) -> None:
        """Drops a link whose certificates are outdated.

        Its channel stays open for other threads until the next renewal.
        """
        link = self._links.get(address)
        if link and self._certs and link.pems != self._certs.current() and self._links.pop(address, None):
            if older := self._replaced.get(address):
                close_channel(older.channel)
            self._replaced[address] = link
