"""Has the latest release write a folder with each of its stores: python -m tests.stored.make FOLDER"""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

from orbit_cli.demo.processes import wait_for
from tests.harness.etcd import EtcdCluster
from tests.harness.lab import Lab
from tests.harness.rig import Rig
from tests.harness.slurm import Slurm
from tests.release.install import released

HERE = Path(__file__).parent
FILLER = """
{kind: Node, name: big, capacity: {pods: 1000}, labels: {big: x}}
---
{kind: Mission, name: filler, modules: [{replicas: 1000, node_selector: {big: x}}]}
"""


def hold_a_job(lab, rig):
    """It is running at a backup, and its agent has no record of it after the restore."""
    backup, data = lab.directory / "early.backup", lab.directory / "lab"
    rig.orbit("apply", "-f", HERE / "since-format-2.yaml")
    rig.ready("doubt")
    lab.orbit("constellation", "backup", backup, *rig.at)
    rig.orbit("delete", "mission", "doubt", "--team", "bio")
    wait_for(lambda: not list(lab.directory.glob("agents/n1/runs/*")), "the agent to forget the job")
    rig.server.kill()
    shutil.rmtree(data)
    lab.orbit("constellation", "restore", backup, "--data-dir", data)
    rig.restart()
    wait_for(lambda: rig.capsules("doubt")[0].pending, "the job to be held")


def end_work(lab, rig, prefix):
    """In each way that it can. `sweep` has an upload and results."""
    (project := lab.directory / "project").mkdir(exist_ok=True)
    (project / "words").write_text("uploaded\n")

    def run(name, *words, code=0):
        rig.orbit("run", "--team", "past", "--name", f"{prefix}{name}", *words, code=code)

    run("sweep", "-d", "--array", "0-1", "--upload", project, "--download", "out", "cp", "words", "out")
    rig.orbit("wait", f"{prefix}sweep", "--team", "past")
    run("late", "--time-limit", "200ms", "sleep", "60", code=124)
    run("absent", "no-such-program", code=127)
    run("cancelled", "-d", "sleep", "60")
    run("after", "-d", "--after", f"{prefix}cancelled", "true")
    rig.ready(f"{prefix}cancelled")
    rig.orbit("cancel", f"{prefix}cancelled", "--team", "past")
    run("ranks", "--replicas", 2, "--retries", 1, "sh", "-c", "[ $RANK = 0 ] && exit 5; sleep 60", code=5)


def fill_a_segment(lab, rig):
    """The first 1,000 ended runs leave the journal for the history's archive."""
    end_work(lab, rig, "archived-")
    rig.orbit("apply", "-f", "-", "--wait", stdin=FILLER)
    rig.orbit("delete", "mission", "filler")
    rig.orbit("delete", "node", "big")
    wait_for(lambda: list(lab.directory.glob("lab/history/0*")), "a segment")


def run_in_slurm(lab, plane, out):
    slurm = Slurm()
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in slurm.variables.items():
                patch.setenv(name, value)
            lab.serve("slurm", "report", "--name", "hpc", "--label", "site=hpc", "--fleet", plane.address)
        wait_for(lambda: len(lab.json("get", "constellations", "--fleet", plane.address)) == 2, "Slurm's report")
        variables = slurm.variables | {"ORBIT_FLEET": plane.address, "ORBIT_SLURM": "hpc=login"}
        run = "run", "--selector", "site=hpc", "--name"
        lab.orbit(*run, "tasks", "--array", "0-1", "sh", "-c", "echo task $JOB_COMPLETION_INDEX", **variables)
        lab.orbit(*run, "broken", "sh", "-c", "echo err >&2; exit 3", code=3, **variables)
        lab.orbit(*run, "stopped", "-d", "sleep", "60", **variables)
        lab.orbit("cancel", "stopped", **variables)
        lab.orbit("wait", "stopped", code=1, **variables)
        shutil.copytree(slurm.home / ".local/state/orbit/slurm", out / "slurm", symlinks=True)
    finally:
        slurm.close()


def make(lab, out):
    plane = lab.plane()
    rig = Rig(lab, "--fleet", plane.address)
    agent = rig.agent("n1", "--stop-on-exit")
    hold_a_job(lab, rig)
    fill_a_segment(lab, rig)
    end_work(lab, rig, "")
    rig.orbit("apply", "-f", HERE / "cluster.yaml", "-f", HERE / "since-0.2.0.yaml")
    rig.orbit("run", "--name", "job", "sh", "-c", "echo out; echo err >&2; exit 3", code=3)
    wait_for(lambda: lab.json("get", "constellations", "--fleet", plane.address), "a report")
    lab.orbit("submit", "-f", "-", "--fleet", plane.address, stdin="{kind: Mission, name: sent, modules: [{}]}")
    run_in_slurm(lab, plane, out)
    rig.ready("web")
    lab.orbit("constellation", "backup", out / "lab.backup", *rig.at)
    agent.stop(), rig.server.stop()

    etcd = EtcdCluster("etcd", lab.directory / "etcd", 1, (), None)
    try:
        etcd.await_quorum()
        lab.orbit("constellation", "restore", out / "lab.backup", *etcd.flag)
        on_etcd = lab.constellation("lab", *etcd.flag, nodes=0)
        on_etcd.await_event("leading")
        lab.orbit("cordon", "declared", "--constellation", on_etcd.address)
        fill_etcd = partial(lab.orbit, ORBIT_CONSTELLATION=on_etcd.address)
        fill_etcd("apply", "-f", "-", "--wait", stdin=FILLER)
        fill_etcd("delete", "mission", "filler")
        fill_etcd("delete", "node", "big")
        wait_for(lambda: list(etcd.client.keys("/orbit/lab/history/", "/orbit/lab/history0")), "a segment")
        on_etcd.stop()
        keys = {each.key: each.value.hex() for each in etcd.client.items("/orbit/lab/history/", "/orbit/lab/journal0")}
    finally:
        etcd.close()
    lab.orbit("profile", "save", "lab", "--fleet", plane.address, "--team", "ml")
    (out / "etcd.json").write_text(json.dumps(keys, indent=1) + "\n")
    passing = shutil.ignore_patterns("lock", "control", "home", "trash", "bell", "socket")  # Not plain files.
    shutil.copytree(lab.directory / "lab", out / "data", ignore=passing)
    shutil.copytree(lab.directory / "agents" / "n1", out / "agent", ignore=passing)
    shutil.copy(lab.directory / "state" / "client.sqlite", out)
    shutil.copy(lab.directory / "config" / "orbit" / "profiles.json", out)


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).absolute()).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(Path(scratch))
        try:
            make(lab.running(released().orbit), folder)
        finally:
            lab.close()
