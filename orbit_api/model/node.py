"""A machine, as a file declares it or its agent measures it."""

from dataclasses import dataclass
from functools import cached_property

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_id, check_labels, check_name, check_size, check_text
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.memory import bounded_cache
from orbit_api.primitives.version import PROTOCOL, VERSION
from orbit_api.rules.constraints import DISK_PRESSURE, HOSTNAME, MEMORY_PRESSURE, Ability, Constraints, Objection, Taint
from orbit_api.rules.resources import DEVICE_MILLI, GPU, PODS, Resources

DEFAULT_POD_SLOTS = 110
AGENT_LABEL = "orbit/agent"


@dataclass(frozen=True, kw_only=True)
class Node:
    """`cordoned=None` leaves a known node as it is, so that applying a file again does not undo a cordon.

    `agent` is the id of the agent that runs it, and only that agent sets it, its `abilities`, `address` or versions.
    Only a drain sets `draining`, which moves its services elsewhere, and that ends with the cordon.
    Only a restore sets `restored_at`, until the agent runs nothing that the backup did not know of.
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

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_id(self.agent, "agent")
        check_id(self.agent_version, "agent_version")
        check_size(self.abilities, limits.RULES, "abilities")
        check_text(self.gpu_model, "gpu_model")
        check_text(self.address, "address")
        check_labels(self.labels, "labels")
        check_size(self.taints, limits.RULES, "taints")
        devices, rest = divmod(self.allocatable.get(GPU, 0), DEVICE_MILLI)
        if rest or devices > limits.GPUS_PER_NODE:
            raise InvalidInput(f"must be whole devices, {limits.GPUS_PER_NODE} at most", "capacity", GPU)

    @cached_property
    def allocatable(self) -> Resources:
        return _allocatable(self.capacity, self.daemon_reserved, self.system_reserved, self.eviction_threshold)

    @cached_property
    def all_labels(self) -> Labels:
        """Its labels, over those that every node has."""
        runs_work = {AGENT_LABEL: "true"} if self.agent else {}
        return Labels({"kubernetes.io/os": "linux", HOSTNAME: self.name} | self.labels | runs_work)

    @property
    def lasting_taints(self) -> tuple[Taint, ...]:
        return tuple(taint for taint in self.taints if taint not in (MEMORY_PRESSURE, DISK_PRESSURE))

    @property
    def needs_upgrade(self) -> bool:
        """Whether its agent speaks another protocol. Its work then goes on, and it gets no more."""
        return bool(self.agent) and self.agent_protocol != PROTOCOL

    @property
    def schedulable(self) -> bool:
        return self.ready and not self.cordoned and not self.needs_upgrade

    def objection(self, constraints: Constraints) -> Objection:
        if self.cordoned or not self.ready:
            return Objection.CORDONED if self.ready else Objection.NOT_READY
        return constraints.objection(self.all_labels, self.taints, self.gpu_model) or self.inability(constraints)

    def inability(self, constraints: Constraints) -> Objection:
        """Work waits for an agent that is able, as it does for room."""
        if self.needs_upgrade:
            return Objection.NEEDS_UPGRADE
        if constraints.is_confined and Ability.OPERATORS_ONLY in self.abilities:
            return Objection.OPERATORS_ONLY
        return Objection.NO_IMAGES if self.lacks_images_for(constraints) else Objection.NONE

    def lacks_images_for(self, constraints: Constraints) -> bool:
        if not self.agent or not constraints.names_images or Ability.IMAGES in self.abilities:
            return False
        return constraints.needs_images or Ability.IGNORES_IMAGES not in self.abilities


def upgrade_advice(node: Node) -> str:
    """For a Constellation to say of a node that `needs_upgrade`."""
    if node.agent_protocol > PROTOCOL:
        return f"its agent runs Orbit {node.agent_version}, to which the Constellation needs upgrading"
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
