"""Slurm's nodes, from sinfo."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from orbit_api.model.node import Node
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Taint
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY, PODS, Resources
from orbit_api.rules.slurm_notation import FEATURE_PREFIX, PARTITION_PREFIX

COMMAND = (
    "sinfo --Node --noheader "
    "--Format='NodeList:|,Partition:|,Available:|,StateComplete:|,CPUsState:|,Memory:|,AllocMem:|,Gres:|,GresUsed:|,"
    "Features:|'"
)
_ROW = re.compile(
    r"^(\S+?)\|(\S+?)\|(\w+)\|(\S+?)\|(\d+)/\d+/\d+/(\d+)\|(\d+)\|(\d+)\|(.*?)\|(.*?)\|(.*)\|$", re.MULTILINE
)
_GPUS = re.compile(r"(?:^|,)gpu(?::([^:,(]*|\(null\)))?(?::no_consume)?:(\d+)")
_UNREADY = {"down", "not_responding", "fail", "failing", "future", "unknown", "inval", "invalid_reg", "error"}
_CLOSED = {"drain", "drained", "draining", "maint", "maintenance", "reserved", "reboot_issued", "reboot_requested"}
# A job goes to the default partition unless it names another, or needs GPUs that only others have.
_OTHER_PARTITION = Taint("slurm/partition")
_FOR_GPU_JOBS = Taint("nvidia.com/gpu")


class SlurmNode(NamedTuple):
    node: Node
    used: Resources


def nodes_in(text: str, only: Collection[str], more_labels: Mapping[str, str]) -> Iterator[SlurmNode]:
    """Parses sinfo's output, which has a line for each partition of each node. `only` limits the partitions."""
    by_name: dict[str, list[tuple[str, ...]]] = {}
    for row in _ROW.findall(text):
        if not only or row[1].removesuffix("*") in only:
            by_name.setdefault(row[0], []).append(row)
    default_has_gpus = any(row[1].endswith("*") and _GPUS.search(row[8]) for rows in by_name.values() for row in rows)
    for name, rows in by_name.items():
        *_, state, used_cpus, cpus, memory_mib, used_mib, gres, used_gres, features = rows[0]
        partitions, states = [row[1] for row in rows if row[2] == "up"], set(re.findall("[a-z_]+", state.lower()))
        gpus, models = _gpus_in(gres)
        keys = [PARTITION_PREFIX + each.removesuffix("*") for each in partitions]
        keys += [FEATURE_PREFIX + each for each in features.split(",") if each not in ("", "(null)")]
        is_default = any(each.endswith("*") for each in partitions)
        node = Node(
            name=name,
            capacity=_amounts(cpus, memory_mib, gpus),
            gpu_model=models[0] if len(models) == 1 else "",
            labels=Labels({**dict.fromkeys(keys[: limits.LABELS - len(more_labels)], "true"), **more_labels}),
            taints=() if is_default else (_FOR_GPU_JOBS if gpus and not default_has_gpus else _OTHER_PARTITION,),
            ready=not states & _UNREADY and not state.endswith("*"),
            cordoned=bool(states & _CLOSED) or not partitions,
        )
        yield SlurmNode(node, _amounts(used_cpus, used_mib, _gpus_in(used_gres)[0]))


def _gpus_in(gres: str) -> tuple[int, list[str]]:
    found = _GPUS.findall(re.sub(r"\((?!null)[^)]*\)", "", gres))
    return min(sum(int(count) for _, count in found), limits.GPUS_PER_NODE), sorted({model for model, _ in found})


def _amounts(cpus: str, memory_mib: str, gpus: int) -> Resources:
    """Each job holds at least one CPU, so a node has a pod slot for each CPU."""
    amounts = {CPU: int(cpus) * 1000, MEMORY: int(memory_mib) * limits.MIB, PODS: int(cpus)}
    return Resources(amounts | ({GPU: gpus * DEVICE_MILLI} if gpus else {}))
