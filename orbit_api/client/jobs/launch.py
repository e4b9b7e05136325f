"""Gets one new job admitted: under a free name, beside its dependencies, and once its team's quota allows."""

import shlex
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from orbit_api.client.connections.addresses import parse_any_address
from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.changes import silence_warnings
from orbit_api.client.jobs.interrupts import Interrupts
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.login import login_name
from orbit_api.client.moves.locate import change_where_it_is, delete_mission
from orbit_api.client.submit.dialer import Tell
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.hint_source import HintSource
from orbit_api.client.submit.lookup import find_one
from orbit_api.client.submit.missions import submit_new
from orbit_api.client.submit.silence import refusal_for, suspects
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.client.submit.terms import SubmitTerms
from orbit_api.model.advice import command_for
from orbit_api.model.mission import Mission
from orbit_api.model.node import AGENT_LABEL
from orbit_api.model.proposals import Cause, Kind, Ref, Refusal, Refused
from orbit_api.model.reasons import Reason
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import OrbitError, TransferFailed, Unreachable, Unsupported

_TIMEOUT_S = 5.0


class Launch:
    """Submits one job. `endpoint` is set as soon as the Mission is, or may be, in a cluster."""

    def __init__(self, mission: Mission, terms: SubmitTerms, tell: Tell) -> None:
        self.mission = mission
        self.terms = terms
        self.tell = tell
        self.endpoint: Endpoint | None = None
        planes = [] if terms.only_named else terms.planes
        self._discovery = Discovery(planes, terms.constellations, terms.state_dir, terms.dialer, tell)

    def check_name_is_free(self) -> None:
        """Raises OrbitError if any cluster has a Mission with this name. A cluster only checks its own names.

        A run that this user interrupted gives up its name once it has stopped.
        """
        team, name = key = self.mission.key
        found = self._discovery.ask_all(lambda client: client.snapshot(Kind.MISSION, team=team, mission=name))
        if not self.terms.forget and not any(each.missions for each in found.values()):
            self._check_none_is_silent()
        for endpoint, admitted in ((at, each) for at, snapshot in found.items() for each in snapshot.missions):
            taken = OrbitError(f"{Ref.to(self.mission)} is already in {endpoint}; delete it, or choose another --name")
            if not (admitted.modules[0].attached and admitted.stop_reason_code is Reason.CANCELLED):
                raise taken
            if admitted.submitted_by not in ("", self.terms.user):
                raise taken
            with self.terms.dialer.cluster(endpoint.address) as client:
                self._await_stop(client)
                if isinstance(client, ConstellationClient):
                    client.expire(name, team=team, if_version=admitted.version)
                    self.tell(
                        f"it starts afresh; once it is deleted, `logs` and `cp` find the interrupted {name} again"
                    )
                else:
                    delete_mission(client, key)

    def submit(self, interrupts: Interrupts = Interrupts()) -> Endpoint:
        """Submits the job, and returns the cluster that admitted it.

        Detached work waits for quota in the Constellation, where that is supported. Other work waits in this call,
        until any cluster has quota. An interrupt stops an upload but not a request in flight, so that `cancel` knows
        the cluster.
        """

        def stop_if_asked(_: int) -> None:
            if interrupts.received:
                raise TransferFailed("it was cancelled")

        if self.mission.dependencies:
            self._keep_beside_dependencies()
        for upload in self.terms.uploads:
            upload.on_part = stop_if_asked
        mission, terms, backoff = self.mission, replace(self.terms, awaits_image_agent=False), Backoff(0.25, 5.0)
        may_defer = not mission.modules[0].attached and not terms.now
        while True:
            interrupts.check()
            result = submit_new(mission, terms, self.tell)
            if may_defer and result.failure and not result.address and any(map(_will_pass, result.refusals)):
                deferred = submit_new(replace(mission, waits_for_quota=True), terms, lambda _: None)
                result = deferred if deferred.address else result
            if result.address:  # Record the cluster even if the outcome is unknown.
                self.endpoint = Endpoint(result.constellation, result.address)
            interrupts.check()
            if self.endpoint and not result.failure:
                return self.endpoint
            waitable = next(filter(_will_pass, result.refusals), None)
            if waitable is None or terms.now or self.endpoint:
                raise OrbitError(f"Mission {mission.key}: {result.reason}{_advice(result.refusals)}")
            self.tell(f"waiting for quota: {waitable.message}")
            with interrupts.cutting_in():
                time.sleep(backoff.next_s())

    def cancel(self) -> None:
        """Cancels the job. An attached job keeps its log and downloads. A detached job is deleted."""
        if not (endpoint := self.endpoint):
            return
        (team, name), key, keeps_it = self.mission.key, self.mission.key, True
        try:
            with self.terms.dialer.cluster(endpoint.address, _TIMEOUT_S) as client, suppress(Refused):
                try:
                    change_where_it_is(client, key, lambda at: at.cancel(name, team=team, user=login_name()))
                except Unsupported:
                    keeps_it = False
                if not (keeps_it and self.mission.modules[0].attached):
                    delete_mission(client, key)
        except Unreachable as error:
            where = [] if endpoint.external else ["--constellation", endpoint.address]
            later = shlex.join(["orbit", "cancel", name, "--team", team, *where])
            raise OrbitError(f"it was not cancelled, as {error}; when that is back, run: {later}") from None
        has_downloads = keeps_it and self.mission.modules[0].attached and self.mission.modules[0].downloads
        self.tell(
            f"Mission {key} cancelled"
            + f"; {command_for('retry', key)} resumes it, and {command_for('cp', key)} fetches its files"
            * bool(has_downloads)
        )

    def _check_none_is_silent(self) -> None:
        own = list(map(parse_any_address, self.terms.own_list))
        with closing(HintSource(self._discovery.planes, self.terms.dialer, self.tell)) as hints:
            if silent := suspects(self._discovery.silent, own, partial(hints.clusters_with_work, self.mission.team)):
                raise OrbitError(refusal_for(silent, str(Ref.to(self.mission))))

    def _await_stop(self, client: ClusterClient) -> None:
        reader, backoff = MissionReader(client, self.mission.key), Backoff(0.05, 1.0)
        while (status := reader.status()) and not status.has_ended:
            if warning := next(silence_warnings(client, self.mission.key), ""):
                raise OrbitError(f"{warning}; choose another --name")
            self.tell(f"waiting for the earlier {self.mission.name} to stop")
            time.sleep(backoff.next_s())

    def _keep_beside_dependencies(self) -> None:
        team, names = self.mission.team, self.mission.dependencies
        homes = {find_one(self._discovery, Ref(Kind.MISSION, name, team)): name for name in names}
        if len(homes) > 1:
            where = ", and ".join(f"{name} is in {endpoint.name}" for endpoint, name in homes.items())
            raise OrbitError(f"a chain stays in one Constellation, but {where}")
        self.terms = replace(self.terms, constellations=[each.address for each in homes], only_named=True)


def _will_pass(refusal: Refusal) -> bool:
    """Whether the refusal is for a quota that would have room once the team's other work has ended."""
    asked = refusal.asked.items()
    return refusal.cause is Cause.OVER_QUOTA and bool(asked) and all(n <= refusal.hard.get(key, 0) for key, n in asked)


def _advice(refusals: Sequence[Refusal]) -> str:
    if any(each.cause is Cause.NEVER_FITS and each.reason_code is Reason.NO_MATCHING_NODE for each in refusals):
        return f" (commands need a node that `orbit node run` has joined, which has the label {AGENT_LABEL})"
    return ""
