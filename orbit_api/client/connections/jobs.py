"""The client of one Constellation's jobs, by their ids."""

from typing import Any

from orbit_api import wire
from orbit_api.client.connections.capsules import run_ref
from orbit_api.client.connections.leader import LeaderFinder
from orbit_api.model.control import Control, ControlResult, Signal
from orbit_api.model.jobs import CallerInfo, JobFilter, JobRecord
from orbit_api.model.keys import DEFAULT_TEAM, CapsuleKey
from orbit_api.model.proposals import Outcome
from orbit_api.model.records import Capsule, CapsuleState
from orbit_api.primitives import limits
from orbit_api.rules.envelope import Qos
from orbit_api.v1 import jobs_pb2 as pb


class JobsClient:
    """Available as `ConstellationClient.jobs`."""

    def __init__(self, finder: LeaderFinder) -> None:
        self._finder = finder

    def find(self, wanted: JobFilter | None = None) -> list[JobRecord]:
        request = pb.ListJobsRequest(filter=wire.encode(wanted or JobFilter(), pb.JobFilter))
        return self._finder.collect("ListJobs", request, "jobs", JobRecord, is_long=True)

    def caller(self) -> CallerInfo:
        """This client's identity, as the Constellation sees it."""
        return wire.decode(CallerInfo, self._finder.ask("GetCaller", pb.GetCallerRequest()))

    def requeue(self, mission: str, *, team: str = DEFAULT_TEAM, tasks: str = "", holds: bool = False) -> Outcome:
        """Stops a job if it is running, and queues it again even if it has succeeded. With `holds`, also holds it."""
        return self._finder.change("Requeue", pb.RequeueRequest(mission=mission, team=team, tasks=tasks, holds=holds))

    def signal(self, job: JobRecord, signal: Signal) -> None:
        """Sends a signal to the capsules of a running job."""
        for capsule in capsules_of(job):
            self.control(capsule, signal)

    def control(self, capsule: Capsule, what: Any) -> ControlResult:
        """Sends `what`, any request of a Control. Raises LogUnavailable, or TransferFailed if a retry is futile."""
        request = pb.ControlRequest(capsule=run_ref(capsule), control=wire.encode(Control(what), pb.Control))
        reply = self._finder.ask("Control", request, self._finder.timeout_s + limits.LOG_WAIT_S)
        return wire.decode(ControlResult, reply.result)


def capsules_of(job: JobRecord) -> list[Capsule]:
    """An allocation's capsules by rank, or else the job's first capsule.

    Only the fields that identify a run are real.
    """
    slots = [job.task] if job.task is not None else range(len(job.nodes) if job.job.allocation else 1)
    return [
        Capsule(
            **CapsuleKey(job.team, job.mission, job.module, str(slot))._asdict(),
            state=CapsuleState.PLACED,
            node=node,
            run=job.run,
            requests=job.requests,
            limits=job.requests,
            qos=Qos.BURSTABLE,
            batch=0,
        )
        for slot, node in zip(slots, job.nodes, strict=False)
    ]
