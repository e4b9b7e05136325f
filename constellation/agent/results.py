"""Packs a capsule's files: its results and log for the Constellation when it stops, and copies that clients ask for."""

import asyncio
import errno
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import structlog

from constellation.agent.folder import RunFolder
from constellation.agent.leader import Leader
from constellation.agent.packed_log import PackedLog
from constellation.agent.run import Run
from constellation.agent.tasks import in_thread
from orbit_api.disk.packing import Packed, pack
from orbit_api.model.reasons import Reason, Why
from orbit_api.model.records import CapsuleState
from orbit_api.model.transfers import Copy, FilePart
from orbit_api.primitives import limits
from orbit_api.primitives.errors import LogUnavailable, OrbitError, TransferFailed
from orbit_api.v1 import agents_pb2 as pb, capsules_pb2

_AWAIT_PACKING_S = 5.0
# An archive is kept briefly after its last part is read, because that reply may be lost.
_ABANDONED_S, _LAST_PART_S = 600.0, 30.0
_COPIES_AT_ONCE = 8  # Per capsule.
_TRIES_ON_A_FULL_DISK, _AWAIT_ROOM_S = 4, 2.0

log = structlog.get_logger()


async def deliver(node: str, leader: Leader, run: Run) -> None:
    """Sends a job's downloads and log, however it stopped. The Constellation sees the job end only after this."""
    request = pb.PutResultsRequest(node=node, run_id=run.order.run_id)
    try:
        if run.order.module.downloads:
            request.is_lacking = run.has_lost_a_download()
            await _send_downloads(leader, request, run)
    except (OrbitError, OSError) as error:
        cause = f"{error.strerror} on the node" if isinstance(error, OSError) else str(error)
        log.warning("its downloads stay on the node", capsule=run.order.capsule.name, cause=cause)
        run.folder.has_only_copy.touch()
        if not run.report.ended:
            run.say(Reason.DOWNLOAD_ERROR, f"its downloads stay on the node: {cause}")
        elif run.report.has_verdict and not run.unwanted:
            why = Why(Reason.DOWNLOAD_ERROR, f"DownloadError: {cause} (after {run.report.reason})")
            run.end(CapsuleState.FAILED, why)
    try:
        with ExitStack() as stack:
            request.is_log = True
            kept = PackedLog(run.folder.log, [each.name for each in run.order.module.all_payloads], stack)
            await _send(leader, request, await in_thread(kept.packed), kept.part_at)
    except (OrbitError, OSError) as error:
        log.warning("its log stays on the node", capsule=run.order.capsule.name, cause=str(error))
        run.folder.has_only_copy.touch()
    run.note_delivered()


async def _send_downloads(leader: Leader, request: pb.PutResultsRequest, run: Run) -> None:
    """Packs and sends the downloads. On a full disk it retries, to give the agent time to make room."""
    for tries_left in reversed(range(_TRIES_ON_A_FULL_DISK)):
        try:
            with tempfile.TemporaryFile(dir=run.folder.path) as archive:
                packed = await in_thread(partial(_pack_scratch, run.folder, run.order.module.downloads, archive))
                return await _send(leader, request, packed, partial(os.pread, archive.fileno(), limits.FILE_PART_BYTES))
        except OSError as error:
            if error.errno != errno.ENOSPC or not tries_left:
                raise
        await asyncio.sleep(_AWAIT_ROOM_S)
    return None


async def _send(leader: Leader, request: pb.PutResultsRequest, packed: Packed, part_at: Callable[[int], bytes]) -> None:
    stored = 0
    while stored < packed.size:
        request.part.CopyFrom(capsules_pb2.FilePart(**packed._asdict(), offset=stored, data=part_at(stored)))
        stored = (await leader.call("PutResults", request)).stored


class CopyArchives:
    """An archive is deleted soon after it has been read to its end, or once it has long been abandoned."""

    def __init__(self) -> None:
        self._packing: dict[Path, asyncio.Task[None]] = {}
        self._timers: dict[Path, asyncio.TimerHandle] = {}
        self._read_whole: set[Path] = set()

    async def read(self, folder: RunFolder, copy: Copy, offset: int) -> FilePart:
        """Returns a part of the archive, with size 0 while it is still being packed. Raises OrbitError or OSError."""
        path = folder.copies / copy.id
        if not path.exists() and path not in self._packing:
            self._begin(folder, copy, offset)
        if packing := self._packing.get(path):
            self._delete_after(path, _ABANDONED_S)
            if not (await asyncio.wait([packing], timeout=_AWAIT_PACKING_S))[0]:
                return FilePart()
            self._packing.pop(path, None)
            if packing.exception():
                self._delete_after(path, 0)
            packing.result()
        with path.open("rb") as archive:
            size = path.stat().st_size
            archive.seek(offset := min(offset, size))
            part = FilePart(size=size, offset=offset, data=archive.read(limits.FILE_PART_BYTES))
        if is_last := offset + len(part.data) == size:
            self._read_whole.add(path)
        self._delete_after(path, _LAST_PART_S if is_last else _ABANDONED_S)
        return part

    def _begin(self, folder: RunFolder, copy: Copy, offset: int) -> None:
        if offset:
            raise TransferFailed("the copy has expired")
        if not folder.home.is_symlink():
            raise LogUnavailable("it has not started")
        folder.copies.mkdir(exist_ok=True)
        for each in folder.copies.iterdir():
            if each.with_suffix("") not in self._timers:  # An earlier agent left this archive.
                each.unlink()
        if sum(each.parent == folder.copies for each in self._timers.keys() - self._read_whole) >= _COPIES_AT_ONCE:
            raise TransferFailed(f"{_COPIES_AT_ONCE} copies of its files are being read, which is the limit")
        self._packing[folder.copies / copy.id] = asyncio.create_task(in_thread(partial(_pack, folder, copy)))

    def _delete_after(self, path: Path, seconds: float) -> None:
        def delete() -> None:
            del self._timers[path]
            self._packing.pop(path, None)
            self._read_whole.discard(path)
            path.unlink(missing_ok=True)

        if path in self._timers:
            self._timers[path].cancel()
        self._timers[path] = asyncio.get_running_loop().call_later(seconds, delete)


def _pack_scratch(folder: RunFolder, paths: Iterable[str], archive: IO[bytes]) -> Packed:
    """Packs files from the scratch folder, except the links to Secret files, which would overwrite the user's own."""
    listed = folder.secret_paths.read_text().split("\n") if folder.secret_paths.exists() else ()
    stand_ins = {str(PurePosixPath(each.lstrip("/"))) for each in listed}
    return pack(folder.home.readlink(), paths, archive, lambda path, _: path in stand_ins)


def _pack(folder: RunFolder, copy: Copy) -> None:
    draft = folder.copies / f"{copy.id}.new"
    try:
        with draft.open("w+b") as archive:
            _pack_scratch(folder, copy.paths, archive)
        draft.rename(folder.copies / copy.id)
    finally:
        draft.unlink(missing_ok=True)
