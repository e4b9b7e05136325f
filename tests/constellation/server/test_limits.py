import gc
import sys
from contextlib import closing, suppress
from types import FunctionType, ModuleType

import grpc
import pytest

from orbit_api import CapsuleState, Cause, Execution, Overloaded, Restart, Usage
from orbit_api.net.channel import open_channel
from orbit_api.primitives import limits
from orbit_api.v1 import constellation_pb2 as pb
from orbit_api.v1.constellation_pb2_grpc import ConstellationStub
from orbit_cli.demo.processes import wait_for
from tests.harness.making import Bench, mission, node, quota, work
from tests.harness.pretend import PretendCluster


def with_limits(lab, **values):
    lab.program = (
        sys.executable,
        "-c",
        f"from orbit_api.primitives import limits; vars(limits).update({values}); import orbit_cli.__main__",
    )


def test_watchers_past_the_limit_are_refused_and_other_calls_go_on(lab):
    server = lab.constellation("c")
    client = lab.client(server)
    with open_channel(server.address) as channel:
        streams = [ConstellationStub(channel).Watch(pb.WatchRequest()) for _ in range(limits.WATCHERS)]
        assert all(next(each).index == 1 for each in streams)
        with pytest.raises(Overloaded, match="256 Watch calls are in flight"):
            next(client.watch(0))
        assert client.cordon("c-n0")
        streams[0].cancel()

        def admitted():
            with suppress(Overloaded):
                return next(client.watch(0))

        assert wait_for(admitted, "a place").index == 1


def test_a_watcher_that_stops_reading_is_cut_off_and_resumes_with_no_gap(lab):
    with_limits(lab, STALLED_STREAM_S=0.5, WATCHERS=1)
    server = lab.constellation("c")
    client, slow = lab.client(server), lab.client(server).watch(0)
    indexes = [next(slow).index]
    last = client.apply(work(f"m{n}", "x" * 400_000, replicas=0) for n in range(100))[-1].index

    def takes_its_place():
        with suppress(Overloaded), closing(client.watch(0)) as other:
            return next(other)

    wait_for(takes_its_place, "the slow one to be cut off")
    while indexes[-1] < last:
        indexes.append(next(slow).index)
    assert indexes == list(range(1, last + 1))


def test_a_message_past_the_limit_is_refused(lab):
    with open_channel(lab.constellation("c").address) as channel, pytest.raises(grpc.RpcError) as raised:
        ConstellationStub(channel).Cordon(pb.CordonRequest(node="n" * limits.MESSAGE_BYTES), timeout=30)
    assert raised.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize(
    ("limit", "make"),
    [
        ("NODES", lambda n: node(f"n{n}")),
        ("MISSIONS", lambda n: mission(f"m{n}")),
        ("CAPSULES", lambda n: mission("m", replicas=n + 1)),
        ("TEAMS", lambda n: mission("m", team=f"t{n}")),
        ("TEAMS", lambda n: quota(f"t{n}", cpu=1)),
        ("POLICIES", lambda n: quota(name=f"q{n}", cpu=1)),
    ],
)
def test_a_full_ledger_refuses_growth_only(monkeypatch, limit, make):
    monkeypatch.setattr(limits, limit, 3)
    bench = Bench(*map(make, range(3)))
    assert bench.put(make(3)).refusal.cause is Cause.LEDGER_FULL
    assert not bench.put(make(1)).refusal


@pytest.mark.slow
def test_memory_stays_flat_under_churn(monkeypatch):
    for name in ("REQUEST_IDS", "WATCH_EVENTS", "FINISHED_MISSIONS", "REMEMBERED_USERS"):
        monkeypatch.setattr(limits, name, 50)
    monkeypatch.setattr(limits, "TEAMS", 100)
    site, counts = PretendCluster(), []
    site.seen = lambda _: {"state": CapsuleState.SUCCEEDED, "execution": Execution(usage=Usage(sample=1))}
    for number in range(3000):
        site.put(
            work(f"job-{number}", "x", cpu=1, team=f"t{number}", restart=Restart.NEVER),
            request_id=f"r{number}",
            intent_id=f"{number:0100}",
        )
        if number % 7 == 0:
            site.drain("n0", evict_jobs=True), site.cordon("n0", cordoned=False)
        site.run_for(0.5)
        site.ledger.note_archived(len(site.ledger.history.unarchived))
        if number in (1000, 2999):
            counts.append(weight_of(site))
    assert len(site.state.missions) == 50
    assert counts[1] < counts[0] * 1.05, counts


def weight_of(root):
    """The objects that it holds, without code and classes."""
    seen, pending = {}, [root]
    while pending:
        each = pending.pop()
        if id(each) not in seen and not isinstance(each, type | ModuleType | FunctionType):
            seen[id(each)] = each
            pending += gc.get_referents(each)
    return len(seen)
