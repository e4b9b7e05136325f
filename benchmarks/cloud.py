"""Nodes as EKS and Karpenter label them, in 360 combinations of instance type, zone, capacity type and pool."""

import itertools
import random

from orbit_api import Labels, Node, Resources

TYPE, ZONE = "node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"
CAPACITY_TYPE, POOL = "karpenter.sh/capacity-type", "karpenter.sh/nodepool"
_GIB_A_CPU = {"c6i": 2, "m6i": 4, "m7g": 4, "r6i": 8, "r7g": 8}
_CPUS = {"xlarge": 4, "4xlarge": 16, "12xlarge": 48}
VALUES = {
    TYPE: [f"{family}.{size}" for family in _GIB_A_CPU for size in _CPUS],
    ZONE: [f"eu-west-1{letter}" for letter in "abc"],
    CAPACITY_TYPE: ["on-demand", "spot"],
    POOL: ["general", "batch", "web", "data"],
}


def cloud_nodes(count: int, rng: random.Random) -> list[Node]:
    """Each combination comes once before any is drawn again."""
    combinations = list(itertools.product(*VALUES.values()))
    drawn = [*combinations, *rng.choices(combinations, k=count)][:count]
    addresses = rng.sample(range(1 << 16), count)
    return [_node(dict(zip(VALUES, each, strict=True)), at, rng) for each, at in zip(drawn, addresses, strict=True)]


def in_use(node: Node, rng: random.Random) -> Resources:
    """A load for it, of anything from a tenth to all of it."""
    share = rng.uniform(0.1, 1)
    cpu, memory = (int(node.allocatable[name] * share * rng.uniform(0.7, 1)) for name in ("cpu", "memory"))
    return Resources({"cpu": cpu, "memory": memory >> 20 << 20})


def selection(rng: random.Random) -> Labels:
    return Labels({key: rng.choice(VALUES[key]) for key in rng.sample(list(VALUES), rng.randint(1, 3))})


def _node(labels: dict[str, str], address: int, rng: random.Random) -> Node:
    family, size = labels[TYPE].split(".")
    cpus, arch = _CPUS[size], "arm64" if family.endswith("g") else "amd64"
    mib, name = cpus * _GIB_A_CPU[family] * 1024, f"ip-10-0-{address >> 8}-{address & 255}.eu-west-1.compute.internal"
    of_type = {
        "category": family[0],
        "family": family,
        "generation": family[1],
        "size": size,
        "cpu": cpus,
        "cpu-manufacturer": "aws" if arch == "arm64" else "intel",
        "memory": mib,
        "hypervisor": "nitro",
        "network-bandwidth": cpus * 390,
        "ebs-bandwidth": cpus * 312,
        "encryption-in-transit-supported": "true",
    }
    labels |= {f"karpenter.k8s.aws/instance-{key}": str(value) for key, value in of_type.items()} | {
        **dict.fromkeys(("kubernetes.io/arch", "beta.kubernetes.io/arch"), arch),
        **dict.fromkeys(("kubernetes.io/os", "beta.kubernetes.io/os"), "linux"),
        **dict.fromkeys(("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"), "eu-west-1"),
        **dict.fromkeys(("failure-domain.beta.kubernetes.io/zone", "topology.ebs.csi.aws.com/zone"), labels[ZONE]),
        **dict.fromkeys(("karpenter.sh/registered", "karpenter.sh/initialized"), "true"),
        "topology.k8s.aws/zone-id": f"euw1-az{'cab'.index(labels[ZONE][-1]) + 1}",
        "beta.kubernetes.io/instance-type": labels[TYPE],
        "karpenter.k8s.aws/ec2nodeclass": labels[POOL],
        "kubernetes.io/hostname": name,
    }
    capacity = {
        "cpu": cpus * 1000 - 70 - cpus * 2,
        "memory": int(mib * 0.93 * 1024 - rng.randrange(8) * 4) << 10,
        "ephemeral-storage": 95_491_281_146,
        "pods": 58 if cpus < 16 else 234,
    }
    return Node(name=name, capacity=Resources(capacity), labels=Labels(labels))
