"""A Constellation of 50,000 nodes and 500,000 capsules of varied shapes, beside one of a tenth of the size."""

import itertools
import random
import shutil
import sys
import threading
import time
import timeit
from collections.abc import Callable
from contextlib import closing
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.figures import Figure, tell
from benchmarks.lab import ANY_PORT, Lab, peak_mib, timed
from benchmarks.workload import node_rows, pod_rows
from constellation.core.cluster import Cluster
from constellation.journal.image import Image
from constellation.journal.opening import open_etcd, restore_into
from constellation.journal.sqlite import SqliteJournal
from orbit_api import CapsuleState, ConstellationClient, Execution, Mission, Module, Node, Proposal, Resources, Usage
from orbit_api.model.agents import NodeReport, RunReport
from orbit_api.primitives.version import PROTOCOL
from orbit_api.reporting.inventory import Identity
from orbit_api.reporting.shape_cache import ShapeCache
from orbit_api.reporting.summary import summarise
from orbit_cli.demo.processes import ORBIT, Server
from tests.harness.etcd import EtcdCluster
from tests.harness.making import OpenCluster

NODES, CAPSULES_A_NODE, RESTARTS, CHANGES, SUMMARIES = 50_000, 10, 3, 1000, 15


class Run(NamedTuple):
    capsules_per_s: float
    slowest_read_s: float
    mib: float
    restart_s: float
    restart_mib: float
    takeover_s: float
    capsule_ms: float
    summary_ms: float
    report_ms: float
    new_shape_ms: float
    whole_summary_ms: float


def slowest_read_s(server: Server, during: Callable[[], object]) -> float:
    waits, done = [], threading.Event()

    def read() -> None:
        with ConstellationClient(server.address, timeout_s=120) as client:
            while not done.wait(0.1):
                began_s = time.perf_counter()
                client.status()
                waits.append(time.perf_counter() - began_s)

    (reader := threading.Thread(target=read)).start()
    try:
        during()
    finally:
        done.set()
        reader.join()
    return max(waits)


def costs_of_changes(cluster: Cluster) -> tuple[float, float, float]:
    """Milliseconds for one more capsule, the summary after it, and a node's report. Without gRPC or the disk."""
    taker, cache, spent = cluster.read.inventories(), ShapeCache(), []
    names = random.Random(2).sample(sorted(cluster.state.on_node), CHANGES)

    def place(proposal: Proposal) -> None:
        cluster.apply([proposal])
        cluster.settle()

    def ms(action: Callable[[], object]) -> float:
        return 1000 * timeit.timeit(action, number=1)

    proposals = [proposal_of(*row[:4]) for row in pod_rows(CHANGES + SUMMARIES, "more")]
    for name in names:
        cluster.take_report(report := report_of(cluster, name), 0)  # The agent joins.
        spent.append((ms(partial(place, proposals.pop())), ms(partial(cluster.take_report, report, 1))))
    capsule_ms, report_ms = map(median, zip(*spent[CHANGES // 2 :], strict=True))  # By then every shape has been seen.
    summaries_ms = []
    for proposal in proposals:
        place(proposal)
        summaries_ms.append(ms(lambda: summarise(taker.take(), Identity(name="c"), 1, cache)))
    return capsule_ms, median(summaries_ms), report_ms


def costs_with_nothing_kept(cluster: Cluster) -> tuple[float, float]:
    """Milliseconds for a capsule of a shape that is new, and for a summary whose shapes are all made afresh."""
    proposals = (proposal_of(f"odd-{n}", "odd", 1001 + n, 2049 + n) for n in itertools.count())
    capsule_s = timeit.repeat(lambda: (cluster.apply([next(proposals)]), cluster.settle()), number=1, repeat=101)
    summary_s = timeit.repeat(
        lambda: summarise(cluster.read.inventory(), Identity(name="c"), 1, ShapeCache()), number=1
    )
    return 1000 * median(capsule_s), 1000 * median(summary_s)


def proposal_of(name: str, team: str, cpu_milli: int, mib: int) -> Proposal:
    module = Module(requests=Resources.parse({"cpu": f"{cpu_milli}m", "memory": f"{mib}Mi"}))
    return Proposal(Mission(name=name, team=team, modules=(module,)))


def report_of(cluster: Cluster, name: str) -> NodeReport:
    running = Execution(ready=True, usage=Usage(cpu_milli=100, memory_bytes=2**28, sample=1))
    runs = (
        RunReport(run_id=cluster.run_id(each), state=CapsuleState.RUNNING, execution=running)
        for each in cluster.state.capsules_on(name).values()
    )
    node = Node(name=name, capacity=cluster.state.nodes[name].capacity, agent=name, agent_protocol=PROTOCOL)
    return NodeReport(node=node, session="s", sequence=1, runs=tuple(runs))


def check_holds_all(server: Server, capsules: int) -> None:
    """It waits for the server to lead."""
    with ConstellationClient(server.address, timeout_s=300) as client:
        if client.status().used["pods"] != capsules:
            raise RuntimeError("capsules were lost")


def takeover_s(lab: Lab, image: Image, capsules: int) -> float:
    """From `kill -9` of the leader to the standby's first answer, which includes waiting for the lease to run out."""
    if not (program := shutil.which("etcd")):
        sys.exit("etcd must be on the PATH")
    etcd = lab.enter_context(closing(EtcdCluster(program, lab.folder / "etcd", 1, (), None)))
    etcd.await_quorum()
    restore_into(open_etcd(etcd.addresses, None, "c", "", insecure=False), image)
    serve = "constellation", "serve", "--name", "c", *ANY_PORT, *etcd.flag, "--files-dir", lab.folder / "files"
    with ConstellationClient((leader := lab.start(*serve)).address) as client:
        (standby := lab.start(*serve)).await_event("standing by")
        client.cordon("node-0")  # So that the standby has changes to follow.
        client.uncordon("node-0")
    leader.kill()
    began_s = time.perf_counter()
    check_holds_all(standby, capsules)
    took_s = time.perf_counter() - began_s
    standby.kill()
    return took_s


def run(nodes: int) -> Run:
    capsules = nodes * CAPSULES_A_NODE
    with Lab() as lab:
        machines = lab.table("nodes", "name cpu_milli memory_mib gpu", node_rows(nodes))
        pods = lab.table("pods", "name team cpu_milli memory_mib num_gpu gpu_milli", pod_rows(capsules))
        flags = "--nodes", machines, "--fleet", lab.start("fleet", "serve", *ANY_PORT).address
        server, results = lab.constellation(*flags), []
        apply = (*ORBIT, "apply", "-f", pods, "--wait", "--constellation", server.address)
        read_s = slowest_read_s(server, lambda: results.extend(timed(*apply)))
        apply_s, said = results
        if f"{capsules} capsules placed" not in said:
            raise RuntimeError(f"not all were placed: {said}")
        mib, restart_mib, restarts_s = peak_mib(server), 0.0, []
        for _ in range(RESTARTS):
            server.kill()
            began_s, server = time.perf_counter(), lab.constellation(*flags)
            check_holds_all(server, capsules)
            restarts_s.append(time.perf_counter() - began_s)
            restart_mib = max(restart_mib, peak_mib(server))
        server.kill()

        journal = SqliteJournal(lab.folder / "c", "c")
        lab.callback(journal.close)
        cluster = OpenCluster(journal.load())
        taken_over_s = takeover_s(
            lab, Image.of_records(journal.head, cluster.ledger.index, cluster.ledger.records()), capsules
        )
        costs = *costs_of_changes(cluster), *costs_with_nothing_kept(cluster)
        return Run(
            capsules / apply_s, read_s, max(mib, restart_mib), median(restarts_s), restart_mib, taken_over_s, *costs
        )


def main() -> bool:
    small, full = run(NODES // 10), run(NODES)
    changes = (
        ("One more capsule", "capsule_ms", 2),
        ("The summary after it", "summary_ms", None),
        ("A node's report", "report_ms", 2),
        ("A capsule of a new shape", "new_shape_ms", None),
        ("A summary made afresh", "whole_summary_ms", None),
    )
    return tell(
        [
            Figure("Capsules a second, at full size", full.capsules_per_s),
            Figure("  of the rate at a tenth", full.capsules_per_s / small.capsules_per_s, least=0.5),
            Figure("Peak MiB", full.mib, most=2048),
            Figure("Seconds to restart", full.restart_s, most=30, reached=12.1),
            Figure("Peak MiB of a restart", full.restart_mib),
            Figure("Seconds for a standby to take over", full.takeover_s, most=10, reached=9.5),
            Figure("Seconds for the slowest read", full.slowest_read_s, most=5),
            *(
                figure
                for what, name, most in changes
                for figure in (
                    Figure(f"{what}, ms", getattr(full, name)),
                    Figure("  times that at a tenth", getattr(full, name) / getattr(small, name), most=most),
                )
            ),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
