"""`salloc`."""

import os
import signal
import subprocess
import time
from collections import deque

from orbit_api.model.control import Finish, signal_name
from orbit_api.model.jobs import JobState
from orbit_api.model.slurm_variables import job_variables as allocation_variables
from orbit_api.rules.resources import CPU
from orbit_cli.slurm.allocation import ENDING, Held, allocation, noted_signals
from orbit_cli.slurm.arguments import Given, Options
from orbit_cli.slurm.errors import BAD_OPTION, SlurmError, say
from orbit_cli.slurm.job_options import OF_ALL, REFUSED, exported, merged, value
from orbit_cli.slurm.request import job_variables, working_dir

_OPTIONS = Options(
    "salloc",
    f"{OF_ALL} bell no-bell I:immediate? K:kill-command? no-shell wait-all-nodes=",
    REFUSED,
    code=BAD_OPTION,
    usage="[COMMAND [ARGUMENT...]]",
)
_VARIABLES = """
    ACCOUNT CLUSTERS CONSTRAINT CPUS_PER_GPU EXCLUSIVE GPUS GPUS_PER_NODE GPUS_PER_TASK GRES HINT IMMEDIATE
    KILL_CMD>kill-command MEM_PER_CPU MEM_PER_GPU MEM_PER_NODE>mem OVERCOMMIT PARTITION QOS RESERVATION SIGNAL
    TIMELIMIT>time WCKEY
"""
_LOOK_EVERY_S = 2.0


def salloc(words: list[str]) -> int:
    typed, command = _OPTIONS.read(words)
    name = "interactive"
    given = merged({"job-name": name}, _OPTIONS.from_variables("SALLOC_", _VARIABLES), typed)
    kill_with = value(given, "kill-command", lambda text: signal.Signals[f"SIG{signal_name(text or 'TERM')}"])
    signals = noted_signals(*ENDING, signal.SIGUSR1, signal.SIGUSR2)
    tell = (lambda _: None) if "quiet" in given else say
    with allocation(given, name, "salloc", signals) as held:
        tell(f"salloc: Granted job allocation {held.job.id}")
        if "no-shell" in given:
            held.is_left_running = True
            return 0
        code = _run(command or [os.environ.get("SHELL") or "/bin/sh"], given, held, signals, kill_with)
        held.finish = Finish(exit_code=code if code >= 0 else 128 - code, signal=max(-code, 0))
        tell(f"salloc: Relinquishing job allocation {held.job.id}")
    return code if code >= 0 else 1


def _run(command: list[str], given: Given, held: Held, signals: deque[int], kill_with: int | None) -> int:
    """Runs the command on this machine. Returns its exit code, which is negative if a signal killed it."""
    job, cluster = held.job, held.cluster
    variables = allocation_variables(job.job, None, job.nodes, job.requests.get(CPU, 0), job.team, cluster.name)
    variables |= job_variables(given) | {"ORBIT_CONSTELLATION": ",".join(cluster.addresses)}
    del variables["SLURM_CPUS_ON_NODE"]  # This machine is not one of the job's nodes.
    environment = exported("ALL", is_new_job=True) | {os.fsencode(k): os.fsencode(v) for k, v in variables.items()}
    try:
        process = subprocess.Popen(command, env=environment, cwd=working_dir(given))
    except OSError as error:
        raise SlurmError(f'Unable to exec command "{command[0]}": {error.strerror}') from None
    look_s = time.monotonic() + _LOOK_EVERY_S
    while (code := process.poll()) is None:
        while signals:
            # A terminal also sends these two to the child.
            if (number := signals.popleft()) not in (signal.SIGINT, signal.SIGQUIT):
                process.send_signal(number)
        if held.job.state is JobState.RUNNING and time.monotonic() > look_s:
            look_s = time.monotonic() + _LOOK_EVERY_S
            if held.look().state is not JobState.RUNNING:
                say(f"salloc: Job allocation {job.id} has been revoked: {held.job.reason}")
                if kill_with:
                    process.send_signal(kill_with)
        time.sleep(0.02)
    return code
