"""A fault in the server's own code, or in what it has stored, loses nothing and does not keep it down."""

import random
import sys
import zlib
from dataclasses import replace

import pytest

from constellation.core.changes import admission
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.scheduler.planner import Planner
from constellation.journal.image import Image
from orbit_api import Effect, Kind, LimitRange, Mission, Module, Node, Payload, Proposal, Resources, Unreachable, wire
from orbit_api.v1 import objects_pb2
from orbit_api.v1.journal_pb2 import JournalImage
from tests.harness.making import Bench, OpenCluster, all_capsules, mission, node

FAILING_FOLLOWER = """
from constellation.core.controllers.daemons import Daemons
from orbit_cli.main import main
Daemons._observe = lambda _, changes: changes.entries[-1].private and 1 / 0
main()
"""


def kinds(count, prefix="r"):
    return Resources({f"example.com/{prefix}{number:02}": 1 for number in range(count)})


def asking(*maps):
    payloads = tuple(Payload(name=f"p{number}", requests=each) for number, each in enumerate(maps))
    return Mission(name="wide", modules=(Module(payloads=payloads),))


def test_a_commit_that_fails_stops_the_process_and_is_never_half_made(lab):
    flags, proposal = ("--data-dir", lab.directory / "c"), Proposal(mission("web"), request_id="once")
    server = lab.running((sys.executable, "-c", FAILING_FOLLOWER)).constellation("c", *flags)
    for _ in range(2):
        with pytest.raises(Unreachable):
            lab.client(server).apply([proposal])
    assert (server.process.wait(30), "ZeroDivisionError" in server.log.read_text()) == (1, True)
    client = lab.client(lab.constellation("c", *flags))
    assert [each.effect for each in client.apply([proposal])] == [Effect.CREATED]
    assert len(client.snapshot(Kind.CAPSULE).capsules) == 1


@pytest.mark.parametrize(
    ("specs", "count"),
    [
        ([asking(kinds(64))], 64),
        ([asking(kinds(40), kinds(40, "s"))], 80),
        ([LimitRange(default_limits=kinds(60, "s")), asking(kinds(10))], 70),
    ],
)
def test_too_many_kinds_of_resource_are_refused_at_the_door(specs, count):
    bench = Bench(Node(name="n", capacity=kinds(63)), *specs[:-1])
    assert f"names {count} kinds of resource" in bench.put(specs[-1]).refusal.message
    assert not bench.state.missions


def test_the_most_kinds_are_placed():
    assert Bench(Node(name="n", capacity=kinds(63)), asking(kinds(63))).nodes_of("wide") == ["n"]


def test_what_format_1_let_in_is_served(lab, monkeypatch):
    monkeypatch.setattr(admission, "check_kinds", lambda _: None)
    cluster = OpenCluster()
    specs = Node(name="n", capacity=kinds(63)), asking(kinds(64)), replace(asking(kinds(1)), name="defaulted")
    cluster.apply(list(map(Proposal, specs)))
    image = JournalImage(name="c", id="i", lineage="l", index=3, whole=True)
    records = [cluster.state.nodes["n"], *(each.public() for each in cluster.state.missions.values())]
    for record in (*records, *(each.public() for each in all_capsules(cluster.state))):
        message = wire.encode(record, getattr(objects_pb2, type(record).__name__))
        if record is records[-1]:
            message.defaulted.add(payloads=[{"limits": kinds(60).spelled() | kinds(10, "s").spelled()}])
        kind = type(record).__name__.removeprefix("Admitted").lower()
        image.rows.add(kind=kind, value=message.SerializeToString())
    (lab.directory / "old").write_bytes(b"Orbit journal 1\n" + zlib.compress(image.SerializeToString()))
    lab.orbit("constellation", "restore", lab.directory / "old", "--data-dir", lab.directory / "c")
    client = lab.client(lab.constellation("c", "--data-dir", lab.directory / "c"))
    client.apply([Proposal(mission("web"), only_if_fits=True)])
    capsules = {each.mission: each for each in client.snapshot().capsules}
    assert (capsules["web"].holds_room, "short of example.com/r" in capsules["wide"].reason) == (True, True)


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_admitted_can_be_stored_read_and_scheduled(seed):
    rng, bench = random.Random(seed), Bench()

    def some():
        return kinds(rng.choice([1, 30, 62, 63, 64]), rng.choice("rs"))

    for number in range(12):
        name = f"x{number}"
        choices = [Node(name=name, capacity=some()), LimitRange(name="x", default_requests=some())]
        bench.put(rng.choice([*choices, *(replace(asking(*(some() for _ in range(n))), name=name) for n in (1, 2))]))
    stored = Image.of_records(LedgerIdentity(), 99, bench.ledger.records()).to_bytes()
    again = Bench(ledger=Image.from_bytes(stored, "disk").load("disk"))
    assert list(all_capsules(again.state)) == list(all_capsules(bench.state))


def test_work_that_the_scheduler_fails_on_is_set_aside_and_says_so(monkeypatch):
    claims = Planner.claims

    def faulty(self, capsule, module):
        return 1 / (capsule.mission != "odd") and claims(self, capsule, module)

    monkeypatch.setattr(Planner, "claims", faulty)
    bench, told = Bench(node("n")), []
    bench.scheduler.on_fault = told.append
    bench.put_all(mission("odd", 2), mission("web"))
    assert told == ["default/odd: ZeroDivisionError('division by zero')"]
    assert (bench.nodes_of("web"), "set it aside: ZeroDivisionError" in bench.reason("odd")) == (["n"], True)
