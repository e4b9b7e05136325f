from datetime import UTC, datetime

from constellation.core.changes.missions import Scale
from constellation.core.timing import Timing
from orbit_api import CapsuleState, Effect, Execution, Restart
from orbit_api.model.keys import MissionKey
from tests.harness.making import quota, work
from tests.harness.pretend import PretendCluster

TIMING = Timing(collect_every_s=1, keep_finished_s=60)


def succeed(cluster):
    execution = Execution(exit_code=0, finished_at=datetime.fromtimestamp(cluster.now_s, UTC))
    cluster.seen = lambda _: {"state": CapsuleState.SUCCEEDED, "execution": execution}


def test_completions_run_so_many_at_a_time_each_once_within_a_tight_quota():
    cluster, ran = PretendCluster(), []
    cluster.put_all(quota(cpu=3), work("job", "x", cpu=1, restart=Restart.NEVER, replicas=3, completions=10))
    cluster.seen = lambda order: ran.append(order.capsule.slot) or {"state": CapsuleState.SUCCEEDED}
    at_once = []
    cluster.run_for(0.5)
    cluster.do(Scale(MissionKey("default", "job"), "", 2))
    cluster.run_for(10, lambda: at_once.append(len(cluster.all_orders())))
    assert sorted(map(int, ran)) == list(range(10))
    assert (max(at_once), cluster.state.used) == (2, {})


def test_a_finished_job_is_kept_for_its_period_and_applying_it_again_does_not_run_it():
    cluster, job = PretendCluster(timing=TIMING), work("job", "x", restart=Restart.NEVER)
    cluster.put_all(job, work("service", "x"))
    succeed(cluster)
    cluster.run_for(59)
    assert cluster.put(job).effect is Effect.UNCHANGED
    assert (cluster.all_orders(), cluster.capsules("job")[0].execution.exit_code) == ([], 0)
    cluster.run_for(2)
    assert list(cluster.state.missions) == [("default", "service")]


def test_the_period_goes_on_across_a_restart():
    cluster = PretendCluster(timing=TIMING)
    cluster.put(work("job", "x", restart=Restart.NEVER))
    succeed(cluster)
    cluster.run_for(1)
    restarted = PretendCluster(0, ledger=cluster.ledger.fork(), timing=TIMING)
    restarted.now_s += 55
    restarted.run_for(1)
    assert restarted.state.missions
    restarted.run_for(5)
    assert not restarted.state.missions


def test_a_job_that_is_given_more_to_do_is_not_swept_away():
    cluster = PretendCluster(timing=TIMING)
    cluster.put(work("job", "x", restart=Restart.NEVER))
    succeed(cluster)
    cluster.run_for(30)
    cluster.seen = lambda _: {}
    cluster.do(Scale(MissionKey("default", "job"), "", 2))
    cluster.run_for(100)
    assert [each.state for each in cluster.capsules("job")] == [CapsuleState.SUCCEEDED, CapsuleState.PLACED]


def test_a_job_that_is_paused_part_done_is_kept_and_goes_on():
    cluster, key = PretendCluster(timing=Timing(collect_every_s=1, keep_finished_s=2)), MissionKey("default", "sweep")
    cluster.seen = lambda order: {"state": CapsuleState.SUCCEEDED} if order.capsule.slot == "0" else {}
    cluster.put(work("sweep", "x", restart=Restart.NEVER, completions=3))
    cluster.run_for(1)
    cluster.scale(key, "", 0)
    cluster.run_for(10)
    assert [each.slot for each in cluster.capsules("sweep")] == ["0"]
    cluster.seen = lambda order: {"state": CapsuleState.SUCCEEDED}
    cluster.scale(key, "", 1)
    cluster.run_for(10)
    assert not cluster.state.missions
