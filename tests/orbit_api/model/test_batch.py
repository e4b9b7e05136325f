import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, strategies as st

from orbit_api import InvalidInput, Restart, Schedule
from orbit_api.model.indexes import lowest_spans, parse_indexes, spell_indexes
from tests.harness.making import task, work


@pytest.mark.parametrize(
    ("text", "indexes"),
    [
        ("0-3", [0, 1, 2, 3]),
        ("7", [7]),
        ("1-7:2", [1, 3, 5, 7]),
        ("0-15:4", [0, 4, 8, 12]),
        (" [6, 0,16-17,6]", [0, 6, 16, 17]),
    ],
)
def test_indexes_are_read_as_slurm_reads_them(text, indexes):
    assert [index for span in lowest_spans(parse_indexes(text), 99) for index in span] == indexes


@given(st.sets(st.integers(0, 300), min_size=1))
def test_indexes_that_are_spelled_read_back(indexes):
    bits = sum(1 << each for each in indexes)
    assert parse_indexes(spell_indexes(bits)) == bits


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: task("a", array="9-1"), "array: '9-1' must count upwards"),
        (lambda: task("a", array="0-9:0"), "must count upwards"),
        (lambda: task("a", array="0-1000000"), "the highest index is 999,999"),
        (lambda: task("a", array="0-9%2"), "`replicas` says how many run at once"),
        (lambda: task("a", array=",".join(["0-999999"] * 999)), "over and over"),
        (lambda: task("a", array="0-2", array_values=("x",)), "a value for each of its indexes"),
        (lambda: task("a", array="0-2", gang=True), "cannot go with an array"),
        (lambda: work("a", "x", array="0-2"), "needs restart: OnFailure or Never"),
        (lambda: task("a", distributed=True), "gang: must be true"),
        (lambda: task("a", distributed=True, gang=True, restart=Restart.ON_FAILURE), "max_restarts: is required"),
        (lambda: task("a", after=("a",)), "makes a cycle"),
        (lambda: work("a", "x", schedule=Schedule(cron="@daily")), "schedule: needs restart"),
        (lambda: Schedule(cron="* * * * * *"), "must have five fields"),
        (lambda: Schedule(cron="61 * * * *"), "has a bad minute"),
        (lambda: Schedule(cron="0 0 30 2 *"), "cron: '0 0 30 2"),
        (lambda: Schedule(cron="@daily", time_zone="../../etc/passwd"), "is not a time zone"),
        (lambda: Schedule(cron="@daily", time_zone="Europe"), "is not a time zone"),
    ],
)
def test_what_makes_no_sense_is_refused(make, error):
    with pytest.raises(InvalidInput) as raised:
        make()
    assert error in str(raised.value)


def times(schedule, first_day, count):
    at_s = datetime(*first_day, tzinfo=UTC).timestamp()
    for _ in range(count):
        at_s = schedule.next_s(at_s)
        yield f"{datetime.fromtimestamp(at_s, ZoneInfo(schedule.time_zone)):%d %H:%M}"


def test_a_daily_run_happens_once_on_the_days_when_the_clocks_change():
    nightly = Schedule(cron="30 2 * * *", time_zone="Europe/Berlin")
    assert list(times(nightly, (2026, 3, 28), 3)) == ["28 02:30", "29 03:00", "30 02:30"]
    assert list(times(nightly, (2026, 10, 24), 3)) == ["24 02:30", "25 02:30", "26 02:30"]


@pytest.mark.parametrize("cron", ["30 2 * * *", "*/20 * * * *", "0 1-3 * * ?", "15,45 2 * * *"])
@pytest.mark.parametrize("change", [(2026, 3, 29), (2026, 10, 25)])
def test_the_latest_time_and_the_next_are_neighbours_around_a_change_of_the_clocks(cron, change):
    rng, schedule = random.Random(0), Schedule(cron=cron, time_zone="Europe/Berlin")
    for _ in range(100):
        now_s = datetime(*change, tzinfo=UTC).timestamp() + rng.randrange(-60, 240) * 60 + rng.choice([0, 0.5])
        assert schedule.latest_s(now_s) <= now_s < schedule.next_s(now_s) == schedule.next_s(schedule.latest_s(now_s))
