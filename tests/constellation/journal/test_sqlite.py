import asyncio
import random
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from unittest.mock import AsyncMock

import pytest

from constellation.journal.errors import JournalError
from constellation.journal.image import Image
from constellation.journal.sqlite import SqliteJournal
from constellation.server.group_commit import GroupCommit
from constellation.server.publisher import Publisher
from constellation.server.rpc.constellation import ConstellationService
from constellation.server.runtime import Runtime
from constellation.server.sealing import Keyring
from orbit_api import Effect, Kind, Proposal, Ref, Secret
from orbit_api.net.callers import Caller
from orbit_api.reporting.inventory import Identity
from orbit_api.v1 import constellation_pb2 as pb
from orbit_cli.demo.processes import wait_for
from tests.harness.making import Bench, OpenCluster, all_capsules, mission, node


@pytest.fixture
def stored(tmp_path):
    with closing(SqliteJournal(tmp_path, "c")) as journal:
        bench = Bench(ledger=journal.load())
        bench.ledger.follow(lambda changes: journal.append(changes.entries))
        bench.put_all(node("z"), node("a"))
        bench.put(mission("web"), request_id="r1")
    return tmp_path


def test_a_restart_keeps_the_id_the_order_of_nodes_and_request_ids_and_raises_the_epoch(stored):
    with closing(SqliteJournal(stored, "c")) as second:
        ledger = second.load()
    with closing(SqliteJournal(stored, "c")) as third:
        assert (third.head, third.epoch) == (second.head, 3)
    assert list(ledger.state.nodes) == ["z", "a"]
    assert OpenCluster(ledger).apply([Proposal(mission("web"), request_id="r1")])[0].effect is Effect.CREATED


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "is empty, damaged or not an Orbit journal"),
        (lambda path: path.write_bytes(b"x" * 5000), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "malformed|damaged"),
        (run_sql("PRAGMA user_version = 4"), "has format 4, and this Orbit reads up to 3"),
        (
            run_sql("UPDATE images SET data = substr(data, 1, 40) || x'00' || substr(data, 42) WHERE position = 3"),
            "is damaged",
        ),
        (run_sql("DELETE FROM images WHERE position = 1"), "the write before 2 is missing"),
        (run_sql("DELETE FROM images WHERE position = 2"), "the write before 3 is missing"),
        (run_sql("DELETE FROM images WHERE position > 3"), "its last write is missing"),
        (run_sql("UPDATE head SET name = 'other'"), "belongs to Constellation other"),
    ],
)
def test_a_journal_that_cannot_be_trusted_is_refused(stored, damage, message):
    damage(stored / "journal.sqlite")
    with pytest.raises(JournalError, match=message):
        SqliteJournal(stored, "c").load()


class SlowDisk:
    is_shared = has_upkeep = False

    def __init__(self):
        self.may_finish = threading.Event()
        self.writes = []

    def append(self, entries):
        assert self.may_finish.wait(30)
        self.writes.append(len(entries))


async def test_nothing_leaves_before_it_is_durable_and_waiting_commits_share_a_write():
    cluster, disk, identity = OpenCluster(), SlowDisk(), Identity(name="c")
    writer = GroupCommit(cluster, disk)
    runtime, anyone = Runtime(cluster, writer, time.time), Caller()
    nothing = AsyncMock(**{"each_file.return_value": [], "segments.return_value": []})
    service = ConstellationService(runtime, None, lambda: identity, 50, Keyring(), nothing, nothing)
    writing = asyncio.create_task(writer.run())

    def add(name):
        return service.Apply(pb.ApplyRequest(proposals=[{"node": {"name": name}}]), anyone)

    answers = [asyncio.ensure_future(add("first"))]
    await asyncio.sleep(0.01)
    answers += map(
        asyncio.ensure_future,
        (
            add("second"),
            add("third"),
            add("first"),
            service.Drain(pb.DrainRequest(node="unknown"), anyone),
            service.GetStatus(pb.GetStatusRequest(), anyone),
            anext(service.Snapshot(pb.SnapshotRequest(), anyone)),
            anext(service.Watch(pb.WatchRequest(), anyone)),
            anext(service.Backup(pb.BackupRequest(), anyone)),
            Publisher(cluster, runtime.durable, lambda: identity, [], None, 1, 50).latest(),
        ),
    )
    early, _ = await asyncio.wait(answers, timeout=0.2)
    disk.may_finish.set()
    await asyncio.gather(*answers)
    writing.cancel()
    assert (early, disk.writes) == (set(), [1, 2])


async def test_after_a_long_step_the_scheduler_waits_for_the_journal(monkeypatch):
    cluster, disk, steps = OpenCluster(), SlowDisk(), []

    def step(_now_s):
        steps.append(list(disk.writes))
        cluster.apply([Proposal(node(f"n{len(steps)}"))])
        time.sleep(0.1)
        return len(steps) < 2

    monkeypatch.setattr(cluster, "step", step)
    runtime = Runtime(cluster, writer := GroupCommit(cluster, disk), time.time)
    tasks = [asyncio.create_task(each) for each in (writer.run(), runtime.run_scheduler())]
    await asyncio.sleep(0.3)
    disk.may_finish.set()
    await runtime.scheduled()
    for task in tasks:
        task.cancel()
    assert steps == [[], [1]]


def test_a_lost_file_or_log_is_never_a_silent_step_back(tmp_path):
    with closing(SqliteJournal(tmp_path / "live", "c")) as journal:
        bench = Bench(ledger=journal.load())
        bench.ledger.follow(lambda changes: journal.append(changes.entries))
        bench.put_all(node("a"), node("b"))
        for lost in ("journal.sqlite", "journal.sqlite-wal"):
            shutil.copytree(tmp_path / "live", tmp_path / lost, ignore=shutil.ignore_patterns(lost, "*-shm"))
    with pytest.raises(JournalError, match="is missing, and had reached index 2"):
        SqliteJournal(tmp_path / "journal.sqlite", "c")
    with pytest.raises(JournalError, match="ends at index 0, and had reached 2"):
        SqliteJournal(tmp_path / "journal.sqlite-wal", "c")


def test_one_write_of_thousands_of_rows_keeps_their_values_and_order(tmp_path):
    with closing(SqliteJournal(tmp_path, "c")) as journal:
        bench, entries = Bench(ledger=journal.load()), []
        bench.follow(lambda changes: entries.extend(changes.entries))
        bench.put_all(node("n", 100), *(mission(f"m{n}") for n in range(2501)))
        journal.append(entries)
        entries.clear()
        for number in range(0, 2501, 2):
            bench.delete(Ref(Kind.MISSION, f"m{number}"))
        bench.put_all(*(mission(f"m{n}", 2) for n in range(0, 2501, 6)))
        journal.append(entries)
        assert journal.load().records() == bench.ledger.records()


def test_a_large_write_needs_no_temporary_file(lab, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    before = scratch.stat().st_mtime_ns  # SQLite unlinks such a file at once, which only the folder's time shows.
    lab.program = ("env", f"SQLITE_TMPDIR={scratch}", *lab.program)
    client = lab.client(lab.constellation("c", "--data-dir", tmp_path / "c"))
    for cpu in (100, 200):
        client.apply([mission("big", cpu, replicas=10_000)])
    client.delete(Ref(Kind.MISSION, "big"))
    assert scratch.stat().st_mtime_ns == before


def images_in(directory):
    with closing(sqlite3.connect(directory / "journal.sqlite")) as db:
        return [Image.from_bytes(data, "disk") for (data,) in db.execute("SELECT data FROM images ORDER BY position")]


@pytest.mark.parametrize("seed", range(3))
def test_the_journal_stays_short_and_holds_the_ledger_at_every_stage_of_compaction(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("constellation.journal.growth._LEAST_BYTES", 20_000)
    monkeypatch.setattr("constellation.journal.image._PART_BYTES", 50)
    rng, lengths = random.Random(seed), []
    with closing(SqliteJournal(tmp_path, "c")) as journal:
        bench = Bench(ledger=journal.load())
        bench.ledger.follow(lambda changes: journal.append(changes.entries))
        bench.put(node("n", cpu=20))
        for _ in range(120):
            name = f"m{rng.randrange(12)}"
            bench.put(mission(name, replicas=rng.randrange(9))) if rng.random() < 0.7 else bench.delete(
                Ref(Kind.MISSION, name)
            )
            bench.settle()
            whole, *changes = images_in(tmp_path)
            for each in changes:
                whole.add(each)
            assert set(all_capsules(whole.load("disk").state)) == set(all_capsules(bench.state))
            lengths.append(len(changes))
    assert 10 < max(lengths) < 40


def test_writes_go_on_while_a_compaction_is_encoded_until_the_next_one_is_due(tmp_path, monkeypatch):
    monkeypatch.setattr("constellation.journal.growth._LEAST_BYTES", 20_000)
    begun, may_end, parts = threading.Event(), threading.Event(), Image.parts

    def slowly(whole):
        begun.set()
        assert may_end.wait(30)
        yield from whole

    with closing(SqliteJournal(tmp_path, "c")) as journal:
        monkeypatch.setattr(Image, "parts", lambda image: slowly(parts(image)) if image.whole else parts(image))
        bench = Bench(ledger=journal.load())
        bench.ledger.follow(lambda changes: journal.append(changes.entries))
        for number in range(25):
            bench.put(node(f"n{number}"))
        assert begun.wait(30)
        assert len(images_in(tmp_path)) == 26
        threading.Timer(0.2, may_end.set).start()
        for number in range(25, 40):
            bench.put(node(f"n{number}"))
        assert len(images_in(tmp_path)) < 26
    with closing(SqliteJournal(tmp_path, "c")) as journal:
        assert len(journal.load().state.nodes) == 40


def test_records_that_compress_well_do_not_pile_up_once_they_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr("constellation.journal.growth._LEAST_DELETED", 100)
    with closing(SqliteJournal(tmp_path, "c")) as journal:
        bench = Bench(ledger=journal.load(), keeps_history=False)
        bench.ledger.follow(lambda changes: journal.append(changes.entries))
        bench.put(node("n", cpu=100))
        for _ in range(12):
            bench.put(mission("m", replicas=60))
            bench.delete(Ref(Kind.MISSION, "m"))
    assert sum(len(keys) for image in images_in(tmp_path) for keys in image.deleted.values()) < 300


def test_the_old_value_of_a_secret_leaves_the_journal(tmp_path):
    with closing(SqliteJournal(tmp_path, "c")) as journal:
        bench = Bench(ledger=journal.load())
        bench.ledger.follow(lambda changes: journal.append(changes.entries))
        bench.put_all(Secret(name="changed", data={"key": "old"}), Secret(name="deleted", data={"key": "old"}))
        bench.put(Secret(name="changed", data={"key": "new"}))
        bench.delete(Ref(Kind.SECRET, "deleted"))
        bench.put_all(*(node(f"n{number}") for number in range(3)))
    assert [each.data["key"] for image in images_in(tmp_path) for each in image.tables[Secret].values()] == [b"new"]


def test_a_quiet_server_with_a_large_ledger_wipes_a_deleted_secret_from_its_files(lab, tmp_path):
    client = lab.client(lab.constellation("c", "--data-dir", tmp_path / "c", nodes=0))
    client.apply(mission(f"{random.Random(number).random()}") for number in range(12_000))
    client.apply([Secret(name="gone", data={"key": "value"})])
    with closing(sqlite3.connect(tmp_path / "c/journal.sqlite")) as db:
        stored = [
            data for (data,) in db.execute("SELECT data FROM images") if Image.from_bytes(data, "").tables[Secret]
        ]
    client.delete(Ref(Kind.SECRET, "gone"))

    def is_wiped():
        return not any(stored[0][-60:] in each.read_bytes() for each in tmp_path.glob("c/journal.sqlite*"))

    wait_for(is_wiped, "its image to be wiped")
