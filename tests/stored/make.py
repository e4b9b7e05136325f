"""Has the product write a new folder of stored formats: python -m tests.stored.make FOLDER"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from orbit_cli.demo.processes import wait_for
from tests.conftest import Lab
from tests.etcd import EtcdCluster
from tests.rig import Rig

HERE = Path(__file__).parent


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


def make(lab, out):
    plane = lab.plane()
    rig = Rig(lab, "--fleet", plane.address)
    agent = rig.agent("n1", "--stop-on-exit")
    hold_a_job(lab, rig)
    rig.orbit("apply", "-f", HERE / "cluster.yaml")
    rig.orbit("run", "--name", "job", "sh", "-c", "echo out; echo err >&2; exit 3", code=3)
    wait_for(lambda: lab.json("get", "constellations", "--fleet", plane.address), "a report")
    lab.orbit("submit", "-f", "-", "--fleet", plane.address, stdin="{kind: Mission, name: sent, modules: [{}]}")
    lab.orbit("profile", "save", "lab", "--fleet", plane.address, "--team", "ml")
    rig.ready("web")
    lab.orbit("constellation", "backup", out / "lab.backup", *rig.at)
    agent.stop(), rig.server.stop()

    etcd = EtcdCluster("etcd", lab.directory / "etcd", 1, (), None)
    try:
        etcd.await_quorum()
        lab.orbit("constellation", "restore", out / "lab.backup", *etcd.flag)
        on_etcd = lab.constellation("lab", *etcd.flag, nodes=0)
        lab.client(on_etcd).cordon("declared")
        on_etcd.stop()
        keys = {each.key: each.value.hex() for each in etcd.client.items("/orbit/lab/journal/", "/orbit/lab/journal0")}
    finally:
        etcd.close()
    (out / "etcd.json").write_text(json.dumps(keys, indent=1) + "\n")
    passing = shutil.ignore_patterns("lock", "control", "home", "trash")  # A FIFO and a link cannot be checked in.
    shutil.copytree(lab.directory / "lab", out / "data", ignore=passing)
    shutil.copytree(lab.directory / "agents" / "n1", out / "agent", ignore=passing)
    shutil.copy(lab.directory / "state" / "client.sqlite", out)
    shutil.copy(lab.directory / "config" / "orbit" / "profiles.json", out)


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).absolute()).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(Path(scratch))
        try:
            make(lab, folder)
        finally:
            lab.close()
