from collections import Counter

import pytest

from constellation.core.changes.arrays import PENDING_TASKS
from orbit_api import Cause, Effect, MissionState, RunEnd
from orbit_api.model.indexes import parse_indexes
from orbit_api.primitives import limits
from tests.harness.making import key, quota, task
from tests.harness.pretend import PretendCluster


def runs_of(cluster, name="sweep"):
    return Counter(int(each.slot) for each in cluster.ended(name) if each.slot)


def test_tasks_run_so_many_at_a_time_and_a_failure_stops_no_other():
    cluster, at_once = PretendCluster(), []
    cluster.put(task("sweep", array="1,5,10-50:10", replicas=3))
    cluster.end_runs(lambda capsule: 3 * (capsule.slot in ("5", "40")))
    cluster.run_for(5, lambda: at_once.append(len(cluster.all_orders())))
    status = cluster.status("sweep")
    assert (max(at_once), runs_of(cluster)) == (3, dict.fromkeys([1, 5, 10, 20, 30, 40, 50], 1))
    assert (status.state, status.succeeded, status.failed_tasks, status.exit_code) == ("Failed", 5, "5,40", 3)


def test_an_array_of_100_000_waits_as_a_few_capsules_and_counts_in_full():
    cluster = PretendCluster(1, cpu=4)
    cluster.put(task("sweep", array="0-99999", replicas=50_000))
    status = cluster.status("sweep")
    assert (cluster.state.capsule_count, status.placed, status.pending) == (4 + PENDING_TASKS, 4, 99_996)
    assert sum(each.capsules for each in cluster.queue()) == 99_996


def test_an_array_fills_all_free_room_ahead_of_lower_priority():
    cluster = PretendCluster(3, cpu=100)
    cluster.put_all(task("low", replicas=50), task("sweep", array="0-999", replicas=1000, priority=1, preempts=False))
    assert (cluster.status("sweep").placed, cluster.status("low").placed) == (300, 0)


def test_arrays_take_turns_at_a_quota_that_holds_one_task():
    cluster = PretendCluster()
    outcomes = cluster.put_all(quota(cpu=1), *(task(name, array="0-5", replicas=6) for name in "ab"))
    assert not any(each.refusal for each in outcomes)
    assert (
        "waiting for quota: team default would exceed its quota: requests.cpu needs 1 more"
        in cluster.status("b").reason
    )
    cluster.end_runs(lambda _: 0)
    cluster.run_for(10)
    assert {each.mission for each in cluster.ended()[:4]} == {"a", "b"}
    assert cluster.status("a").state is cluster.status("b").state is MissionState.SUCCEEDED


def test_an_array_whose_one_task_is_past_the_quota_is_refused_with_the_numbers():
    cluster = PretendCluster()
    refusal = cluster.put_all(quota(cpu=1), task("sweep", 2, array="0-5"))[1].refusal
    assert (refusal.cause, refusal.asked, refusal.hard) == (
        Cause.OVER_QUOTA,
        {"requests.cpu": 2000},
        {"requests.cpu": 1000},
    )


def test_one_task_must_fit_now_and_a_full_quota_lets_it_queue():
    cluster = PretendCluster(1, cpu=2)
    assert not cluster.put(task("a", array="0-99", replicas=100), only_if_fits=True).refusal
    assert cluster.put(task("b", 3, array="0-1"), only_if_fits=True).refusal.cause is Cause.NEVER_FITS
    cluster = PretendCluster(1)
    cluster.put_all(quota(cpu=1), task("first"))
    refusal = cluster.put(task("a", array="0-9"), only_if_fits=True).refusal
    assert (refusal.cause, "1 of 1 used" in refusal.message) == (Cause.NO_ROOM, True)


@pytest.mark.parametrize("restarts", [False, True])
def test_pruned_tasks_still_count_and_a_retry_runs_just_those_that_failed(monkeypatch, restarts):
    monkeypatch.setattr(limits, "ENDED_TASKS", 10)
    cluster, bad = PretendCluster(), {3, 150, 299}
    cluster.put(task("sweep", array="0-299", replicas=24))
    cluster.end_runs(lambda capsule: int(int(capsule.slot) in bad))
    cluster.run_for(10)
    cluster = cluster.restarted() if restarts else cluster
    status = cluster.status("sweep")
    assert cluster.state.capsule_count <= 10
    assert (status.state, status.succeeded, status.failed_tasks) == ("Failed", 297, "3,150,299")
    cluster.end_runs(lambda _: 0)
    assert cluster.retry(key("sweep")).effect is Effect.CHANGED
    cluster.run_for(5)
    assert runs_of(cluster) == {index: 1 + (index in bad) for index in range(300)}
    assert (cluster.status("sweep").state, cluster.retry(key("sweep")).effect) == ("Succeeded", Effect.UNCHANGED)


def test_cancelling_some_tasks_leaves_the_rest_and_cancelling_all_makes_one_record_each_of_the_unstarted():
    cluster = PretendCluster()
    cluster.put(task("sweep", array="0-999", replicas=2))
    cluster.cancel(key("sweep"), "ada", parse_indexes("1-3,500"))
    cluster.settle(cluster.now_s)
    assert sorted(each.capsule.slot for each in cluster.all_orders()) == ["0", "4"]
    assert cluster.cancel(key("sweep"), "ada", parse_indexes("1000")).refusal.cause is Cause.NOT_FOUND
    cluster.cancel(key("sweep"), "ada")
    cluster.run_for(2)
    assert {each.end for each in cluster.ended()} == {RunEnd.CANCELLED}
    assert [each.slot or each.tasks for each in cluster.ended()] == ["2-3,500", "5-499,501-999", "1", "0", "4"]
    assert (cluster.status("sweep").failed, cluster.state.charged, cluster.queue()) == (
        1000,
        {"default": {"missions": 1}},
        [],
    )


def test_a_longer_range_or_fewer_at_once_keeps_what_is_done_or_running():
    cluster = PretendCluster()
    cluster.put(task("sweep", array="0-5", replicas=4))
    cluster.end_runs(lambda capsule: 0 if capsule.slot == "0" else None)
    cluster.run_for(1)
    running = {each.run_id for each in cluster.all_orders()}
    cluster.put(task("sweep", array="0-7", replicas=1))
    assert ({each.run_id for each in cluster.all_orders()}, len(running)) == (running, 4)
    cluster.end_runs(lambda _: 0)
    cluster.run_for(5)
    assert runs_of(cluster) == dict.fromkeys(range(8), 1)


def test_each_task_is_ordered_with_its_own_value_and_no_other():
    cluster = PretendCluster()
    cluster.put(task("sweep", array="0-1", array_values=("a b", "$c"), replicas=2))
    modules = {each.capsule.slot: each.module for each in cluster.all_orders()}
    words = {slot: each.payloads[0].command + each.payloads[0].args for slot, each in modules.items()}
    assert words == {"0": ("x", "a b"), "1": ("x", "$c")}
    assert not modules["0"].array_values
