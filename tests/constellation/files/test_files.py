"""Uploads, results and output, through a real Constellation and agents."""

import random
import signal
import subprocess

import pytest

from orbit_api import Kind, Ref, Restart, TransferFailed, Upload
from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.lab import is_alive
from tests.harness.making import work
from tests.harness.rig import Rig

pytestmark = pytest.mark.slow


@pytest.fixture
def project(write, lab):
    lab.working_dir = lab.directory
    return write("project/data", random.Random(0).randbytes(5 << 20)).parent


def stored(rig, kind):
    return list((rig.lab.directory / "lab" / "files").glob(f"{kind}-*"))


def test_a_folder_is_sent_once_for_each_team_and_outlasts_a_restart(rig, project, write):
    with Upload(project) as upload:
        assert [rig.client.capsules.upload(upload, team=team) for team in ("ml", "ml", "web")] == [
            upload.size,
            0,
            upload.size,
        ]
    rig.restart()
    rig.agent()
    sweep = "{kind: Mission, name: sweep, team: ml, modules: [{replicas: 20,"
    sweep += " restart: Never, payloads: [{command: [test, -s, data]}]}]}"
    rig.orbit("submit", "-f", write("sweep.yaml", sweep), "--upload", project)
    rig.until("sweep", lambda each: each.state == "Succeeded")
    assert (len(stored(rig, "upload")), len(list((rig.lab.directory / "agents/n1/cache").iterdir()))) == (2, 1)
    rig.apply(work("other", "true", upload=upload.digest, restart=Restart.NEVER))
    assert "UploadError: its upload is not in the Constellation" in rig.finished("other").reason


def test_an_upload_goes_on_where_it_stopped_and_a_damaged_one_is_not_kept(rig, project):
    def stop_at_the_second(offset):
        if offset:
            raise KeyboardInterrupt

    with Upload(project, stop_at_the_second) as upload:
        with pytest.raises(KeyboardInterrupt):
            rig.client.capsules.upload(upload)
        upload.on_part = lambda _: None
        assert 0 < rig.client.capsules.upload(upload) < upload.size
        upload.digest = "sha256:" + "0" * 64
        with pytest.raises(TransferFailed, match="damaged"):
            rig.client.capsules.upload(upload)
    assert len(stored(rig, "upload")) == 1


def test_results_outlast_their_node_and_a_restart_and_go_with_their_mission(rig, project, tmp_path):
    agent = rig.agent()
    script = "mkdir out; mv data out/; echo late >other; exit 3"
    rig.orbit("run", "-d", "--name", "job", "--upload", project, "--download", "out", "sh", "-c", script)
    assert rig.finished("job").execution.exit_code == 3
    rig.orbit("cp", "job:other", "here/")
    assert "it has no 'absent'" in rig.orbit("cp", "job:absent", code=1).stderr
    agent.kill()
    rig.restart()
    rig.orbit("cp", "job", "here")
    rig.orbit("cp", "job:out/data", "renamed")
    assert (tmp_path / "here/other").read_text() == "late\n"
    assert (
        (tmp_path / "here/out/data").read_bytes()
        == (tmp_path / "renamed").read_bytes()
        == (project / "data").read_bytes()
    )
    rig.client.delete(Ref(Kind.MISSION, "job"))
    wait_for(lambda: not stored(rig, "results"), "the results to go")


def test_a_download_writes_through_no_link_and_one_that_is_missing_is_an_error(rig, project, tmp_path):
    rig.agent()
    (tmp_path / "out").symlink_to(project)
    assert "is a link" in rig.orbit("run", "--download", "out", "sh", "-c", "mkdir out; touch out/new", code=125).stderr
    assert not (project / "new").exists()
    assert "left no 'model'" in rig.orbit("run", "--download", "model", "true", code=125).stderr
    assert "left no 'model'" in rig.orbit("run", "--download", "model", "false", code=1).stderr
    for path in ("../up", "/etc"):
        assert "within the working directory" in rig.orbit("run", "--download", path, "true", code=125).stderr


def test_a_full_store_fails_only_the_job_that_does_not_fit_and_unused_files_expire(lab, project):
    rig = Rig(lab, "--files-size", "8Mi", "--keep-files", "2s")
    rig.agent()
    rig.orbit("run", "-d", "--name", "keeps", "--upload", project, "sleep", "1000")
    assert "--files-size" in rig.orbit("run", "--upload", project, "--team", "other", "true", code=125).stderr
    too_much = rig.orbit("run", "--upload", project, "--download", "data", "true", code=125).stderr
    assert "DownloadError" in too_much
    rig.orbit("run", "--name", "small", "--download", "small", "touch", "small")
    wait_for(lambda: not stored(rig, "results"), "the results to expire")
    assert (len(stored(rig, "upload")), rig.ready("keeps").execution.restarts) == (1, 0)
    for each in rig.client.snapshot(Kind.MISSION).missions:
        rig.client.delete(Ref.to(each.mission))
    wait_for(lambda: not stored(rig, "upload"), "the upload to expire")


def test_a_node_that_cannot_write_an_upload_fails_that_job_and_no_other(rig, lab, project):
    lab.program = ("prlimit", f"--fsize={1 << 20}", *ORBIT)
    rig.agent()
    rig.apply(work("other", "sleep", "1000"))
    assert "UploadError: File too large on the node" in rig.orbit("run", "--upload", project, "true", code=125).stderr
    assert rig.ready("other").execution.restarts == 0
    assert list((lab.directory / "agents/n1/cache").iterdir()) == []


def stopped_reader(rig, tmp_path, megabytes):
    """What `orbit run` prints and exits with, when it is stopped until the job has written all and ended."""
    script = f"echo first; until [ -e {tmp_path}/go ]; do sleep 0.05; done; seq 9999999 | head -c {megabytes}000000"
    reader = rig.start("run", "--name", "job", "sh", "-c", script)
    assert reader.stdout.readline() == "first\n"
    reader.send_signal(signal.SIGSTOP)
    (tmp_path / "go").touch()
    rig.finished("job")
    reader.send_signal(signal.SIGCONT)
    return *reader.communicate(timeout=120), reader.returncode


def test_a_stopped_reader_stalls_no_job_and_misses_no_byte(rig, tmp_path):
    rig.agent("n1", "--log-size", "1Mi")
    output, _, code = stopped_reader(rig, tmp_path, 30)
    assert code == 0
    assert output == subprocess.check_output("seq 9999999 | head -c 30000000", shell=True, text=True)


def test_output_that_is_lost_past_the_spool_shows_in_the_exit_code(rig, tmp_path):
    rig.agent("n1", "--log-size", "1Mi", "--spool-size", "2Mi")
    output, errors, code = stopped_reader(rig, tmp_path, 10)
    assert (code, "some of its output was lost; it exited with code 0" in errors) == (125, True)
    assert 2 << 20 <= len(output) < 5 << 20


def test_logs_follow_hundreds_of_capsules_and_those_that_come_later(rig):
    rig.agent("n1", "--capacity", "pods=300")
    rig.apply(
        work("sweep", "sh", "-c", "echo a; sleep 3; echo b", replicas=280, completions=300, restart=Restart.NEVER)
    )
    lines = rig.orbit("logs", "-f", "sweep").stdout.splitlines()
    assert sorted(lines) == sorted(f"[sweep-{n}] {each}" for n in range(300) for each in "ab")


def test_input_goes_on_through_a_restart_and_a_job_that_moves_is_not_given_half_of_it(rig, lab):
    rig.agent()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    cat = lab.adopt(subprocess.Popen([*ORBIT, "run", *rig.at, "-i", "cat"], env=lab.environment, bufsize=0, **streams))
    for line in (b"before\n", b"after\n"):
        cat.stdin.write(line)
        assert cat.stdout.readline() == line
        rig.restart()
    rig.agent("n2")
    rig.client.drain("n1", evict_jobs=True)
    assert (cat.wait(60), b"cannot be read a second time" in cat.stderr.read()) == (125, True)
    assert [each.stop_reason_code for each in rig.client.snapshot(Kind.MISSION).missions] == ["Cancelled"]


def test_a_session_ends_with_its_client_and_needs_a_capsule_that_runs(rig, tmp_path):
    rig.agent()
    rig.apply(work("web", "sleep", "1000"), work("done", "true", restart=Restart.NEVER), work("waits", "true", cpu=99))
    rig.finished("done")
    for name, state in (("done", "Succeeded"), ("waits", "Pending")):
        assert f"it is {state}" in rig.orbit("exec", name, "true", code=125).stderr
    client = rig.start("exec", "web", "--", "sh", "-c", "echo $$; exec sleep 1000")
    pid = int(client.stdout.readline())
    client.send_signal(signal.SIGINT)
    assert client.wait(30) == 130
    wait_for(lambda: not is_alive(pid) and not list(tmp_path.glob("agents/n1/runs/*/sessions/*")), "the session to end")
    assert rig.ready("web").execution.restarts == 0


def test_an_image_beside_a_command_waits_unless_an_agent_is_told_to_ignore_images(rig):
    rig.agent()
    pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, "
    pod += "spec: {restartPolicy: Never, containers: [{name: c, image: x, command: [echo], args: [hi]}]}}"
    rig.orbit("apply", "-f", "-", stdin=pod)
    assert [(each.state, each.reason_code) for each in rig.capsules("p")] == [("Pending", "NoImageAgent")]
    rig.agent("n2", "--ignore-images")
    assert "runs no images" in rig.orbit("run", "--image", "x", "echo", "hi", code=125).stderr
    assert "warning: the image 'x' is not used" in rig.finished("p").reason
    assert rig.orbit("logs", "p").stdout == "hi\n"
