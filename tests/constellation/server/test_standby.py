"""Two processes on a real etcd, with a real agent."""

import os
import signal
import time

import pytest

from orbit_api import Kind, Labels, Ref, Restart, Unreachable
from orbit_cli.demo.processes import wait_for
from tests.constellation.agent.test_outages import noting, until_exists
from tests.faults.workload import patiently
from tests.harness.lab import is_alive
from tests.harness.making import mission, work
from tests.harness.rig import Rig, lines_of


class Pair(Rig):
    def __init__(self, lab, etcd, *flags):
        self.lab = lab
        self.serve = lambda listen="127.0.0.1:0": lab.constellation("lab", *etcd.flag, *flags, nodes=0, listen=listen)
        self.server = self.serve()
        self.server.await_event("leading")
        self.standby = self.serve()
        self.standby.await_event("standing by")
        self.client = lab.client(self.standby, self.server)
        self.at = ("--constellation", f"{self.server.address},{self.standby.address}")

    def agent(self):
        return super().agent("n1", "--constellation", self.standby.address)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=["killed", "frozen", "stopped"])
def test_the_standby_takes_over_with_nothing_lost_placed_twice_or_restarted(lab, etcd, tmp_path, fault):
    pair, pids, go = Pair(lab, etcd, "--collect-every", "300ms"), tmp_path / "pids", tmp_path / "go"
    pair.agent()
    pair.apply(noting("web", pids, replicas=2))
    pair.ready("web")
    run = pair.start("run", "sh", "-c", f"echo before; {until_exists(go)}; echo after; exit 4")
    assert run.stdout.readline() == "before\n"
    placed, stale = [(each.key, each.node, each.run) for each in pair.capsules("web")], lab.client(pair.server)
    identity = stale.status().id

    pair.server.process.send_signal(fault)
    began_s, fresh = time.monotonic(), lab.client(pair.server, pair.standby)
    patiently(lambda: fresh.status())
    print(f"served again after {time.monotonic() - began_s:.1f}s")
    pair.client = fresh
    assert pair.orbit("run", "echo", "new").stdout == "new\n"
    pair.apply(work("later", "sleep", "600"))
    if fault == signal.SIGSTOP:
        pair.server.process.send_signal(signal.SIGCONT)
        assert patiently(lambda: [stale.snapshot(Kind.MISSION, mission="later")])[0].missions
        pair.server.await_event("standing by")
    go.touch()
    assert (run.communicate(timeout=60)[0], run.returncode) == ("after\n", 4)
    assert pair.ready("later")
    assert [(each.key, each.node, each.run) for each in pair.capsules("web")] == placed
    assert [is_alive(int(pid)) for pid in lines_of(pids, 2)] == [True, True]
    assert fresh.status().id == identity


def test_a_new_leader_has_usage_before_any_agent_has_reported_to_it(lab, etcd):
    pair = Pair(lab, etcd, "--collect-every", "3s")
    agent = pair.agent()
    pair.apply(work("web", "sleep", "600"))
    pair.until("web", lambda each: each.execution.usage)
    agent.process.send_signal(signal.SIGSTOP)
    pair.server.stop()
    (capsule,) = patiently(lambda: pair.capsules("web"))
    assert capsule.execution.usage.memory_bytes > 0


def test_the_plane_follows_the_leader_and_clients_remember_the_standby(lab, etcd, write):
    plane = lab.plane()
    pair, fleet = Pair(lab, etcd, "--fleet", plane.address), ("--fleet", plane.address)
    pair.apply(work("web", "x"))

    def summary():
        return next((each.summary for each in lab.fleet(plane).constellations().constellations), None)

    wait_for(lambda: summary() and summary().standbys == (pair.standby.address,), "the standby to be listed")
    assert [each["name"] for each in lab.json("get", "missions", *fleet)] == ["web"]
    pair.server.kill()
    wait_for(lambda: summary().address == pair.standby.address, "the new leader's report")
    plane.kill()
    result = lab.orbit("get", "missions", *fleet)
    assert ("web" in result.stdout, "lab (" in result.stderr) == (True, False)


def test_losing_one_member_loses_nothing_and_losing_the_quorum_stops_only_changes(lab, etcd, tmp_path):
    pair, pids = Pair(lab, etcd, "--collect-every", "300ms"), tmp_path / "pids"
    pair.agent()
    pair.apply(noting("web", pids))
    for member in range(3):
        etcd.kill(member)
        patiently(lambda member=member: pair.client.apply([work(f"after-{member}", "true", restart=Restart.NEVER)]))
        patiently(lambda member=member: pair.finished(f"after-{member}"))
        etcd.start(member)
        patiently(lambda: pair.client.status())
    etcd.kill(0), etcd.kill(1)
    with pytest.raises(Unreachable):
        lab.client(pair.server, pair.standby, timeout_s=8).status()
    os.kill(int(lines_of(pids, 1)[0]), signal.SIGKILL)
    assert is_alive(int(lines_of(pids, 2)[1]))
    etcd.start(0), etcd.start(1)
    assert len(patiently(lambda: pair.client.snapshot(Kind.MISSION).missions)) == 4
    assert (patiently(lambda: pair.ready("web")).execution.restarts, len(lines_of(pids, 2))) == (1, 2)


def test_a_full_etcd_stops_the_process_with_the_reason(lab, start_etcd):
    server = lab.constellation("c", *start_etcd("--quota-backend-bytes=1000000", members=1).flag)
    client = lab.client(server)
    with pytest.raises(Unreachable):
        client.apply(work(f"m{n}", "x", payload={"env": Labels(A=os.urandom(200_000).hex())}) for n in range(100))
    assert server.process.wait(60) == 1
    assert "error: etcd refuses the journal: database space exceeded" in server.log.read_text()


def test_addresses_of_two_constellations_are_not_taken_for_one(lab):
    both = ",".join(lab.constellation(name).address for name in "ab")
    assert "are different Constellations" in lab.orbit("cordon", "a-n0", "--constellation", both, code=1).stderr


def test_a_live_backup_restores_into_etcd_and_the_work_is_adopted(rig, lab, etcd, tmp_path):
    rig.agent()
    service, job, go, backup = (tmp_path / name for name in ("service", "job", "go", "lab.backup"))
    rig.apply(noting("web", service), noting("job", job, until_exists(go), restart=Restart.NEVER))
    rig.ready("web"), rig.ready("job")
    lab.orbit("constellation", "backup", backup, *rig.at)
    assert "already exists" in lab.orbit("constellation", "backup", backup, *rig.at, code=1).stderr
    identity = rig.client.status().id
    go.touch()
    rig.finished("job")
    rig.apply(noting("after-the-backup", late := tmp_path / "late"))
    lines_of(late, 1)
    rig.server.kill()

    assert (
        "already holds a journal"
        in lab.orbit("constellation", "restore", backup, "--data-dir", tmp_path / "lab", code=1).stderr
    )
    assert (backup.stat().st_mode & 0o777, lab.orbit("constellation", "restore", backup, *etcd.flag).stdout) == (
        0o600,
        "lab restored into etcd\n",
    )
    rig.client = lab.client(lab.constellation("lab", *etcd.flag, nodes=0, listen=rig.server.address))
    assert (rig.finished("job").execution.exit_code, rig.ready("web").execution.restarts) == (0, 0)
    assert ([len(lines_of(each, 1)) for each in (service, job)], rig.client.status().id != identity) == ([1, 1], True)
    wait_for(lambda: not is_alive(int(late.read_text())), "work that the backup does not know to stop")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda data: data[:80] + bytes([data[80] ^ 1]) + data[81:], lambda _: b""]
)
def test_a_damaged_backup_restores_nothing(lab, tmp_path, damage):
    (tmp_path / "backup").write_bytes(damage(lab.client(lab.constellation("c")).backup()))
    assert (
        "damaged"
        in lab.orbit("constellation", "restore", tmp_path / "backup", "--data-dir", tmp_path / "c", code=1).stderr
    )
    assert not (tmp_path / "c").exists()


def test_a_takeover_does_not_declare_the_nodes_again_and_a_long_apply_does_not_lose_the_lease(lab, etcd):
    first = lab.constellation("c", *etcd.flag)
    first.await_event("leading")
    client = lab.client(first, second := lab.constellation("c", *etcd.flag), timeout_s=120)
    client.delete(Ref(Kind.NODE, "c-n0"))
    first.stop()
    assert [each.name for each in patiently(lambda: client.snapshot(Kind.NODE)).nodes] == ["c-n1"]
    client.apply(mission(f"huge-{n}", 99, replicas=50_000) for n in range(3))
    assert [event["event"] for event in second.events() if "leading" in event["event"]] == ["leading"]
