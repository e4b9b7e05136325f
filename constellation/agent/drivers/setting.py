"""What a keeper gives the driver of one Payload."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from constellation.agent.drivers.spawning import Spawner
from constellation.agent.folder import RunFolder
from constellation.agent.host import Host
from orbit_api.disk.unpacking import Owner
from orbit_api.model.agents import Order
from orbit_api.model.payload import Payload
from orbit_api.model.secrets import Provision

_IN_MEMORY = Path("/dev/shm")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """`position` is the Payload's index in its Module. `owner` is the user to run as, or None for the keeper's user."""

    order: Order
    position: int
    provision: Provision
    folder: RunFolder
    host: Host
    owner: Owner | None
    spawner: Spawner
    restarts: Callable[[], int]  # Returns the number of restarts so far in this run.

    @property
    def payload(self) -> Payload:
        return self.order.module.all_payloads[self.position]

    @cached_property
    def home(self) -> Path:
        return self.folder.home.readlink()

    @cached_property
    def secret_files(self) -> dict[str, Path]:
        """Writes the Payload's Secret and ConfigMap files, and maps each requested path to the real file."""
        if not self.provision.files:
            return {}
        folder = self.folder.make_private(f"secrets-{self.position}", _IN_MEMORY)
        files = {path: folder / str(number) for number, path in enumerate(self.provision.files)}
        for path, file in files.items():
            with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o500), "wb") as opened:  # noqa: PTH123
                opened.write(self.provision.files[path])
            self.give(file)
        return files

    def give(self, path: Path) -> None:
        if self.owner:
            os.chown(path, *self.owner, follow_symlinks=False)
