"""One run's folder on disk, through which an agent and a keeper communicate."""

import errno
import os
from pathlib import Path

from orbit_api import wire
from orbit_api.model.agents import Order, RunReport
from orbit_api.v1 import agents_pb2 as pb


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.status = path / "status"
        self.control = path / "control"  # A FIFO, and the keeper's standard input.
        self.pid = path / "pid"
        self.leaders = path / "leaders"  # The id and start time of each Payload's first process.
        self.log = path / "log"
        self.keeper_errors = path / "keeper-errors"
        self.home = path / "home"  # A link to the scratch folder, which the Payloads' user must be able to reach.
        self.unwanted = path / "unwanted"  # Made when the Constellation stops asking for the run.

    def create(self, order: Order) -> None:
        self.log.mkdir(parents=True)
        os.mkfifo(self.control, 0o600)
        write_whole(self.path / "order", wire.encode(order, pb.Order).SerializeToString())

    def read_order(self) -> Order:
        return wire.decode(Order, pb.Order.FromString((self.path / "order").read_bytes()))

    def write_status(self, report: RunReport) -> None:
        write_whole(self.status, wire.encode(report, pb.RunReport).SerializeToString())

    def read_status(self) -> RunReport | None:
        """None means that nothing has been started: a keeper writes its status first."""
        try:
            return wire.decode(RunReport, pb.RunReport.FromString(self.status.read_bytes()))
        except FileNotFoundError:
            return None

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


def write_whole(path: Path, content: bytes) -> None:
    """After a crash or a power cut, the file holds this content or what it held before."""
    draft = path.with_suffix(".new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
