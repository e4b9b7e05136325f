"""What a server holds, and sends, does not grow with what has gone before."""

import asyncio
import gc
import resource
import time
import tracemalloc
from contextlib import aclosing
from types import SimpleNamespace

import psutil
import pytest

from constellation.agent.orders import OrderStream
from constellation.server.group_commit import GroupCommit
from constellation.server.rpc.agents import AgentsService
from constellation.server.rpc.constellation import ConstellationService
from constellation.server.runtime import Runtime
from constellation.server.sealing import Keyring
from constellation.server.settings import Settings
from orbit_api import Kind, Labels, Proposal, Ref, Resources, wire
from orbit_api.model.agents import LedgerPosition
from orbit_api.net.callers import Caller
from orbit_api.primitives import limits
from orbit_api.primitives.version import PROTOCOL
from orbit_api.reporting.inventory import Identity
from orbit_api.v1 import agents_pb2, constellation_pb2 as pb
from orbit_cli.demo.processes import ORBIT
from tests.constellation.journal.test_sqlite import SlowDisk
from tests.harness.making import Bench, OpenCluster, mission, node, work
from tests.harness.pretend import PretendCluster

BULKY = {
    "environment": lambda text: work("m", "x", payload={"env": Labels(BIG=text * 400)}),
    "selector": lambda text: mission("m", node_selector={f"{text}{n}": text for n in range(200)}),
    "labels": lambda text: node("m", labels={f"{text}{n}": text for n in range(200)}),
    "resource names": lambda text: mission("m", None, overhead=Resources({f"{text}{n}": 1 for n in range(60)})),
}


@pytest.mark.parametrize("what", BULKY)
def test_what_was_deleted_is_not_held_for_long(what, monkeypatch):
    monkeypatch.setattr(limits, "WATCH_BYTES", limits.MIB, raising=False)
    monkeypatch.setattr(limits, "CACHE_BYTES", limits.MIB // 4, raising=False)
    bench = Bench(node("n"))
    bench.ledger.history.is_kept = False  # A server would archive it.
    tracemalloc.start()
    try:
        for number in range(150):
            message = wire.encode(Proposal(BULKY[what](f"{number:0250}")), pb.Proposal)
            spec = wire.decode(Proposal, message).spec
            assert not bench.put(spec).refusal
            bench.delete(Ref.to(spec))
        gc.collect()
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held_bytes < 4 * limits.MIB


async def test_a_slow_disk_slows_writers_even_those_that_hang_up(monkeypatch):
    monkeypatch.setattr(limits, "JOURNAL_BACKLOG_BYTES", limits.MIB, raising=False)
    cluster, disk = OpenCluster(), SlowDisk()
    writer = GroupCommit(cluster, disk)
    service = ConstellationService(
        Runtime(cluster, writer, time.time), None, lambda: Identity(name="c"), 50, Keyring(), None, None
    )
    writing = asyncio.create_task(writer.run())

    def apply(number):
        proposal = wire.encode(Proposal(BULKY["environment"](f"{number:0250}")), pb.Proposal)
        return asyncio.ensure_future(service.Apply(pb.ApplyRequest(proposals=[proposal]), Caller()))

    for number in range(40):
        call = apply(number)
        await asyncio.sleep(0)
        call.cancel()
    patient, let_in = apply(40), cluster.ledger.index
    disk.may_finish.set()
    await patient
    writing.cancel()
    assert (let_in, cluster.ledger.index) == (11, 12)


@pytest.mark.parametrize(("protocol", "orders_sent"), [(PROTOCOL, [50, 1, 0]), (0, [50, 51, 50])])
async def test_an_agent_is_sent_what_changed_and_one_of_another_protocol_everything(protocol, orders_sent):
    cluster = PretendCluster(nodes=1)
    cluster.put(work("many", "x", replicas=50))
    service = AgentsService(
        Runtime(cluster, None, time.time),
        LedgerPosition(ledger_id="ledger", term="t"),
        Settings(name="c"),
        SimpleNamespace(keep_s=0),
    )
    request, agent, sent = agents_pb2.FollowRequest(node="n0", agent="a0"), OrderStream(), []
    async with aclosing(service.Follow(request, Caller(protocol=protocol))) as stream:
        for change in (list, lambda: cluster.put(work("one", "x")), lambda: cluster.delete(Ref(Kind.MISSION, "one"))):
            change()
            message = await anext(stream)
            assert agent.take(message)
            assert list(agent.orders.values()) == cluster.all_orders()
            sent.append(len(message.orders))
    assert sent == orders_sent


def test_servers_raise_their_limit_on_open_files(lab):
    lab.program = ("sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh", *ORBIT)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for server in (lab.plane(), lab.constellation("c")):
        server.await_event("listening")
        assert psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_NOFILE) == (hard, hard)
