"""200 jobs that do nothing, 8 at a time on one node with the journal on disk, beside real Slurm and Nomad.

Each system is given them in the quickest way that it has, and is timed from then until it says that all have ended.
An array of 4,000 is then run beside HyperQueue, whose Python is named by the variable HYPERQUEUE_PYTHON.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from benchmarks.figures import Figure, tell
from benchmarks.lab import Lab, timed
from orbit_api import Capsule, CapsuleState, ConstellationClient, Kind, Mission, Module, Payload, Resources, Restart
from orbit_api.model.status import statuses_in
from orbit_cli.demo.processes import Server, wait_for

JOBS, TASKS, AT_ONCE, REPEATS = 200, 4000, 8, 3
PEERS = Path(__file__).parents[2] / "shared" / "tools"
AS_NOBODY = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
SYSTEM_PYTHON = shutil.which("python3", path=os.defpath)  # A peer becomes nobody, who may not reach this one.
MIB = 2**20
POLL_S = 0.1


def job(name: str, *command: str, **counts: object) -> Mission:
    payload = Payload(command=command, requests=Resources.parse({"cpu": "10m" if "sleep" in command else "1"}))
    return Mission(name=name, modules=(Module(payloads=(payload,), restart=Restart.NEVER, **counts),))


def start_orbit(lab: Lab) -> tuple[ConstellationClient, Server]:
    server = lab.constellation()
    where = ("--constellation", server.address, "--data-dir", lab.folder / "n", "--work-dir", lab.folder)
    agent = lab.start("node", "run", "--name", "n", "--cpu", AT_ONCE, "--stop-on-exit", *where)
    lab.callback(lambda: (agent.process.terminate(), agent.process.wait()))
    agent.await_event("joined")
    return lab.enter_context(ConstellationClient(server.address)), agent


def orbit_s(missions: list[Mission]) -> float:
    with Lab() as lab:
        lab.folder.chmod(0o755)
        client, _ = start_orbit(lab)
        run_all(client, [job("warm", "true")], 1)
        began_s = time.perf_counter()
        run_all(client, missions, JOBS)
        return time.perf_counter() - began_s


def array_rate() -> float:
    with Lab() as lab:
        lab.folder.chmod(0o755)
        client, _ = start_orbit(lab)
        run_all(client, [job("warm", "true")], 1)
        began_s = time.perf_counter()
        client.apply([job("array", "/bin/true", replicas=AT_ONCE, array=f"1-{TASKS}")])
        until(lambda: not (status := client.status()).used.get("pods") and not status.pending)
        rate = TASKS / (time.perf_counter() - began_s)
        if (ended := next(statuses_in(client.snapshot(mission="array")))).succeeded != TASKS:
            raise RuntimeError(f"not every task succeeded: {ended}")
        return rate


def hyperqueue_rate() -> float:
    python = os.environ.get("HYPERQUEUE_PYTHON") or sys.exit("set HYPERQUEUE_PYTHON to a Python that has hyperqueue")
    return float(timed(python, PEERS / "hyperqueue_peer.py", "--tasks", TASKS, "--slots", AT_ONCE)[1].split()[-1])


def run_all(client: ConstellationClient, missions: list[Mission], count: int) -> None:
    ended, index = 0, client.status().index
    client.apply(missions)
    for commit in client.watch(index):
        for capsule in (each.record for each in commit.events if isinstance(each.record, Capsule)):
            if capsule.state is CapsuleState.FAILED:
                raise RuntimeError(capsule.reason)
            ended += capsule.finished
        if ended == count:
            return


def mib_for_each(count: int) -> float:
    """What each running job adds to the proportional memory of the agent and its keeper."""

    def own_bytes() -> int:
        processes = [top := psutil.Process(agent.process.pid), *top.children(recursive=True)]
        return sum(each.memory_full_info().pss for each in processes if each.name() != "sleep")

    def all_run() -> bool:
        return [each.state for each in client.snapshot(Kind.CAPSULE, mission="idle").capsules] == ["Running"] * count

    with Lab() as lab:
        lab.folder.chmod(0o755)
        client, agent = start_orbit(lab)
        run_all(client, [job("warm", "true")], 1)
        before = own_bytes()
        client.apply([job("idle", "sleep", "600", replicas=count)])
        wait_for(all_run, "the jobs to run")
        time.sleep(3)
        return (own_bytes() - before) / count / MIB


def peer_s(script: str, arguments: Callable[[Path], list[object]], run: Callable[[str], None]) -> float:
    """`run` is given what the peer prints once it is ready."""
    with Lab() as lab:
        lab.folder.chmod(0o777)
        command = [SYSTEM_PYTHON, PEERS / script, *map(str, arguments(lab.folder)), "--cpus", str(AT_ONCE)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as peer:
            try:
                if not peer.stdout or not (address := peer.stdout.readline().strip()):
                    raise RuntimeError(f"{script} did not start")
                began_s = time.perf_counter()
                run(address)
                return time.perf_counter() - began_s
            finally:
                peer.terminate()


def run_in_slurm(conf: str) -> None:
    def slurm(*command: str) -> str:
        variables = {"SLURM_CONF": conf, "PATH": os.defpath}
        return subprocess.check_output(command, env=variables, cwd=Path(conf).parent, text=True, **AS_NOBODY)

    slurm("sbatch", f"--array=1-{JOBS}", "--output=/dev/null", "--wrap=true")
    until(lambda: not slurm("squeue", "--noheader"))
    if slurm("squeue", "--noheader", "--array", "--states=COMPLETED").count("\n") != JOBS:
        raise RuntimeError("Slurm did not complete every job")


def run_in_nomad(address: str) -> None:
    def call(path: str, body: object = None) -> dict:
        request = Request(f"{address}/v1/{path}", json.dumps(body).encode() if body else None)
        return json.load(build_opener(ProxyHandler({})).open(request, timeout=60))

    task = {"Name": "t", "Driver": "raw_exec", "Config": {"command": "/bin/true"}}
    task |= {"Resources": {"CPU": 1000, "MemoryMB": 10}, "LogConfig": {"MaxFiles": 1, "MaxFileSizeMB": 1}}
    group = {"Name": "g", "Count": JOBS, "Tasks": [task], "EphemeralDisk": {"SizeMB": 10}}
    call("jobs", {"Job": {"ID": "sweep", "Type": "batch", "TaskGroups": [group]}})
    until(lambda: call("job/sweep/summary")["Summary"]["g"]["Complete"] == JOBS)


def until(condition: Callable[[], bool]) -> None:
    for _ in range(int(600 / POLL_S)):
        if condition():
            return
        time.sleep(POLL_S)
    raise RuntimeError("the jobs did not end")


def main() -> bool:
    nomad = shutil.which("nomad") or sys.exit(
        "this needs nomad, and Debian's slurmctld, slurmd, slurm-client and munge"
    )
    runs = [
        (
            orbit_s([job("sweep", "true", replicas=AT_ONCE, completions=JOBS)]),
            orbit_s([job(f"job-{number}", "true") for number in range(JOBS)]),
            peer_s("slurm_peer.py", lambda folder: [folder / "slurm", "--nodes", 1, "--gpus", 0], run_in_slurm),
            peer_s("nomad_peer.py", lambda folder: [nomad, folder / "nomad"], run_in_nomad),
        )
        for _ in range(REPEATS)
    ]
    as_one, apart, slurm, nomad_rate = (JOBS / median(each) for each in zip(*runs, strict=True))
    array, hyperqueue = map(median, zip(*((array_rate(), hyperqueue_rate()) for _ in range(REPEATS)), strict=True))
    return tell(
        [
            Figure("Slurm, jobs a second", slurm),
            Figure("Nomad", nomad_rate),
            Figure("Orbit, as one Mission", as_one),
            Figure("  times the faster of them", as_one / max(slurm, nomad_rate), least=3),
            Figure("Orbit, as a Mission for each", apart),
            Figure("  times the faster of them", apart / max(slurm, nomad_rate), least=3),
            Figure("HyperQueue, tasks a second", hyperqueue),
            Figure("Orbit, as an array", array),
            Figure("  of HyperQueue's", array / hyperqueue, least=0.5, reached=0.35),
            Figure(f"MiB for each of {AT_ONCE} running jobs", mib_for_each(AT_ONCE), most=5),
            Figure("MiB for each of 100", mib_for_each(100), most=5),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
