"""Work, checkpoints, logs, results and history outlast what happens to a real Constellation and its agents."""

import hashlib
import os
import signal
import sys
import time
from contextlib import suppress
from datetime import datetime

import pytest

from constellation.files.names import upload_name
from constellation.files.store import FileStore, StoreFull
from orbit_api import Jobs, Kind, Reason, Restart, Upload
from orbit_api.model.transfers import FilePart
from orbit_api.net.channel import open_channel
from orbit_api.primitives.limits import ARCHIVE_BYTES, MIB
from orbit_api.v1 import capsules_pb2
from orbit_api.v1.capsules_pb2_grpc import CapsulesStub
from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.lab import unavailable
from tests.harness.making import node, task, work
from tests.harness.rig import Rig

RESUMING = "trap 'echo saved $CAPSULE_ATTEMPT >>ckpt; exit' TERM; echo attempt $CAPSULE_ATTEMPT: $(cat ckpt); "
RESUMING += "[ $CAPSULE_ATTEMPT = 3 ] || while :; do sleep 0.1; done"
WRONG_CLOCK = """
import pathlib, sys, time
real, offset = time.time, pathlib.Path(sys.argv.pop(1))
time.time = lambda: real() + float(offset.readlink().name)
import orbit_cli.__main__
"""


def logged(rig, name, text):
    wait_for(lambda: text in rig.orbit("logs", name, code=None).stdout, f"{name} to print {text}")


def on_a_small_disk(folder, megabytes):
    """Orbit, with a disk that only it and its children see at that folder."""
    if os.geteuid():
        unavailable("only root can mount a disk")
    folder.mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m small {folder} && exec "$@"'
    return "unshare", "--mount", "sh", "-c", script, "sh", *ORBIT


def test_with_no_flags_the_journal_is_in_the_users_state_directory(lab):
    def serve():
        return lab.serve("constellation", "serve", "--name", "lab", "--listen", "127.0.0.1:0")

    lab.client(server := serve()).apply([task("job")])
    server.kill()
    assert [each.key.name for each in lab.client(serve()).snapshot(Kind.MISSION).missions] == ["job"]
    assert (lab.directory / "user-state/orbit/constellations/lab/journal.sqlite").exists()


@pytest.mark.slow
def test_downloads_are_saved_at_every_stop_and_come_back_on_any_node_and_logs_has_every_attempt(rig):
    rig.agent()
    rig.orbit("run", "-d", "--name", "job", "--cpu", "8", "--download", "ckpt", "sh", "-c", RESUMING + "; true")
    logged(rig, "job", "attempt 1")
    rig.agent("n2")
    rig.apply(work("urgent", "sleep", "600", cpu=8, priority=9, node_name="n1"))
    logged(rig, "job", "attempt 2")
    rig.client.cancel("job"), rig.client.retry("job")
    rig.orbit("wait", "job")
    assert rig.orbit("logs", "job").stdout == "attempt 1:\nattempt 2: saved 1\nattempt 3: saved 1 saved 2\n"
    assert len(list(rig.lab.directory.glob("lab/files/results-*"))) == 1


def test_restarts_on_the_node_count_as_attempts(rig):
    rig.agent()
    assert rig.orbit("run", "--retries", "1", "sh", "-c", "echo $CAPSULE_ATTEMPT; false", code=1).stdout == "1\n2\n"


@pytest.mark.slow
def test_ctrl_c_keeps_the_log_and_the_files_and_the_name_can_be_used_again(rig, tmp_path):
    rig.agent()
    run = rig.start("run", "--name", "job", "--download", "ckpt", "sh", "-c", RESUMING)
    assert run.stdout.readline() == "attempt 1:\n"
    run.send_signal(signal.SIGINT)
    assert (run.wait(60), rig.finished("job").reason_code) == (130, Reason.CANCELLED)
    rig.orbit("cp", "job", tmp_path / "here")
    assert ((tmp_path / "here/ckpt").read_text(), rig.orbit("logs", "job").stdout) == ("saved 1\n", "attempt 1:\n")
    assert rig.orbit("run", "--name", "job", "echo", "again").stdout == "again\n"
    rig.lab.orbit("delete", "mission", "job", *rig.at)
    rig.orbit("cp", "job", tmp_path / "still")
    assert (tmp_path / "still/ckpt").read_text() == "saved 1\n"


def test_an_attempt_that_loses_its_checkpoint_leaves_the_last_good_one_to_the_next(rig):
    rig.agent()
    script = "case $CAPSULE_ATTEMPT in 1) echo good >ckpt;; 2) mv ckpt old;; 3) exec cat ckpt;; esac; exit 1"
    rig.orbit("run", "-d", "--name", "job", "--download", "ckpt", "sh", "-c", script)
    for _ in range(2):
        rig.finished("job"), rig.client.retry("job")
    rig.orbit("wait", "job")
    assert rig.orbit("logs", "job").stdout == "good\n"


@pytest.mark.slow
def test_a_job_that_ran_out_of_time_resumes_under_a_longer_limit(rig):
    rig.agent()
    script = "[ -e ckpt ] && sleep 1.5 && exit; touch ckpt; sleep 600"
    rig.orbit("run", "-d", "--name", "job", "--time-limit", "1s", "--download", "ckpt", "sh", "-c", script)
    rig.finished("job")
    rig.orbit("update", "job", "--time-limit", "1m")
    rig.client.retry("job")
    rig.orbit("wait", "job", "--timeout", "30s")


@pytest.mark.slow
def test_a_long_log_is_whole_and_outlasts_its_node(rig):
    agent = rig.agent()
    rig.orbit("run", "-d", "--name", "job", "seq", "3000000")
    rig.finished("job")
    agent.kill()
    assert rig.orbit("logs", "job").stdout.split() == list(map(str, range(1, 3_000_001)))


@pytest.mark.slow
def test_logs_and_results_are_found_by_name_after_their_mission_has_expired_until_they_are_deleted(lab, tmp_path):
    rig = Rig(lab, "--keep-finished", "500ms")
    agent = rig.agent()
    rig.orbit("run", "-d", "--name", "friday", "--download", "out", "sh", "-c", "echo said; echo made >out")
    wait_for(lambda: list(tmp_path.glob("lab/files/record-*")), "it to expire")
    agent.kill()
    rig.restart()
    rig.orbit("cp", "friday", tmp_path / "here")
    assert ((tmp_path / "here/out").read_text(), rig.orbit("logs", "friday").stdout) == ("made\n", "said\n")
    assert (Jobs(rig.server.address).get("friday").results(), rig.capsules("friday")) == (["said\n"], ())
    lab.orbit("delete", "mission", "friday", *rig.at)
    assert "there is no Mission" in rig.orbit("logs", "friday", code=1).stderr
    assert list(tmp_path.glob("lab/files/*")) == []


@pytest.mark.slow
@pytest.mark.parametrize("into_etcd", [False, True])
def test_a_backup_has_history_and_files_and_each_run_counts_once(rig, lab, tmp_path, start_etcd, into_etcd):
    agent, go = rig.agent(), tmp_path / "go"
    rig.apply(node("declared", 2000, pods=2000, labels={"declared": "yes"}))
    rig.apply(task("many", 0.5, replicas=1200, node_selector={"declared": "yes"}))
    wait_for(lambda: all(each.node for each in rig.capsules("many")), "all to be placed")
    rig.client.cancel("many")
    rig.orbit("run", "-d", "--name", "ended", "--download", "out", "sh", "-c", "echo said; echo made >out")
    rig.orbit("run", "-d", "--name", "spans", "sh", "-c", f"until [ -e {go} ]; do sleep 0.1; done")
    rig.finished("ended"), rig.ready("spans")
    wait_for(lambda: list(tmp_path.glob("lab/history/*")), "a segment of history")
    lab.orbit("constellation", "backup", tmp_path / "backup", *rig.at)
    go.touch()
    rig.finished("spans")
    journal = start_etcd(members=1).flag if into_etcd else ("--data-dir", tmp_path / "restored")
    lab.orbit("constellation", "restore", tmp_path / "backup", *journal)
    rig.restart(*journal)
    rig.finished("spans")
    agent.kill()
    rig.orbit("cp", "ended", tmp_path / "here")
    assert ((tmp_path / "here/out").read_text(), rig.orbit("logs", "ended").stdout) == ("made\n", "said\n")
    assert sum(each["runs"] for each in lab.json("accounting", *rig.at)) == 1202


@pytest.mark.slow
@pytest.mark.parametrize("wrong_by_s", [-3 * 3600, 3 * 3600])
@pytest.mark.parametrize("journal", [(), ("--no-journal",)])
def test_calendar_time_follows_a_clock_that_is_corrected_and_nothing_is_evicted(lab, tmp_path, wrong_by_s, journal):
    (offset := tmp_path / "offset").symlink_to(str(wrong_by_s))
    lab.program = (sys.executable, "-c", WRONG_CLOCK, str(offset))
    rig = Rig(lab, journal=journal)
    lab.program, go = ORBIT, tmp_path / "go"
    rig.agent()
    rig.orbit("run", "-d", "--name", "job", "sh", "-c", f"until [ -e {go} ]; do sleep 0.1; done")
    before = rig.ready("job")
    (tmp_path / "right").symlink_to("0")
    (tmp_path / "right").replace(offset)
    rig.server.await_event("the clock has jumped, and the Constellation follows it")
    assert rig.ready("job").run == before.run
    go.touch()
    rig.orbit("wait", "job")
    (run,) = lab.json("history", *rig.at)
    assert all(
        abs(datetime.fromisoformat(run[each]).timestamp() - time.time()) < 60 for each in ("started_at", "finished_at")
    )


@pytest.mark.slow
def test_results_that_would_fill_the_servers_disk_fail_only_their_job(lab, tmp_path):
    lab.program = on_a_small_disk(tmp_path / "lab", 40)
    rig = Rig(lab)
    lab.program, lab.working_dir = ORBIT, tmp_path
    rig.agent()
    large = "run", "--download", "out", "sh", "-c", "head -c 12000000 /dev/urandom >out"
    codes = [rig.orbit(*large, code=None).returncode for _ in range(4)]
    assert (codes[0], codes[-1]) == (0, 125)
    assert rig.orbit("run", "--download", "out", "sh", "-c", "echo small | tee out").stdout == "small\n"


@pytest.mark.slow
def test_a_job_that_fills_the_nodes_disk_fails_and_others_end_normally(rig, lab, tmp_path):
    lab.program, lab.working_dir = on_a_small_disk(disk := tmp_path / "disk", 64), tmp_path
    agent, go = rig.agent("n1", "--work-dir", disk, "--data-dir", disk / "data", "--stop-on-exit"), tmp_path / "go"
    try:
        script = f"until [ -e {go} ]; do echo waiting; sleep 0.1; done; echo done | tee out"
        other = rig.start("run", "--download", "out", "sh", "-c", script, cwd=tmp_path)
        assert other.stdout.readline() == "waiting\n"
        assert "disk was full" in rig.orbit("run", "sh", "-c", "cat /dev/zero >fill; sleep 600", code=137).stderr
        rig.orbit("run", "sh", "-c", "cat /dev/zero >fill", code=1)
        rig.orbit("run", "sh", "-c", f"touch {go}")
        assert (other.communicate(timeout=60)[0].split()[-1], other.returncode) == ("done", 0)

        rig.orbit("run", "sh", "-c", f"cat /dev/zero >{disk}/outside 2>/dev/null", code=1)
        wait_for(lambda: rig.client.snapshot(Kind.NODE).nodes[0].taints, "the node to be short of disk")
        rig.apply(work("waits", "true", restart=Restart.NEVER))
        assert rig.capsules("waits")[0].pending
        os.unlink(f"/proc/{agent.process.pid}/root{disk}/outside")  # noqa: PTH108
        assert rig.finished("waits").state == "Succeeded"
    finally:
        agent.stop()


def test_pages_of_a_mapped_file_do_not_count_as_memory(rig, tmp_path):
    with (tmp_path / "data").open("wb") as file:
        file.truncate(300 * MIB)
    program = "import mmap, sys, time; f = open(sys.argv[1]); m = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)\n"
    rig.agent()
    rig.orbit(
        "run", "--memory", "200Mi", sys.executable, "-c", program + "m.find(b'x'); time.sleep(1)", tmp_path / "data"
    )


def test_no_team_uses_up_the_store_by_what_it_says_it_will_send_or_by_what_it_sends(lab, write):
    rig = Rig(lab, "--files-size", "20Gi")
    with open_channel(rig.server.address) as channel:
        for digit in "01234":
            part = capsules_pb2.FilePart(digest=f"sha256:{digit * 64}", size=ARCHIVE_BYTES, data=b"x")
            CapsulesStub(channel).Upload(capsules_pb2.UploadRequest(team="b", part=part))
    with Upload(write("project/data", bytes(MIB)).parent) as upload:
        assert rig.client.capsules.upload(upload, team="a") == upload.size

    store = FileStore(lab.directory / "store", 10 * MIB, 3600)

    def fits(team, number):
        data = bytes([number]) * MIB
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        with suppress(StoreFull):
            return store.write(upload_name(team, digest), FilePart(digest=digest, size=MIB, data=data))

    assert [sum(bool(fits(team, n)) for n in range(10)) for team in "ba"] == [8, 1]


def test_downloads_that_the_store_has_no_room_for_stay_on_the_node_and_history_says_so(lab, tmp_path):
    rig = Rig(lab, "--files-size", "1Mi")
    rig.agent()
    script = "head -c 2000000 /dev/zero >ckpt; echo saved; sleep 600"
    rig.orbit("run", "-d", "--name", "job", "--download", "ckpt", "sh", "-c", script)
    logged(rig, "job", "saved")
    rig.orbit("drain", "n1", "--deadline", "1ms")
    assert "its downloads stay on the node" in rig.orbit("history").stdout
    rig.orbit("cp", "job", tmp_path / "here")
    assert (tmp_path / "here/ckpt").stat().st_size == 2_000_000


def test_deleting_a_mission_leaves_the_files_of_an_expired_one_of_that_name(lab, tmp_path):
    rig = Rig(lab, "--keep-finished", "500ms")
    rig.agent()
    rig.orbit("run", "--name", "job", "echo", "first")
    wait_for(lambda: list(tmp_path.glob("lab/files/record-*")), "it to expire")
    rig.orbit("run", "-d", "--name", "job", "sleep", "600")
    lab.orbit("delete", "mission", "job", *rig.at)
    wait_for(lambda: not rig.capsules("job"), "it to stop")
    assert rig.orbit("logs", "job").stdout == "first\n"
