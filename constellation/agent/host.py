"""The operator's settings for every capsule on a machine, and the environment that results from them."""

import hashlib
import os
import pwd
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from constellation.agent.cgroups import CapsuleCgroup
from constellation.agent.logs import LogSize
from orbit_api.disk.unpacking import Owner
from orbit_api.model.agents import Order
from orbit_api.model.payload import Payload
from orbit_api.net.job_access import ACCESS_VARIABLE
from orbit_api.primitives.address import THIS_JOB
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.limits import MIB

HOME_VARIABLE = "CAPSULE_HOME"
_UNPRIVILEGED = "nobody"
# The second range holds systemd's ids, `nobody` and Debian's reserved ids.
_SYSTEM_IDS = range(1000), range(60001, 65536)
_TEAM_IDS = range(1_900_000_000, 2_100_000_000)  # systemd leaves these unused, and they are below 2**31.


@dataclass(frozen=True, kw_only=True)
class Host:
    """It reaches a keeper as JSON. `user` is empty when Payloads run as the agent does, or with `team_uids`.

    With `user_accounts`, a verified user's Payloads run as that user instead.
    `runc` is that program's path, on a node that runs images. Each of `mounts` is HOST:CONTAINER:ro or :rw.
    """

    user: str
    work_dir: str
    log_bytes: int
    cgroup_root: str = ""
    gpu_ids: tuple[str, ...] = ()
    spool_bytes: int = 1024 * MIB
    runc: str = ""
    mounts: Sequence[str] = ()
    cdi_dirs: Sequence[str] = ()
    user_accounts: bool = False
    ignores_images: bool = False
    team_uids: bool = False

    def log_size(self, *, attached: bool) -> LogSize:
        return LogSize(self.log_bytes, self.spool_bytes * attached)

    def cgroup(self, order: Order) -> CapsuleCgroup | None:
        return CapsuleCgroup(Path(self.cgroup_root), order) if self.cgroup_root else None

    def runs_in_images(self, order: Order) -> bool:
        return bool(self.runc and order.module.images)

    def owner(self, order: Order) -> Owner | None:
        """The user that a capsule runs as, or None for the agent's user.

        A container never runs as the machine's root.
        """
        if account := self.account(order):
            return Owner(account.pw_uid, account.pw_gid)
        if self.team_uids:
            return owner_for_team(order.capsule.team)
        return self.container_owner() if self.runs_in_images(order) else _owner_named(self.user)

    def account(self, order: Order) -> pwd.struct_passwd | None:
        """The account of the capsule's verified user, if the capsule is to run under it. Never a system account."""
        try:
            account = pwd.getpwnam(order.user) if self.user_accounts and order.user else None
        except KeyError:
            return None
        return (
            account if account and account.pw_gid and not any(account.pw_uid in each for each in _SYSTEM_IDS) else None
        )

    @property
    def usual_account(self) -> str:
        """The account for all work that does not run under its user's own account. Empty if each team has a uid."""
        with suppress(KeyError):
            return "" if self.team_uids else self.user or pwd.getpwuid(os.geteuid()).pw_name
        return ""

    def account_name(self, order: Order) -> str:
        return own.pw_name if (own := self.account(order)) else self.usual_account

    def user_variables(self, order: Order) -> dict[str, str]:
        """Variables that name the user. Programs rely on them for a team's uid, which has no passwd entry."""
        if own := self.account(order):
            return {"HOME": own.pw_dir, "USER": own.pw_name, "LOGNAME": own.pw_name}
        name = f"orbit-{order.capsule.team}" if self.team_uids else self.user
        return {"USER": name, "LOGNAME": name} if name else {}

    def container_owner(self) -> Owner | None:
        return _owner_named(self.user or _UNPRIVILEGED * (os.geteuid() == 0))

    def may_reach_work_dir(self) -> bool:
        """Whether the Payloads' user can reach the work directory, judging by the modes of the folders on its path."""
        if (owner := owner_for_team("") if self.team_uids else _owner_named(self.user)) is None:
            return True
        work_dir, groups = Path(self.work_dir).resolve(), groups_of(owner)
        return all(
            each.st_mode & (0o100 if each.st_uid == owner.uid else 0o010 if each.st_gid in groups else 0o001)
            for each in map(Path.stat, (work_dir, *work_dir.parents))
        )

    def devices(self, order: Order) -> list[str]:
        return [*order.devices] or [self.gpu_ids[at] if self.gpu_ids else str(at) for at in order.capsule.gpus]


def capsule_variables(
    order: Order, payload: Payload, home: Path, devices: Sequence[str], restarts: int
) -> dict[str, str]:
    """The variables that Orbit sets and a Payload cannot override."""
    of_job = {"CAPSULE_JOB_ID": str(order.job_id)} if order.job_id else {}
    if order.access:
        of_job |= {ACCESS_VARIABLE: order.access, "ORBIT_CONSTELLATION": THIS_JOB, "ORBIT_TEAM": order.capsule.team}
    return of_job | {
        "CAPSULE_NAME": order.capsule.name,
        "CAPSULE_ATTEMPT": str(order.capsule.attempts + restarts + 1),
        "CAPSULE_SLOT": order.capsule.slot,
        HOME_VARIABLE: str(home),
        "CAPSULE_PAYLOAD": payload.name,
        "CUDA_VISIBLE_DEVICES": ",".join(devices),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # So that the numbers are those that nvidia-smi shows.
    }


def _owner_named(name: str) -> Owner | None:
    return Owner(*pwd.getpwnam(name)[2:4]) if name else None


def owner_for_team(team: str) -> Owner:
    """Derives a team's uid from its name. The uid is the same on every node, so the team owns its shared files."""
    number = _TEAM_IDS[int.from_bytes(hashlib.sha256(team.encode()).digest()) % len(_TEAM_IDS)]
    return Owner(number, number)


def groups_of(owner: Owner) -> list[int]:
    return [] if owner.uid in _TEAM_IDS else os.getgrouplist(pwd.getpwuid(owner.uid).pw_name, owner.gid)


def check_team_uids() -> None:
    """Raises InvalidInput if the team uids are not available, as in a user namespace with only a few ids."""
    for kind in ("uid", "gid"):
        spans = (map(int, line.split()) for line in Path(f"/proc/self/{kind}_map").read_text().splitlines())
        if not any(first <= _TEAM_IDS.start and _TEAM_IDS.stop <= first + count for first, _, count in spans):
            raise InvalidInput(
                "is needed here: this user namespace has too few ids to give each team its own", "--user"
            )


def payload_user(name: str) -> str:
    """The user to change to, or "" for none."""
    try:
        if not name or pwd.getpwnam(name).pw_uid == os.geteuid():
            return ""
    except KeyError:
        raise InvalidInput(f"there is no user {quoted(name)} on this machine", "--user") from None
    if os.geteuid() != 0:
        raise InvalidInput("only an agent that is started as root can run Payloads as another user", "--user")
    return name
