"""Connections to clusters, and each cluster's most recent status."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.external import ApplyTerms, ExternalClient, NoAccess
from orbit_api.client.connections.values import first_lack
from orbit_api.client.files.upload import Upload
from orbit_api.client.submit.dialer import Dialer
from orbit_api.client.submit.discovery import PROBE_TIMEOUT_S, in_parallel, merged, trouble_with
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Kind, Outcome, Proposal
from orbit_api.model.records import Status
from orbit_api.model.reports import Roster
from orbit_api.model.secrets import ValuesRef
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import Denied, OrbitError, TransferFailed, Unsupported
from orbit_api.primitives.frozen import Labels

NOT_SENT = (Denied, Unsupported, TransferFailed, NoAccess)
_TRIES = 3
_SILENT_FOR_S = 10.0


class Connections:
    """One client for each address, and its last status.

    Nothing is sent before a status call has been answered. A cluster that is down is thus a definite "not sent",
    and only a failure in mid-call is in doubt.
    """

    def __init__(self, dialer: Dialer, timeout_s: float, uploads: Sequence[Upload], roster: Roster | None) -> None:
        self._members = {each.summary.id: each for each in roster.constellations} if roster else {}
        self.remembered_labels: Mapping[str, Labels] = {}  # By id, for when no plane lists a cluster.
        self._uploads = {each.digest: each for each in uploads}
        self._dialer = dialer
        self._timeout_s = timeout_s
        self._clients: dict[str, ClusterClient] = {}
        self._statuses: dict[str, Status] = {}
        self._silent: dict[str, tuple[float, str]] = {}
        self._out_of_reach: set[str] = set()
        self._lacks: dict[tuple[object, ...], str] = {}

    def forget_statuses(self) -> None:
        self._statuses.clear()
        self._lacks.clear()
        self._silent = {address: each for address, each in self._silent.items() if each[0] > time.monotonic()}

    def probe(self, endpoints: Sequence[Endpoint]) -> None:
        unknown = [
            each for each in endpoints if each.address not in self._statuses and each.address not in self._silent
        ]
        results = in_parallel(self._ask_status, unknown := merged(unknown)) if unknown else []
        for endpoint, result in zip(unknown, results, strict=True):
            if isinstance(result, Status):
                self._statuses[endpoint.address] = result
            else:
                self._silent[endpoint.address] = time.monotonic() + _SILENT_FOR_S, trouble_with(result)
                self._out_of_reach.update([endpoint.address] * isinstance(result, NoAccess))

    def status(self, endpoint: Endpoint) -> Status | str:
        """The cluster's status, or a description of why there is none."""
        if not endpoint.address:
            return "takes no work from Orbit: it reports no address, as a Kubernetes cluster does without --accept-work"
        self.probe([endpoint])
        if endpoint.address in self._silent:
            return self._silent[endpoint.address][1]
        status = self._statuses[endpoint.address]
        is_there = endpoint.external or endpoint.name in ("", status.name)
        return status if is_there else f"is not there; that address is {status.name}'s"

    def is_out_of_reach(self, endpoint: Endpoint) -> bool:
        """Whether this user has no access to the cluster, as opposed to the cluster not answering."""
        return endpoint.address in self._out_of_reach

    def id_of(self, endpoint: Endpoint) -> str:
        """The cluster's id. Empty if the cluster does not answer."""
        return status.id if isinstance(status := self.status(endpoint._replace(name="")), Status) else ""

    def external(self, endpoint: Endpoint) -> ExternalClient:
        if not isinstance(client := self.client(endpoint.address), ExternalClient):
            raise Unsupported(f"{endpoint} is a Constellation")
        return client

    def knows_labels(self, endpoint: Endpoint, status: Status) -> bool:
        return not endpoint.external or status.id in self._members or status.id in self.remembered_labels

    def lacks(self, endpoint: Endpoint, mission: MissionKey) -> bool:
        """Whether the cluster answers, and reports that it has no such Mission."""
        with suppress(OrbitError):
            client, (team, name) = self.client(endpoint.address), mission
            return not client.snapshot(Kind.MISSION, team=team, mission=name).missions
        return False

    def first_lack(self, endpoint: Endpoint, needed: Mapping[str, Sequence[ValuesRef]]) -> str:
        """Describes the first `needed` Secret that the cluster lacks. Empty if it has them all, or does not answer."""
        for team, refs in needed.items() if self.id_of(endpoint) else ():
            if refs and (question := (endpoint.address, team, *refs)) not in self._lacks:
                try:
                    self._lacks[question] = first_lack(self.client(endpoint.address), team, refs)
                except OrbitError as error:
                    return f"its Secrets cannot be checked: {error}"
            if refs and self._lacks[question]:
                return self._lacks[question]
        return ""

    def send(
        self,
        endpoint: Endpoint,
        proposals: Sequence[Proposal],
        terms: Sequence[ApplyTerms] = (),
        *,
        dry_run: bool = False,
        resumes: bool = False,
    ) -> list[Outcome] | OrbitError:
        """Sends proposals, with retries, which request ids make safe. Any error but NOT_SENT means an unknown outcome.

        Kubernetes and Slurm are sent each proposal with its `terms`. `resumes` means that an earlier run made this
        call.
        """
        client = self.client(endpoint.address)
        try:
            if isinstance(client, ConstellationClient) and not dry_run:
                self._upload_for(client, [each.spec for each in proposals if isinstance(each.spec, Mission)])
        except OrbitError as error:
            return TransferFailed(f"the upload failed: {error}")
        failures: list[OrbitError] = []
        backoff = Backoff(0.5, 1.5, factor=3)
        while len(failures) < _TRIES:
            time.sleep(backoff.next_s() if failures else 0)
            try:
                if not isinstance(client, ExternalClient):
                    return client.apply(proposals, dry_run=dry_run)
                own = (each._replace(uploads=self._uploads) for each in terms or repeat(ApplyTerms(dry_run)))
                outcomes = list(map(client.send, proposals, own))
                return (self._doubt_of(endpoint, proposals, outcomes) if resumes or failures else None) or outcomes
            except NOT_SENT as error:
                return failures[0] if failures else error  # An earlier try may have been admitted.
            except OrbitError as error:
                failures.append(error)
        return failures[-1]

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _doubt_of(
        self, endpoint: Endpoint, proposals: Sequence[Proposal], outcomes: Sequence[Outcome]
    ) -> OrbitError | None:
        """An error if a refusal may hide an earlier try's success. Kubernetes and Slurm do not remember request ids."""
        for proposal, outcome in zip(proposals, outcomes, strict=False):
            if (
                outcome.refusal
                and proposal.request_id
                and isinstance(mission := proposal.spec, Mission)
                and not self.lacks(endpoint, mission.key)
            ):
                return OrbitError(
                    f"an earlier attempt seems to have been accepted, but this was refused: {outcome.refusal.message}"
                )
        return None

    def _upload_for(self, client: ConstellationClient, missions: Sequence[Mission]) -> None:
        named = {(each.team, module.upload) for each in missions for module in each.modules} if self._uploads else ()
        for team, digest in named:
            if digest in self._uploads:
                client.capsules.upload(self._uploads[digest], team=team)

    def _ask_status(self, endpoint: Endpoint) -> Status:
        """Gets a cluster's status. For Kubernetes or Slurm, the name, labels, health and load come from the roster."""
        status = self.client(endpoint.address).status(timeout_s=PROBE_TIMEOUT_S)
        if not endpoint.external:
            return status
        if (member := self._members.get(status.id)) is None:
            return replace(status, labels=self.remembered_labels.get(status.id, status.labels))
        told = ("name", "labels", "health", "health_reason", "capacity", "used", "pending", "waits")
        return replace(status, **{name: getattr(member.summary, name) for name in told})

    def client(self, address: str) -> ClusterClient:
        if address not in self._clients:
            self._clients[address] = self._dialer.cluster(address, self._timeout_s)
        return self._clients[address]
