"""What a large fleet sends a plane, as bytes that are ready to send. No two Constellations share a shape."""

import random

from benchmarks.workload import CPUS_MILLI, MIB_A_CPU
from orbit_api.v1 import fleet_pb2 as pb

SHAPES = 64
REGIONS = ("eu", "us", "asia", "africa")
MODELS = ("T4", "A100")
TEAMS = tuple(f"team-{number}" for number in range(50))


def reports(number: int, round_number: int, new_shapes: int) -> tuple[bytes, bytes]:
    """Consumption and a summary. A Constellation's machines stay the same, and a third of them have GPUs."""
    machines, rng, name = random.Random(number), random.Random(f"{number} {round_number}"), f"c{number:05}"
    cpus, nodes, model = machines.choice((16, 32, 64, 96)), machines.randint(200, 5000), machines.choice(MODELS)
    devices, used = machines.choice((0, 0, 8)), machines.uniform(0.3, 0.9) + rng.uniform(-0.02, 0.02)

    def amounts(count: float) -> dict[str, str]:
        gpus = {"gpu": str(int(count * devices))} if devices else {}
        return {"cpu": f"{int(count * cpus * 1000)}m", "memory": f"{int(count * cpus * 4096)}Mi"} | gpus

    def shape(position: int) -> pb.Shape:
        rng = random.Random(f"{number} {position} {(round_number * new_shapes + position) // SHAPES}")
        gpus = sorted((rng.choice((250, 500, 1000)) for _ in range(rng.randint(0, devices))), reverse=True)
        free = {"cpu": f"{rng.randint(1, cpus * 1000)}m", "memory": f"{rng.randint(1, cpus * 4096)}Mi"}
        free |= {"pods": str(rng.randint(60, 110))} | ({"gpu": f"{sum(gpus)}m"} if gpus else {})
        kind = {"gpu_model": model * bool(devices), "node_class": rng.randrange(3)}
        return pb.Shape(count=rng.randint(1, nodes // SHAPES), free=free, gpus_free_milli=gpus, **kind)

    summary = pb.Summary(
        name=name,
        id=name,
        address=f"127.0.0.1:{number + 1}",
        health="HEALTH_HEALTHY",
        labels={"region": machines.choice(REGIONS)},
        capacity=amounts(nodes),
        used=amounts(nodes * used),
        node_count=nodes,
        free_shapes=map(shape, range(SHAPES)),
        empty_shapes=[pb.Shape(count=nodes // 3, free=amounts(1), node_class=zone) for zone in range(3)],
        node_classes=[pb.NodeClass(labels={"kubernetes.io/os": "linux", "zone": zone}) for zone in "abc"],
    )
    teams = [pb.TeamAmount(team=team, amount=amounts(nodes * used / 5)) for team in machines.sample(TEAMS, 5)]
    consumption = pb.RecordConsumptionRequest(constellation=name, id=name, teams=teams)
    return consumption.SerializeToString(), pb.RegisterRequest(summary=summary).SerializeToString()


def in_one_call(consumption: bytes, summary: bytes, sequence: int) -> bytes:
    """The two reports, as a reporter sends them to a plane of this version."""
    request = pb.RegisterRequest.FromString(summary)
    request.consumption.ParseFromString(consumption)
    request.summary.sequence = request.consumption.sequence = sequence
    return request.SerializeToString()


def question(rng: random.Random) -> bytes:
    """Of thousands of different ones. Some want GPUs, many replicas, a region or a zone."""
    cpu_milli = rng.choice(CPUS_MILLI) * rng.choice((1, 1, 1, 4))
    needs = {"cpu": f"{cpu_milli}m", "memory": f"{cpu_milli * rng.choice(MIB_A_CPU) // 2000}Mi"}
    asked = pb.PlacementHintRequest(needs=needs, team=rng.choice(TEAMS), replicas=rng.choice((1, 1, 1, 3, 10, 50)))
    if rng.random() < 0.2:
        asked.needs["gpu"] = rng.choice(("500m", "1", "2"))
        asked.gpu_models.extend(rng.sample(MODELS, rng.randint(0, 1)))
    if rng.random() < 0.2:
        asked.selector["region"] = rng.choice(REGIONS)
    if rng.random() < 0.1:
        asked.node_selector["zone"] = rng.choice("abc")
    return asked.SerializeToString()


def queueing_question(rng: random.Random) -> bytes:
    """It needs a whole node of the largest kind. A quarter of the fleet has those, and none has one free."""
    return pb.PlacementHintRequest(
        needs={"cpu": "96", "memory": f"{rng.randint(383_000, 384_000)}Mi"}
    ).SerializeToString()


def hopeless_question(rng: random.Random) -> bytes:
    return pb.PlacementHintRequest(needs={"cpu": str(rng.randint(100, 999)), "memory": "4Gi"}).SerializeToString()
