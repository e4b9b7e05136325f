"""The README's commands take four machines from an installed wheel to a job. Each is a network namespace."""

import re
import shlex
import subprocess
import sys

import pytest

from orbit_cli.demo.processes import Server, wait_for
from tests.harness.lab import ROOT
from tests.harness.machines import HEAD, Namespace, connect


class Machine(Namespace):
    def __init__(self, lab, name, site):
        super().__init__(lab, name)
        self._lab, self.home = lab, lab.directory / "agents" / name
        own = {"PYTHONPATH": site, "XDG_STATE_HOME": self.home / "state", "XDG_CONFIG_HOME": self.home / "config"}
        self._orbit = [*self.enter, "env", *(f"{key}={value}" for key, value in own.items()), site / "bin/orbit"]

    def start(self, line):
        server = Server(shlex.split(line)[1:], self._lab.directory / f"{self.name}.log", self._orbit)
        self._lab.adopt(server.process)
        return server

    def run(self, line, check=True):
        done = subprocess.run([*self._orbit, *shlex.split(line)[1:]], capture_output=True, text=True, timeout=60)
        assert not (check and done.returncode), done.stderr
        return (done.stdout if check else done.stderr).strip()


@pytest.mark.slow
def test_a_head_two_workers_and_a_user_each_need_one_command(lab, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--target"]
    subprocess.run([*install, site := tmp_path / "site", *tmp_path.glob("*.whl")], check=True)
    head, *workers, laptop = (Machine(lab, name, site) for name in ("head", "w1", "w2", "laptop"))
    connect(head, *workers, laptop)

    section = (ROOT / "README.md").read_text().partition("## More machines")[2].partition("\n## ")[0]
    serve, for_nodes, for_ada, join, login, job = re.findall("^orbit .*", section.replace("head:", f"{HEAD}:"), re.M)
    assert head.start(serve).await_event("listening")["tls"]
    join, login = join.replace("NODE_TOKEN", head.run(for_nodes)), login.replace("USER_TOKEN", head.run(for_ada))
    for agent in [each.start(f"{join} --stop-on-exit") for each in workers]:
        agent.await_event("joined")
    assert "a token" in laptop.run(f"orbit get nodes --constellation {HEAD}:7401", check=False)
    laptop.run(login)
    assert laptop.run(job) == "hello over TLS"
    assert sorted(re.findall(r"^(w\d) +Ready", laptop.run("orbit get nodes"), re.M)) == ["w1", "w2"]
    laptop.run(f"orbit delete mission {laptop.run('orbit get missions').splitlines()[1].split()[0]}")
    wait_for(
        lambda: not any(list(each.home.glob("state/orbit/nodes/*/[rt]*/*")) for each in workers), "its folders to go"
    )
