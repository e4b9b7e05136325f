"""What every journal must do, run on SQLite and on etcd."""

import random
import threading
from contextlib import contextmanager

import pytest

from constellation.journal.backups import Backup
from constellation.journal.errors import Deposed, JournalError
from constellation.journal.etcd import journal as etcd_journal
from constellation.journal.etcd.client import delete, put
from constellation.journal.etcd.journal import EtcdJournal
from constellation.journal.image import Image
from constellation.journal.opening import restored
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Kind, Labels, Ref
from tests.constellation.core.test_invariants import operate
from tests.harness.invariants import stored_part
from tests.harness.making import Bench, mission, node, work


@pytest.fixture(autouse=True)
def long_lease(monkeypatch):
    """No server is there to renew it."""
    monkeypatch.setattr("constellation.journal.etcd.election.LEASE_S", 600)


@pytest.fixture(params=["sqlite", pytest.param("etcd", marks=pytest.mark.slow)])
def opened(request, tmp_path):
    """`with opened() as journal` is one process's time as the writer."""
    etcd = request.getfixturevalue("etcd") if request.param == "etcd" else None

    @contextmanager
    def opened(name="c", restoring=None):
        journal = EtcdJournal(etcd.client, name, "") if etcd else SqliteJournal(tmp_path / name, name, restoring)
        try:
            assert not etcd or journal.try_to_lead(restoring)
            yield journal
        finally:
            journal.election.resign() if etcd else journal.close()

    return opened


def bench_on(journal):
    bench, entries = Bench(ledger=journal.load()), []
    bench.follow(lambda changes: entries.extend(changes.entries))
    bench.flush = lambda: (journal.append(entries), entries.clear())
    return bench


def same(ledger, other):
    orders = [[*each.state.nodes, *each.state.missions] for each in (ledger, other)]
    held = [(stored_part(each), list(each.receipts)) for each in (ledger, other)]
    return held[0] == held[1] and orders[0] == orders[1]


def test_each_writer_gets_back_what_the_last_one_left_with_the_same_id_and_a_higher_epoch(opened):
    rng, bench, heads, epochs = random.Random(7), Bench(), set(), []
    for _ in range(8):
        with opened() as journal:
            assert same(journal.load(), bench.ledger)
            heads.add(journal.head), epochs.append(journal.epoch)
            bench = bench_on(journal)
            for _ in range(25):
                operate(bench, rng)
                if rng.random() < 0.5:
                    bench.flush()
            bench.flush()
    assert (len(heads), epochs) == (1, sorted(set(epochs)))


def test_a_name_that_is_deleted_and_made_again_in_one_write_moves_to_the_end(opened):
    with opened() as journal:
        bench = bench_on(journal)
        bench.put_all(node("a"), node("b"))
        bench.flush()
        bench.delete(Ref(Kind.NODE, "a"))
        bench.put(node("a"))
        bench.flush()
        assert list(journal.load().state.nodes) == ["b", "a"]


def test_one_commit_may_pass_etcds_limits_on_operations_and_size(opened):
    noise = random.Random(0).randbytes
    with opened() as journal:
        bench = bench_on(journal)
        bench.put_all(
            mission("wide", replicas=5000),
            *(work(f"m{n}", "x", payload={"env": Labels(A=noise(200_000).hex())}) for n in range(12)),
        )
        bench.flush()
    with opened() as journal:
        assert same(journal.load(), bench.ledger)


def test_a_backup_restores_whole_under_a_new_id_and_never_over_a_journal(opened, tmp_path):
    bench, rng = Bench(), random.Random(1)
    for _ in range(100):
        operate(bench, rng)
    with opened("c") as journal:
        head = journal.head._replace(name="copy")
    (tmp_path / "backup").write_bytes(Image.of_records(head, bench.ledger.index, bench.ledger.records()).to_bytes())
    saved = Backup(tmp_path / "backup").image
    image = restored(saved.head, saved.load("backup"))
    with opened("copy", image) as journal:
        assert (journal.head.id != head.id, journal.head.lineage) == (True, head.lineage)
        assert stored_part(journal.load())[1:] == stored_part(bench.ledger)[1:]  # A restore moves the index on.
    with pytest.raises(JournalError, match="already"), opened("copy", image):
        pass


def leading(etcd):
    journal = EtcdJournal(etcd.client, "c", "")
    assert journal.try_to_lead()
    return journal


def keys_in(etcd):
    return list(etcd.client.keys("/orbit/c/journal/", "/orbit/c/journal0"))


def test_on_etcd_a_deposed_leader_can_neither_write_nor_confirm_and_its_half_write_never_counts(etcd, monkeypatch):
    monkeypatch.setattr(etcd_journal, "PART_BYTES", 40)
    old = leading(etcd)
    bench, as_leader = bench_on(old), old.election.as_leader
    bench.put(node("kept"))
    bench.flush()
    standby = EtcdJournal(etcd.client, "c", "")
    assert not standby.try_to_lead()

    def lose_the_lease_after(operations):
        as_leader(operations)
        etcd.client.call("lease/revoke", ID=old.election._lease)

    old.election.as_leader = lose_the_lease_after
    bench.put(node("half-written"))
    with pytest.raises(Deposed):
        bench.flush()
    assert standby.try_to_lead()
    with pytest.raises(Deposed):
        old.append([])
    bench = bench_on(standby)
    bench.put(node("new"))
    bench.flush()
    standby.election.resign()
    assert list(leading(etcd).load().state.nodes) == ["kept", "new"]


def test_on_etcd_churn_leaves_a_bounded_store_and_a_standby_that_fell_behind_catches_up(etcd, monkeypatch):
    monkeypatch.setattr("constellation.journal.growth._LEAST_BYTES", 20_000)
    journal, standby = leading(etcd), EtcdJournal(etcd.client, "c", "")
    standby.try_to_lead()
    bench = bench_on(journal)
    for number in range(150):
        bench.put(mission("web", replicas=number % 5))
        bench.flush()
    assert len(keys_in(etcd)) <= 41
    with pytest.raises(Exception, match="compacted"):
        etcd.client.call("kv/range", key="AA==", revision=50)
    journal.election.resign()
    assert standby.try_to_lead()
    assert same(standby.load(), bench.ledger)


def test_on_etcd_a_takeover_at_any_stage_of_a_compaction_loses_nothing(etcd, monkeypatch):
    monkeypatch.setattr("constellation.journal.growth._LEAST_BYTES", 15_000)
    monkeypatch.setattr(etcd_journal, "PART_BYTES", 400)
    rng, journal, standby, cut_short = random.Random(3), leading(etcd), EtcdJournal(etcd.client, "c", ""), 0
    bench = bench_on(journal)
    for _ in range(250):
        operate(bench, rng)
        bench.flush()
        if rng.random() < 0.3:
            assert not standby.try_to_lead()
        if rng.random() < (0.2 if journal.has_upkeep else 0.02):
            cut_short += journal.has_upkeep
            journal.election.resign()
            journal, standby = standby, rng.choice([journal, EtcdJournal(etcd.client, "c", "")])
            assert journal.try_to_lead()
            assert same(journal.load(), bench.ledger)
            bench = bench_on(journal)
    assert cut_short > 2
    assert "/whole-" in keys_in(etcd)[0]
    journal.election.resign()
    assert same(leading(etcd).load(), bench.ledger)


def test_on_etcd_writes_go_on_while_a_compaction_is_encoded_until_the_next_one_is_due(etcd, monkeypatch):
    monkeypatch.setattr("constellation.journal.growth._LEAST_BYTES", 20_000)
    begun, may_end, parts = threading.Event(), threading.Event(), Image.parts

    def slowly(whole):
        begun.set()
        assert may_end.wait(30)
        yield from whole

    bench = bench_on(journal := leading(etcd))
    monkeypatch.setattr(Image, "parts", lambda image: slowly(parts(image)) if image.whole else parts(image))
    for number in range(40):
        if number == 25:
            assert begun.wait(30)
            assert len(keys_in(etcd)) == 26
            threading.Timer(1, may_end.set).start()
        bench.put(node(f"n{number}"))
        bench.flush()
    assert len(keys_in(etcd)) < 26
    journal.election.resign()
    assert len(leading(etcd).load().state.nodes) == 40


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda keys: delete(keys[1], keys[2]), "write 2 is missing"),
        (lambda keys: delete(keys[0], keys[1]), "write 1 is missing"),
        (lambda keys: put(keys[1], b"Orbit journal 1\nnoise"), "is damaged"),
        (lambda keys: put(keys[1], b"Orbit journal 9\n"), "has format 9, and this Orbit reads up to 3"),
    ],
)
def test_on_etcd_damage_is_refused(start_etcd, damage, message):
    etcd = start_etcd(members=1)
    bench = bench_on(journal := leading(etcd))
    for name in "ab":
        bench.put(node(name))
        bench.flush()
    journal.election.as_leader([damage(keys_in(etcd))])
    journal.election.resign()
    with pytest.raises(JournalError, match=message):
        leading(etcd)
