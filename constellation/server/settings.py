"""The operator's settings for a Constellation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_state_path

from constellation.core.scheduler.placement.policies.catalogue import DEFAULT_POLICY
from constellation.core.scheduler.queue.order import QueueOrder
from constellation.core.timing import DEFAULT_RESERVE_AFTER_S, Timing
from constellation.server.sealing import Keyring
from orbit_api.model.node import Node
from orbit_api.net.bucket import Bucket, parse_store
from orbit_api.net.tls.certs import Certs
from orbit_api.primitives.address import DEFAULT_CONSTELLATION, is_loopback
from orbit_api.primitives.checks import check_name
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
    has_own_ca: bool = False  # If true, `certs` are created at startup.
    certs_valid_s: float = 365 * 86400
    enrol_listen: str = ""
    fleet_certs: Certs | None = None
    insecure: bool = False
    allowed_groups: Sequence[str] = ()
    local_listen: str = ""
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
    files_store: str = ""
    files_bytes: int | None = None
    keep_files_s: float = 30 * 86400
    keep_history_s: float = 366 * 86400
    history_bytes: int = 256 * MIB
    keyring: Keyring = Keyring()
    notify: str = ""

    def __post_init__(self) -> None:
        check_identity(self.name, self.labels)
        if self.history_bytes < MIB:
            raise InvalidInput("must be at least 1Mi", "--history-size")
        if self.files_store and not (self.data_dir or self.etcd):
            raise InvalidInput("cannot go with --no-journal", "--files-store")
        if self.data_dir and self.etcd:
            raise InvalidInput("the journal is in one place: give --data-dir or --etcd, and not both")
        for group in self.allowed_groups:
            check_name(group, "--allow-group")
        if self.local_listen and not (self.has_tls and is_loopback(self.local_listen)):
            raise InvalidInput("needs --certs, and a loopback address", "--local-listen")
        if self.allowed_groups and not self.knows_accounts:
            cause = "needs --local-listen beside --certs" if self.has_tls else "cannot go with --insecure"
            raise InvalidInput(cause, "--allow-group")
        if self.enrol_listen and not self.has_own_ca:
            raise InvalidInput("needs --certs auto", "--enrol-listen")

    @property
    def has_tls(self) -> bool:
        return self.has_own_ca or bool(self.certs)

    @property
    def knows_accounts(self) -> bool:
        """Whether the Constellation has a loopback port on which callers are identified by their Unix accounts."""
        return bool(self.local_listen) or not (self.has_tls or self.insecure)


def usual_data_dir(name: str) -> Path:
    return user_state_path("orbit") / "constellations" / _folder_name(name)


def files_dir_for(name: str, data_dir: Path | None) -> Path:
    """The default folder for files: beside the journal or, if the journal is in etcd, in the user's state directory."""
    return data_dir / "files" if data_dir else user_state_path("orbit") / "files" / _folder_name(name)


def bucket_for(name: str, files_store: str) -> Bucket:
    """The Constellation's own prefix in the store, so that Constellations and their users can share one store."""
    return Bucket(f"{parse_store(files_store)}/constellations/{_folder_name(name)}")


def _folder_name(name: str) -> str:
    return quote(name, safe="") if name.strip(".") else name.replace(".", "%2E")
