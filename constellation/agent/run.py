"""The agent's handle on one run: it launches the keeper, reads its status, and measures its processes."""

import asyncio
import json
import os
import signal
import tempfile
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import IO

import psutil
import structlog

from constellation.agent.cgroups import Counters
from constellation.agent.folder import INTERRUPTED, KeeperCommand, RunFolder, links_to_folder_of, remove_tree
from constellation.agent.host import Host
from constellation.agent.launcher import Launcher
from constellation.agent.marks import Mark
from constellation.agent.meter import Meter, Peaks, cpu_seconds, proportional_bytes, resident_bytes
from constellation.agent.packed_log import packed_if_short
from constellation.agent.processes import identity, orphans, send
from orbit_api.disk.packing import pack
from orbit_api.disk.unpacking import Unpacker
from orbit_api.model.agents import Order, RunReport, as_reason
from orbit_api.model.mission import Restart
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState
from orbit_api.model.secrets import Provision
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import MEMORY

_TRY_AGAIN_S = 5.0
_MOST_FAILED_LAUNCHES = 3

# For each child of a keeper: its mark, and the child with its descendants.
Trees = list[tuple[Mark | None, list[psutil.Process]]]

log = structlog.get_logger()


class Run:
    """`report` is the keeper's report, and `shown` is the report that the Constellation gets.

    `pins` holds the image digests in the latest order. `cached` names the cache entries that the run uses.
    `is_forgotten` means that the folder can be deleted once the run has stopped, and has delivered its results or
    `is_deleted`. `provisions` is set for the next keeper once preparation is complete.
    """

    def __init__(self, folder: RunFolder, host: Host, order: Order | None = None) -> None:
        """Pass `order` for a folder that was just created. Without it, the run is loaded from the folder."""
        self.folder = folder
        self.order = order or folder.read_order()
        self.report = self.shown = RunReport(run_id=self.order.run_id)
        self.pins = self.order.images
        self.found_digests = Labels()
        self.cached = set() if order else {Path(each).name for each in _images_of(folder)}
        self.provisions: tuple[Provision, ...] | None = None
        self.meter = Meter(None if order else _peaks_in(folder))
        self._saved_peaks = self.meter.peaks
        self.unwanted = not order and folder.unwanted.exists()
        self._is_delivered = not order and folder.delivered.exists()
        self.owes_clean_up = not order and folder.owes_clean_up.exists()
        self.has_had_before_job = False
        self.evicted = self.is_forgotten = self.is_deleted = self.is_heard = False
        self._gone_at: datetime | None = None
        self.alive = False
        self.keeper_pid = 0
        self._mark: Mark | None = None
        self._host = host
        self._cgroup = host.cgroup(self.order)
        self._errand: asyncio.Task[None] | None = None
        self._note = Why()
        self._tried_s = self._deliver_at_s = float("-inf")
        self._status_seen: tuple[int, int] | None = None
        self._shared_share = 0.0
        self._launches = 0
        self._known: set[str] = set()
        self._is_clear = False
        if not order or folder.has_started:
            self.refresh()

    def refresh(self) -> bool:
        """Rereads the run's status, and returns whether `shown` has changed."""
        # Once the run has ended and its keeper is gone, the folder does not change.
        if self.alive or not self.report.ended:
            self._read_status()
        shown_before, self.shown = self.shown, self._as_shown()
        return self.shown is not shown_before and self.shown != shown_before

    def _read_status(self) -> None:
        # Check the keeper first. A keeper writes its verdict before it leaves, so a missing keeper with no verdict has
        # died.
        self.alive = self.folder.tell()
        before = self.report
        if (seen := self.folder.status_stamp()) != self._status_seen or not (self.alive or before.ended):
            self.report, self._status_seen = self.folder.read_status() or before, seen
        if self.alive and not self.keeper_pid and not self.report.ended:
            with suppress(FileNotFoundError):
                self.keeper_pid = int(self.folder.pid.read_text() or 0)
        if not self.alive and not self.report.ended:
            execution = replace(self.report.execution, ready=False)
            self.report = replace(self.report.because(self._note or self._last_words()), execution=execution)
        execution = self.report.execution
        self.meter.note_readiness(ready=execution.ready, restarted=execution.restarts != before.execution.restarts)

    @property
    def is_reaped(self) -> bool:
        """Whether the run has neither a keeper nor an errand in progress."""
        return not self.alive and self._errand is None

    @property
    def is_under_way(self) -> bool:
        """Whether the run has processes, or is about to have some."""
        return not self.is_reaped or self.provisions is not None

    @property
    def owes_results(self) -> bool:
        """Whether this is a job that has started and has not yet delivered its downloads and log."""
        return bool(self.order.module.is_job and self.report.execution.started_at) and not self._is_delivered

    @property
    def awaits_delivery(self) -> bool:
        """Whether the run has results that are too large for its report. Read it only after the processes are gone."""
        return self.owes_results and not self.short_log

    @cached_property
    def short_log(self) -> bytes:
        with suppress(OSError):
            if not (module := self.order.module).downloads:
                return packed_if_short(self.folder.log, [each.name for each in module.all_payloads])
        return b""

    def note_heard(self, *, has_only_copy: bool) -> None:
        """Records that the Constellation has accepted a report of the run's end."""
        with suppress(OSError):
            if has_only_copy and not self.is_heard:
                self.folder.has_only_copy.touch()
            if self.owes_results:
                self.note_delivered()
        self.is_heard = True

    def note_delivered(self) -> None:
        self.folder.delivered.touch()
        self._is_delivered = True

    def promise_clean_up(self) -> None:
        self.folder.owes_clean_up.touch()
        self.owes_clean_up = True

    def note_cleaned_up(self) -> None:
        self.folder.owes_clean_up.unlink(missing_ok=True)
        self.owes_clean_up = False

    @property
    def mark(self) -> Mark | None:
        with suppress(FileNotFoundError):
            self._mark = self._mark or Mark.of(self.folder.home.readlink())
        return self._mark

    def begin(self, errand: Coroutine[None, None, None]) -> None:
        def note_end(task: asyncio.Task[None]) -> None:
            self._errand = None
            self.folder.ring()
            if not task.cancelled() and (error := task.exception()):  # Such as a disk too full to record a failure.
                log.warning("will try again", capsule=self.order.capsule.name, cause=repr(error))
                self._note = Why(Reason.NODE_ERROR, as_reason(f"the node cannot go on with it: {error}"))

        self._errand = asyncio.create_task(errand)
        self._errand.add_done_callback(note_end)

    def say(self, code: Reason, text: str) -> None:
        """Sets the reason that is shown while the run has no keeper."""
        self._note = Why(code, as_reason(text))
        self.folder.ring()

    def end(self, state: CapsuleState, why: Why) -> None:
        """Records a verdict that the agent reached. An exit code of 0 is dropped, because it would suggest success."""
        execution = self.report.execution
        execution = replace(execution, finished_at=datetime.now(UTC), exit_code=execution.exit_code or None)
        report = self.report.because(why.reworded(as_reason(why.text)))
        self.folder.write_status(report := replace(report, state=state, execution=execution))
        self.report = report

    def follow(self, order: Order) -> bool:
        """Applies a later order's image digests and time limit. Returns whether the time limit changed."""
        self.pins = order.images
        if has_changed := (limit_s := order.module.time_limit_s) != self.order.module.time_limit_s:
            self.folder.tell(KeeperCommand.SET_TIME_LIMIT, repr(limit_s))
            self.order = replace(self.order, module=replace(self.order.module, time_limit_s=limit_s))
            with suppress(OSError):  # If the write fails, the next agent tells the keeper again.
                self.folder.write_order(self.order)
        return has_changed

    def save_peaks(self) -> None:
        if self.meter.peaks != self._saved_peaks:
            with suppress(OSError):
                self.folder.peaks.write_text(" ".join(map(str, self.meter.peaks)))
                self._saved_peaks = self.meter.peaks

    def give_up(self) -> None:
        if not self.unwanted:
            self.unwanted = True
            with suppress(OSError):  # A full disk is no reason to keep work running.
                self.folder.unwanted.touch()
            if self._errand and not self.report.ended:  # The errand is a preparation, not a delivery.
                self._errand.cancel()
        if self.alive:
            self.folder.tell(KeeperCommand.STOP)

    def note_gone(self) -> None:
        """Records that an unwanted run has nothing left to stop or to deliver."""
        self._gone_at = self._gone_at or datetime.now(UTC)

    def over_in_s(self) -> float | None:
        module, started_at = self.order.module, self.report.execution.started_at
        if not (module.outlasts_loss and module.time_limit_s and started_at):
            return None
        left_s = module.time_limit_s - (datetime.now(UTC) - started_at).total_seconds()
        return min(max(left_s, 0), module.time_limit_s) + module.stops_after_s + module.grace_s

    def is_start_due(self, now_s: float) -> bool:
        """Whether to try starting the run now. After returning True, it returns False for `_TRY_AGAIN_S`."""
        if now_s - self._tried_s < _TRY_AGAIN_S or not self.clear_orphans():
            return False
        self._tried_s = now_s
        return True

    def is_delivery_due(self, now_s: float) -> bool:
        if not self.is_reaped or now_s < self._deliver_at_s or not self.awaits_delivery:
            return False
        self._deliver_at_s = now_s + _TRY_AGAIN_S
        return True

    def may_start(self) -> bool:
        """Whether the run may start. If not, the run is failed.

        A run may not start if it has already started and must not restart, or if it is a job whose keepers keep
        failing.
        """
        module, last_words = self.order.module, self._last_words()
        if last_words:
            errors = self.folder.keeper_errors.read_text(errors="replace")[-2000:]
            log.warning("a keeper failed", capsule=self.order.capsule.name, errors=errors)
        if self.folder.has_started and module.restart is Restart.NEVER:
            self.end(CapsuleState.FAILED, last_words or INTERRUPTED)
        elif last_words and module.is_job and self._launches >= _MOST_FAILED_LAUNCHES:
            self.end(CapsuleState.FAILED, last_words)
        else:
            return True
        return False

    def pack_earlier_start(self, archive: IO[bytes]) -> bool:
        """Packs the downloads of a job that started here before a reboot. Returns whether there was such a start."""
        if had := self.folder.has_started and self.has_own_home():
            pack(self.folder.home.readlink(), self.order.module.downloads, archive)
        return had

    def make_home(self, *archives: IO[bytes]) -> None:
        """Creates a new scratch folder. An old path is never reused, because another user may have taken it."""
        if self.folder.home.is_symlink():
            self._remove_home()
        home, owner = Path(tempfile.mkdtemp(prefix="orbit-", dir=self._host.work_dir)), self._host.owner(self.order)
        try:
            self.folder.home.symlink_to(home)
            for archive in archives:
                archive.seek(0)
                Unpacker(home, owner).unpack(archive)
            if archives and (paths := self._downloads_there()):
                self.folder.started_with.write_text(json.dumps(paths))
        except BaseException:
            remove_tree(home)  # Delete it at once, because it may have filled the disk.
            self._remove_home()
            raise
        if owner:  # Last, so that no one else can write there meanwhile.
            os.chown(home, *owner)

    def has_lost_a_download(self) -> bool:
        """Whether a download that existed at the start is gone, as after a stop while replacing a checkpoint."""
        with suppress(FileNotFoundError, ValueError):
            return not set(json.loads(self.folder.started_with.read_text())) <= set(self._downloads_there())
        return False

    def _downloads_there(self) -> list[str]:
        return [each for each in self.order.module.downloads if os.path.lexists(self.folder.home / each)]

    def has_own_home(self) -> bool:
        owner = self._host.owner(self.order)
        return links_to_folder_of(self.folder.home, owner.uid if owner else os.geteuid())

    def launch(self, launcher: Launcher, now_s: float) -> None:
        provisions, self.provisions = self.provisions or (), None
        if paths := [path for each in provisions for path in each.files]:
            self.folder.secret_paths.write_text("\n".join(paths))
        if self.folder.has_started:
            self.folder.forget_keeper()
        self.keeper_pid = launcher.launch(self.folder, provisions)
        self.alive, self._mark, self.meter, self._note = True, None, Meter(self.meter.peaks), Why()
        self.report, self._tried_s = self.report.because(Why()), now_s
        self._launches, self._is_clear, self.evicted = self._launches + 1, False, False
        self.has_had_before_job = False

    def clear_orphans(self) -> bool:
        """Kills what a dead keeper left. Returns whether nothing was left."""
        if self.report.ended or self._is_clear or not self.folder.home.is_symlink():
            return True
        send(left := orphans(self.folder.home.readlink(), self._known), signal.SIGKILL)
        if self._cgroup:
            self._cgroup.kill()
            self._cgroup.remove()
        self.folder.remove_private()
        self._is_clear = not left
        return self._is_clear

    @property
    def is_in_cgroup(self) -> bool:
        return self._cgroup is not None and self._cgroup.path.exists()

    def read_cgroup(self, now_s: float) -> None:
        if self._cgroup and (counters := self._cgroup.counters()):
            self.meter.note(counters, now_s)

    def watch(self, trees: Trees, now_s: float, *, exactly: bool) -> None:
        """Without a cgroup, measures usage and has Payloads over their memory limit killed.

        `trees` are the keeper's.
        """
        by_payload = self._own_by_payload(trees)
        processes = [process for group in by_payload.values() for process in group]
        self._known = set(map(identity, processes)) or self._known
        resident = resident_bytes(processes)
        if exactly or len(processes) < 2:
            self._shared_share = 1 - proportional_bytes(processes) / max(resident, 1) if processes[1:] else 0.0
        memory = int(resident * (1 - self._shared_share))
        self.meter.note(Counters(self.folder.reaped_cpu_s() + cpu_seconds(processes), memory), now_s)
        payloads = self.order.module.all_payloads
        bounds = [(each.name, by_payload.get(each.name, []), each.limits.get(MEMORY)) for each in payloads]
        for name, group, limit in (*bounds, ("", processes, self.order.whole_limit())):
            if limit and resident > limit and resident_bytes(group) > limit and proportional_bytes(group) > limit:
                self.folder.tell(KeeperCommand.KILL_FOR_MEMORY, name)
                break

    def _own_by_payload(self, trees: Trees) -> dict[str, list[psutil.Process]]:
        by_payload: dict[str, list[psutil.Process]] = {}
        own = self.mark
        names = dict(enumerate(each.name for each in self.order.module.all_payloads))
        for mark, tree in trees:
            if mark and own and mark.run == own.run:
                by_payload.setdefault(names.get(mark.position, ""), []).extend(tree)
        return by_payload

    def _as_shown(self) -> RunReport:
        report = self.report
        if self.unwanted and not self._gone_at:
            return replace(report, state=CapsuleState.STOPPING)
        if self.unwanted and not report.ended:
            return replace(
                report, state=CapsuleState.PENDING, execution=replace(report.execution, finished_at=self._gone_at)
            )
        if report.ended and self.awaits_delivery and not self.order.module.downloads:
            return self.shown  # Sending the log takes only a moment, so it is not worth a report.
        if report.ended and self.awaits_delivery:
            execution = replace(report.execution, finished_at=None, exit_code=None)
            report = report.because(self._note or Why(Reason.SENDING_RESULTS, "Sending its results"))
            return replace(report, state=CapsuleState.RUNNING, execution=execution)
        unsettled = {name: digest for name, digest in self.found_digests.items() if self.pins.get(name) == ""}
        return replace(report, images=Labels(unsettled)) if unsettled else report

    def _last_words(self) -> Why:
        """Why the last keeper failed, if it left an error."""
        with suppress(FileNotFoundError):
            for line in self.folder.keeper_errors.read_text(errors="replace").strip().splitlines()[-1:]:
                return Why(Reason.START_ERROR, f"StartError: its keeper failed: {line!r}"[: limits.REASON_LENGTH])
        return Why()

    def _remove_home(self) -> None:
        self.folder.remove_private()
        if self.folder.home.is_symlink():
            remove_tree(self.folder.home.readlink())
            self.folder.home.unlink()


def _peaks_in(folder: RunFolder) -> Peaks | None:
    with suppress(FileNotFoundError, ValueError, TypeError):  # The file is not synced, so it may be damaged.
        return Peaks(*map(int, folder.peaks.read_text().split()))
    return None


def _images_of(folder: RunFolder) -> list[str]:
    """The folders of the run's images. A power cut may truncate the list, but then no container is left to use them."""
    with suppress(FileNotFoundError, ValueError):
        return list(json.loads(folder.images.read_bytes()).values())
    return []
