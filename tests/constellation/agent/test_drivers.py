"""What every driver must do. Each test runs once as plain processes, and once in containers."""

import os
import pty
import select
import subprocess
import termios
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from orbit_api import CapsuleState, EnvSource, Labels, Mission, Module, Mount, Payload, Probe, Ref, Restart, Secret
from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.making import amounts


class Site:
    """A Constellation with one agent, which runs everything with one driver."""

    def __init__(self, rig, registry=None):
        self.rig = rig
        self.image = registry.push("base") if registry else ""
        self.agent_flags = ("--images", "--insecure-registry", registry.address) if registry else ()
        self.flags = ("--image", self.image) if registry else ()
        self.agent = rig.agent("n1", *self.agent_flags)

    def run(self, *arguments, script, **settings):
        return self.rig.orbit("run", *self.flags, *arguments, "--", "sh", "-c", script, **settings)

    def payload(self, script, **fields):
        return Payload(image=self.image, command=("sh", "-c", script), **fields)

    def start(self, name, *payloads, **fields):
        self.rig.apply(mission := Mission(name=name, modules=(Module(payloads=payloads, **fields),)))
        return mission

    def log(self, name):
        return b"".join(each.data for each in self.rig.client.read_log(self.rig.capsules(name)[0]).pieces).decode()

    def logged(self, name, text):
        return wait_for(lambda: self.rig.capsules(name)[0].node and text in (log := self.log(name)) and log, text)


@pytest.fixture(params=["process", pytest.param("image", marks=pytest.mark.slow)])
def site(request, rig):
    return Site(rig, request.getfixturevalue("registry") if request.param == "image" else None)


def sleepers(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


def test_streams_variables_and_exit_codes(site):
    result = site.run(
        "-e", "A=b c", script='echo "$A $CAPSULE_SLOT $JOB_COMPLETION_INDEX"; cat; echo e >/dev/stderr; exit 3', code=3
    )
    assert (result.stdout, result.stderr.splitlines()[-1]) == ("b c 0 0\n", "e")
    missing = site.rig.orbit("run", *site.flags, "--", "no-such-program", code=127)
    assert "command not found" in missing.stderr
    site.rig.orbit("run", *site.flags, "--", "/tmp", code=126)


@pytest.mark.slow
def test_limits_on_time_and_memory(site):
    site.run("--time-limit", "1s", script="exec sleep 1000", code=124)
    hungry = "x=0123456789; while :; do x=$x$x; sleep 0.05; done"
    assert "OOMKilled" in site.run("--memory", "32Mi", "--time-limit", "30s", script=hungry, code=137).stderr


def test_a_service_is_probed_restarted_and_stopped_with_all_that_it_started(site):
    seconds = f"9{os.getpid()}.{len(site.image)}"
    script = "cd $CAPSULE_HOME; [ -e once ] || { touch once; exit 1; }; "
    script += f"(setsid sleep {seconds} &); touch up; while :; do sleep 0.1; done"
    probe = Probe(command=("sh", "-c", "test -e $CAPSULE_HOME/up"), period_s=0.2, timeout_s=10)
    mission = site.start("web", site.payload(script, readiness=probe))
    assert site.rig.ready("web").execution.restarts == 1
    wait_for(lambda: sleepers(seconds), "the daemon")
    site.rig.client.delete(Ref.to(mission))
    wait_for(lambda: not sleepers(seconds) and not site.rig.lab.live_runs(), "everything to stop", 15)


def test_payloads_share_the_scratch_folder(site):
    first = site.payload("echo hello >$CAPSULE_HOME/note", name="first")
    site.start("job", site.payload("cat $CAPSULE_HOME/note"), init_payloads=(first,), restart=Restart.NEVER)
    assert (site.rig.finished("job").state, site.log("job")) == (CapsuleState.SUCCEEDED, "hello\n")


@pytest.mark.slow
def test_work_outlives_its_agent_and_can_be_entered_afterwards(site):
    site.start(
        "job", site.payload("until [ -e $CAPSULE_HOME/go ]; do sleep 0.1; done; echo done"), restart=Restart.NEVER
    )
    site.rig.ready("job")
    site.agent.kill()
    site.rig.agent("n1", *site.agent_flags)
    site.rig.orbit("exec", "job", "--", "sh", "-c", "(sleep 1; touch $CAPSULE_HOME/go) >/dev/null 2>&1 &")
    assert (site.rig.finished("job").execution.restarts, site.log("job")) == (0, "done\n")


def test_a_folder_goes_there_and_results_come_back(site, write, tmp_path):
    write("project/run.sh", "mkdir out; cat link >out/copy; ln -s copy out/alias; chmod 700 out/copy; ls -A").chmod(
        0o755
    )
    write("project/data/in", "text")
    write("project/.gitignore", "*.big\n")
    write("project/data.big", "left out")
    (tmp_path / "project/link").symlink_to("data/in")
    site.rig.lab.working_dir = tmp_path
    result = site.run(
        "--upload", "project", "--download", "out", "--name", "job", script="sh ./run.sh && test -x run.sh"
    )
    assert set(result.stdout.split()) == {".gitignore", "data", "link", "out", "run.sh"}
    assert ((tmp_path / "out/alias").read_text(), (tmp_path / "out/copy").stat().st_mode & 0o777) == ("text", 0o700)
    site.rig.orbit("cp", "job:data/in", "fetched")
    assert (tmp_path / "fetched").read_text() == "text"


@pytest.mark.slow
def test_standard_input_arrives_whole_however_slowly_it_is_read(site):
    lines = "".join(f"{number}\n" for number in range(400_000))
    assert site.run("-i", script="sleep 3; cat", stdin=lines).stdout == lines
    assert site.run("-it", script="cat >/dev/null; echo ended", stdin="no line end").stdout.endswith("ended\n")


@pytest.mark.slow
def test_a_session_has_the_capsules_files_variables_and_memory_limit(site):
    site.start(
        "web",
        site.payload("echo here >$CAPSULE_HOME/f; exec sleep 1000", env=Labels(A="b"), limits=amounts(memory="32Mi")),
    )
    site.rig.ready("web")
    result = site.rig.orbit(
        "exec", "-i", "web", "--", "sh", "-c", "cat $CAPSULE_HOME/f -; echo $A >&2; exit 4", stdin="in", code=4
    )
    assert (result.stdout, result.stderr) == ("here\nin", "b\n")
    site.rig.orbit("exec", "web", "--", "no-such-program", code=127)
    site.rig.orbit("exec", "web", "--", "sh", "-c", "x=0123456789; while :; do x=$x$x; sleep 0.05; done", code=137)


class Screen:
    """The command on a terminal of its own."""

    def __init__(self, rig, verb, *arguments):
        self.master, self.slave = pty.openpty()
        termios.tcsetwinsize(self.master, (31, 97))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = rig.lab.adopt(
            subprocess.Popen([*ORBIT, verb, *rig.at, *arguments], env=rig.lab.environment, **streams)
        )
        self.shown = b""

    def type(self, keys, until):
        os.write(self.master, keys.encode())
        give_up_s = time.monotonic() + 30
        while until.encode() not in self.shown:
            assert select.select([self.master], [], [], max(give_up_s - time.monotonic(), 0))[0], self.shown
            self.shown += os.read(self.master, 4096)
        self.shown = self.shown.partition(until.encode())[2]

    @property
    def is_raw(self):
        return not termios.tcgetattr(self.slave)[3] & termios.ICANON


@pytest.mark.parametrize("verb", ["run", "exec"])
def test_a_terminal_has_its_size_and_takes_control_keys(site, verb):
    if verb == "exec":
        site.start("web", site.payload("exec sleep 1000"))
        site.rig.ready("web")
    screen = Screen(site.rig, verb, "-it", *(site.flags if verb == "run" else ["web"]), "--", "sh")
    wait_for(lambda: screen.is_raw, "the terminal to be raw")
    screen.type("stty size\r", until="31 97")
    termios.tcsetwinsize(screen.master, (40, 120))
    screen.type("until stty size | grep 12[0]; do sleep 0.1; done\r", until="40 120")
    screen.type("sh -c 'echo $((6*7)); exec sleep 1000'\r", until="42")
    screen.type("\x03", until="^C")
    screen.type("echo $((6*8)); exit 5\r", until="48")
    assert (screen.process.wait(30), screen.is_raw) == (5, False)
    os.close(screen.master)
    os.close(screen.slave)


def test_secrets_are_variables_and_files_that_never_touch_the_nodes_disk(site, tmp_path):
    site.rig.apply(Secret(name="db", data={"user": "ann", "password": "opensesame"}))
    payload = site.payload(
        'echo $DB_user $(echo "$KEY" | wc -c) $0; cat $CAPSULE_HOME/keys/* | wc -c; exec sleep 1000',
        env_from=(EnvSource(secret="db", name="DB_"), EnvSource(secret="db", key="password", name="KEY")),
        mounts=(Mount(secret="db", path="keys"),),
    )
    site.start("web", replace(payload, args=("$(DB_user)!",)))
    assert site.logged("web", "13") == "ann 11 ann!\n13\n"
    files = [
        Path(top, each)
        for folder in (*tmp_path.glob("orbit-*"), tmp_path / "agents")
        for top, _, names in os.walk(folder)
        for each in names
    ]
    assert [
        each for each in files if not each.is_symlink() and each.is_file() and b"opensesame" in each.read_bytes()
    ] == []


def test_a_file_from_a_secret_is_in_the_working_directory_and_is_no_result(site, write, tmp_path):
    site.rig.apply(Secret(name="tls", data={"key": "theirs"}))
    assert site.run("--secret-file", "conf/key=tls/key", script="cat conf/key").stdout == "theirs"
    own, site.rig.lab.working_dir = write("conf/key", "mine"), tmp_path
    site.run("--secret-file", "conf/key=tls/key", "--download", "conf", script="cat conf/key >conf/out")
    assert (own.read_text(), (tmp_path / "conf/out").read_text()) == ("mine", "theirs")


def test_ctrl_c_on_a_terminal_ends_a_program_with_no_handler(site):
    screen = Screen(site.rig, "run", "-it", *site.flags, "--", "sleep", "1000")
    wait_for(lambda: screen.is_raw, "the terminal to be raw")
    site.rig.until("", lambda each: each.execution.ready)
    screen.type("\x03", until="^C")
    assert screen.process.wait(30) in (130, 137)


def test_without_cgroups_a_job_is_kept_to_the_cores_that_it_asked_for(site):
    assert site.run("--cpu", "1", script="nproc").stdout == "1\n"
