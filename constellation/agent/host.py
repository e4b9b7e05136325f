"""What a machine's operator has set for every capsule there, and the environment that comes of it."""

import itertools
import os
import pwd
import re
from dataclasses import dataclass
from pathlib import Path

from constellation.agent.cgroups import CapsuleCgroup
from orbit_api.errors import InvalidInput, quoted
from orbit_api.model.agents import Order
from orbit_api.model.mission import Payload

# A process that has left its parent and its process group is still known by these.
HOME_VARIABLE = "CAPSULE_HOME"
PAYLOAD_VARIABLE = "CAPSULE_PAYLOAD"
_UNPRIVILEGED = "nobody"
_DEVICE = re.compile(r"[0-9]+|(GPU|MIG)-\S+")


@dataclass(frozen=True, kw_only=True)
class Host:
    """It reaches a keeper as JSON. `user` is empty when Payloads run as the agent does."""

    user: str
    work_dir: str
    log_bytes: int
    cgroup_root: str = ""
    gpu_ids: tuple[str, ...] = ()

    def cgroup(self, order: Order) -> CapsuleCgroup | None:
        return CapsuleCgroup(Path(self.cgroup_root), order) if self.cgroup_root else None

    def account(self) -> pwd.struct_passwd | None:
        return pwd.getpwnam(self.user) if self.user else None

    def environment(self, order: Order, payload: Payload, home: Path) -> dict[str, str]:
        capsule = order.capsule
        devices = [self.gpu_ids[device] if self.gpu_ids else str(device) for device in capsule.gpus]
        usual = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(home), "LANG": "C.UTF-8"}
        fixed = {
            "CAPSULE_NAME": capsule.name,
            "CAPSULE_SLOT": capsule.slot,
            HOME_VARIABLE: str(home),
            PAYLOAD_VARIABLE: payload.name,
            "CUDA_VISIBLE_DEVICES": ",".join(devices),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # So that the numbers are those that nvidia-smi shows.
        }
        if order.module.is_job:
            usual["JOB_COMPLETION_INDEX"] = capsule.slot  # As in Kubernetes' indexed Jobs.
        return usual | payload.env | fixed


def payload_user(asked: str) -> str:
    """The user to change to, or "" for none."""
    name = asked or (_UNPRIVILEGED if os.geteuid() == 0 else "")
    try:
        if not name or pwd.getpwnam(name).pw_uid == os.geteuid():
            return ""
    except KeyError:
        raise InvalidInput(f"there is no user {quoted(name)} on this machine", "--user") from None
    if os.geteuid() != 0:
        raise InvalidInput("only an agent that is started as root can run Payloads as another user", "--user")
    return name


def visible_gpus(count: int) -> tuple[str, ...]:
    """The first of those that the agent's own CUDA_VISIBLE_DEVICES allows, or none if that is not set."""
    if not count or (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) in (None, "all"):
        return ()
    # CUDA stops at the first entry that names no device, such as -1.
    names = tuple(dict.fromkeys(itertools.takewhile(_DEVICE.fullmatch, map(str.strip, str(listed).split(",")))))
    if len(names) < count:
        cause = f"is {count}, and CUDA_VISIBLE_DEVICES={quoted(listed)} allows {len(names)}; give --gpu-ids"
        raise InvalidInput(cause, "--gpu")
    return names[:count]
