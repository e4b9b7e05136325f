import json
import math
from fractions import Fraction

from hypothesis import given, strategies as st

from constellation.core.controllers.autoscaler.replicas import Blind, Reading, Target, wish_for

TOLERANCES = (Fraction(1, 10),) * 2


def wish(target_percent, current, *usages, unready=0):
    readings = [Reading(100, usage) for usage in usages] + [Reading(100, None, unready=True)] * unready
    return wish_for(Target(target_percent, True), readings, current, *TOLERANCES).replicas


def test_kubernetes_own_vectors(data):
    vectors = json.loads((data / "kubernetes-rules" / "hpa_replicas.json").read_text())
    assert len(vectors) > 25
    for vector in vectors:
        pods = [pod for pod in vector["pods"] if pod["state"] not in ("failed", "terminating")]
        readings = [Reading(pod["request_milli"], pod["usage_milli"], pod["state"] != "ready") for pod in pods]
        current, expected = vector["current_replicas"], vector["expected"]
        by_share = wish_for(Target(vector["target_percent"], True), readings, current, *TOLERANCES)
        if "error" in expected:
            assert by_share is Blind[expected["error"].upper()], vector
        else:
            mean = wish_for(Target(1, False), readings, current, *TOLERANCES).level
            assert (*by_share, mean) == tuple(
                expected[k] for k in ("replicas", "utilization_percent", "mean_usage_milli")
            ), vector


def test_the_count_is_exact_where_floats_are_not():
    assert (wish(50, 25, *[14] * 25), math.ceil(14 / 50 * 25)) == (7, 8)


def test_the_tolerance_includes_its_edges():
    assert [wish(100, 10, *[usage] * 10) for usage in (89, 90, 110, 111)] == [9, 10, 10, 12]


def test_a_rollouts_extra_replicas_do_not_raise_the_count():
    assert [wish(50, 10, *[usage] * 13) for usage in (42, 50, 60)] == [10, 10, 12]


@given(
    st.integers(1, 40), st.lists(st.integers(51, 500), min_size=1, max_size=20), st.integers(0, 20), st.integers(0, 5)
)
def test_an_overloaded_module_never_shrinks(current, usages, unready, missing):
    assert wish(50, current, *usages, *[None] * missing, unready=unready) >= current


@given(st.integers(1, 40), st.lists(st.integers(0, 49), min_size=1, max_size=20), st.integers(0, 5))
def test_an_idle_module_never_grows_and_missing_samples_never_make_it_smaller(current, usages, missing):
    assert wish(50, current, *usages) <= wish(50, current, *usages, *[None] * missing) <= current
