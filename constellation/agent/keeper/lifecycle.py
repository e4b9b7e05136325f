"""A capsule's Payloads from first to last: init Payloads in order, sidecars, restarts and probes."""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from constellation.agent.cgroups import CapsuleCgroup
from constellation.agent.drivers.driver import Child, StartError
from constellation.agent.keeper.children import Children
from constellation.agent.keeper.probes import verdicts
from constellation.agent.tasks import cancelled
from orbit_api.model.agents import Order, RunReport, as_reason
from orbit_api.model.execution import QUICK_FAILURE_S, Execution, Step
from orbit_api.model.mission import Restart
from orbit_api.model.payload import Payload
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import TransferFailed
from orbit_api.rules.quantity import describe_bytes
from orbit_api.rules.resources import MEMORY

_FIRST_BACKOFF_S = 1.0
_LONGEST_BACKOFF_S = 300.0
_AWAIT_MOVE_S = 10.0
_STABLE_S = 600.0  # A Payload that has run this long starts its backoff afresh.


class PayloadExit(NamedTuple):
    code: int
    why: Why = Why()
    started: bool = True


class Lifecycle:
    def __init__(
        self,
        order: Order,
        children: Children,
        cgroup: CapsuleCgroup | None,
        before: Execution,
        changed: Callable[[], None],
    ) -> None:
        self._order = order
        self._module = order.module
        self._children = children
        self._cgroup = cgroup
        self._changed = changed
        self.execution = replace(before, started_at=before.started_at or datetime.now(UTC))
        self._ready: set[str] = set()
        self._running: dict[str, Child] = {}
        self._up: dict[str, asyncio.Event] = {each.name: asyncio.Event() for each in order.module.all_payloads}
        self._troubles: dict[str, Why] = {}
        self._over_limit: set[str] = set()
        self._unready: dict[str, Why] = {}
        self._failed_probes: dict[str, str] = {}
        self._initializing = ""
        self._may_move = order.may_retry_elsewhere
        self._is_idle = bool(order.module.allocation and order.module.allocation.idle)
        self._finished: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    def report(self) -> RunReport:
        serving = [each for each in self._module.all_payloads if each.sidecar or each in self._module.payloads]
        running = any(self._up[each.name].is_set() for each in self._module.payloads)
        troubles = [*filter(None, self._unready.values()), *self._troubles.values()]
        initializing = Why(Reason.INITIALIZING, f"Init: {self._initializing}") if self._initializing else Why()
        report = RunReport(
            run_id=self._order.run_id,
            state=CapsuleState.RUNNING if running else CapsuleState.PLACED,
            execution=replace(self.execution, ready=all(each.name in self._ready for each in serving)),
        )
        return self.explained(report, next(reversed(troubles), initializing))

    def explained(self, report: RunReport, why: Why) -> RunReport:
        """Returns the report with its reason set to `why`, followed by any warnings."""
        warnings = [f"warning: {each}" for each in self._children.warnings]
        report = report.because(why.reworded(as_reason("; ".join(filter(None, [why.text, *warnings])))))
        return replace(report, execution=replace(report.execution, has_warnings=True)) if warnings else report

    def is_running(self, payload: Payload) -> bool:
        return payload.name in self._running or (self._is_idle and self._up[payload.name].is_set())

    def finish(self, code: int) -> None:
        """Ends an idle allocation."""
        if not self._is_idle:
            raise TransferFailed("it runs a command of its own, and ends with that")
        if not self._finished.done():
            self._finished.set_result(code)

    def note_steps(self, steps: tuple[Step, ...]) -> None:
        self.execution = replace(self.execution, steps=steps)
        self._changed()

    async def run(self) -> PayloadExit:
        """Returns when the capsule ends by itself. Sidecars are left running, as are all Payloads on cancellation."""
        if self._is_idle:
            return await self._stay_idle()
        tasks: list[asyncio.Task[Any]] = []
        try:
            for payload in self._module.init_payloads:
                self._initializing = payload.name
                self._changed()
                keeping = asyncio.create_task(self._keep(payload, for_ever=payload.sidecar))
                tasks += [keeping, up := asyncio.create_task(self._up[payload.name].wait())]
                await asyncio.wait([keeping, up] if payload.sidecar else [keeping], return_when=asyncio.FIRST_COMPLETED)
                if keeping.done() and keeping.result().code:
                    return keeping.result()
            self._initializing, for_ever = "", not self._module.is_job
            tasks += (
                mains := [asyncio.create_task(self._keep(each, for_ever=for_ever)) for each in self._module.payloads]
            )
            exits = await asyncio.gather(*mains)
            return next((each for each in exits if each.code), PayloadExit(0, Why(Reason.COMPLETED)))
        finally:
            await cancelled(tasks)

    async def _stay_idle(self) -> PayloadExit:
        self._up[name := self._module.payloads[0].name].set()
        self._set_ready(self._module.payloads[0], ready=True)
        code = await self._finished
        if code and (name in self._over_limit or self._kernel_oom_kills(self._module.payloads[0])):
            return self._out_of_memory(self._module.payloads[0], "it")
        reason = Reason.ERROR if code else Reason.COMPLETED
        return PayloadExit(code, Why(reason, f"{reason}: it exited with code {code}"))

    def send_signal(self, number: int, *, to_children: bool = False) -> bool:
        """Signals the first process of each main Payload, and returns whether any was running.

        The process group is signalled only with `to_children`, because the signal would most likely kill the children.
        """
        children = [self._running[each.name] for each in self._module.payloads if each.name in self._running]
        for child in (each for each in children if not each.exit_code.done()):
            with suppress(OSError):
                (os.killpg if to_children else os.kill)(child.pid, number)
        return bool(children)

    def kill_for_memory(self, payload: str) -> None:
        """Kills a Payload that the watchdog found over its memory limit, or all Payloads if the name is empty."""
        names = [payload] if payload else list(self._up)
        self._over_limit.update(names)
        self._children.kill(names)

    async def _keep(self, payload: Payload, *, for_ever: bool) -> PayloadExit:
        backoff, name = Backoff(_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S), payload.name
        while True:
            began_s = time.monotonic()
            ended = await self._run_once(payload)
            if ended.code:
                self.execution = replace(self.execution, exit_code=int(ended.code))
            self._troubles.pop(name, None)
            if ended.code and not for_ever and time.monotonic() - began_s < QUICK_FAILURE_S:
                await self._await_move(name, ended)
            if not self._goes_again(ended, for_ever):
                self._changed()
                return ended
            if time.monotonic() - began_s > _STABLE_S:
                backoff.reset()
            backoff_s = backoff.next_s()
            self._troubles[name] = Why(
                Reason.CRASH_LOOP_BACK_OFF, f"CrashLoopBackOff, for {backoff_s:g}s after {ended.why}"
            )
            self._changed()
            await asyncio.sleep(backoff_s)
            self._troubles[name] = Why(Reason.RESTARTED, f"restarted after {ended.why}")
            restarts, why = self.execution.restarts + 1, as_reason(ended.why.text)
            self.execution = replace(self.execution, restarts=restarts, restarted_after=why)

    async def _await_move(self, name: str, ended: PayloadExit) -> None:
        """Waits for the Constellation to stop the run and place it elsewhere. Otherwise the retry happens here."""
        has_a_retry = self._goes_again(ended._replace(started=True), for_ever=False)
        if self._may_move and has_a_retry and ended.why.code is not Reason.OOM_KILLED:
            self._may_move, self._troubles[name] = False, Why(Reason.RETRYING, f"Retrying after {ended.why}")
            self._changed()
            await asyncio.sleep(_AWAIT_MOVE_S)
            del self._troubles[name]

    def _goes_again(self, ended: PayloadExit, for_ever: bool) -> bool:
        module = self._module
        if module.is_job and not ended.started:
            return False
        spent = module.max_restarts is not None and self.execution.restarts >= module.max_restarts
        return for_ever or (ended.code != 0 and module.restart is not Restart.NEVER and not spent)

    async def _run_once(self, payload: Payload) -> PayloadExit:
        oom_kills = self._kernel_oom_kills(payload)
        self._over_limit.discard(payload.name)
        self._children.restarts = self.execution.restarts
        try:
            child = await self._children.start(payload)
        except StartError as error:
            await self._children.clear_up_after(payload)
            return PayloadExit(error.code, Why(Reason.START_ERROR, f"StartError: {error}"), started=False)
        if not (payload.sidecar and payload.startup):  # Later Payloads wait for that probe.
            self._up[payload.name].set()
        self._running[payload.name] = child
        watching = asyncio.create_task(self._watch(payload))
        try:
            code = await child.exit_code
        finally:
            del self._running[payload.name]
            await cancelled([watching])
            self._ready.discard(payload.name)
        await self._children.clear_up_after(payload)

        who = f"Payload {payload.name}" if len(self._module.all_payloads) > 1 else "it"
        if probe_and_fault := self._failed_probes.pop(payload.name, ""):
            why = Why(Reason.UNHEALTHY, f"Unhealthy: {who} failed its {probe_and_fault}")
            return PayloadExit(code or 128 + signal.SIGTERM, why)
        if code and (payload.name in self._over_limit or self._kernel_oom_kills(payload) > oom_kills):
            return self._out_of_memory(payload, who)
        reason = Reason.ERROR if code else Reason.COMPLETED
        return PayloadExit(code, Why(reason, f"{reason}: {who} exited with code {code}"))

    def _out_of_memory(self, payload: Payload, who: str) -> PayloadExit:
        self.execution = replace(self.execution, oom_kills=self.execution.oom_kills + 1)
        limit = payload.limits.get(MEMORY) or self._order.whole_limit()
        what = f"went over the memory limit of {describe_bytes(limit)}" if limit else "ran the node out of memory"
        return PayloadExit(128 + signal.SIGKILL, Why(Reason.OOM_KILLED, f"OOMKilled: {who} {what}"))

    async def _watch(self, payload: Payload) -> None:
        """Runs a Payload's probes, and stops the Payload if its startup or liveness probe fails."""
        probe = partial(verdicts, self._children, payload, started_s=asyncio.get_running_loop().time())
        self._changed()
        if payload.startup and (fault := await anext(probe(payload.startup))):
            await self._stop_unhealthy(payload, f"startup probe: {fault}")
            return
        self._up[payload.name].set()
        self._set_ready(payload, ready=not payload.readiness)

        async def follow_readiness() -> None:
            if payload.readiness:
                async for fault in probe(payload.readiness):
                    unready = Why(Reason.NOT_READY, f"NotReady: its readiness probe fails: {fault}")
                    self._unready[payload.name] = unready if fault else Why()
                    self._set_ready(payload, ready=not fault)

        following = asyncio.create_task(follow_readiness())
        try:
            if not payload.liveness:
                await following
                return
            async for fault in probe(payload.liveness):
                if fault:
                    break
        finally:
            await cancelled([following])
            self._unready.pop(payload.name, None)
        await self._stop_unhealthy(payload, f"liveness probe: {fault}")

    async def _stop_unhealthy(self, payload: Payload, probe_and_fault: str) -> None:
        was_listed = self.report().execution.ready
        self._failed_probes[payload.name] = probe_and_fault
        self._troubles[payload.name] = Why(
            Reason.UNHEALTHY, f"Unhealthy: stopping it, as it failed its {probe_and_fault}"
        )
        self._set_ready(payload, ready=False)
        await asyncio.sleep(self._module.stops_after_s * was_listed)
        await self._children.stop([payload.name], self._module.grace_s)

    def _set_ready(self, payload: Payload, *, ready: bool) -> None:
        (self._ready.add if ready else self._ready.discard)(payload.name)
        self._changed()

    def _kernel_oom_kills(self, payload: Payload) -> int:
        return self._cgroup.oom_kills(self._module.all_payloads.index(payload)) if self._cgroup else 0
