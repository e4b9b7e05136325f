"""How a real agent runs Payloads."""

import resource
import signal
import socket
import sys
import time

import pytest

from orbit_api import CapsuleState, Kind, Labels, Mission, Module, Payload, Probe, Ref, Restart
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import is_alive
from tests.harness.making import amounts, mission, work
from tests.harness.rig import lines_of

HOLD = "import sys, time; held = b'x' * (int(sys.argv[1]) << 20); print('holding', flush=True); time.sleep(600)"


def shell(name, script, **fields):
    return Payload(name=name, command=("sh", "-c", script), **fields)


@pytest.mark.slow
def test_a_payload_gets_its_own_environment_directory_and_gpus_and_no_shell(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTS_SECRET", "1")
    rig.agent("n1", "--gpu-ids", "4,6,7")
    job = {"restart": Restart.NEVER}
    rig.apply(work("first", "sleep", "600", gpu=1))
    rig.apply(
        work("env", "env", gpu=2, payload={"env": Labels(GREETING="a b")}, **job),
        work("none", "printenv", "CUDA_VISIBLE_DEVICES", **job),
        work("pwd", "pwd", payload={"working_dir": str(tmp_path)}, **job),
        work("echo", "echo", "$HOME; *", **job),
    )
    said = {name: rig.finished(name) and rig.orbit("logs", name).stdout for name in ("env", "none", "pwd", "echo")}
    variables = dict(line.split("=", 1) for line in said.pop("env").splitlines())
    assert (variables["GREETING"], variables["CUDA_VISIBLE_DEVICES"]) == ("a b", "6,7")
    assert {name for name in variables if not name.startswith(("CAPSULE_", "CUDA_", "JOB_"))} == {
        "PATH",
        "TMPDIR",
        "HOME",
        "LANG",
        "GREETING",
    }
    assert said == {"none": "\n", "pwd": f"{tmp_path}\n", "echo": "$HOME; *\n"}


def test_what_cannot_start_fails_with_the_reason(rig, write):
    rig.agent()
    job = {"restart": Restart.ON_FAILURE}
    rig.apply(
        work("missing", "no-such-command", **job),
        work("plain", write("notes.txt", "text"), **job),
        work("lost", "true", payload={"working_dir": "/no/such/folder"}, **job),
        work("service", "no-such-command"),
    )
    ends = {name: rig.finished(name) for name in ("missing", "plain", "lost")}
    assert {each.state for each in ends.values()} == {CapsuleState.FAILED}
    assert (ends["missing"].reason, ends["missing"].execution.exit_code) == (
        "StartError: command not found: 'no-such-command'",
        127,
    )
    assert "permission denied" in ends["plain"].reason
    assert "working directory '/no/such/folder'" in ends["lost"].reason
    rig.until("service", lambda each: "command not found" in each.reason and each.execution.restarts)


def test_init_payloads_go_in_order_and_a_sidecar_outlasts_the_job(rig, tmp_path):
    rig.agent()
    story = tmp_path / "story"
    sidecar = f"trap 'echo sidecar stops >>{story}; exit' TERM; echo sidecar >>{story}; while :; do sleep 0.05; done"
    module = Module(
        restart=Restart.NEVER,
        init_payloads=(
            shell("one", f"sleep 0.3; echo one >>{story}"),
            shell("beside", sidecar, sidecar=True),
            shell("two", f"until grep -q sidecar {story}; do sleep 0.05; done; echo two >>{story}"),
        ),
        payloads=(shell("main", f"echo main >>{story}"),),
    )
    broken = Module(restart=Restart.NEVER, init_payloads=(shell("init", "exit 4"),), payloads=module.payloads)
    rig.apply(Mission(name="job", modules=(module,)), Mission(name="broken", modules=(broken,)))
    assert rig.finished("job").state is CapsuleState.SUCCEEDED
    assert rig.finished("broken").reason == "Error: Payload init exited with code 4"
    assert story.read_text().splitlines() == ["one", "sidecar", "two", "main", "sidecar stops"]


@pytest.mark.slow
def test_restarts_back_off_and_a_job_gives_up_or_succeeds(rig, tmp_path):
    rig.agent()
    starts, mark = tmp_path / "starts", tmp_path / "mark"
    rig.apply(
        work("hopeless", "sh", "-c", f"date +%s.%N >>{starts}; exit 7", restart=Restart.ON_FAILURE, max_restarts=2),
        work("second-try", "sh", "-c", f"test -e {mark} || {{ touch {mark}; exit 1; }}", restart=Restart.ON_FAILURE),
        work("service", "true"),
    )
    hopeless, second = rig.finished("hopeless").execution, rig.finished("second-try").execution
    assert [(each.exit_code, each.restarts) for each in (hopeless, second)] == [(7, 2), (0, 1)]
    first_s, second_s, third_s = map(float, starts.read_text().split())
    assert second_s - first_s >= 1
    assert third_s - second_s >= 2
    rig.until("service", lambda each: "CrashLoopBackOff" in each.reason and not each.execution.ready)
    assert "cpu" not in rig.client.status().used


def test_each_kind_of_probe_decides_readiness(rig, tmp_path):
    rig.agent()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    mark, quick = tmp_path / "mark", {"period_s": 0.1, "failures": 2}
    probes = {
        "command": Probe(command=("test", "-e", str(mark)), **quick),
        "http": Probe(port=port, path="/mark", **quick),
        "tcp": Probe(port=port, **quick),
        "hung": Probe(command=("sleep", "600"), timeout_s=0.1, **quick),
    }
    rig.apply(*(work(name, "sleep", "600", payload={"readiness": probe}) for name, probe in probes.items()))

    def are_ready(*names):
        for name in probes:
            rig.until(
                name,
                lambda each: each.state is CapsuleState.RUNNING and each.execution.ready == (each.mission in names),
            )

    are_ready()
    rig.apply(work("server", sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path, port))
    are_ready("tcp")
    mark.touch()
    are_ready("tcp", "http", "command")
    mark.unlink()
    are_ready("tcp")


def test_deleting_a_mission_leaves_no_process_however_it_hides(rig, tmp_path):
    rig.agent()
    pids, heard = tmp_path / "pids", tmp_path / "heard"
    stubborn = f"trap '' TERM; echo \\$\\$ >>{pids}; exec sleep 600"
    script = f"""
        sleep 600 & echo $! >>{pids}
        (setsid env -i sh -c "{stubborn}" &)
        trap 'echo TERM >>{heard}' TERM; echo $$ >>{pids}
        while :; do sleep 0.05; done
    """
    rig.apply(work("tree", "sh", "-c", script, grace_s=1))
    started = list(map(int, lines_of(pids, 3)))
    assert all(map(is_alive, started))
    rig.client.delete(Ref(Kind.MISSION, "tree"))
    wait_for(lambda: not any(map(is_alive, started)), "all to be killed")
    assert heard.read_text() == "TERM\n"
    wait_for(lambda: not [*tmp_path.glob("orbit-*"), *tmp_path.glob("agents/n1/*/*")], "its folders to go")


def test_a_memory_hog_is_killed_at_its_limit_while_its_neighbours_live(rig):
    rig.agent()
    limited = {"payload": {"limits": amounts(memory="120Mi")}}
    shares = HOLD.replace("print(", "import os; os.fork(); os.fork(); print(")
    rig.apply(
        work("neighbour", sys.executable, "-c", HOLD, 40, **limited),
        work("sharing", sys.executable, "-c", shares, 50, **limited),
        work("hog", "sh", "-c", f'{sys.executable} -c "{HOLD}" 200; sleep 600', restart=Restart.NEVER, **limited),
        work("service", sys.executable, "-c", HOLD, 200, limits={"memory": "120Mi"}),
    )
    hog = rig.finished("hog")
    assert (hog.reason, hog.execution.exit_code) == ("OOMKilled: it went over the memory limit of 120Mi", 137)
    assert "OOMKilled" in rig.until("service", lambda each: each.execution.oom_kills >= 2).reason
    for name in ("neighbour", "sharing"):
        execution = rig.ready(name).execution
        assert (execution.restarts, execution.oom_kills) == (0, 0)
        assert 40 << 20 < execution.usage.memory_bytes < 120 << 20


@pytest.mark.slow
def test_under_pressure_best_effort_goes_first_and_the_node_takes_no_more(rig):
    rig.agent("n1", "--memory", "400Mi")
    rig.apply(
        work("guaranteed", sys.executable, "-c", HOLD, 100, limits={"cpu": 1, "memory": "150Mi"}),
        work("best-effort", sys.executable, "-c", HOLD, 80),
    )
    for name in ("guaranteed", "best-effort"):
        rig.until(name, lambda each: each.execution.usage and each.execution.usage.memory_bytes > 80 << 20)
    rig.apply(work("burstable", sys.executable, "-c", HOLD, 130, memory="10Mi"))
    wait_for(lambda: "Evicted" in rig.capsules("best-effort")[0].reason, "an eviction")
    wait_for(lambda: "tainted" in rig.capsules("best-effort")[0].reason, "the taint")
    assert any("waiting for room" in line for line in rig.start("run", "true").stderr)
    assert [rig.ready(name).execution.restarts for name in ("guaranteed", "burstable")] == [0, 0]


@pytest.mark.slow
def test_top_counts_children_even_short_lived_ones(rig, lab):
    rig.agent()
    spin = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"
    rig.apply(work("busy", "sh", "-c", f"while :; do sh -c '{spin}'; done", cpu="500m"), work("idle", "sleep", "600"))

    def listed():
        rows = lab.json("top", *rig.at)
        return len(rows) == 2 and rows[0]["cpu_usage_milli"] > 200 and rows

    busy, idle = wait_for(listed, "usage")
    assert (busy["name"], busy["requests"], idle["cpu_usage_milli"] < 50) == ("busy-0", {"cpu": "500m"}, True)
    assert lab.json("top", "nodes", *rig.at)[0]["memory_usage_bytes"] > 0
    assert "CPU is not capped" in rig.orbit("describe", "node", "n1").stdout


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        (["--memory", "4GB"], "--memory: '4GB' is not a quantity; did you mean 4Gi?"),
        (["--memory", "50Mi"], "is less than the 100Mi that is reserved"),
        (["--gpu", "1", "--gpu-ids", "0,1"], "--gpu-ids: names 2 devices"),
        (["--taint", "a:Never"], "--taint: 'Never' is not one of"),
        (["--user", "no-such-user"], "--user: there is no user"),
        (["--work-dir", "/no/such/folder"], "--work-dir: /no/such/folder is not a folder"),
    ],
)
def test_bad_flags_are_refused_before_anything_is_made(lab, tmp_path, flags, error):
    assert error in lab.orbit("node", "run", "--data-dir", tmp_path / "data", *flags, code=1).stderr
    assert not (tmp_path / "data").exists()


def test_a_restart_leaves_no_stray_behind(rig, tmp_path):
    rig.agent()
    pids = tmp_path / "pids"
    rig.apply(work("leaky", "sh", "-c", f"setsid env -i sleep 600 & echo $! >>{pids}; sleep 0.2"))
    assert not is_alive(int(lines_of(pids, 2)[0]))


def test_a_memory_limit_holds_during_the_grace_period(rig, tmp_path):
    rig.agent()
    pids = tmp_path / "pids"
    script = f"trap 'exec {sys.executable} -c \"$0\" 200' TERM; echo $$ >{pids}; while :; do sleep 0.05; done"
    rig.apply(work("late", "sh", "-c", script, HOLD, limits={"memory": "64Mi"}, grace_s=600))
    (pid,) = lines_of(pids, 1)
    rig.client.delete(Ref(Kind.MISSION, "late"))
    wait_for(lambda: not is_alive(int(pid)), "the watchdog")


@pytest.mark.slow
def test_a_verdict_waits_out_a_disk_that_cannot_be_written_and_deleting_the_job_frees_it(rig, lab, tmp_path):
    rig.agent()
    pids, go = tmp_path / "pids", tmp_path / "go"
    rig.apply(
        work("job", "sh", "-c", f"echo $$ >>{pids}; until [ -e {go} ]; do sleep 0.05; done", restart=Restart.ON_FAILURE)
    )
    rig.ready("job")
    (run,) = lab.live_runs()
    keeper = int(run.pid.read_text())
    allowed = resource.prlimit(keeper, resource.RLIMIT_FSIZE)
    resource.prlimit(keeper, resource.RLIMIT_FSIZE, (0, allowed[1]))
    go.touch()
    wait_for(lambda: not is_alive(int(lines_of(pids, 1)[0])), "the job to end")
    time.sleep(1.5)
    assert run.tell()
    resource.prlimit(keeper, resource.RLIMIT_FSIZE, allowed)
    assert (rig.finished("job").state, len(lines_of(pids, 1))) == (CapsuleState.SUCCEEDED, 1)
    rig.orbit("delete", "mission", "job")
    wait_for(lambda: not run.path.exists(), "its folder to go")


def test_capsules_get_only_the_gpus_that_the_agent_itself_may_see(rig, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    rig.agent("n1", "--gpu", "2")
    assert rig.orbit("run", "--gpu", "2", "printenv", "CUDA_VISIBLE_DEVICES").stdout == "2,3\n"
    assert "allows 2" in rig.lab.orbit("node", "run", *rig.at, "--gpu", "3", CUDA_VISIBLE_DEVICES="2,3", code=1).stderr


def test_a_payload_starts_with_no_signal_ignored_or_blocked(rig):
    deafened = (
        "import os, signal, sys;"
        "[signal.signal(each, signal.SIG_IGN) for each in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)];"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1]);"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    rig.lab.program = (sys.executable, "-c", deafened, *rig.lab.program)
    rig.agent()
    said = rig.orbit("run", "--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout
    usable = sum(1 << number - 1 for number in signal.valid_signals())  # The C library keeps two for itself.
    assert [int(line.split()[1], 16) & usable for line in said.splitlines()] == [0, 0]


def test_a_payload_starts_though_its_empty_cgroup_was_removed_meanwhile(rig, tmp_path):
    (root := tmp_path / "cgroup").mkdir()
    (root / "cgroup.controllers").write_text("cpu memory")
    rig.agent("n1", "--cgroup-root", root)
    as_systemd_does = shell("init", f"rm -r {root}/capsule-*/payload-1")
    main = shell("main", "true", limits=amounts(memory="64Mi"))
    rig.apply(mission("job", None, init_payloads=(as_systemd_does,), payloads=(main,), restart=Restart.NEVER))
    assert rig.finished("job").execution.exit_code == 0
    assert next(root.glob("capsule-*/payload-1/memory.max")).read_text() == str(64 << 20)
