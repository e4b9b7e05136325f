"""A fault in the server's own code, or in what it has stored, loses nothing and does not keep it down."""

import random
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from constellation.core.changes import admission
from constellation.core.cluster import Cluster
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.scheduler.planner import Planner
from constellation.journal.image import Image
from constellation.journal.rows import RowKey, records_of
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Effect, Kind, LimitRange, Mission, Module, Node, Payload, Proposal, Resources, Unreachable
from orbit_api.v1 import objects_pb2
from tests.harness.making import Bench, mission, node

FAILING_FOLLOWER = """
from constellation.core.controllers.daemons import Daemons
from orbit_cli.main import main
Daemons._observe = lambda _, entry: entry.receipt and 1 / 0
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
    cluster = Cluster()
    specs = Node(name="n", capacity=kinds(63)), asking(kinds(64)), replace(asking(kinds(1)), name="defaulted")
    cluster.apply(list(map(Proposal, specs)))
    image, row = Image.of_records(LedgerIdentity("c", "i", "l"), 3, records_of(cluster.ledger)), "default/defaulted"
    stored = objects_pb2.AdmittedMission.FromString(image.rows[RowKey("mission", row)])
    stored.defaulted.add(payloads=[{"limits": kinds(60).spelled() | kinds(10, "s").spelled()}])
    image.rows[RowKey("mission", row)] = stored.SerializeToString()
    SqliteJournal(lab.directory / "c", "c", image).close()
    with closing(sqlite3.connect(lab.directory / "c" / "journal.sqlite")) as db:
        db.execute("PRAGMA user_version = 1")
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
    stored = Image.of_records(LedgerIdentity(), 99, records_of(bench.ledger)).to_bytes()
    again = Bench(ledger=Image.from_bytes(stored, "disk").load("disk"))
    assert list(again.state.all_capsules()) == list(bench.state.all_capsules())


def test_work_that_the_scheduler_fails_on_is_set_aside_and_says_so(monkeypatch):
    claim = Planner.claim
    monkeypatch.setattr(
        Planner, "claim", lambda self, replica: 1 / (replica.capsule.mission != "odd") and claim(self, replica)
    )
    bench, told = Bench(node("n")), []
    bench.scheduler.on_fault = told.append
    bench.put_all(mission("odd", 2), mission("web"))
    assert told == ["default/odd: ZeroDivisionError('division by zero')"]
    assert (bench.nodes_of("web"), "set it aside: ZeroDivisionError" in bench.reason("odd")) == (["n"], True)
