"""Runs one step in a job's allocation: it gets a share of the nodes, starts the tasks, and follows them to their ends.

It waits through outages of the Constellation, which the tasks do not notice.
"""

import itertools
import queue
import secrets
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.jobs import capsules_of
from orbit_api.client.jobs.log_cursor import READ_WAIT_S
from orbit_api.model.control import ENDS, STEP_NAME_LENGTH, Signal, StepEnd, StepRequest, StepShare, StepTasks, Task
from orbit_api.model.execution import LogPiece
from orbit_api.model.job_options import pack_variables
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.model.keys import MissionKey
from orbit_api.model.records import Capsule
from orbit_api.model.slurm_variables import job_variables, step_variables
from orbit_api.model.transfers import Input
from orbit_api.net.backoff import Backoff
from orbit_api.primitives import limits
from orbit_api.primitives.errors import LogUnavailable, OrbitError, Overloaded, TransferFailed, Unreachable
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import CPU

T = TypeVar("T")

_CHUNKS_AHEAD = 16
_AT_ONCE = 32
_CLOSE_PATIENCE_S = 30.0


class TaskPlace(NamedTuple):
    """Where a task runs. `node_id` is an index among the step's nodes, and `local_id` among that node's tasks."""

    task: int
    local_id: int
    node_id: int
    node: str


class TaskOutput(NamedTuple):
    task: int
    stderr: bool
    data: bytes


class TaskEnd(NamedTuple):
    """How a task ended. If a signal killed the task, `exit_code` is 128 plus the signal's number."""

    task: int
    node: str
    exit_code: int
    signal: int
    started: bool


class _Session(NamedTuple):
    id: str
    capsule: Capsule
    places: Sequence[TaskPlace]
    reads: bool


class StepRun:
    """Call `allocate`, `start` and `events` in turn, and then `close` whatever has happened."""

    def __init__(self, client: ConstellationClient, job: JobRecord, request: StepRequest) -> None:
        self.number: int | None = None
        self.capsules = capsules_of(job)
        self._client, self._job, self._request = client, job, request
        self._shares: Sequence[StepShare] = ()
        self._sessions: list[_Session] = []
        self._arrived = queue.Queue[list[TaskOutput | TaskEnd] | OrbitError](_CHUNKS_AHEAD)
        self._worst = TaskEnd(0, "", 0, 0, started=True)
        self._left, self._is_closed = request.tasks, False

    @property
    def worst(self) -> TaskEnd:
        """The TaskEnd with the highest exit code so far."""
        return self._worst

    def allocate(self) -> bool:
        """Asks for the step's resources, and returns whether it got them.

        Waits a few seconds for other steps to end.
        """
        result = self._patiently(lambda: self._client.jobs.control(self.capsules[0], self._request))
        self.number, self._shares = result.step if result.shares else None, result.shares
        return bool(result.shares)

    def start(
        self,
        task_at: Callable[[TaskPlace], Task],
        environment: Mapping[bytes, bytes],
        working_dir: str,
        *,
        umask: int | None = None,
        cyclic: bool = False,
        shares_gpus: bool = False,
    ) -> None:
        """Starts the tasks with `environment`, overridden by Slurm's variables.

        With `shares_gpus`, each sees one GPU.
        """
        job, number, shares = self._job, self.number or 0, self._shares
        variables = job_variables(job.job, job.task, job.nodes, job.requests.get(CPU, 0), job.team, "")
        variables |= step_variables(number, [job.nodes[e.rank] for e in shares], [e.tasks for e in shares])
        variables |= {"SLURM_CPUS_PER_TASK": str(count)} if (count := self._request.cpus_per_task) > 1 else {}
        starts = []
        for share, places in zip(shares, self._places(cyclic=cyclic), strict=True):
            on_node = variables | {"SLURMD_NODENAME": places[0].node, "SLURM_NODEID": str(places[0].node_id)}
            on_node |= {"SLURM_CPUS_ON_NODE": str(share.cpus), "SLURM_GTIDS": ",".join(str(e.task) for e in places)}
            packed = pack_variables({**environment, **{k.encode(): v.encode() for k, v in on_node.items()}})
            for first in range(0, len(places), limits.TASKS_A_SESSION):
                some = places[first : first + limits.TASKS_A_SESSION]
                tasks = tuple(self._placed(task_at(each), each, share, shares_gpus=shares_gpus) for each in some)
                session = _Session(secrets.token_hex(16), self.capsules[share.rank], some, any(e.stdin for e in tasks))
                asked = StepTasks(
                    id=session.id, step=number, tasks=tasks, environment=packed, working_dir=working_dir, umask=umask
                )
                starts.append((session, asked))
        self._sessions = [session for session, _ in starts]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda each: self._start_session(*each), starts))

    def events(self, look_every_s: float = 0.05) -> Iterator[TaskOutput | TaskEnd | None]:
        """Yields events until every task has ended, and None periodically while there are none. Raises OrbitError."""
        while self._left:
            try:
                arrived = self._arrived.get(timeout=look_every_s)
            except queue.Empty:
                yield None
                continue
            if isinstance(arrived, OrbitError):
                raise arrived
            for event in arrived:
                if isinstance(event, TaskEnd):
                    self._left, self._worst = self._left - 1, max(self._worst, event, key=lambda e: e.exit_code)
                yield event

    def write_input(self, sent: Input) -> int:
        """Writes to every task that reads standard input. Returns how many bytes all of those tasks have accepted."""
        write = self._client.capsules.write_input
        taken = (write(e.capsule, replace(sent, session=e.id)) for e in self._sessions if e.reads)
        return min(taken, default=sent.offset + len(sent.data))

    def signal(self, name: str) -> None:
        """Signals the step's tasks. Nodes that cannot be reached are skipped."""
        for share in reversed(self._shares):
            with suppress(OrbitError):
                self._client.jobs.control(self.capsules[share.rank], Signal(name=name, step=self.number))

    def close(self) -> None:
        """Ends any tasks that are left, and frees the step's share."""
        if self.number is None or self._is_closed:
            return
        self._is_closed = True
        if self._left:
            self.signal("KILL")
        end = StepEnd(number=self.number, exit_code=self._worst.exit_code, signal=self._worst.signal)
        with suppress(OrbitError):
            self._patiently(lambda: self._client.jobs.control(self.capsules[0], end), _CLOSE_PATIENCE_S)
        for session in self._sessions:
            with suppress(OrbitError):
                self._client.capsules.write_input(session.capsule, Input(session=session.id, hangs_up=True))

    def _places(self, *, cyclic: bool) -> list[list[TaskPlace]]:
        """The tasks' places, grouped by node. Tasks are numbered node by node or, if `cyclic`, round-robin."""
        slots = [(node_id, local_id) for node_id, each in enumerate(self._shares) for local_id in range(each.tasks)]
        places: list[list[TaskPlace]] = [[] for _ in self._shares]
        for task, (node_id, local_id) in enumerate(sorted(slots, key=lambda each: each[::-1]) if cyclic else slots):
            places[node_id].append(TaskPlace(task, local_id, node_id, self._job.nodes[self._shares[node_id].rank]))
        return places

    def _placed(self, task: Task, place: TaskPlace, share: StepShare, *, shares_gpus: bool) -> Task:
        each = self._request.gpus_per_task
        own = {"SLURM_PROCID": str(place.task), "SLURM_LOCALID": str(place.local_id)}
        gpus = share.gpus[place.local_id * each :][:each] if each else share.gpus
        if shares_gpus and not each:
            gpus = gpus[place.local_id * len(gpus) // share.tasks :][:1]
        return replace(task, env=Labels(task.env | own), gpus=gpus)

    def _start_session(self, session: _Session, asked: StepTasks) -> None:
        self._patiently(lambda: self._client.jobs.control(session.capsule, asked))
        threading.Thread(target=self._follow, args=[session], daemon=True).start()

    def _follow(self, session: _Session) -> None:
        offset, left = 0, len(session.places)
        try:
            while left:
                chunk = self._patiently(
                    lambda at=offset: self._client.read_log(  # type: ignore[misc]
                        session.capsule, at, wait_s=READ_WAIT_S, session=session.id, consumes=True
                    )
                )
                if chunk.dropped:
                    raise TransferFailed(f"output on node {session.capsule.node} outran its --spool-size, and was lost")
                if chunk.ended:
                    raise TransferFailed(f"the job has ended on node {session.capsule.node}")
                events = list(itertools.chain(*(_events_in(each, session) for each in chunk.pieces)))
                offset, left = chunk.next_offset, left - sum(isinstance(each, TaskEnd) for each in events)
                self._arrived.put(events)
        except OrbitError as error:
            self._arrived.put(error)
        except ValueError:  # The client was closed.
            return

    def _patiently(self, call: Callable[[], T], patience_s: float = float("inf")) -> T:
        """Retries a call through outages, for up to `patience_s` and while the job is still running on these nodes."""
        backoff, give_up_s = Backoff(0.02, 1.0), time.monotonic() + patience_s
        while True:
            try:
                return call()
            except (Unreachable, Overloaded, LogUnavailable):
                if time.monotonic() > give_up_s:
                    raise
            if backoff.is_at_longest:
                with suppress(Unreachable, Overloaded):
                    self._check_job()
            time.sleep(backoff.next_s())

    def _check_job(self) -> None:
        job = self._job
        rows = (each for each in self._client.jobs.find(JobFilter(ids=(job.id,))) if each.task == job.task)
        now = next((each for each in rows if each.run == job.run), None)
        if not now or now.state not in (JobState.RUNNING, JobState.STOPPING):
            raise TransferFailed(f"job {job.id} is no longer running")


def _events_in(piece: LogPiece, session: _Session) -> Iterator[TaskOutput | TaskEnd]:
    if piece.payload != ENDS:
        yield TaskOutput(session.places[int(piece.payload)].task, piece.stderr, piece.data)
        return
    for position, code, number, started in (map(int, line.split()) for line in piece.data.splitlines()):
        yield TaskEnd(session.places[position].task, session.capsule.node, code, number, bool(started))


def run_step(
    client: ConstellationClient, key: MissionKey, command: Sequence[str], tasks: int, cpus_per_task: int = 1
) -> Generator[TaskOutput | TaskEnd | None, None, None]:
    """Waits for the job to start, then runs a step in the job's folder with only the node's and Slurm's variables."""
    backoff = Backoff(0.05, 1.0)
    while True:
        rows = client.jobs.find(JobFilter(names=(key.name,), teams=(key.team,), only_unended=True))
        if not (job := next((each for each in rows if each.key == key), None)):
            raise TransferFailed(f"Mission {key} has ended")
        if not job.job.allocation or job.job.is_array:
            raise TransferFailed(f"Mission {key} is not one allocation, so it has no steps (see `orbit run --tasks`)")
        if job.state is JobState.RUNNING:
            break
        yield None
        time.sleep(backoff.next_s())
    request = StepRequest(
        id=secrets.token_hex(16), name=step_name(command[0]), tasks=tasks, cpus_per_task=cpus_per_task
    )
    with closing(StepRun(client, job, request)) as step:
        while not step.allocate():
            yield None
        step.start(lambda _: Task(command=tuple(command)), {}, job.job.working_dir)
        yield from step.events()


def step_name(program: str) -> str:
    return "".join(each for each in program.rpartition("/")[2] if each.isprintable())[:STEP_NAME_LENGTH]
