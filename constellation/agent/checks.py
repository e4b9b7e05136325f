"""Runs the operator's health check and --before-job and --after-job commands, as the agent's user."""

import asyncio
import math
import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import structlog

from constellation.agent.host import HOME_VARIABLE, Host
from constellation.agent.run import Run
from orbit_api.model.agents import as_reason
from orbit_api.model.keys import CapsuleKey
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState
from orbit_api.primitives import limits
from orbit_api.primitives.memory import BoundedDict
from orbit_api.rules.quantity import describe_duration

_LEAST_PATIENCE_S, _MOST_PATIENCE_S = 5.0, 300.0
_MOST_STRIKES, _STRIKE_BYTES = 3, 1024
_TAIL_BYTES = 4096

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Commands:
    health_check: str = ""
    every_s: float = 60.0
    before_job: str = ""
    after_job: str = ""


class Checks:
    """A failed --before-job or --after-job command makes the node unhealthy for one health check interval."""

    def __init__(self, commands: Commands, host: Host) -> None:
        self.commands = commands
        self.has_checked = asyncio.Event()
        self._host = host
        self._health = "its health check has yet to finish" if commands.health_check else ""
        self._job_fault, self._job_fault_until_s = "", -math.inf
        self._passes = 0  # How often --before-job has succeeded.
        # Per capsule: its counted failures, and the value of `_passes` at its last failure.
        self._strikes = BoundedDict[CapsuleKey, tuple[int, int]]()

    @property
    def fault(self) -> str:
        """Why the node should take no work, or "" if it is healthy."""
        return self._health or (self._job_fault if time.monotonic() < self._job_fault_until_s else "")

    async def check_health(self) -> None:
        patience_s = min(max(self.commands.every_s, _LEAST_PATIENCE_S), _MOST_PATIENCE_S)
        while self.commands.health_check:
            began_s, before = time.monotonic(), self._health
            self._health = await _failure_of("its health check", self.commands.health_check, {}, patience_s)
            if bool(self._health) != bool(before) or not self.has_checked.is_set():
                (log.warning if self._health else log.info)("health checked", fault=self._health)
            self.has_checked.set()
            await asyncio.sleep(began_s + self.commands.every_s - time.monotonic())
        self.has_checked.set()

    async def before(self, run: Run) -> None:
        """Runs --before-job. If the command fails, the job goes back to the queue.

        The job fails instead if the command keeps failing for this job while passing for others. A rank also fails,
        because the other ranks may have started, and only a retry may start them again.
        """
        if not (fault := await self._for_job("--before-job", self.commands.before_job, run)):
            run.has_had_before_job, self._passes = True, self._passes + 1
            return
        strikes, passes = self._strikes.get(key := run.order.capsule.key) or (0, -1)
        self._strikes.put(key, (strikes := strikes + (passes != self._passes), self._passes), _STRIKE_BYTES)
        state = (
            CapsuleState.FAILED if strikes >= _MOST_STRIKES or run.order.module.distributed else CapsuleState.PENDING
        )
        run.provisions = None
        run.end(state, Why(Reason.NODE_ERROR, f"NodeError: {fault}"))

    async def after(self, run: Run) -> None:
        if self.commands.after_job:
            await self._for_job("--after-job", self.commands.after_job, run)
        run.note_cleaned_up()

    async def _for_job(self, flag: str, command: str, run: Run) -> str:
        order, owner, code = run.order, self._host.owner(run.order), run.report.execution.exit_code
        has_exited = run.report.has_verdict or run.report.reason_code is Reason.RETRYING
        variables = {
            "CAPSULE_NAME": order.capsule.name,
            "CAPSULE_TEAM": order.capsule.team,
            "CAPSULE_USER": order.user,
            "CAPSULE_UID": str(owner.uid if owner else os.geteuid()),
            "CAPSULE_EXIT_CODE": str(code) if has_exited and code is not None else "",
            HOME_VARIABLE: str(run.folder.home.readlink()) if run.has_own_home() else "",
            "CUDA_VISIBLE_DEVICES": ",".join(self._host.devices(order)),
        }
        if fault := await _failure_of(f"the node's {flag} command", command, variables, _MOST_PATIENCE_S):
            self._job_fault, self._job_fault_until_s = fault, time.monotonic() + self.commands.every_s
            log.warning("a job's command failed", capsule=order.capsule.name, team=order.capsule.team, cause=fault)
        return fault


async def _failure_of(what: str, command: str, variables: Mapping[str, str], patience_s: float) -> str:
    """Runs a command, and returns why it failed, or "" on success.

    Processes that the command leaves running are killed, unless they have started their own session.
    """
    loop, tail, (reading, writing) = asyncio.get_running_loop(), bytearray(), os.pipe2(os.O_CLOEXEC)

    def read() -> None:
        with suppress(BlockingIOError):
            tail.extend(os.read(reading, 16 * _TAIL_BYTES))
            del tail[:-_TAIL_BYTES]

    os.set_blocking(reading, False)
    loop.add_reader(reading, read)
    process = None
    try:
        process = await asyncio.create_subprocess_shell(
            command, subprocess.DEVNULL, writing, writing, env=os.environ | variables, start_new_session=True
        )
        code = await asyncio.wait_for(process.wait(), patience_s)
        how = f"exited with code {code}" if code else ""
    except TimeoutError:
        how = f"did not finish within {describe_duration(patience_s)}"
    except OSError as error:
        how = f"cannot be run ({error.strerror})"
    finally:
        with suppress(OSError):
            if process:
                os.killpg(process.pid, signal.SIGKILL)
        read()
        loop.remove_reader(reading)
        os.close(reading)
        os.close(writing)
    words = " ".join(tail.decode(errors="replace").split())[-(limits.REASON_LENGTH // 2) :]
    return as_reason(f"{what} {how}{': ' * bool(words)}{words}") if how else ""
