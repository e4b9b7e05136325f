import json
import math
from fractions import Fraction

import pytest
from hypothesis import given, strategies as st

from orbit_api import InvalidInput, QuotaAmounts, Resources
from orbit_api.rules.quantity import parse_quantity
from orbit_api.rules.resources import Unit, parse_amount
from tests.harness.making import amounts


@pytest.fixture(scope="module")
def vectors(data):
    return json.loads((data / "kubernetes-rules" / "quantity.json").read_text())


def test_kubernetes_valid_quantities_round_up_to_whole_units_or_are_too_large(vectors):
    for case in vectors["valid"]:
        for name, scale, unit in (("cpu", 1000, Unit.MILLI), ("example.com/thing", 1, Unit.COUNT)):
            expected = math.ceil(Fraction(case["value"]) * scale)
            if expected <= unit.value:
                assert Resources.parse({name: case["input"]}) == {name: expected}, case
            else:
                with pytest.raises(InvalidInput, match="too large"):
                    Resources.parse({name: case["input"]})


def test_kubernetes_invalid_quantities_are_refused(vectors):
    for text in vectors["invalid"]:
        with pytest.raises(InvalidInput, match="is not a quantity"):
            parse_quantity(text)


def test_kubernetes_canonical_spellings_mean_the_same(vectors):
    for case in vectors["canonical"]:
        nanos = [math.ceil(parse_quantity(case[key]) * 10**9) for key in ("input", "canonical")]
        assert nanos[0] == nanos[1], case


@pytest.mark.parametrize("text", ["1.1Gi", "1181116006400m"])
def test_a_fraction_of_a_byte_rounds_up(text):
    assert amounts(memory=text) == {"memory": 1_181_116_007}


@pytest.mark.parametrize(
    ("spelled", "message"),
    [
        ({"memory": "400m"}, "memory: 400m is thousandths of a byte; did you mean 400Mi?"),
        ({"memory": "4GB"}, "did you mean 4Gi?"),
        ({"cpu": "-1"}, "cpu: '-1' is negative"),
        ({"cpu": "1e999"}, "too large"),
        ({"cpu": "1e999999999"}, "is not a quantity"),
        ({"memory": "8Ei"}, "the limit is 1Ei"),
        ({"cpu": None}, "cpu: has no amount"),
        ({"CPU": "1"}, "did you mean cpu?"),
        ({"": "1"}, "is not the name of a resource"),
        ({"gpu": "1", "nvidia.com/gpu": "2"}, "another name for gpu"),
    ],
)
def test_a_bad_amount_is_refused_with_its_cause(spelled, message):
    with pytest.raises(InvalidInput) as error:
        Resources.parse(spelled)
    assert message in str(error.value)


def test_nvidia_gpus_are_gpus():
    assert Resources.parse({"nvidia.com/gpu": 2}) == {"gpu": 2000}
    assert QuotaAmounts.parse({"requests.nvidia.com/gpu": 2, "cpu": 1}) == {"requests.gpu": 2000, "requests.cpu": 1000}


@pytest.mark.parametrize("key", ["services", "requests.storage", "count/deployments.apps", "persistentvolumeclaims"])
def test_a_quota_key_that_is_not_enforced_is_refused(key):
    with pytest.raises(InvalidInput, match="does not enforce"):
        QuotaAmounts.parse({key: "1"})


@given(st.integers(0, Unit.MILLI.value), st.integers(0, Unit.BYTES.value))
def test_spelling_loses_nothing(cpu, memory):
    resources = Resources({"cpu": cpu, "memory": memory})
    assert Resources.parse(resources.spelled()) == resources


@given(st.text("0123456789.eE+-KMGimn ", max_size=12) | st.text(max_size=12))
def test_any_text_gives_an_amount_in_range_or_a_clear_error(text):
    try:
        amount = amounts(memory=text)["memory"]
    except InvalidInput as error:
        assert error.place == ("memory",)  # noqa: PT017
    else:
        assert 0 <= amount <= Unit.BYTES.value


def test_a_total_is_held_to_what_a_reader_accepts():
    assert Resources.total([amounts(memory="1Ei")] * 20).spelled() == {"memory": "1Ei"}


@given(
    st.sampled_from(["cpu", "memory", "pods"]),
    st.integers(0, 2000) | st.integers(0, 10**20),
    st.sampled_from(["", "m", "k", "K", "Ki", "M", "Mi", "mi", "G", "Gi", "E", "Ei", "e", "n", "u"]),
)
def test_whole_numbers_are_read_as_any_other_quantity_is(name, number, suffix):
    def outcome(read):
        try:
            return read()
        except InvalidInput as error:
            return error.cause

    text = f"{number}{suffix}"
    assert outcome(lambda: Resources.parse({name: text})[name]) == outcome(
        lambda: parse_amount(text, Resources.unit(name))
    )
