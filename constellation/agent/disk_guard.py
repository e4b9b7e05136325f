"""Keeps a reserve free on the node's disks: stops the capsule that fills a disk, and takes no work until it clears."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

import structlog

from constellation.agent.cache import size_of
from constellation.agent.folder import KeeperCommand
from constellation.agent.run import Run
from constellation.agent.tasks import in_thread
from orbit_api.disk.clearing import clear_except
from orbit_api.disk.space import FOR_A_NODE
from orbit_api.model.records import CapsuleState
from orbit_api.rules.quantity import describe_bytes

_LOOK_AGAIN_S = 2.0  # The pause after finding that no capsule is to blame.
_AWAIT_END_S = 0.1
_LATELY_S = 10.0

log = structlog.get_logger()


class DiskGuard:
    """`is_short` says whether a disk has less free space than its reserve, and `note` says which disk."""

    def __init__(self, *folders: Path) -> None:
        self.note = ""
        self._folders = folders
        self._relieving: asyncio.Task[None] | None = None
        # No second capsule is blamed for the same shortage unless free space falls below this.
        self._relieved_at = math.inf
        # When each failed run was first seen. Such a run may have filled the disk and failed because of that.
        self._failed: dict[Run, float] = {}

    @property
    def is_short(self) -> bool:
        return bool(self.note)

    def look(self, runs: Iterable[Run]) -> None:
        short = next((each for each in self._folders if FOR_A_NODE.room_on(each) < 0), None)
        self.note = f"it takes no work until the disk of {short} has room"[:250] if short else ""
        self._failed = {run: seen_s for run, seen_s in self._failed.items() if time.monotonic() - seen_s < _LATELY_S}
        if not short:
            self._relieved_at = math.inf
        elif FOR_A_NODE.room_on(short) < self._relieved_at and (self._relieving is None or self._relieving.done()):
            suspects = [*(each for each in runs if each.alive), *self._failed]
            self._relieving = asyncio.create_task(self._relieve(short, suspects))

    def note_end(self, run: Run) -> None:
        if run.report.state is CapsuleState.FAILED:
            self._failed.setdefault(run, time.monotonic())

    async def _relieve(self, disk: Path, suspects: Sequence[Run]) -> None:
        """Evicts the run that uses the most disk space, unless it uses less than the reserve and so is not to blame."""
        sizes = {run: await in_thread(partial(_size_on, disk, run)) for run in suspects}
        culprit = max(sizes, key=sizes.__getitem__, default=None)
        if culprit is None or sizes[culprit] < FOR_A_NODE.on(disk) or FOR_A_NODE.room_on(disk) >= 0:
            await asyncio.sleep(_LOOK_AGAIN_S)
            return
        why = f"the node's disk was full, and this capsule had {describe_bytes(sizes[culprit])} on it"
        log.warning("evicting", capsule=culprit.order.capsule.name, team=culprit.order.capsule.team, reason=why)
        kept, is_alive = list(map(PurePosixPath, culprit.order.module.downloads)), True
        while is_alive:  # Its keeper needs room too, for the last of its output.
            is_alive = culprit.folder.tell(KeeperCommand.EVICT_FOR_DISK, why)
            await asyncio.sleep(_AWAIT_END_S)
            if culprit.has_own_home():
                with suppress(OSError):
                    await in_thread(partial(clear_except, culprit.folder.home.readlink(), kept))
        self._failed.pop(culprit, None)
        if (room := FOR_A_NODE.room_on(disk)) < 0:
            self._relieved_at = room - FOR_A_NODE.on(disk) / 4


def _size_on(disk: Path, run: Run) -> int:
    folders = (each for each in (run.folder.path, run.folder.home, *run.folder.private_folders()) if each.exists())
    return sum(size_of(each) for each in folders if each.stat().st_dev == disk.stat().st_dev)
