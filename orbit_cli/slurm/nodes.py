"""A Constellation's nodes as Slurm shows them: partitions, features, GPUs and states."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from orbit_api.model.node import Node
from orbit_api.model.records import NodeUsage, Snapshot
from orbit_api.primitives.limits import MIB
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY
from orbit_api.rules.slurm_notation import FEATURE_PREFIX, PARTITION_PREFIX, host_order

DEFAULT_PARTITION = "main"  # This partition contains every node.
SHORT_STATES = {"allocated": "alloc", "mixed": "mix", "drained": "drain", "draining": "drng"}


@dataclass(frozen=True)
class SlurmNode:
    node: Node
    usage: NodeUsage

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def partitions(self) -> list[str]:
        return list(dict.fromkeys([DEFAULT_PARTITION, *self._labels_after(PARTITION_PREFIX)]))

    @property
    def features(self) -> str:
        return ",".join(self._labels_after(FEATURE_PREFIX)) or "(null)"

    @property
    def cpus(self) -> int:
        return self.node.allocatable.get(CPU, 0) // 1000

    @property
    def used_cpus(self) -> int:
        return min(-(-self.usage.requested.get(CPU, 0) // 1000), self.cpus)

    @property
    def memory_mib(self) -> int:
        return self.node.allocatable.get(MEMORY, 0) // MIB

    @property
    def used_mib(self) -> int:
        return self.usage.requested.get(MEMORY, 0) // MIB

    @property
    def free_mib(self) -> str:
        sample = self.usage.usage
        return str(max(self.node.capacity.get(MEMORY, 0) - sample.memory_bytes, 0) // MIB) if sample else "N/A"

    @property
    def load(self) -> str:
        return f"{self.usage.usage.cpu_milli / 1000:.2f}" if self.usage.usage else "N/A"

    @property
    def gpus(self) -> int:
        return self.node.allocatable.get(GPU, 0) // DEVICE_MILLI

    @property
    def used_gpus(self) -> int:
        return -(-self.usage.requested.get(GPU, 0) // DEVICE_MILLI)

    def gres(self, count: int) -> str:
        return ":".join(filter(None, ("gpu", gpu_type(self.node.gpu_model), str(count))))

    @property
    def state(self) -> str:
        node = self.node
        if not node.ready:
            return "down*"
        if not node.schedulable:
            return "maint" if node.downtime else "draining" if self.usage.requested else "drained"
        return "idle" if not self.used_cpus else "allocated" if self.used_cpus == self.cpus else "mixed"

    @property
    def reason(self) -> str:
        node = self.node
        usual = (
            "Not responding" if not node.ready else "" if node.schedulable else ", ".join(node.conditions) or "cordoned"
        )
        return node.why_out_of_use or usual

    def _labels_after(self, prefix: str) -> list[str]:
        return [key.removeprefix(prefix) for key in self.node.labels if key.startswith(prefix)]


def nodes_in(snapshot: Snapshot) -> list[SlurmNode]:
    """The nodes that have an agent, because other nodes run nothing."""
    nodes = (SlurmNode(node, usage) for node, usage in zip(snapshot.nodes, snapshot.node_usage, strict=True))
    return sorted((each for each in nodes if each.node.agent), key=lambda each: host_order(each.name))


def partitions_of(nodes: Iterable[SlurmNode]) -> dict[str, list[SlurmNode]]:
    partitions: dict[str, list[SlurmNode]] = {DEFAULT_PARTITION: []}
    for node in nodes:
        for name in node.partitions:
            partitions.setdefault(name, []).append(node)
    return partitions


def gpu_type(model: str) -> str:
    """As Slurm names a model that it detects: NVIDIA A100 is nvidia_a100."""
    return re.sub(r"[\s:,]+", "_", model.lower())
