"""A million tasks run to their ends on a real server. What does their history then cost, beside a server with none?"""

import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median

import grpc
import psutil

from benchmarks.figures import Figure, tell
from benchmarks.lab import Lab, timed
from benchmarks.workload import node_rows, pod_rows
from orbit_api import ConstellationClient, HistoryFilter, Kind, Mission, Module, Payload, Ref, Resources, Restart
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.jobs.wait import as_they_end
from orbit_api.net.channel import open_channel
from orbit_api.net.protocol import versioned
from orbit_api.primitives.limits import MIB
from orbit_api.v1 import agents_pb2, objects_pb2
from orbit_api.v1.agents_pb2_grpc import AgentsStub
from orbit_cli.demo.processes import ORBIT, Server

ARRAYS, TASKS = 10, int(sys.argv[1]) if sys.argv[1:] else 100_000
SLOTS, NODES, PODS, REPEATS = 500, 2000, 4000, 7


def end_all_at_once(address: str) -> None:
    """An agent that says of every order that it has succeeded, until its Constellation stops."""
    node = objects_pb2.Node(name="agent", agent="a", capacity={"cpu": str(SLOTS), "pods": str(SLOTS)})
    with open_channel(address) as channel, suppress(grpc.RpcError):
        stub = versioned(AgentsStub(channel))
        stub.Report(agents_pb2.ReportRequest(node=node), timeout=60)
        for message in stub.Follow(agents_pb2.FollowRequest(node="agent", agent="a")):
            report = agents_pb2.ReportRequest(node=node)
            for order in message.orders:
                execution = report.runs.add(run_id=order.run_id, state="CAPSULE_STATE_SUCCEEDED").execution
                execution.started_at.FromNanoseconds(int(order.capsule.placed_s * 1e9))
                execution.finished_at.GetCurrentTime()
                execution.exit_code, execution.peak_memory_bytes = 0, time.time_ns() % 2**30
            if report.runs:
                stub.Report(report, timeout=60)


def array(number: int) -> Mission:
    module = Module(
        array=f"0-{TASKS - 1}",
        replicas=SLOTS,
        restart=Restart.NEVER,
        payloads=(Payload(command=("true",), requests=Resources.parse({"cpu": 1})),),
    )
    return Mission(name=f"sweep-{number}", team=f"team-{number % 3}", modules=(module,))


def resident_mib(server: Server) -> float:
    return psutil.Process(server.process.pid).memory_info().rss / MIB


def fill(lab: Lab) -> list[Figure]:
    server, sizes_mib = lab.constellation(), []
    with ConstellationClient(server.address) as client:
        before_mib = resident_mib(server)
        client.apply([array(0)])
        client.wait([Ref.to(array(0))])
        waiting = len(client.snapshot(Kind.CAPSULE).capsules), resident_mib(server) - before_mib
        threading.Thread(target=end_all_at_once, args=(server.address,), daemon=True).start()
        began_s = time.perf_counter()
        for mission in map(array, range(ARRAYS)):
            client.apply([mission])
            ((_, status),) = as_they_end({mission.key: MissionReader(client, mission.key)}, 3600, print)
            if not status or status.succeeded != TASKS:
                raise RuntimeError(f"{mission.name} did not succeed")
            sizes_mib.append(resident_mib(server))
        rate = ARRAYS * TASKS / (time.perf_counter() - began_s)
        client.delete(Ref(Kind.NODE, "agent"))
    server.stop()
    stored = sum(each.stat().st_size for each in (lab.folder / "c" / "history").iterdir())
    return [
        Figure("An array that waits, capsules", waiting[0]),
        Figure("  the server's growth, MiB", waiting[1]),
        Figure("Tasks run to their ends, a second", rate),
        Figure("The server after the second array, MiB", sizes_mib[1]),
        Figure("  after the last, of that", sizes_mib[-1] / sizes_mib[1], most=1.1),
        Figure("History, bytes a run", stored / (ARRAYS * TASKS)),
    ]


def start_and_admit(lab: Lab) -> tuple[float, float, float]:
    """From a copy of the lab's data: the seconds until it answers, its MiB then, and the seconds to admit the pods."""
    with Lab() as copy:
        if (lab.folder / "c").exists():
            shutil.copytree(lab.folder / "c", copy.folder / "c")
        began_s = time.perf_counter()
        server = copy.constellation()
        with ConstellationClient(server.address) as client:
            client.status()
        start_s, mib, at = time.perf_counter() - began_s, resident_mib(server), ("--constellation", server.address)
        timed(*ORBIT, "apply", "-f", copy.table("nodes", "name cpu_milli memory_mib gpu", node_rows(NODES)), *at)
        pods = copy.table("pods", "name team cpu_milli memory_mib num_gpu gpu_milli", pod_rows(PODS))
        return start_s, mib, timed(*ORBIT, "apply", "-f", pods, "--wait", *at)[0]


def read(lab: Lab) -> list[Figure]:
    server = lab.constellation()
    with ConstellationClient(server.address) as client, ThreadPoolExecutor(1) as pool:
        before_mib, began_s, calls_s = resident_mib(server), time.perf_counter(), []
        totals = pool.submit(client.history.totals)
        while not totals.done():
            call_began_s = time.perf_counter()
            client.status()
            calls_s.append(time.perf_counter() - call_began_s)
            time.sleep(0.02)
        account_s = time.perf_counter() - began_s
        if (runs := sum(each.runs for each in totals.result())) != ARRAYS * TASKS:
            raise RuntimeError(f"accounting has {runs} runs")
        began_s = time.perf_counter()
        (_,) = client.history.runs(HistoryFilter(team="team-0", mission="sweep-0", slot="7"))
        return [
            Figure("Accounting for all of it, seconds", account_s),
            Figure("  the slowest other call meanwhile, ms", max(calls_s) * 1000),
            Figure("  the server's growth, MiB", resident_mib(server) - before_mib),
            Figure("Finding one of the first tasks, seconds", time.perf_counter() - began_s),
        ]


def main() -> bool:
    with Lab() as full, Lab() as empty:
        figures = fill(full)
        runs = [(start_and_admit(empty), start_and_admit(full)) for _ in range(REPEATS)]
        without, with_history = (
            [median(column) for column in zip(*each, strict=True)] for each in zip(*runs, strict=True)
        )
        for what, none, much in zip(
            ("A start, seconds", "Then resident, MiB", "Admission, seconds"), without, with_history, strict=True
        ):
            figures += [Figure(f"{what}, with no history", none), Figure("  with it, of that", much / none, most=1.15)]
        return tell([*figures, *read(full)])


if __name__ == "__main__":
    sys.exit(main())
