"""Workflow tools as their makers ship them, which take Orbit for Slurm."""

import os

import pytest

from orbit_cli.demo.processes import wait_for
from tests.harness.front_end import FrontEnd
from tests.harness.lab import ROOT, program

pytestmark = pytest.mark.slow
TOOLS = ROOT / ".tools" / "workflows" / "bin"

SUBMITIT = """
import os, pathlib, time
import submitit

def square(number):
    assert number >= 0, "a negative number"
    time.sleep(2)
    return number * number, os.environ["SLURMD_NODENAME"]

class Counter(submitit.helpers.Checkpointable):
    starts = 0

    def __call__(self):
        self.starts += 1
        pathlib.Path("counting").touch()
        time.sleep(100 if self.starts == 1 else 0)
        return self.starts, os.environ["SLURM_RESTART_COUNT"]

def rank():
    job = submitit.JobEnvironment()
    return job.global_rank, job.local_rank, job.num_tasks, len(job.hostnames)

executor = submitit.AutoExecutor(folder="logs/%j", cluster="slurm")
executor.update_parameters(timeout_min=10, mem_gb=1, cpus_per_task=5, slurm_array_parallelism=2)
*good, bad = executor.map_array(square, [0, 1, 2, 3, -1])
print([each.result()[0] for each in good], sorted({each.result()[1] for each in good}))
print("a negative number" in str(bad.exception()))

job = executor.submit(Counter())
while not pathlib.Path("counting").exists():
    time.sleep(0.1)
job._interrupt()
print(job.result())

executor.update_parameters(nodes=2, tasks_per_node=2, cpus_per_task=1)
print((job := executor.submit(rank)).results())

(job := executor.submit(time.sleep, 100)).cancel()
while not (state := job.get_info(mode="force").get("State", "")).startswith("CANCELLED"):
    time.sleep(0.2)
print(state.split()[0])
"""

DASK = """
import os
from dask_jobqueue import SLURMCluster
from distributed import Client

if __name__ == "__main__":
    where = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        SLURMCluster(cores=5, processes=1, memory="2GB", interface=None, scheduler_options=where) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=90)
        print(sum(client.gather(client.map(lambda each: each * each, range(100)))))
        print(sorted(client.run(os.getenv, "SLURMD_NODENAME").values()))
"""

SNAKEFILE = """
rule all:
    input: expand("parts/{name}", name=["a", "b"])
    output: "whole"
    shell: "cat {input} >{output}"

rule part:
    output: "parts/{name}"
    threads: 5
    resources: mem_mb=500, runtime=5
    shell: "touch {wildcards.name}; until [ -e a -a -e b ]; do sleep 0.2; done; echo $SLURMD_NODENAME >{output}"

rule broken:
    output: "never"
    shell: "exit 3"
"""
SNAKEMAKE = "snakemake --executor slurm --jobs 2 --slurm-init-seconds-before-status-checks 2 --latency-wait 5"


@pytest.fixture
def front(lab):
    program(TOOLS / "snakemake")
    front = FrontEnd(lab, HOME=str(lab.directory))
    front.variables["PATH"] = os.pathsep.join([str(TOOLS), front.variables["PATH"]])
    return front


def test_submitit_runs_an_array_a_checkpoint_and_several_nodes(front):
    (front.folder / "sweep.py").write_text(SUBMITIT)
    assert front.sh("python sweep.py", timeout_s=240).splitlines() == [
        "[0, 1, 4, 9] ['n1', 'n2']",
        "True",
        "(2, '1')",
        "[(0, 0, 4, 2), (1, 1, 4, 2), (2, 0, 4, 2), (3, 1, 4, 2)]",
        "CANCELLED",
    ]
    wait_for(lambda: not front.sh("squeue --noheader"), "the job that ignores SIGTERM to be killed", 90)


def test_dask_has_a_worker_on_each_node_and_gives_them_back(front):
    (front.folder / "compute.py").write_text(DASK)
    assert front.sh("python compute.py", timeout_s=180).splitlines() == ["328350", "['n1', 'n2']"]
    assert front.sh("squeue --noheader --states=pending,running") == ""


def test_snakemake_runs_a_workflow_and_hears_of_a_failure(front):
    (front.folder / "Snakefile").write_text(SNAKEFILE)
    front.sh(SNAKEMAKE, timeout_s=280)
    assert sorted((front.folder / "whole").read_text().split()) == ["n1", "n2"]
    assert "SLURM status is: 'FAILED'" in front.sh(f"{SNAKEMAKE} never", code=1, timeout_s=180)
