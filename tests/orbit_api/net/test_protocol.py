"""One protocol version, and no negotiation."""

import re
import urllib.request

import grpc
import pytest

from orbit_api import Kind, Operator, Ref, Requirement, Secret, Unsupported
from orbit_api.net import protocol
from orbit_api.net.channel import open_channel
from orbit_api.primitives.version import PROTOCOL
from orbit_api.v1 import agents_pb2, constellation_pb2, objects_pb2
from orbit_api.v1.agents_pb2_grpc import AgentsStub
from orbit_api.v1.constellation_pb2_grpc import ConstellationStub
from tests.harness.making import job, question, share, task


def speaking(number):
    return {"metadata": [("orbit-protocol", str(number))] * bool(number), "timeout": 30}


def test_another_version_is_refused_by_naming_what_to_upgrade(lab, monkeypatch):
    server, plane = lab.constellation("c"), lab.plane()
    monkeypatch.setattr(protocol, "VERSIONED", ("orbit-protocol", str(PROTOCOL + 1)))
    for call in (lambda: lab.client(server).apply([job("x")]), lambda: lab.fleet(plane).hint(question())):
        with pytest.raises(Unsupported, match=f"and the caller {PROTOCOL + 1}; upgrade Orbit on the server"):
            call()
    monkeypatch.undo()
    assert lab.client(server).snapshot(Kind.MISSION).missions == ()
    assert str(protocol.mismatch("it", 3, 2)).endswith("upgrade Orbit on the caller")


def test_a_caller_with_no_version_is_served_and_sees_every_kind_of_event(lab):
    server = lab.constellation("c", nodes=0)
    lab.client(server).apply([share("ml"), Secret(name="s"), task("sweep", array="0-3")])
    with open_channel(server.address) as channel:
        commits = ConstellationStub(channel).Watch(constellation_pb2.WatchRequest(), **speaking(0))
        kinds = [next(commits).events[0].WhichOneof("record") for _ in range(3)]
        with pytest.raises(grpc.RpcError, match="orbit-protocol: must be a whole number"):
            ConstellationStub(channel).GetStatus(constellation_pb2.GetStatusRequest(), **speaking("new"))
    assert kinds == ["fair_share", "secret", "admitted_mission"]


@pytest.mark.parametrize(
    ("number", "advice"), [(0, "its agent needs upgrading"), (PROTOCOL + 1, "upgrade the Constellation")]
)
def test_an_agent_of_another_version_is_heard_and_gets_no_work_or_secret(lab, number, advice):
    client = lab.client(server := lab.constellation("c", nodes=0))
    node = objects_pb2.Node(name="n", agent="a", capacity={"cpu": "4"}, agent_protocol=PROTOCOL)
    report = agents_pb2.ReportRequest(node=node, runs=[{"run_id": "0" * 20, "reason_code": 9999}])
    with open_channel(server.address) as channel:
        stub = AgentsStub(channel)
        stub.Report(report, **speaking(number))
        client.apply([task("anywhere"), task("tied", node_name="n")])
        with pytest.raises(grpc.RpcError, match="upgrade Orbit on"):
            stub.GetSecrets(agents_pb2.GetSecretsRequest(node="n"), **speaking(number))
        refs = [Ref(Kind.MISSION, name) for name in ("anywhere", "tied")]
        assert dict(client.wait(refs).pending_by_code) == {"NeedsUpgrade": 2}
        assert advice in client.snapshot(Kind.NODE).node_usage[0].notes[0]
        assert client.status().capacity == {}
        stub.Report(report, **speaking(PROTOCOL))
        assert client.wait(refs).placed == 2


def test_a_change_or_a_question_costs_one_call(lab):
    server = lab.constellation("c", "--http", "127.0.0.1:0")
    plane = lab.plane("--http", "127.0.0.1:0")
    client = lab.client(server)
    client.apply([job("x", 999)]), client.hold("x"), client.queue(), client.cancel("x")
    lab.fleet(plane).hint(question(prefer=(Requirement("site", Operator.EXISTS),)))
    assert calls_to(server) == {"Apply": 1, "Hold": 1, "ListQueue": 1, "Cancel": 1}
    assert calls_to(plane) == {"PlacementHint": 1}


def calls_to(server):
    with urllib.request.urlopen(f"{server.await_event('serving http')['url']}/metrics", timeout=30) as reply:
        counts = re.findall(r'^orbit_\w*calls_total\{method="(\w+)".*\} (\S+)', reply.read().decode(), re.MULTILINE)
    return {method: float(count) for method, count in counts}
