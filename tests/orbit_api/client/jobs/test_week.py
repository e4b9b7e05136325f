"""A week of batch work on two real agents, with the Constellation killed along the way."""

import csv
import io
import json
import re
import signal
import sys
from collections import Counter

import pytest

from orbit_api import Kind
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import ROOT, is_alive, program
from tests.harness.rig import lines_of

MEET = """
import os, socket, time
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
place = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
if rank == 0:
    with socket.create_server(place) as server:
        print("heard", sorted(int(server.accept()[0].recv(9)) for _ in range(size - 1)))
for _ in range(600 if rank else 0):
    try:
        socket.create_connection(place).sendall(b"%d" % rank)
        break
    except OSError:
        time.sleep(0.05)
"""


@pytest.mark.slow
def test_a_week(rig, lab, tmp_path):
    rig.agent("n1", "--cpu", 4, "--gpu", 2), rig.agent("n2", "--cpu", 4, "--gpu", 2)
    ran, mended, go = (tmp_path / name for name in ("ran", "mended", "go"))

    def run(name, script, *flags, code=0):
        """Each run notes its name, and for how long it ran if it ends of itself."""
        noted = f'at=$(date +%s.%N); ({script}); code=$?; echo "$CAPSULE_NAME $at $(date +%s.%N)" >> {ran}; exit $code'
        return rig.orbit("run", "--name", name, *flags, "sh", "-c", noted, code=code)

    def mission(name):
        return lab.json("get", "missions", name, *rig.at)[0]

    # An array with three failures. The Constellation dies while its first four tasks run, and they end unseen.
    task = f"until [ -e {go} ]; do sleep 0.05; done; sleep 0.2; echo task $JOB_COMPLETION_INDEX; "
    task += f"[ -e {mended} -o $((JOB_COMPLETION_INDEX % 10)) != 7 ]"
    run("sweep", task, "-d", "--array", "0-29%4", "--cpu", 1, "--gpu", 0.5, "--memory", "512Mi", "--label", "study=lr")
    run("too-soon", "true", "-d", "--after", "sweep")
    run("tidy", "true", "-d", "--after-any", "sweep")
    wait_for(lambda: mission("sweep")["ready"] == 4, "four tasks to run")
    assert (mission("sweep")["pending"], mission("tidy")["state"]) == (26, "Pending")
    waiting = rig.start("wait", "sweep")
    assert rig.orbit("wait", "sweep", "--timeout", "1s", code=124).stdout == ""
    rig.server.kill()
    go.touch()
    lines_of(ran, 4)
    rig.restart()
    assert "3 of 30 tasks did not succeed: 7,17,27" in waiting.communicate(timeout=90)[0]
    assert waiting.returncode == 1
    rig.orbit("wait", "tidy")
    assert "DependencyNeverSatisfied" in rig.orbit("wait", "too-soon", code=1).stdout

    # A retry of just those, with a chain behind it.
    mended.touch(), go.unlink()
    rig.orbit("retry", "sweep")
    run("merge", f"[ $(grep -c sweep {ran}) = 33 ]", "-d", "--after", "sweep", "--cpu", 2)
    run("report", f"grep merge {ran}", "-d", "--after", "merge")
    rig.restart()
    go.touch()
    rig.orbit("wait", "sweep", "merge", "report")
    assert rig.orbit("logs", "sweep", "--task", 17).stdout == "task 17\n" * 2  # Both attempts.

    # A gang that meets, and one with a dead rank.
    (tmp_path / "meet.py").write_text(MEET)
    met = run("meets", f"{sys.executable} {tmp_path}/meet.py", "--replicas", 4, "--cpu", 2)
    assert met.stdout == "[rank 0] heard [1, 2, 3]\n"
    assert {each.node for each in rig.capsules("meets")} == {"n1", "n2"}
    dying = f"echo $$ >> {tmp_path}/pids; [ $RANK = 1 ] && sleep 1 && exit 42; sleep 600"
    assert "rank 1: Error" in run("dies", dying, "--replicas", 3, "--cpu", 2, code=42).stderr
    wait_for(lambda: not any(is_alive(int(pid)) for pid in lines_of(tmp_path / "pids", 3)), "the other ranks to stop")

    # A cancel keeps the log, through a restart too. So does Ctrl-C.
    run("mistake", "echo so far; sleep 600", "-d", "--gpu", 1, "--label", "study=lr")
    wait_for(lambda: rig.orbit("logs", "mistake", code=None).stdout, "its output")
    assert rig.orbit("cancel", "--label", "study=lr").stdout == "Mission default/mistake in lab cancelled\n"
    interrupted = rig.start("run", "--name", "typo", "sh", "-c", "echo here; sleep 600")
    interrupted.stdout.readline()
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.wait(60) == 130
    rig.restart()
    assert rig.orbit("logs", "mistake", "-f").stdout == "so far\n"
    assert [each["name"] for each in lab.json("get", "missions", "--state", "cancelled", *rig.at)] == [
        "mistake",
        "typo",
    ]

    # History and accounting agree with what ran, once every Mission is gone.
    for each in rig.client.snapshot(Kind.MISSION).missions:
        rig.orbit("delete", "mission", each.mission.name)
    rig.restart()
    history = lab.json("history", *rig.at)
    noted = [line.split() for line in ran.read_text().splitlines()]
    own_ends = [each for each in history if each["exit_code"] is not None]
    assert Counter(each["name"] for each in own_ends) == Counter(name for name, _, _ in noted)
    failed = {(each["name"], each["exit_code"]) for each in history if each["state"] == "Failed"}
    assert failed == {("sweep-7", 1), ("sweep-17", 1), ("sweep-27", 1), ("dies-1", 42), ("too-soon", None)}
    assert {e["name"] for e in history if e["state"] == "Cancelled"} == {"dies-0", "dies-2", "mistake-0", "typo-0"}
    for name in {name for name, _, _ in noted}:
        measured_s = sum(float(end) - float(began) for each, began, end in noted if each == name)
        assert measured_s <= sum(each["run_s"] for each in own_ends if each["name"] == name) < measured_s + 3
    assert all(each["peak_memory_bytes"] for each in history if each["name"] in ("sweep-0", "mistake-0"))
    (total,) = lab.json("accounting", *rig.at)
    for hours, amount in (("cpu_hours", "cpu"), ("gpu_hours", "gpu"), ("memory_gib_hours", "memory_gib")):
        assert 0 < total[hours] == pytest.approx(sum(each[amount] * each["run_s"] for each in history) / 3600)
    (row,) = csv.DictReader(io.StringIO(rig.orbit("accounting", "-o", "csv").stdout))
    assert (row["team"], float(row["gpu_hours"])) == ("default", total["gpu_hours"])


@pytest.mark.slow
def test_torch_adds_up_across_two_agents(rig):
    rig.agent("n1", "--cpu", 2), rig.agent("n2", "--cpu", 2)
    flags = ("--name", "sum", "--replicas", 2, "--cpu", 2, "--upload", ROOT / "examples/distributed")
    result = rig.orbit("run", *flags, program("python-with-torch"), "all_reduce.py")
    assert sorted(result.stdout.splitlines()) == [f"[rank {rank}] the sum over 2 ranks is 3" for rank in (0, 1)]
    assert {each.node for each in rig.capsules("sum")} == {"n1", "n2"}


@pytest.mark.slow
def test_a_schedule_and_a_cron_job_run_once_in_their_minute_through_restarts(rig, lab, tmp_path, write):
    rig.agent()
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "command": ["sh", "-c", "echo $CAPSULE_NAME"]}]}
    spec = {"schedule": "* * * * *", "timeZone": "Asia/Kathmandu", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    manifest = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "k8s"}, "spec": spec}
    rig.orbit("apply", "-f", write("cron.json", json.dumps(manifest)))
    assert rig.orbit("run", "--name", "own", "--schedule", "* * * * *", "true").stdout == "own\n"
    wait_for(lambda: {e["mission"][:3] for e in lab.json("history", *rig.at)} == {"k8s", "own"}, "a run of each", 90)
    rig.restart()
    assert re.fullmatch(r"k8s-\d{8}-\d{4}-0\n", rig.orbit("logs", "k8s", "-f").stdout)
    for each in lab.json("get", "missions", "--state", "succeeded", *rig.at):
        rig.orbit("delete", "mission", each["name"])
    rig.restart()
    rig.orbit("run", "true")
    assert set(Counter(each["mission"] for each in lab.json("history", *rig.at)).values()) == {1}
