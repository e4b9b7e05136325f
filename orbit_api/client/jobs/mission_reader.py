"""Reads one Mission again and again, with the runs of it that only history still has."""

from datetime import UTC, datetime

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.moves.locate import follow
from orbit_api.model.execution import Execution
from orbit_api.model.history import EndedRun, HistoryFilter, RunEnd
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind
from orbit_api.model.reasons import Reason
from orbit_api.model.records import AdmittedMission, Capsule, CapsuleState
from orbit_api.model.status import MissionStatus, statuses_in


class MissionReader:
    """With `slot`, history is asked only for that task. If the Mission moves, `client` is then of its new place."""

    def __init__(self, client: ClusterClient, key: MissionKey, slot: str = "") -> None:
        self.client = client
        self._key = key
        self._slot = slot
        self._index = self._read_to_index = 0
        self._knows_standbys = False
        self._unclaimed: dict[object, EndedRun] = {}

    def status(self) -> MissionStatus | None:
        """None if there is no such Mission."""
        # The status call teaches the client the standbys' addresses, so that it goes on through a takeover.
        self._knows_standbys = self._knows_standbys or bool(self.client.status())
        self.client, snapshot = follow(self.client, self._key, Kind.CAPSULE)
        self._index = snapshot.index
        return next(statuses_in(snapshot), None)

    def past_runs(self, status: MissionStatus) -> list[Capsule]:
        """Those that have a log and no capsule as of the last status, and that no earlier call has given.

        They are an array's pruned tasks, and the ranks of a distributed job before it restarted.
        """
        admitted, is_array = status.admitted, bool(status.admitted.modules[0].array)
        has_past = admitted.pruned or any(each.gang_restarts for each in status.capsules)
        if not has_past or not isinstance(self.client, ConstellationClient):
            return []
        after = max(self._read_to_index, admitted.created)
        wanted = HistoryFilter(team=self._key.team, mission=self._key.name, slot=self._slot, after_index=after)
        for run in self.client.history.runs(wanted):
            if run.run and run.index <= self._index:
                self._unclaimed[run.slot if is_array else (run.slot, run.run)] = run
        self._read_to_index, in_ledger = self._index, {each.run for each in status.capsules}
        if is_array:
            gone = [key for key, run in self._unclaimed.items() if admitted.has_pruned(run.slot)]
        else:
            gone = [key for key, run in self._unclaimed.items() if run.run not in in_ledger]
        runs = (self._unclaimed.pop(key) for key in gone)
        return [_as_capsule(admitted, each) for each in runs if _has_log(each, is_array)]

    def capsules(self, status: MissionStatus) -> list[Capsule]:
        """Each capsule's latest run, pruned or not. Call it in place of `past_runs`, and once."""
        if not status.admitted.modules[0].array:
            return sorted(status.capsules, key=lambda each: (each.module, len(each.slot), each.slot))
        return sorted([*self.past_runs(status), *status.capsules], key=lambda each: int(each.slot))


def _has_log(run: EndedRun, is_array: bool) -> bool:
    """A run that was preempted, or lost its node, has none."""
    return run.end is not RunEnd.REQUEUED or (not is_array and run.reason_code is Reason.GANG_RESTARTED)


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
