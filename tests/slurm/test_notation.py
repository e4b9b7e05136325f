import random

import pytest

from orbit_api import InvalidInput
from orbit_api.rules.slurm_notation import file_name, parse_hosts, spell_hosts
from orbit_cli.slurm.values import parse_limit_s, parse_mib, spell_bytes, spell_duration


@pytest.mark.parametrize("seed", range(20))
def test_a_host_list_reads_back_as_the_same_names_in_the_same_order(seed):
    draw = random.Random(seed)
    names = [f"{draw.choice(['n', 'gpu-', 'r1n'])}{draw.randint(7, 12):0{draw.choice([1, 1, 3])}}" for _ in range(30)]
    for hosts in (names, sorted(names), ["head", *names]):
        assert parse_hosts(spell_hosts(hosts)) == hosts


@pytest.mark.parametrize("text", ["n[1-", "n[3-1]", "n[a]", "n[0-999999999999]", "a[0-999]b[0-999]c[0-999]"])
def test_a_bad_or_huge_host_list_is_refused(text):
    with pytest.raises(InvalidInput):
        parse_hosts(text)


@pytest.mark.parametrize(
    ("text", "shown"),
    [("90", "01:30:00"), ("1:01", "00:02:00"), ("2:03:00", "02:03:00"), ("1-2", "1-02:00:00"), ("1-2:3", "1-02:03:00")],
)
def test_time_limits_are_in_whole_minutes(text, shown):
    assert spell_duration(parse_limit_s(text)) == shown


@pytest.mark.parametrize(("text", "shown"), [("1GB", "1G"), ("1536", "1.50G"), ("1500m", "1500M"), ("1k", "1M")])
def test_memory_is_in_powers_of_1024(text, shown):
    assert spell_bytes(parse_mib(text) << 20) == shown


def test_a_pattern_in_a_jobs_name_is_not_filled_in_again():
    assert file_name("%x-%4j-%%j-%q", {"x": "%j", "j": 12}) == "%j-0012-%j-%q"
