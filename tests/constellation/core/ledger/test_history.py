"""What a commit records of the runs that it ends, and whose work they count as."""

from dataclasses import replace
from datetime import timedelta

import pytest

from constellation.core.ledger.records import Author
from orbit_api import CapsuleState, Cause, Execution, Kind, LimitRange, Proposal, Ref, RunEnd
from tests.harness.making import key, task, work
from tests.harness.pretend import PretendCluster, moment


def test_a_preempted_run_is_recorded_with_who_took_its_room_and_counts_until_it_is_gone():
    cluster = PretendCluster(1)
    cluster.end_runs(lambda _: None)
    cluster.put(task("low", 8), user="ada")
    cluster.run_for(10)
    cluster.put(task("urgent", 8, priority=5, team="ops"))
    assert cluster.ended() == []
    cluster.run_for(0.5)
    (run,) = cluster.ended()
    assert (run.name, run.user, run.user_verified, run.node, run.run_s) == ("low-0", "ada", False, "n0", 10.5)
    assert (run.end, run.reason, run.exit_code) == (
        RunEnd.REQUEUED,
        "preempted by ops/urgent, which has a higher priority",
        None,
    )


@pytest.mark.parametrize("skew_s", [0, -86400, 86400])
def test_time_run_is_the_nodes_though_the_verdict_comes_late_or_its_clock_is_off(skew_s):
    cluster = PretendCluster(1)
    cluster.put(task("job"))
    placed_s, started = cluster.now_s, moment(cluster.now_s + 1 + skew_s)
    cluster.run_for(100)
    execution = Execution(started_at=started, finished_at=started + timedelta(seconds=7), exit_code=0)
    cluster.seen = lambda _: {"state": CapsuleState.SUCCEEDED, "execution": execution}
    cluster.run_for(1)
    (run,) = cluster.ended()
    assert run.run_s == 7
    assert placed_s <= run.started_s <= run.ended_s <= cluster.now_s


def test_every_way_off_a_node_makes_one_record_and_rewriting_a_capsule_none():
    cluster = PretendCluster(1)
    cluster.put_all(work("web", "x", replicas=2), task("changed"), task("deleted"), task("kept"), task("waits", 99))
    cluster.put_all(task("changed", 2), task("kept", priority=3, time_limit_s=60))
    cluster.scale(key("web"), "", 1)
    for name in ("deleted", "waits"):
        cluster.delete(Ref(Kind.MISSION, name))
    cluster.cancel(key("web"), "ada")
    cluster.run_for(0.5)
    assert [(each.name, each.reason.removeprefix("Cancelled: ")) for each in cluster.ended()] == [
        ("waits", "its Mission was deleted"),
        ("changed-0", "its Mission was changed or scaled down"),
        ("web-1", "its Mission was changed or scaled down"),
        ("deleted-0", "its Mission was deleted"),
        ("web-0", "by ada"),
    ]


def test_a_cancelled_service_stays_stopped_until_it_is_retried_or_changed():
    cluster = PretendCluster()
    cluster.put_all(work("web", "x", replicas=2), work("daemon", "x", per_node=True))
    cluster.cancel(key("web")), cluster.cancel(key("daemon"))
    cluster.machines["new"] = replace(cluster.machines["n0"], name="new", agent="other")
    cluster.run_for(2)
    assert (cluster.scale(key("web"), "", 3).refusal.cause, cluster.running()) == (Cause.CONFLICT, [])
    cluster.retry(key("daemon"))
    cluster.put(work("web", "y", replicas=2))
    assert (cluster.status("web").placed, cluster.status("daemon").placed) == (2, 4)


def test_whoever_changes_what_a_mission_runs_becomes_its_user():
    cluster = PretendCluster()

    def user_after(spec, verified):
        list(cluster.apply_in_parts([Proposal(spec, user="login")], Author("", verified)))
        cluster.run_for(0.5)
        return cluster.all_orders()[0].user

    assert user_after(task("job"), "ada") == "ada"
    assert user_after(task("job", priority=1, time_limit_s=99), "bob") == "ada"
    assert user_after(task("job", payload={"args": ("--evil",)}), "bob") == "bob"
    assert user_after(task("job", user="ada"), "") == ""


def test_a_longer_time_limit_keeps_the_run_and_moves_the_reservation_behind_it():
    cluster = PretendCluster(1)
    cluster.put(task("train", 6, time_limit_s=100))
    cluster.put(task("big", 8, time_limit_s=100))
    cluster.put(task("filler", 2, time_limit_s=500))
    (before,) = cluster.all_orders()
    cluster.put(task("train", 6, time_limit_s=1000))
    after = next(each for each in cluster.all_orders() if each.capsule.mission == "train")
    assert (after.run_id, after.module.time_limit_s, cluster.ended()) == (before.run_id, 1000, [])
    assert [each.start_s - cluster.now_s for each in cluster.scheduler.reservations] == [1000]
    assert cluster.running() == ["train", "filler"]


def test_a_new_time_limit_keeps_to_the_limit_range_and_reruns_a_job_that_has_ended():
    cluster = PretendCluster(1)
    cluster.put_all(LimitRange(max_time_limit_s=500), task("job"))
    assert cluster.put(task("job", time_limit_s=501)).refusal.cause is Cause.LIMIT_RANGE
    cluster.finish("job")
    cluster.put(task("job", time_limit_s=400))
    assert cluster.running() == ["job"]


def test_a_definition_runs_as_whoever_sent_it_whatever_a_teammate_changes_around_it():
    cluster, first = PretendCluster(), work("web", "adas", replicas=2)
    extra = replace(first.modules[0], name="extra", replicas=0)
    for spec, user in ((first, "ada"), (replace(first, modules=(*first.modules, extra)), "bob")):
        list(cluster.apply_in_parts([Proposal(spec)], Author("", user)))
        cluster.run_for(1)
        assert {each.user for each in cluster.all_orders()} == {"ada"}
    cluster.seen = lambda order: {"execution": Execution(ready=order.module.payloads[0].command == ("adas",))}
    list(cluster.apply_in_parts([Proposal(work("web", "eves", replicas=2))], Author("", "eve")))
    cluster.run_for(1)
    running = {(each.module.payloads[0].command[0], each.user) for each in cluster.all_orders()}
    assert (running, {each.user for each in cluster.ended()}) == ({("adas", "ada"), ("eves", "eve")}, {"ada"})
