import random
from collections import Counter

import pytest

from constellation.core.queries.services import EndpointFilter, endpoints
from orbit_api import Cause, Execution, InvalidInput, Kind, Labels, Mission, Overloaded, Payload, Port, Probe, Ref
from tests.harness.making import Bench, all_capsules, module, node, work
from tests.harness.pretend import PretendCluster


def listening(name, *numbers, field="ports", **fields):
    ports = tuple(Port(name=f"p{position}", number=number) for position, number in enumerate(numbers))
    return work(name, "x", cpu=1, payload={field: ports}, **fields)


def addresses(cluster, **wanted):
    return sorted(each.address for each in endpoints(cluster, EndpointFilter(**wanted)) if each)


def test_a_fixed_port_is_taken_until_its_capsule_goes():
    bench = Bench(node("a"), node("b"), listening("web", 80, replicas=2), listening("next", 443, 80))
    assert (bench.nodes_of("web"), bench.reason("next")) == (
        ["a", "b"],
        "0 of 2 nodes fit: 2 with port 443 or 80 taken",
    )
    assert bench.put(listening("now", 80), only_if_fits=True).refusal.cause is Cause.NO_ROOM
    assert bench.put(listening("never", 81, replicas=3), only_if_fits=True).refusal.cause is Cause.NEVER_FITS
    bench.scale(("default", "web"), "", 1)
    bench.settle()
    assert sorted(bench.nodes_of("web") + bench.nodes_of("next")) == ["a", "b"]


def test_a_container_port_is_taken_only_where_work_really_runs():
    spec, bench, cluster = (
        listening("web", 80, field="container_ports", replicas=2),
        Bench(node("a")),
        PretendCluster(1),
    )
    assert [each.put(spec).refusal or each.nodes_of("web") for each in (bench, cluster)] == [["a", "a"], ["", "n0"]]
    cluster.put(node("declared"))
    assert cluster.nodes_of("web") == ["declared", "n0"]


@pytest.mark.parametrize("seed", range(20))
def test_no_port_is_ever_given_twice_on_a_node_and_none_is_waited_for_in_vain(seed, monkeypatch):
    monkeypatch.setattr("constellation.core.changes.ports._CHOSEN", range(20000, 20100))
    rng, cluster = random.Random(seed), PretendCluster(3, cpu=16)
    for _ in range(40):
        name, numbers = f"m{rng.randrange(8)}", lambda: rng.sample([0, 0, 80, 81, 20001], rng.randint(1, 2))
        cluster.delete(Ref(Kind.MISSION, name))
        parts = [listening("x", *numbers(), replicas=rng.randint(1, 2)).modules[0] for _ in range(2)]
        pair = Mission(name=name, gang=True, modules=(parts[0], module(name="b", payloads=parts[1].payloads)))
        specs = [listening(name, *numbers(), replicas=rng.randint(1, 4)), listening(name, 81, per_node=True), pair]
        cluster.put(rng.choice(specs), only_if_fits=rng.random() < 0.3)
        taken = Counter((each.node, port) for each in all_capsules(cluster.state) for port in each.ports)
        assert set(taken.values()) <= {1}
        reasons = [cluster.reason(each.mission) for each in all_capsules(cluster.state) if each.pending]
        assert "waiting for the scheduler" not in reasons


def test_a_payload_is_told_its_ports_and_only_ready_ones_are_listed():
    payload = {
        "ports": (Port(name="web-ui"), Port(name="admin", number=81)),
        "env": Labels(URL="http://here:$(PORT_ADMIN)"),
        "readiness": Probe(port_name="web-ui"),
    }
    cluster = PretendCluster(2)
    cluster.seen = lambda order: {"execution": Execution(ready=order.capsule.slot == "0")}
    cluster.put(work("web", "serve", "$(PORT)", "$(PORT_OTHER)", replicas=2, payload=payload))
    cluster.run_for(1)
    first, second = sorted(cluster.all_orders(), key=lambda order: order.capsule.slot)
    (told,), (port, _), node_name = first.module.payloads, first.capsule.ports, first.capsule.node
    assert told.env == {"PORT": str(port), "PORT_WEB_UI": str(port), "PORT_ADMIN": "81", "URL": "http://here:81"}
    assert (told.command[1:], told.readiness) == ((str(port), "$(PORT_OTHER)"), Probe(port=port))
    assert second.capsule.ports[0] != port  # The two nodes may be one machine.
    assert addresses(cluster) == sorted([f"{node_name}:{port}", f"{node_name}:81"])
    assert (addresses(cluster, port_name="admin"), addresses(cluster, team="other")) == ([f"{node_name}:81"], [])


def test_the_list_is_never_emptied_by_the_constellations_own_ignorance():
    cluster = PretendCluster(3)
    cluster.put(listening("web", 80, replicas=3))
    cluster.run_for(1)
    with pytest.raises(Overloaded, match="has not reported"):
        addresses(cluster.restarted())
    cluster.silent = {"n0"}
    cluster.run_for(4)
    assert addresses(cluster) == ["n1:80", "n2:80"]
    cluster.silent = set(cluster.machines)
    cluster.run_for(30)
    assert len(addresses(cluster)) == 3


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ports": (Port(), Port(number=1))}, "'main' is given twice"),
        ({"ports": (Port(name="a", number=1), Port(number=1))}, "'1' is given twice"),
        ({"liveness": Probe(port_name="web")}, "has no port named 'web'"),
        ({"container_ports": (Port(),)}, "each needs a number"),
    ],
)
def test_ports_that_cannot_work_are_refused(fields, cause):
    with pytest.raises(InvalidInput, match=cause):
        module(payloads=(Payload(**fields),))
