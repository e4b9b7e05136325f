"""One live copy, with agents that run nothing and a clock that the test sets."""

from dataclasses import replace

import pytest

from constellation.core.changes.holds import MarkUnaccounted
from constellation.core.queries.listing import as_watched
from orbit_api import Capsule, CapsuleState, Cause, Execution, Kind, Reason, Ref, Restart, RunEnd
from orbit_api.model.agents import LedgerPosition, NodeReport, RunReport
from orbit_api.model.schedule import Overlap, Schedule
from orbit_api.primitives.errors import Retired
from tests.harness.invariants import stored_part
from tests.harness.making import Bench, job, key, node, quota, task, work
from tests.harness.pretend import PretendCluster, moment

SAVING_S = 20


def slow_to_stop(*specs, nodes=2, **settings):
    cluster = PretendCluster(nodes, **settings)
    cluster.end_runs(lambda _: None)
    cluster.stops_at_s = lambda run: run.ended.ended_s + SAVING_S
    cluster.put_all(*specs)
    cluster.run_for(1)
    return cluster


def lost(*specs, nodes=3):
    """The first Mission's node has been silent for longer than --lost-after."""
    cluster = slow_to_stop(*specs, nodes=nodes)
    cluster.silent = {cluster.nodes_of(specs[0].name)[0]}
    cluster.run_for(25)
    return cluster


def ordered(cluster):
    return sorted(each.capsule.mission for each in cluster.all_orders())


def test_a_cancelled_job_keeps_its_room_and_quota_and_its_dependents_wait_until_it_is_gone():
    cluster = slow_to_stop(quota(cpu=10), task("a", 8), task("after", 0.1, after_any=("a",)), nodes=1)
    cluster.put(task("other", 8, team="ml"))
    cluster.cancel(key("a"))
    cluster.run_for(SAVING_S - 1)
    assert (cluster.status("a").state, cluster.status("a").has_ended, ordered(cluster)) == ("Stopping", False, [])
    assert cluster.put(task("more", 8)).refusal.cause is Cause.OVER_QUOTA
    assert stored_part(cluster.stored()) == stored_part(cluster.ledger)
    cluster.run_for(2)
    assert (cluster.status("a").state, len(ordered(cluster))) == ("Cancelled", 1)
    assert (cluster.state.charged["default"]["requests.cpu"], cluster.ended("a")[0].run_s) == (100, 1 + SAVING_S)


def test_on_a_declared_node_it_ends_at_once():
    cluster = Bench(node("n", 8), task("a", 8), job("b", 8))
    cluster.cancel(key("a"))
    cluster.settle()
    assert cluster.running() == ["b"]


@pytest.mark.parametrize(
    "take_off",
    [
        lambda cluster: cluster.cancel(key("a")) and cluster.retry(key("a")),
        lambda cluster: cluster.drain("n0", evict_jobs=True),
        lambda cluster: cluster.put(work("urgent", "x", cpu=8, priority=1, node_name="n0", team="ml")),
        lambda cluster: cluster.put(task("a", 8, payload={"args": ("--changed",)})),
        lambda cluster: cluster.delete(Ref(Kind.MISSION, "a")) and cluster.put(task("a", 8), only_if_fits=True),
    ],
    ids=["retry", "drain", "preemption", "change", "delete and submit"],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_a_job_starts_again_only_once_its_last_copy_is_gone(take_off, restarts):
    cluster = slow_to_stop(quota(cpu=8), task("a", 8))
    assert cluster.nodes_of("a") == ["n0"]
    assert take_off(cluster).refusal is None
    if restarts:
        cluster, stops_at_s = cluster.restarted(), cluster.stops_at_s
        cluster.stops_at_s = stops_at_s
    cluster.run_for(SAVING_S - 1)
    assert "a" not in ordered(cluster)
    cluster.run_for(2)
    assert "a" in ordered(cluster)


def test_work_that_follows_a_deleted_job_waits_for_it_to_stop():
    cluster = slow_to_stop(task("a"), task("after", after_any=("a",)))
    cluster.delete(Ref(Kind.MISSION, "a"))
    cluster.run_for(SAVING_S - 1)
    assert (ordered(cluster), cluster.status("after").reason_code) == ([], Reason.AWAITING_STOP)
    cluster.run_for(2)
    assert ordered(cluster) == ["after"]


def test_a_schedule_replaces_a_run_only_once_that_is_gone():
    cluster = slow_to_stop(task("tick", schedule=Schedule(cron="* * * * *", overlap=Overlap.REPLACE)))
    started = set()

    def check():
        assert len(ordered(cluster)) + len(cluster.state.stopping.all()) <= 1
        started.update(ordered(cluster))

    cluster.run_for(180, check)
    assert len(started) == 3


def test_a_report_from_before_the_order_to_stop_says_nothing():
    cluster = slow_to_stop(task("a"))
    before = LedgerPosition(ledger_id="ledger", index=cluster.ledger.index)
    cluster.cancel(key("a"))
    cluster.report("n0", runs=(), obeyed=before)
    assert cluster.status("a").state == "Stopping"


def test_nothing_is_preempted_for_room_that_is_about_to_be_free():
    cluster = slow_to_stop(task("a", 8), task("b", 8))
    cluster.cancel(key("a"))
    cluster.put(task("urgent", 8, priority=1))
    assert (ordered(cluster), cluster.nodes_of("urgent")) == (["b", "urgent"], cluster.nodes_of("a"))


def test_a_small_preemptor_leaves_the_rest_of_its_victims_room_taken():
    cluster = slow_to_stop(task("big", 8), nodes=1)
    cluster.put_all(task("urgent", 1, priority=1), task("filler", 7))
    assert (ordered(cluster), cluster.state.used["cpu"]) == (["urgent"], 8000)


def test_a_watch_shows_it_stopping_and_then_failed():
    cluster, seen = slow_to_stop(task("a")), []
    cluster.ledger.follow(lambda changes: seen.extend(each.record for each in as_watched(*changes.entries)))
    cluster.cancel(key("a"))
    cluster.run_for(SAVING_S + 1)
    assert [each.state for each in seen if isinstance(each, Capsule)] == ["Stopping", "Failed"]


def test_a_job_on_a_lost_node_stays_there_and_goes_on_if_the_node_returns():
    cluster = lost(task("a", 7), work("web", "x", cpu=1))
    assert (cluster.nodes_of("a"), cluster.status("a").reason_code) == (["n0"], Reason.NODE_LOST)
    assert cluster.nodes_of("web") != ["n0"]
    assert "--force" in cluster.retry(key("a")).refusal.message
    assert "--force" in cluster.delete(Ref(Kind.NODE, "n0")).refusal.message
    cluster.silent = set()
    cluster.end_runs(lambda capsule: 0 if capsule.mission == "a" else None)
    cluster.run_for(1)
    assert (cluster.status("a").state, len(cluster.ended("a"))) == ("Succeeded", 1)


@pytest.mark.parametrize("is_cancelled", [False, True])
@pytest.mark.parametrize("deletes_node", [False, True])
def test_force_gives_a_lost_job_up(is_cancelled, deletes_node):
    cluster = lost(task("a"))
    if is_cancelled:
        cluster.cancel(key("a"))
        assert (cluster.status("a").state, cluster.retry(key("a")).refusal.cause) == ("Stopping", Cause.CONFLICT)
    if deletes_node:
        cluster.delete(Ref(Kind.NODE, "n0"), force=True)
    cluster.retry(key("a"), force=not deletes_node)
    cluster.run_for(1)
    assert cluster.nodes_of("a") in (["n1"], ["n2"])


def test_requeue_if_lost_starts_it_elsewhere():
    assert lost(task("a", requeue_if_lost=True)).nodes_of("a") in (["n1"], ["n2"])


def test_a_service_on_a_silent_node_frees_its_quota_and_a_job_does_not():
    cluster = slow_to_stop(quota(cpu=8), task("a", 3), work("web", "x", cpu=5), nodes=1)
    cluster.cancel(key("a")), cluster.delete(Ref(Kind.MISSION, "web"))
    assert cluster.state.charged["default"]["requests.cpu"] == 8000
    cluster.silent = {"n0"}
    cluster.run_for(5)
    assert cluster.state.charged["default"]["requests.cpu"] == 3000


@pytest.mark.parametrize("nodes", [1, 3])
def test_a_lost_job_fails_once_its_time_limit_has_certainly_passed_and_a_late_success_still_counts(nodes):
    cluster = slow_to_stop(task("a", time_limit_s=60), nodes=nodes)
    cluster.seen = lambda _: {"over_in_s": 90, "execution": Execution(started_at=moment(1000))}
    cluster.run_for(0.5)
    (order,) = cluster.all_orders()
    cluster.silent = {"n0"}
    cluster.run_for(5)
    cluster = cluster.restarted()
    cluster.silent = {"n0"}
    cluster.run_for(85)
    assert cluster.status("a").state == "Running"
    cluster.run_for(10)
    assert (cluster.status("a").state, cluster.status("a").reason_code) == ("Failed", Reason.NODE_LOST)
    cluster.report("n0", runs=(RunReport(run_id=order.run_id, state=CapsuleState.SUCCEEDED),))
    assert (cluster.status("a").state, cluster.ended()[-1].end) == ("Succeeded", RunEnd.SUCCEEDED)


@pytest.mark.parametrize("restart", [Restart.NEVER, Restart.ON_FAILURE])
def test_a_lost_job_fails_when_its_node_returns_without_it(restart):
    cluster = lost(task("a", restart=restart))
    cluster.machines["n0"], cluster.silent = replace(cluster.machines["n0"], agent="new"), set()
    cluster.run_for(1)
    assert (cluster.status("a").state, cluster.status("a").reason_code) == ("Failed", Reason.INTERRUPTED)


@pytest.mark.parametrize("retries", [0, 1])
def test_the_rest_of_a_lost_ranks_gang_is_stopped_and_all_restart_only_once_that_rank_is_gone(retries):
    again = {"restart": Restart.ON_FAILURE, "max_restarts": retries} if retries else {}
    cluster = lost(task("g", 8, replicas=2, gang=True, distributed=True, **again), nodes=4)
    cluster.run_for(2 * SAVING_S)
    assert (ordered(cluster), cluster.status("g").state) == ([], "Stopping")
    cluster.silent = set()
    cluster.run_for(1)
    assert cluster.status("g").state == ("Running" if retries else "Failed")


def test_the_jobs_of_a_deleted_node_wait_for_its_agents_last_report():
    cluster = slow_to_stop(task("a"))
    cluster.delete(Ref(Kind.NODE, "n0"))
    cluster.silent = {"n0"}
    cluster.run_for(60)
    assert ordered(cluster) == []
    with pytest.raises(Retired):
        cluster.report("n0", runs=(), obeyed=LedgerPosition(), retired=True)
    cluster.run_for(1)
    assert cluster.nodes_of("a") == ["n1"]


def test_after_a_restore_a_waiting_job_starts_only_once_no_node_can_be_running_it():
    cluster = slow_to_stop(task("a", held=True))
    cluster.do(MarkUnaccounted())
    cluster.release(key("a"))
    cluster.report("n0")
    cluster.report("n1", runs=(RunReport(run_id="0" * 20, state=CapsuleState.STOPPING),))
    cluster.put(task("new"), only_if_fits=True)
    cluster.put(task("requeued", requeue_if_lost=True))
    assert (ordered(cluster), "node n1" in cluster.status("a").reason) == ([], True)
    cluster.silent = {"n1"}
    cluster.run_for(5)
    assert ordered(cluster) == ["new", "requeued"]
    cluster.silent = set()
    cluster.run_for(1)
    assert ordered(cluster) == ["a", "new", "requeued"]


@pytest.mark.parametrize("completions", [0, 4])
def test_a_success_is_not_forgotten_when_a_job_is_paused(completions):
    cluster = slow_to_stop(task("a", replicas=4, completions=completions))
    cluster.end_runs(lambda capsule: 0 if capsule.slot in "13" else None)
    cluster.run_for(1)
    cluster.scale(key("a"), "", 0)
    cluster.run_for(SAVING_S + 1)
    assert cluster.status("a").state == "Pending"
    cluster.scale(key("a"), "", 4)
    cluster.settle(cluster.now_s)
    assert sorted(each.capsule.slot for each in cluster.all_orders()) == ["0", "2"]


def test_attempts_are_counted_through_preemption_and_retries_of_an_array():
    cluster = slow_to_stop(task("a", array="0-1", replicas=2))
    cluster.stops_at_s = lambda _: 0
    for name in ("n0", "n1"):
        cluster.drain(name, evict_jobs=True)
    cluster.cordon("n0", cordoned=False)
    cluster.run_for(1)
    cluster.end_runs(lambda capsule: 1 if capsule.slot == "0" and capsule.attempts < 2 else None)
    cluster.run_for(1)
    cluster.retry(key("a"))
    cluster.run_for(1)
    assert {each.capsule.slot: each.capsule.attempts for each in cluster.all_orders()} == {"0": 2, "1": 1}


def test_retention_goes_by_the_constellations_clock_after_a_restart():
    cluster = slow_to_stop(task("a"), now_s=1e9)
    two_days_ago = moment(cluster.now_s - 2 * 86400)
    execution = Execution(started_at=two_days_ago, finished_at=two_days_ago, exit_code=0)
    cluster.seen = lambda _: {"state": CapsuleState.SUCCEEDED, "execution": execution}
    cluster.run_for(1)
    cluster = cluster.restarted()
    cluster.run_for(5)
    assert cluster.status("a").state == "Succeeded"


def test_a_deleted_node_that_comes_back_with_a_new_agent_gives_up_its_old_runs():
    cluster = slow_to_stop(task("a", 8), nodes=1)
    cluster.delete(Ref(Kind.NODE, "n0"))
    cluster.machines["n0"] = replace(cluster.machines["n0"], agent="new")
    cluster.stops_at_s = lambda _: 0
    cluster.run_for(29)
    assert ordered(cluster) == []
    cluster.run_for(2)
    assert ordered(cluster) == ["a"]


def test_a_node_that_joined_after_the_backup_is_waited_for_too():
    cluster = slow_to_stop(task("a", held=True))
    late, stray = node("late", agent="x"), RunReport(run_id="0" * 20, state=CapsuleState.RUNNING)
    earlier = LedgerPosition(lineage="lineage", ledger_id="earlier")
    cluster.take_report(NodeReport(node=late, runs=(stray,), obeyed=earlier), cluster.now_s)
    cluster.release(key("a"))
    cluster.run_for(1)
    assert ordered(cluster) == []
    cluster.machines["late"] = late
    cluster.run_for(1)
    assert ordered(cluster) == ["a"]


def test_a_job_on_an_agent_of_another_protocol_is_waited_for_through_its_grace():
    cluster = slow_to_stop(task("a", grace_s=10))
    cluster.machines["n0"], cluster.stops_at_s = replace(cluster.machines["n0"], agent_protocol=0), lambda _: 0
    cluster.drain("n0", evict_jobs=True)
    cluster.run_for(9)
    assert ordered(cluster) == []
    cluster.run_for(2)
    assert ordered(cluster) == ["a"]


def test_a_job_that_is_drained_off_a_lost_node_fails_at_its_limit_and_does_not_run_again():
    cluster = slow_to_stop(task("a", time_limit_s=60))
    cluster.seen = lambda _: {"over_in_s": 60, "execution": Execution(started_at=moment(1000))}
    cluster.run_for(0.5)
    (order,) = cluster.all_orders()
    cluster.silent = {"n0"}
    cluster.run_for(5)
    cluster.drain("n0", evict_jobs=True)
    cluster.run_for(90)
    assert (ordered(cluster), cluster.status("a").reason_code) == ([], Reason.NODE_LOST)
    cluster.report("n0", runs=(RunReport(run_id=order.run_id, state=CapsuleState.SUCCEEDED),))
    assert cluster.status("a").state == "Succeeded"
