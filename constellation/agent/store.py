"""An agent's data directory: who it is, which ledger it obeys, and a folder for each run."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

import structlog
from filelock import FileLock, Timeout

from constellation.agent.folder import BELL, FIRST_MARK, STARTED, RunFolder, remove_tree
from constellation.agent.migrations import migrate
from constellation.agent.orders import left_after
from orbit_api.disk.atomic_write import write_whole
from orbit_api.model.agents import LedgerPosition, Order
from orbit_api.primitives.errors import OrbitError

FORMAT_VERSION = 3

log = structlog.get_logger()


class Store:
    """Opening the store locks the directory against other agents."""

    def __init__(self, directory: Path, node: str) -> None:
        self.directory = directory = directory.absolute()
        self._node = node
        self._head = directory / "agent.json"
        self._runs = directory / "runs"
        self._started = directory / STARTED
        # Folders are created and deleted here, so that every folder under `runs` is complete.
        self._trash = directory / "trash"
        self._lock = FileLock(directory / "lock", thread_local=False)
        self.agent_id, self.constellation = secrets.token_hex(8), ""
        self.obeyed = self._obeyed_on_disk = LedgerPosition()
        self.left: tuple[LedgerPosition, ...] = ()
        try:
            for folder in (directory, self._runs, self._started, self._trash):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
            with ExitStack() as undo:
                undo.callback(self.close)
                if self._head.exists():
                    self._read_head()
                self._write_head()
                if not (directory / FIRST_MARK).exists():
                    write_whole(directory / FIRST_MARK, b"")
                undo.pop_all()
        except Timeout:
            raise OrbitError(f"the data directory {directory} is in use by another agent") from None
        except OSError as error:
            raise OrbitError(f"cannot use the data directory {directory}: {error.strerror}") from None

    def open_bell(self) -> int:
        """Opens the FIFO to which keepers write the ids of runs whose status has changed."""
        with suppress(FileExistsError):
            os.mkfifo(self.directory / BELL, 0o600)
        return os.open(self.directory / BELL, os.O_RDWR | os.O_NONBLOCK)

    def check_present(self) -> None:
        if not self._head.exists():
            raise OrbitError(f"the data directory {self.directory} was deleted, which stops the node's capsules")

    def folders(self) -> Iterator[RunFolder]:
        """Yields the runs' folders. Folders that a power cut has torn are discarded, but their start marks are kept."""
        for folder in map(RunFolder, self._runs.iterdir()):
            if folder.is_torn and not folder.tell():
                folder.path.rename(self._trash / secrets.token_hex(8))
            else:
                yield folder

    def lost_runs(self) -> set[str]:
        """The ids of runs that were started, but whose folders were lost in a power cut."""
        return {each.name for each in self._started.iterdir() if not (self._runs / each.name).exists()}

    def forget_start(self, run_id: str) -> None:
        (self._started / run_id).unlink(missing_ok=True)

    def create(self, order: Order) -> RunFolder:
        """Creates a run's folder, after saving which ledger the order came from."""
        if (self.obeyed.ledger_id, self.obeyed.term) != (self._obeyed_on_disk.ledger_id, self._obeyed_on_disk.term):
            self._write_head()
        draft = RunFolder(self._trash / secrets.token_hex(8))
        try:
            draft.create(order)
            folder = RunFolder(draft.path.rename(self._runs / order.run_id))
        except OSError:
            shutil.rmtree(draft.path, ignore_errors=True)
            raise
        return folder

    def discard(self, folder: RunFolder) -> None:
        # Once the folder is gone, only the saved position can show that a ledger has gone back in time.
        if self.obeyed != self._obeyed_on_disk:
            with suppress(OSError):
                self._write_head()
        with suppress(FileNotFoundError):
            folder.path.rename(self._trash / secrets.token_hex(8))
        self.forget_start(folder.path.name)

    def discarded(self) -> list[RunFolder]:
        return list(map(RunFolder, self._trash.glob("*")))

    def remember(self, constellation: str) -> None:
        if constellation != self.constellation:
            self.constellation = constellation
            self._write_head()

    def note_orders(self, position: LedgerPosition) -> None:
        """Records the position of the latest orders. Write errors are ignored, so a full disk cannot block a stop."""
        self.obeyed, self.left = position, left_after(position, self.obeyed, self.left)
        if (position.ledger_id, position.term) != (self._obeyed_on_disk.ledger_id, self._obeyed_on_disk.term):
            with suppress(OSError):
                self._write_head()

    def close(self) -> None:
        self._lock.release()

    def _read_head(self) -> None:
        try:
            head = json.loads(self._head.read_bytes())
            if head["format"] > FORMAT_VERSION:
                raise OrbitError(f"{self._head} was written by a newer Orbit; upgrade Orbit")
            if head["node"] != self._node:
                raise OrbitError(f"{self.directory} belongs to node {head['node']}, not to {self._node}")
            if head["format"] < FORMAT_VERSION:
                head = migrate(self._runs, head)
            self.agent_id, self.constellation = str(head["id"]), str(head["constellation"])
            self.obeyed = LedgerPosition(**head["obeyed"])
            self.left = tuple(LedgerPosition(**each) for each in head.get("left", ()))
        except (ValueError, KeyError, TypeError):
            raise OrbitError(f"{self._head} is damaged") from None

    def _write_head(self) -> None:
        head = {"format": FORMAT_VERSION, "node": self._node, "id": self.agent_id, "constellation": self.constellation}
        # The position of a ledger with no journal is not saved, because the ledger may return with a lower epoch.
        obeyed = asdict(self.obeyed) if self.obeyed.lineage else {}
        left = {"left": list(map(asdict, self.left))} if self.left else {}
        content = json.dumps(head | {"obeyed": obeyed} | left).encode()
        # Skip a needless write, so that the agent can start on a full disk.
        if not self._head.exists() or self._head.read_bytes() != content:
            write_whole(self._head, content)
        self._obeyed_on_disk = self.obeyed


def erase(folders: list[RunFolder]) -> None:
    """Deletes discarded runs with their scratch folders, which can take a while."""
    for folder in folders:
        folder.remove_private()
        if folder.home.is_symlink() and not remove_tree(folder.home.readlink()):
            log.warning("cannot delete a scratch folder", path=str(folder.home.readlink()))
        remove_tree(folder.path)
