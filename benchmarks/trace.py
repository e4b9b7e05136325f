"""Alibaba's 2023 GPU trace, loaded as in Weng et al., "Beware of Fragmentation" (USENIX ATC 2023)."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from orbit_api import Mission, Node, read_files
from orbit_api.client.files.tables import Table

DATA = Path(__file__).parents[2] / "shared" / "data"
DEMAND_PERCENT = 130


@cache
def gpu_nodes() -> list[Node]:
    return read_files(DATA / "openb" / "openb_node_list_gpu_node.csv").nodes


@cache
def pods(name: str) -> list[Mission]:
    return read_files(DATA / "openb" / f"openb_pod_list_{name}.csv", table=Table.WORKLOAD).missions


def gpu_milli(mission: Mission) -> int:
    return mission.modules[0].requests.get("gpu", 0)


def overload(missions: list[Mission], size: Callable[[Mission], float], capacity: float, seed: int) -> list[Mission]:
    """Shuffles the list, then adds random copies, or drops random pods, until demand is 130% of capacity."""
    rng = random.Random(seed)
    offered = rng.sample(missions, len(missions))
    room = capacity * DEMAND_PERCENT / 100 - sum(map(size, offered))
    while room < 0:
        room += size(offered.pop())
    while size(extra := rng.choice(missions)) <= room:
        room -= size(extra)
        offered.append(replace(extra, name=f"{extra.name}-copy-{len(offered)}"))
    return offered


def overloaded_pods(name: str, seed: int) -> list[Mission]:
    return overload(pods(name), gpu_milli, sum(node.allocatable["gpu"] for node in gpu_nodes()), seed)


def cpu_nodes() -> list[Node]:
    nodes = read_files(DATA / "openb" / "openb_node_list_all_node.csv").nodes
    return [node for node in nodes if "gpu" not in node.capacity]


def overloaded_cpu_pods(seed: int) -> list[Mission]:
    """The pods that want no GPU, up to 130% of the CPU of the nodes that have none."""
    missions = [mission for mission in pods("default") if not gpu_milli(mission)]
    capacity = sum(node.allocatable["cpu"] for node in cpu_nodes())
    return overload(missions, lambda mission: mission.modules[0].requests["cpu"], capacity, seed)
