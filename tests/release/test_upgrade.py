"""The release and today's code in one fleet, as they meet during an upgrade."""

import subprocess

import pytest

from orbit_api import Kind, Restart, Secret
from orbit_cli.demo.processes import wait_for
from tests.constellation.agent.test_outages import noting, until_exists
from tests.faults.workload import patiently
from tests.harness.lab import ROOT, is_alive
from tests.harness.making import job, node, share, work
from tests.harness.rig import Rig, lines_of
from tests.release.install import Installation

CLUSTER = ROOT / "tests/stored/cluster.yaml"
# A released program that reads everything, and so raises on any kind or enum value that it lacks.
READER = """
import sys
from orbit_api import ConstellationClient
with ConstellationClient(sys.argv[1]) as client:
    index = client.snapshot().index
    print(sum(len(commit.events) for _, commit in zip(range(index), client.watch(0))))
"""


def reported(lab, plane):
    return wait_for(lambda: lab.json("get", "constellations", "--fleet", plane.address), "a report")


def test_the_release_is_what_runs(release):
    found = subprocess.check_output([release.python, "-P", "-c", "import fleet; print(fleet.__file__)"], text=True)
    assert found.startswith(str(release.folder))


@pytest.mark.parametrize("released", ["client and agent", "server"])
@pytest.mark.slow
def test_clients_and_agents_work_with_a_server_of_the_other_version(lab, old, release, released):
    server, others = (old, lab) if released == "server" else (lab, old)
    rig = Rig(server)
    others.agent("n1", rig.server)
    others.orbit("apply", "-f", CLUSTER, "--wait", *rig.at)
    assert others.orbit("run", *rig.at, "--name", "job", "sh", "-c", "echo out; exit 3", code=3).stdout == "out\n"
    rig.ready("web")
    others.orbit("scale", "web", "--replicas", 2, *rig.at)
    assert others.orbit("logs", "job", *rig.at).stdout == "out\n"
    described = others.json("describe", "mission", "train", "--team", "ml", *rig.at)
    assert sorted(each["state"] for each in described["capsules"]) == ["Pending", "Placed", "Placed"]
    assert "drained" in others.orbit("drain", "declared", *rig.at).stdout
    assert "deleted" in others.orbit("delete", "mission", "job", *rig.at).stdout
    assert int(subprocess.check_output([release.python, "-P", "-c", READER, rig.server.address], timeout=60)) > 10


@pytest.mark.parametrize("released", ["plane", "constellation"])
@pytest.mark.slow
def test_a_plane_hints_at_a_constellation_of_the_other_version(lab, old, write, released):
    plane = (old if released == "plane" else lab).plane()
    (lab if released == "plane" else old).constellation("c", "--fleet", plane.address, "--label", "region=eu")
    fleet = ("--fleet", plane.address)
    for name, client in (("new", lab), ("old", old)):
        assert [each["node_count"] for each in reported(client, plane)] == [2]
        assert client.json("hint", "--cpu", 8, "--selector", "region=eu", *fleet)["hint"]["constellation"] == "c"
        assert client.json("hint", "--cpu", 9, *fleet, code=3)["rejections"][0]["reason"] == "short of cpu"
        file = write("work.yaml", f"{{kind: Mission, name: {name}, team: ml, modules: [{{requests: {{cpu: 1}}}}]}}")
        assert [each["hinted"] for each in client.json("submit", "-f", file, *fleet)] == [True]
    wait_for(lambda: [each.amount["cpu"] for each in lab.fleet(plane).consumption()] == [2000], "the consumption")


@pytest.mark.slow
def test_work_started_under_the_release_runs_through_the_whole_upgrade(lab, release, tmp_path):
    """In the documented order, and in place: the released agent goes on for a while after its files are replaced."""
    installation = Installation(tmp_path / "opt")
    installation.create()
    installation.install_release()
    site = lab.running(installation.orbit)
    plane = site.plane()
    rig = Rig(site, "--fleet", plane.address)
    agent, (web, job, between, go) = rig.agent(), (tmp_path / name for name in ("web", "job", "between", "go"))
    rig.apply(noting("web", web), noting("job", job, f"echo before; {until_exists(go)}; exit 4", restart=Restart.NEVER))
    rig.ready("web"), rig.ready("job")
    site.orbit("constellation", "backup", tmp_path / "before.backup", *rig.at)

    installation.install(ROOT)
    plane.stop()
    plane = site.plane(listen=plane.address)
    assert [each["mission_count"] for each in reported(site, plane)] == [2]
    rig.server.stop()
    rig.restart()
    rig.apply(noting("between", between))  # The released agent starts today's keeper.
    rig.ready("between")
    agent.stop()
    assert rig.agent().await_event("adopted")["capsules"] == 3

    go.touch()
    assert rig.finished("job").execution.exit_code == 4
    assert site.orbit("logs", "job", *rig.at).stdout == "before\n"
    assert [rig.ready(name).execution.restarts for name in ("web", "between")] == [0, 0]
    assert [len(lines_of(each, 1)) for each in (web, job, between)] == [1, 1, 1]
    assert is_alive(int(web.read_text()))
    site.orbit("delete", "mission", "web", *rig.at)
    wait_for(lambda: not is_alive(int(web.read_text())), "the released keeper to obey today's agent")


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
    assert old.orbit("run", "--constellation", standby.address, "echo", "new").stdout == "new\n"
    assert [is_alive(int(pid)) for pid in lines_of(pids, 1)] == [True]


@pytest.mark.slow
def test_a_released_server_is_sent_no_share_or_time_limit_that_it_would_drop(lab, old):
    rig = Rig(old)
    for document in ("{kind: FairShare, team: ml}", "{kind: LimitRange, team: ml, max_time_limit_s: 60}"):
        assert "upgrade Orbit there" in lab.orbit("apply", "-f", "-", *rig.at, stdin=document, code=1).stderr
    for command in (("queue",), ("get", "shares")):
        assert "upgrade Orbit there" in lab.orbit(*command, *rig.at, code=1).stderr
    assert rig.client.status().index == 0


def test_a_released_client_reads_a_ledger_that_holds_shares(lab, old, release):
    rig = Rig(lab)
    rig.apply(share("ml", weight=2), node("n"), job("x", limit_s=60, team="ml", user="ada"))
    assert [each["name"] for each in old.json("get", "missions", *rig.at)] == ["x"]
    assert int(subprocess.check_output([release.python, "-P", "-c", READER, rig.server.address], timeout=60)) >= 3


@pytest.mark.slow
def test_a_released_plane_goes_by_shapes_and_is_asked_nothing_that_it_would_drop(lab, old):
    plane = old.plane()
    server = lab.constellation("c", "--fleet", plane.address, nodes=0)
    lab.client(server).apply([node(f"n{n}", labels={"zone": "ab"[n % 2]}) for n in range(4)])
    asking = "hint", "--cpu", 4, "--replicas", 2, "--node-selector", "zone in (a)", "--fleet", plane.address
    wait_for(lambda: lab.orbit(*asking, code=None).returncode == 0, "a hint")
    assert "upgrade Orbit there" in lab.orbit(*asking, "--prefer", "site=own", code=1).stderr


@pytest.mark.slow
def test_a_released_server_is_sent_no_image_file_input_or_secret(lab, old, write):
    rig = Rig(old)
    old.agent("n1", rig.server)
    for flags in (
        ("--image", "x"),
        ("--upload", write("p/f", "").parent),
        ("--download", "x"),
        ("-i",),
        ("--secret", "s"),
    ):
        assert "upgrade Orbit there" in lab.orbit("run", *rig.at, *flags, "true", code=125).stderr
    assert rig.client.snapshot(Kind.MISSION).missions == ()


@pytest.mark.slow
def test_work_with_files_waits_for_an_upgraded_agent_and_a_released_client_reads_on(lab, old, release, write):
    rig = Rig(lab)
    old.agent("old", rig.server)
    rig.apply(Secret(name="s"), work("web", "sleep", "600"))
    rig.orbit("run", "-d", "--name", "job", "--upload", write("p/f", "").parent, "cat", "f")
    wait_for(lambda: "must be upgraded" in rig.capsules("job")[0].reason, "the reason")
    rig.ready("web")
    assert "upgrade Orbit there" in rig.orbit("exec", "web", "true", code=125).stderr
    assert len(old.json("get", "missions", *rig.at)) == 2
    assert int(subprocess.check_output([release.python, "-P", "-c", READER, rig.server.address], timeout=60)) >= 3
    rig.agent("new")
    assert (rig.finished("job").state, rig.finished("job").node) == ("Succeeded", "new")


@pytest.mark.slow
def test_batch_work_meets_the_release(lab, old, release):
    """A released agent runs an array's tasks, a released client reads all of it, and a released server is sent none."""
    rig = Rig(lab)
    old.agent("n1", rig.server)
    swept = rig.orbit("run", "--name", "sweep", "--array", "4-5", "sh", "-c", "echo $JOB_COMPLETION_INDEX")
    assert sorted(swept.stdout.splitlines()) == ["[task 4] 4", "[task 5] 5"]
    rig.orbit("run", "-d", "--name", "ranks", "--replicas", 2, "true")
    rig.orbit("run", "-d", "--name", "next", "--after", "ranks", "true")
    rig.orbit("run", "--name", "nightly", "--schedule", "@daily", "true")
    assert "agent" in lab.json("get", "missions", "ranks", *rig.at)[0]["reason"]
    rig.orbit("cancel", "ranks")
    assert len(old.json("get", "missions", *rig.at)) == 4
    assert int(subprocess.check_output([release.python, "-P", "-c", READER, rig.server.address], timeout=60))

    released = Rig(old, name="old")
    lab.agent("n2", released.server)
    for words, code in ((["run", "--array", "0-1", "true"], 125), (["history"], 1), (["accounting"], 1)):
        assert "upgrade Orbit there" in lab.orbit(words[0], *released.at, *words[1:], code=code).stderr
    lab.orbit("run", *released.at, "-d", "--name", "plain", "true")
    assert "Succeeded" in lab.orbit("wait", "plain", *released.at).stdout
    assert "upgrade Orbit there" in lab.orbit("cancel", "plain", *released.at, code=1).stderr
    assert "Succeeded" in lab.orbit("describe", "plain", *released.at).stdout
