"""One run's folder on disk, through which an agent and a keeper communicate."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orbit_api import wire
from orbit_api.disk.atomic_write import write_whole
from orbit_api.model.agents import Order, RunReport
from orbit_api.model.reasons import Reason, Why
from orbit_api.v1 import agents_pb2 as pb

BELL = "bell"  # A FIFO in the data directory.
_SPARE_BYTES = 4096
INTERRUPTED = Why(Reason.INTERRUPTED, "Interrupted: its keeper was stopped, or the machine restarted")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.status = path / "status"
        self.control = path / "control"  # A FIFO, which is open for as long as a keeper has the run.
        self.pid = path / "pid"
        self._reaped_cpu = path / "reaped-cpu"
        self.log = path / "log"
        self.keeper_errors = path / "keeper-errors"
        self.home = path / "home"  # A link to the scratch folder, which the Payloads' user must be able to reach.
        self.unwanted = path / "unwanted"  # Made when the Constellation stops asking for the run.
        self.images = path / "images"  # Where each of its images is unpacked, as JSON.
        self.secret_paths = path / "secret-paths"  # Of its files from Secrets and ConfigMaps, one to a line.
        self._private: set[Path] = set()
        self.socket = path / "socket"  # The keeper's, for input and sessions.
        self.sessions = path / "sessions"  # A log for each, with its exit code once it has ended.
        self.copies = path / "copies"  # Archives that clients are reading.
        self.peaks = path / "peaks"  # Of its CPU and memory, so that they outlast an agent.
        self.delivered = path / "delivered"  # Made when the Constellation has its results.
        self.has_only_copy = path / "has-only-copy"  # Made if the Constellation did not take its log or downloads.
        self.started_with = path / "started-with"  # Those of its downloads that were there at its start, as JSON.
        self._spare = path / "spare"  # Room for its verdict, on a disk that is full by then.

    def create(self, order: Order) -> None:
        self.log.mkdir(parents=True)
        os.mkfifo(self.control, 0o600)
        self._spare.write_bytes(bytes(_SPARE_BYTES))
        self.write_order(order)

    def write_order(self, order: Order) -> None:
        write_whole(self.path / "order", wire.encode(order, pb.Order).SerializeToString())

    def read_order(self) -> Order:
        return wire.decode(Order, pb.Order.FromString((self.path / "order").read_bytes()))

    def write_status(self, report: RunReport) -> None:
        content = wire.encode(report, pb.RunReport).SerializeToString()
        try:
            write_whole(self.status, content)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not report.ended or not self._spare.exists():
                raise
            with self._spare.open("r+b", buffering=0) as spare:
                spare.truncate(spare.write(content))
                os.fsync(spare.fileno())
            self._spare.replace(self.status)

    def read_status(self) -> RunReport | None:
        """None means that nothing has been started: a keeper writes its status first."""
        try:
            return wire.decode(RunReport, pb.RunReport.FromString(self.status.read_bytes()))
        except FileNotFoundError:
            return None

    def note_reaped_cpu(self, seconds: float) -> None:
        """Of the run's processes that the keeper has waited for. It is one write, so it is never read in part."""
        file = os.open(self._reaped_cpu, os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            os.write(file, b"%20.3f" % seconds)
        finally:
            os.close(file)

    def reaped_cpu_s(self) -> float:
        with suppress(FileNotFoundError):
            return float(self._reaped_cpu.read_bytes() or 0)
        return 0.0

    def make_private(self, purpose: str, within: Path) -> Path:
        """A folder that only the keeper can list or write, and that is deleted with the scratch folder."""
        folder = Path(tempfile.mkdtemp(prefix="orbit-", dir=within))
        (self.path / f"private-{purpose}").symlink_to(folder)
        self._private.add(folder)
        folder.chmod(0o711)
        return folder

    def remove_private(self) -> None:
        for link in self.path.glob("private-*"):
            remove_tree(link.readlink())
            link.unlink()
        while self._private:  # The links are gone if the data directory has been deleted.
            remove_tree(self._private.pop())

    def ring(self) -> None:
        """Tells the agent that the status has changed, if it is there to hear. It also looks unasked."""
        with suppress(OSError):
            bell = os.open(self.path.parent.parent / BELL, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(bell, f"{self.path.name}\n".encode())
            finally:
                os.close(bell)

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """An address is limited to 108 bytes, which the folder's path may pass."""
        folder = os.open(self.path, os.O_PATH)
        try:
            yield f"/proc/self/fd/{folder}/{self.socket.name}"
        finally:
            os.close(folder)

    def tell(self, command: str = "") -> bool:
        """Returns whether a keeper is alive to hear it. Unlike a process id, a FIFO cannot come to mean another."""
        try:
            fifo = os.open(self.control, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENXIO, errno.ENOENT):
                return False
            raise
        try:
            if command:
                os.write(fifo, f"{command}\n".encode())
        except (BlockingIOError, BrokenPipeError):
            pass  # It is frozen or has just ended. Commands are repeated while they still apply.
        finally:
            os.close(fifo)
        return True


def remove_tree(path: Path) -> bool:
    """Also one with read-only folders, which some package managers leave in a home. Returns whether it is gone."""
    shutil.rmtree(path, ignore_errors=True)
    if path.is_symlink() or not path.exists():
        return True
    if os.geteuid():  # Root needs no such help, and must not be led along another user's links.
        for folder, inner, _ in os.walk(path):
            for each in (Path(folder), *(Path(folder, name) for name in inner)):
                with suppress(OSError):
                    if not each.is_symlink():
                        each.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)
    return not path.exists()
