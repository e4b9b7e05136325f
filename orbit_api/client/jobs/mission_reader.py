"""Polls one Mission, including its runs that are only in history."""

from datetime import UTC, datetime

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.external import ExternalClient
from orbit_api.client.moves.locate import follow
from orbit_api.model.execution import Execution
from orbit_api.model.history import EndedRun, HistoryFilter, RunEnd
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind
from orbit_api.model.reasons import Reason
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState
from orbit_api.model.status import MissionStatus, statuses_in

CAPSULES_READ_PER_S = 2000  # Clients that poll a large Mission slow down to this rate.


class MissionReader:
    """With `slot`, only that task's history is read. If the Mission moves, `client` changes to the new cluster."""

    def __init__(self, client: ClusterClient, key: MissionKey, slot: str = "") -> None:
        self.client = client
        self._key = key
        self._slot = slot
        self._index = self._read_to_index = 0
        self._knows_standbys = False
        self._unclaimed: dict[tuple[str, str, int], EndedRun] = {}

    def status(self) -> MissionStatus | None:
        """The Mission's status, or None if it does not exist. An expired Mission is found while its files are kept."""
        # The status call teaches the client the standbys' addresses, so that it goes on through a takeover.
        self._knows_standbys = self._knows_standbys or bool(self.client.status())
        self.client, snapshot = follow(self.client, self._key, Kind.CAPSULE)
        if not snapshot.missions and isinstance(self.client, ConstellationClient):
            snapshot = self.client.kept(self._key.name, team=self._key.team)
        if snapshot.missions and isinstance(self.client, ExternalClient):
            self.client.keep_files_reachable(snapshot.missions[0])
        self._index = snapshot.index
        return next(statuses_in(snapshot), None)

    def past_runs(self, status: MissionStatus) -> list[Capsule]:
        """The runs that have a log but no capsule as of the last status, earliest first. Each is returned only once.

        These are an array's pruned tasks and a job's earlier attempts.
        """
        admitted = status.admitted
        has_past = admitted.pruned or admitted.attempts or any(each.attempts for each in status.capsules)
        if not has_past or not admitted.mission.is_job or not isinstance(self.client, ConstellationClient):
            return []
        after = max(self._read_to_index, admitted.created)
        wanted = HistoryFilter(team=self._key.team, mission=self._key.name, slot=self._slot, after_index=after)
        for run in reversed(self.client.history.runs(wanted)):
            if run.run >= admitted.created and run.index <= self._index:
                self._unclaimed[run.module, run.slot, run.run] = run
        self._read_to_index = self._index
        gone = self._unclaimed.keys() - {(each.module, each.slot, each.run) for each in status.capsules}
        runs = sorted(map(self._unclaimed.pop, gone), key=lambda each: (each.run, len(each.slot), each.slot))
        return [_as_capsule(admitted, each) for each in runs if _has_log(each)]

    def capsules(self, status: MissionStatus) -> list[Capsule]:
        """Each capsule's latest run, pruned or not. Call this only once, and instead of `past_runs`."""
        latest = {each.key: each for each in self.past_runs(status)}
        latest |= {each.key: each for each in status.capsules if each.node or each.key not in latest}
        return sorted(latest.values(), key=lambda each: (each.module, len(each.slot), each.slot))


def _has_log(run: EndedRun) -> bool:
    """Whether the run has a log. A requeued attempt has none if it never started, or if its node was lost."""
    return run.end is not RunEnd.REQUEUED or bool(run.started_s and run.reason_code is not Reason.NODE_LOST)


def _as_capsule(admitted: AdmittedMission, run: EndedRun) -> Capsule:
    envelope = admitted.modules[0].envelope
    execution = Execution(
        started_at=datetime.fromtimestamp(run.started_s, UTC) if run.started_s else None,
        finished_at=datetime.fromtimestamp(run.ended_s, UTC),
        exit_code=run.exit_code,
        restarts=run.restarts,
    )
    return Capsule(
        team=run.team,
        mission=run.mission,
        module=run.module,
        slot=run.slot,
        state=CapsuleState.SUCCEEDED if run.end is RunEnd.SUCCEEDED else CapsuleState.FAILED,
        node=run.node,
        requests=run.requests,
        limits=envelope.limits,
        qos=envelope.qos,
        reason=run.reason,
        reason_code=run.reason_code,
        batch=admitted.created,
        run=run.run,
        execution=execution,
        queued_s=run.queued_s,
    )
