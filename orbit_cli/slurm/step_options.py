"""Works out from srun's options what a step asks of its job, and what each of its tasks runs."""

import os
import re
import secrets
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from orbit_api.client.jobs.step import TaskPlace, step_name
from orbit_api.model.control import StepRequest, Task
from orbit_api.model.indexes import parse_indexes
from orbit_api.model.job_options import Streams
from orbit_api.model.jobs import JobRecord
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.limits import MIB
from orbit_api.rules.resources import MEMORY
from orbit_api.rules.slurm_notation import file_name, file_values
from orbit_cli.display.keyboard import own_terminal
from orbit_cli.slurm.arguments import Given
from orbit_cli.slurm.errors import SlurmError, say
from orbit_cli.slurm.job_options import count, hosts, node_range, open_mode, value
from orbit_cli.slurm.job_view import node_cpus, node_gpus
from orbit_cli.slurm.shape import Gpus
from orbit_cli.slurm.values import parse_mib


def step_request(given: Given, job: JobRecord, program: str, *, is_own_job: bool) -> StepRequest:
    """Builds a step's request. If srun created the job, the step uses the whole job. Raises SlurmError."""
    gpus, (required, excluded) = Gpus.of(given), ((), ()) if is_own_job else _ranks(given, job)
    (least, most), usable = (0, 0) if is_own_job else node_range(given), len(job.nodes) - len(excluded)
    if least > len(job.nodes):
        raise SlurmError(f"Only allocated {len(job.nodes)} nodes asked for {least}")
    if 0 < job.requests.get(MEMORY, 0) < (value(given, "mem", parse_mib) or 0) * MIB:
        raise SlurmError(f"Unable to create step for job {job.id}: Memory required by task is not available")
    nodes = min(most or len(required) or usable, usable)
    tasks = _task_count(given, job, gpus, nodes, is_narrowed=bool(most or required or excluded))
    if tasks < least:
        say(f"srun: Warning: can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}")
    nodes = min(nodes, tasks)
    if nodes < len(required):  # Any of the listed nodes will do.
        required, excluded = (), tuple(each for each in range(len(job.nodes)) if each not in required)
    is_exact = not is_own_job and bool(given.keys() & {"exact", "exclusive"})
    of_job = (job.job.allocation and job.job.allocation.cpus_per_task) or 1
    cpus = count(given, "cpus-per-task") or count(given, "cpus-per-gpu") * gpus.per_task or of_job * is_exact
    gpus = _bound(gpus, given, -(-tasks // nodes)) if node_gpus(job) and gpus.per_node != 0 else gpus
    return StepRequest(
        id=secrets.token_hex(16),
        name=step_name(given.get("job-name") or program),
        tasks=tasks,
        cpus_per_task=0 if "whole" in given else cpus,
        required=required,
        excluded=excluded,
        least_nodes=min(least, nodes) if least else 1 if cpus and not is_own_job else nodes,
        most_nodes=nodes,
        tasks_per_node=count(given, "ntasks-per-node"),
        gpus_per_node=-(-gpus.in_all // nodes) if gpus.in_all and not gpus.per_task else gpus.per_node,
        gpus_per_task=gpus.per_task,
        overlaps="overlap" in given,
        overcommits="overcommit" in given,
    )


def shares_gpus(given: Given) -> bool:
    """Whether each task is to see one GPU, which it shares with its neighbours."""
    return count(given, "ntasks-per-gpu") > 1 and "gpu-bind" not in given


def _bound(gpus: Gpus, given: Given, tasks_a_node: int) -> Gpus:
    """Applies --gpu-bind. A task sees only its own GPUs if they are counted per task, but NCCL may need them all."""
    usual = "single:1" * (given.get("ntasks-per-gpu") == "1")
    how, _, number = given.get("gpu-bind", usual).lower().rpartition(",")[2].partition(":")
    if how == "none" and gpus.per_task:
        return gpus._replace(per_node=gpus.per_node or gpus.per_task * tasks_a_node, per_task=0)
    return gpus._replace(per_task=int(number)) if number else gpus


def _task_count(given: Given, job: JobRecord, gpus: Gpus, nodes: int, *, is_narrowed: bool) -> int:
    """The step's task count. On only some of the job's nodes, the default is no more than those nodes hold."""
    if tasks := count(given, "ntasks") or count(given, "ntasks-per-node") * nodes:
        return tasks
    if gpus.in_all and gpus.per_task:
        return max(gpus.in_all // gpus.per_task, 1)
    of_job, per_node = (
        int(e) if (e := os.environ.get(f"SLURM_{n}", "")).isdecimal() else 0 for n in ("NTASKS", "NTASKS_PER_NODE")
    )
    if os.environ.get("SLURM_JOB_ID") != str(job.id):
        of_job, per_node = job.job.allocation.tasks if job.job.allocation else 0, 0
    if is_narrowed and of_job:
        return per_node * nodes or min(of_job, nodes * node_cpus(job))
    return of_job or nodes


def _ranks(given: Given, job: JobRecord) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ranks of the nodes that the step must use, and of the nodes that it may not use."""
    required, excluded, first = hosts(given, "nodelist"), hosts(given, "exclude"), value(given, "relative", int) or 0
    if not set(required) <= set(job.nodes) or set(job.nodes[first:]) <= set(excluded):
        raise SlurmError(f"Unable to create step for job {job.id}: Requested node configuration is not available")
    barred = tuple(rank for rank, name in enumerate(job.nodes) if name in excluded or rank < first)
    return tuple(map(job.nodes.index, required)), barred


class TaskMaker:
    """Builds a step's tasks. Files named with %t, %n or %N are opened on the node, and srun opens all others."""

    def __init__(self, given: Given, command: list[str], job: JobRecord, step: int) -> None:
        self._given, self._command = given, command
        self._programs = _programs_in(command[0]) if "multi-prog" in given else []
        self._values = file_values(job.job.id, job.id, job.task, job.job.name, job.user)
        self._values |= {"s": step, "J": f"{job.id}.{step}"}
        self._appends = bool(job.attempts) if (mode := open_mode(given)) is None else mode
        self._opened: set[str] = set()
        self._variables = _own_variables(given)
        output = given.get("output", "")
        self._patterns = {"input": given.get("input", ""), "output": output, "error": given.get("error", output)}

    def task_at(self, place: TaskPlace) -> Task:
        values: dict[str, int | str] = {"t": place.task, "n": place.node_id, "N": place.node.partition(".")[0]}
        values = self._values | values
        paths = {name: self._on_node(name, each, place, values) for name, each in self._patterns.items()}
        paths["error"] = paths["error"] or ("/dev/stderr" if paths["output"] else "")
        written = {paths["output"], paths["error"]} - {"", os.devnull, "/dev/stderr"}
        appends, self._opened = self._appends or bool(written & self._opened), self._opened | written
        has_terminal = "pty" in self._given and not place.task
        return Task(
            command=self._command_of(place.task),
            env=self._variables,
            streams=Streams(**paths, append=appends) if any(paths.values()) else None,
            stdin=has_terminal or (not paths["input"] and "pty" not in self._given),
            terminal=own_terminal() if has_terminal else None,
        )

    def own_streams(self, stack: ExitStack, folder: str) -> tuple[IO[bytes], IO[bytes]]:
        """Opens the files to which srun writes standard output and standard error. Raises OSError."""
        files: dict[str, IO[bytes]] = {}
        for pattern in {self._patterns["output"], self._patterns["error"]}:
            if _is_file(pattern) and not _is_for_each(pattern):
                (path := Path(folder, file_name(pattern, self._values))).parent.mkdir(parents=True, exist_ok=True)
                files[pattern] = stack.enter_context(path.open("ab"))
                if not self._appends and path.is_file():
                    files[pattern].truncate(0)
        return files.get(self._patterns["output"], sys.stdout.buffer), files.get(
            self._patterns["error"], sys.stderr.buffer
        )

    def own_input(self, folder: str) -> Path | None:
        """The file that all tasks read, in place of srun's own standard input."""
        pattern = self._patterns["input"]
        return (
            Path(folder, file_name(pattern, self._values)) if _is_file(pattern) and not _is_for_each(pattern) else None
        )

    def _on_node(self, stream: str, pattern: str, place: TaskPlace, values: dict[str, int | str]) -> str:
        """The path that a task opens on its node for a stream, or "" if the stream goes through srun."""
        is_left_out = pattern.lower() == "none" or (pattern.isdecimal() and int(pattern) != place.task)
        if is_left_out or ("pty" in self._given and place.task):
            return os.devnull
        return file_name(pattern, values) if _is_for_each(pattern) else ""

    def _command_of(self, task: int) -> tuple[str, ...]:
        if "multi-prog" not in self._given:
            return tuple(self._command)
        for tasks, words in self._programs:
            if tasks >> task & 1:
                offset = (tasks & (1 << task) - 1).bit_count()
                return (*(e.replace("%t", str(task)).replace("%o", str(offset)) for e in words), *self._command[1:])
        raise SlurmError(f"Configuration file {self._command[0]} invalid, no record for task id {task}")


def _own_variables(given: Given) -> Labels:
    """Variables for step options that override the job's. Programs use them to count their threads and peers."""
    names = "cpus-per-task", "ntasks-per-node", "job-name"
    variables = {f"SLURM_{each.upper().replace('-', '_')}": given[each] for each in names if given.get(each)}
    if "preserve-env" in given:
        kept = "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NNODES", "SLURM_TASKS_PER_NODE"
        variables |= {each: os.environ[each] for each in kept if each in os.environ}
    return Labels.parse(variables)


def _is_file(pattern: str) -> bool:
    return pattern.lower() not in ("", "all", "none") and not pattern.isdecimal()


def _is_for_each(pattern: str) -> bool:
    return "\\" not in pattern and bool(re.search("%[0-9]*[tnN]", pattern.replace("%%", "")))


def _programs_in(path: str) -> list[tuple[int, list[str]]]:
    """The lines of a --multi-prog file: the tasks that each is for, as bits, and their command."""
    programs = []
    try:
        lines = Path(path).read_text(errors="surrogateescape").replace("\\\n", " ").splitlines()
    except OSError as error:
        raise SlurmError(f"Unable to open configuration file {path}: {error.strerror}") from None
    for number, line in enumerate(lines, start=1):
        try:
            if words := shlex.split(line, comments=True):
                programs.append((-1 if words[0] == "*" else parse_indexes(words[0]), [words[1], *words[2:]]))
        except (ValueError, IndexError):
            raise SlurmError(f"Line {number} of configuration file {path} invalid") from None
    return programs
