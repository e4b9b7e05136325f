"""Runs Python functions as jobs, behind the interface of `concurrent.futures`."""

import concurrent.futures
import itertools
import json
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.jobs import capsules_of
from orbit_api.client.files.upload import Upload
from orbit_api.client.jobs import call
from orbit_api.client.jobs.handle import Job
from orbit_api.client.jobs.run import Jobs
from orbit_api.client.login import login_name
from orbit_api.model.indexes import parse_indexes, spans_in, spell_indexes
from orbit_api.model.job_options import JobOptions
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.model.proposals import Refused
from orbit_api.model.reasons import Reason
from orbit_api.net.backoff import Backoff
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, LogUnavailable, OrbitError, Overloaded, Unreachable

T = TypeVar("T")
_Call = tuple[tuple[Any, ...], dict[str, Any]]

_NOT_FOR_FUNCTIONS = ("name", "ranks", "array", "array_values", "downloads", "working_dir", "script")
_CALLS_SEEN_PER_S = 2000


class CallFailed(OrbitError):
    """The job ended before its function returned, or the function's exception could not be transferred."""


class RemoteTraceback(Exception):
    """Holds the traceback from a job. It is the `__cause__` of the exception that the function raised."""


class JobFuture(concurrent.futures.Future[T]):
    """The future of one task. It can be cancelled until it is done, which stops the task. `job` has the task's log."""

    def __init__(self, job: Job, task: int) -> None:
        super().__init__()
        self.job, self.task = job, task
        self.has_started = False

    def running(self) -> bool:
        return self.has_started and not self.done()


@dataclass
class _Sent:
    """One submitted Mission and its unfinished futures, by task. For a `map`, each future gets a list of results."""

    job: Job
    futures: dict[int, JobFuture[Any]]
    is_map: bool


class Executor(concurrent.futures.Executor):
    """Runs each call as a job, and each `map` as one array. Takes the arguments of `Jobs` and `Jobs.run`.

    python: the interpreter on the nodes. The default is this program's interpreter or, with an `image`, python3.
    at_once: how many tasks of a `map` run at once.
    """

    def __init__(
        self,
        *constellations: str,
        planes: Sequence[str] = (),
        team: str = DEFAULT_TEAM,
        certs: str | PathLike[str] | None = None,
        python: str = "",
        at_once: int = 0,
        **options: Any,
    ) -> None:
        for name in options.keys() & set(_NOT_FOR_FUNCTIONS):
            raise InvalidInput("is not for an Executor, which sets it for each call", name)
        self._jobs = Jobs(*constellations, planes=planes, team=team, certs=certs)
        self._python = python or ("python3" if options.get("image") else sys.executable)
        self._at_once, self._options, self._certs = at_once, options, certs
        self._sent: list[_Sent] = []
        self._clients: dict[str, ConstellationClient] = {}
        self._lock, self._news = threading.Lock(), threading.Event()
        self._watcher: threading.Thread | None = None
        self._is_shut_down = False

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> JobFuture[T]:
        return self._send(fn, [[(args, kwargs)]], is_map=False)[0]

    def map(
        self, fn: Callable[..., T], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[T]:
        """Each task makes `chunksize` calls. If the results are not read to their end, the rest is cancelled."""
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        calls: list[_Call] = [(each, {}) for each in zip(*iterables, strict=False)]
        chunks = [calls[start : start + chunksize] for start in range(0, len(calls), chunksize)]
        futures = self._send(fn, chunks, is_map=True) if chunks else []
        give_up_s = None if timeout is None else time.monotonic() + timeout

        def results() -> Iterator[T]:
            try:
                for future in futures:
                    values, failure = future.result(give_up_s and give_up_s - time.monotonic())
                    yield from values
                    if failure:
                        raise failure
            finally:
                for future in futures:
                    future.cancel()

        return results()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Unlike in the standard executors, `cancel_futures` also stops calls that are running."""
        with self._lock:
            self._is_shut_down, watcher = True, self._watcher
            futures = [future for each in self._sent for future in list(each.futures.values())]
        for future in futures if cancel_futures else ():
            future.cancel()
        if wait and watcher:
            watcher.join()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.shutdown(cancel_futures=kind is KeyboardInterrupt)

    def _send(
        self, function: Callable[..., Any], chunks: Sequence[list[_Call]], *, is_map: bool
    ) -> list[JobFuture[Any]]:
        if self._is_shut_down:
            raise RuntimeError("cannot schedule new futures after shutdown")
        is_own = self._python == sys.executable and not self._options.get("image")
        files = {
            "call.py": Path(call.__file__).read_bytes(),
            "path": json.dumps([str(Path(each).absolute()) for each in sys.path] if is_own else []).encode(),
            "function": cloudpickle.dumps(function),
            **{str(task): cloudpickle.dumps(each) for task, each in enumerate(chunks)},
        }
        options: dict[str, Any] = self._options | {"downloads": [call.OUTCOME], "job": self._named_after(function)}
        if is_map:
            options["array"] = f"0-{len(chunks) - 1}"
            options["replicas"] = min(self._at_once or len(chunks), limits.CAPSULES_PER_MISSION)
        more = {f"{call.FOLDER}/{name}": content for name, content in files.items()}
        with tempfile.TemporaryDirectory() as empty, Upload(options.pop("upload", None) or empty, more=more) as upload:
            job = self._jobs.run([self._python, f"{call.FOLDER}/call.py"], upload=upload, **options)
        futures: list[JobFuture[Any]] = [JobFuture(job, task) for task in range(len(chunks))]
        for future in futures:
            future.add_done_callback(lambda done: self._news.set() if done.cancelled() else None)
        with self._lock:
            self._sent.append(_Sent(job, dict(enumerate(futures)), is_map))
            # Not a daemon thread: as with any executor, the program waits for its calls before it exits.
            if not self._watcher:
                self._watcher = threading.Thread(target=self._watch, name="orbit-executor")
                self._watcher.start()
        self._news.set()
        return futures

    def _named_after(self, function: Callable[..., Any]) -> JobOptions:
        given: JobOptions = self._options.get("job") or JobOptions()
        return replace(given, name=given.name or ascii(getattr(function, "__name__", "call"))[1:-1][:200])

    def _watch(self) -> None:
        backoff = Backoff(0.05, 1.0, factor=1.5)
        while True:
            with self._lock:
                self._sent = [each for each in self._sent if each.futures]
                if not (sent := list(self._sent)):
                    self._watcher, clients, self._clients = None, self._clients, {}
                    break
            by_address = sorted(sent, key=lambda each: each.job.address)
            for address, group in itertools.groupby(by_address, lambda each: each.job.address):
                self._look_at(address, list(group))
            cost_s = sum(len(each.futures) for each in sent) / _CALLS_SEEN_PER_S
            if self._news.wait(max(backoff.next_s(), cost_s)):
                self._news.clear()
                backoff.reset()
        for client in clients.values():
            client.close()

    def _look_at(self, address: str, sent: Sequence[_Sent]) -> None:
        """Updates the futures of one Constellation.

        Outages are retried; other errors fail the futures, or they hang.
        """
        try:
            if address not in self._clients:
                self._clients[address] = ConstellationClient(address, certs=self._certs)
                self._clients[address].status()  # This teaches the client the standbys' addresses.
            client, by_name = self._clients[address], {each.job.name: each for each in sent}
            for each in sent:
                _pass_on_cancels(client, each)
            wanted = JobFilter(names=tuple(by_name), teams=(sent[0].job.team,), from_history=True)
            rows = [each for each in client.jobs.find(wanted) if each.mission in by_name]
            for row in rows:
                self._note(client, by_name[row.mission], row)
            for name in by_name.keys() - {each.mission for each in rows if each.request}:
                _fail(by_name[name], CallFailed(f"Mission {name} was deleted"))
        except (Unreachable, Overloaded, LogUnavailable):
            return
        except Exception as error:
            for each in sent:
                _fail(each, error)

    def _note(self, client: ConstellationClient, sent: _Sent, row: JobRecord) -> None:
        tasks = itertools.chain(*spans_in(parse_indexes(row.tasks))) if row.tasks and row.has_ended else [row.task or 0]
        for future in filter(None, map(sent.futures.get, tasks)) if row.has_ended or not row.tasks else ():
            future.has_started = row.state is JobState.RUNNING
            if not row.has_ended or row.state is JobState.REQUEUED or future.cancelled():
                continue
            if row.state is JobState.CANCELLED:  # Someone else cancelled the job.
                future.cancel()
                continue
            values, failure = self._outcome(client, row)
            with suppress(concurrent.futures.InvalidStateError):  # The future was cancelled meanwhile.
                if sent.is_map:
                    future.set_result((values, failure))
                elif failure:
                    future.set_exception(failure)
                else:
                    future.set_result(values[0])
                del sent.futures[future.task]

    def _outcome(self, client: ConstellationClient, row: JobRecord) -> tuple[list[Any], BaseException | None]:
        where = f"job {row.id}{f' on node {row.nodes[0]}' if row.nodes else ''}"
        if row.reason_code is Reason.START_ERROR:
            advice = "give the nodes that interpreter, or name theirs with python="
            return [], CallFailed(f"{where} could not start {self._python} ({row.reason}); {advice}")
        if row.reason_code not in (Reason.COMPLETED, Reason.ERROR):
            return [], CallFailed(f"{where} failed: {row.reason}")
        with tempfile.TemporaryDirectory() as folder:
            if client.capsules.download(capsule := capsules_of(row)[0], {call.OUTCOME: "outcome"}, folder):
                said = b"".join(each.data for each in client.read_log(capsule).pieces if each.stderr)
                return [], CallFailed(f"{where} left no result ({row.reason}): {said[-2000:].decode(errors='replace')}")
            results, failure, text = cloudpickle.loads(Path(folder, "outcome").read_bytes())
        try:
            values = list(map(cloudpickle.loads, results))
        except Exception as error:
            return [], error
        return values, _exception_in(failure, text, where) if text else None


def _exception_in(pickled: bytes, text: str, where: str) -> BaseException:
    try:
        error: BaseException = cloudpickle.loads(pickled)
    except Exception:
        error = CallFailed(f"{where} raised {text.strip().splitlines()[-1]}")
    error.__cause__ = RemoteTraceback(f"in {where}:\n{text}")
    return error


def _pass_on_cancels(client: ConstellationClient, sent: _Sent) -> None:
    if cancelled := [task for task, future in sent.futures.items() if future.cancelled()]:
        spans = spell_indexes(sum(1 << each for each in cancelled)).split(",")
        for start in range(0, len(spans), 1000):
            tasks = ",".join(spans[start : start + 1000]) * sent.is_map
            with suppress(Refused):  # The Mission has been deleted.
                client.cancel(sent.job.name, team=sent.job.team, tasks=tasks, user=login_name())
        for task in cancelled:
            sent.futures.pop(task).set_running_or_notify_cancel()  # Only this notifies `wait` and `as_completed`.


def _fail(sent: _Sent, error: BaseException) -> None:
    while sent.futures:
        try:
            (future := sent.futures.popitem()[1]).set_exception(error)
        except concurrent.futures.InvalidStateError:
            future.set_running_or_notify_cancel()
