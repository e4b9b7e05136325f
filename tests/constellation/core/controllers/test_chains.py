import pytest

from constellation.core.timing import Timing
from orbit_api import CapsuleState, Cause, Effect, Kind, MissionState, Ref, RunEnd, Schedule
from orbit_api.model.agents import RunReport
from tests.harness.making import key, quota, task, work
from tests.harness.pretend import PretendCluster


def states(cluster, names):
    return [cluster.status(each).state for each in names]


def test_a_dependent_holds_no_room_reservation_or_quota_until_its_turn():
    cluster = PretendCluster(1)
    outcomes = cluster.put_all(quota(cpu=8), task("a", 4), task("b", 8, after=("a",), time_limit_s=60), task("c", 4))
    assert not any(each.refusal for each in outcomes)
    assert (cluster.running(), list(cluster.scheduler.reservations)) == (["a", "c"], [])
    assert [(each.mission, each.reason) for each in cluster.queue()] == [("b", "Dependency: it waits for a to succeed")]
    cluster.end_runs(lambda capsule: 0 if capsule.mission == "a" else None)
    cluster.run_for(1)
    assert cluster.status("b").reason.startswith("waiting for quota")
    cluster.end_runs(lambda capsule: None if capsule.mission == "b" else 0)
    cluster.run_for(1)
    assert cluster.running() == ["b"]


@pytest.mark.parametrize("how", ["fails", "is cancelled", "is deleted"])
def test_a_dependency_that_cannot_be_met_ends_the_chain_and_starts_what_takes_any_end(how):
    cluster = PretendCluster()
    cluster.put_all(task("a"), task("b", after=("a",)), task("c", after=("b",)), task("clean", after_any=("a", "c")))
    cluster.end_runs(lambda capsule: 1 if capsule.mission == "a" and how == "fails" else None)
    if how != "fails":
        cluster.cancel(key("a")) if how == "is cancelled" else cluster.delete(Ref(Kind.MISSION, "a"))
    cluster.run_for(1)
    assert states(cluster, ["b", "c", "clean"]) == ["Failed", "Failed", "Running"]
    assert [(each.end, each.reason) for each in cluster.ended("c")] == [
        (RunEnd.FAILED, "DependencyNeverSatisfied: b did not succeed")
    ]


def test_a_dependency_that_was_met_stays_met_when_its_mission_goes_and_through_a_restart():
    cluster = PretendCluster(timing=Timing(collect_every_s=1, keep_finished_s=2))
    cluster.put_all(task("quick"), task("slow"), task("last", after=("quick", "slow")))
    cluster.end_runs(lambda capsule: 0 if capsule.mission == "quick" else None)
    cluster.run_for(5)
    assert key("quick") not in cluster.state.missions
    cluster = cluster.restarted()
    cluster.end_runs(lambda capsule: 0 if capsule.mission == "slow" else None)
    cluster.run_for(1)
    assert cluster.running() == ["last"]


def test_a_success_that_is_deleted_at_once_counts():
    cluster = PretendCluster(1)
    cluster.put_all(task("a"), task("b", after=("a",)))
    cluster.end_runs(lambda capsule: 0)
    cluster.report("n0")
    cluster.delete(Ref(Kind.MISSION, "a"))
    cluster.settle(cluster.now_s)
    assert cluster.running() == ["b"]


def test_unknown_names_cycles_and_work_that_never_ends_are_refused():
    cluster = PretendCluster()
    cluster.put_all(task("a"), task("b", after=("a",)), task("c", after_any=("b",)), task("theirs", team="other"))
    cluster.put_all(work("web", "x"), task("nightly", schedule=Schedule(cron="@daily")))
    for spec, cause, words in (
        (task("x", after=("theirs",)), Cause.NOT_FOUND, "has no Mission of that name"),
        (task("b", after=("a", "c")), Cause.CONFLICT, "that is a cycle"),
        (task("a", 2, after=("c",)), Cause.CONFLICT, "that is a cycle"),
        (task("x", after=("web",)), Cause.CONFLICT, "is a service"),
        (task("x", after=("nightly",)), Cause.CONFLICT, "has a schedule"),
    ):
        index, refusal = cluster.ledger.index, cluster.put(spec).refusal
        assert (refusal.cause, words in refusal.message, cluster.ledger.index) == (cause, True, index)


def test_a_chain_that_is_applied_with_changes_runs_in_order_again():
    cluster = PretendCluster()
    cluster.end_runs(lambda _: 0)
    cluster.put_all(task("a"), task("b", after=("a",)))
    cluster.run_for(2)
    cluster.put_all(task("a", 2), task("b", 2, after=("a",)))
    assert cluster.running() == ["a"]
    cluster.run_for(2)
    assert [each.mission for each in cluster.ended()] == ["a", "b", "a", "b"]


def test_a_chain_that_failed_can_be_retried_link_by_link():
    cluster = PretendCluster()
    cluster.put_all(task("a"), task("b", after=("a",)))
    cluster.end_runs(lambda _: 1)
    cluster.run_for(1)
    cluster.end_runs(lambda _: 0)
    assert [cluster.retry(key(name)).effect for name in "ab"] == [Effect.CHANGED] * 2
    cluster.run_for(2)
    assert states(cluster, "ab") == [MissionState.SUCCEEDED] * 2


def test_held_work_is_passed_over_keeps_its_place_and_what_runs_goes_on():
    cluster = PretendCluster(1, cpu=2)
    cluster.put(task("sweep", array="0-9", replicas=1))
    cluster.put(task("filler"))
    for name in ("first", "second", "third"):
        cluster.put(task(name, time_limit_s=60))
    cluster.hold(key("first")), cluster.hold(key("sweep"))
    cluster.run_for(1)
    assert states(cluster, ["sweep", "first"]) == ["Running", "Held"]
    assert cluster.finish("sweep") == ["second"]
    cluster.release(key("first"))
    assert cluster.finish("second") == ["first"]


def test_work_that_is_submitted_held_is_admitted_on_a_full_cluster_and_placed_on_none():
    cluster = PretendCluster(1, cpu=2)
    assert not cluster.put(task("a", held=True), only_if_fits=True).refusal
    assert cluster.put(task("huge", 3, held=True), only_if_fits=True).refusal.cause is Cause.NEVER_FITS
    assert cluster.running() == []
    cluster.put(task("filler", 2))
    assert not cluster.put(task("b", after=("a",)), only_if_fits=True).refusal


def test_a_dependency_can_be_added_to_work_that_waits_and_not_to_work_that_runs():
    cluster = PretendCluster()
    cluster.put_all(task("a"), task("b", held=True), task("c"))
    assert cluster.put(task("b", after=("a", "nosuch"))).refusal.cause is Cause.NOT_FOUND
    assert "has started" in cluster.put(task("c", after=("a",))).refusal.message
    cluster.put(task("b", after=("a",)))
    assert (cluster.running(), cluster.status("b").reason) == (["a", "c"], "Dependency: it waits for a to succeed")


@pytest.mark.parametrize("endless", [task("a", schedule=Schedule(cron="@daily")), work("a", "serve")])
def test_what_others_wait_for_cannot_be_made_endless(endless):
    cluster = PretendCluster()
    cluster.put_all(task("a"), task("b", after=("a",)))
    assert "b waits for that" in cluster.put(endless).refusal.message


def test_a_retry_is_refused_while_its_dependency_is_still_failed():
    cluster = PretendCluster()
    cluster.put_all(task("a"), task("b", after=("a",)))
    cluster.end_runs(lambda _: 1)
    cluster.run_for(1)
    assert "retry that too" in cluster.retry(key("b")).refusal.message
    assert [cluster.retry(key(each)).effect for each in "ab"] == [Effect.CHANGED] * 2


def test_an_array_lets_larger_work_have_the_quota_unless_that_would_not_be_enough():
    cluster = PretendCluster()
    cluster.put_all(quota(cpu=6), work("web", "serve", cpu=2), task("sweep", array="0-99", replicas=100))
    cluster.put_all(task("huge", 5, waits_for_quota=True), task("two", 2, waits_for_quota=True))
    for slot in map(str, range(4)):
        cluster.end_runs(lambda capsule, slot=slot: 0 if capsule.key[1::2] == ("sweep", slot) else None)
        cluster.run_for(1)
    assert states(cluster, ["two", "huge"]) == ["Running", "Pending"]
    assert (cluster.status("sweep").succeeded, cluster.status("sweep").placed) == (4, 2)


def test_a_new_time_limit_reruns_no_task_that_succeeded():
    cluster = PretendCluster()
    cluster.put_all(task("a", array="0-3", replicas=4, time_limit_s=5), task("b", time_limit_s=5))
    cluster.end_runs(lambda capsule: int(capsule.slot == "2"))
    cluster.run_for(1)
    cluster.end_runs(lambda _: None)
    cluster.put(task("a", array="0-3", replicas=4, time_limit_s=50))
    cluster.put(task("b", time_limit_s=50), if_version=cluster.status("b").admitted.version)
    cluster.retry(key("a"))
    cluster.run_for(1)
    assert [(each.capsule.name, each.module.time_limit_s) for each in cluster.all_orders()] == [("a-2", 50)]


def test_a_job_that_is_held_after_a_drain_can_still_turn_out_to_have_succeeded():
    cluster = PretendCluster(1)
    cluster.put(task("a"))
    (order,) = cluster.all_orders()
    cluster.drain("n0", evict_jobs=True)
    cluster.hold(key("a"))
    cluster.report("n0", runs=(RunReport(run_id=order.run_id, state=CapsuleState.SUCCEEDED),))
    assert states(cluster, "a") == ["Succeeded"]
