"""Connections to Constellations, and what each has lately said of itself."""

import time
from collections.abc import Sequence
from contextlib import suppress

from orbit_api.archives.upload import Upload
from orbit_api.backoff import Backoff
from orbit_api.clients.constellation import ConstellationClient
from orbit_api.errors import Denied, OrbitError, TransferFailed, Unreachable, Unsupported
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Kind, Outcome, Proposal
from orbit_api.model.records import Status
from orbit_api.submission.client_state import Endpoint
from orbit_api.submission.dialer import Dialer
from orbit_api.submission.discovery import PROBE_TIMEOUT_S, in_parallel

NOT_SENT = (Denied, Unsupported, TransferFailed)
_TRIES = 3
_SILENT_FOR_S = 10.0


class Connections:
    """One client for each address, and its last status.

    Nothing is sent before a status call has been answered. A Constellation that is down is thus a definite "not sent",
    and only a failure in mid-call is in doubt.
    """

    def __init__(self, dialer: Dialer, timeout_s: float, uploads: Sequence[Upload]) -> None:
        self._uploads = {each.digest: each for each in uploads}
        self._dialer = dialer
        self._timeout_s = timeout_s
        self._clients: dict[str, ConstellationClient] = {}
        self._statuses: dict[str, Status] = {}
        self._silent: dict[str, tuple[float, str]] = {}

    def forget_statuses(self) -> None:
        self._statuses.clear()
        self._silent = {address: each for address, each in self._silent.items() if each[0] > time.monotonic()}

    def probe(self, endpoints: Sequence[Endpoint]) -> None:
        unknown = [
            each for each in endpoints if each.address not in self._statuses and each.address not in self._silent
        ]
        clients = {endpoint: self._client(endpoint.address) for endpoint in unknown}
        results = (
            in_parallel(lambda endpoint: clients[endpoint].status(timeout_s=PROBE_TIMEOUT_S), unknown)
            if unknown
            else []
        )
        for endpoint, result in zip(unknown, results, strict=True):
            if isinstance(result, Status):
                self._statuses[endpoint.address] = result
            else:
                cause = result.cause if isinstance(result, Unreachable) else str(result)
                self._silent[endpoint.address] = (
                    time.monotonic() + _SILENT_FOR_S,
                    f"{'did not answer' if isinstance(result, Unreachable) else 'said'}: {cause}",
                )

    def status(self, endpoint: Endpoint) -> Status | str:
        """Its status, or what is wrong."""
        if not endpoint.address:
            return "takes no work from Orbit: it reports no address, as a Kubernetes cluster does (see `orbit hint`)"
        self.probe([endpoint])
        if endpoint.address in self._silent:
            return self._silent[endpoint.address][1]
        status = self._statuses[endpoint.address]
        return status if endpoint.name in ("", status.name) else f"is not there; that address is {status.name}'s"

    def lacks(self, endpoint: Endpoint, mission: MissionKey) -> bool:
        """Whether it answers, and says that it has no such Mission."""
        with suppress(OrbitError):
            client, (team, name) = self._client(endpoint.address), mission
            return not client.snapshot(Kind.MISSION, team=team, mission=name).missions
        return False

    def send(self, endpoint: Endpoint, proposals: Sequence[Proposal]) -> list[Outcome] | OrbitError:
        """Any error but NOT_SENT means that the outcome is unknown. The request ids make it safe to try again here."""
        client = self._client(endpoint.address)
        try:
            self._upload_for(client, [each.spec for each in proposals if isinstance(each.spec, Mission)])
        except OrbitError as error:
            return TransferFailed(f"the upload failed: {error}")
        failures: list[OrbitError] = []
        backoff = Backoff(0.5, 1.5, factor=3)
        while len(failures) < _TRIES:
            time.sleep(backoff.next_s() if failures else 0)
            try:
                return client.apply(proposals)
            except NOT_SENT as error:
                return failures[0] if failures else error  # An earlier try may have been let in.
            except OrbitError as error:
                failures.append(error)
        return failures[-1]

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _upload_for(self, client: ConstellationClient, missions: Sequence[Mission]) -> None:
        named = {(each.team, module.upload) for each in missions for module in each.modules} if self._uploads else ()
        for team, digest in named:
            if digest in self._uploads:
                client.capsules.upload(self._uploads[digest], team=team)

    def _client(self, address: str) -> ConstellationClient:
        if address not in self._clients:
            self._clients[address] = self._dialer.constellation(address, timeout_s=self._timeout_s)
        return self._clients[address]
