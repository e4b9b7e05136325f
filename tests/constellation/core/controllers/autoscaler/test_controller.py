import itertools
import random
from datetime import timedelta

import pytest

from constellation.core.changes.missions import Scale
from constellation.core.controllers.autoscaler.executor import execute
from constellation.core.controllers.autoscaler.pacing import Pacer
from constellation.core.ledger.checkpoints import Checkpoint
from orbit_api import (
    Autoscaler,
    Cause,
    DisruptionBudget,
    Effect,
    Execution,
    Kind,
    Pace,
    Percents,
    Portion,
    RateLimit,
    Ref,
    Restart,
    Select,
    Usage,
)
from tests.harness.making import amounts, quota, work
from tests.harness.pretend import PretendCluster

KEY = ("default", "web")
MIB = 2**20


def scaler(**fields):
    return Autoscaler(
        **{"name": "web", "max_replicas": 30, "utilization": Percents(cpu=50), "down": Pace(window_s=0)} | fields
    )


class Loaded(PretendCluster):
    """`total_milli` of CPU is shared evenly by the Module's capsules."""

    def __init__(self, replicas, *specs, total_milli=None, memory=None, **settings):
        super().__init__(cpu=16, **settings)
        self.total_milli = 500 * replicas if total_milli is None else total_milli
        self.sample, self.samples = {}, itertools.count(1)
        self.seen = lambda _: {"execution": Execution(ready=True, usage=self.usage())}
        self.put_all(work("web", "serve", cpu=1, memory=memory, replicas=replicas), *specs)

    def usage(self):
        fields = {
            "cpu_milli": self.total_milli // self.replicas,
            "memory_bytes": 100 * MIB,
            "sample": next(self.samples),
        }
        return Usage(**fields | self.sample)

    @property
    def replicas(self):
        return self.state.missions[KEY].modules[0].replicas

    @property
    def status(self):
        return self.autoscaling.status(self.state.autoscalers["default"]["web"])

    def counts(self, seconds, each_step=lambda: None):
        """The counts that it goes through."""
        seen = [self.replicas]
        self.run_for(seconds, lambda: (seen.append(self.replicas), each_step()))
        return [count for count, _ in itertools.groupby(seen)]


def test_up_is_at_once_within_the_default_rate_limit_and_the_maximum():
    cluster = Loaded(2, scaler(), total_milli=50_000)
    assert cluster.counts(3) == [2, 6]
    assert cluster.status.decision.endswith("are wanted, held back by its rate limit.")
    assert cluster.counts(60) == [6, 12, 24, 30]
    assert "held back by its maximum" in cluster.status.decision
    assert cluster.status.last_change.startswith(
        "Scaled from 24 to 30: cpu is at 208% of its request, for a target of 50%"
    )


def test_the_first_step_down_is_to_the_highest_recommendation_in_the_window():
    pacer, current, steps = Pacer(10, 0), 10, []
    for period, wish in enumerate([9, 8, 7] + [7] * 9, start=1):
        step = pacer.step(scaler(down=Pace(window_s=120)), current, wish, 15 * period)
        if step.replicas != current:
            steps.append((15 * period, current := step.replicas))
    assert steps == [(120, 9), (135, 8), (150, 7)]


def test_down_waits_for_its_window_even_just_after_a_restart_or_a_blackout():
    cluster = Loaded(10, scaler(down=Pace(window_s=60)), total_milli=1000)
    assert cluster.counts(50) == [10]
    restarted = Loaded(10, ledger=cluster.ledger.fork(), total_milli=1000)
    assert restarted.counts(50) == [10]
    restarted.sample = {"age": timedelta(seconds=5)}
    assert restarted.counts(100) == [10]
    restarted.sample = {}
    assert restarted.counts(55) == [10]
    assert "2 are wanted, held back by its 60s window" in restarted.status.decision
    assert restarted.counts(10) == [10, 2]


def test_an_up_window_rides_out_a_spike():
    cluster = Loaded(2, scaler(up=Pace(window_s=10)))
    cluster.run_for(20)
    cluster.total_milli = 2000
    assert cluster.counts(8) == [2]
    assert cluster.counts(4) == [2, 4]


@pytest.mark.parametrize(
    ("select", "counts"), [(Select.MAX, [20, 10, 5, 2, 1]), (Select.MIN, [20, 17, 14, 11, 8]), (Select.DISABLED, [20])]
)
def test_rate_limits_down(select, counts):
    limits = (RateLimit(change=Portion("3"), period_s=10), RateLimit(change=Portion("50%"), period_s=10))
    assert Loaded(20, scaler(down=Pace(window_s=0, limits=limits, select=select)), total_milli=0).counts(38) == counts


def test_load_that_wobbles_inside_the_tolerance_changes_nothing():
    cluster, rng = Loaded(10, scaler()), random.Random(1)
    version = cluster.state.missions[KEY].version
    assert cluster.counts(300, lambda: setattr(cluster, "total_milli", rng.randint(4500, 5500))) == [10]
    assert cluster.state.missions[KEY].version == version
    cluster.total_milli = 5300
    cluster.put(scaler(tolerance=0.05))
    assert cluster.counts(5) == [10, 11]


@pytest.mark.parametrize(("total_milli", "counts"), [(500, [3]), (2500, [3, 5])])
def test_a_target_that_cannot_be_judged_stops_a_step_down_and_not_a_step_up(total_milli, counts):
    cluster = Loaded(3, scaler(utilization=Percents(cpu=50, memory=50)), total_milli=total_milli)
    assert cluster.counts(10) == counts
    assert total_milli > 500 or "memory has no request" in cluster.status.decision


def test_the_largest_answer_wins():
    cluster = Loaded(3, scaler(average=amounts(memory="50Mi"), max_replicas=6), total_milli=0)
    assert cluster.counts(3) == [3, 6]
    assert "memory is at 100Mi a capsule, for a target of 50Mi" in cluster.status.last_change


def test_one_sample_is_counted_once_and_decisions_are_a_period_apart():
    fast = Pace(limits=(RateLimit(change=Portion("100")),))
    cluster = Loaded(1, scaler(up=fast))
    cluster.sample = {"sample": 7, "cpu_milli": 1000}
    assert cluster.counts(30)[:2] == [1, 2]
    assert "no fresh samples" in cluster.status.decision
    assert cluster.replicas == 2

    cluster, times = Loaded(1, scaler(up=fast)), []
    cluster.autoscaling.on_change = lambda *_: times.append(cluster.now_s)
    cluster.sample = {"cpu_milli": 600}
    cluster.run_for(10)
    times = sorted(set(times))
    assert len(times) > 5
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 1


def test_the_cpu_of_starting_up_is_not_load():
    cluster = Loaded(2, scaler(), total_milli=9000)
    cluster.sample = {"warming_up": True}
    assert cluster.counts(10) == [2]


def test_quota_binds_it_and_it_says_so():
    cluster = Loaded(2, scaler(), quota(cpu=5), total_milli=4000)
    assert cluster.counts(30) == [2, 5]
    assert "8 are wanted, held back by quota" in cluster.status.decision


def test_it_cannot_overwrite_a_newer_change():
    cluster = Loaded(2)
    seen = cluster.state.missions[KEY]
    cluster.do(Scale(KEY, "", 7))
    assert "version" in execute(cluster.ledger, seen, "main", 3).held_by
    assert cluster.replicas == 7


def test_applying_the_mission_again_keeps_the_count_until_the_autoscaler_goes():
    cluster = Loaded(2, scaler(), total_milli=2500)
    assert cluster.counts(5) == [2, 5]
    assert cluster.put(work("web", "serve", cpu=1, replicas=2)).effect is Effect.UNCHANGED
    cluster.put(work("web", "serve-2", cpu=1, replicas=2))
    assert cluster.replicas == 5
    cluster.delete(Ref(Kind.AUTOSCALER, "web"))
    cluster.put(work("web", "serve-2", cpu=1, replicas=2))
    assert cluster.replicas == 2


def test_bounds_come_first_and_zero_turns_it_off():
    cluster = Loaded(1, scaler(min_replicas=3))
    cluster.silent = set(cluster.machines)
    assert cluster.counts(3) == [1, 3]
    cluster.do(Scale(KEY, "", 0))
    assert cluster.counts(3) == [0]
    assert "scaled to 0" in cluster.status.decision


def test_it_says_when_it_has_nothing_to_scale_and_has_no_rival():
    cluster = Loaded(1, scaler(mission="job"))
    assert cluster.status.decision == "Idle: there is no Mission job."
    cluster.put(work("job", "x", restart=Restart.NEVER))
    assert "is not autoscaled" in cluster.status.decision
    assert cluster.put(scaler(name="rival", mission="job", module="main")).refusal.cause is Cause.CONFLICT


def test_a_mission_that_is_made_again_gets_a_whole_window_of_its_own():
    cluster = Loaded(2, scaler(down=Pace(window_s=60)))
    cluster.run_for(100)
    cluster.delete(Ref(Kind.MISSION, "web"))
    cluster.put(work("web", "serve", cpu=1, replicas=20))
    assert cluster.counts(50) == [20]


def after_a_restart(cluster, outage_s=0):
    cluster.now_s += outage_s
    settings = {"ledger": cluster.stored(), "now_s": cluster.now_s, "nodes": 0}
    again = Loaded(cluster.replicas, total_milli=cluster.total_milli, **settings)
    again.machines, again.samples = cluster.machines, cluster.samples
    return again


@pytest.mark.parametrize("outage_s", [0, 1000])
def test_a_window_goes_on_after_a_restart_from_where_it_was(outage_s):
    cluster = Loaded(8, scaler(down=Pace(window_s=60)))
    cluster.run_for(5)
    cluster.total_milli = 1000
    assert cluster.counts(40) == [8]
    cluster = after_a_restart(cluster, outage_s)
    assert (cluster.counts(15), cluster.counts(10)) == ([8], [8, 2])


def test_a_restart_does_not_lift_a_rate_limit():
    slow = Pace(limits=(RateLimit(change=Portion("1"), period_s=60),))
    cluster = Loaded(2, scaler(up=slow), total_milli=9000)
    assert cluster.counts(10) == [2, 3]
    cluster = after_a_restart(cluster)
    assert "Scaled from 2 to 3" in cluster.status.last_change
    assert (cluster.counts(45), cluster.counts(10)) == ([3], [3, 4])


def test_a_steady_autoscaler_writes_nothing_and_a_deleted_one_leaves_nothing():
    cluster, saved = Loaded(4, scaler()), []
    cluster.run_for(5)
    cluster.ledger.follow(
        lambda changes: saved.extend(e.record.key for e in changes.entries[0].private if type(e.record) is Checkpoint)
    )
    cluster.run_for(60)
    assert "autoscaler/default/web" in cluster.ledger.checkpoints.keys() - saved
    cluster.delete(Ref(Kind.AUTOSCALER, "web"))
    cluster.delete(Ref(Kind.MISSION, "web"))
    cluster.machines = {}
    cluster.run_for(2)
    assert cluster.ledger.checkpoints == {}


def test_it_stays_above_what_a_disruption_budget_needs():
    cluster = Loaded(6, scaler(), DisruptionBudget(name="web", min_available=Portion("3")), total_milli=100)
    assert cluster.counts(10) == [6, 3]
    assert "held back by DisruptionBudget web" in cluster.status.decision
