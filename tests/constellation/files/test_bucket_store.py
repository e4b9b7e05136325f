"""A Constellation whose files are in a real bucket."""

import os
import shutil
import time

import pytest

from constellation.files.bucket_store import BucketStore
from constellation.files.names import RESULTS, name_for
from orbit_api.net.bucket import Bucket, parse_store
from orbit_cli.demo.processes import wait_for
from tests.constellation.agent.test_outages import until_exists
from tests.constellation.server.test_standby import Pair
from tests.faults.workload import patiently
from tests.harness.making import key
from tests.harness.rig import Rig
from tests.harness.web import free_port

COUNT = "cat greeting; echo run >>count; [ $(wc -l <count) = 2 ]"


@pytest.fixture
def store(s3, monkeypatch):
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    return s3.new_store()


def test_uploads_results_and_logs_outlast_a_takeover_with_no_shared_disk_and_no_old_node(
    s3, store, lab, etcd, write, tmp_path
):
    write("code/greeting", "hello\n")
    write("code/large", os.urandom(9 << 20))
    pair = Pair(lab, etcd, "--files-store", store, "--collect-every", "300ms")
    agent = pair.agent()
    pair.orbit(
        "run", "-d", "--name", "train", "--upload", tmp_path / "code", "--download", "count", "--", "sh", "-c", COUNT
    )
    pair.orbit("wait", "train", code=1)
    pair.orbit("delete", "node", "n1")
    agent.kill()
    pair.server.kill()
    shutil.rmtree(tmp_path / "user-state/orbit/files")
    patiently(lambda: pair.client.status())

    assert pair.orbit("logs", "train").stdout == "hello\n"
    lab.agent("n2", pair.standby)
    pair.orbit("retry", "train")
    pair.orbit("wait", "train", "--timeout", "60s")
    pair.orbit("cp", "train", tmp_path / "back")
    assert (tmp_path / "back/count").read_text() == "run\nrun\n"
    pair.orbit("delete", "mission", "train")
    wait_for(lambda: all("/upload-" in each for each in s3.names_in(store)), "its files to go")


def test_files_from_before_the_bucket_move_into_it_and_a_backup_has_them(s3, store, lab, tmp_path):
    rig = Rig(lab)
    rig.agent()
    rig.orbit("run", "-d", "--name", "early", "--download", "out", "--", "sh", "-c", "echo kept | tee out")
    rig.orbit("wait", "early")
    rig.restart(*rig.journal, "--files-store", store)
    rig.orbit("cp", "early", tmp_path / "first")
    assert not list((lab.directory / "lab/files").glob("*-*"))
    (tmp_path / "backup").write_bytes(rig.client.backup())
    lab.orbit("constellation", "restore", tmp_path / "backup", "--data-dir", tmp_path / "restored")
    assert (
        len(list((tmp_path / "restored/files").glob("*-*")))
        == len([e for e in s3.names_in(store) if "." not in e])
        == 3
    )
    assert (tmp_path / "first/out").read_text() == "kept\n"


def test_a_bucket_that_hangs_stops_no_work_and_loses_no_results(s3, store, lab, tmp_path):
    rig = Rig(lab, "--files-store", store)
    rig.agent()
    script = f"{until_exists(tmp_path / 'go')}; echo late >out"
    rig.orbit("run", "-d", "--name", "slow", "--download", "out", "--", "sh", "-c", script)
    with s3.frozen():
        (tmp_path / "go").touch()
        rig.until("slow", lambda each: each.reason_code == "SendingResults")
        rig.orbit("run", "-d", "--name", "next", "--", "touch", tmp_path / "ran")
        wait_for((tmp_path / "ran").exists, "other work to run")
    rig.orbit("wait", "slow", "next", "--timeout", "60s")
    rig.orbit("cp", "slow", tmp_path / "back")
    assert (tmp_path / "back/out").read_text() == "late\n"


def test_a_file_is_kept_from_its_last_use_by_any_process(s3, store, tmp_path):
    first, second = (BucketStore(Bucket(store), tmp_path / each, None, keep_s=3) for each in "ab")
    used, unused = (name_for(RESULTS, key("m"), each) for each in "12")
    for name in (used, unused):
        first.put(name, b"x")
    time.sleep(3.5)
    assert first.read(used, 0).data == b"x"
    assert second.expired() == [unused]
    assert second.read(used, 0).data == b"x"


def test_a_store_that_cannot_be_used_is_named_at_the_start(s3, store, lab, tmp_path):
    serve = (
        "constellation",
        "serve",
        "--name",
        "lab",
        "--listen",
        "127.0.0.1:0",
        "--data-dir",
        tmp_path / "d",
        "--files-store",
    )
    assert "NoSuchBucket" in lab.orbit(*serve, "s3://absent", code=1).stderr
    assert (
        "Could not connect"
        in lab.orbit(*serve, store, code=1, AWS_ENDPOINT_URL=f"http://127.0.0.1:{free_port()}").stderr
    )
    assert "s3://BUCKET/PREFIX" in lab.orbit(*serve, "/data", code=1).stderr


@pytest.mark.parametrize("typed", ["s3://b1/a/b", " s3://b1/a/b/ ", "S3://b1//a/b//"])
def test_a_store_is_the_same_however_it_is_typed(typed):
    assert parse_store(typed) == "s3://b1/a/b"
