"""Starts and stops the machine's runs to match the Constellation's orders, and guards its memory and disks."""

import time
from collections.abc import Callable, Collection, Coroutine, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import psutil
import structlog
from google.protobuf.message import DecodeError

from constellation.agent.checks import Checks
from constellation.agent.cores import cores_for
from constellation.agent.disk_guard import DiskGuard
from constellation.agent.folder import KeeperCommand, RunFolder
from constellation.agent.gateway import Gateway
from constellation.agent.gpus import GpuWatch
from constellation.agent.host import Host
from constellation.agent.kept import KeptRuns
from constellation.agent.launcher import Launcher
from constellation.agent.marks import mark_on
from constellation.agent.meter import Meter, machine_counters
from constellation.agent.preparation import Preparer
from constellation.agent.pressure import Tenant, eviction_rank, shortage
from constellation.agent.processes import ProcessTable
from constellation.agent.run import Run
from constellation.agent.store import Store
from orbit_api.model.agents import NodeReport, Order, RunReport
from orbit_api.model.node import Node
from orbit_api.model.reasons import Reason
from orbit_api.model.records import CapsuleState
from orbit_api.net.local_accounts import own_account
from orbit_api.primitives.errors import InvalidInput, LogUnavailable, OrbitError
from orbit_api.rules.constraints import DISK_PRESSURE, MEMORY_PRESSURE, Ability
from orbit_api.rules.resources import DEVICE_MILLI

_MEASURE_EVERY_S = 0.25
_PRESSURE_LASTS_S = 30.0
# After a reboot, wait this long for orders before restarting work, which may have been placed elsewhere meanwhile.
_AWAIT_ORDERS_S = 5.0
_RETRY_AFTER_S = 5.0
_STARTS_AT_ONCE = 16
_MOST_GPU_NOTES = 16

log = structlog.get_logger()


class Errands(NamedTuple):
    """The helpers that do a run's slow work, before and after the keeper runs it."""

    launcher: Launcher
    preparer: Preparer
    deliver: Callable[[Run], Coroutine[None, None, None]]
    checks: Checks
    gateway: Gateway


class Found(NamedTuple):
    folder: RunFolder
    order: Order
    has_ended: bool


class Agent:
    def __init__(self, node: Node, store: Store, host: Host, errands: Errands, gpus: GpuWatch, now_s: float) -> None:
        self._gpus = gpus
        self._last_condition: object = None
        self._errands = errands
        self._node = node
        self._device_count = len(node.empty_room().gpus)
        self._store = store
        self._host = host
        self._account = own_account() if Ability.SHARED_ACCOUNT in node.abilities else ""
        self._orders: dict[str, Order] | None = None
        self._runs: dict[str, Run] = {}
        self.kept = KeptRuns(store)
        # Called with the ids of runs that appeared, ended or were released.
        self.on_news: Callable[[Collection[str]], None] = lambda _: None
        self._disks = DiskGuard(Path(host.work_dir), store.directory)
        self._setbacks: dict[str, tuple[float, str]] = {}
        self._table = ProcessTable()
        self._machine = Meter()
        self._machine.note_readiness(ready=True, restarted=False)
        self._started_s = now_s
        self._measured_s = self._short_s = float("-inf")
        self._under_pressure = self._is_halting = False
        # Retired: the node was deleted. Alone: no Constellation is left to report runs to.
        self.is_retired = self.is_alone = False
        errands.gateway.access_of = self._access_of
        self._adopt()
        self._lost = store.lost_runs()

    @property
    def node(self) -> Node:
        taints = (*[MEMORY_PRESSURE] * self._under_pressure, *[DISK_PRESSURE] * self._disks.is_short)
        fault, failed = self._condition()
        if not (taints or fault or failed):
            return self._node
        return replace(self._node, taints=(*self._node.taints, *taints), health_fault=fault, failed_gpus=failed)

    def _condition(self) -> tuple[str, tuple[int, ...]]:
        fault = self._errands.checks.fault or "its GPUs' driver does not answer" * self._gpus.is_hung
        return fault, tuple(at for at in sorted(self._gpus.faults) if at < self._device_count)

    @property
    def is_idle(self) -> bool:
        return not self._runs

    @property
    def run_count(self) -> int:
        return len(self._runs)

    @property
    def has_allocations(self) -> bool:
        return any(run.order.access for run in self._runs.values())

    def _access_of(self, run_id: str) -> str:
        return run.order.access if (run := self._runs.get(run_id)) and run.alive else ""

    def obey(self, orders: Iterable[Order]) -> bool:
        """Replaces the orders. Returns whether a time limit changed, and so the time by which a run must be over."""
        self._orders = {order.run_id: order for order in orders}
        # A ledger restored from a backup does not know that the run ended.
        for run_id in filter(self.kept.get, self._orders):
            folder = self.kept.pop(run_id)
            if (status := folder.read_status()) and status.has_verdict:
                folder.unwanted.unlink(missing_ok=True)
                folder.delivered.unlink(missing_ok=True)
                self._runs[run_id] = Run(folder, self._host)
            else:
                self._store.discard(folder)
        changes = [self._runs[each].follow(self._orders[each]) for each in self._orders.keys() & self._runs.keys()]
        self._setbacks = {run_id: each for run_id, each in self._setbacks.items() if run_id in self._orders}
        for run_id in self._lost - self._orders.keys():
            self._store.forget_start(run_id)
        self._lost &= self._orders.keys()
        return any(changes)

    def forget(self, deleted: Iterable[str], superseded: Iterable[str]) -> None:
        """Allows these runs' folders to be deleted, unless a superseded run has the only copy of its results."""
        for run_id, is_deleted in (dict.fromkeys(superseded, False) | dict.fromkeys(deleted, True)).items():
            if folder := self.kept.get(run_id):
                if is_deleted or not folder.has_only_copy.exists():
                    self._store.discard(self.kept.pop(run_id))
            elif run := self._runs.get(run_id):
                run.is_forgotten, run.is_deleted = True, is_deleted

    def cached(self) -> set[str]:
        """The names of the entries in the node's cache that the runs use."""
        return {name for run in self._runs.values() for name in run.cached}

    def turn(self, now_s: float, rung: Collection[str] | None = None) -> bool:
        """Does one pass over the runs, and returns whether there is news to report.

        Call it often. When keepers ring the bell, pass their run ids as `rung` to refresh only those runs and ended
        ones.
        """
        before, known = (self._under_pressure, self._disks.note, dict(self._setbacks)), self._standing()
        looked_at = [run for each, run in self._runs.items() if rung is None or each in rung or run.report.ended]
        news = any([run.refresh() for run in looked_at])  # noqa: C419 (every run must be refreshed)
        for run_id, run in list(self._runs.items()):
            if run.unwanted or (self._orders is not None and run_id not in self._orders):
                news |= self._let_go(run, now_s)
            elif run.report.ended:
                self._deliver(run, now_s)
            elif run.is_reaped:
                run.clear_orphans()
        if now_s - self._measured_s >= _MEASURE_EVERY_S:
            self._measure(now_s, exactly=False)
            self._relieve_pressure(now_s)
            self._disks.look(self._runs.values())
            self.kept.expire()
        self._start(now_s)
        self.on_news({each for each, _ in known ^ self._standing()})
        was, self._last_condition = self._last_condition, self._condition()
        return news or was != self._last_condition or before != (self._under_pressure, self._disks.note, self._setbacks)

    def halt(self) -> bool:
        """Stops the capsules, as a shutdown of the machine would. Returns whether any is still running."""
        self._is_halting = True
        return any([run.folder.tell(KeeperCommand.STOP) for run in self._runs.values()])  # noqa: C419 (every run must be told)

    def take_samples(self, now_s: float) -> None:
        self._measure(now_s, exactly=True)
        for meter in (self._machine, *(run.meter for run in self._runs.values())):
            meter.close_sample()
        for run in self._runs.values():
            run.save_peaks()

    def running(self) -> dict[str, RunReport]:
        """The current reports of the runs that are running normally, without their usage."""
        return {
            run_id: run.shown
            for run_id, run in self._runs.items()
            if run.shown.state is CapsuleState.RUNNING and not run.shown.images and run_id not in self._setbacks
        }

    def report(self, now_s: float, unchanged: Collection[str] = ()) -> NodeReport:
        runs = {run_id: _as_reported(run, now_s) for run_id, run in self._runs.items() if run_id not in unchanged}
        runs |= {
            run_id: RunReport(run_id=run_id, reason=why, reason_code=Reason.NODE_ERROR)
            for run_id, (_, why) in self._setbacks.items()
        }
        runs |= {each.run_id: RunReport(run_id=each.run_id, unknown=True) for each in self._unknown()}
        notes = self._disks.note, "" if self._host.cgroup_root else "CPU is not capped: the agent has no --cgroup-root"
        return NodeReport(
            node=self.node,
            constellation="" if self.is_idle else self._store.constellation,
            runs=tuple(runs.values()),
            unchanged=tuple(unchanged),
            usage=self._machine.usage(now_s),
            notes=tuple(filter(None, (*notes, *self._gpus.notes()[:_MOST_GPU_NOTES]))),
            obeyed=self._store.obeyed,
            left=self._store.left,
            account=self._account,
            retired=self.is_retired and self.is_idle,
        )

    def note_heard(self, report: NodeReport, logs_refused: Collection[str] = ()) -> None:
        """Records that the leader has accepted the report."""
        for each in report.runs:
            if each.ended and (run := self._runs.get(each.run_id)):
                run.note_heard(has_only_copy=each.run_id in logs_refused)

    def find(self, run_id: str) -> Found | None:
        """Returns None for a run that is ordered but has no folder yet. Raises LogUnavailable for an unknown run."""
        if run := self._runs.get(run_id):
            return Found(run.folder, run.order, run.report.ended)
        if folder := self.kept.get(run_id):
            return Found(folder, folder.read_order(), has_ended=True)
        if self._orders and run_id in self._orders:
            return None
        raise LogUnavailable("it has no log of that capsule")

    def _standing(self) -> set[tuple[str, bool]]:
        return {(run_id, run.report.ended) for run_id, run in self._runs.items()}

    def _unknown(self) -> list[Order]:
        """Orders for runs that are not on this node and that a restored ledger is unsure of. They are never started."""
        orders = (self._orders or {}).values()
        return [each for each in orders if self._is_unknown(each)]

    def _is_unknown(self, order: Order) -> bool:
        return order.capsule.unaccounted and order.run_id not in self._runs and order.run_id not in self._lost

    def _adopt(self) -> None:
        try:
            for folder in self._store.folders():
                run = Run(folder, self._host)
                self._runs[run.order.run_id] = run
        except (OSError, DecodeError, InvalidInput) as error:
            raise OrbitError(f"{folder.path} is damaged ({error}); deleting it stops that capsule") from None
        for run in sorted((each for each in self._runs.values() if each.unwanted), key=_finished_s):
            is_done = not (run.alive or run.owes_results or run.owes_clean_up)
            if is_done and run.clear_orphans():  # Leaving the run out of reports shows that it is gone.
                self._release(run)
        if adopted := sum(run.alive for run in self._runs.values()):
            log.info("adopted", capsules=adopted)

    def _let_go(self, run: Run, now_s: float) -> bool:
        """Stops an unwanted run, and returns whether there is news.

        The run stays in reports until the Constellation has acknowledged that it is gone.
        """
        run.give_up()
        if run.is_reaped and run.clear_orphans():
            if run.owes_clean_up or (run.awaits_delivery and not self.is_alone):
                self._deliver(run, now_s)
            elif run.is_heard or self.is_alone:
                self._release(run)
                return self.is_retired
            else:
                run.note_gone()
        return run.refresh()

    def _deliver(self, run: Run, now_s: float) -> None:
        self._disks.note_end(run)
        if not self.is_alone and run.is_delivery_due(now_s):
            run.begin(self._errands.deliver(run))
        elif run.owes_clean_up and run.is_reaped and (self.is_alone or not run.awaits_delivery):
            run.begin(self._errands.checks.after(run))

    def _release(self, run: Run) -> None:
        del self._runs[run.order.run_id]
        is_needed = run.report.has_verdict or (run.folder.has_only_copy.exists() and not run.is_deleted)
        if is_needed or not (run.is_forgotten or run.report.ended):
            self.kept.add(run.order.run_id, run.folder, _finished_s(run))
        else:
            self._store.discard(run.folder)
        log.info("released", capsule=run.order.capsule.name, team=run.order.capsule.team, reason=run.report.reason)

    def _start(self, now_s: float) -> None:
        awaits_orders = self._orders is None and now_s - self._started_s < _AWAIT_ORDERS_S
        if self._under_pressure or self._disks.is_short or self._is_halting or awaits_orders:
            return
        dead = [run.order for run in self._runs.values() if run.is_reaped and not run.report.ended and not run.unwanted]
        orders = (self._orders or {}).values()
        new = [order for order in orders if order.run_id not in self._runs and not self._is_unknown(order)]
        due = [each for each in dead + new if self._setbacks.get(each.run_id, (now_s,))[0] <= now_s]
        for order in islice((each for each in due if not self._must_wait(each)), _STARTS_AT_ONCE):
            self._setbacks.pop(order.run_id, None)
            try:
                if order.run_id not in self._runs:
                    own = self._as_its_own(order)
                    self._runs[order.run_id] = Run(self._store.create(own), self._host, own)
                    self._lost.discard(order.run_id)
                    log.info("starting", capsule=order.capsule.name, team=order.capsule.team)
                self._advance(self._runs[order.run_id], now_s)
            except OSError as error:
                self._setbacks[order.run_id] = now_s + _RETRY_AFTER_S, f"the node cannot start it: {error.strerror}"

    def _advance(self, run: Run, now_s: float) -> None:
        preparer = self._errands.preparer
        if run.provisions is not None:
            self._launch(run, now_s)
        elif not run.is_start_due(now_s) or not run.may_start():
            return
        elif preparer.is_needed(run.order):
            run.begin(preparer.prepare(run))
        else:
            run.make_home()
            self._launch(run, now_s)

    def _launch(self, run: Run, now_s: float) -> None:
        checks, is_job = self._errands.checks, run.order.module.is_job
        if is_job and checks.commands.after_job:
            run.promise_clean_up()
        if is_job and checks.commands.before_job and not run.has_had_before_job:
            run.provisions = run.provisions or ()
            run.begin(checks.before(run))
        else:
            run.launch(self._errands.launcher, now_s)

    def _as_its_own(self, order: Order) -> Order:
        """Adds what only this node knows to an order: cores, credentials and GPU UUIDs.

        UUIDs are added only after a GPU has failed, because CUDA may then renumber the others.
        """
        others = (run.order for run in self._runs.values() if not run.report.ended)
        cores = () if self._host.cgroup_root else cores_for(order, others)
        found = (
            self._gpus.devices[at] for at in order.capsule.gpus if self._gpus.faults and at < len(self._gpus.devices)
        )
        devices = tuple(each.uuid for each in found if each)
        return replace(
            order,
            cores=cores,
            devices=devices if len(devices) == len(order.capsule.gpus) else (),
            access=self._errands.gateway.new_access(order.run_id) if order.module.allocation else "",
        )

    def _must_wait(self, order: Order) -> bool:
        """Whether the order must wait for other runs on the node to end.

        A preemptor is placed while its victims still hold their memory, GPUs and ports. Likewise, a job is placed while
        the --after-job command is still cleaning up after the previous job.
        """
        live = [
            run
            for run in self._runs.values()
            if (run.owes_clean_up if run.report.ended else run.alive or (run.unwanted and run.owes_clean_up))
        ]
        stopping = [run.order.capsule for run in live if run.unwanted or run.report.ended]
        if self._account and any(
            _would_expose(order, run.order) for run in self._runs.values() if run.is_under_way and not run.report.ended
        ):
            return True
        if not stopping:
            return False
        devices, room = self._device_count, self._node.empty_room()
        for capsule in (run.order.capsule for run in live):
            room = room.take(capsule.requests, tuple(device for device in capsule.gpus if device < devices))
        # A replica may overlap with the capsule that it replaces only if its Module declares its ports.
        may_overlap = order.module.ports and not order.module.rollout.in_place
        replaces = not may_overlap and any(
            run.alive and run.unwanted and run.order.capsule.module_key == order.capsule.module_key for run in live
        )
        shares_port = any(port in order.capsule.ports for each in stopping for port in each.ports)
        return replaces or shares_port or not room.holds_on(order.module.envelope.demand, order.capsule.gpus)

    def _measure(self, now_s: float, *, exactly: bool) -> None:
        self._measured_s = now_s
        self._machine.note(machine_counters(), now_s)
        self._measure_gpus()
        watched: dict[int, list[Run]] = {}
        for run in self._runs.values():
            if run.is_in_cgroup:
                run.read_cgroup(now_s)
            elif run.alive and run.keeper_pid:
                watched.setdefault(run.keeper_pid, []).append(run)
        for keeper, trees in self._table.under(watched).items() if watched else ():
            marked = [(mark_on(tree[0].pid), tree) for tree in trees]
            for run in watched[keeper]:
                run.watch(marked, now_s, exactly=exactly)

    def _measure_gpus(self) -> None:
        if use := self._gpus.use_of(range(self._device_count)):
            self._machine.note_gpus(*use)
        for run in (each for each in self._runs.values() if each.alive and each.order.capsule.gpus) if use else ():
            is_shared = run.order.module.envelope.demand.gpu_share < DEVICE_MILLI
            if own := self._gpus.use_of(run.order.capsule.gpus, run.mark.run if is_shared and run.mark else None):
                run.meter.note_gpus(*own)

    def _relieve_pressure(self, now_s: float) -> None:
        def tenants() -> list[Tenant]:
            return [Tenant(run.order, run.meter.memory_bytes) for run in self._runs.values() if run.alive]

        available = psutil.virtual_memory().available
        if shortage(self._node, available, tenants()):
            self._measure(now_s, exactly=True)
        if why := shortage(self._node, available, tenants()):
            self._short_s = now_s
            # Evict one capsule at a time, because the first may free enough memory.
            if tenants() and not any(run.evicted and run.alive for run in self._runs.values()):
                victim = self._runs[min(tenants(), key=eviction_rank).order.run_id]
                victim.evicted = victim.folder.tell(KeeperCommand.EVICT_FOR_MEMORY, why)
                log.warning("evicting", capsule=victim.order.capsule.name, team=victim.order.capsule.team, reason=why)
        self._under_pressure = now_s - self._short_s < _PRESSURE_LASTS_S


def _would_expose(one: Order, other: Order) -> bool:
    """Whether the runs could read another team's secrets from each other's environment, under a shared account."""
    return one.capsule.team != other.capsule.team and (one.module.holds_secret or other.module.holds_secret)


def _as_reported(run: Run, now_s: float) -> RunReport:
    usage, (cpu_milli, memory_bytes, gpu_bytes, gpu_milli_sum, gpu_readings) = run.meter.usage(now_s), run.meter.peaks
    execution = run.shown.execution
    if usage or memory_bytes:
        execution = replace(execution, usage=usage, peak_cpu_milli=cpu_milli, peak_memory_bytes=memory_bytes)
    if gpu_readings:
        mean_milli = round(gpu_milli_sum / gpu_readings)
        execution = replace(execution, mean_gpu_milli=mean_milli, peak_gpu_memory_bytes=gpu_bytes)
    short = run.short_log if run.shown.ended and run.owes_results else b""
    return replace(run.shown, execution=execution, over_in_s=run.over_in_s(), log=short)


def _finished_s(run: Run) -> float:
    """When the run finished or, failing that, when it was told to stop, as a Unix time."""
    if finished_at := run.report.execution.finished_at:
        return finished_at.timestamp()
    with suppress(OSError):
        return run.folder.unwanted.stat().st_mtime
    return time.time()
