"""An allocation that srun or salloc holds for as long as it runs."""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from orbit_api.client.connections.jobs import capsules_of
from orbit_api.model.control import Finish
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.model.payload import Payload
from orbit_api.model.reasons import Reason
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import LogUnavailable, Overloaded, TransferFailed, Unreachable
from orbit_cli.slurm.arguments import Given
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.errors import SlurmError, say
from orbit_cli.slurm.job_options import value
from orbit_cli.slurm.programs import source_of
from orbit_cli.slurm.request import mission_for
from orbit_cli.slurm.sending import choices, send
from orbit_cli.slurm.shape import Unfit

ENDING = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT
_FINISH_PATIENCE_S = 30.0
_WORDS = {
    "srun": ("job {} queued and waiting for resources", "job {} has been allocated resources"),
    "salloc": (
        "Pending job allocation {0}\nsalloc: job {0} queued and waiting for resources",
        "job {} has been allocated resources",
    ),
}


def noted_signals(*numbers: int) -> deque[int]:
    """Returns a queue that records these signals. A signal that is ignored stays ignored.

    The handlers only record, because an exception from a handler could break gRPC's locks.
    """
    received = deque[int]()
    for number in (each for each in numbers if signal.getsignal(each) is not signal.SIG_IGN):
        signal.signal(number, lambda number, _: received.append(number))
    return received


@contextmanager
def cancelled_if_killed(cluster: Cluster, what: str) -> Iterator[None]:
    """Starts a small shell that runs scancel if this process dies before leaving the block."""
    scancel = [sys.executable, "-I", "-c", source_of("scancel"), what]
    watcher = subprocess.Popen(
        ["/bin/sh", "-c", 'trap "" INT QUIT HUP USR1 USR2; read -r _ || exec "$@"', "sh", *scancel],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"ORBIT_CONSTELLATION": ",".join(cluster.addresses), "SLURM_CLUSTERS": ""},
        start_new_session=True,
    )
    try:
        yield
    finally:
        with suppress(OSError):
            watcher.communicate(b"\n")


@dataclass
class Held:
    """Set `finish` to how the job is to end. Without it, the job is cancelled."""

    cluster: Cluster
    job: JobRecord
    finish: Finish | None = None
    is_left_running: bool = False

    def look(self) -> JobRecord:
        """Refreshes and returns the job's record. During an outage, it returns the last known record."""
        with suppress(Unreachable, Overloaded):
            found = self.cluster.client.jobs.find(JobFilter(ids=(self.job.id,)))
            self.job = found[0] if found else replace(self.job, state=JobState.CANCELLED, reason="it was deleted")
        return self.job


@contextmanager
def allocation(given: Given, name: str, program: str, signals: deque[int]) -> Iterator[Held]:
    """Submits a job, and yields it once it has its nodes. A signal before then cancels the job."""
    payload, patience_s = Payload(command=(name,)), value(given, "immediate", lambda text: int(text or 0))
    try:
        among = choices(Clusters(given.get("clusters")), lambda each: mission_for(each, given, payload, program))
        held = Held(*send(among, now=patience_s == 0))
    except Unfit as error:
        start = "Unable to allocate resources" if program == "srun" else "Job submit/allocate failed"
        raise SlurmError(f"{start}: {error}") from None
    with cancelled_if_killed(held.cluster, str(held.job.id)):
        try:
            _await_nodes(held, program, signals, patience_s or None, is_quiet="quiet" in given)
            yield held
        finally:
            if not held.is_left_running:
                _give_back(held, program)


def _await_nodes(held: Held, program: str, signals: deque[int], patience_s: float | None, *, is_quiet: bool) -> None:
    backoff, began_s, has_told = Backoff(0.02, 1.0, factor=1.5), time.monotonic(), is_quiet
    while (job := held.job).state is not JobState.RUNNING:
        if job.state is not JobState.PENDING or set(signals) & set(ENDING):
            say(f"{program}: Job allocation {job.id} has been revoked" + f": {job.reason}" * job.has_ended)
            raise SystemExit(1)
        if patience_s and time.monotonic() > began_s + patience_s:
            raise SlurmError("Unable to allocate resources: Requested nodes are busy")
        if not has_told and job.reason_code not in (Reason.NOT_YET_TRIED, Reason.UNSPECIFIED):
            say(f"{program}: {_WORDS[program][0].format(job.id)}")
            has_told = True
        time.sleep(backoff.next_s())
        held.look()
    if has_told and not is_quiet:
        say(f"{program}: {_WORDS[program][1].format(job.id)}")


def _give_back(held: Held, program: str) -> None:
    """Releases the allocation and waits for the job to end, so that sacct agrees with this command's exit."""
    client, job = held.cluster.client, held.job
    backoff, give_up_s = Backoff(0.01, 1.0), time.monotonic() + _FINISH_PATIENCE_S
    while time.monotonic() < give_up_s:
        with suppress(Unreachable, Overloaded, LogUnavailable, TransferFailed):
            if held.finish and job.nodes:
                client.jobs.control(capsules_of(job)[0], held.finish)
            else:
                client.cancel(job.mission, team=job.team, user=held.cluster.user)
        if held.look().has_ended or held.job.state is JobState.STOPPING:
            return
        time.sleep(backoff.next_s())
    say(f"{program}: error: job {job.id} may still hold its nodes; `scancel {job.id}` frees them")
