import random
from datetime import UTC, datetime

import pytest

from constellation.core.sizing.advice import advise, history_of
from orbit_api import InvalidInput, Recommendation
from orbit_api.client.files.usage import read_usage

HEADER = "name,time,cpu_usage_milli,memory_usage_mib\n"
START_S = int(datetime(2026, 3, 11, tzinfo=UTC).timestamp())
SAMPLES = [(START_S + n * 1800, 100 + n % 7, 200 + n % 11) for n in range(150)]


@pytest.fixture
def advice(write):
    def advice(rows):
        (series,) = read_usage(write("usage.csv", HEADER + "".join(f"{row}\n" for row in rows))).values()
        return advise(Recommendation(name="a"), history_of(series.samples))

    return advice


def rows_of(samples, spell=str):
    return [f'a,"{spell(time_s)}",{cpu},{mib}' for time_s, cpu, mib in samples]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M",
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%b %d, %Y %H:%M UTC",
    ],
)
def test_any_spelling_of_time_gives_the_same_advice(advice, spelling):
    assert advice(rows_of(SAMPLES, lambda s: datetime.fromtimestamp(s, UTC).strftime(spelling))) == advice(
        rows_of(SAMPLES)
    )


def test_order_repeats_and_a_repeated_header_change_nothing(advice):
    rows = rows_of(SAMPLES)
    messy = random.Random(0).sample([*rows, *rows[:40] * 9, HEADER.strip(), ""], len(rows) + 362)
    assert advice(messy) == advice(rows)


def test_gaps_are_not_zeros_and_differing_rows_at_one_time_both_count(advice):
    whole = advice(rows_of(SAMPLES))
    gappy = advice([*rows_of(SAMPLES[:30] + SAMPLES[110:]), *(f"a,{time_s},," for time_s, *_ in SAMPLES[30:70])])
    assert gappy.requests["cpu"] == whole.requests["cpu"]
    assert gappy.limits["memory"] == pytest.approx(whole.limits["memory"], rel=0.01)
    assert advice([f"a,{SAMPLES[-1][0]},100,900", *rows_of(SAMPLES)]).limits["memory"] > 900 << 20


def test_too_little_history_gives_no_advice(advice):
    for samples in (SAMPLES[:40], [SAMPLES[0], SAMPLES[-1]]):
        result = advice(rows_of(samples))
        assert (result.requests, result.limits, result.reason[:18]) == ({}, {}, "too little history")


@pytest.mark.parametrize(
    ("rows", "error"),
    [
        (["a,0,1,1", "a,60,n/a,1"], "line 3: cpu_usage_milli: 'n/a' is not a number"),
        (["a,0,1,-1"], "line 2: memory_usage_mib: -1 is negative"),
        (["a,,1,1"], "line 2: time: is empty"),
        ([",0,1,1"], "line 2: name: is empty"),
        (["a,soon,1,1"], "line 2: time: 'soon' is neither seconds nor a date"),
        (["a,10:30,1,1"], "line 2: time: '10:30' is neither seconds nor a date"),
        (["a,1767225600000,1,1"], "is it in milliseconds"),
        (["a,01/02/2026 10:00,1,1"], "line 2: time: .* could have the day or the month first"),
        (["a,13/02/2026,1,1", "a,02/14/2026,1,1"], "line 3: time: .* the other way round"),
        (
            ["a,0,1,1", "a,2026-01-01T00:00:00Z,1,1"],
            "line 3: time: .* is a date with a zone, but .*line 2 has a number",
        ),
        (["a,2026/01/01 10:00 IST,1,1"], "the zone IST could mean several offsets"),
        ([], "has no rows"),
    ],
)
def test_an_unreadable_row_is_named(advice, rows, error):
    with pytest.raises(InvalidInput, match=f"usage.csv.*{error}"):
        advice(rows)
