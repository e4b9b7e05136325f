"""What an operator says when starting a Constellation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from constellation.core.scheduler.policies.catalogue import DEFAULT_POLICY
from constellation.core.scheduler.queue.order import QueueOrder
from constellation.core.scheduler.scheduler import DEFAULT_RESERVE_AFTER_S
from constellation.core.timing import Timing
from constellation.server.sealing import Keyring
from orbit_api.model.node import Node
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives.address import DEFAULT_CONSTELLATION
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.limits import MIB
from orbit_api.reporting.inventory import DEFAULT_MAX_UNREADY_PERCENT, check_identity


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str
    listen: str = DEFAULT_CONSTELLATION
    advertise: str = ""
    http: str = ""
    certs: Certs | None = None
    insecure: bool = False
    planes: Sequence[str] = ()
    labels: Labels = Labels()
    declared: Sequence[Node] = ()
    data_dir: Path | None = None
    etcd: Sequence[str] = ()
    etcd_certs: Path | None = None
    replaces_ledgers: Sequence[str] = ()
    policy: str = DEFAULT_POLICY
    order: QueueOrder = QueueOrder.FAIR
    report_every_s: float = 5.0
    reserve_after_s: float = DEFAULT_RESERVE_AFTER_S
    max_unready_percent: int = DEFAULT_MAX_UNREADY_PERCENT
    kept_labels: Sequence[str] = ()
    timing: Timing = Timing()
    files_dir: Path | None = None
    files_bytes: int = 20 * 1024 * MIB
    keep_files_s: float = 7 * 86400
    keep_history_s: float = 366 * 86400
    history_bytes: int = 256 * MIB
    keyring: Keyring = Keyring()

    def __post_init__(self) -> None:
        check_identity(self.name, self.labels)
        if self.history_bytes < MIB:
            raise InvalidInput("must be at least 1Mi", "--history-size")
        if self.data_dir and self.etcd:
            raise InvalidInput("the journal is in one place: give --data-dir or --etcd, and not both")
