"""A machine, as a file declares it or its agent measures it."""

import itertools
from dataclasses import dataclass
from functools import cached_property

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_id, check_labels, check_name, check_size, check_text
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.memory import bounded_cache
from orbit_api.primitives.version import PROTOCOL, VERSION
from orbit_api.rules.constraints import DISK_PRESSURE, HOSTNAME, MEMORY_PRESSURE, Ability, Constraints, Objection, Taint
from orbit_api.rules.fit import Room
from orbit_api.rules.resources import DEVICE_MILLI, GPU, PODS, Resources

DEFAULT_POD_SLOTS = 110
AGENT_LABEL = "orbit/agent"


@dataclass(frozen=True, kw_only=True)
class Node:
    """A machine that runs work.

    `cordoned=None` keeps a known node's current setting, so that applying a file again does not undo a cordon.
    `agent` is the id of the node's agent. Only the agent sets it, `abilities`, `address`, `account` and the versions.
    Only a drain sets `draining`, which moves the node's services elsewhere and is cleared with the cordon.
    Only a restore sets `restored_at`, which stays set until the agent runs nothing that the backup did not know of.
    The agent sets `health_fault` and `failed_gpus`. The Constellation sets `set_aside` and `downtime`.
    """

    name: str
    capacity: Resources
    daemon_reserved: Resources = Resources()
    system_reserved: Resources = Resources()
    eviction_threshold: Resources = Resources()
    gpu_model: str = ""
    labels: Labels = Labels()
    taints: tuple[Taint, ...] = ()
    cordoned: bool | None = None
    ready: bool = True
    agent: str = ""
    abilities: tuple[str, ...] = ()
    address: str = ""
    draining: bool = False
    agent_version: str = ""
    agent_protocol: int = 0
    restored_at: int = 0
    cordon_reason: str = ""
    health_fault: str = ""
    set_aside: str = ""
    downtime: str = ""
    failed_gpus: tuple[int, ...] = ()
    account: str = ""

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_id(self.agent, "agent")
        check_id(self.agent_version, "agent_version")
        check_size(self.abilities, limits.RULES, "abilities")
        check_text(self.gpu_model, "gpu_model")
        check_text(self.address, "address")
        check_text(self.account, "account")
        check_labels(self.labels, "labels")
        check_size(self.taints, limits.RULES, "taints")
        for name in ("cordon_reason", "health_fault", "set_aside"):
            check_text(getattr(self, name), name, longest=limits.REASON_LENGTH)
        devices, rest = divmod(self.allocatable.get(GPU, 0) + DEVICE_MILLI * len(self.failed_gpus), DEVICE_MILLI)
        if self.failed_gpus and sorted({*self.failed_gpus} & {*range(min(devices, limits.GPUS_PER_NODE))}) != [
            *self.failed_gpus
        ]:
            raise InvalidInput("must be positions among its devices, in rising order", "failed_gpus")
        if rest or devices > limits.GPUS_PER_NODE:
            raise InvalidInput(f"must be whole devices, {limits.GPUS_PER_NODE} at most", "capacity", GPU)

    @cached_property
    def allocatable(self) -> Resources:
        whole = _allocatable(self.capacity, self.daemon_reserved, self.system_reserved, self.eviction_threshold)
        failed = DEVICE_MILLI * len(self.failed_gpus)
        return Resources(whole | {GPU: max(whole.get(GPU, 0) - failed, 0)}) if failed else whole

    def empty_room(self) -> Room:
        """The node's free resources when it runs nothing. A failed GPU keeps its position, with nothing free."""
        room = Room.of(self.allocatable)
        positions = range(len(room.gpus) + len(self.failed_gpus)) if self.failed_gpus else ()
        return (
            Room(room.free, tuple(DEVICE_MILLI * (at not in self.failed_gpus) for at in positions))
            if positions
            else room
        )

    @cached_property
    def all_labels(self) -> Labels:
        """The built-in labels that every node has, overridden by the node's own labels."""
        runs_work = {AGENT_LABEL: "true"} if self.agent else {}
        return Labels({"kubernetes.io/os": "linux", HOSTNAME: self.name} | self.labels | runs_work)

    @property
    def lasting_taints(self) -> tuple[Taint, ...]:
        return tuple(taint for taint in self.taints if taint not in (MEMORY_PRESSURE, DISK_PRESSURE))

    @property
    def needs_upgrade(self) -> bool:
        """Whether the agent uses a different protocol version.

        If so, its work keeps running but it gets no new work.
        """
        return bool(self.agent) and self.agent_protocol != PROTOCOL

    @cached_property
    def schedulable(self) -> bool:
        return self.ready and not (
            self.cordoned or self.needs_upgrade or self.health_fault or self.set_aside or self.downtime
        )

    @property
    def conditions(self) -> list[str]:
        """The names of the node's problems, other than being cordoned or not ready."""
        faults = self.needs_upgrade, self.health_fault, self.set_aside, self.downtime, self.failed_gpus
        return list(itertools.compress(("NeedsUpgrade", "Unhealthy", "SetAside", "Downtime", "GpuFailed"), faults))

    @property
    def why_out_of_use(self) -> str:
        """All the recorded reasons why the node takes no work."""
        downtime = self.downtime and f"in downtime {self.downtime}"
        return "; ".join(filter(None, (self.cordon_reason, self.health_fault, self.set_aside, downtime)))

    def objection(self, constraints: Constraints) -> Objection:
        if self.cordoned or not self.ready:
            return Objection.CORDONED if self.ready else Objection.NOT_READY
        passing = Objection.SET_ASIDE if self.set_aside else Objection.DOWNTIME if self.downtime else Objection.NONE
        return (
            constraints.objection(self.all_labels, self.taints, self.gpu_model)
            or self.inability(constraints)
            or passing
        )

    def inability(self, constraints: Constraints) -> Objection:
        """Why the node's agent cannot run the work, if it cannot.

        Work waits for a capable agent, as it does for room.
        """
        if self.needs_upgrade:
            return Objection.NEEDS_UPGRADE
        if self.health_fault:
            return Objection.UNHEALTHY
        if constraints.is_confined and Ability.OPERATORS_ONLY in self.abilities:
            return Objection.OPERATORS_ONLY
        if constraints.needs_account[0] and not self.runs_as(*constraints.needs_account):
            return Objection.ACCOUNT
        return Objection.NO_IMAGES if self.lacks_images_for(constraints) else Objection.NONE

    def runs_as(self, account: str, is_verified: bool) -> bool:
        """Whether its agent can run work under that Unix account."""
        return bool(self.agent) and (account == self.account or (is_verified and Ability.ACCOUNTS in self.abilities))

    def lacks_images_for(self, constraints: Constraints) -> bool:
        if not self.agent or not constraints.names_images or Ability.IMAGES in self.abilities:
            return False
        return constraints.needs_images or Ability.IGNORES_IMAGES not in self.abilities


def upgrade_advice(node: Node) -> str:
    """A Constellation's advice on what to upgrade, for a node that `needs_upgrade`."""
    if node.agent_protocol > PROTOCOL:
        return f"its agent runs Orbit {node.agent_version}, so upgrade the Constellation"
    return f"its agent needs upgrading to Orbit {VERSION}"


@bounded_cache(1024)
def _allocatable(capacity: Resources, *withheld: Resources) -> Resources:
    left = dict(capacity)
    left.setdefault(PODS, DEFAULT_POD_SLOTS)
    for name, amount in Resources.total(withheld).items():
        if amount > left.get(name, 0):
            reserved = Resources.describe(name, amount)
            raise InvalidInput(f"is less than the {reserved} that is reserved", "capacity", name)
        left[name] -= amount
    return Resources(left)
