"""What may leave a Constellation, and what another takes."""

from dataclasses import replace

import pytest

from constellation.core.changes.holds import MarkUnaccounted
from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.scheduler.queue.order import QueueOrder
from orbit_api import Cause, EnvSource, Kind, Reason, Ref, Refused, Requirement, Restart, Secret
from orbit_api.client.moves.handover import begin, finish, handover_to
from orbit_api.model.moves import Taken, TargetAnswer
from orbit_api.model.records import Handover, HandoverStage
from orbit_cli.simulator.timed.moving import SimulatedSite
from tests.harness.making import Bench, job, key, node, quota, share, task


def named(name, *specs, **settings):
    return Bench(node("n", cpu=4), *specs, identity=LedgerIdentity(name, name, name), **settings)


def full(*waiting, **settings):
    (source := named("a", job("filler", 4), **settings)).put_all(*waiting)
    return source


def leaving(source, target):
    (work,) = source.moves.movable()
    return begin(SimulatedSite(source), work, handover_to(target.moves.offer(work.admitted), "b:1"))


def move(source, target):
    return finish(SimulatedSite(source), leaving(source, target), lambda _: SimulatedSite(target), withdraw=False)


@pytest.mark.parametrize("fields", [{}, {"gang": True, "replicas": 3}, {"array": "0-99", "replicas": 2}])
def test_it_starts_at_the_target_as_its_users_work_and_leaves_a_note(fields):
    source, target = full(), named("b")
    source.put(task("m", movable=True, **fields), user="ada")
    assert move(source, target).taken is Taken.YES
    target.settle()
    arrived = target.state.missions[key("m")]
    assert (arrived.owner, arrived.moved_from, arrived.may_move) == ("ada", "a", False)
    assert target.nodes_of("m").count("n") == fields.get("replicas", 1)
    assert (source.capsules("m"), source.state.moved[key("m")].constellation) == ([], "b")
    assert "has moved to b" in source.put(job("m")).refusal.message


@pytest.mark.parametrize("fields", [{}, {"gang": True, "replicas": 2}, {"array": "0-9", "replicas": 2}])
def test_it_is_not_placed_during_a_handover_and_has_its_old_place_after_a_refusal(fields):
    source = full(task("m", 2, movable=True, **fields))
    work = leaving(source, named("b"))
    assert source.finish("filler") == []
    source.put_all(job("filler-2", 4), job("later", 4))
    source.moves.end(key("m"), work.admitted.handover.request_id, TargetAnswer(Taken.NO))
    assert source.finish("filler-2") == ["m"]


def test_work_that_was_placed_or_changed_meanwhile_is_not_handed_over():
    for meanwhile, why in (
        (lambda a: a.finish("filler"), "placed"),
        (lambda a: a.put(job("m", 2, movable=True)), "ver"),
    ):
        source = full(job("m", movable=True))
        (work,) = source.moves.movable()
        meanwhile(source)
        with pytest.raises(Refused, match=why):
            begin(SimulatedSite(source), work, handover_to(named("b").moves.offer(work.admitted), "b:1"))


def test_work_that_has_run_and_was_preempted_does_not_move():
    source = named("a", job("m", 4, movable=True))
    source.put(job("urgent", 4, priority=10))
    source.put(job("m", 3, movable=True))
    assert (source.nodes_of("m"), list(source.moves.movable())) == ([""], [])


def test_every_change_during_a_handover_is_refused_by_name():
    source = full(job("m", movable=True))
    leaving(source, named("b"))
    outcomes = [
        source.put(job("m", 2, movable=True)),
        source.put(job("next", after=("m",))),
        source.cancel(key("m")),
        source.hold(key("m")),
        source.scale(key("m"), "", 2),
        source.delete(Ref(Kind.MISSION, "m")),
    ]
    assert {(each.refusal.cause, "is moving to b" in each.refusal.message) for each in outcomes} == {
        (Cause.CONFLICT, True)
    }


USES_SECRET = {"payload": {"env_from": (EnvSource(secret="token"),)}}


@pytest.mark.parametrize(
    ("there", "fields", "why"),
    [
        ([job("other", 4)], {}, "cpu"),
        ([quota(cpu=0)], {}, "quota"),
        ([share("default", most={"cpu": "500m"})], {}, "most"),
        ([job("m")], {}, "name is taken"),
        ([], {"movable_to": (Requirement("region", values=("eu",)),)}, "selector"),
        ([], USES_SECRET, "lacks Secret token"),
        ([job("runs", 2), job("waits", 3)], {}, "other work waits"),
        ([job("runs", 2, limit_s=100), job("waits", 4, limit_s=100)], {}, "waits|reserv"),
    ],
)
def test_the_target_refuses_for_good(there, fields, why):
    source, target = full(task("m", movable=True, **fields)), named("b")
    work = leaving(source, target)
    target.put_all(*there)
    first = target.moves.take_over(work)
    assert first.taken is Taken.NO
    assert any(word in first.reason for word in why.split("|")), first.reason
    for spec in there:
        target.delete(Ref.to(spec))
    target.settle()
    assert target.moves.take_over(work, {"region": "eu"}) == first


def test_work_with_a_secret_moves_to_where_that_is():
    source = full(task("m", movable=True, **USES_SECRET))
    assert move(source, named("b", Secret(name="token"))).taken is Taken.YES


def test_it_backfills_at_the_target_only_if_that_delays_nothing():
    target = named("b", job("runs", 2, limit_s=100), job("waits", 4, limit_s=100))
    assert move(full(job("long", limit_s=200, movable=True)), target).taken is Taken.NO
    assert move(full(job("short", limit_s=50, movable=True)), target).taken is Taken.YES


@pytest.mark.parametrize(
    ("specs", "why"),
    [
        ([job("m", movable=True, held=True)], "held"),
        ([job("m", movable=True, after=("filler",))], "chain"),
        ([job("m", movable=True), job("next", after=("m",))], "chain"),
        ([job("m", movable=True, node_name="n")], "tied"),
    ],
)
def test_some_movable_work_stays_and_says_why(specs, why):
    (work,) = (source := full(*specs)).moves.movable()
    assert why in work.stays
    with pytest.raises(Refused, match=why):
        leaving(source, named("b"))


def test_both_ends_need_a_journal():
    waiting = task("m", movable=True, restart=Restart.NEVER)
    with pytest.raises(Refused, match="no journal"):
        leaving(full(waiting, has_journal=False), named("b"))
    assert move(full(waiting), named("b", has_journal=False)) == TargetAnswer(
        Taken.NO, "it has no journal", Reason.CONFLICT
    )


def test_no_timer_ends_a_handover_but_one_drops_an_old_note():
    moving, moved = full(job("m", movable=True)), full(job("m", movable=True))
    leaving(moving, named("b"))
    move(moved, named("b"))
    for source in (moving, moved):
        source.tick(year_s := 365 * 86400.0)
        source.settle(year_s)
    assert moving.state.missions[key("m")].handover
    assert not moved.state.moved


def arriving(name, queued_s):
    (work,) = full(job(name, 4, movable=True)).moves.movable()
    fields = {"constellation": "hpc", "ledger_id": "hpc", "index": 1, "addresses": ("slurm:///hpc",)}
    return replace(
        work.admitted, handover=Handover(request_id="a" * 32, stage=HandoverStage.ARRIVING, queued_s=queued_s, **fields)
    )


@pytest.mark.parametrize("order", list(QueueOrder))
def test_work_that_has_waited_elsewhere_takes_the_place_that_it_would_have_had(order):
    target = full(order=order)
    for time_s, name in ((100.0, "early"), (300.0, "late")):
        target.tick(time_s)
        target.put(job(name, 4))
    target.moves.receive(arriving("moved", 200.0))
    target.moves.end_arrival(key("moved"), "a" * 32, target.moves.copy_in(key("moved"), "a" * 32))
    assert [target.finish(each) for each in ("filler", "early", "moved")] == [["early"], ["moved"], ["late"]]


def test_a_copy_starts_only_once_that_very_copy_is_released():
    target = named("b")
    target.moves.receive(arriving("m", 0.0))
    assert target.moves.end_arrival(key("m"), "a" * 32, "another").refusal
    assert all("moving here from hpc" in each(key("m")).refusal.message for each in (target.cancel, target.hold))
    target.release(key("m"))
    target.settle()
    assert target.nodes_of("m") == [""]
    target.moves.end_arrival(key("m"), "a" * 32, target.moves.copy_in(key("m"), "a" * 32))
    target.moves.end_arrival(key("m"), "a" * 32, "")
    target.settle()
    assert target.nodes_of("m") == ["n"]


def test_a_restored_source_lets_no_copy_win_and_a_restored_target_deletes_none():
    source, target = full(job("m", movable=True)), named("b")
    (work,) = source.moves.movable()
    frozen = replace(arriving("m", 0.0).handover, stage=HandoverStage.FROZEN)
    source.moves.begin(key("m"), work.admitted.version, frozen)
    target.moves.receive(arriving("m", 0.0))
    for each in (source, target):
        each.ledger.propose(MarkUnaccounted())
    assert SimulatedSite(source).decide(key("m"), replace(frozen, copy="7")) == ""
    SimulatedSite(target).discard(key("m"), frozen.request_id)
    assert [(e.state.missions[key("m")].handover, e.state.missions[key("m")].is_held) for e in (source, target)] == [
        (None, True)
    ] * 2
