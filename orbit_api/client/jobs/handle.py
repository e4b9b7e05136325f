"""A handle on one Mission that has been submitted: wait for it, and read what it made."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from subprocess import CompletedProcess

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.changes import Action, send_signal
from orbit_api.client.jobs.log_cursor import LogCursor
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.jobs.results import download_results
from orbit_api.client.jobs.step import TaskOutput, run_step
from orbit_api.client.jobs.wait import as_they_end
from orbit_api.client.moves.locate import follow
from orbit_api.client.submit.dialer import Dialer
from orbit_api.model.control import Signal
from orbit_api.model.keys import MissionKey
from orbit_api.model.records import Capsule
from orbit_api.model.status import MissionState, MissionStatus
from orbit_api.primitives.errors import LogUnavailable, OrbitError


class JobFailed(OrbitError):
    """The work has ended, and not all of it succeeded."""

    def __init__(self, status: MissionStatus) -> None:
        super().__init__(f"Mission {status.admitted.key} {status.state.lower()}: {status.reason}")
        self.status = status


class Job:
    """A submitted Mission, as returned by `Jobs`. Each method raises OrbitError if the Mission has been deleted."""

    def __init__(self, key: MissionKey, address: str, dialer: Dialer) -> None:
        self.team, self.name = self._key = key
        self.address = address
        self._dialer = dialer

    def __repr__(self) -> str:
        return f"<Job {self._key} at {self.address}>"

    @property
    def id(self) -> int:
        """The job id, in the Constellation that has the job now."""
        return self.status().admitted.job_id

    def status(self) -> MissionStatus:
        with self._client() as client:
            return self._existing(MissionReader(client, self._key).status())

    def wait(self, timeout_s: float | None = None) -> MissionStatus:
        """Waits through outages until the job has ended in any way, and returns its status. Raises TimeoutError."""
        with self._dialer.cluster(self.address) as client:
            for _, status in as_they_end({self._key: MissionReader(client, self._key)}, timeout_s, lambda _: None):
                return self._existing(status)
        raise TimeoutError(f"Mission {self._key} has not ended")

    def results(self, timeout_s: float | None = None) -> list[str]:
        """Waits, and returns each task's or rank's standard output, in index order. Raises JobFailed."""
        if (status := self.wait(timeout_s)).state is not MissionState.SUCCEEDED:
            raise JobFailed(status)
        outputs = self.outputs()
        if len(outputs) < status.succeeded:
            raise LogUnavailable(f"history no longer has {status.succeeded - len(outputs)} of its tasks")
        return list(outputs.values())

    def outputs(self, *, stderr: bool = False) -> dict[int, str]:
        """The output so far of each task or rank that has started, by index. Raises LogUnavailable."""
        with self._client() as client:
            return {int(each.slot): _output(client, each, stderr) for each in self._capsules(client) if each.node}

    def download(self, folder: str | PathLike[str] = ".") -> list[Path]:
        """Fetches the `downloads` of the capsules that have ended, and returns the folders that they were written to.

        If the job has several capsules, each gets a subfolder with the capsule's name.
        """
        with self._client() as client:
            status = self._existing(MissionReader(client, self._key).status())
            if not status.admitted.modules[0].downloads:
                raise OrbitError(f"Mission {self._key} was given no downloads")
            return download_results(client, status, Path(folder), partial(warnings.warn, stacklevel=3))

    def retry(self, *, force: bool = False) -> None:
        """Reruns failed or cancelled capsules.

        With `force`, also capsules that may still be running on a silent node.
        """
        with self._client() as client:
            Action.RETRY.take(client, self._key, force=force)

    def cancel(self) -> None:
        with self._client() as client:
            Action.CANCEL.take(client, self._key)

    def requeue(self) -> None:
        """Stops the job if it is running, and queues it again even if it has succeeded."""
        with self._constellation() as client:
            client.jobs.requeue(self.name, team=self.team)

    def signal(self, name: str, *, to_steps: bool = False) -> None:
        """Signals the first process of each running capsule or, with `to_steps`, the tasks of the job's steps."""
        with self._constellation() as client:
            send_signal(client, self._key, Signal(name=name, to_payloads=not to_steps, to_steps=to_steps))

    def step(self, command: Sequence[str], *, tasks: int = 1, cpus_per_task: int = 1) -> list[CompletedProcess[bytes]]:
        """Runs tasks in a job that has an `allocation`, once the job runs and has room. Returns each task's result."""
        with self._constellation() as client:
            outputs, codes = defaultdict[tuple[int, bool], bytearray](bytearray), {}
            for event in run_step(client, self._key, command, tasks, cpus_per_task):
                if isinstance(event, TaskOutput):
                    outputs[event.task, event.stderr] += event.data
                elif event:
                    codes[event.task] = event.exit_code
        return [
            CompletedProcess(command, codes[each], bytes(outputs[each, False]), bytes(outputs[each, True]))
            for each in range(tasks)
        ]

    def _constellation(self) -> ConstellationClient:
        with self._client() as client:
            return self._dialer.constellation(*client.addresses)

    @contextmanager
    def _client(self) -> Iterator[ClusterClient]:
        with self._dialer.cluster(self.address) as client:
            yield follow(client, self._key)[0]

    def _capsules(self, client: ClusterClient) -> list[Capsule]:
        reader = MissionReader(client, self._key)
        return reader.capsules(self._existing(reader.status()))

    def _existing(self, status: MissionStatus | None) -> MissionStatus:
        if status is None:
            raise OrbitError(f"Mission {self._key} was deleted")
        return status


def _output(client: ClusterClient, capsule: Capsule, stderr: bool) -> str:
    cursor = LogCursor(client, lambda _: None)
    written = b"".join(each.data for each in cursor.so_far(capsule) if each.stderr == stderr)
    if cursor.has_missed:
        raise LogUnavailable(f"{capsule.name} wrote more than its node's --log-size; have it write to `downloads`")
    return written.decode(errors="replace")
