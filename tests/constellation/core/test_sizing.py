import itertools
import random

import pytest

from benchmarks import sizing
from constellation.core.sizing.advice import advise, history_of
from constellation.core.sizing.memory_limit import DEFAULT_RISK_PERCENT, FORMULA, MARGINS
from constellation.core.sizing.usage_history import DAY_S, UsageHistory
from constellation.core.timing import Timing
from orbit_api import CapsuleState, Execution, Kind, Recommendation, Ref, Restart, Usage
from orbit_api.model.keys import MissionKey
from tests.harness.making import amounts, work
from tests.harness.pretend import PretendCluster

MIB = 2**20


def days_of(*levels, spikes=(), risk=0, **today):
    """Each level is a day's steady (millicores, MiB). Each spike is (day, MiB)."""
    samples = [(day * DAY_S + n * 300, cpu, mib * MIB) for day, (cpu, mib) in enumerate(levels) for n in range(288)]
    samples += [(day * DAY_S + 3601, None, mib * MIB) for day, mib in spikes]
    return advise(Recommendation(name="x", **today), history_of(samples), risk_percent=risk)


@pytest.mark.slow
def test_the_aims_hold_on_the_public_trace_and_the_comparison_is_reproduced(data):
    figures, trials = sizing.measure(), sizing.Trials.load()
    best, margins = trials.fit()
    assert (sizing.FORMULAS[best], margins) == (FORMULA, MARGINS)
    slack, passed = trials.held_out()[DEFAULT_RISK_PERCENT]
    assert (slack <= sizing.MOST_SLACK_PERCENT, passed <= sizing.MOST_OVER_PERCENT) == (True, True)
    assert [round(each, 1) for each in figures["memory limit, 1.15 x p90 of peaks"][:2]] == [24.1, 1.0]


def test_steady_usage_gets_a_small_margin_and_its_waste_is_told():
    advice = days_of(*[(1000, 1000)] * 2, current_requests=amounts(cpu=4, memory="4000Mi"))
    assert 1100 <= advice.requests["cpu"] <= 1125
    assert 1000 * MIB <= advice.requests["memory"] <= advice.limits["memory"] == 1077 * MIB
    assert advice.waste == {name: n - advice.requests[name] for name, n in advice.current_requests.items()}
    assert (advice.risks, advice.reason) == ((), "")


def test_each_risk_is_told():
    tight = {"current_requests": amounts(cpu="500m", memory="500Mi"), "current_limits": amounts(cpu=1, memory="1010Mi")}
    risks = "; ".join(days_of(*[(1000, 1000)] * 2, **tight).risks)
    assert [word in risks for word in ("risks an OOM kill", "cpu limit", "slowed", "evicted")] == [True] * 4


def test_a_spike_that_came_once_fades_sooner_than_one_that_recurs():
    def limit_mib(*spike_days):
        return days_of(*[(100, 100)] * 10, spikes=[(day, 300) for day in spike_days]).limits["memory"] // MIB

    assert limit_mib(9) > limit_mib(2, 3) > 250 > 150 > limit_mib(3) > 108


def test_advice_follows_a_job_that_has_changed():
    grown, shrunk = days_of(*[(100, 100)] * 9, (900, 900)), days_of(*[(900, 900)] * 3, *[(100, 100)] * 14)
    assert (grown.requests["cpu"] > 900, grown.limits["memory"] > 900 * MIB) == (True, True)
    assert (shrunk.requests["cpu"] < 120, shrunk.limits["memory"]) == (True, 108 * MIB)


def test_history_stays_bounded():
    history, rng = UsageHistory(), random.Random(0)
    for step in range(30_000):
        history.add(step * 1000.0, rng.randrange(10**6), rng.randrange(2**40))
    assert (len(history.memory_hours), len(history.memory_days())) == (14 * 24, 14)
    assert len(history.memory._weights) < 600


def test_a_constellation_advises_after_a_day_and_at_once_after_an_oom_kill():
    cluster, samples = PretendCluster(1, timing=Timing(collect_every_s=1, keep_finished_s=1e6)), itertools.count(1)
    cluster.put_all(work("web", "x", cpu=2), work("job", "x", limits={"memory": "1Gi"}, restart=Restart.NEVER))
    cluster.seen = lambda order: (
        {
            "execution": Execution(
                usage=Usage(cpu_milli=500, memory_bytes=90 * MIB, peak_memory_bytes=100 * MIB, sample=next(samples))
            )
        }
        if order.capsule.mission == "web"
        else {"state": CapsuleState.FAILED, "execution": Execution(oom_kills=1)}
    )

    def advice(name):
        return next(cluster.recommender.recommendations(MissionKey("default", name), cluster.now_s))

    cluster.run_for(5)
    assert (advice("web").requests, advice("web").reason[:18]) == ({}, "too little history")
    assert (advice("job").limits, advice("job").risks) == ({"memory": 1229 * MIB}, ("it was OOMKilled at 1Gi",))
    index = cluster.ledger.index
    for _ in range(24):
        cluster.now_s += 3600
        cluster.report("n0")
    assert 550 <= advice("web").requests["cpu"] <= 562
    assert (advice("web").limits["memory"], cluster.ledger.index) == (119 * MIB, index)
    cluster.run_for(20)
    before, cluster = (advice("web"), advice("job")), cluster.restarted()
    assert (advice("web"), advice("job")) == before
    cluster.delete(Ref(Kind.MISSION, "web"))
    cluster.put(work("web", "x"))  # Before its history has left the journal.
    assert (
        cluster.recommender.missions("", "") == cluster.restarted().recommender.missions("", "") == [("default", "job")]
    )


def test_less_risk_takes_more_memory():
    limits = [days_of(*[(100, 1000)] * 3, risk=risk).limits["memory"] for risk in (0.5, 0.7, 1.75, 3, 20)]
    assert limits == sorted(set(limits), reverse=True)
    assert limits[2] == days_of(*[(100, 1000)] * 3).limits["memory"]
