import pytest

from orbit_api import Allocation, Condition, JobFilter, JobOptions, JobState, Milestone, Reason
from orbit_api.primitives import limits
from tests.harness.making import key, node, task
from tests.harness.pretend import PretendCluster, moment


def waiting_for(name, until, **fields):
    return JobOptions(conditions=(Condition(mission=name, until=until, **fields),))


def rows(cluster, name):
    return list(filter(None, cluster.read.jobs(JobFilter(names=(name,))).live()))


@pytest.mark.parametrize(
    ("until", "code", "state"),
    [
        (Milestone.STARTED, None, "Running"),
        (Milestone.FAILED, None, "Pending"),
        (Milestone.FAILED, 1, "Running"),
        (Milestone.FAILED, 0, "Failed"),
        (Milestone.ENDED, 1, "Running"),
        (Milestone.SUCCEEDED, 1, "Failed"),
    ],
)
def test_a_condition_follows_how_the_other_job_has_fared(until, code, state):
    cluster = PretendCluster()
    cluster.put_all(task("a"), task("b", job=waiting_for("a", until)))
    cluster.end_runs(lambda capsule: code if capsule.mission == "a" else None)
    cluster.run_for(2)
    assert cluster.status("b").state == state


def test_a_later_start_and_a_delay_hold_through_a_restart():
    cluster = PretendCluster()
    later = JobOptions(begin=moment(cluster.now_s + 20))
    cluster.put_all(task("a"), task("b", job=waiting_for("a", Milestone.STARTED, delay_s=10)), task("c", job=later))
    cluster.run_for(2)
    assert [each.reason_code for each in rows(cluster, "c")] == [Reason.BEGIN_TIME]
    cluster = cluster.restarted()
    for seconds, running in ((6, ["a"]), (4, ["a", "b"]), (10, ["a", "b", "c"])):
        cluster.run_for(seconds)
        assert cluster.running() == running


def test_each_task_starts_when_its_match_has_succeeded_and_fails_when_that_has():
    cluster, three = PretendCluster(), {"array": "0-2", "replicas": 3}
    cluster.put_all(task("a", **three), task("b", **three, job=waiting_for("a", Milestone.EACH_TASK)))
    cluster.end_runs(lambda capsule: {"0": 0, "1": 1}.get(capsule.slot) if capsule.mission == "a" else None)
    cluster.run_for(2)
    assert [each.slot for each in cluster.capsules("b")] == ["0"]
    cluster.end_runs(lambda _: 0)
    cluster.run_for(3)
    ends = {each.slot or each.tasks: each.reason_code for each in cluster.ended("b")}
    assert (sorted(ends), ends["1"]) == (["0", "1", "2"], Reason.DEPENDENCY_NEVER_SATISFIED)
    assert cluster.status("b").state == "Failed"


def test_work_that_may_not_be_requeued_fails_when_it_is_preempted():
    cluster = PretendCluster(1)
    cluster.put_all(task("once", 4, no_requeue=True), task("again", 4))
    cluster.put(task("urgent", 8, priority=10))
    cluster.run_for(2)
    assert [(each.state, each.reason_code) for each in rows(cluster, "once")] == [(JobState.FAILED, Reason.PREEMPTED)]
    assert [each.state for each in rows(cluster, "again")] == [JobState.PENDING]


def test_a_requeued_job_runs_again_though_it_exits_with_success_on_being_stopped():
    cluster = PretendCluster(1)
    cluster.put(task("a"))
    (first,) = cluster.capsules("a")
    cluster.end_runs(lambda capsule: 0 if capsule.run == first.run else None)
    cluster.requeue(key("a"), "ada", 0)
    cluster.run_for(2)
    assert [(each.state, each.attempts) for each in rows(cluster, "a")] == [(JobState.RUNNING, 1)]


def test_an_exclusive_job_takes_whole_nodes_and_spares_those_with_gpus_if_it_can():
    cluster = PretendCluster(2)
    cluster.machines["g"] = node("g", 8, gpu=1, agent="g")
    cluster.run_for(1)
    ranks = {"gang": True, "distributed": True, "exclusive": True, "allocation": Allocation()}
    cluster.put(task("two", replicas=2, **ranks))
    assert [(each.nodes, each.requests["cpu"]) for each in rows(cluster, "two")] == [(("n0", "n1"), 8000)]
    cluster.put(task("three", replicas=3, **ranks))
    cluster.cancel(key("two"))
    cluster.run_for(2)
    assert [each.nodes for each in rows(cluster, "three")] == [("g", "n0", "n1")]


def test_a_delay_runs_from_the_other_jobs_start_though_that_came_first():
    cluster = PretendCluster()
    cluster.put(task("a"))
    cluster.run_for(8)
    cluster.put_all(*(task(f"b{s}", job=waiting_for("a", Milestone.STARTED, delay_s=s)) for s in (5, 10)))
    for seconds, running in ((1, ["a", "b5"]), (2, ["a", "b5", "b10"])):
        cluster.run_for(seconds)
        assert cluster.running() == running


def test_a_task_that_is_requeued_long_after_its_success_still_counts_that_attempt(monkeypatch):
    monkeypatch.setattr(limits, "ENDED_TASKS", 2)
    cluster = PretendCluster()
    cluster.put(task("a", array="0-9", replicas=2))
    cluster.end_runs(lambda capsule: None if capsule.attempts else 0)
    cluster.run_for(10)
    assert "0" not in [each.slot for each in cluster.capsules("a")]
    cluster.requeue(key("a"), "ada", 1)
    cluster.run_for(1)
    assert [(each.capsule.slot, each.capsule.attempts) for each in cluster.all_orders()] == [("0", 1)]


def test_a_job_that_is_requeued_on_a_silent_node_does_not_start_beside_itself():
    cluster = PretendCluster(2)
    cluster.put(task("a"))
    cluster.run_for(1)
    cluster.silent = set(cluster.nodes_of("a"))
    cluster.requeue(key("a"), "ada", 0)
    cluster.run_for(900)
    assert cluster.nodes_of("a") == [""]
    cluster.silent = set()
    cluster.run_for(2)
    assert cluster.running() == ["a"]
