"""How much each policy packs, by the method of "Beware of Fragmentation", beside that paper's figures."""

import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks import trace
from benchmarks.figures import tell_table
from orbit_api import Mission, Node
from orbit_cli.simulator.offering import run_one
from orbit_cli.simulator.scenario import Scenario

SEEDS = range(10)
# Percent of GPUs allocated at 130% demand: (best fit, FGD).
PUBLISHED = {"default": (93.08, 95.39), "gpuspec33": (93.09, 94.55), "multigpu50": (95.74, 97.18)}
METHOD_TOLERANCE = 0.5


def pack(nodes: list[Node], missions: list[Mission], policy: str, resource: str) -> tuple[float, float]:
    """(percent of the resource allocated, pods a second)."""
    started_s = time.perf_counter()
    (cluster,) = run_one(Scenario(nodes=nodes, missions=missions), policy).clusters
    rate = len(missions) / (time.perf_counter() - started_s)
    return 100 * cluster.read.totals().used[resource] / cluster.read.totals().capacity[resource], rate


def with_gpus(name: str, policy: str, seed: int) -> tuple[float, float]:
    return pack(trace.gpu_nodes(), trace.overloaded_pods(name, seed), policy, "gpu")


def without_gpus(_: str, policy: str, seed: int) -> tuple[float, float]:
    return pack(trace.cpu_nodes(), trace.overloaded_cpu_pods(seed), policy, "cpu")


def main() -> bool:
    rows, shortfalls = [], []
    with ProcessPoolExecutor() as pool:
        for name in (*PUBLISHED, "no GPUs"):
            measure = with_gpus if name in PUBLISHED else without_gpus
            allocated, rates = {}, {}
            for policy in ("best-fit", "pack"):
                runs = list(pool.map(measure, *zip(*((name, policy, seed) for seed in SEEDS), strict=True)))
                allocated[policy] = statistics.mean(percent for percent, _ in runs)
                rates[policy] = statistics.median(rate for _, rate in runs)
            best_fit, to_beat = PUBLISHED.get(name, (allocated["best-fit"], allocated["best-fit"]))
            rows.append(
                {
                    "list": name,
                    "best-fit": f"{allocated['best-fit']:.2f}",
                    "published best fit": best_fit if name in PUBLISHED else "",
                    "pack": f"{allocated['pack']:.2f}",
                    "published FGD": to_beat if name in PUBLISHED else "",
                    "pack pods/s": round(rates["pack"]),
                    "of best-fit's rate": f"{rates['pack'] / rates['best-fit']:.2f}",
                }
            )
            if abs(allocated["best-fit"] - best_fit) > METHOD_TOLERANCE:
                shortfalls.append(f"{name}: best-fit is not within {METHOD_TOLERANCE} of the published figure")
            if allocated["pack"] <= to_beat:
                shortfalls.append(f"{name}: pack is not above {to_beat:.2f}")
    return tell_table(rows, shortfalls)


if __name__ == "__main__":
    sys.exit(main())
