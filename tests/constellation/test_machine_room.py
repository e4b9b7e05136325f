"""What the operator of a machine room relies on: checks, sick nodes, downtimes and outages, with real agents."""

import os

import pytest

from orbit_api import Kind, Restart
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import is_alive
from tests.harness.making import work
from tests.harness.rig import Rig, lines_of


def nodes_of(rig):
    return {each["name"]: each for each in rig.lab.json("get", "nodes", *rig.at)}


def until_node(rig, name, condition):
    def met():
        return condition(node := rig.client.snapshot(Kind.NODE, node=name).nodes[0]) and node

    return wait_for(met, f"node {name}")


@pytest.mark.slow
def test_while_the_health_check_fails_the_node_takes_no_work_and_says_why(rig, tmp_path):
    (fault := tmp_path / "fault").write_text("/data is not\nmounted\x1b[31m")
    rig.agent("n1", "--health-check", f"! cat {fault}", "--health-check-every", "200ms")
    rig.orbit("run", "--detach", "--name", "job", "--", "true")
    assert "its health check exited with code 1: /data is not mounted?[31m" in rig.orbit("get", "nodes").stdout
    assert "1 unhealthy" in rig.orbit("queue").stdout
    fault.unlink()
    rig.orbit("wait", "job")
    assert nodes_of(rig)["n1"]["reason"] == ""


@pytest.mark.slow
def test_a_health_check_that_hangs_has_failed_and_is_killed(rig, tmp_path):
    rig.agent("n1", "--health-check", f"yes waiting & echo $! >>{tmp_path}/pids; wait", "--health-check-every", "1s")
    assert not until_node(rig, "n1", lambda node: "did not finish within 5s: " in node.health_fault).schedulable
    assert not is_alive(int(lines_of(tmp_path / "pids", 2)[0]))


@pytest.mark.slow
def test_commands_run_before_and_after_each_job_even_one_that_is_cancelled_or_outlives_its_agent(rig, tmp_path):
    log = tmp_path / "log"
    flags = (
        "--before-job",
        f"echo before $CAPSULE_NAME >>{log}",
        "--after-job",
        f"sleep 1; echo after $CAPSULE_NAME $CAPSULE_EXIT_CODE >>{log}",
    )
    agent = rig.agent("n1", *flags)
    rig.apply(work("service", "sleep", "600"))
    rig.orbit("run", "--name", "a", "--", "sh", "-c", f"echo job >>{log}; exit 3", code=3)
    rig.apply(work("b", "sleep", "600", cpu=8, restart=Restart.NEVER))
    rig.ready("b")
    assert log.read_text().splitlines() == ["before a-0", "job", "after a-0 3", "before b-0"]
    agent.kill()
    rig.agent("n1", *flags)
    rig.orbit("cancel", "b")
    assert lines_of(log, 5)[4:] == ["after b-0"]


def test_a_job_goes_elsewhere_if_the_command_before_it_fails(rig, tmp_path):
    rig.agent("bad", "--before-job", "echo no scratch disk; false")
    rig.apply(work("job", "sh", "-c", f"echo ran >>{tmp_path}/ran", restart=Restart.NEVER))
    assert (
        "--before-job command exited with code 1: no scratch disk"
        in until_node(rig, "bad", lambda node: node.health_fault).health_fault
    )
    rig.agent("good")
    assert (rig.finished("job").node, (tmp_path / "ran").read_text()) == ("good", "ran\n")


@pytest.mark.slow
def test_cordon_and_drain_take_several_nodes_and_a_reason(lab):
    at = "--constellation", lab.constellation("c", nodes=3).address

    def reasons():
        return [each["reason"] for each in lab.json("get", "nodes", *at) if each["cordoned"]]

    assert "no node typo, so no node was changed" in lab.orbit("cordon", "c-n0", "typo", *at, code=1).stderr
    assert reasons() == []
    lab.orbit("cordon", "c-n0", "c-n1", "--reason", "new disks", *at)
    lab.orbit("drain", "nodes", "c-n1", "c-n2", "--reason", "power", *at)
    assert reasons() == ["new disks", "power", "power"]
    lab.orbit("uncordon", "c-n0", "c-n1", "c-n2", *at)
    assert [each["reason"] for each in lab.json("get", "nodes", *at)] == [""] * 3


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["exits", pytest.param("is missing", marks=pytest.mark.slow)])
def test_a_sweep_with_one_retry_succeeds_although_one_of_two_nodes_fails_every_task(rig, tmp_path, monkeypatch, fault):
    for name, script in (("good", "sleep 0.2; echo attempt $CAPSULE_ATTEMPT"), ("bad", "echo broken; exit 1")):
        (folder := tmp_path / name).mkdir()
        if name == "good" or fault == "exits":
            (folder / "step").write_text(f"#!/bin/sh\n{script}\n")
            (folder / "step").chmod(0o755)
        with monkeypatch.context() as patch:
            patch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
            rig.agent(name, "--cpu", 2)
    rig.orbit("run", "--name", "sweep", "--array", "0-19", "--retries", 1, "--", "step")
    runs = rig.lab.json("history", "sweep", "--last", 0, *rig.at)
    assert sorted(int(each["slot"]) for each in runs if (each["state"], each["node"]) == ("Succeeded", "good")) == list(
        range(20)
    )
    moved = [each["slot"] for each in runs if each["node"] == "bad"]
    assert len(set(moved)) == len(moved) >= 3
    assert rig.orbit("logs", "sweep", "--capsule", moved[0]).stdout.endswith("attempt 2\n")
    assert (
        "failed at once here, and the same work runs on other nodes"
        in until_node(rig, "bad", lambda node: node.set_aside).set_aside
    )
    rig.orbit("uncordon", "bad")
    assert not nodes_of(rig)["bad"]["set_aside"]


@pytest.mark.slow
def test_a_broken_script_has_just_its_retries_and_takes_no_node_out(rig, tmp_path):
    rig.agent("n1", "--cpu", 2), rig.agent("n2", "--cpu", 2)
    index, script = rig.client.status().index, f"echo $CAPSULE_SLOT >>{tmp_path}/ran; exit 1"
    rig.orbit("run", "--array", "0-5", "--retries", 2, "--", "sh", "-c", script, code=1)
    assert sorted((tmp_path / "ran").read_text().split()) == sorted("012345" * 3)
    last = rig.client.status().index
    for commit in rig.client.watch(index):
        assert not any(getattr(each.record, "set_aside", "") for each in commit.events)
        if commit.index >= last:
            break


@pytest.mark.slow
def test_a_downtime_needs_no_client_and_outlasts_a_restart(rig, tmp_path):
    rig.agent()
    rig.apply(work("web", "sh", "-c", f"echo $$ >>{tmp_path}/web; exec sleep 600"))
    add = "downtime", "add", *rig.at, "--duration", "4s"
    assert "matches no node" in rig.lab.orbit(*add, "x", "--start", "now", "--node-selector", "a=b", code=1).stderr
    assert "has passed" in rig.lab.orbit(*add, "x", "--start", "2020-01-01", code=1).stderr
    assert "1 node" in rig.lab.orbit(*add, "power", "--start", "+12s", "--reason", "new UPS").stdout
    rig.orbit("run", "--time-limit", "1s", "--", "true")
    rig.orbit("run", "--detach", "--name", "long", "--", "true")
    (row,), (downtime,) = rig.lab.json("queue", *rig.at), rig.lab.json("downtime", "list", *rig.at)
    assert ("downtime power (new UPS)" in row["reason"], row["estimated_start"][:19]) == (True, downtime["end"][:19])
    rig.restart()
    until_node(rig, "n1", lambda node: node.downtime)
    wait_for(lambda: not is_alive(int(lines_of(tmp_path / "web", 1)[0])), "the service to be drained")
    assert rig.capsules("long")[0].pending
    rig.orbit("wait", "long")
    lines_of(tmp_path / "web", 2)
    assert rig.lab.json("downtime", "list", *rig.at) == []


@pytest.mark.slow
def test_work_that_is_sent_by_address_queues_through_an_outage(lab):
    rig = Rig(lab, "--fleet", (plane := lab.plane()).address)
    rig.agent().kill()
    until_node(rig, "n1", lambda node: not node.ready)
    rig.orbit("run", "--detach", "--name", "rebooting", "--", "true")
    lab.orbit("constellation", "maintain", "--reason", "upgrade", *rig.at)
    rig.orbit("run", "--detach", "--name", "maintained", "--", "true")
    rig.orbit("run", "--detach", "--cpu", 99, "--", "true", code=125)
    rig.agent()
    rig.orbit("wait", "rebooting", "maintained")
    assert lab.orbit("hint", "--cpu", 1, "--fleet", plane.address, code=None).returncode
    lab.orbit("constellation", "retire", *rig.at, code=None)
    rig.orbit("run", "--detach", "--", "true", code=125)


def test_a_job_has_as_many_cores_as_it_asked_for_and_a_temporary_folder_that_goes(rig, tmp_path):
    rig.agent()
    cores = str(len(os.sched_getaffinity(0)))
    assert [rig.orbit("run", "--cpu", cpu, "--", "nproc").stdout.strip() for cpu in (1, "500m", 8)] == [
        "1",
        cores,
        cores,
    ]
    folder = rig.orbit("run", "--", "sh", "-c", "mktemp -d && echo $TMPDIR").stdout.split()[1]
    assert (folder.startswith(str(tmp_path)), os.path.exists(folder)) == (True, False)  # noqa: PTH110


def test_cancel_says_what_it_did_and_did_not_cancel(rig):
    rig.apply(work("real", "true", restart=Restart.NEVER))
    result = rig.orbit("cancel", "real", "typo", code=1)
    assert ("default/real in lab cancelled" in result.stdout, "typo was not cancelled" in result.stderr) == (True, True)


@pytest.mark.slow
def test_accounting_groups_by_label_and_by_constellation(rig):
    rig.agent()
    for labels in (["--label", "grant=a"], ["--label", "grant=a"], ["--label", "grant=b"], []):
        rig.orbit("run", *labels, "--", "true")
    rows = rig.lab.json("accounting", "--by", "constellation,label:grant", *rig.at)
    assert [(each["constellation"], each["label:grant"], each["runs"]) for each in rows] == [
        ("lab", "", 1),
        ("lab", "a", 2),
        ("lab", "b", 1),
    ]
