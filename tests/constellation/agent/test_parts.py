import random
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO

import pytest

from constellation.agent.cgroups import CapsuleCgroup, cpu_max, cpu_weight, take_root
from constellation.agent.logs import FRAME_BYTES, LEAST_LOG_BYTES, LogSize, LogWriter, consume, read_log
from constellation.agent.orders import supersedes
from constellation.agent.packed_log import PackedLog, read_packed_log
from constellation.agent.pressure import Tenant, eviction_rank, shortage
from constellation.agent.store import Store
from orbit_api import InvalidInput, OrbitError, Payload
from orbit_api.model.agents import LedgerPosition
from tests.harness.making import amounts, mission, node, work
from tests.harness.pretend import PretendCluster

MIB = 2**20


def orders_for(*missions):
    cluster = PretendCluster(1)
    cluster.put_all(*missions)
    return {order.capsule.mission: order for order in cluster.all_orders()}


def read_all(folder, offset=0):
    pieces, dropped = [], False
    while (chunk := read_log(folder, offset, "ab")).pieces:
        pieces, offset, dropped = [*pieces, *chunk.pieces], chunk.next_offset, dropped or chunk.dropped
    return [(each.payload, each.stderr, byte) for each in pieces for byte in each.data], offset, dropped


@pytest.mark.parametrize("seed", range(5))
def test_a_log_keeps_its_start_and_its_end_within_its_size_and_a_reader_that_keeps_up_misses_nothing(seed, tmp_path):
    rng, written, followed, offset = random.Random(seed), [], [], 0
    writer = LogWriter(tmp_path, LogSize(LEAST_LOG_BYTES))
    for _ in range(150):
        payload, stderr, data = rng.randrange(2), rng.random() < 0.5, rng.randbytes(rng.choice([1, 80, FRAME_BYTES]))
        writer.append(payload, stderr, data)
        written += [("ab"[payload], stderr, byte) for byte in data]
        more, offset, dropped = read_all(tmp_path, offset)
        followed += more
        assert not dropped
        assert sum(each.stat().st_size for each in tmp_path.iterdir()) <= LEAST_LOG_BYTES + 3 * FRAME_BYTES
    kept, _, dropped = read_all(tmp_path)
    assert followed == written
    assert dropped
    most = LEAST_LOG_BYTES // 3
    assert (kept[:most], kept[-most:]) == (written[:most], written[-most:])
    with ExitStack() as stack:
        packed = PackedLog(tmp_path, "ab", stack)
        whole = packed.part_at(0)
        assert packed.packed().size == len(whole)
    offset = 0
    while not (chunk := read_packed_log(BytesIO(whole), offset)).ended:
        assert chunk == read_log(tmp_path, offset, "ab")
        offset = chunk.next_offset
    assert offset == chunk.end_offset


def test_a_log_is_whole_up_to_its_size(tmp_path):
    writer = LogWriter(tmp_path, LogSize(MIB))
    for _ in range(MIB // (FRAME_BYTES + 4)):
        writer.append(0, False, bytes(FRAME_BYTES))
    assert not read_all(tmp_path)[2]


def test_a_frame_that_a_dying_writer_cut_short_is_passed_over(tmp_path):
    writer = LogWriter(tmp_path, LogSize(MIB))
    writer.append(0, False, b"one")
    writer.append(0, False, b"torn")
    (tmp_path / "0").write_bytes((tmp_path / "0").read_bytes()[:-2])
    LogWriter(tmp_path, LogSize(MIB)).append(0, False, b"two")
    assert bytes(byte for *_, byte in read_all(tmp_path)[0]) == b"onetwo"


def test_cpu_is_converted_as_container_runtimes_convert_it():
    assert [cpu_weight(milli) for milli in (0, 100, 1000, 2000, 256_000, 10**6)] == [1, 17, 100, 174, 10_000, 10_000]
    assert [cpu_max(milli) for milli in (0, 1, 250)] == ["max 100000", "1000 100000", "25000 100000"]


def test_a_capsule_is_capped_as_a_whole_only_if_all_its_payloads_are(tmp_path):
    capped = Payload(name="a", command=("x",), limits=amounts(cpu=1, memory="64Mi"))
    orders = orders_for(
        mission("all", None, payloads=(capped, Payload(name="b", limits=capped.limits))),
        mission("some", None, payloads=(capped, Payload(name="b"))),
    )
    seen = {}
    for name, order in orders.items():
        (cgroup := CapsuleCgroup(tmp_path, order)).create()
        seen[name] = [(each / "memory.max").read_text() for each in (cgroup.path, *map(cgroup.of_payload, (0, 1)))]
    assert seen == {"all": [str(128 * MIB), str(64 * MIB), str(64 * MIB)], "some": ["max", str(64 * MIB), "max"]}


def test_a_folder_that_is_no_usable_cgroup_is_refused_untouched(tmp_path):
    with pytest.raises(InvalidInput, match="is not a cgroup v2 folder"):
        take_root(tmp_path)
    (tmp_path / "cgroup.controllers").write_text("memory pids")
    with pytest.raises(InvalidInput, match="was not delegated the cpu controller"):
        take_root(tmp_path)
    assert len(list(tmp_path.iterdir())) == 1


def test_eviction_goes_by_class_then_priority_then_excess():
    burstable, guaranteed = {"cpu": 1, "memory": "100Mi"}, {"limits": {"cpu": 1, "memory": "100Mi"}}
    used_mib = {"idle": 1, "far-over": 900, "over": 110, "important": 2000, "within": 90, "guaranteed": 99}
    orders = orders_for(
        work("idle", "x", priority=9),
        work("far-over", "x", **burstable),
        work("over", "x", **burstable),
        work("important", "x", priority=1, **burstable),
        work("within", "x", priority=-1, **burstable),
        work("guaranteed", "x", priority=-9, **guaranteed),
    )
    tenants = [Tenant(orders[name], mib * MIB) for name, mib in reversed(used_mib.items())]
    assert [each.order.capsule.mission for each in sorted(tenants, key=eviction_rank)] == list(used_mib)
    machine = node("n", memory="4Gi", eviction_threshold=amounts(memory="100Mi"))
    assert shortage(machine, 100 * MIB, tenants) == ""
    assert "only 99Mi" in shortage(machine, 99 * MIB, [])
    assert "capsules used" in shortage(machine, 100 * MIB, tenants * 2)


def test_a_data_directory_keeps_its_agent_and_refuses_another_node_or_format(tmp_path):
    first = Store(tmp_path, "n")
    with pytest.raises(OrbitError, match="in use by another agent"):
        Store(tmp_path, "n")
    first.close()
    (second := Store(tmp_path, "n")).close()
    assert second.agent_id == first.agent_id
    head = (tmp_path / "agent.json").read_text()
    for content, error in (
        (head.replace('"n"', '"m"'), "belongs to node m"),
        ('{"format": 4}', "newer Orbit"),
        ("", "damaged"),
    ):
        (tmp_path / "agent.json").write_text(content)
        with pytest.raises(OrbitError, match=error):
            Store(tmp_path, "n")


@pytest.mark.parametrize("seed", range(3))
def test_a_spool_keeps_all_that_its_reader_has_not_consumed_in_few_files(seed, tmp_path):
    rng, size = random.Random(seed), LogSize(LEAST_LOG_BYTES, 64 * MIB)
    written, followed, offset = bytearray(), bytearray(), 0
    writer = LogWriter(tmp_path, size)
    for _ in range(6):
        for _ in range(rng.choice([1, 30, 600])):
            writer.append(0, False, data := rng.randbytes(FRAME_BYTES))
            written += data
        assert len(list(tmp_path.iterdir())) < 120  # Of the usual size, there would be 600.
        while (chunk := read_log(tmp_path, offset, "a")).pieces:
            followed += chunk.pieces[0].data
            consume(tmp_path, size, offset := chunk.next_offset)
        assert sum(each.stat().st_size for each in tmp_path.iterdir()) < MIB
    assert followed == written


@pytest.mark.parametrize("goes_on", [True, False])
@pytest.mark.parametrize("frames", [1, 2 * MIB // FRAME_BYTES])
def test_a_little_output_waits_for_the_disk_and_a_reader_learns_of_more_that_is_lost(tmp_path, frames, goes_on):
    (folder := tmp_path / "log").mkdir()
    writer = LogWriter(folder, LogSize(MIB))
    writer.append(0, False, b"a")
    folder.rename(tmp_path / "away")
    for _ in range(frames):
        writer.append(0, False, bytes(FRAME_BYTES))
    (tmp_path / "away").rename(folder)
    if goes_on:
        writer.append(0, False, b"b")
    writer.close()
    first = read_log(folder, 0, "a")
    assert (first.dropped, read_log(folder, first.next_offset, "a").dropped) == (False, frames > 1)


@pytest.mark.parametrize(
    ("lineage", "epoch", "index", "is_obeyed"),
    [("l", 3, 10, True), ("l", 2, 10, True), ("l", 1, 11, False), ("l", 3, 9, False), ("", 3, 0, True)],
)
def test_the_orders_of_an_earlier_leader_or_of_a_journal_that_went_back_are_ignored(lineage, epoch, index, is_obeyed):
    obeyed = LedgerPosition(ledger_id="id", lineage=lineage, epoch=2, index=10)
    assert supersedes(replace(obeyed, epoch=epoch, index=index), obeyed) == is_obeyed
