"""One run's folder on disk, through which an agent and a keeper communicate."""

import errno
import os
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from google.protobuf.message import DecodeError

from orbit_api import wire
from orbit_api.disk.atomic_write import sync_folder, write_whole
from orbit_api.model.agents import Order, RunReport
from orbit_api.model.execution import Execution
from orbit_api.model.reasons import Reason, Why
from orbit_api.primitives.errors import InvalidInput
from orbit_api.v1 import agents_pb2 as pb

BELL = "bell"  # A FIFO in the data directory.
# The data directory's folder of start marks, and the file that each mark is a hard link to.
STARTED, FIRST_MARK = "started", "start-mark"
_SPARE_BYTES = 4096
INTERRUPTED = Why(Reason.INTERRUPTED, "Interrupted: its keeper was stopped, or the machine restarted")


class KeeperCommand(StrEnum):
    """The first word of a line on a run's FIFO. Keepers outlive upgrades, so the values never change."""

    STOP = "stop"
    SET_TIME_LIMIT = "limit"
    KILL_FOR_MEMORY = "oom"
    EVICT_FOR_MEMORY = "evict"
    EVICT_FOR_DISK = "full"


class _Within:
    """A path in the run's folder. The Path is built on first use, because most runs use only a few."""

    def __set_name__(self, _: type, name: str) -> None:
        self._attribute, self._name = name, name.strip("_").replace("_", "-")

    def __get__(self, folder: "RunFolder", _: type) -> Path:
        folder.__dict__[self._attribute] = path = folder.path / self._name
        return path


class RunFolder:
    """A run's folder is *settled* once it is synced to disk. Until then, a power cut may lose any part of it."""

    _order = _Within()
    _unsettled_order = _Within()  # Used until the folder is settled. It is in zlib format, for the checksum.
    status = _Within()
    control = _Within()  # A FIFO, which is open for as long as a keeper has the run.
    pid = _Within()
    _reaped_cpu = _Within()
    log = _Within()
    keeper_errors = _Within()
    home = _Within()  # A link to the scratch folder, which the Payloads' user must be able to reach.
    unwanted = _Within()  # Created when the Constellation stops ordering the run.
    images = _Within()  # Where each of its images is unpacked, as JSON.
    secret_paths = _Within()  # The paths of its Secret and ConfigMap files, one per line.
    socket = _Within()  # The keeper's socket, for input and sessions.
    sessions = _Within()  # A log for each session, with its exit code once it has ended.
    copies = _Within()  # Archives that clients are reading.
    peaks = _Within()  # Peak CPU and memory, saved so that they survive an agent restart.
    delivered = _Within()  # Made when the Constellation has its results.
    has_only_copy = _Within()  # Made if the Constellation did not take its log or downloads.
    started_with = _Within()  # The downloads that already existed when the run started, as JSON.
    owes_clean_up = _Within()  # There from before a job starts until the operator's --after-job command has run.
    _spare = _Within()  # Reserves disk space for the verdict, in case the disk fills up.

    def __init__(self, path: Path) -> None:
        self.path = path
        self._private: set[Path] = set()

    @cached_property
    def start_mark(self) -> Path:
        """A file that is created before the run starts.

        It is outside the run's folder, so it can outlast the folder.
        """
        return self.path.parents[1] / STARTED / self.path.name

    @property
    def has_started(self) -> bool:
        return self.start_mark.exists() or self.status.exists()

    @property
    def is_settled(self) -> bool:
        return self._order.exists()

    @property
    def is_torn(self) -> bool:
        """Whether a power cut has left the folder unusable, for example with no sign of whether the run started."""
        if self.is_settled:
            return False
        try:
            self.read_order()
        except (FileNotFoundError, zlib.error):
            return True
        return not (self.has_started and self.control.is_fifo() and self.log.is_dir())

    def create(self, order: Order) -> None:
        self.log.mkdir(parents=True)
        os.mkfifo(self.control, 0o600)
        self._spare.write_bytes(bytes(_SPARE_BYTES))
        self._unsettled_order.write_bytes(zlib.compress(wire.encode(order, pb.Order).SerializeToString(), 0))

    def mark_started(self) -> None:
        """Creates the start mark as a hard link to an already synced file, so that only its folder needs a sync."""
        try:
            self.start_mark.hardlink_to(first := self.path.parents[1] / FIRST_MARK)
        except FileExistsError:
            pass
        except OSError as error:  # Such as ext4's limit of 65,000 names for a file.
            write_whole(self.start_mark, b"")
            if error.errno == errno.EMLINK:
                write_whole(first, b"")

    def settle(self) -> None:
        with suppress(FileNotFoundError), self.status.open("rb") as status:
            os.fsync(status.fileno())
        if not self.is_settled:
            with tempfile.NamedTemporaryFile(dir=self.path) as draft, suppress(FileExistsError):
                draft.write(self._order_bytes())
                draft.flush()
                os.fsync(draft.fileno())
                self._order.hardlink_to(draft.name)  # Not a rename: the agent may just have written a later order.
            sync_folder(self.path)
            sync_folder(self.path.parent)

    def write_order(self, order: Order) -> None:
        write_whole(self._order, wire.encode(order, pb.Order).SerializeToString())
        sync_folder(self.path.parent)

    def read_order(self) -> Order:
        return wire.decode(Order, pb.Order.FromString(self._order_bytes()))

    def _order_bytes(self) -> bytes:
        return self._order.read_bytes() if self.is_settled else zlib.decompress(self._unsettled_order.read_bytes())

    def write_status(self, report: RunReport, *, for_certain: bool = True) -> None:
        content = wire.encode(report, pb.RunReport).SerializeToString()
        try:
            if for_certain:
                write_whole(self.status, content)
            elif report.ended and self._spare.exists():
                self._write_in_spare(content, for_certain=False)
            else:
                (draft := self.path / ".status").write_bytes(content)
                draft.replace(self.status)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not report.ended or not self._spare.exists():
                raise
            self._write_in_spare(content, for_certain=True)

    def _write_in_spare(self, content: bytes, *, for_certain: bool) -> None:
        with self._spare.open("r+b", buffering=0) as spare:
            spare.truncate(spare.write(content))
            if for_certain:
                os.fsync(spare.fileno())
        self._spare.replace(self.status)

    def status_stamp(self) -> tuple[int, int] | None:
        """A value that changes whenever the status is written."""
        with suppress(FileNotFoundError):
            return (found := self.status.stat()).st_ino, found.st_mtime_ns
        return None

    def read_status(self) -> RunReport | None:
        """Returns None if the run never started. With only a start mark, the folder's mtime is the start time."""
        try:
            if content := self.status.read_bytes():
                return wire.decode(RunReport, pb.RunReport.FromString(content))
        except FileNotFoundError:
            if not self.start_mark.exists():
                return None
        except (DecodeError, InvalidInput):
            if not self.start_mark.exists():
                raise
        started_at = datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        return RunReport(run_id=self.path.name, execution=Execution(started_at=started_at))

    def note_reaped_cpu(self, seconds: float) -> None:
        """Saves the CPU time of the run's reaped processes, in a single write so that it is never read in part."""
        file = os.open(self._reaped_cpu, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(file, b"%20.3f" % seconds)
        finally:
            os.close(file)

    def forget_keeper(self) -> None:
        """Removes the previous keeper's files, before the run is given to another keeper."""
        self.pid.unlink(missing_ok=True)
        self._reaped_cpu.unlink(missing_ok=True)

    def reaped_cpu_s(self) -> float:
        with suppress(FileNotFoundError):
            return float(self._reaped_cpu.read_bytes() or 0)
        return 0.0

    def make_private(self, purpose: str, within: Path, mode: int = 0o711) -> Path:
        """Creates a folder that is deleted once the run's processes have ended."""
        folder = Path(tempfile.mkdtemp(prefix="orbit-", dir=within))
        (self.path / f"private-{purpose}").symlink_to(folder)
        self._private.add(folder)
        folder.chmod(mode)
        return folder

    def private_folders(self) -> list[Path]:
        return [each.readlink() for each in self._links_to_private()]

    def remove_private_if_empty(self) -> bool:
        """Removes the private folders if they are empty, which is quick. Returns whether all are gone."""
        with suppress(OSError):
            for link in self._links_to_private():
                (folder := link.readlink()).rmdir()
                link.unlink()
                self._private.discard(folder)
            return not self._private
        return False

    def remove_private(self) -> None:
        for link in self._links_to_private():
            remove_tree(link.readlink())
            link.unlink()
        while self._private:  # The links are gone if the data directory has been deleted.
            remove_tree(self._private.pop())

    def _links_to_private(self) -> list[Path]:
        with suppress(FileNotFoundError):
            return [self.path / name for name in os.listdir(self.path) if name.startswith("private-")]  # noqa: PTH208
        return []

    def ring(self) -> None:
        """Tells the agent, if it is running, that the status has changed. The agent also polls."""
        with suppress(OSError):
            bell = os.open(self.path.parent.parent / BELL, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(bell, f"{self.path.name}\n".encode())
            finally:
                os.close(bell)

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """Yields a short path to the socket, because a socket address is limited to 108 bytes."""
        folder = os.open(self.path, os.O_PATH)
        try:
            yield f"/proc/self/fd/{folder}/{self.socket.name}"
        finally:
            os.close(folder)

    def tell(self, command: KeeperCommand | None = None, argument: str = "") -> bool:
        """Sends a command to the keeper, and returns whether one is alive. Unlike a pid, a FIFO is never reused."""
        try:
            fifo = os.open(self.control, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENXIO, errno.ENOENT):
                return False
            raise
        try:
            if command:
                os.write(fifo, f"{command} {argument}\n".encode())
        except (BlockingIOError, BrokenPipeError):
            pass  # The keeper is frozen or has just ended. Commands are repeated while they still apply.
        finally:
            os.close(fifo)
        return True


def remove_tree(path: Path) -> bool:
    """Deletes a tree, even with the read-only folders that some package managers leave. Returns whether it is gone."""
    shutil.rmtree(path, ignore_errors=True)
    if path.is_symlink() or not path.exists():
        return True
    if os.geteuid():  # Root needs no chmod, and must not follow another user's links.
        for folder, inner, _ in os.walk(path):
            for each in (Path(folder), *(Path(folder, name) for name in inner)):
                with suppress(OSError):
                    if not each.is_symlink():
                        each.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)
    return not path.exists()


def links_to_folder_of(link: Path, uid: int) -> bool:
    """After a restart has emptied the temporary folder, anyone could have created a folder of the same name."""
    with suppress(OSError):
        found = link.readlink().lstat()
        return stat.S_ISDIR(found.st_mode) and found.st_uid == uid
    return False
