"""Packs a capsule's files: its results for the Constellation when it ends, and copies that clients ask for."""

import asyncio
import tempfile
import time
from functools import partial
from pathlib import Path

from constellation.agent.folder import RunFolder
from constellation.agent.leader import Leader
from constellation.agent.run import Run
from constellation.agent.threads import in_thread
from orbit_api import limits
from orbit_api.archives.packing import pack
from orbit_api.errors import LogUnavailable, OrbitError, TransferFailed
from orbit_api.model.records import CapsuleState
from orbit_api.model.transfers import Copy, FilePart
from orbit_api.v1 import agents_pb2 as pb
from orbit_api.v1 import capsules_pb2

_AWAIT_PACKING_S = 5.0
_ABANDONED_S = 600.0
_COPIES_AT_ONCE = 8  # Of one capsule.


async def deliver(node: str, leader: Leader, run: Run) -> None:
    """The run's verdict waits for this, so a job that has ended has its results in the Constellation."""
    try:
        with tempfile.TemporaryFile(dir=run.folder.path) as archive:
            packed = await in_thread(partial(pack, run.folder.home.readlink(), run.order.module.downloads, archive))
            stored = 0
            while stored < packed.size:
                archive.seek(stored)
                part = capsules_pb2.FilePart(
                    **packed._asdict(), offset=stored, data=archive.read(limits.FILE_PART_BYTES)
                )
                request = pb.PutResultsRequest(node=node, run_id=run.order.run_id, part=part)
                stored = (await leader.call("PutResults", request)).stored
    except (OrbitError, OSError) as error:
        cause = f"{error.strerror} on the node" if isinstance(error, OSError) else error
        run.end(CapsuleState.FAILED, f"DownloadError: {cause} (after {run.report.reason})")
    run.folder.delivered.touch()


class Copies:
    """An archive is deleted once it has been read to its end, or has long been abandoned."""

    def __init__(self) -> None:
        self._packing: dict[Path, asyncio.Task[None]] = {}

    async def read(self, folder: RunFolder, copy: Copy, offset: int) -> FilePart:
        """Its size is 0 while the files are being packed. Raises OrbitError or OSError."""
        path = folder.copies / copy.id
        if not path.exists() and path not in self._packing:
            self._begin(folder, copy, offset)
        if packing := self._packing.get(path):
            if not (await asyncio.wait([packing], timeout=_AWAIT_PACKING_S))[0]:
                return FilePart()
            self._packing.pop(path, None)
            packing.result()
        with path.open("rb") as archive:
            size = path.stat().st_size
            archive.seek(offset := min(offset, size))
            part = FilePart(size=size, offset=offset, data=archive.read(limits.FILE_PART_BYTES))
        path.unlink() if offset + len(part.data) == size else path.touch()
        return part

    def _begin(self, folder: RunFolder, copy: Copy, offset: int) -> None:
        if offset:
            raise TransferFailed("the copy has expired")
        if not folder.home.is_symlink():
            raise LogUnavailable("it has not started")
        folder.copies.mkdir(exist_ok=True)
        for each in folder.copies.iterdir():
            if time.time() - each.stat().st_mtime > _ABANDONED_S:
                each.unlink()
        if len(list(folder.copies.iterdir())) >= _COPIES_AT_ONCE:
            raise TransferFailed(f"{_COPIES_AT_ONCE} copies of its files are being read, which is the limit")
        self._packing = {path: task for path, task in self._packing.items() if not task.done() or path.parent.exists()}
        self._packing[folder.copies / copy.id] = asyncio.create_task(in_thread(partial(_pack, folder, copy)))


def _pack(folder: RunFolder, copy: Copy) -> None:
    draft = folder.copies / f"{copy.id}.new"
    try:
        with draft.open("w+b") as archive:
            pack(folder.home.readlink(), copy.paths, archive)
        draft.rename(folder.copies / copy.id)
    finally:
        draft.unlink(missing_ok=True)
