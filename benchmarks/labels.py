"""Wrong and missed hints for questions that select on one to three labels of a cloud's nodes."""

import random
import sys
import time
from typing import NamedTuple

from benchmarks.cloud import cloud_nodes, in_use, selection
from benchmarks.figures import tell_table
from fleet.core.plane import Plane, PlaneTiming
from orbit_api import Health, Question, Resources, Summary, wire
from orbit_api.reporting.inventory import Identity, Inventory, NodeRoom
from orbit_api.reporting.summary import summarise
from orbit_api.rules.fit import Room
from orbit_api.v1 import fleet_pb2

MOST_MISSED_PERCENT = 2


class Outcome(NamedTuple):
    fitting: int
    wrong: int
    missed: int
    summary_bytes: int
    summary_ms: float


def loaded(nodes: int, rng: random.Random) -> Inventory:
    rooms = {}
    for node in cloud_nodes(nodes, rng):
        used = in_use(node, rng) | {"pods": rng.randint(5, 40), "ephemeral-storage": rng.randrange(20) << 30}
        rooms[node.name] = NodeRoom(node, Room(Resources({k: n - used[k] for k, n in node.allocatable.items()})))
    return Inventory(
        nodes=rooms,
        is_whole=True,
        capacity=Resources.total(each.node.allocatable for each in rooms.values()),
        **dict.fromkeys(("used", "pending"), Resources()),
        **dict.fromkeys(("quotas", "teams", "settled_intents"), ()),
        mission_count=0,
        health=Health.HEALTHY,
        health_reason="",
        retired=False,
    )


def measure(nodes: int, questions: int, seed: int) -> Outcome:
    """Half of the questions are for one replica. The others ask for up to twice as many as really fit."""
    inventory, plane = loaded(nodes, rng := random.Random(seed)), Plane(PlaneTiming(), 0)
    began_s = time.process_time()
    message = wire.encode(summarise(inventory, Identity(name="c"), 1), fleet_pb2.Summary)
    took_ms = (time.process_time() - began_s) * 1000
    plane.register(wire.decode(Summary, message), 0)
    fitting = wrong = missed = 0
    for _ in range(questions):
        cpu_milli = round(10 ** rng.uniform(2.5, 4.7))
        needs = Resources({"cpu": cpu_milli, "memory": round(cpu_milli * 2 ** rng.uniform(-1, 3)) << 20})
        one = Question(needs=needs, node_selector=selection(rng))
        held = sum(room.copies(one.demand) for node, room in inventory.nodes.values() if not node.objection(one))
        replicas = rng.choice([1, rng.randint(1, max(2 * held, 1))])
        is_hinted = bool(plane.hint(Question(needs=needs, node_selector=one.node_selector, replicas=replicas), 0).hint)
        fits = replicas <= held
        fitting, wrong, missed = fitting + fits, wrong + (is_hinted > fits), missed + (fits > is_hinted)
    return Outcome(fitting, wrong, missed, message.ByteSize(), took_ms)


def main() -> bool:
    outcomes = {nodes: measure(nodes, 2000, seed=1) for nodes in (600, 5000, 20_000)}
    rows = [
        {
            "nodes": nodes,
            "fitting": each.fitting,
            "wrong": each.wrong,
            "missed %": f"{100 * each.missed / each.fitting:.2f}",
            "summary KiB": f"{each.summary_bytes / 1024:.1f}",
            "made afresh, ms": round(each.summary_ms),
        }
        for nodes, each in outcomes.items()
    ]
    short = [
        f"FALLS SHORT with {nodes} nodes"
        for nodes, each in outcomes.items()
        if each.wrong or (nodes <= 5000 and 100 * each.missed > MOST_MISSED_PERCENT * each.fitting)
    ]
    return tell_table(rows, short)


if __name__ == "__main__":
    sys.exit(main())
