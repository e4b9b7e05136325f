"""Upgrades from the release, under running work."""

import subprocess

import pytest

from orbit_api import Kind, Reason, Restart
from orbit_cli.demo.processes import wait_for
from tests.constellation.agent.test_outages import noting, until_exists
from tests.faults.workload import patiently
from tests.harness.lab import ROOT, is_alive
from tests.harness.making import work
from tests.harness.rig import Rig, lines_of
from tests.release.install import Installation

CLUSTER = ROOT / "tests/stored/cluster.yaml"


def reported(lab, plane):
    return wait_for(lambda: lab.json("get", "constellations", "--fleet", plane.address), "a report")


def test_the_release_is_what_runs(release):
    found = subprocess.check_output([release.python, "-P", "-c", "import fleet; print(fleet.__file__)"], text=True)
    assert found.startswith(str(release.folder))


@pytest.mark.slow
def test_work_started_under_the_release_runs_through_the_whole_upgrade(lab, release, tmp_path):
    """In the documented order, and in place: the released agent goes on for a while after its files are replaced."""
    installation = Installation(tmp_path / "opt")
    installation.create()
    installation.install_release()
    site = lab.running(installation.orbit)
    plane = site.plane()
    rig = Rig(site, "--fleet", plane.address)
    agent, names = rig.agent(), ("web", "job", "early", "stopped", "between")
    (web, job, early, stopped, between), go = (tmp_path / name for name in names), tmp_path / "go"
    rig.apply(
        noting("web", web),
        noting("job", job, f"echo before; {until_exists(go)}; exit 4", restart=Restart.NEVER),
        noting("early", early, f"{until_exists(between)}; echo kept >out", restart=Restart.NEVER, downloads=("out",)),
        noting("stopped", stopped, restart=Restart.NEVER),
    )
    for name in names[:4]:
        rig.ready(name)

    installation.install(ROOT)
    plane.stop()
    plane = site.plane(listen=plane.address)
    assert [each["mission_count"] for each in reported(site, plane)] == [4]
    rig.server.stop()
    rig.restart()

    # The released agent's node is alive and says what it needs. Its work goes on, ends or stops, and it gets no more.
    rig.ready("web"), rig.ready("job")
    assert "Ready,NeedsUpgrade" in rig.orbit("get", "nodes").stdout
    assert "needs upgrading to Orbit" in rig.orbit("describe", "node", "n1").stdout
    assert "needs upgrading" in rig.orbit("exec", "web", "true", code=125).stderr
    assert rig.orbit("logs", "job").stdout == "before\n"
    rig.apply(noting("between", between))
    wait_for(lambda: rig.capsules("between")[0].reason_code is Reason.NEEDS_UPGRADE, "new work to wait")
    rig.orbit("cancel", "stopped")
    wait_for(lambda: not is_alive(int(stopped.read_text())), "the released agent to stop it")
    between.touch()
    assert rig.finished("early").state == "Succeeded"
    rig.orbit("cp", "early", tmp_path / "results")
    assert ((tmp_path / "results/out").read_text(), between.read_text()) == ("kept\n", "")

    agent.stop()
    assert rig.agent().await_event("adopted")["capsules"] == 2
    assert [each["needs_upgrade"] for each in site.json("get", "nodes", *rig.at)] == [False]
    assert rig.orbit("exec", "web", "echo", "inside").stdout == "inside\n"
    go.touch()
    assert rig.finished("job").execution.exit_code == 4
    assert rig.orbit("logs", "job").stdout == "before\n"
    assert [rig.ready(name).execution.restarts for name in ("web", "between")] == [0, 0]
    assert [len(lines_of(each, 1)) for each in (web, job, early, between)] == [1, 1, 1, 1]
    assert is_alive(int(web.read_text()))
    rig.orbit("delete", "mission", "web")
    wait_for(lambda: not is_alive(int(web.read_text())), "the released keeper to obey today's agent")


@pytest.mark.slow
def test_a_released_agents_node_can_be_drained(lab, old, tmp_path):
    rig, pids = Rig(old), tmp_path / "pids"
    rig.agent("old")
    rig.apply(noting("web", pids, stop_delay_s=0))
    rig.ready("web")
    rig.lab = lab
    rig.server.kill()
    server = lab.constellation("lab", *rig.journal, nodes=0, listen=rig.server.address)
    lab.agent("new", server)
    assert "1 capsule left it" in rig.orbit("drain", "old").stdout
    wait_for(lambda: [is_alive(int(each)) for each in lines_of(pids, 2)] == [False, True], "the service to move")


def test_a_client_names_a_released_server_as_what_to_upgrade(lab, old):
    at = "--constellation", old.constellation("c").address
    said = lab.orbit("get", "missions", *at, code=1).stderr
    assert "Constellation c (Orbit 0.2.0) speaks protocol 0" in said
    assert "upgrade Orbit on the server" in said


@pytest.mark.parametrize("way", ["data directory", "backup"])
@pytest.mark.slow
def test_what_the_release_stored_is_served_whole(lab, old, tmp_path, way):
    rig = Rig(old)
    old.orbit("apply", "-f", CLUSTER, "--wait", *rig.at)
    kinds = ("missions", "capsules", "nodes", "quotas", "limitranges", "priorityclasses")
    before = [old.json("get", kind, *rig.at) for kind in kinds]
    old.orbit("constellation", "backup", tmp_path / "lab.backup", *rig.at)
    rig.server.kill()
    if way == "backup":
        lab.orbit("constellation", "restore", tmp_path / "lab.backup", "--data-dir", tmp_path / "restored")
    server = lab.constellation("lab", "--data-dir", tmp_path / ("restored" if way == "backup" else "lab"), nodes=0)
    client = lab.client(server)
    assert [each.name for each in client.snapshot(Kind.AUTOSCALER).autoscalers] == ["web"]
    assert [old.json("get", kind, "--constellation", server.address) for kind in kinds] == before


def test_a_new_standby_takes_over_from_a_released_leader(lab, old, start_etcd, tmp_path):
    flags = (*start_etcd(members=1).flag, "--collect-every", "300ms")
    leader = old.constellation("lab", *flags, nodes=0)
    leader.await_event("leading")
    standby = lab.constellation("lab", *flags, nodes=0)
    standby.await_event("standing by")
    old.agent("n1", leader, "--constellation", standby.address)
    client, pids = lab.client(leader, standby), tmp_path / "pids"
    client.apply([noting("web", pids)])
    lines_of(pids, 1)
    leader.stop()
    patiently(lambda: client.apply([work("later", "sleep", "600")]))
    lab.agent("n2", standby)
    assert lab.orbit("run", "--constellation", standby.address, "echo", "new").stdout == "new\n"
    assert [is_alive(int(pid)) for pid in lines_of(pids, 1)] == [True]
