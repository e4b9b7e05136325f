import pytest

from orbit_api import InvalidInput
from orbit_api.rules.selectors import Selector

LABELS = {"region": "eu", "tier": "web", "gpu": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("region=eu, tier==web,", True),
        ("region=e", False),
        ("gpu=", True),
        ("region!=eu", False),
        ("absent!=x", True),
        ("region in (us, eu),tier=web", True),
        ("region,in,(us,eu)", True),  # As the words of a variable are joined.
        ("region notin (us,eu)", False),
        ("absent notin (x)", True),
        ("gpu,!spot", True),
        ("!gpu", False),
        ("region,region!=us", True),
    ],
)
def test_a_selector_means_what_it_means_to_kubectl(text, matches):
    assert Selector.parse(text).match(LABELS) is matches


def test_plain_equalities_stay_in_the_form_that_every_release_knows():
    assert Selector.parse("a=b c,d=(e)") == Selector({"a": "b c", "d": "(e)"}, ())


@pytest.mark.parametrize("text", ["=b", "a b", "a in (b", "a in ()", "a=b,a=c", "a>1", "!a=b"])
def test_a_mistaken_selector_is_refused(text):
    with pytest.raises(InvalidInput):
        Selector.parse(text)
