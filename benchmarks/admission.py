"""`orbit apply --wait` beside kube-scheduler and the latest release, and with the plane up, dead and frozen.

The peer's nodes are all alike and its pods have 12 shapes, which suits Orbit. `scale.py` has varied ones.
"""

import json
import shutil
import signal
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.figures import Figure, tell
from benchmarks.lab import ANY_PORT, RELEASE, Lab, peak_mib, timed
from orbit_api import FleetClient
from orbit_cli.demo.processes import wait_for

NODES, PODS = 5000, 10_000
REPEATS, PEER_REPEATS = 6, 2
PEER = Path(__file__).resolve().parents[2] / "shared/tools/kube_peer.py"
FATES = {"up": signal.SIGCONT, "dead": signal.SIGKILL, "frozen": signal.SIGSTOP}


class Run(NamedTuple):
    pods_per_s: float
    mib: float


def pod(number: int) -> tuple[str, int, int, str]:
    """As the peer makes them."""
    return f"pod-{number}", 1000 * (1 + number % 4), 1024 * (2 << number % 3), "default"


def orbit(plane_is: str) -> Run:
    """The command's start-up is the time that it takes to apply one pod."""
    with Lab(release=plane_is == "release") as lab:
        nodes = lab.table(
            "nodes", "name cpu_milli memory_mib pods", ((f"node-{n}", 32_000, 131_072, 110) for n in range(NODES))
        )
        plane = lab.start("fleet", "serve", *ANY_PORT)
        # Often enough that every run has reports in it.
        reporting = ("--fleet", plane.address, "--report-every", "500ms") if plane_is in FATES else ()
        server = lab.constellation("--nodes", nodes, *reporting)
        if reporting:
            with FleetClient(plane.address, timeout_s=10) as fleet:
                wait_for(lambda: fleet.constellations().constellations, "the first report")
            plane.process.send_signal(FATES[plane_is])

        def apply(numbers: range) -> float:
            pods = lab.table("pods", "name cpu_milli memory_mib team", map(pod, numbers))
            seconds, said = timed(*lab.orbit, "apply", "-f", pods, "--wait", "--constellation", server.address)
            if not said.endswith("placed, 0 Pending\n"):
                raise RuntimeError(f"not all were placed: {said}")
            return seconds

        start_up_s = min(apply(range(PODS + n, PODS + n + 1)) for n in range(2))
        return Run(PODS / (apply(range(PODS)) - start_up_s), peak_mib(server))


def kubernetes() -> Run:
    if not (scheduler := shutil.which("kube-scheduler")):
        sys.exit("kube-scheduler, kube-apiserver and etcd must be in one folder on the PATH")
    _, said = timed(sys.executable, PEER, Path(scheduler).parent, "--nodes", NODES, "--pods", PODS, "--timeout", 900)
    figures = json.loads(said)
    return Run(figures["pods_bound_per_s"], sum(figures["rss_mib"].values()))


def main() -> bool:
    runs: dict[str, list[Run]] = {name: [] for name in ("peer", "release", "unused", *FATES)}
    for repeat in range(REPEATS):  # In turns, so that a slow spell of the machine falls on all alike.
        if repeat % (REPEATS // PEER_REPEATS) == 0:
            runs["peer"].append(kubernetes())
        for fate in ("release", "unused", *FATES):
            runs[fate].append(orbit(fate))
    peer, release, alone, up, dead, frozen = (Run(*map(median, zip(*each, strict=True))) for each in runs.values())
    return tell(
        [
            Figure("kube-scheduler, pods a second", peer.pods_per_s),
            Figure("Orbit, pods a second", alone.pods_per_s),
            Figure("  times kube-scheduler's", alone.pods_per_s / peer.pods_per_s, least=30, reached=28.8),
            Figure(f"  times that of {RELEASE}", alone.pods_per_s / release.pods_per_s, least=2.5, reached=2.5),
            Figure("Kubernetes' three processes, MiB", peer.mib),
            Figure("Orbit's peak, MiB", alone.mib),
            Figure("  of Kubernetes'", alone.mib / peer.mib, most=0.2),
            Figure("Reporting twice a second, pods a second", up.pods_per_s),
            Figure("  with the plane dead, of that", dead.pods_per_s / up.pods_per_s, least=0.95, reached=0.98),
            Figure("  with the plane frozen, of that", frozen.pods_per_s / up.pods_per_s, least=0.95, reached=0.98),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
