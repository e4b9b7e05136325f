"""A Constellation as a real process."""

import itertools
import random
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from orbit_api import (
    Cause,
    ConfigMap,
    ConstellationClient,
    HistoryGone,
    Kind,
    Mission,
    Module,
    Payload,
    Ref,
    Refused,
    Unreachable,
)
from orbit_api.v1 import constellation_pb2 as pb
from orbit_api.v1.constellation_pb2_grpc import ConstellationStub
from orbit_cli.demo.processes import wait_for
from tests.harness.making import mission, node, quota


def test_of_50_clients_racing_for_a_quota_of_10_exactly_10_win(lab, tmp_path):
    server = lab.constellation("c", "--data-dir", tmp_path / "data")
    lab.client(server).apply([quota(cpu=10)])
    address, start = server.address, threading.Barrier(50)

    def race(number):
        with ConstellationClient(address) as client:
            client.status()
            start.wait(30)
            return client.apply([mission(f"m{number}")])[0]

    with ThreadPoolExecutor(50) as pool:
        causes = [outcome.refusal and outcome.refusal.cause for outcome in pool.map(race, range(50))]
    assert (causes.count(None), causes.count(Cause.OVER_QUOTA)) == (10, 40)
    assert len(lab.client(server).snapshot().missions) == 10


@pytest.mark.slow
def test_sigkill_under_load_loses_no_acknowledged_write_and_moves_no_capsule(lab, tmp_path):
    acknowledged, placed = set(), {}

    def write(address, prefix):
        with ConstellationClient(address) as client, pytest.raises(Unreachable):  # noqa: PT012
            for number in range(100_000):
                client.apply([mission(f"{prefix}-{number}", "1m")])
                acknowledged.add(f"{prefix}-{number}")

    for life in range(4):
        server = lab.constellation("c", "--data-dir", tmp_path / "data")
        client = lab.client(server)
        snapshot = client.snapshot()
        assert acknowledged <= {each.mission.name for each in snapshot.missions}
        assert placed.items() <= {each.key: each.node for each in snapshot.capsules}.items()
        with ThreadPoolExecutor(4) as pool:
            writers = [pool.submit(write, server.address, f"m{life}-{number}") for number in range(4)]
            enough = len(acknowledged) + 60
            wait_for(lambda enough=enough: len(acknowledged) > enough, "writes")
            placed = {each.key: each.node for each in client.snapshot().capsules if each.node}
            server.kill()
        assert [writer.result() for writer in writers] == [None] * 4
    assert placed


def test_a_journal_that_fails_stops_the_process_and_acknowledges_nothing_more(lab, tmp_path):
    server = lab.constellation("c", "--data-dir", tmp_path / "data")
    client = lab.client(server)
    client.apply([mission("kept")])
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
    with pytest.raises(Unreachable):
        client.apply([ConfigMap(name="lost", data={"noise": random.Random(0).randbytes(400_000)})])
    assert server.process.wait(30) == 1
    assert "error: cannot write the journal" in server.log.read_text()
    assert "Traceback" not in server.log.read_text()
    again = lab.client(lab.constellation("c", "--data-dir", tmp_path / "data"))
    assert [each.mission.name for each in again.snapshot().missions] == ["kept"]
    assert not again.snapshot().config_maps


def test_a_snapshot_and_a_watch_from_its_index_add_up_to_the_ledger(lab):
    client = lab.client(lab.constellation("c"))
    client.apply([mission("old", replicas=2)])
    start = client.snapshot()
    client.apply([mission("many", "1m", replicas=1500)])
    client.delete(Ref(Kind.MISSION, "old"))
    assert client.wait([Ref(Kind.MISSION, "many")]).placed == 1500
    end = client.snapshot()

    capsules = {each.key: each for each in start.capsules}
    commits = list(itertools.islice(client.watch(start.index), end.index - start.index))
    for event in (event for commit in commits for event in commit.events if hasattr(event.record, "slot")):
        capsules[event.record.key] = None if event.deleted else event.record
    assert [commit.index for commit in commits] == list(range(start.index + 1, end.index + 1))
    assert set(filter(None, capsules.values())) == set(end.capsules)
    with pytest.raises(HistoryGone):
        next(client.watch(end.index + 1))


def test_more_than_one_message_can_hold_goes_in_and_comes_out(lab):
    client = lab.client(lab.constellation("c"))
    large = (Module(payloads=(Payload(command=("x" * 300_000,)),)),)
    missions = [Mission(name=f"m{number}", modules=large) for number in range(20)]
    assert not any(outcome.refusal for outcome in client.apply(missions))
    assert [each.mission for each in client.snapshot(Kind.MISSION).missions] == missions


def test_a_dry_run_counts_quota_across_batches_and_changes_nothing(lab):
    client = lab.client(lab.constellation("c"))
    before = client.snapshot()
    outcomes = client.apply([quota(pods=1200), *(mission(f"m{number}") for number in range(1300))], dry_run=True)
    assert sum(bool(outcome.refusal) for outcome in outcomes) == 100
    assert client.snapshot() == before


def test_one_bad_object_refuses_the_call_and_changes_nothing(lab):
    server = lab.constellation("c")
    before = lab.client(server).snapshot()
    bad = {"mission": {"name": "m", "modules": [{"requests": {"memory": "-1"}}]}}
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as error:
        ConstellationStub(channel).Apply(pb.ApplyRequest(proposals=[{"node": {"name": "good"}}, bad]), timeout=30)
    assert error.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert error.value.details() == "proposals[1].mission.modules[0].requests.memory: '-1' is negative"
    assert lab.client(server).snapshot() == before


def test_a_refused_change_raises_with_its_cause(lab):
    client = lab.client(lab.constellation("c"))
    client.apply([quota(cpu=1), mission("web"), node("n")])
    with pytest.raises(Refused) as error:
        client.scale("web", 2)
    assert error.value.refusal.remaining == {"requests.cpu": 0}


def test_a_port_or_a_data_directory_in_use_is_a_clear_error(lab, tmp_path):
    first = lab.constellation("c", "--data-dir", tmp_path / "data")
    for server in (("fleet", "serve"), ("constellation", "serve", "--name", "d")):
        error = lab.orbit(*server, "--listen", first.address, code=1).stderr
        assert error == f"error: cannot listen on {first.address}: address already in use\n"
    second = ("constellation", "serve", "--name", "c", "--listen", "0", "--data-dir", tmp_path / "data")
    assert "is in use by another process" in lab.orbit(*second, code=1).stderr


def test_plaintext_is_refused_beyond_loopback(lab):
    assert "or --insecure" in lab.orbit("fleet", "serve", "--listen", "0.0.0.0:0", code=1).stderr


def test_sigterm_stops_either_server_cleanly_even_with_a_watch_open(lab, tmp_path):
    plane = lab.plane()
    durable = lab.constellation("c", "--data-dir", tmp_path / "data", "--fleet", plane.address)
    passing = lab.constellation("d")
    watch = lab.client(durable).watch(0)
    assert next(watch).index == 1
    assert passing.address
    for server in (durable, passing, plane):
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
        assert server.events()[-1]["event"] == "stopped"
        assert "Traceback" not in server.log.read_text()
    assert "will not outlive" in passing.log.read_text()
    assert "will not outlive" not in durable.log.read_text()
