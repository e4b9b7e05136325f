import os
import pty
import signal
import subprocess
import sys

import pytest

from orbit_api import Jobs, Kind, LimitRange, Mission, Module, Payload, Ref, Restart
from orbit_cli.demo.processes import ORBIT, wait_for
from orbit_cli.flags.times import time_limit_s
from tests.harness.lab import is_alive
from tests.harness.making import amounts, node, quota, work
from tests.harness.rig import Rig


def test_run_gives_the_output_and_the_code_with_the_plane_up_and_dead(lab):
    plane = lab.plane()
    planning = lab.constellation("a-plan", "--fleet", plane.address, cpu=100)
    Rig(lab, "--fleet", plane.address).agent()
    fleet = ("--fleet", plane.address)
    wait_for(lambda: sum(each["node_count"] for each in lab.json("get", "constellations", *fleet)) == 3, "reports")
    script = ("--cpu", "1", "--", "sh", "-c", "echo out; echo err >&2; exit 3")
    for is_up in (True, False):
        result = lab.orbit("run", *fleet, *script, code=3)
        assert (result.stdout, result.stderr.splitlines()[-1]) == ("out\n", "err")
        assert ("no hint" in result.stderr) != is_up
        name = lab.orbit("run", *fleet, "--detach", *script).stdout.strip()
        assert lab.orbit("logs", *fleet, "-f", name).stdout == "out\n"
        plane.kill()
    assert not lab.client(planning).snapshot(Kind.MISSION).missions


def test_variables_directory_and_the_commands_own_flags(rig, tmp_path):
    rig.agent()
    flags = ("-e", "A=1,2=3", "-e", "MINE", "--workdir", tmp_path)
    result = rig.orbit("run", *flags, "sh", "-c", 'echo "$A $MINE $PWD $0"', "--cpu", MINE="passed")
    assert result.stdout == f"1,2=3 passed {tmp_path} --cpu\n"


@pytest.mark.slow
def test_how_each_way_of_ending_exits(rig):
    rig.agent()
    hog = "import time; held = b'x' * (200 << 20); time.sleep(600)"
    for arguments, code, said in (
        (["no-such-command"], 127, "command not found: 'no-such-command'"),
        (["--time-limit", "500ms", "sleep", "600"], 124, "DeadlineExceeded"),
        (["--memory", "64Mi", sys.executable, "-c", hog], 137, "OOMKilled"),
        (["sh", "-c", "kill -SEGV $$"], 139, "-> lab"),
        (["--gpu", "1", "true"], 125, "would not fit even on empty nodes"),
        (["--name", "once", "true"], 0, "Mission default/once -> lab"),
        (["--name", "once", "false"], 125, "Mission default/once is already in lab"),
    ):
        assert said in rig.orbit("run", *arguments, code=code).stderr


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--memory", "400m"], "--memory: 400m is thousandths of a byte"),
        (["--cpu", "2", "--cpu-limit", "1"], "is above the limit"),
        (["-e", "NOT_SET_HERE"], "is not set here"),
        (["--workdir", "."], "must be a full path on the node"),
        (["--download", "*.txt"], "has a wildcard"),
        (["-e", "A=\udcff"], "not UTF-8"),
    ],
)
def test_bad_flags_are_refused(lab, flags, error):
    assert error in lab.orbit("run", "--constellation", "127.0.0.1:1", *flags, "true", code=125).stderr


def test_declared_nodes_are_not_used_for_commands(rig):
    rig.apply(node("declared"))
    assert "`orbit node run` has joined" in rig.orbit("run", "true", code=125).stderr


@pytest.mark.slow
def test_it_says_why_it_waits_for_quota_and_then_for_room(rig):
    rig.agent("n1", "--cpu", "2")
    rig.apply(quota(cpu=2), work("other-team", "sleep", "600", cpu=2, team="b"), work("own", "sleep", "600", cpu=2))
    assert "would exceed its quota" in rig.orbit("run", "--cpu", "3", "true", code=125).stderr
    assert "would exceed its quota" in rig.orbit("run", "--cpu", "1", "--now", "true", code=125).stderr
    run = rig.start("run", "--cpu", "1", "echo", "at last")
    assert run.stderr.readline().startswith("waiting for quota: team default would exceed")
    rig.client.delete(Ref(Kind.MISSION, "own"))
    assert any(line.startswith("waiting for room: 0 of 1 nodes fit") for line in run.stderr)
    rig.client.delete(Ref(Kind.MISSION, "other-team", "b"))
    assert (run.communicate(timeout=60)[0], run.returncode) == ("at last\n", 0)


@pytest.mark.slow
def test_ctrl_c_cancels_and_so_does_delete(rig):
    rig.agent()
    pids = []
    for code in (130, 125):
        run = rig.start("run", "--name", "x", "sh", "-c", "echo $$; exec sleep 600")
        pids.append(pid := int(run.stdout.readline()))
        run.send_signal(signal.SIGINT) if code == 130 else rig.orbit("delete", "mission", "x")
        assert run.wait(60) == code
        wait_for(lambda pid=pid: not is_alive(pid), "the command to stop")
    assert rig.orbit("logs", "x").stdout == f"{pids[0]}\n"  # The interrupted run's, which no one has deleted.
    rig.orbit("delete", "mission", "x")
    assert "there is no Mission" in rig.orbit("logs", "x", code=1).stderr


@pytest.mark.slow
def test_it_follows_through_a_restart_of_both_and_repeats_nothing(rig, tmp_path):
    agent, go = rig.agent(), tmp_path / "go"
    run = rig.start("run", "sh", "-c", f"echo before; until [ -e {go} ]; do sleep 0.05; done; echo after; exit 9")
    assert run.stdout.readline() == "before\n"
    rig.server.kill()
    agent.kill()
    go.touch()
    rig.restart()
    rig.agent()
    assert (run.communicate(timeout=60)[0], run.returncode) == ("after\n", 9)


@pytest.mark.slow
def test_logs_by_capsule_payload_and_tail_within_their_size(rig):
    rig.agent("n1", "--log-size", "64Ki")
    payloads = tuple(Payload(name=name, command=("sh", "-c", f"printf {name}$CAPSULE_SLOT")) for name in "ab")
    pair = Mission(name="pair", modules=(Module(replicas=2, payloads=payloads, restart=Restart.NEVER),))
    rig.apply(pair, work("chatty", "seq", 100_000, restart=Restart.NEVER), work("waiting", "true", cpu=99))
    rig.finished("pair"), rig.finished("chatty")
    assert rig.orbit("logs", "pair", "--payload", "b").stdout == "[pair-0] b0\n[pair-1] b1\n"
    assert rig.orbit("logs", "pair", "--payload", "a", "--capsule", "1", "-f").stdout == "a1"
    assert rig.orbit("logs", "chatty", "--tail", "2").stdout == "99999\n100000\n"
    cut = rig.orbit("logs", "chatty", code=1)
    assert (cut.stdout[:4], cut.stdout[-7:], 50_000 < len(cut.stdout) < 90_000) == ("1\n2\n", "100000\n", True)
    assert "only its start and end are kept" in cut.stderr
    assert "is Pending (0 of 1 nodes fit" in rig.orbit("logs", "waiting", code=1).stderr


def test_output_is_exact_in_a_pipe_and_harmless_on_a_terminal(rig, lab):
    rig.agent()
    rig.apply(work("odd", "printf", r"\033]0;title\007 \033[31mred\033[0m \377 é\n", restart=Restart.NEVER))
    rig.finished("odd")
    command = [*ORBIT, "logs", *rig.at, "odd"]
    assert (
        subprocess.check_output(command, env=lab.environment) == b"\x1b]0;title\x07 \x1b[31mred\x1b[0m \xff \xc3\xa9\n"
    )
    screen, terminal = pty.openpty()
    subprocess.run(command, env=lab.environment, stdout=terminal, check=True)
    assert os.read(screen, 1000).decode() == "\\x1b]0;title\\x07 \x1b[31mred\x1b[0m \\xff é\r\n"
    os.close(screen), os.close(terminal)


@pytest.mark.slow
def test_work_asks_for_one_cpu_unless_a_flag_or_a_limit_range_says_otherwise(rig):
    rig.agent("n1", "--cpu", "4")
    rig.apply(LimitRange(name="small", team="small", default_limits=amounts(cpu="250m")))
    rig.orbit("run", "-d", "--name", "sweep", "--array", "0-19", "sleep", "600")
    rig.orbit("run", "-d", "--name", "small", "--team", "small", "true")
    rig.orbit("run", "-d", "--name", "free", "--cpu", "0", "true")
    Jobs(rig.server.address).run(["true"], name="python")
    assert [rig.capsules(each)[0].requests.get("cpu", 0) for each in ("small", "free", "python")] == [250, 0, 1000]
    assert sum(each.holds_room for each in rig.capsules("sweep")) == 4


@pytest.mark.parametrize(("text", "seconds"), [("2-12", 216_000), ("1-0:30", 88_200), ("0:02:00", 120), ("120m", 7200)])
def test_a_time_limit_is_read_as_slurm_reads_it(text, seconds):
    assert time_limit_s(text) == seconds


def test_a_bare_number_is_no_time_limit(lab):
    assert "120s or 120m" in lab.orbit("run", "--time-limit", "120", "true", code=125).stderr
