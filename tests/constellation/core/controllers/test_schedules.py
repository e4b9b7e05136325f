import random
from datetime import UTC, datetime

import pytest

from constellation.core.timing import Timing
from constellation.journal.opening import restored
from orbit_api import Kind, Overlap, Ref, Schedule
from tests.harness.making import key, quota, task
from tests.harness.pretend import PretendCluster

NOON_S = datetime(2026, 3, 2, 12, 0, 20, tzinfo=UTC).timestamp()


def cluster_with(cron="* * * * *", **schedule):
    cluster = PretendCluster(now_s=NOON_S, timing=Timing(collect_every_s=1))
    cluster.put(task("job", schedule=Schedule(cron=cron, **schedule)))
    return cluster


def runs(cluster):
    """The time of each, as HHMM."""
    return [each.name[-4:] for each in cluster.state.scheduled_runs.get(key("job"), ())]


def test_a_run_is_made_at_each_time_in_its_zone_and_the_schedule_holds_nothing():
    cluster = cluster_with("2,4 13 * * mon", time_zone="Europe/Berlin")
    assert (cluster.state.capsule_count, cluster.status("job").state) == (0, "Scheduled")
    cluster.run_for(300)
    assert cluster.running() == ["job-20260302-1202", "job-20260302-1204"]


@pytest.mark.parametrize("seed", range(5))
def test_restarts_at_any_moment_double_no_run_even_one_that_was_deleted(seed):
    rng, cluster = random.Random(seed), cluster_with(keep_succeeded=0)
    while cluster.now_s < NOON_S + 300:
        cluster = cluster.restarted()
        cluster.end_runs(lambda _: 0)
        cluster.run_for(rng.choice([0.5, 1, 10]))
    assert ([each.mission[-4:] for each in cluster.ended()], runs(cluster)) == (
        ["1201", "1202", "1203", "1204", "1205"],
        [],
    )


def test_a_successor_whose_clock_is_behind_doubles_none():
    cluster = cluster_with(keep_succeeded=0)
    cluster.end_runs(lambda _: 0)
    cluster.run_for(45)
    cluster.now_s -= 30
    cluster = cluster.restarted()
    cluster.run_for(50)
    assert (len(cluster.ended()), runs(cluster)) == (1, [])


def test_a_restore_does_not_make_up_for_times_that_may_have_had_their_runs():
    cluster = cluster_with()
    image = restored(cluster.identity, cluster.ledger)
    cluster = PretendCluster(ledger=image.load("backup"), now_s=NOON_S + 3600)
    cluster.run_for(1)
    assert runs(cluster) == []


@pytest.mark.parametrize(("deadline_s", "made"), [(0, ["1500"]), (3600, ["1500"]), (600, [])])
def test_of_missed_times_only_the_last_is_made_up_for_within_the_deadline(deadline_s, made):
    cluster = cluster_with("@hourly", starting_deadline_s=deadline_s)
    cluster.now_s += 3.5 * 3600
    cluster = cluster.restarted()
    cluster.run_for(1)
    assert runs(cluster) == made


@pytest.mark.parametrize(
    ("overlap", "states"),
    [
        (Overlap.ALLOW, ["Running", "Running", "Running"]),
        (Overlap.FORBID, ["Running"]),
        (Overlap.REPLACE, ["Cancelled", "Cancelled", "Running"]),
    ],
)
def test_overlap(overlap, states):
    cluster = cluster_with(overlap=overlap)
    cluster.run_for(180)
    assert [cluster.status(f"job-20260302-{each}").state for each in runs(cluster)] == states


def test_a_run_that_was_forbidden_or_past_quota_starts_once_it_may_and_says_why_until_then():
    for cluster, why in ((cluster_with(overlap=Overlap.FORBID), "overlap is forbidden"), (cluster_with(), "quota")):
        cluster.put(quota(cpu=1))
        cluster.run_for(170)
        assert why in cluster.status("job").reason
        cluster.finish("job-20260302-1201")
        cluster.run_for(6)
        assert runs(cluster) == ["1201", "1203"]


def test_it_keeps_so_many_ended_runs():
    cluster = cluster_with(keep_succeeded=2, keep_failed=1)
    cluster.end_runs(lambda capsule: int(capsule.mission[-1] in "12"))
    cluster.run_for(360)
    assert runs(cluster) == ["1202", "1205", "1206"]


def test_a_hold_pauses_it_and_cancel_and_delete_take_its_runs_along():
    cluster = cluster_with()
    cluster.hold(key("job"))
    cluster.run_for(120)
    assert runs(cluster) == []
    cluster.release(key("job"))
    cluster.run_for(1)
    cluster.cancel(key("job"))
    cluster.run_for(120)
    assert (runs(cluster), cluster.running()) == (["1202"], [])
    cluster.delete(Ref(Kind.MISSION, "job"))
    cluster.run_for(120)
    assert not cluster.state.missions


@pytest.mark.parametrize("zone", ["Pacific/Chatham", "Australia/Lord_Howe", "Europe/Berlin", "America/Havana"])
@pytest.mark.parametrize("cron", ["*/20 2 * * *", "* * * * *", "30 2 * * *", "0 0 29 2 *"])
def test_the_latest_time_is_found_across_any_change_of_the_clocks(cron, zone):
    schedule = Schedule(cron=cron, time_zone=zone)
    for day in ("2027-03-14", "2027-03-28", "2027-04-03", "2027-09-25", "2027-10-31"):
        for hour in (1, 6, 14, 18):
            now_s = datetime.fromisoformat(f"{day}T{hour:02}:00:30Z").timestamp()
            assert 0 < (latest_s := schedule.latest_s(now_s)) <= now_s < schedule.next_s(latest_s)


@pytest.mark.parametrize(("jump_s", "since"), [(-3 * 3600, 2), (-60, 1), (3 * 3600, 3)])
def test_after_a_jump_of_the_clock_a_schedule_goes_on_and_doubles_no_run(jump_s, since):
    cluster = PretendCluster(now_s=1e9)
    cluster.put(task("tick", schedule=Schedule(cron="* * * * *", keep_succeeded=0)))
    cluster.end_runs(lambda _: 0)
    cluster.run_for(119.5)
    cluster.now_s += jump_s
    cluster.follow_clock(cluster.now_s, jump_s, 1e9)
    cluster = cluster.restarted()
    cluster.end_runs(lambda _: 0)
    cluster.run_for(119.5)
    names = [each.mission for each in cluster.ended()]
    assert len(names) == len(set(names)) == 2 + since


def test_every_counts_from_when_it_was_applied():
    cluster = cluster_with("@every 1m30s")
    cluster.run_for(280)
    assert runs(cluster) == ["1201", "1203", "1204"]
