import pytest

from constellation.core.ledger.use import HALF_LIFE_S
from constellation.core.queries.listing import Selection
from constellation.core.scheduler.queue.order import QueueOrder
from constellation.journal.sqlite import SqliteJournal
from orbit_api import Cause, FairShare, InvalidInput, Kind, LimitRange, Mission, Proposal, Ref
from tests.harness.making import Bench, amounts, job, mission, module, node, quota, share, take_snapshot


def jobs(team, count, cpu=1, **fields):
    return [job(f"{team}{number}", cpu, team=team, **fields) for number in range(count)]


def cpus(bench):
    return {team: running["cpu"] // 1000 for team, running in bench.state.running.items()}


@pytest.mark.parametrize("order", QueueOrder)
def test_idle_room_is_lent_and_taken_back_up_to_the_guarantee(order):
    bench = Bench(node("n", 8), share("b", guaranteed={"cpu": 3}), *jobs("a", 8), order=order)
    assert cpus(bench) == {"a": 8}
    bench.put_all(*jobs("b", 5))
    assert cpus(bench) == {"a": 5, "b": 3}
    assert bench.reason("a7").endswith("(preempted by b/b0, whose team is below its guarantee)")


def test_a_guarantee_that_is_given_later_takes_effect_at_once():
    bench = Bench(node("n", 4), *jobs("a", 4))
    bench.put_all(*jobs("b", 2))
    bench.put(share("b", guaranteed={"cpu": 2}))
    assert cpus(bench) == {"a": 2, "b": 2}


def test_nothing_within_another_guarantee_is_taken_even_if_the_operator_promised_too_much():
    bench = Bench(node("n", 8), share("a", guaranteed={"cpu": 6}), share("b", guaranteed={"cpu": 6}), *jobs("a", 8))
    bench.put_all(*jobs("b", 6))
    assert cpus(bench) == {"a": 6, "b": 2}
    bench.put(share("a", guaranteed={"cpu": 5}))
    assert cpus(bench) == {"a": 5, "b": 3}


def test_a_whole_node_is_taken_back_though_the_borrowers_newest_work_is_scattered():
    shares = share("a", guaranteed={"cpu": 4}), share("b", guaranteed={"cpu": 4})
    bench = Bench(node("m"), node("n"), *shares, *jobs("a", 8), policy="spread")
    bench.put(job("whole", 4, team="b"))
    assert cpus(bench) == {"a": 4, "b": 4}


@pytest.mark.parametrize(
    ("holder", "claimant"),
    [({"priority": 1}, {}), ({}, {"preempts": False}), ({}, {"cpu": 3}), ({"per_node": True}, {})],
)
def test_a_guarantee_evicts_no_higher_or_per_node_work_and_nothing_for_work_beyond_it(holder, claimant):
    bench = Bench(node("n", 4), share("b", guaranteed={"cpu": 2}), mission("held", 4, team="a", **holder))
    bench.put(job("claim", team="b", **claimant))
    assert bench.running() == ["held"]


def test_a_guarantee_of_gpus_does_not_cover_work_without_any():
    bench = Bench(node("n", 4, gpu=1), share("b", guaranteed={"gpu": 1}), *jobs("a", 4))
    bench.put(job("plain", team="b"))
    bench.put(job("trainer", gpu=1, team="b"))
    assert (bench.nodes_of("plain"), bench.nodes_of("trainer")) == ([""], ["n"])


def test_work_past_the_most_waits_and_a_quota_still_refuses():
    bench = Bench(node("n", 8), share("a", most={"cpu": 2}), quota("a", cpu=4), *jobs("a", 4))
    assert cpus(bench) == {"a": 2}
    assert bench.reason("a2") == "team a may run cpu 2 at most, and runs 2"
    assert bench.put(job("fifth", team="a")).refusal.cause is Cause.OVER_QUOTA
    assert bench.finish("a0") == ["a2"]
    assert bench.put(job("now", team="a"), only_if_fits=True).refusal.cause is Cause.NO_ROOM
    bench.delete(Ref(Kind.FAIR_SHARE, "default", "a"))
    bench.settle()
    assert cpus(bench) == {"a": 3}


def test_work_that_is_alone_past_the_most_says_so_and_holds_up_nothing():
    bench = Bench(node("n", 8), share("a", most={"cpu": 2}), job("big", 3, 60, team="a"))
    bench.put(job("small", team="a"))
    assert bench.running() == ["small"]
    assert bench.reason("big") == "team a may run cpu 2 at most, and this alone needs 3"
    assert bench.put(job("hinted", 3, team="a"), only_if_fits=True).refusal.cause is Cause.NEVER_FITS


def test_a_teams_small_jobs_do_not_starve_its_large_one_at_the_most():
    bench = Bench(node("n", 64), share("a", most={"cpu": 4}), *jobs("a", 4, limit_s=100))
    bench.put(job("large", 4, 100, team="a"))
    bench.put_all(*(job(f"later{n}", 1, 100, team="a") for n in range(4)))
    assert [bench.finish(f"a{n}") for n in range(3)] == [[], [], []]
    assert bench.reason("later0") == "team a may run cpu 4 at most, and a/large is next"
    assert bench.finish("a3") == ["large"]


def test_use_is_by_dominant_resource_decays_and_outlasts_a_restart(tmp_path):
    journal, entries = SqliteJournal(tmp_path, "c"), []
    bench = Bench(now_s=1000.0)
    bench.follow(lambda changes: entries.extend(changes.entries))
    bench.put_all(node("n", 8, gpu=2), job("trainer", 1, gpu=1, team="a"), job("runs-on", 2, team="b"))
    bench.finish("trainer", 1100)
    journal.append(entries)
    after = Bench(ledger=journal.load(), now_s=1200.0)
    journal.close()
    assert (after.ledger.use.of("a"), after.ledger.use.of("b")) == pytest.approx((50, 50), rel=1e-3)
    after.advance(1200 + HALF_LIFE_S)
    assert after.ledger.use.of("a") == pytest.approx(25, rel=1e-3)


def test_each_teams_share_use_and_backlog_are_listed():
    bench = Bench(node("n", 4), share("a", 3), share("idle"), job("sweep", team="a", replicas=3, completions=10))
    bench.put_all(*jobs("b", 3))
    bench.advance(100)
    listed = take_snapshot(bench, Selection(kinds=(Kind.FAIR_SHARE,))).team_shares
    assert [(t.team, t.share, t.running_share, round(t.use_share, 3), t.waiting.get("pods", 0)) for t in listed] == [
        ("a", 0.75, 0.75, 0.75, 7),
        ("b", 0.25, 0.25, 0.25, 2),
        ("idle", 0, 0, 0, 0),
    ]


def test_a_team_has_one_share():
    bench = Bench(share("a"))
    assert "already has FairShare default" in bench.put(FairShare(team="a", name="second")).refusal.message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"weight": 0}, "weight: must be from 0.001"),
        ({"weight": float("nan")}, "weight: must be from 0.001"),
        ({"guaranteed": amounts(cpu=4), "most": amounts(cpu=2)}, "guaranteed amount of cpu, 4, is above the most, 2"),
        ({"most": amounts(memory=4000)}, "4000 is in bytes; did you mean 4000Mi"),
        ({"most": amounts(**{"requests.cpu": 2})}, "counts requests, so write cpu"),
    ],
)
def test_a_mistaken_share_is_refused(fields, message):
    with pytest.raises(InvalidInput, match=message):
        FairShare(**fields)


def test_an_operator_sets_a_default_and_a_longest_time_limit_for_a_teams_jobs():
    bench = Bench(node("n"), LimitRange(default_time_limit_s=600, max_time_limit_s=7200))
    bench.put_all(job("plain"), job("own", 1, 60), mission("service"), job("other", team="b"))
    limits_s = {key.name: each.modules[0].time_limit_s for key, each in bench.state.missions.items()}
    assert limits_s == {"plain": 600, "own": 60, "service": 0, "other": 0}
    refusal = bench.put(job("long", 1, 86400)).refusal
    assert refusal.message == "each job breaks LimitRange default: its time limit, 1d, is above the maximum, 2h"
    bench.put(LimitRange(max_time_limit_s=7200))
    bench.put(job("later"))
    assert bench.state.module_of(bench.capsules("later")[0]).time_limit_s == 7200


@pytest.mark.parametrize("change", [node("more"), share("other"), share("a", most={"cpu": 5})])
@pytest.mark.parametrize("most", [4, 8])
def test_work_that_is_past_the_most_holds_up_nothing_after_any_change(change, most):
    bench = Bench(node("n", 16), share("a", most={"cpu": most}), job("first", 3, 100, team="a"))
    bench.put(job("big", 6, 100, team="a"))
    bench.put_all(change, *[share("a", most={"cpu": 4})] * (most == 8))
    bench.put(job("small", 1, 10, team="a"))
    assert bench.running() == ["first", "small"]


def test_borrowing_a_little_does_not_put_older_guaranteed_work_at_risk():
    shares = share("a", guaranteed={"cpu": 8}), share("b", guaranteed={"cpu": 8})
    bench = Bench(node("big", 8), node("small", 1), *shares, job("train", 4, team="a", replicas=2, gang=True))
    bench.put(job("rival", 8, team="b"))
    bench.put(job("tiny", "100m", team="a"))
    assert bench.running() == ["train", "tiny"]


def test_a_job_that_alone_takes_its_team_past_the_guarantee_is_borrowed():
    bench = Bench(node("n", 8), *(share(team, guaranteed={"cpu": 4}) for team in "ab"), job("whole", 8, team="a"))
    bench.put(job("claim", team="b"))
    assert bench.running() == ["claim"]


def test_teams_whose_guarantees_overlap_do_not_preempt_each_other_in_turn():
    def gang(team, own):
        modules = tuple(module(2, name=name, node_selector={"k": name}) for name in ("shared", own))
        return Mission(name=f"{team}-gang", team=team, priority=5, gang=True, modules=modules)

    nodes = [node(name, 2, labels={"k": name}) for name in ("shared", "x", "y")]
    bench = Bench(*nodes, *(share(team, guaranteed={"cpu": 4}) for team in "ab"), gang("a", "x"))
    bench.put_all(
        job("a-small", team="a", node_selector={"k": "y"}), job("b-small", team="b", node_selector={"k": "x"})
    )
    bench.apply([Proposal(gang("b", "y"))])
    assert not all(bench.step(0) for _ in range(20))
    assert bench.running() == ["a-gang", "a-small"]


@pytest.mark.parametrize("order", QueueOrder)
def test_a_guarantee_holds_behind_a_reservation_for_work_that_is_beyond_it(order):
    bench = Bench(node("n", 8), share("b", guaranteed={"cpu": 4}), *jobs("a", 4, 2, limit_s=1000), order=order)
    bench.put(job("large", 6, 60, team="b", user="u"))
    bench.put(job("small", 2, team="b", user="v"))
    assert cpus(bench) == {"a": 6, "b": 2}


def test_a_team_that_stays_above_its_share_still_gets_a_turn_in_30_hours():
    bench = Bench(node("n", 3), mission("service", 2, team="a"), *jobs("b", 60, limit_s=3600))
    bench.put(job("short", 1, 60, team="a"))
    started = [bench.finish(bench.running()[-1], 3600 * hour) for hour in range(1, 33)]
    assert started.index(["short"]) == 29


@pytest.mark.parametrize(("node_cpus", "running"), [(32, {"web": 7, "ml": 1}), (8, {"web": 8})])
def test_a_guarantee_protects_only_the_resources_that_it_names(node_cpus, running):
    bench = Bench(node("n", node_cpus, gpu=8), share("ml", 1, {"gpu": 8}), share("web", 1, {"cpu": 16}))
    bench.put_all(*(job(f"w{n}", 1, gpu=1, team="web") for n in range(8)))
    bench.put(job("train", 1, gpu=1, team="ml"))
    assert cpus(bench) == running


def test_estimates_wait_for_the_team_to_be_within_its_most():
    bench = Bench(node("n", 8), share("a", most={"cpu": 2}), now_s=1000.0)
    bench.put_all(*(job(f"j{limit_s}", 1, limit_s, team="a") for limit_s in (100, 200)))
    bench.put_all(*jobs("a", 3, limit_s=500))
    assert [each.estimated_start.timestamp() for each in bench.queue()] == [1100, 1200, 1600]
